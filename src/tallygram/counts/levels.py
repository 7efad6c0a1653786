"""Grow a trie by one level: sort occurrences by (parent, token), and make a node of equal ones.

An occurrence is a parent (the node of a context), a token and a count. The occurrences (a, c, 1),
(a, b, 1) and (a, c, 1) become the nodes ab, with count 1, and ac, with count 2. Counting text and
merging counts differ only in where the occurrences come from.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

import numpy as np

from tallygram.counts.table import Trie
from tallygram.runtime import progress
from tallygram.runtime.arrays import BLOCK, I32, I64, Array, Out, group_blocks, spans
from tallygram.runtime.intrinsics import choose
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_NGRAMS, check_ngrams
from tallygram.runtime.progress import Advance
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.spans import END

_TOKEN_BITS = 31
_TOKEN = (1 << _TOKEN_BITS) - 1


class Block(NamedTuple):
    """The occurrences under some consecutive parents. Each array has one entry for each."""

    keys: Out[I64]
    """`pack` of the parent within the block, the token and the occurrence's index in the block.
    Only the keys are sorted, so that index leads from a key to the other arrays."""
    counts: Out[I64]
    """Empty if every occurrence counts once."""
    suffixes: Out[I32]
    """The node, in the level below, of the n-gram without its first token."""
    origins: Out[I32]
    """When counting text, the occurrence's position in it."""
    nodes: Out[I32]
    """The node that the occurrence became."""


class Level(NamedTuple):
    """One level of a count table. Each array has an entry for each n-gram."""

    tokens: I32
    counts: Array
    suffixes: I32


class _Nodes(NamedTuple):
    """The part of a level that one block fills."""

    tokens: I32
    counts: I32
    """A count of 64 bits takes two entries, the low half first."""
    suffixes: I32


class Occurrences(Protocol):
    """The occurrences of each level's n-grams in turn, grouped by parent."""

    offsets: Array
    """Parent p has offsets[p + 1] - offsets[p] of them."""
    has_counts: bool = True
    """False if every occurrence counts once."""
    count_type: type = np.int64
    """The type of the n-grams' counts."""

    def start(self, level: int, parents: int, is_last: bool) -> None:
        """Get ready for a level. `parents` counts the nodes of the level below."""
        return

    def allocate(self, room: int, resources: Resources) -> tuple[I32, Level]:
        """Return arrays for each parent's first child, and for `room` n-grams.

        The array of tokens may be empty, if `finish` supplies them.
        """
        types = np.int32, self.count_type, np.int32
        level = Level(*(resources.empty(room, dtype) for dtype in types))
        return resources.empty(len(self.offsets), np.int32), level

    def gather(self, first: int, stop: int, block: Block) -> None:
        """Fill in a block, all but its nodes, for the parents from `first` to `stop`."""

    def record_nodes(self, first: int, stop: int, block: Block, unfinished: int) -> None:
        """Note which node each occurrence became, since those are the parents of the next level.

        `unfinished` counts the occurrences in earlier blocks whose token is not END.
        """

    def finish(self, level: Level) -> Level:
        """Return the level as it is to be kept, once all its blocks are done."""
        return level


def grow(
    title: str, unigrams: I64, order: int, occurrences: Occurrences, resources: Resources
) -> tuple[Trie, tuple[Array, ...], tuple[I32, ...]]:
    """Return the trie, the counts and the suffixes of a table that has these 1-gram counts."""
    ids = np.arange(len(unigrams), dtype=np.int32)
    levels, children = [Level(ids, unigrams, np.zeros_like(ids))], []
    with progress.task(title, order - 1) as advance:
        for level in range(1, order):
            occurrences.start(level, len(levels[-1].tokens), is_last=level == order - 1)
            offsets, new = make_level(occurrences, len(ids), level + 1, resources, advance)
            children.append(offsets)
            levels.append(new)
    tokens, counts, suffixes = zip(*levels, strict=True)
    return Trie(tokens, tuple(children)), counts, suffixes


def make_level(
    occurrences: Occurrences, types: int, order: int, resources: Resources, advance: Advance
) -> tuple[I32, Level]:
    """Return each parent's first child, and the n-grams of one `order` over `types` ids."""
    offsets, parents = occurrences.offsets, len(occurrences.offsets) - 1
    room = min(int(offsets[-1]), parents * types, MAX_NGRAMS)
    children, level = occurrences.allocate(room, resources)
    ranges = group_blocks(offsets)
    # totals[i] counts the nodes and the unfinished occurrences of all blocks before block i.
    # A thread waits for it only after sorting, so the sorts run side by side.
    totals: list[Future[tuple[int, int]]] = [Future() for _ in range(len(ranges) + 1)]
    totals[0].set_result((0, 0))
    new_block = _block_maker(resources, occurrences.has_counts)

    def work(index: int) -> None:
        first, stop = ranges[index]
        try:
            block = new_block(int(offsets[stop] - offsets[first]))
            occurrences.gather(first, stop, block)
            block.keys.sort()
            distinct, unfinished = _count_distinct(block.keys)
            node, unfinished_before = totals[index].result()
            check_ngrams(node + distinct, order)
        except BaseException as error:
            totals[index + 1].set_exception(error)
            raise
        totals[index + 1].set_result((node + distinct, unfinished_before + unfinished))
        nodes = slice(node, node + distinct)
        new = _Nodes(level.tokens[nodes], level.counts[nodes].view(np.int32), level.suffixes[nodes])
        _collapse(block, node, children[first:stop], new)
        occurrences.record_nodes(first, stop, block, unfinished_before)
        advance(len(block.keys) / max(offsets[-1], 1))

    each(work, range(len(ranges)), resources.threads)
    children[-1] = size = totals[-1].result()[0]
    return children, occurrences.finish(Level._make(array[:size] for array in level))


def type_for(largest: float) -> type:
    """Return the narrowest type for counts up to some size."""
    return np.int32 if largest < 1 << 31 else np.int64


def sorted_distinct(arrays: Sequence[I64], resources: Resources) -> I64:
    """Return the values of some arrays in order, each once."""
    values = resources.empty(sum(map(len, arrays)), np.int64)
    np.concatenate([np.empty(0, np.int64), *arrays], out=values)
    values.sort()
    size = min(len(values), 1)
    for part in spans(len(values) - 1, 1 << 20):
        new = values[1:][part][values[1:][part] != values[:-1][part]]
        values[size : size + len(new)] = new
        size += len(new)
    return values[:size]


def _block_maker(resources: Resources, has_counts: bool) -> Callable[[int], Block]:
    """Return a function that gives a thread its own arrays, reused from block to block."""
    own = threading.local()
    types = np.int64, np.int64, np.int32, np.int32, np.int32
    are_needed = True, has_counts, True, True, True

    def new_block(size: int) -> Block:
        if not hasattr(own, "arrays") or len(own.arrays[0]) < size:
            own.arrays = None
            sizes = (max(size, 2 * BLOCK) * is_needed for is_needed in are_needed)
            own.arrays = list(map(resources.empty, sizes, types))
        return Block(*(array[:size] for array in own.arrays))

    return new_block


@inline
def index_bits(keys: I64) -> int:
    """Return the bits that an index takes in a block's keys. A large block has only one parent."""
    return 16 if len(keys) <= 2 * BLOCK else 32


@inline
def pack(parent: int, token: int, index: int, bits: int) -> int:
    """Make the key of an occurrence."""
    return (parent << _TOKEN_BITS | token) << bits | index


@inline
def unpack(key: int, bits: int) -> tuple[int, int, int]:
    """Return the parent, token and index of a key."""
    return key >> bits >> _TOKEN_BITS, key >> bits & _TOKEN, key & (1 << bits) - 1


@kernel
def _count_distinct(keys: I64) -> tuple[int, int]:
    """Count the distinct n-grams among sorted keys, and the occurrences that are not ends."""
    bits = index_bits(keys)
    distinct, unfinished = min(len(keys), 1), 0
    for i in range(len(keys) - 1):
        distinct += keys[i] >> bits != keys[i + 1] >> bits
    for i in range(len(keys)):
        unfinished += unpack(keys[i], bits)[1] != END
    return distinct, unfinished


@kernel
def _collapse(block: Block, first_node: int, children: Out[I32], new: Out[_Nodes]) -> None:
    """Write a node for each distinct n-gram of a sorted block, numbered from `first_node`.

    `children` has an entry for each of the block's parents, and receives its first child's node.
    """
    keys, counts, suffixes, _, nodes = block
    bits = index_bits(keys)
    for parent in range(len(children)):
        children[parent] = 0
    at, previous, total = -1, -1, 0
    for i in range(len(keys)):
        parent, token, index = unpack(keys[i], bits)
        is_new = keys[i] >> bits != previous
        previous = keys[i] >> bits
        at += is_new
        given, place = np.uint32(index), np.uint32(at)
        total = choose(is_new, 0, total) + (counts[given] if len(counts) else 1)
        if len(new.tokens):
            new.tokens[place] = token
        if len(new.counts) == len(new.suffixes):
            new.counts[place] = total
        else:
            new.counts[2 * at], new.counts[2 * at + 1] = total, total >> 32
        new.suffixes[place] = suffixes[given]
        nodes[given] = first_node + at
        children[np.uint32(parent)] = first_node + at + 1
    start = first_node
    for parent in range(len(children)):
        children[parent], start = start, choose(children[parent] > start, children[parent], start)
