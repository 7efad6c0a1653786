"""What makes a sample worth showing: it is whole, its marks are balanced, and it is no copy."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tallygram.runtime.arrays import I32, I64, U8, Out
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.hashing import hash_token
from tallygram.text.spans import WORDS, split

HIDDEN = "\ufffc"
"""Stands in a chat's messages for a name or a number that no sample may show."""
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
_NOT_IN_WORDS = re.compile(r"[^a-z \w\s]")  # Naming the commonest characters first is quicker.
_KEYED, _PLACE_BITS = 4, 31  # The tokens in a key of `Copies`, and its bits for their place.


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

    Case is ignored, and so is the punctuation around words. Each place in the source has a key:
    a byte from the hash of each of the next four tokens, and then the place. Once the keys are
    sorted, the places where a run may stand lie side by side.
    """

    def __init__(self, source: str | I64, *, in_words: bool) -> None:
        self._in_words = in_words
        self.hashes = self._hashes(source)[0] if isinstance(source, str) else source
        self._source, keys = np.pad(self.hashes, (0, _KEYED)), np.zeros_like(self.hashes)
        for ahead in range(_KEYED):
            keys = keys << 8 | self._source[ahead : ahead + len(keys)] & 255
        self._keys = np.sort(keys << _PLACE_BITS | np.arange(len(keys)))

    def runs_in(self, texts: Sequence[str]) -> tuple[I64, I32]:
        """Return the longest run that each text copies, and the length of each text."""
        hashes, lines = self._hashes("\n".join(texts))
        runs = np.zeros(len(texts), np.int64)
        _longest_runs(self._source, self._keys, hashes, lines, runs)
        return runs, (lines[1:] - lines[:-1] - 2)[: len(texts)]

    def _hashes(self, text: str) -> tuple[I64, I32]:
        """Return a hash for each token, with 0 around each line, and where the lines start."""
        text = _NOT_IN_WORDS.sub("", text.lower()) if self._in_words else text.lower()
        data, starts, lengths, lines = split(f"{text}\n".encode(), mode=WORDS * self._in_words)
        hashes = np.empty(len(starts), np.int64)
        _hash_tokens(data, starts, lengths, hashes)
        return hashes, lines


@kernel
def _hash_tokens(data: U8, starts: I32, lengths: I32, hashes: Out[I64]) -> None:
    for i in range(len(hashes)):
        hashes[i] = hash_token(data, starts[i], max(lengths[i], 0))


@kernel
def _longest_runs(source: I64, keys: I64, hashes: I64, lines: I32, runs: Out[I64]) -> None:
    for line in range(len(runs)):
        stop = lines[line + 1] - 1
        for at in range(lines[line] + 1, stop):
            while at + runs[line] < stop and _holds(source, keys, hashes[at : at + runs[line] + 1]):
                runs[line] += 1


@inline
def _holds(source: I64, keys: I64, run: I64) -> bool:
    """Tell whether the source has a run, by trying each place whose key begins as the run does."""
    key, shift = 0, _PLACE_BITS + 8 * _KEYED
    for token in run[:_KEYED]:
        key, shift = key << 8 | token & 255, shift - 8
    at, is_found = np.searchsorted(keys, key << shift), False
    while not is_found and at < len(keys) and keys[at] >> shift == key:
        place, same = keys[at] & (1 << _PLACE_BITS) - 1, 0
        while same < len(run) and source[place + same] == run[same]:  # The source ends in zeros.
            same += 1
        at, is_found = at + 1, same == len(run)
    return is_found
