"""Models, and the back-off rule by which they answer.

`model` lists what every model answers, and holds the plain tables. `rule` applies the back-off rule
to any layout of n-grams in memory. `plain_tables` reads the usual layout, a trie, with the searches
in `children`. `compact/` is a second layout, and `listing` lists a context's children in a layout
that can only look n-grams up.

`predict` gives the next token's distribution, `matrix` shows a bigram model as a square table, and
`normalising` checks that distributions sum to 1, and makes them do so.
"""
