"""Names for flat, contiguous arrays, and small operations on arrays of offsets.

Ids and offsets are signed, because Numba turns a mix of signed and unsigned integers into floats.
"""

from itertools import pairwise
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Bool: TypeAlias = NDArray[np.bool_]
U8: TypeAlias = NDArray[np.uint8]
I32: TypeAlias = NDArray[np.int32]
I64: TypeAlias = NDArray[np.int64]
F32: TypeAlias = NDArray[np.float32]
F64: TypeAlias = NDArray[np.float64]
Array: TypeAlias = NDArray[Any]

_T = TypeVar("_T")
Out: TypeAlias = Annotated[_T, "written"]
"""Marks an array, or a NamedTuple of arrays, that a kernel writes to. All else is read-only."""

BLOCK = 1 << 15
"""Items in a unit of work: its arrays stay in a core's own cache."""


def offsets_of(sizes: Array) -> I64:
    """Return where runs start, and where the last ends: sizes [2, 0, 3] gives [0, 2, 2, 5]."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def spans(size: int, step: int = BLOCK) -> list[slice]:
    """Cut range(size) into slices of at most `step`: spans(5, 2) gives 0:2, 2:4 and 4:5."""
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def group_blocks(offsets: Array) -> list[tuple[int, int]]:
    """Divide groups into units of work, each a (first, stop) range of whole groups.

    Group i has the items from offsets[i] to offsets[i + 1]. A range is one large group, or at most
    BLOCK groups with fewer than 2 * BLOCK items. The ranges never depend on the thread count.
    """
    groups = len(offsets) - 1
    multiples = np.arange(BLOCK, offsets[-1], BLOCK, dtype=offsets.dtype)
    crossed = np.searchsorted(offsets, multiples, side="right") - 1
    large = crossed[offsets[crossed + 1] - offsets[crossed] >= BLOCK]
    cuts = {*range(0, groups, BLOCK), *crossed.tolist(), *(large + 1).tolist(), groups}
    return list(pairwise(sorted(cuts)))


def largest(values: Array, n: int | None, above: float = -np.inf) -> I64:
    """Return where the `n` largest values over `above` are, largest first; with None, all of them.

    Of equal values the earlier comes first: largest([5, 7, 5], 2) gives [1, 0].
    """
    least = np.partition(values, -n)[-n] if n and n < len(values) else above
    places = np.flatnonzero(values >= least if least > above else values > above)
    return places[np.argsort(-values[places], kind="stable")[:n]]


def is_offsets(offsets: Array, groups: int, items: int) -> bool:
    """Tell whether `offsets` divides `items` items among `groups` groups."""
    is_whole = len(offsets) == groups + 1 and offsets[0] == 0 and offsets[-1] == items
    parts = spans(len(offsets) - 1, 1 << 20)
    return is_whole and all((offsets[:-1][part] <= offsets[1:][part]).all() for part in parts)


def within(values: Array, stop: int) -> bool:
    """Tell whether every 32-bit value is an index below `stop`."""
    return len(values) == 0 or bool(values.view(np.uint32).max() < stop)
