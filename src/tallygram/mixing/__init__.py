"""Mix models into one.

`mixing` has the steps in order. `weights` checks or fits the weights, and `tables` does the
arithmetic on n-grams, in the notation of `backoff/normalising.py`.
"""
