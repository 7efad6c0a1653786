"""The compact model: a trie in about three bytes an n-gram, which is scored without unpacking it.

`columns` packs integers into few bits, and searches them. `storage` lays a trie out in such
columns. `packing` quantises a plain model and builds that layout, and `model` makes a model of it.
"""
