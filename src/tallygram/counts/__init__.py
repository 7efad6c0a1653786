"""The n-gram trie, and how text and other counts are counted into it.

`table` holds the data, a trie with a count for each n-gram, and the ways to look things up in it.
`levels` builds a table one order at a time, from text (`counting`) or from other tables
(`merging`). `corpus` uses both, to count any amount of text within a memory budget. `shapes` warns
if the counts suggest that the text was split in the wrong way.
"""
