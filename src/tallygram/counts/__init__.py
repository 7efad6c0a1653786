"""The n-gram trie, and how text and other counts are counted into it.

`trie` and `table` are the data. `levels` builds a table one order at a time, from occurrences that
`counting` draws from text and `merging` from other tables. `runs` walks a finished trie, and
`lookup` reads counts from it. `from_matrix` makes a table from the textbook's square, and
`contexts` counts a blend's parts.
"""
