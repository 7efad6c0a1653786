"""Split punctuation marks, and Chinese and Japanese characters, off words.

`"Don't--it's 3.5%!"` becomes `"`, `Don't`, `-`, `-`, `it's`, `3.5`, `%`, `!` and `"`.
"""

import re
import unicodedata

import numpy as np

from tallygram.runtime.arrays import I32, U8, Out
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.characters import CharacterTable
from tallygram.text.scripts import IDEOGRAPHS
from tallygram.text.spans import Allocate, Spans, character_at, check_room, head

# What a character does. Those from _ALONE on are tokens of their own, except that _IN_WORDS stays
# between two letters or digits, and _IN_NUMBERS between two digits. _ATTACHED, such as an accent,
# stays with the character before it.
_ATTACHED, _LETTER, _DIGIT, _ALONE, _IN_WORDS, _IN_NUMBERS = range(1, 7)
_UNK = int.from_bytes(b"<unk>", "little")
_IS_IDEOGRAPH = re.compile(f"[{IDEOGRAPHS}]").match


def split_punctuation(words: Spans, empty: Allocate = np.empty) -> Spans:
    """Split the tokens of `words` further."""
    room = len(words.data) + 2 * len(words.lines)
    check_room(room)
    starts, lengths = empty(room, np.int32), empty(room, np.int32)
    lines = np.zeros_like(words.lines)
    _split_words(*words, _roles.covering(words.data), starts, lengths, lines)
    return Spans(words.data, starts[: lines[-1]], lengths[: lines[-1]], lines)


def _role(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "M" or category == "Cf" or "\U0001f3fb" <= character <= "\U0001f3ff":
        return _ATTACHED  # The range holds the skin tones of emoji.
    if character in "'’-‐._&":
        return _IN_WORDS
    if character in ",:":
        return _IN_NUMBERS
    if category[0] in "PS" or _IS_IDEOGRAPH(character):
        return _ALONE
    return _DIGIT if category == "Nd" else _LETTER


_roles = CharacterTable(_role)


@kernel
def _split_words(
    data: U8, word_starts: I32, word_lengths: I32, word_lines: I32, roles: U8, starts: Out[I32],
    lengths: Out[I32], lines: Out[I32],
) -> None:  # fmt: skip
    size = 0
    for line in range(1, len(lines)):
        for word in range(word_lines[line - 1], word_lines[line]):
            at, length = word_starts[word], word_lengths[word]
            if length < 0 or (length == 5 and head(data, at, 5) == _UNK):
                starts[size], lengths[size] = at, length
                size += 1
                continue
            stop = at + length
            while at < stop:
                end = _end_of_token(data, at, stop, roles)
                starts[size], lengths[size] = at, end - at
                at, size = end, size + 1
        lines[line] = size


@inline
def _end_of_token(data: U8, at: int, stop: int, roles: U8) -> int:
    """Return where the token that begins at data[at] ends, in a word that ends at `stop`."""
    code, at = character_at(data, at)
    before = roles[code]
    while at < stop:
        code, after = character_at(data, at)
        role = roles[code]
        if role != _ATTACHED:
            if before >= _ALONE or role == _ALONE:
                break
            if role > _ALONE:
                following = roles[character_at(data, after)[0]] if after < stop else _ALONE
                in_word = role == _IN_WORDS and _LETTER <= following <= _DIGIT
                if not (in_word or before == following == _DIGIT):
                    break
            else:
                before = role
        at = after
    return at
