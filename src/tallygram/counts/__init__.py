"""The n-gram trie: counting text into it, and adding tries together.

`table.py` defines CountTable, a trie with a count for each n-gram. `counting.py` builds one from
text and `merging.py` from other tables; both add one order at a time, with `levels.py`. `corpus.py`
counts a large corpus in pieces that fit the memory budget, and merges them. `shapes.py` warns if
the counts suggest that the text was split in the wrong way.
"""
