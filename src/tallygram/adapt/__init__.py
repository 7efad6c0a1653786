"""Make models from models: mixing and pruning.

Both take the same three steps. `normalising` checks each model and makes its contexts sum to 1.
The work is done on a `Draft`, which holds plain masses in place of logarithms and back-off
weights. `to_log_tables` then turns the draft into a model's tables.

    mixing:   parts (one vocabulary for all) -> mixing
    pruning:  expected_counts -> pruning (choose what stays) -> refitting

In the formulas, h is a context, w a token, and hw their n-gram. With h = "the old" and w = "man",
h' is the shorter context "old", and xh is a longer one, such as "saw the old". A context "stores"
w if hw is in the trie. Its "escape" is the mass of all the tokens that it does not store, and
rest(h) is the probability that h' gives to those same tokens.
"""
