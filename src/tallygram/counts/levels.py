"""Grow a trie by one level: sort occurrences by (parent, token), and make each run a node.

Counting text and merging counts differ only in where the occurrences come from.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.counts.trie import Trie
from tallygram.runtime.arrays import BLOCK, I32, I64, Array, Out, group_blocks, spans
from tallygram.runtime.intrinsics import choose
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_NGRAMS, check_ngrams
from tallygram.runtime.progress import Advance
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END
from tallygram.text.vocabulary import Vocabulary

_TOKEN_BITS = 31
_TOKEN = (1 << _TOKEN_BITS) - 1


class Block(NamedTuple):
    """The occurrences under some consecutive parents. Each array has one entry for each."""

    keys: I64
    """`pack` of the parent within the block, the token and the occurrence's index in the block."""
    counts: I64
    suffixes: I32
    origins: I32
    """Where each came from. Only its source reads this."""
    nodes: I32
    """The node that each became."""


class Occurrences(Protocol):
    """The occurrences of one level's n-grams, grouped by parent."""

    offsets: Array
    """Parent p has offsets[p + 1] - offsets[p] of them."""

    def gather(self, first: int, stop: int, block: Block) -> None:
        """Fill in all but the nodes, for the parents from `first` to `stop`."""

    def settle(self, first: int, stop: int, block: Block, continuing: int) -> None:
        """Take the sorted block, which follows `continuing` occurrences that are not ends."""


class Levels:
    """A count table under construction."""

    def __init__(self, unigram_counts: I64, resources: Resources) -> None:
        self._resources = resources
        self._tokens = [np.arange(len(unigram_counts), dtype=np.int32)]
        self._counts = [unigram_counts]
        self._suffixes = [np.zeros(len(unigram_counts), np.int32)]
        self._children: list[I32] = []

    @property
    def size(self) -> int:
        """The nodes in the newest level."""
        return len(self._tokens[-1])

    def grow(self, occurrences: Occurrences, advance: Advance) -> None:
        """Add a level, and report progress that adds up to 1."""
        resources, offsets = self._resources, occurrences.offsets
        room = min(int(offsets[-1]), self.size * len(self._tokens[0]), MAX_NGRAMS)
        children = resources.empty(self.size + 1, np.int32)
        tokens, suffixes = resources.empty(room, np.int32), resources.empty(room, np.int32)
        counts = resources.empty(room, np.int64)
        ranges = group_blocks(offsets)
        # A block learns where its nodes go from the block before, as soon as that one is sorted.
        totals: list[Future[tuple[int, int]]] = [Future() for _ in range(len(ranges) + 1)]
        totals[0].set_result((0, 0))
        new_block = _block_maker(resources)

        def work(index: int) -> None:
            first, stop = ranges[index]
            try:
                block = new_block(int(offsets[stop] - offsets[first]))
                occurrences.gather(first, stop, block)
                block.keys.sort()
                distinct, continuing = _survey(block.keys)
                node, continued = totals[index].result()
                check_ngrams(node + distinct, len(self._tokens) + 1)
            except BaseException as error:
                totals[index + 1].set_exception(error)
                raise
            totals[index + 1].set_result((node + distinct, continued + continuing))
            _collapse(*block[:3], block.nodes, node, children[first:stop], tokens, counts, suffixes)
            occurrences.settle(first, stop, block, continued)
            advance(len(block.keys) / max(offsets[-1], 1))

        each(work, range(len(ranges)), resources.threads)
        children[-1] = size = totals[-1].result()[0]
        self._children.append(children)
        self._tokens.append(tokens[:size])
        self._counts.append(counts[:size])
        self._suffixes.append(suffixes[:size])

    def table(
        self, preparation: Preparation, vocabulary: Vocabulary, hashes: Sequence[I64]
    ) -> CountTable:
        """Finish, with the hashes of the sequences in any order and with copies."""
        trie = Trie(tuple(self._tokens), tuple(self._children))
        counts, suffixes = tuple(self._counts), tuple(self._suffixes)
        distinct = sorted_distinct(hashes, self._resources)
        return CountTable(preparation, vocabulary, trie, counts, suffixes, distinct)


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


def _block_maker(resources: Resources) -> Callable[[int], Block]:
    """Return a function that gives a thread its own arrays, reused from block to block."""
    own = threading.local()
    types = np.int64, np.int64, np.int32, np.int32, np.int32

    def new_block(size: int) -> Block:
        if not hasattr(own, "arrays") or len(own.arrays[0]) < size:
            own.arrays = None
            own.arrays = [resources.empty(max(size, 2 * BLOCK), dtype) for dtype in types]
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
def _survey(keys: I64) -> tuple[int, int]:
    """Count the distinct n-grams among sorted keys, and the occurrences that are not ends."""
    bits = index_bits(keys)
    distinct, continuing = min(len(keys), 1), 0
    for i in range(len(keys) - 1):
        distinct += keys[i] >> bits != keys[i + 1] >> bits
    for i in range(len(keys)):
        continuing += unpack(keys[i], bits)[1] != END
    return distinct, continuing


@kernel
def _collapse(
    keys: I64, counts: I64, suffixes: I32, nodes: Out[I32], first_node: int, children: Out[I32],
    level_tokens: Out[I32], level_counts: Out[I64], level_suffixes: Out[I32],
) -> None:  # fmt: skip
    """Write each run of sorted keys as a node, and where each parent's children start."""
    bits = index_bits(keys)
    for parent in range(len(children)):
        children[parent] = 0
    node, previous, total = first_node - 1, -1, 0
    for i in range(len(keys)):
        parent, token, index = unpack(keys[i], bits)
        is_new = keys[i] >> bits != previous
        previous = keys[i] >> bits
        node += is_new
        total = choose(is_new, 0, total) + counts[index]
        level_tokens[node], level_counts[node], level_suffixes[node] = token, total, suffixes[index]
        nodes[index] = node
        children[parent] = node + 1
    start = first_node
    for parent in range(len(children)):
        children[parent], start = start, max(start, children[parent])
