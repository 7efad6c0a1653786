"""From text to token ids. `preparation` holds the options, and runs the steps up to the tokens.

Sequences    `paragraphs` joins wrapped lines, and `sequences` finds sentences.
Normalising  NFC is Python's own, and `ccnet` is cc_net's.
Tokens       `spans` finds characters or words. `punctuation` splits marks off them, and `spacing`
             puts the spaces back. `characters` gives kernels a table by code point.
Subwords     `subwords` loads `hugging_face` or `sentence_piece`, which share `pieces`.
Ids          `lexicon` numbers tokens as they come, by `hashing`, and `vocabulary` sorts them.
             `token_list` reads the file of `--vocab`.
"""
