"""Models, and the questions that they answer.

`protocol.py` lists the questions. `rule.py` answers them by the back-off rule, for any layout that
has the methods in `storage.py`. `model.py` holds the plain tables, which `trie_storage.py` presents
as such a layout, and which `chain.py` reads a context at a time for predicting and sampling.
`compact` is a second layout, and `rows.py` lists what follows a context in any layout. The other
files each work out one thing from a model, such as the `entropy` of its predictions or its
`likeliest` tokens.
"""
