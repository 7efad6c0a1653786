"""The back-off rule, for any layout of the n-grams in memory.

    ln p(c | a b) = log_prob(a b c)                 if `a b c` is stored
                  = backoff(a b) + ln p(c | b)      if only `a b` is
                  = ln p(c | b)                     otherwise

`score_window` applies it. A batch, one line and one step are three ways to call that.

A layout is a NamedTuple of arrays and numbers that has the methods of `Storage`. Numba compiles
them into the scoring kernels, so they follow the rules of `@inline`. `TrieStorage` is one layout,
and tests/test_storage.py has a hash table.

Level n holds the n-grams of n + 1 tokens. A *node* is a 32-bit number, not negative, by which a
layout names an n-gram in its level. In level 0, the node is the token's id. The prefix and the
suffix of every stored n-gram must be stored too.
"""

import struct
from typing import NamedTuple, Protocol

import numpy as np

from tallygram.backoff.children import LANES, MISSING
from tallygram.runtime.arrays import F64, I32, I64, U8, Out
from tallygram.runtime.intrinsics import choose, eight_bytes, local
from tallygram.runtime.kernels import compiled_methods, inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.text.lexicon import find_line
from tallygram.text.spans import END, START

ROW, ROW_NUMBERS = struct.Struct("qdq"), 3
"""One prediction of a line: the id, its log probability, and the length of its context."""


class Lanes(NamedTuple):
    """Searches for n-grams of one length. Here, lane i looks for `a b c`."""

    positions: I32
    """ids[positions[i]] is `c`, and `a b` are the ids before it."""
    contexts: I32
    """contexts[i] is the node of `a b`. Our trie starts from it."""
    suffixes: I32
    """suffixes[positions[i]] is the node of `b c`, or MISSING. KenLM's layouts start from it."""
    nodes: I32
    """nodes[i] receives the node of `a b c`, or MISSING, as it must be wherever the suffix is."""
    notes: I32
    """notes[positions[i]] is the layout's own: what it wrote there when it found `b c`."""


@compiled_methods
class Storage(Protocol):
    """The methods of a layout. Logarithms are natural."""

    def count_levels(self) -> int:
        """Return the number of levels."""

    def find_longer(self, level: int, ids: I32, lanes: Lanes, count: int) -> None:
        """Fill lanes.nodes[:count] with nodes of `level`, which is 1 or more.

        The caller then reads the back-off of the context of each n-gram that was not found. So this
        is the place to prefetch those.
        """

    def prefetch_log_prob(self, level: int, node: int) -> None:
        """Start to load what `read_log_prob` will read, unless `find_longer` has loaded it."""

    def read_log_prob(self, level: int, node: int) -> float:
        """Return the log probability of an n-gram's last token, given the others."""

    def read_backoff(self, level: int, node: int) -> float:
        """Return the log back-off weight of an n-gram below the top level."""

    def has_children(self, level: int, node: int) -> bool:
        """Tell whether a longer n-gram begins with this one, which is below the top level.

        It serves only to keep states short, so True is always a safe answer.
        """


@inline
def score_window(storage: Storage, ids: I32, log_probs: F64, matched: U8, last_nodes: I32) -> None:
    """Score up to LANES ids, as if nothing came before them.

    Every position starts from its unigram. Then, a level at a time, each position that has a
    context looks for the n-gram one token longer. If that is stored, it is the next position's
    context in the next level. If not, the context's back-off is added to the score. Last comes the
    probability of the longest n-gram that was found.

    last_nodes[n] becomes the node of the last n + 1 ids, for each n up to the last id's `matched`.
    """
    # Indexes are unsigned, because Numba tests every signed index for being negative. Lists grow
    # by writing an entry and then counting it or not, because a branch would often be mispredicted.
    positions, contexts = local(LANES, np.uint32), local(LANES, np.uint32)
    suffixes, nodes = local(LANES, np.int32), local(LANES, np.int32)
    lanes = Lanes(positions, contexts, suffixes, nodes, local(LANES, np.int32))
    lost_positions, lost_contexts = local(LANES, np.uint32), local(LANES, np.uint32)
    longest = local(LANES, np.int32)
    is_context = local(LANES, np.uint8)  # Whether the next position is in the same sequence.
    last, count = len(ids) - 1, 0
    for i in range(last):
        is_context[i] = (ids[i] != END) & (ids[i + 1] != START)
    is_context[last] = False
    for i in range(len(ids)):
        log_probs[i], matched[i], suffixes[i], longest[i] = 0.0, 0, ids[i], ids[i]
    for i in range(last):
        positions[np.uint32(count)], contexts[np.uint32(count)] = i + 1, ids[i]
        count += is_context[i]
    last_nodes[0] = ids[last]
    for level in range(1, storage.count_levels()):
        if count == 0:
            break
        storage.find_longer(level, ids, lanes, count)
        searched, count, lost = count, 0, 0
        for lane in range(searched):
            position, node = positions[lane], nodes[lane]
            is_found, suffixes[position] = node != MISSING, node
            longest[position] = choose(is_found, node, longest[position])
            matched[position] += is_found
            lost_positions[np.uint32(lost)] = position
            lost_contexts[np.uint32(lost)] = contexts[lane]
            positions[np.uint32(count)], contexts[np.uint32(count)] = position + 1, node
            count, lost = count + (is_found & is_context[position]), lost + (not is_found)
        for i in range(lost):
            log_probs[lost_positions[i]] += storage.read_backoff(level - 1, lost_contexts[i])
        last_nodes[level] = suffixes[last]
    for i in range(len(ids)):
        storage.prefetch_log_prob(matched[i] + 0, longest[i])  # Adding widens the byte.
    for i in range(len(ids)):
        log_probs[i] += storage.read_log_prob(matched[i] + 0, longest[i])
    for i in range(len(ids)):
        log_probs[i] = log_probs[i] if ids[i] != START else 0.0


@kernel
def score_batch_of_ids(storage: Storage, ids: I32, log_probs: Out[F64], matched: Out[U8]) -> None:
    """Score any number of ids, in windows that overlap by the length of a context."""
    window_log_probs, window_matched = local(LANES, np.float64), local(LANES, np.uint8)
    last_nodes, done = local(MAX_ORDER, np.int32), 0
    while done < len(ids):
        again = min(done, storage.count_levels() - 1)  # Go back, so as to have whole contexts.
        start, stop = done - again, min(done - again + LANES, len(ids))
        score_window(storage, ids[start:stop], window_log_probs, window_matched, last_nodes)
        for i in range(stop - done):  # Unsigned, so that many are copied at once.
            to, at = np.uint64(done + i), np.uint64(again + i)
            log_probs[to], matched[to] = window_log_probs[at], window_matched[at]
        done = stop


@inline
def score_sequence(storage: Storage, ids: I32, start: bool, end: bool, rows: I64) -> float:
    """Return the log probability of up to LANES ids, from START to END; NaN for no ids.

    `start` and `end` say whether those two count. Unless `rows` is empty, it receives each
    prediction as a ROW. If it is not of just that size, the result is NaN.
    """
    if len(ids) == 0 or (len(rows) and len(rows) != ROW_NUMBERS * (len(ids) - 2 + end)):
        return np.nan
    ids = ids[1 - start : len(ids) - 1 + end]
    log_probs, matched = local(LANES, np.float64), local(LANES, np.uint8)
    score_window(storage, ids, log_probs, matched, local(MAX_ORDER, np.int32))
    total = 0.0
    for i in range(len(ids)):
        total += log_probs[i]
    for i in range(len(rows) // ROW_NUMBERS):
        row, at = rows[ROW_NUMBERS * i :], i + start
        row[0], row[1], row[2] = ids[at], np.float64(log_probs[at]).view(np.int64), matched[at]
    return total


@kernel
def score_line_of_text(
    storage: Storage, lexicon: I64, line: bytes, mode: int, start: bool, end: bool, rows: Out[I64]
) -> float:
    """Split a line, find its ids and score them. Return NaN if the line is too long."""
    ids = local(LANES, np.int32)
    return score_sequence(storage, ids[: find_line(lexicon, line, mode, ids)], start, end, rows)


@kernel
def score_last_id(storage: Storage, packed: bytes) -> tuple[float, int, int]:
    """Score the last of some packed ids. Also return how many bytes the next state can drop."""
    ids, nodes = local(MAX_ORDER, np.int32), local(MAX_ORDER, np.int32)
    log_probs, matched = local(MAX_ORDER, np.float64), local(MAX_ORDER, np.uint8)
    last = len(packed) // 4 - 1
    for i in range(last + 1):
        ids[i] = eight_bytes(packed, 4 * i)  # Storing it keeps the first four.
    score_window(storage, ids[: last + 1], log_probs, matched, nodes)
    # A context that nothing extends, and whose weight is 1, changes no later score.
    level = min(matched[last], storage.count_levels() - 2) if ids[last] != END else -1
    while level >= 0 and not (
        storage.has_children(level, nodes[level]) or storage.read_backoff(level, nodes[level]) != 0
    ):
        level -= 1
    return log_probs[last], matched[last], 4 * (last - level)
