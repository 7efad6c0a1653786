"""The back-off rule, for any layout, and the kinds of model that are scored by it.

    ln p(c | a b) = log_prob(a b c)                 if `a b c` is stored
                  = backoff(a b) + ln p(c | b)      if only `a b` is
                  = ln p(c | b)                     otherwise

`score_window` applies it. A batch, one line and one step are three ways to call that.
"""

import abc
import functools
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from tallygram.backoff.protocol import LanguageModel, LineScorer, TokenScores, no_line_scorer
from tallygram.backoff.search import LANES, MISSING
from tallygram.backoff.storage import Lanes, Storage
from tallygram.records.batches import BYTE_ORDER_MARK
from tallygram.runtime.arrays import F64, I32, I64, U8, Out
from tallygram.runtime.intrinsics import choose, eight_bytes, local
from tallygram.runtime.kernels import direct, inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.text.lexicon import find_line
from tallygram.text.spans import END, START

if TYPE_CHECKING:
    from tallygram.backoff.rows import Rows

LineKernel: TypeAlias = Callable[[Storage, I64, bytes, int, bool, bool], float]
_pack_id = struct.Struct("<i").pack


class StorageModel(LanguageModel):
    """A back-off model in any layout. Given its `storage`, it answers every question.

    A subclass needs a `__reduce__` that leaves out what is cached: addresses and machine code.
    """

    @property
    @abc.abstractmethod
    def storage(self) -> Storage:
        """The n-grams. It is read on every call, so cache it."""

    def score_ids(self, ids: I32, records: I32 | None = None) -> TokenScores:
        """Score each id, given those before it."""
        scores = TokenScores(np.empty(len(ids), np.float64), np.empty(len(ids), np.uint8))
        _score_ids(self._storage_for(ids), ids, *scores)
        return scores

    @functools.cached_property
    def step(self) -> Callable[[bytes, int], tuple[float, int, bytes]]:
        """Score one id. A state holds the last few ids that can still matter, four bytes each."""
        storage, score_last = self.storage, direct(_score_last, self.storage)

        def step(state: bytes, token: int) -> tuple[float, int, bytes]:
            ids = state + _pack_id(token)
            log_prob, matched, dropped = score_last(storage, ids)
            return log_prob, matched, ids[dropped:]

        return step  # A closure looks up no attributes, which shows in so short a call.

    @functools.cached_property
    def rows(self) -> "Rows":
        """The tokens that each context stores, found by looking them up and then remembered."""
        from tallygram.backoff.rows import Rows

        return Rows(self.storage, len(self.vocabulary))

    def next_probs(self, history: I32, out: F64 | None = None) -> F64:
        """Read the `rows` of the contexts that end `history`."""
        probs, state = np.empty(len(self.vocabulary)) if out is None else out, b""
        for token in history[-self.order :].tolist():
            state = self.step(state, token)[2]
        self.rows.fill_probs(state, probs)
        return probs

    def line_scorer(self) -> LineScorer:
        """Split, look up and score a line in one kernel, as a call costs as much as a few words."""
        if not self.preparation.is_simple:
            return no_line_scorer
        storage, (score_line, lexicon) = self.storage, self._line_kernel()
        run = direct(score_line, storage)
        normalise, mode = self.preparation.normalise, self.preparation.mode
        keeps_ascii, is_words = not self.preparation.lowers, self.preparation.unit == "word"

        def score(text: str, start: bool, end: bool) -> float:
            try:
                line = text if keeps_ascii and text.isascii() else normalise(text)
                # The kernel would strip a space at a fragment's open side, where it is a character.
                if "\r" in text or (not (is_words or (start and end)) and _is_padded(line)):
                    return np.nan
                return run(storage, lexicon, line.encode(), mode, start, end)
            except (TypeError, AttributeError, UnicodeError):
                return np.nan

        return score

    def build_indexes(self) -> None:
        """Build the storage and the table of tokens."""
        _ = self.storage
        self.vocabulary.build_index()

    def _storage_for(self, ids: I32) -> Storage:
        """Return the storage with which to score some ids. A few may not be worth an index."""
        return self.storage

    def _line_kernel(self) -> tuple[LineKernel, I64]:
        """Return the kernel that scores one line, and the table in which it finds the tokens."""
        return _score_line, self.vocabulary.lexicon.addresses()


def _is_padded(line: str) -> bool:
    line = line.removeprefix(BYTE_ORDER_MARK)
    return line != line.strip()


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
def _score_ids(storage: Storage, ids: I32, log_probs: Out[F64], matched: Out[U8]) -> None:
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
def score_sequence(storage: Storage, ids: I32, start: bool, end: bool) -> float:
    """Return the log probability of up to LANES ids, from START to END; NaN for no ids.

    `start` and `end` say whether those two count.
    """
    if len(ids) == 0:
        return np.nan
    ids = ids[1 - start : len(ids) - 1 + end]
    log_probs = local(LANES, np.float64)
    score_window(storage, ids, log_probs, local(LANES, np.uint8), local(MAX_ORDER, np.int32))
    total = 0.0
    for i in range(len(ids)):
        total += log_probs[i]
    return total


@kernel
def _score_line(
    storage: Storage, lexicon: I64, line: bytes, mode: int, start: bool, end: bool
) -> float:
    ids = local(LANES, np.int32)
    return score_sequence(storage, ids[: find_line(lexicon, line, mode, ids)], start, end)


@kernel
def _score_last(storage: Storage, packed: bytes) -> tuple[float, int, int]:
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
