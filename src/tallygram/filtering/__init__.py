"""Keep the records that a model finds likely.

`criterion` says what a record is judged by, and fits a cut-off to good text. `ranking` finds the
cut-off that keeps a share of the text itself. `filtering` writes the records that pass.
"""
