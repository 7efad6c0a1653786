"""Replace logarithms by short codes, each of which stands for a few that lie close together.

The number line is cut into fine cells, and neighbouring cells are grouped under one code. Groups
are narrow where scoring reads most often, and a code stands for the mean of what is read from it,
so that the errors cancel over a text. Probability zero and the weight 1 have codes of their own.
"""

from typing import NamedTuple

import numpy as np

from tallygram.runtime.arrays import F32, F64, I32, I64, Bool, Out
from tallygram.runtime.kernels import inline, kernel

_ALWAYS_EXACT = 256  # Distinct values.
_CELLS_A_UNIT = 1024
_LIMIT = 256.0  # Logarithms beyond this share a cell.
_OWN_CELLS = 2  # The first cells are for minus infinity and for 0.
_EVEN_SHARE = 0.3  # Of the codes that follow use, this many again are spread evenly.


class Codes(NamedTuple):
    """values[codes[i]] stands for logarithm i. The commoner a value is, the lower is its code."""

    codes: I32
    values: F32
    total_error: float
    largest_error: float


class _Cells(NamedTuple):
    """For each cell: its number of logarithms, their total use, and their sum weighted by use."""

    counts: I64
    uses: F64
    sums: F64


def quantise(logs: F32, uses: F32, most: int) -> Codes:
    """Code logarithms in about `most` values, or exactly if few are distinct.

    Scoring reads logs[i] in proportion to uses[i], which is above 0.
    """
    exact_up_to = max(most, _ALWAYS_EXACT)
    # A sample rules out most tables, without a sort of the whole.
    is_varied = len(np.unique(logs[:: len(logs) // (8 * exact_up_to) + 1])) > exact_up_to
    if not is_varied and len(distinct := np.unique(logs)) <= exact_up_to:
        places = distinct.searchsorted(logs)
        codes, values = _by_frequency(distinct, np.bincount(places))
        return Codes(codes[places], values, 0.0, 0.0)

    ends = np.clip(
        [logs.min(initial=0, where=logs > -np.inf), logs.max(initial=0)], -_LIMIT, _LIMIT
    )
    lowest, highest = ends.tolist()
    size = int((highest - lowest) * _CELLS_A_UNIT) + _OWN_CELLS + 1
    cells = _Cells(np.zeros(size, np.int64), np.zeros(size), np.zeros(size))
    _fill_cells(logs, uses, lowest, cells)
    filled = np.flatnonzero(cells.counts)
    groups = _group(filled, cells.uses[filled], most)
    counts, total_uses, sums = (np.bincount(groups, totals[filled]) for totals in cells)
    group_codes, values = _by_frequency(sums / total_uses, counts)
    cell_codes, codes = np.zeros(size, np.int32), np.empty(len(logs), np.int32)
    cell_codes[filled] = group_codes[groups]
    return Codes(codes, values, *_assign(logs, lowest, cell_codes, values, codes))


def _by_frequency(values: F32 | F64, counts: I64 | F64) -> tuple[I32, F32]:
    """Return a code for each value, 0 for the commonest, and the values in order of code."""
    order = np.argsort(-counts, kind="stable")
    return np.argsort(order).astype(np.int32), values[order].astype(np.float32)


def _group(cells: I64, uses: F64, most: int) -> I64:
    """Return the group of each filled cell, numbered from 0, in at most `most` groups.

    The mean error is least when the density of groups follows the square root of the use. The even
    share keeps the error of a rarely read value small too.
    """
    shares, gaps = np.sqrt(uses), np.diff(cells, prepend=cells[0]).clip(1, _CELLS_A_UNIT)
    places = np.cumsum(shares / shares.sum() + _EVEN_SHARE * gaps / gaps.sum())

    def breaks(density: float) -> Bool:
        is_crossed: Bool = np.diff(np.floor(places * density)) > 0
        return is_crossed | (cells[:-1] < _OWN_CELLS)

    low, high = most / 2, most * 8.0
    for _ in range(10):
        middle = (low + high) / 2
        low, high = (middle, high) if np.count_nonzero(breaks(middle)) < most else (low, middle)
    return np.cumsum(np.r_[0, breaks(low)], dtype=np.int64)


@inline
def _cell(log: float, lowest: float, size: int) -> int:
    if log == -np.inf:
        return 0
    cell = _OWN_CELLS + int((min(max(log, -_LIMIT), _LIMIT) - lowest) * _CELLS_A_UNIT)
    return min(cell, size - 1) if log != 0 else 1


@kernel
def _fill_cells(logs: F32, uses: F32, lowest: float, cells: Out[_Cells]) -> None:
    for i in range(len(logs)):
        cell = np.uint64(_cell(logs[i], lowest, len(cells.counts)))
        cells.counts[cell] += 1
        cells.uses[cell] += uses[i]
        cells.sums[cell] += np.float64(uses[i]) * logs[i]


@kernel
def _assign(
    logs: F32, lowest: float, cell_codes: I32, values: F32, codes: Out[I32]
) -> tuple[float, float]:
    """Give each logarithm its cell's code. Return the sum of the errors, and the largest."""
    total = largest = 0.0
    for i in range(len(logs)):
        codes[i] = cell_codes[np.uint64(_cell(logs[i], lowest, len(cell_codes)))]
        value = values[np.uint32(codes[i])]
        error = abs(value - logs[i]) if value != logs[i] else 0.0
        total, largest = total + error, max(largest, error)
    return total, largest
