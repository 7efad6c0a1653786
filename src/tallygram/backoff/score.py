"""The log probability of each token of a text."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallygram.backoff.chain import contexts_of, lexicon_of, ngrams_of, order_of
from tallygram.backoff.model import BackoffModel
from tallygram.backoff.protocol import TokenScores
from tallygram.backoff.search import LANES, MISSING, find_together
from tallygram.runtime.arrays import F64, I32, I64, U8, Out
from tallygram.runtime.intrinsics import array_at, choose, local, prefetch
from tallygram.runtime.kernels import inline, kernel, unchecked
from tallygram.text.hashing import hash_token
from tallygram.text.lexicon import find_token, prefetch_token
from tallygram.text.spans import END, START, UNKNOWN, split_line

_CARRIAGE_RETURN = ord("\r")


class LineScores(NamedTuple):
    """One entry for each line or record."""

    log_prob: F64
    log_prob_known: F64
    """The same sum, less the predictions of unknown tokens."""
    predictions: I64
    unknown: I64
    impossible: I64


def score_tokens(model: BackoffModel, ids: I32) -> TokenScores:
    """Score sequences, each framed by START and END."""
    scores = TokenScores(np.empty(len(ids), np.float64), np.empty(len(ids), np.uint8))
    _score_tokens(model.addresses, model.row_indexes, ids, *scores)
    return scores


def sum_lines(ids: I32, log_probs: F64, lines: I32) -> LineScores:
    """Add up the predictions from each of `lines` to the next. A blank line has none."""
    sums = LineScores(*np.empty((2, len(lines) - 1)), *np.empty((3, len(lines) - 1), np.int64))
    _sum_lines(ids, log_probs, lines, *sums)
    return sums


def short_line_scorer(model: BackoffModel) -> Callable[[str], float]:
    """Return a function that takes one short line to its log probability, and all else to NaN.

    It runs the steps of a batch in one kernel, since a call costs as much as scoring a few words.
    """
    if model.preparation.tokenizer is not None:
        return lambda _: np.nan
    run, addresses, row_indexes = unchecked(_score_short_line), model.addresses, model.row_indexes
    normalise, words = model.preparation.normalise, model.preparation.unit == "word"

    def score(text: str) -> float:
        try:
            return run(addresses, row_indexes, (normalise(text) + "\n").encode(), words)
        except (TypeError, AttributeError, UnicodeError):
            return np.nan

    return score


@inline
def _score_window(addresses: I64, row_indexes: I64, ids: I32, log_probs: F64, matched: U8) -> None:
    """Score up to LANES ids, a level at a time, as if nothing came before them."""
    size = len(ids)
    # A lane is a position, and the n-gram of the level below that ends just before it.
    positions, contexts = local(LANES, np.uint32), local(LANES, np.uint32)
    targets, nodes, widths = local(LANES, np.int32), local(LANES, np.int32), local(LANES, np.int32)
    found_lanes, lost_lanes = local(LANES, np.uint32), local(LANES, np.uint32)
    unigrams, stored = ngrams_of(addresses, 0)
    lanes = 0
    for i in range(size):
        log_probs[i], matched[i] = stored[np.uint32(ids[i])] if ids[i] != START else 0.0, 0
        positions[lanes], contexts[lanes] = i + 1, ids[i]
        lanes += (ids[i] != END) & (i + 1 < size)
    for level in range(1, order_of(addresses)):
        children, backoffs = contexts_of(addresses, level - 1)
        tokens, stored = ngrams_of(addresses, level)
        longer, _ = contexts_of(addresses, level)
        for lane in range(lanes):
            position, context = positions[lane], contexts[lane]
            possible = matched[position] == level - 1  # An n-gram is stored only if its suffix is.
            targets[lane], nodes[lane] = ids[position], children[context]
            widths[lane] = (children[context + np.uint32(1)] - nodes[lane]) * possible
        row_index = array_at(row_indexes, level, np.int32)
        find_together(tokens, row_index, len(unigrams), targets, nodes, widths, lanes)

        found = lost = 0
        for lane in range(lanes):
            is_lost = nodes[lane] == MISSING
            prefetch(stored, nodes[lane])
            prefetch(longer, nodes[lane])
            prefetch(backoffs, choose(is_lost, contexts[lane], 0))
            found_lanes[np.uint32(found)] = lost_lanes[np.uint32(lost)] = lane
            found, lost = found + (not is_lost), lost + is_lost
        for i in range(lost):
            log_probs[positions[lost_lanes[i]]] += backoffs[contexts[lost_lanes[i]]]
        lanes = 0
        for i in range(found):
            position, node = positions[found_lanes[i]], np.uint32(nodes[found_lanes[i]])
            log_probs[position], matched[position] = stored[node], level
            positions[np.uint32(lanes)], contexts[np.uint32(lanes)] = position + 1, node
            lanes += (ids[position] != END) & (position + 1 < size)


@kernel
def _score_tokens(
    addresses: I64, row_indexes: I64, ids: I32, log_probs: Out[F64], matched: Out[U8]
) -> None:
    window_log_probs, window_matched = local(LANES, np.float64), local(LANES, np.uint8)
    done = 0
    while done < len(ids):
        start = max(done - order_of(addresses) + 1, 0)  # Go back far enough to have whole contexts.
        stop = min(start + LANES, len(ids))
        _score_window(addresses, row_indexes, ids[start:stop], window_log_probs, window_matched)
        for i in range(done, stop):
            log_probs[i], matched[i] = window_log_probs[i - start], window_matched[i - start]
        done = stop


@kernel
def _sum_lines(
    ids: I32, log_probs: F64, lines: I32, totals: Out[F64], known_totals: Out[F64],
    predictions: Out[I64], unknown: Out[I64], impossible: Out[I64],
) -> None:  # fmt: skip
    for line in range(len(totals)):
        total = known_total = 0.0
        made = unknowns = zeros = 0
        for i in range(lines[line], lines[line + 1]):
            made += ids[i] != START
            total += log_probs[i]
            known_total += log_probs[i] if ids[i] != UNKNOWN else 0.0
            unknowns += ids[i] == UNKNOWN
            zeros += log_probs[i] == -np.inf
        totals[line], known_totals[line] = total, known_total
        predictions[line], unknown[line], impossible[line] = made, unknowns, zeros


@kernel
def _score_short_line(addresses: I64, row_indexes: I64, line: bytes, words: bool) -> float:
    returns = 0
    for i in range(len(line) - 2):
        returns += line[i] == _CARRIAGE_RETURN
    # A word takes two bytes with its space. Two slots go to the boundaries.
    if returns or len(line) >> words > LANES - 2:
        return np.nan
    starts, lengths = local(LANES, np.int32), local(LANES, np.int32)
    used, size = split_line(line, 0, words, starts, lengths, 0)  # type: ignore[arg-type]
    if used < len(line) or size == 0:
        return np.nan
    slots, text, offsets = lexicon_of(addresses)
    hashes, ids = local(LANES, np.int64), local(LANES, np.int32)
    for i in range(1, size - 1):
        hashes[i] = hash_token(line, starts[i], lengths[i])  # type: ignore[arg-type]
        prefetch_token(slots, hashes[i])
    ids[0], ids[size - 1] = START, END
    for i in range(1, size - 1):
        ids[i] = find_token(slots, text, offsets, line, starts[i], lengths[i], hashes[i])  # type: ignore[arg-type]
    log_probs, matched = local(LANES, np.float64), local(LANES, np.uint8)
    _score_window(addresses, row_indexes, ids[:size], log_probs, matched)
    total = 0.0
    for i in range(1, size):
        total += log_probs[i]
    return total
