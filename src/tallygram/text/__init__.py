"""From text to token ids. `preparation` holds the options, and runs the steps up to the tokens.

Sequences    `sentences` joins wrapped lines into paragraphs, and cuts those into sentences.
Normalising  NFC is Python's own, and `ccnet` is cc_net's.
Tokens       `spans` finds characters or words. `punctuation` splits marks off words, and `spacing`
             puts the spaces back. `characters` holds the classes of characters that these use.
Subwords     `subwords` loads `hugging_face` or `sentence_piece`, which share `pieces`.
Ids          `lexicon` numbers tokens as they come, by `hashing`, and `vocabulary` sorts them.
"""
