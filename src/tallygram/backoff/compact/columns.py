"""Pack a column of integers into few bits, so that any one can still be read at once.

The column is cut into blocks. A block stores each value's distance from a base, in as many bits
as the largest distance needs: 900, 903, 901, 902 is the base 900 and 0, 3, 1, 2 in two bits each.
A directory at the front has an entry for each block: its width, its place and its base.

Reading never leaves the array, whatever it holds. But a damaged column may give any value.

`read_children` and `find_together` serve many n-grams at once. Each loop does one step of every
search and prefetches what the next loop reads, so that the waits on memory overlap. Lists grow by
writing an entry and then counting it or not, with no branch.
"""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import LANES, MISSING
from tallygram.runtime.arrays import I32, I64, U8, Array, Out, offsets_of
from tallygram.runtime.intrinsics import choose, eight_bytes_within, local, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_NGRAMS

_WIDTH_BITS = 6
_SHIFTS = range(3, 11)  # Blocks hold from 8 to 1,024 values.
_MOST_BITS = 57  # Eight bytes hold this many, wherever in the first byte they start.
PADDING = 8
"""Bytes that must follow the last column in an array."""
_HALVINGS = 2  # In one turn of a search. One too many changes nothing, and costs less than a turn.


class Column(NamedTuple):
    """How to read one column. Value i is lowest + slope * i + its block's base + its own bits."""

    directory: int
    """The bit at which the directory starts."""
    blocks: int
    """The bit at which the first block starts."""
    shift: int
    """A block has 2^shift values."""
    place_bits: int
    """The bits of an entry that hold the block's width and, above it, the earlier widths' sum."""
    base_bits: int
    """The bits of an entry that hold the block's base. With none, every base is 0."""
    lowest: int
    slope: int

    def is_safe(self, size: int, data: U8) -> bool:
        """Tell whether kernels can read this column from `data`, and it can hold `size` values."""
        return (
            0 <= self.directory <= self.blocks <= 8 * (len(data) - PADDING)
            and self.shift in _SHIFTS
            and _WIDTH_BITS <= self.place_bits <= self.place_bits + self.base_bits <= _MOST_BITS
            and 0 <= size <= MAX_NGRAMS + 1
            and size <= (self.blocks - self.directory) // self.place_bits << self.shift
        )


@inline
def bits_at(data: U8, bit: int, width: int) -> int:
    """Return the `width` bits from `bit` on, lowest first."""
    return eight_bytes_within(data, bit >> 3) >> (bit & 7) & (1 << width) - 1


@inline
def _entry_bit(column: Column, block: int) -> int:
    """Return the bit at which a block's directory entry starts."""
    return column.directory + block * (column.place_bits + column.base_bits)


@inline
def prefetch_entry(data: U8, column: Column, index: int) -> None:
    """Start loading the directory entry of a value's block into the cache."""
    prefetch(data, _entry_bit(column, index >> column.shift) >> 3)


@inline
def locate(data: U8, column: Column, index: int) -> tuple[int, int, int]:
    """Return the first bit of a value, and the width and the base of its block."""
    entry_bits = column.place_bits + column.base_bits
    entry = bits_at(data, _entry_bit(column, index >> column.shift), entry_bits)
    width, base = entry & (1 << _WIDTH_BITS) - 1, entry >> column.place_bits
    earlier_widths = (entry & (1 << column.place_bits) - 1) >> _WIDTH_BITS
    within = index & (1 << column.shift) - 1
    return column.blocks + (earlier_widths << column.shift) + within * width, width, base


@inline
def read(data: U8, column: Column, index: int) -> int:
    """Return one value, without the column's `lowest` and `slope`, which only offsets have."""
    bit, width, base = locate(data, column, index)
    return base + bits_at(data, bit, width)


@inline
def locate_even(data: U8, column: Column, index: int) -> tuple[int, int]:
    """Return the first bit and the width of a value in an even column, with less work."""
    width = bits_at(data, column.directory, _WIDTH_BITS)
    return column.blocks + index * width, width


def pack(values: I32, *, slope: int = 0, is_even: bool = False) -> tuple[Column, U8]:
    """Pack values, none negative, in the size of block that takes least room, with bases or not.

    Offsets that rise by about 2 each stay closer together in a block with `slope` 2 taken off. In
    an even column, all blocks have one width and no base.
    """
    lows, highs = np.empty((2, -(-len(values) >> _SHIFTS[0])), np.int64)
    _extremes(values, slope, lows, highs)
    lowest = int(lows.min(initial=0))
    lows, highs = lows - lowest, highs - lowest
    if is_even:
        lows[:], highs[:] = 0, highs.max(initial=0)
    plans = []
    for shift in _SHIFTS:
        for bases in (np.zeros(len(lows), np.int64), lows):
            widths = np.frexp(highs - bases)[1]  # The exponent is the length in bits.
            total = int(widths.sum(dtype=np.int64))
            place_bits = total.bit_length() + _WIDTH_BITS
            base_bits = int(bases.max(initial=0)).bit_length()
            blocks = len(bases) * (place_bits + base_bits)
            column = Column(0, blocks, shift, place_bits, base_bits, lowest, slope)
            if place_bits + base_bits <= _MOST_BITS:
                plans.append((blocks + (total << shift), column, widths, bases))
        lows, highs = _by_pairs(np.minimum, lows), _by_pairs(np.maximum, highs)
    size, column, widths, bases = min(plans, key=lambda plan: plan[0])
    words = np.zeros(size // 64 + 2, np.int64)
    _write(values, column, offsets_of(widths), bases, words)
    return column, words.view(np.uint8)[: -(-size // 8)]


def unpack(data: U8, column: Column, size: int) -> I32:
    """Return the first `size` values of a column."""
    values = np.empty(size, np.int32)
    _read_all(data, column, values)
    return values


def _by_pairs(combine: np.ufunc, values: Array) -> Array:
    """Combine the first value with the second, and so on. An odd one at the end is kept."""
    pairs = values[::2].copy()
    combine(pairs[: len(values) // 2], values[1::2], out=pairs[: len(values) // 2])
    return pairs


@kernel
def _extremes(values: I32, slope: int, lows: Out[I64], highs: Out[I64]) -> None:
    """Find the lowest and highest of each eight values, with the slope taken off."""
    for block in range(len(lows)):
        low = high = values[8 * block] - slope * 8 * block
        for i in range(8 * block + 1, min(8 * block + 8, len(values))):
            value = values[np.uint64(i)] - slope * i
            low, high = min(low, value), max(high, value)
        lows[block], highs[block] = low, high


@inline
def _put(words: I64, bit: int, value: int) -> None:
    words[np.uint64(bit >> 6)] |= value << (bit & 63)
    words[np.uint64((bit >> 6) + 1)] |= value >> 1 >> 63 - (bit & 63)


@kernel
def _write(values: I32, column: Column, places: I64, bases: I64, words: Out[I64]) -> None:
    for block in range(len(bases)):
        width = places[block + 1] - places[block]
        _put(words, _entry_bit(column, block), places[block] << _WIDTH_BITS | width)
        _put(words, _entry_bit(column, block) + column.place_bits, bases[block])
        bit, base = column.blocks + (places[block] << column.shift), column.lowest + bases[block]
        for i in range(block << column.shift, min(block + 1 << column.shift, len(values))):
            _put(words, bit, values[np.uint64(i)] - column.slope * i - base)
            bit += width


@kernel
def _read_all(data: U8, column: Column, values: Out[I32]) -> None:
    for i in range(len(values)):
        values[i] = column.lowest + column.slope * i + read(data, column, i)


@inline
def read_children(
    data: U8, offsets: Column, size: int, starts: I32, stops: I32, count: int
) -> None:
    """Replace each context in starts[:count] by where its children start, and give their stop.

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
    # the last block: the others begin with their base, so the next loop reads just those.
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
                    data, _entry_bit(column, block + half) + column.place_bits, column.base_bits
                )
                block, left = choose(base <= targets[i], block + half, block), left - half
            blocks[i], lefts[i] = block, left
            queue[np.uint32(queued)] = i
            queued += left > 1
