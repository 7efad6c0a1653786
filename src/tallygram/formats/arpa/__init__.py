r"""ARPA, the text format that n-gram toolkits share.

A file has a section for each order. A section has a heading, such as `\2-grams:`, and then lines,
such as `-0.52 the cat -0.30`: a log probability, the tokens, and perhaps a back-off weight.

`reading.py` calls `parsing.py` to turn the lines into arrays, and `section.py` to sort those into a
trie. `writing.py` writes a file. Both convert numbers by `numbers.py`, and tokens by `escaping.py`.
"""
