"""Find a band of records by rank, such as the best 30%, with no sort and in little memory.

Records are ranked by loss, and of tied records the earlier comes first. A band lies between two
places in that one order, so bands that meet share no record and miss none.

A document of a few words can have a low loss by chance. So among documents, each is charged some
nats on top of its total loss, which a long one hardly feels. A list of names is charged nothing.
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
from tallygram.scoring.tables import record_columns

_DIGIT = 16  # How many bits of a key `_select` finds in each pass over the losses.
_BLANK = (1 << 63) - 1  # The sort key of a record with no tokens. It follows even an infinite loss.
_REPEATED = _BLANK - 1  # And that of a record which mostly repeats itself.
_STEP = 1 << 18  # Records to look at together.
_SHORT = 40  # Bytes. If the usual record is no longer than this, the text is a list.
_NATS_PER_BYTE, _MOST_NATS = 0.125, 50  # The charge grows with the usual record, up to a limit.


class _Place(NamedTuple):
    """A place in the ranking: just before this record, among those that have this key."""

    key: int
    record: int

    def limit(self, keys: I64) -> float:
        """Return a loss between the records on either side, so that rounding moves neither over."""
        parts = (keys[part] for part in spans(len(keys), _STEP))
        after = min((p.min(where=p > self.key, initial=_BLANK) for p in parts), default=_BLANK)
        last, following = map(float, _reorder(np.array([self.key, after])).view(np.float64))
        gap = following - last if math.isfinite(following - last) else 0
        return -math.inf if math.isnan(last) else last + gap / 3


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

    def verdicts(self) -> tuple[Bool, Bool, Bool]:
        """Tell which records are in the band, and which never are: the blank and the repeated."""
        numbers = np.arange(self.first, self.first + len(self.keys))
        before_low, before_high = (
            (self.keys < key) | (self.keys == key) & (numbers < record)
            for key, record in (self.low, self.high)
        )
        return before_high & ~before_low, self.keys == _BLANK, self.keys == _REPEATED


def ranking_rows(scored: Scored, rule: Criterion) -> I64:
    """Return a row for each record: a key that sorts as its loss, its weight, predictions and size.

    A blank or repeated record weighs nothing, so it does not add to the share that is kept.
    """
    names = "loss_spelled", "repeated", "bytes"
    losses, shares, sizes = record_columns(scored, names, rule.against).values()
    keys = np.where(shares > rule.given.max_repeated, _REPEATED, _reorder(losses.view(np.int64)))
    keys[scored.blank] = _BLANK
    weights, sizes = np.where(keys < _REPEATED, [scored.weights, sizes], 0)
    return np.column_stack([keys, weights, scored.records.predictions, sizes])


def find_band(batches: Iterable[I64], rule: Criterion) -> tuple[Band, Cutoff]:
    """Given `ranking_rows` for all the records, return the band to keep and its cut-off."""
    size = log_sizes = 0.0
    with Resources(1).scratch_file() as file:
        for rows in batches:
            file.write(rows[:, :3].tobytes())
            sizes = rows[:, 3]
            size, log_sizes = size + sizes.sum(), log_sizes + (sizes * np.log(sizes.clip(1))).sum()
        file.write(bytes(24))  # A file must not be empty to be mapped.
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0)
    keys, weights, predictions = np.frombuffer(mapped, np.int64).reshape(-1, 3)[:-1].T
    if (allowance := rule.given.allowance) is None:
        # The geometric mean, over all bytes, of the size of the record that each is in. Neither
        # many scraps among documents nor a few long lines among names move it far.
        usual = math.exp(log_sizes / max(size, 1))
        allowance = float(-min(round(usual * _NATS_PER_BYTE), _MOST_NATS) * (usual > _SHORT))
    for part in spans(len(keys) if allowance else 0, _STEP):
        losses = _reorder(keys[part]).view(np.float64) - allowance / predictions[part]
        np.copyto(keys[part], _reorder(losses.view(np.int64)), where=keys[part] < _REPEATED)
    check_count(weights.sum(dtype=np.float64))
    total, shares = int(weights.sum()), rule.band()
    low, high = (_place(keys, weights, round(share * total)) for share in shares)
    least = None if (limit := low.limit(keys)) == -math.inf else limit
    most = None if shares[1] == 1 or (limit := high.limit(keys)) == math.inf else limit
    cutoff = rule.given._replace(min_loss_spelled=least, max_loss_spelled=most, allowance=allowance)
    return Band(keys, low, high), cutoff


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
