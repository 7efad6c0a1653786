r"""Counts as text, in the form that SRILM's `ngram-count -write` uses.

A row is an n-gram's tokens with spaces between, a tab, and its count: `<s> the cat\t12`. Tokens are
escaped as in ARPA. `reading` parses the rows, `building` makes a table of them and checks that none
is missing, and `writing` goes the other way.
"""
