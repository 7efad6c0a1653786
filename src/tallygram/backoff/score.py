"""The log probability of each token of a text."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel, contexts_of, lexicon_of, ngrams_of, order_of
from tallygram.backoff.search import LANES, MISSING, find_together
from tallygram.runtime.arrays import F64, I32, I64, U8, Out
from tallygram.runtime.intrinsics import local, prefetch
from tallygram.runtime.kernels import inline, kernel, unchecked
from tallygram.text.hashing import hash_token
from tallygram.text.lexicon import find_token, prefetch_token
from tallygram.text.spans import END, START, UNKNOWN, split_line

_CARRIAGE_RETURN = ord("\r")


class TokenScores(NamedTuple):
    """One entry for each id. START is not predicted: it has 0 for both."""

    log_probs: F64
    matched: U8
    """How many tokens of context the longest stored n-gram had."""


class LineScores(NamedTuple):
    """One entry for each line or record."""

    log_prob: F64
    log_prob_known: F64
    """The same sum, less the predictions of unknown tokens."""
    predictions: I64
    unknown: I64
    impossible: I64


def score_tokens(model: BackoffModel, ids: I32) -> TokenScores:
    """Score sequences that each begin with START."""
    scores = TokenScores(np.empty(len(ids), np.float64), np.empty(len(ids), np.uint8))
    _score_tokens(model.shelf, ids, *scores)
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
    run, shelf = unchecked(_score_short_line), model.shelf
    normalise, words = model.preparation.normalise, model.preparation.unit == "word"

    def score(text: str) -> float:
        try:
            return run(shelf, (normalise(text) + "\n").encode(), words)
        except (TypeError, AttributeError, UnicodeError):
            return np.nan

    return score


@inline
def _score_window(shelf: I64, ids: I32, log_probs: F64, matched: U8) -> None:
    """Score up to LANES ids, a level at a time, as if nothing came before them."""
    size = len(ids)
    # The positions at which an n-gram of the current level ends, and those n-grams.
    positions, nodes = local(LANES, np.int32), local(LANES, np.int32)
    contexts, targets = local(LANES, np.int32), local(LANES, np.int32)
    widths = local(LANES, np.int32)
    _, stored = ngrams_of(shelf, 0)
    for i in range(size):
        positions[i], nodes[i], matched[i] = i, ids[i], 0
        log_probs[i] = stored[ids[i]] if ids[i] != START else 0.0
    alive = size
    for level in range(1, order_of(shelf)):
        children, backoffs = contexts_of(shelf, level - 1)
        tokens, stored = ngrams_of(shelf, level)
        searches = 0
        for lane in range(alive):
            position, context = positions[lane] + 1, nodes[lane]
            if position < size and ids[position] != START:
                prefetch(backoffs, context)
                positions[searches], contexts[searches] = position, context
                targets[searches], nodes[searches] = ids[position], children[context]
                # An n-gram is stored only if its suffix is.
                possible = matched[position] == level - 1
                widths[searches] = (children[context + 1] - children[context]) * possible
                searches += 1
        find_together(tokens, targets, nodes, widths, searches)
        longer, _ = contexts_of(shelf, level)
        for lane in range(searches):
            prefetch(stored, nodes[lane])
            prefetch(longer, nodes[lane])
        alive = 0
        for lane in range(searches):
            position, node = positions[lane], nodes[lane]
            if node == MISSING:
                log_probs[position] += backoffs[contexts[lane]]
            else:
                log_probs[position], matched[position] = stored[node], level
                positions[alive], nodes[alive] = position, node
                alive += 1


@kernel
def _score_tokens(shelf: I64, ids: I32, log_probs: Out[F64], matched: Out[U8]) -> None:
    window_log_probs, window_matched = local(LANES, np.float64), local(LANES, np.uint8)
    done = 0
    while done < len(ids):
        start = max(done - order_of(shelf) + 1, 0)  # Go back far enough to have whole contexts.
        stop = min(start + LANES, len(ids))
        _score_window(shelf, ids[start:stop], window_log_probs, window_matched)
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
def _score_short_line(shelf: I64, line: bytes, words: bool) -> float:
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
    slots, text, offsets = lexicon_of(shelf)
    hashes, ids = local(LANES, np.int64), local(LANES, np.int32)
    for i in range(1, size - 1):
        hashes[i] = hash_token(line, starts[i], lengths[i])  # type: ignore[arg-type]
        prefetch_token(slots, hashes[i])
    ids[0], ids[size - 1] = START, END
    for i in range(1, size - 1):
        ids[i] = find_token(slots, text, offsets, line, starts[i], lengths[i], hashes[i])  # type: ignore[arg-type]
    log_probs, matched = local(LANES, np.float64), local(LANES, np.uint8)
    _score_window(shelf, ids[:size], log_probs, matched)
    total = 0.0
    for i in range(1, size):
        total += log_probs[i]
    return total
