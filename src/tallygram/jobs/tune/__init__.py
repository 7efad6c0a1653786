"""Choose a model's order and smoothing on held-out text.

`tuning` has the steps in order. `splitting` sets validation and test text aside, `trials` lists the
settings to try, and `search` scores each of them. `kneser_ney` fits tuned Kneser-Ney, for one trial
or for `train --valid`, and `blend` does the same for a blend. `report` holds the figures that come
back.
"""
