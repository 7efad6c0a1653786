"""Add up the scores of tokens into the scores of lines or records."""

from typing import NamedTuple

import numpy as np

from tallygram.runtime.arrays import F64, I32, I64, Out
from tallygram.runtime.kernels import kernel
from tallygram.text.spans import START, UNKNOWN


class LineScores(NamedTuple):
    """One entry for each line or record."""

    log_prob: F64
    log_prob_known: F64
    """The same sum, without the predictions of unknown tokens."""
    predictions: I64
    """How many ids were predicted, which is all but START."""
    unknown: I64
    """How many of those were the unknown class."""
    impossible: I64
    """How many of those had probability zero."""


def sum_lines(ids: I32, log_probs: F64, lines: I32) -> LineScores:
    """Add up the predictions from lines[i] to lines[i + 1], for each i. A blank line has none."""
    sums = LineScores(*np.empty((2, len(lines) - 1)), *np.empty((3, len(lines) - 1), np.int64))
    _sum_lines(ids, log_probs, lines, sums)
    return sums


@kernel
def _sum_lines(ids: I32, log_probs: F64, lines: I32, sums: Out[LineScores]) -> None:
    for line in range(len(lines) - 1):
        total = known_total = 0.0
        made = unknowns = zeros = 0
        for i in range(lines[line], lines[line + 1]):
            made += ids[i] != START
            total += log_probs[i]
            known_total += log_probs[i] if ids[i] != UNKNOWN else 0.0
            unknowns += ids[i] == UNKNOWN
            zeros += log_probs[i] == -np.inf
        sums.log_prob[line], sums.log_prob_known[line] = total, known_total
        sums.predictions[line], sums.unknown[line], sums.impossible[line] = made, unknowns, zeros
