"""Read the parts in compiled code.

Kneser-Ney is a sum with a term for each context length, and each term is a *component*. If the
bigram `a b` keeps 0.3 of the probability after `a`, and `x a` passes 0.5 down to `a`, then after
`x a` the component of length 1 gives `b` the share 0.15. The parts' unigrams are much alike, so
only the ordinary model's are a component: the first.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import LANES, MISSING, find_together
from tallygram.backoff.plain_tables import child_index_of, contexts_of, ngrams_of, order_of
from tallygram.blend.gate import Evidence
from tallygram.blend.parts import Coding, Part
from tallygram.blend.views import TOKENS, windows_of
from tallygram.runtime.arrays import F32, F64, I32, I64, U8, Array, Out
from tallygram.runtime.intrinsics import addresses_of, ahead, array_at, local, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.text.spans import END, START

# A part's arrays, in the order of `_lay_out`.
_TABLES, _CONTEXTS, _DISTANCES, _CODINGS, _SHARES, _UNIGRAMS = range(6)


class Found(NamedTuple):
    """What the parts know of some ids. There is a column for each id."""

    evidence: Evidence
    """Its features are the log of how many different tokens have followed each context, and each
    context's log back-off weight. Together they also tell how often the context occurred."""
    contexts: I32
    """A row for each component but the first: its context's node, or MISSING."""
    matched: U8
    """How many tokens of context the ordinary model's longest n-gram had."""

    def take(self, columns: slice) -> "Found":
        """Keep some of the ids."""
        return Found(self.evidence.take(columns), self.contexts[:, columns], self.matched[columns])


class Lookup:
    """The parts of a blend, laid out for the kernels. The first part is the ordinary model."""

    def __init__(self, parts: Sequence[Part], codings: Mapping[int, Coding]) -> None:
        self.order, self._types = parts[0].tables.order, len(parts[0].tables.vocabulary)
        self._parts, self._contexts = parts, sum(len(part.view.context) for part in parts)
        ids = np.arange(max(self._types, self.order), dtype=np.int32)
        codings = {**codings, TOKENS: Coding(ids, np.ones(len(ids), np.float32))}  # A class each.
        self._addresses = addresses_of([self._lay_out(part, codings) for part in parts])

    def _lay_out(self, part: Part, codings: Mapping[int, Coding]) -> I64:
        view, contexts, tables = part
        distances, classes = zip((0, view.classes), *view.context, strict=True)
        searched = tables  # The ordinary model's n-grams are its contexts.
        if contexts is not None:
            # They are searched as a model's n-grams are, but have no numbers to be read.
            unread = (np.empty(0, np.float32),) * len(view.context)
            searched = replace(tables, trie=contexts, log_probs=unread, backoffs=unread[1:])
        arrays = [
            tables.storage.addresses,
            searched.storage.addresses,
            np.array(distances) % (self.order + 1),  # POSITION, -1, is a window's last row.
            addresses_of([codings[count].classes for count in classes]),
            codings[view.classes].shares,
            tables.unigram_probs,
        ]
        return addresses_of(arrays)

    def find(self, ids: I32) -> Found:
        """Look up each id after those before it."""
        size, rows, parts = len(ids), self._contexts, self._addresses
        features = np.empty((2 * rows + 1, size), np.float32)
        shares, masses = np.empty((2, rows + 1, size), np.float32)
        contexts, scratch = np.empty((rows, size), np.int32), np.empty(3 * size, np.int32)
        windows, matched = windows_of(ids, self.order).ravel(), np.zeros(size, np.uint8)
        _find(
            parts, windows, scratch, contexts.ravel(), shares[1:].ravel(), features.ravel(), matched
        )
        # NumPy takes logarithms and powers several at a time, where a kernel would not.
        np.log(features[:rows], out=features[:rows])
        np.exp(features[rows:-1], out=masses[1:])
        np.exp(shares[1:], out=shares[1:])
        features[-1] = 1
        _separate(parts, ids, scratch.view(np.float32), shares.ravel(), masses.ravel())
        return Found(Evidence(features, shares, masses), contexts, matched)

    def mix(self, contexts: I32, factors: F64, probs: F64) -> None:
        """Set each probs[id] to the sum of factor * share, given one column of `contexts`."""
        scratch = np.empty(2 * self._types)
        _mix(self._addresses, self._bigram_probs, contexts, factors, scratch, probs)

    @functools.cached_property
    def _bigram_probs(self) -> I64:
        """Most children are those of the shortest contexts, so their powers are taken only once."""
        return addresses_of([np.exp(p) for part in self._parts for p in part.tables.log_probs[1:2]])


@inline
def _recode(part: I64, slot: int, windows: I32, symbols: I32) -> None:
    """Write what a part sees in each window. Slot 0 is the token, and the context follows."""
    row = windows[array_at(part, _DISTANCES, np.int64)[slot] * len(symbols) :]
    classes = array_at(array_at(part, _CODINGS, np.int64), slot, np.int32)
    for i in range(len(symbols)):
        symbols[i] = classes[np.uint32(row[i])] if row[i] != MISSING else MISSING


@inline
def _present(nodes: I32, also: I32, places: I32) -> int:
    """List the places where neither array is MISSING, and return how many there are."""
    count = 0
    for i in range(len(nodes)):  # With no branch, which would often be mispredicted.
        places[np.uint32(count)] = i
        count += (nodes[i] != MISSING) & (also[i] != MISSING)
    return count


@inline
def _extend(
    trie: I64, level: int, parents: I32, tokens: I32, known: I32, out: I32, read_next: Array
) -> None:
    """Set out[i] to the node that extends parents[i] by tokens[i], or to MISSING.

    No search is made where parents[i] or known[i] is MISSING. `out` may be the array `known`.
    The entry of `read_next` for each node is prefetched.
    """
    places, targets = local(LANES, np.uint32), local(LANES, np.int32)
    nodes, widths = local(LANES, np.int32), local(LANES, np.int32)
    offsets, (child_index, types) = contexts_of(trie, level - 1)[0], child_index_of(trie, level)
    for first in range(0, len(out), LANES):
        block = slice(first, min(first + LANES, len(out)))
        above, wanted, found = parents[block], tokens[block], out[block]
        count = _present(known[block], above, places)
        for lane in range(count):
            parent, targets[lane] = np.uint32(above[places[lane]]), wanted[places[lane]]
            nodes[lane], widths[lane] = (
                offsets[parent],
                offsets[parent + np.uint32(1)] - offsets[parent],
            )
        find_together(ngrams_of(trie, level)[0], child_index, types, targets, nodes, widths, count)
        for i in range(len(found)):
            found[i] = MISSING
        for lane in range(count):
            found[places[lane]] = nodes[lane]
            prefetch(read_next, max(nodes[lane], 0))


@kernel
def _find(
    parts: I64, windows: I32, scratch: Out[I32], all_contexts: Out[I32], log_probs: Out[F32],
    features: Out[F32], matched: Out[U8],
) -> None:  # fmt: skip
    """Find every context and n-gram. The arrays are flattened, with a row for each context.

    An n-gram that is not stored has the log probability minus infinity. `features` receives rows of
    1 + the number of tokens after the context, and then rows of log back-off weights.
    """
    size, row = len(matched), 0
    tokens, nodes, symbols = scratch[:size], scratch[size : 2 * size], scratch[2 * size :]
    for index in range(len(parts) // 2):
        part = array_at(parts, index, np.int64)
        tables, trie = array_at(part, _TABLES, np.int64), array_at(part, _CONTEXTS, np.int64)
        _recode(part, 0, windows, tokens)
        _recode(part, 0, windows, nodes)
        for level in range(1, order_of(tables)):
            contexts = all_contexts[row : row + size]
            (offsets, weights), values = contexts_of(tables, level - 1), ngrams_of(tables, level)[1]
            if index == 0:  # The context is the n-gram that ended one place earlier.
                contexts[0] = MISSING
                for i in range(1, size):
                    goes_on = (tokens[i - 1] != END) & (tokens[i] != START)
                    contexts[i] = nodes[i - 1] if goes_on else MISSING
            elif level == 1:
                _recode(part, level, windows, contexts)
            else:
                _recode(part, level, windows, symbols)
                _extend(
                    trie, level - 1, all_contexts[row - size :], symbols, symbols, contexts, offsets
                )

            stored, widths = log_probs[row:], features[row:]
            backoffs, places = features[row + len(all_contexts) :], symbols
            for i in range(size):
                stored[i], widths[i], backoffs[i] = -np.inf, 1, 0
            count = _present(contexts, contexts, places)
            for lane in range(count):
                coming = contexts[np.uint32(ahead(places[:count], lane))]
                prefetch(offsets, coming)
                prefetch(weights, coming)
                at = np.uint32(places[lane])
                context = np.uint32(contexts[at])
                widths[at] = 1 + offsets[context + np.uint32(1)] - offsets[context]
                backoffs[at] = weights[context]
            _extend(tables, level, contexts, tokens, nodes, nodes, values)
            for lane in range(_present(nodes, nodes, places)):
                at = np.uint32(places[lane])
                stored[at] = values[np.uint32(nodes[at])]
                matched[at] += index == 0
            row += size


@kernel
def _separate(parts: I64, ids: I32, scratch: Out[F32], shares: Out[F32], masses: Out[F32]) -> None:
    """Turn stored probabilities into `shares`, and back-off weights into `masses`, in place.

    A stored probability includes the back-off weight times the shorter context's, so that is taken
    out. What is left is scaled by the weight that the longer contexts pass down.
    """
    size, first = len(ids), 0
    passed, unigram, in_class = scratch[:size], scratch[size : 2 * size], scratch[2 * size :]
    for index in range(len(parts) // 2):
        part = array_at(parts, index, np.int64)
        levels = order_of(array_at(part, _TABLES, np.int64))
        classes = array_at(array_at(part, _CODINGS, np.int64), 0, np.int32)
        unigrams = array_at(part, _UNIGRAMS, np.float64)
        of_class = array_at(part, _SHARES, np.float32)
        for i in range(size):
            token = np.uint32(ids[i])
            passed[i], unigram[i], in_class[i] = 1, unigrams[classes[token]], of_class[token]
        for row in range(first + levels - 1, first, -1):
            share, mass = shares[row * size :], masses[row * size :]
            shorter = unigram if row == first + 1 else shares[(row - 1) * size :]
            for i in range(size):
                backoff, zero = mass[i], np.float32(0)
                share[i] = max(share[i] - backoff * shorter[i], zero) * passed[i] * in_class[i]
                mass[i] = (np.float32(1) - backoff) * passed[i]
                passed[i] *= backoff
        if index == 0:
            for i in range(size):
                shares[i], masses[i] = unigram[i] * passed[i], passed[i]
        first += levels - 1


@kernel
def _mix(
    parts: I64, bigram_probs: I64, contexts: I32, factors: F64, scratch: Out[F64], probs: Out[F64]
) -> None:
    """Add up the shares of every token, by listing the children of each context."""
    by_class, below = scratch[: len(probs)], scratch[len(probs) :]
    scales, first = local(LANES, np.float64), 0
    for index in range(len(parts) // 2):
        part = array_at(parts, index, np.int64)
        tables, unigrams = array_at(part, _TABLES, np.int64), array_at(part, _UNIGRAMS, np.float64)
        levels, passed = order_of(tables), 1.0
        for level in range(levels - 1, 0, -1):
            scales[level], context = passed * factors[first + level], contexts[first + level - 1]
            if context != MISSING:
                passed *= math.exp(contexts_of(tables, level - 1)[1][context])
        if index == 0:
            for token in range(len(probs)):
                probs[token] = passed * factors[0] * unigrams[token]
        has_classes = len(unigrams) < len(probs)
        sums = by_class if has_classes else probs
        for token in range(len(unigrams) * has_classes):
            by_class[token] = 0.0
        for level in range(1, levels):
            context = contexts[first + level - 1]
            if context != MISSING:
                offsets, backoffs = contexts_of(tables, level - 1)
                tokens, log_probs = ngrams_of(tables, level)
                backoff, scale = math.exp(backoffs[context]), scales[level]
                bigrams = array_at(bigram_probs, index, np.float32)
                shorter = unigrams if level == 1 else below
                for node in range(np.uint32(offsets[context]), np.uint32(offsets[context + 1])):
                    child = np.uint32(tokens[node])
                    prob = bigrams[node] if level == 1 else math.exp(log_probs[node])
                    sums[child] += scale * max(prob - backoff * shorter[child], 0.0)
                    below[child] = prob
        classes = array_at(array_at(part, _CODINGS, np.int64), 0, np.int32)
        of_class = array_at(part, _SHARES, np.float32)
        for token in range(len(probs) * has_classes):
            probs[token] += by_class[np.uint32(classes[token])] * of_class[token]
        first += levels - 1
