"""Keep the records that a model finds likely.

`criterion.py` says which score judges a record, and can fit a cut-off to good text. `ranking.py`
finds the cut-off that keeps a given share of the input. `filtering.py` writes those that pass.
"""
