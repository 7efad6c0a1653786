"""Kneser-Ney with weights fitted to held-out text.

`features` defines the model: a factor on each of Kneser-Ney's masses. `held_out` picks from the
counts the small part that the held-out text uses, and `fitting` finds the best weights on it.
"""
