"""Ask what comes next.

`completions` gives the likeliest ways to go on from a text or to fill a blank. It turns the text
into ids, `best_first` searches for the best ids to add, and `likeliest` gives that search the few
likeliest next tokens. For `choose`, `lattice` searches among given alternatives. `entropy` says how
uncertain the model is before each token of a text.
"""
