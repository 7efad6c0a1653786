"""What makes a sample worth showing: it is whole, its marks are balanced, and it is no copy."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from tallygram.runtime.arrays import I64, Bool, offsets_of
from tallygram.text.hashing import are_among

_CLOSER_OF = dict(zip("([{（［【《〈「『“‘«‹„‚\"'", ")]}）］】》〉」』”’»›“‘\"'", strict=True))
_MARKS = re.escape("".join({*_CLOSER_OF, *_CLOSER_OF.values()}))
# Every mark but an apostrophe inside a word, and the bracket of a smiley such as :-).
_MARK = re.compile(
    rf"[{_MARKS}](?<![^\W\u3040-\u9fff]['’](?=[^\W\u3040-\u9fff]))"
    r"(?<![:;][()])(?<![:;]-[()])"
)
_CLOSERS = "".join(_CLOSER_OF.values()) + "*"
_STOPS = tuple(".!?…。！？؟।")
_ABBREVIATION = re.compile(r"\b(?:Mrs?|Ms|Dr|St)\.$")
_NOT_IN_WORDS = re.compile(r"[^\w\s]+")
_ODD = 0x2545F4914F6CDD1D  # A run's hash is a polynomial in this, of its words' hashes.


def ends_as_sentence(text: str) -> bool:
    """Tell whether a text ends with a full stop or the like, perhaps inside closing marks."""
    return text.rstrip(_CLOSERS).endswith(_STOPS) and not _ABBREVIATION.search(text[-5:])


def is_title(line: str) -> bool:
    """Tell whether a line's first and last words have capitals, and it is no sentence."""
    return line[:1].isupper() and line.split()[-1].istitle() and not ends_as_sentence(line)


def is_balanced(text: str) -> bool:
    """Tell whether every quote and bracket is closed, in order: (“a”) is, and (“a)” is not."""
    awaited = [""]
    for match in _MARK.finditer(text):
        mark, at = match[0], match.start()
        is_straight = mark in "\"'"  # Only the spaces around it show which way it faces.
        if mark == awaited[-1] and not (is_straight and text[at - 1] == " "):
            awaited.pop()
            continue
        can_open = mark in _CLOSER_OF and (not is_straight or text[at + 1 : at + 2].strip())
        if not can_open or _CLOSER_OF[mark] == awaited[-1]:
            return False
        awaited.append(_CLOSER_OF[mark])
    return len(awaited) == 1


def is_repetitive(tokens: Sequence[str]) -> bool:
    """Tell whether over a fifth of the bigrams repeat, as in "will you, won't you, will you"."""
    return len(set(pairwise(tokens))) < 0.8 * (len(tokens) - 1)


class Copies:
    """Finds runs of words, or of characters, that a source has too.

    Case is ignored, and so is the punctuation around words.
    """

    def __init__(self, source: str, *, in_words: bool) -> None:
        self._in_words = in_words
        self._source, _ = self._hashes([source])

    def are_in(self, texts: Sequence[str], most: int | None, share: float) -> Bool:
        """Tell whether each text copies a run of over `most`, or over `share` of its length.

        A text that is all one run is always a copy.
        """
        hashes, lengths = self._hashes(texts)
        allowed = np.minimum((lengths * share + 1e-9).astype(np.int64), lengths - 1)
        if most is not None:
            allowed = np.minimum(allowed, min(most, len(hashes)))
        owners = np.repeat(np.arange(len(texts)), lengths)
        left = offsets_of(lengths)[1:][owners] - np.arange(len(hashes))
        shortest_copy = allowed[owners] + 1
        copies: Bool = lengths == 0
        # ours[i] and theirs[i] are the hashes of the runs of `size` that start at i.
        ours, theirs = hashes, self._source
        for size in range(1, min(int(shortest_copy.max(initial=0)), len(theirs)) + 1):
            starts = np.flatnonzero((shortest_copy == size) & (left >= size))
            if len(starts):
                copies[owners[starts[are_among(ours[starts], np.sort(theirs))]]] = True
            ours = ours[:-1] * _ODD + hashes[size:]
            theirs = theirs[:-1] * _ODD + self._source[size:]
        return copies

    def _hashes(self, texts: Sequence[str]) -> tuple[I64, I64]:
        """Return a number for each word or character of the texts, and how many each text has."""
        parts: Sequence[Sequence[str]] = [text.lower() for text in texts]
        if self._in_words:
            parts = [_NOT_IN_WORDS.sub("", text.lower()).split() for text in texts]
        hashes = np.fromiter(map(hash, chain.from_iterable(parts)), np.int64)
        return hashes, np.fromiter(map(len, parts), np.int64, len(parts))
