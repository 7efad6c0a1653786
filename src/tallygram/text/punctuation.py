"""Split punctuation marks, and Chinese and Japanese characters, off words.

`"Don't--it's 3.5%!"` becomes `"`, `Don't`, `-`, `-`, `it's`, `3.5`, `%`, `!` and `"`.
An emoji, `@bob`, `#tag`, `:-)` and `https://example.org/a` are each one token.
"""

import re
import unicodedata

import numpy as np

from tallygram.runtime.arrays import I32, I64, U8, Out
from tallygram.runtime.intrinsics import bytes_in_ranges, choose, trailing_zeros
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.characters import IDEOGRAPHS, CharacterTable
from tallygram.text.spans import WORDS, Allocate, Spans, character_at, check_room, head, split

# What a character does. Those from _IDEOGRAPH on are tokens of their own, except that _IN_WORDS
# stays between two letters or digits, and _IN_NUMBERS between two digits. _ATTACHED, such as an
# accent, stays with the character before it.
_ATTACHED, _LETTER, _DIGIT, _IDEOGRAPH, _ALONE, _IN_WORDS, _IN_NUMBERS, _DROPPED = range(1, 9)
_UNK, _AFTER_SCHEME, _JOINER = (
    int.from_bytes(text.encode(), "little") for text in ("<unk>", "://", "\u200d")
)
_EYES, _SIGILS, _NOT_LAST = tuple(b":;"), tuple(b"@#"), tuple(b".,!?\"'")
_NOT_LAST_IN_ADDRESS = tuple(b":;)]>")
_ASCII_LETTERS = tuple(b"az"), tuple(b"AZ")
_BARE_ASCII = re.sub(rb"[^a-z0-9\n]", b" ", bytes(range(256)).lower())
_FLAG_LETTER = 0x1F1E6  # The first of 26. Two of them make a country's flag.
_IS_IDEOGRAPH = re.compile(f"[{IDEOGRAPHS}]").match


def split_punctuation(words: Spans, empty: Allocate = np.empty, *, rules: str) -> Spans:
    """Split `words` further. The `legacy` and `bare` rules break up `@bob`, `:-)` and the like."""
    room = len(words.data) + 2 * len(words.lines)
    check_room(room)
    starts, lengths = empty(room, np.int32), empty(room, np.int32)
    lines = np.zeros_like(words.lines)
    roles = {"usual": _roles, "legacy": _legacy_roles, "bare": _bare_roles}[rules]
    _split_words(*words, roles.covering(words.data), rules != "usual", starts, lengths, lines)
    return Spans(words.data, starts[: lines[-1]], lengths[: lines[-1]], lines)


def bare_words(text: bytes) -> Spans:
    """Find the ideographs, and the runs of letters and digits. ASCII text is lower-cased too."""
    if text.isascii():
        return split(text.translate(_BARE_ASCII), mode=WORDS)
    return split_punctuation(split(text.replace(b"<", b"("), mode=WORDS), rules="bare")  # No <unk>.


def shape_of(token: str) -> int:
    """Return a number for what a token is: a word, a number, an ideograph, or some one mark.

    An ASCII mark has an odd shape if it begins a longer token, as in `:-)`, or is one of a run.
    """
    if (role := _role(token[0])) <= _IDEOGRAPH:
        return role
    return 2 * ord(token[0]) + (token[0].isascii() and len(token) > 1)


def gaps_in(tokens: Spans) -> I64:
    """List the gaps beside marks, and between scripts, in what `split_punctuation` returned.

    Each is `left shape << 23 | right shape << 1`, plus 1 if it has a space.
    """
    gaps = np.empty(len(tokens.starts), np.int64)
    return gaps[: _list_gaps(*tokens[:3], _roles.entries, gaps)]


def _role(character: str) -> int:
    role = _legacy_role(character)
    if character in "\uff9e\uff9f":  # These voice the half-width kana before them.
        return _ATTACHED
    if role == _ATTACHED and unicodedata.bidirectional(character) == "AN":
        return _LETTER  # An Arabic sign that spans the digits after it.
    if role == _LETTER and "\U0001f300" <= character <= "\U0001faff":
        return _ALONE  # An emoji that is newer than this Python.
    return _IN_WORDS if character == "@" else role


def _legacy_role(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "M" or category == "Cf" or "\U0001f3fb" <= character <= "\U0001f3ff":
        return _ATTACHED  # The range holds the skin tones of emoji.
    if character in "'’-‐._&":
        return _IN_WORDS
    if character in ",:":
        return _IN_NUMBERS
    if _IS_IDEOGRAPH(character):
        return _IDEOGRAPH
    if category[0] in "PS":
        return _ALONE
    return _DIGIT if category == "Nd" else _LETTER


def _bare_role(character: str) -> int:
    if not character.casefold()[0].isalnum():
        return _ATTACHED if unicodedata.category(character)[0] == "M" else _DROPPED
    return _IDEOGRAPH if _IS_IDEOGRAPH(character) else _LETTER


_roles, _legacy_roles, _bare_roles = map(CharacterTable, (_role, _legacy_role, _bare_role))


@kernel
def _split_words(
    data: U8, word_starts: I32, word_lengths: I32, word_lines: I32, roles: U8, is_legacy: bool,
    starts: Out[I32], lengths: Out[I32], lines: Out[I32],
) -> None:  # fmt: skip
    size = 0
    for line in range(1, len(lines)):
        for word in range(word_lines[line - 1], word_lines[line]):
            at, length = word_starts[word], word_lengths[word]
            if _is_whole(data, at, length):
                starts[size], lengths[size] = at, length
                size += 1
                continue
            stop = at + length
            while at < stop:
                end = _end_of_token(data, at, stop, roles)
                # A lone character of three bytes, as in Chinese, begins no compound.
                if end < stop and not is_legacy and (end - at > 3 or data[at] < 0xE0):
                    end = _end_of_compound(data, at, end, stop, at == word_starts[word], roles)
                starts[size], lengths[size] = at, end - at
                at, size = end, size + (roles[character_at(data, at)[0]] != _DROPPED)
        lines[line] = size


@inline
def _is_whole(data: U8, at: int, length: int) -> bool:
    """Tell quickly the words that need no splitting: a boundary, ASCII letters, or `<unk>`."""
    small, capitals = bytes_in_ranges(data, at, _ASCII_LETTERS)
    letters = trailing_zeros(~(small | capitals))
    return length <= letters or (length == 5 and head(data, at, 5) == _UNK)


@inline
def _end_of_token(data: U8, at: int, stop: int, roles: U8) -> int:
    """Return where the token that begins at data[at] ends, in a word that ends at `stop`."""
    code, at = character_at(data, at)
    before = roles[code]
    while at < stop:
        code, after = character_at(data, at)
        role = roles[code]
        if role != _ATTACHED:
            if before >= _IDEOGRAPH or _IDEOGRAPH <= role <= _ALONE:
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


@inline
def _end_of_compound(data: U8, at: int, end: int, stop: int, is_first: bool, roles: U8) -> int:
    """Return a later end for the token from `at` to `end`, if it only begins a larger whole."""
    if data[end - 1] >= 0x80:
        while (
            at + 4 <= end < stop and data[end] >= 0xE2 and _is_part_of_emoji(data, at, end, roles)
        ):
            end = _end_of_token(data, end, stop, roles)
        return end
    if data[at] in _SIGILS and _LETTER <= roles[character_at(data, end)[0]] <= _DIGIT:
        return _end_of_token(data, end, stop, roles)
    is_address = head(data, end, 3) == _AFTER_SCHEME
    if not (is_address or (is_first and data[at] in _EYES)):
        return end
    last = after = end
    while after < stop:  # Go on to the end of the word, but leave the sentence its own marks.
        code, after = character_at(data, after)
        if code >= 0x80 and roles[code] > _DIGIT:
            break
        if not (code in _NOT_LAST or (is_address and code in _NOT_LAST_IN_ADDRESS)):
            last = after
    is_face = last - at <= 3 or (data[last - 1] < 0x80 and roles[data[last - 1]] > _DIGIT)
    return last if is_address or is_face else end


@inline
def _is_part_of_emoji(data: U8, at: int, end: int, roles: U8) -> bool:
    """Tell whether a token is half a flag, or a symbol that ends in a zero-width joiner."""
    first, following = character_at(data, at)[0], character_at(data, end)[0]
    if end - at == 4:
        return 0 <= first - _FLAG_LETTER < 26 and 0 <= following - _FLAG_LETTER < 26
    return head(data, end - 3, 3) == _JOINER and roles[first] == _ALONE


@kernel
def _list_gaps(data: U8, starts: I32, lengths: I32, roles: U8, gaps: Out[I64]) -> int:
    size = before = end = 0
    for i in range(len(starts)):
        code = character_at(data, starts[i])[0]
        shape = roles[np.uint32(code)] * (lengths[i] > 0)
        shape = choose(shape > _IDEOGRAPH, 2 * code, shape)
        if code < 0x80 and shape > _IDEOGRAPH:
            shape |= lengths[i] > 1
            for other in range(i - 1, i + 2, 2):
                shape |= lengths[other] == 1 and data[starts[other]] == code
        gaps[np.uint32(size)] = before << 23 | shape << 1 | (starts[i] > end)
        size += (max(before, shape) + (before != shape) > _IDEOGRAPH) & (before * shape > 0)
        before, end = shape, starts[i] + lengths[i]
    return size
