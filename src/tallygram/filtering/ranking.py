"""Find a band of records by rank, such as the best 30%, with no sort and in little memory.

Records are ranked by loss, and of tied records the earlier comes first. A band lies between two
places in that one order, so bands that meet share no record and miss none.
"""

import math
import mmap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tallygram.filtering.criterion import Criterion, Cutoff
from tallygram.runtime.arrays import I64, Bool, spans
from tallygram.runtime.limits import check_count
from tallygram.runtime.resources import Resources
from tallygram.scoring.scored import Scored

_DIGIT = 16  # How many bits of a key `_select` finds in each pass over the losses.
_BLANK = (1 << 63) - 1  # The sort key of a record with no tokens. It follows even an infinite loss.
_STEP = 1 << 18  # Records to look at together.


class _Place(NamedTuple):
    """A place in the ranking: just before this record, among those that have this key."""

    key: int
    record: int

    def follows(self, keys: I64, first: int) -> Bool:
        """Tell which of some consecutive records, from number `first`, rank before this place."""
        is_earlier = np.arange(first, first + len(keys)) < self.record
        return (keys < self.key) | (keys == self.key) & is_earlier  # type: ignore[no-any-return]

    @property
    def loss(self) -> float:
        """The loss of the last record before this place."""
        loss = float(_reorder(np.array([self.key])).view(np.float64)[0])
        return math.copysign(math.inf, self.key) if math.isnan(loss) else loss


@dataclass(frozen=True)
class Band:
    """The keys of some consecutive records, and the places between which records are kept."""

    keys: I64
    low: _Place
    high: _Place
    first: int = 0
    """The number of the first of these records."""

    def part(self, start: int, size: int) -> "Band":
        """Return the same band, for only some of these records."""
        return replace(self, keys=self.keys[start : start + size], first=self.first + start)

    def verdicts(self) -> tuple[Bool, Bool]:
        """Tell which records are in the band, and which have no tokens and so never are."""
        blank = self.keys == _BLANK
        before_low, before_high = (p.follows(self.keys, self.first) for p in (self.low, self.high))
        return before_high & ~before_low & ~blank, blank


def keys_and_weights(scored: Scored, rule: Criterion) -> I64:
    """Return two integers for each record: a key that sorts as its loss does, and its weight.

    A record with no tokens weighs nothing, so blank lines do not add to the share that is kept.
    """
    keys = np.where(scored.blank, _BLANK, _reorder(rule.losses(scored).view(np.int64)))
    return np.column_stack([keys, np.where(scored.blank, 0, scored.weights)])


def find_band(batches: Iterable[I64], rule: Criterion) -> tuple[Band, Cutoff]:
    """Given `keys_and_weights` for all the records, return the band to keep and its cut-offs."""
    with Resources(1).scratch_file() as file:
        file.writelines(part.tobytes() for part in batches)
        file.write(bytes(16))  # A file must not be empty to be mapped.
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    keys, weights = np.frombuffer(mapped, np.int64).reshape(-1, 2)[:-1].T
    check_count(weights.sum(dtype=np.float64))
    total, shares = int(weights.sum()), rule.band()
    low, high = (_place(keys, weights, round(share * total)) for share in shares)
    return Band(keys, low, high), Cutoff(math.inf if shares[1] == 1 else high.loss, above=low.loss)


def _reorder(bits: I64) -> I64:
    """Turn the bits of floats into integers that sort as the floats do, or turn them back."""
    return bits ^ (bits >> 63 & _BLANK)


def _place(keys: I64, weights: I64, wanted: int) -> _Place:
    """Return the first place in the ranking that has a weight of `wanted` before it."""
    if not wanted:
        return _Place(-_BLANK, 0)
    key, wanted = _select(keys, weights, wanted)
    for part in spans(len(keys), _STEP):
        tied = np.where(keys[part] == key, weights[part], 0).cumsum()
        if tied[-1] >= wanted:
            break
        wanted -= int(tied[-1])
    return _Place(key, part.start + int(np.searchsorted(tied, wanted)) + 1)


def _select(keys: I64, weights: I64, wanted: int) -> tuple[int, int]:
    """Return the key at which the running weight, in order of key, reaches `wanted`.

    Also return how much weight is still wanted from the records that have exactly that key. This is
    a radix selection: each pass finds the next few bits of the key.
    """
    least = -1 << _DIGIT - 1  # The lowest value that the bits found in this pass could give.
    for shift in range(64 - _DIGIT, -1, -_DIGIT):
        totals = np.zeros(1 << _DIGIT)
        for part in spans(len(keys), _STEP):
            digits = (keys[part] >> shift) - least
            inside = (digits >= 0) & (digits < len(totals))
            totals += np.bincount(digits[inside], weights[part][inside], len(totals))
        digit = int(np.searchsorted(totals.cumsum(), wanted))
        wanted -= int(totals[:digit].sum())
        least = least + digit << _DIGIT
    return least >> _DIGIT, wanted
