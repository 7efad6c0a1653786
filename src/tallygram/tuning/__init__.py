"""Choose a model's order and smoothing on held-out text.

`tuning` has the steps in order. `splitting` sets validation and test text aside, `held_out` reads
it as ids, and `grid_search` scores each setting on it. `fitting` fits tuned Kneser-Ney or a blend.
"""
