"""Read the plain tables in compiled code: a history's contexts, and what each one stores.

After `a b c`, an order-4 model has the chain of contexts `a b c`, `b c`, `c` and the empty one. A
token takes its probability from the longest that stores it, times the weights of those before.

`addresses` is always `BackoffModel.addresses`.
"""

import math

import numpy as np

from tallygram.backoff.search import MISSING, find_child
from tallygram.runtime.arrays import F32, F64, I32, I64, Out
from tallygram.runtime.intrinsics import array_at, local
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER

_ARRAYS_A_LEVEL = 5


@inline
def order_of(addresses: I64) -> int:
    """Return the model's order."""
    return len(addresses) // (2 * _ARRAYS_A_LEVEL)


@inline
def ngrams_of(addresses: I64, level: int) -> tuple[I32, F32]:
    """Return the last token and the log probability of each n-gram of a level."""
    first = _ARRAYS_A_LEVEL * level
    return array_at(addresses, first, np.int32), array_at(addresses, first + 1, np.float32)


@inline
def contexts_of(addresses: I64, level: int) -> tuple[I32, F32]:
    """Return the child offsets and log back-off weights of a level. The top level has none."""
    first = _ARRAYS_A_LEVEL * level
    return array_at(addresses, first + 2, np.int32), array_at(addresses, first + 3, np.float32)


@inline
def row_index_of(addresses: I64, level: int) -> tuple[I32, int]:
    """Return a level's row index, which only a `TrieStorage` fills, and the number of ids."""
    row_index = array_at(addresses, _ARRAYS_A_LEVEL * level + 4, np.int32)
    return row_index, len(ngrams_of(addresses, 0)[0])


@inline
def find_contexts(addresses: I64, history: I32, nodes: I32) -> int:
    """Find the stored contexts that end `history`, and return the length of the longest.

    After `a b c`, nodes[0] becomes the node of `c`, nodes[1] that of `b c`, and so on.
    """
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


@kernel
def fill_probs(addresses: I64, history: I32, unigram_probs: F64, probs: Out[F64]) -> None:
    """Set the probability of every id after `history`.

    It starts from the unigrams, and each longer context overwrites the tokens that it stores.
    """
    nodes, log_weights = local(MAX_ORDER, np.int32), local(MAX_ORDER, np.float64)
    depth = find_contexts(addresses, history, nodes)
    chain_weights(addresses, nodes, depth, log_weights)
    scale = math.exp(log_weights[0])
    for token in range(len(probs)):
        probs[token] = scale * unigram_probs[token]
    for length in range(1, depth + 1):
        tokens, log_probs = ngrams_of(addresses, length)
        first, stop, _ = stored_after(addresses, nodes, length)
        for child in range(first, stop):
            probs[tokens[child]] = math.exp(log_weights[length] + log_probs[child])
