"""Read rows and search them, in packed columns, for many n-grams at once.

Each loop does one step of every search and prefetches what the next loop reads, so that the waits
on memory overlap. Lists grow by writing an entry and then counting it or not, with no branch.
"""

import numpy as np

from tallygram.backoff.compact.columns import (
    Column,
    bits_at,
    entry_bit,
    locate,
    prefetch_entry,
    read,
)
from tallygram.backoff.search import LANES, MISSING
from tallygram.runtime.arrays import I32, U8
from tallygram.runtime.intrinsics import choose, local, prefetch
from tallygram.runtime.kernels import inline

_HALVINGS = 2  # In one turn of a search. One too many changes nothing, and costs less than a turn.


@inline
def read_rows(data: U8, offsets: Column, size: int, starts: I32, stops: I32, count: int) -> None:
    """Replace each context in starts[:count] by the start of its row, and give the row's stop.

    `offsets` is the contexts' column of child offsets, into a level of `size` n-grams.
    """
    bits, widths, bases = local(LANES, np.int64), local(LANES, np.int64), local(LANES, np.int64)
    for i in range(count):
        bits[i], widths[i], bases[i] = locate(data, offsets, starts[i])
        prefetch(data, bits[i] >> 3)
    for i in range(count):
        context, bit, width = starts[i], bits[i], widths[i]
        line = offsets.lowest + offsets.slope * context
        start = line + bases[i] + bits_at(data, bit, width)
        if context + 1 & (1 << offsets.shift) - 1:
            stop = bases[i] + bits_at(data, bit + width, width)
        else:  # The next offset begins the next block.
            stop = read(data, offsets, context + 1)
        starts[i] = min(np.uint64(start), np.uint64(size))
        stops[i] = min(np.uint64(line + offsets.slope + stop), np.uint64(size))


@inline
def find_together(
    data: U8, column: Column, targets: I32, starts: I32, stops: I32, found: I32, count: int
) -> None:
    """Look for targets[i] in the rising values from starts[i] to stops[i], for i below `count`.

    found[i] becomes its index, or MISSING.
    """
    shift, blocks = column.shift, local(LANES, np.int32)
    _find_blocks(data, column, targets, starts, stops, blocks, count)
    bits, widths, wanted = local(LANES, np.int64), local(LANES, np.int64), local(LANES, np.int64)
    lefts, queue, queued = local(LANES, np.int32), local(LANES, np.uint32), 0
    for i in range(count):
        found[i] = max(starts[i], blocks[i] << shift)
        bits[i], widths[i], base = locate(data, column, found[i])
        wanted[i], lefts[i] = targets[i] - base, min(stops[i], blocks[i] + 1 << shift) - found[i]
        prefetch(data, bits[i] >> 3)
        prefetch(data, bits[i] + lefts[i] * widths[i] >> 3)
        queue[np.uint32(queued)] = i
        queued += lefts[i] > 1
    while queued:
        waiting, queued = queued, 0
        for turn in range(waiting):
            i = queue[turn]
            bit, width, left, place = bits[i], widths[i], lefts[i], 0
            for _ in range(_HALVINGS):
                half = left >> 1
                is_further = bits_at(data, bit + (place + half) * width, width) <= wanted[i]
                place, left = choose(is_further, place + half, place), left - half
            bits[i], lefts[i] = bit + place * width, left
            found[i] += place
            queue[np.uint32(queued)] = i
            queued += left > 1
    for i in range(count):
        is_found = (bits_at(data, bits[i], widths[i]) == wanted[i]) & (lefts[i] > 0)
        found[i] = choose(is_found, found[i], MISSING)


@inline
def _find_blocks(
    data: U8, column: Column, targets: I32, starts: I32, stops: I32, blocks: I32, count: int
) -> None:
    """Set blocks[i] to the one block that can hold target i: the last to begin with no more."""
    shift, lefts = column.shift, local(LANES, np.int32)
    queue, queued = local(LANES, np.uint32), 0
    for i in range(count):
        blocks[i] = starts[i] >> shift
        lefts[i] = (stops[i] - 1 >> shift) - blocks[i] + 1
        prefetch_entry(data, column, starts[i])
        prefetch_entry(data, column, stops[i])
        queue[np.uint32(queued)] = i
        queued += lefts[i] > 1
    # Without bases, this loop halves the blocks by their first values. With bases, it only tries
    # the row's last block: the others begin with their base, so the next loop reads just those.
    bits, widths, bases = local(LANES, np.int64), local(LANES, np.int64), local(LANES, np.int64)
    while queued:
        waiting, queued = queued, 0
        for turn in range(waiting):
            i = queue[turn]
            step = lefts[i] - 1 if column.base_bits else lefts[i] >> 1
            bits[turn], widths[turn], bases[turn] = locate(data, column, blocks[i] + step << shift)
            prefetch(data, bits[turn] >> 3)
        for turn in range(waiting):
            i = queue[turn]
            step = lefts[i] - 1 if column.base_bits else lefts[i] >> 1
            is_further = bases[turn] + bits_at(data, bits[turn], widths[turn]) <= targets[i]
            blocks[i] += choose(is_further, step, 0)
            lefts[i] = choose(is_further, lefts[i] - step, step)
            queue[np.uint32(queued)] = i
            queued += lefts[i] > 1
        if column.base_bits:
            break
    while queued:
        waiting, queued = queued, 0
        for turn in range(waiting):
            i = queue[turn]
            block, left = np.int64(blocks[i]), lefts[i]
            for _ in range(_HALVINGS):
                half = left >> 1
                base = bits_at(
                    data, entry_bit(column, block + half) + column.place_bits, column.base_bits
                )
                block, left = choose(base <= targets[i], block + half, block), left - half
            blocks[i], lefts[i] = block, left
            queue[np.uint32(queued)] = i
            queued += left > 1
