"""The likeliest ways to continue a text, or to fill a blank in it.

`completions.py` goes between text and ids, and `search.py` finds the best sequences of ids,
with help from `bound.py`. `words.py` finds the best whole words of a subword model.
"""
