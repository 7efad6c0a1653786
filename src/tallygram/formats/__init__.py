"""Read and write models and counts. `models.py` chooses a model's reader or writer.

Our own files are named arrays under a header (`container.py`). `native.py` stores plain models and
counts that way, and `compact.py` and `blend.py` the other models. `arpa/`, `kenlm/` and
`text_counts.py` handle other toolkits' formats. `kinds.py` decides whether a file may be replaced.
"""
