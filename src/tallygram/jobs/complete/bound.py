"""The most that the text after a blank can score, whatever fills the blank."""

import math

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.runtime.arrays import I32, spans
from tallygram.text.spans import END


def highest_log_prob(model: BackoffModel, ids: I32) -> float:
    """Return an upper bound on the log probability of `ids`, after any history.

    Take the ids of `x y`. A history gives `x` the probability of the longest stored n-gram that
    ends with it, times some back-off weights, and only that n-gram matters to `y`. So it is enough
    to try each n-gram that ends with `x`.
    """
    trie, highest = model.trie, -math.inf
    for level, tokens in enumerate(trie.tokens):
        endings = np.flatnonzero(tokens == ids[0]).astype(np.int32)
        for part in spans(len(endings), 1 << 14):
            # Each row is an n-gram, the other ids, and an END to part it from the next row.
            nodes = endings[part]
            rows = np.full((len(nodes), level + len(ids) + 1), END, np.int32)
            rows[:, level:-1] = ids
            for below in reversed(range(level)):
                nodes = trie.children[below].searchsorted(nodes, side="right").astype(np.int32) - 1
                rows[:, below] = trie.tokens[below][nodes]
            log_probs = model.score_ids(rows.ravel()).log_probs.reshape(rows.shape)
            highest = max(highest, float(log_probs[:, level:-1].sum(axis=1).max()))
    return highest + sum(float(weights.max(initial=0)) for weights in model.backoffs)
