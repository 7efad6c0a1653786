"""Ask what comes next.

`completions` gives the likeliest ways to go on from a text or to fill a blank. It goes between text
and ids, and `search` finds the best ids, with help from `likeliest`. `entropy` says how uncertain
the model is before each token of a text.
"""
