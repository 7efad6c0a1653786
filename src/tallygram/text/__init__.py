"""From text to token ids. Start with `preparation.py`, which holds the options and splits text.

Sequences    `sentences.py` joins wrapped lines into paragraphs, and cuts those into sentences.
Normalising  Python does NFC. `ccnet.py` normalises text as the cc_net pipeline does.
Tokens       `spans.py` finds characters or words. `punctuation.py` splits marks off words, and
             `spacing.py` joins them again. `characters.py` has the character classes for these.
Subwords     `subwords.py` loads `hugging_face.py` or `sentence_piece.py`; both use `pieces.py`.
Ids          `lexicon.py` numbers new tokens, using `hashing.py`. `vocabulary.py` sorts them.
"""
