"""Models, and the back-off rule by which they score a token.

`model.py` defines the methods that every model has, and BackoffModel, which stores the plain tables
in a trie. `rule.py` applies the back-off rule to any layout of n-grams. `plain_tables.py` finds
n-grams in that trie, using the searches in `children.py`. `compact/` is a second layout. If a
layout can only look n-grams up, `listing.py` finds what follows a context by trying tokens.

`predict.py` gives the next token's distribution, and `matrix.py` a bigram model's square table.
`normalising.py` checks that distributions sum to 1, and rescales those that do not.
"""
