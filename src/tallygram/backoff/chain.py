"""Read the plain tables in compiled code: a history's contexts, and what each one stores.

After `a b c`, an order-4 model has the chain of contexts `a b c`, `b c`, `c` and the empty one. A
token takes its probability from the longest that stores it, times the weights of those before.

`addresses` is always `BackoffModel.addresses`.
"""

from typing import Any

import numpy as np

from tallygram.backoff.search import MISSING, find_child
from tallygram.runtime.arrays import F32, F64, I32, I64
from tallygram.runtime.intrinsics import array_at
from tallygram.runtime.kernels import inline

_LEXICON_ARRAYS = 3


@inline
def order_of(addresses: I64) -> int:
    """Return the model's order."""
    return (len(addresses) // 2 - _LEXICON_ARRAYS) // 4


@inline
def lexicon_of(addresses: I64) -> tuple[Any, Any, Any]:
    """Return the slots, text and offsets of the model's lexicon."""
    return (
        array_at(addresses, 0, np.int64),
        array_at(addresses, 1, np.uint8),
        array_at(addresses, 2, np.int64),
    )


@inline
def ngrams_of(addresses: I64, level: int) -> tuple[I32, F32]:
    """Return a level's tokens and log probabilities."""
    first = _LEXICON_ARRAYS + 4 * level
    return array_at(addresses, first, np.int32), array_at(addresses, first + 1, np.float32)


@inline
def contexts_of(addresses: I64, level: int) -> tuple[I32, F32]:
    """Return the child offsets and back-off weights of a level below the top."""
    first = _LEXICON_ARRAYS + 4 * level
    return array_at(addresses, first + 2, np.int32), array_at(addresses, first + 3, np.float32)


@inline
def find_contexts(addresses: I64, history: I32, nodes: I32) -> int:
    """Set nodes[n] to the node of the last n + 1 ids, while there is one; return how many."""
    longest = min(len(history), order_of(addresses) - 1)
    for length in range(1, longest + 1):
        node = history[len(history) - length]
        for level in range(1, length):
            children, _ = contexts_of(addresses, level - 1)
            tokens, _ = ngrams_of(addresses, level)
            token = history[len(history) - length + level]
            node = find_child(tokens, children[node], children[node + 1], token)
            if node == MISSING:
                return length - 1
        nodes[length - 1] = node
    return longest


@inline
def stored_after(addresses: I64, nodes: I32, length: int) -> tuple[int, int, float]:
    """Return the first and the stop of the n-grams that extend a context, and its log back-off.

    The context is the one of `length` ids that `find_contexts` put in `nodes`, and the n-grams are
    in level `length`. The empty context stores every unigram, and has nothing to back off to.
    """
    if length == 0:
        return 0, len(ngrams_of(addresses, 0)[0]), -np.inf
    children, backoffs = contexts_of(addresses, length - 1)
    node = nodes[length - 1]
    return children[node], children[node + 1], backoffs[node]


@inline
def chain_weights(addresses: I64, nodes: I32, depth: int, log_weights: F64) -> None:
    """Set log_weights[n] to the sum of the log back-offs of the contexts longer than n ids.

    So a token whose longest stored context has n ids gets log_weights[n] + its stored value.
    """
    log_weights[depth] = 0.0
    for length in range(depth, 0, -1):
        log_weights[length - 1] = log_weights[length] + stored_after(addresses, nodes, length)[2]
