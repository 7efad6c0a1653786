"""Escape tokens for an ARPA file, and undo that when reading one.

A space separates a line's fields, so a character model writes its space token as `<U+0020>`. A `<`
is escaped where it could be misread: the ordinary word `<s>` is written as `<U+003C>s>`.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping

import numpy as np

from tallygram.runtime.arrays import I32, offsets_of
from tallygram.runtime.errors import OPTION, DataError, warn
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN, Spans
from tallygram.text.vocabulary import SPECIALS, Vocabulary, collect

_SPECIAL_IDS = {"<s>": START, "</s>": END, "<unk>": UNKNOWN}
_CAPITALS = {token.upper(): token for token in _SPECIAL_IDS}
_MISLEADING = ("<s>", "</s>", "<UNK>")
_ESCAPE = re.compile(r"<U\+([0-9A-F]{4})>")
_MIGHT_ESCAPE = re.compile(r"[\s\0]|<(?=U\+([0-9A-F]{4})>)")
_UNDECODED = re.compile(r"[\udc80-\udcff]")
_NOT_IN_WORDS = re.compile(r"[\s\udc80-\udcff]")


def tokens_to_write(vocabulary: Vocabulary, unit: str) -> Spans:
    """Return every token as it is written, by id."""
    tokens = _unusual_tokens(vocabulary, beyond_ascii=unit != "word")
    spans = _replaced(vocabulary, tokens, {i: with_escapes(t, unit) for i, t in tokens.items()})
    spans.lengths[:SPECIALS] = np.diff(vocabulary.offsets[: SPECIALS + 1])
    return spans


def vocabulary_of_written(
    written: Vocabulary, preparation: Preparation, name: str, *, has_unk: bool
) -> tuple[Vocabulary, I32]:
    """Return the vocabulary that a file's 1-grams stand for, and each `written` token's id.

    `<UNK>` is read as `<unk>`, and if text is normalised to NFC, so are the tokens. If the file has
    the other spelling too, the two stay apart.
    """
    unit = preparation.unit
    tokens = _unusual_tokens(written, beyond_ascii=not _are_words(written))
    _check_encoding(tokens.values(), name)
    usual, taken = dict(tokens), {"<unk>"} if has_unk else set()
    for index, token in tokens.items():
        better = _CAPITALS.get(token, token)
        # A tokenizer may normalise in its own way.
        if unit != "subword" and preparation.normalisation == "nfc":
            better = unicodedata.normalize("NFC", better)
        if better != token and better not in taken and written.ids([better])[0] == UNKNOWN:
            usual[index] = better
            taken.add(better)
    spans = _replaced(written, tokens, {i: _unescaped(t, unit) for i, t in usual.items()})
    for index, token in usual.items():
        if token in _SPECIAL_IDS:
            spans.lengths[index] = ~_SPECIAL_IDS[token]
    vocabulary, ids = collect(spans)
    if unit == "char":
        _check_characters(vocabulary, name)
    return vocabulary, ids


def needs_verbatim_text(written: Vocabulary) -> bool:
    """Tell whether some words can be matched only if text is not normalised.

    Such a word holds white space beyond KenLM's, or has the same NFC form as another word.
    """
    if _are_words(written):
        return False
    tokens = _unusual_tokens(written, beyond_ascii=True).values()
    changed = [unicodedata.normalize("NFC", token) for token in tokens if not _is_word(token)]
    changed = [token for token in changed if not _UNDECODED.search(token)]
    return (
        not all(map(_is_word, changed))
        or len(set(changed)) < len(changed)
        or bool((written.ids(changed) != UNKNOWN).any())
    )


def warn_if_characters(vocabulary: Vocabulary, name: str) -> None:
    """Warn if the tokens of a file that was read as words are all single characters."""
    lengths = np.diff(vocabulary.offsets[SPECIALS:])
    if not len(lengths) or lengths.max() > len("<U+0020>"):
        return
    if all(len(_unescaped(str(token), "char")) == 1 for token in vocabulary.labels[SPECIALS:]):
        warn(
            f"every token of {name} is one character, but it is read as words, with spaces between "
            f"them. Give {OPTION.unit('char')} for text such as `anna`, or {OPTION.unit('word')} "
            "for `a n n a`"
        )


def _is_escaped(character: str, unit: str) -> bool:
    """Tell whether a character may be escaped. In a word, `<U+0020>` is left as plain text."""
    return character in "<\0" or (unit != "word" and character.isspace())


def with_escapes(token: str, unit: str) -> str:
    """Return a token as it is written."""

    def escape(match: re.Match[str]) -> str:
        character = chr(int(match[1], 16)) if match[1] else match[0]
        return f"<U+{ord(match[0]):04X}>" if _is_escaped(character, unit) else match[0]

    return f"<U+003C>{token[1:]}" if token in _MISLEADING else _MIGHT_ESCAPE.sub(escape, token)


def _unescaped(token: str, unit: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        character = chr(int(match[1], 16))
        return character if _is_escaped(character, unit) else match[0]

    return _ESCAPE.sub(unescape, token) if "<" in token else token


def _unusual_tokens(vocabulary: Vocabulary, *, beyond_ascii: bool) -> dict[int, str]:
    """Decode, by id, the few tokens that might need escaping, unescaping or normalising."""
    offsets, data, text = vocabulary.offsets, vocabulary.text, vocabulary.text.tobytes()
    is_unusual = (data == ord("<")) | (data <= ord(" ")) | (data >= 0x80) & beyond_ascii
    ids = np.flatnonzero(np.logical_or.reduceat(np.r_[is_unusual, False], offsets[:-1]))
    ids = ids[ids >= SPECIALS]
    places = zip(ids.tolist(), offsets[ids].tolist(), offsets[ids + 1].tolist(), strict=True)
    return {i: text[start:stop].decode(errors="surrogateescape") for i, start, stop in places}


def _replaced(vocabulary: Vocabulary, old: Mapping[int, str], new: Mapping[int, str]) -> Spans:
    """Return a vocabulary's spans, with new text for the ids where `new` differs from `old`."""
    changed = {i: t.encode(errors="surrogateescape") for i, t in new.items() if t != old[i]}
    offsets = len(vocabulary.text) + offsets_of(np.fromiter(map(len, changed.values()), np.int64))
    spans = vocabulary.spans()
    spans.starts[list(changed)], spans.lengths[list(changed)] = offsets[:-1], np.diff(offsets)
    added = np.frombuffer(b"".join(changed.values()), np.uint8)
    return spans._replace(data=np.concatenate([spans.data, added]))


def _is_word(token: str) -> bool:
    return not _NOT_IN_WORDS.search(token) and unicodedata.is_normalized("NFC", token)


def _are_words(vocabulary: Vocabulary) -> bool:
    """Test all the tokens at once, as one word with full stops between them."""
    joined = np.insert(vocabulary.text, vocabulary.offsets[1:], ord("."))
    return _is_word(joined.tobytes().decode(errors="surrogateescape"))


def _check_encoding(tokens: Collection[str], name: str) -> None:
    """Refuse another encoding. A few stray bytes, as crawled text leaves, are let through."""
    beyond_ascii = [token for token in tokens if not token.isascii()]
    undecoded = list(filter(_UNDECODED.search, beyond_ascii))
    if 2 * len(undecoded) > len(beyond_ascii):
        raise DataError(
            f"{name}: 1-grams such as {undecoded[0][:40].encode(errors='surrogateescape')!r} are "
            "not UTF-8; convert the file first, as with `iconv -f latin1 -t utf-8`"
        )


def _check_characters(vocabulary: Vocabulary, name: str) -> None:
    tokens = list(map(str, vocabulary.labels[SPECIALS:]))
    longer = [token for token in tokens if len(token) > 1]
    if 2 * len(longer) > len(tokens):
        raise DataError(
            f"{name} holds words, such as {longer[0][:40]!r}, so its unit is not char; "
            "read it as words, and mix it only with word models"
        )
    if longer:
        warn(
            f"{name}: {len(longer):,} token(s), such as {longer[0][:40]!a}, are not one character. "
            "They keep their probability, but match no text"
        )
