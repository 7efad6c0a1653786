"""Put natural spaces between words and punctuation marks: ( yes , sir ) becomes (yes, sir)."""

import functools
import re
import unicodedata
from collections.abc import Sequence

from tallygram.text.scripts import IDEOGRAPHS

UNSPACED = IDEOGRAPHS + "\u3001-\u303f\uff01-\uff65"
"""Chinese characters and kana, with the full-width marks that are written among them."""

WORD, OPENING, CLOSING, JOINING, HYPHEN, PAIRED = range(6)
"""The kinds of token. An opening one has no space after it, a closing one none before it, and a
joining one neither. A paired one, such as a straight quote, opens and closes by turns."""

_KINDS = {
    **dict.fromkeys("¿¡#$£€¥", OPENING),
    **dict.fromkeys(".,;:!?…%‰°™®،؛؟।", CLOSING),
    **dict.fromkeys("—―/\\@", JOINING),
    **dict.fromkeys("\"'_*`", PAIRED),
    "-": HYPHEN,
}
_BY_CATEGORY = {"Ps": OPENING, "Pi": OPENING, "Pe": CLOSING, "Pf": CLOSING}
_CLOSED_BY = {"„": "“", "‚": "‘"}  # In German, the marks that open a quotation in English close it.
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match


@functools.lru_cache(maxsize=1 << 16)
def kind_of(token: str) -> int:
    """Return how a token takes spaces, whatever its neighbours."""
    if _IS_UNSPACED(token):
        return JOINING
    if len(token) != 1:
        return WORD
    return _KINDS.get(token, _BY_CATEGORY.get(unicodedata.category(token), WORD))


def is_spaced(left: int, right: int) -> bool:
    """Tell whether a space stands between tokens of these kinds."""
    return left not in (OPENING, JOINING) and right not in (CLOSING, JOINING)


def with_spaces(tokens: Sequence[str]) -> list[str]:
    """Return the tokens, each with the space that goes before it, if one does."""
    pieces, before = [], OPENING
    awaited: set[str] = set()  # The marks that would close what is open.
    last = {token: at for at, token in enumerate(tokens)} if "'" in tokens else {}
    for at, token in enumerate(tokens):
        if kind := kind_of(token):
            if token in awaited:
                awaited.remove(token)
                kind = CLOSING
            elif token == "'" and at == last["'"] and at and tokens[at - 1].endswith(("s", "in")):
                kind = CLOSING  # An apostrophe, as in "the dogs' bowls".
            elif kind == PAIRED or token in _CLOSED_BY:
                awaited.add(_CLOSED_BY.get(token, token))
                kind = OPENING
            elif kind == HYPHEN:  # Two or more are a dash. One alone has spaces.
                kind = JOINING if "--" in "".join(tokens[max(at - 1, 0) : at + 2]) else WORD
        pieces.append(" " + token if is_spaced(before, kind) else token)
        before = kind
    return pieces
