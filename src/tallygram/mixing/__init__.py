"""Mix models into one. `mixing.py` runs the steps in order, and `weights.py` finds the weights.

`tables.py` computes the mixed probabilities, in the notation that `backoff/normalising.py` defines.
"""
