"""Mix models into one.

`loading` opens the models with one preparation, and `weights` checks or fits their weights.
`mixing` has the steps in order. The arithmetic on n-grams is in `adapt/mixing.py`.
"""
