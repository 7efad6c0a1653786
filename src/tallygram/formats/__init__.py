"""Models and counts on disk.

`models` chooses a model's reader or writer, and `kinds` decides whether a file may be replaced.
Our own files are a `container` of arrays: `native` lays out plain models and counts in it, and
`compact` and `blend` the other models. `arpa`, `kenlm` and `text_counts` are other toolkits'.
"""
