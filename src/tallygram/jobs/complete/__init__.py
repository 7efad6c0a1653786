"""The likeliest ways to continue a text, or to fill a blank in it.

`completions.py` goes between text and ids, and `search.py` finds the best sequences of ids.
"""
