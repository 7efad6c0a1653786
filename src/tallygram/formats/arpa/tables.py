"""A model's tables as they grow from a file's rows, with the n-grams that it leaves out."""

import numpy as np

from tallygram.backoff.search import MISSING, find_children, suffix_nodes
from tallygram.counts.trie import Trie, ngram_ids, owners
from tallygram.formats.arpa.numbers import LN_10, ZERO
from tallygram.runtime.arrays import F32, I32, I64, Array, Out, spans
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources


class Tables:
    """The levels read so far. N-grams are passed as ids, with the shape (order, n-grams)."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self.tokens: list[I32] = []
        self.children: list[I32] = []
        """Unlike a trie's, these begin with the offsets of level 0."""
        self.log_probs: list[F32] = []
        self.backoffs: list[F32] = []

    @property
    def trie(self) -> Trie:
        """The n-grams."""
        return Trie(tuple(self.tokens), tuple(self.children[1:]))

    def find(self, ngrams: I32) -> I32:
        """Return each n-gram's node, or MISSING."""
        return find_ngrams(self.trie, ngrams)

    def insert(self, ngrams: I32) -> I64:
        """Add the n-grams that are absent, with their prefixes and suffixes.

        Each gets the probability that backing off gave it, so that no score changes:

            ln p(w|h) = backoff(h) + ln p(w|h without its first token);   backoff(hw) = 0

        Return the places in their level where they went, in the old numbering, as for `np.insert`.
        """
        ngrams = np.ascontiguousarray(ngrams)
        absent = ngrams.compress(self.find(ngrams) == MISSING, axis=1)
        if not absent.size:
            return np.empty(0, np.int64)
        self.insert(np.hstack([absent[:-1], absent[1:]]))
        level = len(ngrams) - 1
        keys, first = np.unique(parent_keys(self.find(absent[:-1]), absent[-1]), return_index=True)
        absent = absent.take(first, axis=1)
        parents, suffixes = keys >> 32, self.find(absent[1:])
        places = parent_keys(owners(self.children[level]), self.tokens[level]).searchsorted(keys)
        backed_off = self.backoffs[level - 1][parents] + self.log_probs[level - 1][suffixes]
        np.minimum(backed_off, -ZERO * LN_10, out=backed_off)  # Absurd weights must not add up.
        self.tokens[level] = self._inserted(self.tokens[level], places, absent[-1])
        self.log_probs[level] = self._inserted(self.log_probs[level], places, backed_off)
        self.backoffs[level] = self._inserted(self.backoffs[level], places, 0)
        gained = np.bincount(parents + 1, minlength=len(self.children[level]))
        self.children[level] += np.cumsum(gained, dtype=np.int32)
        for longer in self.children[level + 1 : level + 2]:
            self.children[level + 1] = self._inserted(longer, places, longer[places])
        return places

    def add_suffixes(self) -> None:
        """Insert every suffix that is absent, as pruning by other toolkits leaves many."""
        trie, absent = self.trie, []
        for level, suffixes in enumerate(suffix_nodes(trie, self._resources.threads)):
            if suffixes.min(initial=0) == MISSING:
                parts = [
                    ngram_ids(trie, level, part)[1:].compress(suffixes[part] == MISSING, axis=1)
                    for part in spans(len(suffixes))
                ]
                absent.append(np.hstack(parts))
        for ngrams in absent:
            self.insert(ngrams)

    def _inserted(self, array: Array, places: I64, values: Array | int) -> Array:
        """Do as `np.insert` for sorted places, within the memory budget."""
        grown = self._resources.empty(len(array) + len(places), array.dtype)
        is_new = self._resources.zeros(len(grown), np.bool_)
        is_new[places + np.arange(len(places))] = True
        grown[is_new], grown[~is_new] = values, array
        return grown


def find_ngrams(trie: Trie, ngrams: I32) -> I32:
    """Return each n-gram's node, or MISSING. The ids have the shape (order, n-grams)."""
    nodes = ngrams[0]
    for level in range(1, len(ngrams)):
        nodes = find_children(trie, level, nodes, ngrams[level])
    return np.ascontiguousarray(nodes)


def parent_keys(parents: I32, values: Array) -> I64:
    """Make keys that sort by parent, then by a 32-bit value."""
    keys: I64 = parents.astype(np.int64) << 32 | values
    return keys


def with_room(array: Array, used: int, size: int, resources: Resources) -> Array:
    """Return an array of at least `size` items that begins with the `used` items of this one."""
    if size <= len(array):
        return array
    grown = resources.empty(2 * size, array.dtype)
    grown[:used] = array[:used]
    return grown


@kernel
def find_offsets(keys: I64, children: Out[I32]) -> None:
    """Write where each parent's sorted keys start. `children` is all zeros before the call."""
    for i in range(len(keys)):
        children[(keys[i] >> 32) + 1] = i + 1
    latest = 0
    for parent in range(len(children)):
        latest = max(latest, children[parent])
        children[parent] = latest
