"""The compact model: a trie in about three bytes an n-gram, which is scored where it lies.

`quantising` turns probabilities into short codes, and `columns` packs integers into few bits.
`storage` is the layout that they make together, and `search` finds n-grams in it. `packing` builds
it, `model` wraps it, and `deflating` compresses the tokens and the sequence hashes.
"""
