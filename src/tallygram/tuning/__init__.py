"""Choose a model's order and smoothing on held-out text. `api/tuning.py` runs the steps in order.

`splitting.py` sets validation and test text aside, and `held_out.py` reads it as ids.
`grid_search.py` scores each candidate, and `fitting.py` fits tuned Kneser-Ney or a blend.
"""
