"""Put natural spaces between words and punctuation marks: ( yes , sir ) becomes (yes, sir).

Tokens hold neither spaces nor curly quotes. So a model keeps counts of how its corpus wrote them,
its *style*, and follows that where it is clear. Elsewhere it follows English custom.
"""

import functools
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tallygram.text.characters import CURLY, ELISIONS, UNSPACED
from tallygram.text.punctuation import gaps_in, shape_of
from tallygram.text.spans import Spans

_WORD, _OPENING, _CLOSING, _JOINING, _HYPHEN, _ELIDING = range(6)
"""The kinds of token. An opening one has no space after it, a closing one none before it, and a
joining one neither. The apostrophe of 'em is eliding."""
_NONE_AFTER, _NONE_BEFORE = (_OPENING, _JOINING, _ELIDING), (_CLOSING, _JOINING)

_KINDS = {
    **dict.fromkeys("¿¡#$£€¥", _OPENING),
    **dict.fromkeys(".,;:!?…%‰°™®،؛؟।", _CLOSING),
    **dict.fromkeys("—―/\\@", _JOINING),
    "-": _HYPHEN,
}
_BY_CATEGORY = {"Ps": _OPENING, "Pi": _OPENING, "Pe": _CLOSING, "Pf": _CLOSING}
_CLOSED_BY = {"„": "“", "‚": "‘"}  # In German, the marks that open a quotation in English close it.
_PAIRED = frozenset("\"'_*`„“‚‘")  # These open and close by turns.
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match
_IS_ELISION = re.compile(f"'{ELISIONS}").fullmatch
_STOPS = frozenset(".!?…。！？")
_STRAIGHT = frozenset(CURLY.values())
_ASCII_MARKS = frozenset(map(shape_of, string.punctuation))
_WORD_SHAPE = shape_of("a")
_CLEAR_LEAD = 3  # The corpus must write a gap one way over this many times as often as the other.


def style_of(text: str, tokens: Spans) -> Counter[int]:
    """Count each sort of gap, as `gaps_in` numbers it, and each quote, as minus its code point.

    The count of a straight quote includes its curly forms.
    """
    gaps, counts = np.unique(gaps_in(tokens), return_counts=True)
    style = Counter(dict(zip(gaps.tolist(), counts.tolist(), strict=True)))
    style.update({-ord(mark): int(np.count_nonzero(tokens.data == ord(mark))) for mark in "\"'"})
    style.update({-ord(mark): text.count(mark) for mark in CURLY if mark in text})
    return style


class Spacer:
    """Writes tokens in the style that `style_of` has counted."""

    def __init__(self, style: Counter[int]) -> None:
        self._is_spaced = {
            gap >> 1: bool(gap & 1)
            for gap, count in style.items()
            if gap > 0 and count > _CLEAR_LEAD * style[gap ^ 1]
        }
        self._quotes = {mark: _usual_quotes(mark, style) for mark in _STRAIGHT}

    def pieces(self, tokens: Sequence[str], is_end: bool) -> list[str]:
        """Return the tokens, each with the space that goes before it, if one does."""
        pieces, kind_before, shape_before = [], _OPENING, 0
        apostrophe = self._quotes["'"][_ELIDING]
        paired = {} if _PAIRED.isdisjoint(tokens) else _paired_kinds(tokens, is_end)
        for at, token in enumerate(tokens):
            kind, shape = _kind_and_shape(token)
            if shape == shape_before == _WORD_SHAPE:  # The usual case.
                pieces.append(" " + token.replace("'", apostrophe))
                continue
            if shape in _ASCII_MARKS:
                shape |= tokens[max(at - 1, 0) : at + 2].count(token) > 1
            if at in paired:
                kind = paired[at]
            elif kind == _HYPHEN:  # Two or more are a dash. One alone has spaces.
                kind = _JOINING if shape & 1 else _WORD
            if token in _STRAIGHT:  # Only its place in the pair tells which side has the space.
                token, shape = self._quotes[token][kind], 0
            elif "'" in token:
                token = token.replace("'", apostrophe)
            is_spaced = self._is_spaced.get(shape_before << 22 | shape)
            if is_spaced is None:
                is_spaced = kind_before not in _NONE_AFTER and kind not in _NONE_BEFORE
            pieces.append(" " + token if is_spaced else token)
            kind_before, shape_before = kind, shape
        return pieces


def _usual_quotes(straight: str, style: Counter[int]) -> dict[int, str]:
    """Return the marks that open and close: straight, or as in “English”, „German“ or „Polish”."""
    low, left, right = (mark for mark in CURLY if CURLY[mark] == straight)
    lows, lefts, rights = (style[-ord(mark)] for mark in (low, left, right))
    if 2 * (lows + lefts + rights) <= style[-ord(straight)]:
        return dict.fromkeys([_OPENING, _CLOSING, _ELIDING], straight)
    if 2 * lows <= lefts:
        return {_OPENING: left, _CLOSING: right, _ELIDING: right}
    return {_OPENING: low, _CLOSING: left if 2 * lefts > lows else right, _ELIDING: right}


def _paired_kinds(tokens: Sequence[str], is_end: bool) -> dict[int, int]:
    """Return, by its place, whether each paired mark opens, closes or elides."""
    places = [at for at, token in enumerate(tokens) if token in _PAIRED]
    kinds = {at: _ELIDING for at in places if _IS_ELISION("".join(tokens[at : at + 2]))}
    places = [at for at in places if at not in kinds]
    last = {tokens[at]: at for at in places}
    awaited: set[str] = set()  # The marks that would close what is open.
    for at in places:
        token, before = tokens[at], tokens[at - 1] if at else ""
        # The last one may close nothing, as in "the dogs' bowls", a 5" nail, or half a speech.
        is_suffix = before.endswith(("s", "in")) if token == "'" else before.isdigit()
        is_final = is_end and at == len(tokens) - 1 and before in _STOPS
        is_lone = token in _STRAIGHT and at == last[token] and (is_suffix or is_final)
        if token in awaited or is_lone:
            awaited.discard(token)
            kinds[at] = _CLOSING
        elif token not in _CLOSED_BY.values():
            awaited.add(_CLOSED_BY.get(token, token))
            kinds[at] = _OPENING
    return kinds


@functools.lru_cache(maxsize=1 << 16)
def _kind_and_shape(token: str) -> tuple[int, int]:
    if _IS_UNSPACED(token):
        return _JOINING, shape_of(token)
    if len(token) != 1:
        return _WORD, shape_of(token or "a")
    return _KINDS.get(token, _BY_CATEGORY.get(unicodedata.category(token), _WORD)), shape_of(token)
