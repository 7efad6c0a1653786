"""The compact model: a trie in about three bytes per n-gram, which is scored without unpacking it.

`columns.py` packs arrays of integers into few bits, and `storage.py` reads a trie from such arrays.
`packing.py` rounds a plain model's logarithms and packs it. `model.py` holds CompactModel.
"""
