"""The tokens that a model knows, numbered in code-point order."""

import bisect
import enum
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from tallygram.runtime.arrays import I32, I64, U8, Bool, Out, offsets_of
from tallygram.runtime.intrinsics import ahead, copy_bytes, halfway_ahead, prefetch, swap_bytes
from tallygram.runtime.kernels import direct, kernel
from tallygram.runtime.limits import check_vocabulary
from tallygram.runtime.resources import LookupBudget
from tallygram.text.lexicon import SPECIAL_OFFSETS, SPECIAL_TEXT, Lexicon, find_in
from tallygram.text.spans import END, START, UNKNOWN, Spans, head

SPECIALS = 3
"""The id of the first ordinary token."""
_ENTRIES_PER_BISECTION = 1000  # Entering so many in a hash table takes longer than one bisection.


class Special(enum.Enum):
    """A token that no text spells, so that it cannot be mistaken for a word or a character."""

    START = "<s>"
    END = "</s>"
    UNKNOWN = "<unk>"

    def __str__(self) -> str:
        return self.value

    def __repr__(self) -> str:
        return f"tg.{self.name}"


Label: TypeAlias = str | Special


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """START, END, UNKNOWN, then distinct tokens in order: text[offsets[i] : offsets[i + 1]].

    The order is that of code points, except in a KenLM binary, whose own order is kept.
    """

    text: U8
    offsets: I64
    has_text = True
    """Whether the tokens can be listed. A KenLM binary may hold only their hashes."""

    @staticmethod
    def of(tokens: Iterable[str]) -> "Vocabulary":
        """Collect tokens given in any order."""
        return collect(spans_of(list(tokens)))[0]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __reduce__(self) -> tuple[type, tuple[U8, I64]]:
        return Vocabulary, (self.text, self.offsets)

    @functools.cached_property
    def lexicon(self) -> Lexicon:
        """The table that finds ids."""
        return Lexicon(self.text, self.offsets)

    @functools.cached_property
    def labels(self) -> list[Label]:
        """Every token, by id."""
        text, bounds = self.text.tobytes(), pairwise(self.offsets[SPECIALS:].tolist())
        return [*Special, *(text[start:stop].decode(errors="replace") for start, stop in bounds)]

    def label(self, token: int) -> Label:
        """Return one token without decoding them all."""
        if token < SPECIALS:
            return list(Special)[token]
        return self._bytes(token).decode(errors="replace")

    def _bytes(self, token: int) -> bytes:
        return self.text[self.offsets[token] : self.offsets[token + 1]].tobytes()

    def phrase(self, ids: Iterable[int]) -> str:
        """Return some ids as a message shows them, such as `<s> the cat`."""
        return " ".join(str(self.label(token)) for token in ids)

    def find(self, spans: Spans) -> I32:
        """Return each token's id, or UNKNOWN."""
        return self.lexicon.find(spans)

    def ids(self, tokens: Sequence[str]) -> I32:
        """Return each string's id, or UNKNOWN."""
        return self.find(spans_of(tokens))

    @functools.cached_property
    def find_one(self) -> Callable[[bytes], int]:
        """A quick function from one token's bytes to its id, or UNKNOWN."""
        return functools.partial(direct(find_in), self.lexicon.addresses())

    def build_index(self) -> None:
        """Build now the table that `find` would build on first use."""
        _ = self.lexicon

    def spans(self) -> Spans:
        """Return the tokens by id, to hash them or to find them in another vocabulary."""
        check_vocabulary(len(self.text))
        lengths = np.diff(self.offsets).astype(np.int32)
        lengths[[START, END]] = ~START, ~END
        return Spans(self.text, self.offsets[:-1].astype(np.int32), lengths, np.zeros(1, np.int32))

    def predictable(self, *, is_open: bool) -> I32:
        """Return what can be predicted, in table order: the end, the tokens, the unknown class."""
        ids = np.arange(SPECIALS - 1, len(self) + is_open, dtype=np.int32)
        ids[0], ids[len(self) - SPECIALS + 1 :] = END, UNKNOWN
        return ids


def spans_of(tokens: Sequence[str]) -> Spans:
    """Return spans with one token for each string, and no START, END or lines."""
    encoded = [token.encode(errors="surrogatepass") for token in tokens]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64)).astype(np.int32)
    data = np.frombuffer(b"".join(encoded), np.uint8)
    return Spans(data, offsets[:-1], np.diff(offsets), np.zeros(1, np.int32))


def collect(spans: Spans) -> tuple[Vocabulary, I32]:
    """Return the vocabulary of some tokens, and the id of each."""
    lexicon = Lexicon()
    indexes = lexicon.add(spans)
    vocabulary, (ids,) = union([lexicon])
    return vocabulary, ids[indexes]


def union(parts: Sequence[Vocabulary | Lexicon]) -> tuple[Vocabulary, list[I32]]:
    """Return all the parts' tokens as one vocabulary, and each part's ids in it."""
    ordinary = [
        part.offsets[SPECIALS : part.size + 1 if isinstance(part, Lexicon) else None]
        for part in parts
    ]
    text = np.concatenate(
        [part.text[o[0] : o[-1]] for part, o in zip(parts, ordinary, strict=True)]
    )
    offsets = offsets_of(np.concatenate([np.diff(o) for o in ordinary]))
    ids = np.empty(len(offsets) - 1, np.int32)
    order, differs = _sorted(text, offsets)
    ids[order] = differs.cumsum() + (SPECIALS - 1)
    kept = order[differs]
    merged_offsets = offsets_of(np.r_[np.diff(SPECIAL_OFFSETS), np.diff(offsets)[kept]])
    check_vocabulary(merged_offsets[-1])
    vocabulary = Vocabulary(np.empty(merged_offsets[-1], np.uint8), merged_offsets)
    vocabulary.text[: len(SPECIAL_TEXT)] = SPECIAL_TEXT
    _copy_tokens(text, offsets, kept, vocabulary.text[len(SPECIAL_TEXT) :])
    each = np.split(ids, np.cumsum([len(o) - 1 for o in ordinary[:-1]], dtype=np.int64))
    return vocabulary, [np.concatenate([np.arange(SPECIALS, dtype=np.int32), i]) for i in each]


def _sorted(text: U8, offsets: I64) -> tuple[I64, Bool]:
    """Sort tokens by their bytes. Return the order, and where a token differs from the one before.

    Each round sorts the runs that are still tied by their next few bytes, with NumPy's sort.
    """
    order = np.arange(len(offsets) - 1)
    differs = np.zeros(len(order), np.bool_)
    differs[:1] = True
    tied, depth = order.copy(), 0
    while len(tied):
        runs = np.cumsum(differs[tied], dtype=np.int64)
        width = (60 - int(runs[-1]).bit_length()) // 8
        keys = np.empty(len(tied), np.int64)
        tokens = order[tied]
        _sort_keys(text, offsets, tokens, runs, depth, width, keys)
        by_key = np.argsort(keys)
        keys, order[tied] = keys[by_key], tokens[by_key]
        same = keys[1:] == keys[:-1]
        differs[tied[1:]] = ~same
        same &= keys[1:] & 7 == width  # Tokens that ended within these bytes are equal.
        tied = tied[np.r_[same, False] | np.r_[False, same]]
        depth += width
    return order, differs


@kernel
def _sort_keys(
    text: U8, offsets: I64, tokens: I64, runs: I64, depth: int, width: int, keys: Out[I64]
) -> None:
    """Pack each token's run, its `width` bytes from `depth`, and how many of those it has."""
    for i in range(len(tokens)):
        prefetch(offsets, ahead(tokens, i))
        prefetch(text, offsets[halfway_ahead(tokens, i)] + depth)
        start = offsets[tokens[i]] + depth
        length = min(offsets[tokens[i] + 1] - start, width)
        leading = swap_bytes(head(text, start, length)) >> 64 - 8 * width & (1 << 8 * width) - 1
        keys[i] = (runs[i] << 8 * width | leading) << 3 | length


@kernel
def _copy_tokens(text: U8, offsets: I64, tokens: I64, out: Out[U8]) -> None:
    """Write the text of some tokens, one after another."""
    used = 0
    for i in range(len(tokens)):
        prefetch(offsets, ahead(tokens, i))
        prefetch(text, offsets[halfway_ahead(tokens, i)])
        used = copy_bytes(text, offsets[tokens[i]], offsets[tokens[i] + 1], out, used)


class StoredVocabulary(Vocabulary):
    """Sorted tokens. The first few are found by bisection, as a hash table takes time to build."""

    def find(self, spans: Spans) -> I32:
        """Return each token's id, or UNKNOWN."""
        if "lexicon" in vars(self) or not self._bisections.covers(len(spans.starts)):
            return super().find(spans)
        ids = [
            ~length if length < 0 else self._bisect(spans.data[start : start + length].tobytes())
            for start, length in zip(spans.starts.tolist(), spans.lengths.tolist(), strict=True)
        ]
        return np.array(ids, np.int32)

    @functools.cached_property
    def _bisections(self) -> LookupBudget:
        return LookupBudget(len(self) // _ENTRIES_PER_BISECTION)

    def _bisect(self, token: bytes) -> int:
        found = bisect.bisect_left(range(len(self)), token, lo=SPECIALS, key=self._bytes)
        return found if found < len(self) and self._bytes(found) == token else UNKNOWN
