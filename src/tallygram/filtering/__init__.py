"""Keep the records that a model finds likely.

`filtering` writes the records that pass a `criterion`. Its cut-off is given, is fitted to good
text, or comes from a `ranking` of the text itself.
"""
