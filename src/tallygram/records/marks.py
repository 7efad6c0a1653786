"""Find runs of combining marks so long that normalising them would be very slow."""

import unicodedata
from itertools import takewhile

from tallygram.runtime.limits import MAX_MARKS


def too_many_marks(text: str) -> str | None:
    """Describe the first such run, if there is one.

    It must cover a multiple of MAX_MARKS, so only those places are looked at.
    """
    if len(text) <= MAX_MARKS or text.isascii():
        return None
    if "M" not in "".join(map(unicodedata.category, text[MAX_MARKS::MAX_MARKS])):
        return None
    for at in range(MAX_MARKS, len(text), MAX_MARKS):
        if _is_mark(text[at]):
            before = len(list(takewhile(_is_mark, reversed(text[at - MAX_MARKS : at]))))
            after = len(list(takewhile(_is_mark, text[at : at + MAX_MARKS + 1])))
            if before + after > MAX_MARKS:
                near = text[max(at - before - 20, 0) : at - before + 2].rpartition("\n")[2]
                return (
                    f"the text {near!a}... has over {MAX_MARKS:,} combining marks in a row, "
                    "which no writing needs; remove them"
                )
    return None


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"
