"""The entropy of the next-token distribution, before each token of a text.

It needs two sums over the vocabulary: Z = sum of p, and S = sum of p ln p. Then the entropy is
ln Z - S / Z. A context differs from its shorter context only in the tokens that it stores, and in
one factor for all the others. So its sums follow from the shorter one's and its own stored tokens.
"""

import contextlib
import math
import threading
import weakref

import numpy as np

from tallygram.backoff.children import find_child
from tallygram.backoff.listing import backed_off, entropy_terms
from tallygram.backoff.model import BackoffModel, LanguageModel, StorageModel
from tallygram.backoff.plain_tables import find_contexts, ngrams_of, order_of, stored_after
from tallygram.runtime.arrays import F64, I32, I64, Out, offsets_of
from tallygram.runtime.errors import UsageError
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.limits import MAX_ORDER
from tallygram.text.spans import END, START

_WIDE = 8  # The sums of a context that stores this many tokens are remembered.
_unpacked = weakref.WeakKeyDictionary[LanguageModel, tuple[BackoffModel, I32]]()
_preparing = threading.Lock()
_memos = weakref.WeakKeyDictionary[LanguageModel, tuple[F64, I64]]()
"""Z and S for each _WIDE nodes of each level, zero until known, and where each level's start.

No two wide contexts have their first children within _WIDE nodes of each other.
"""


def entropies(model: LanguageModel, ids: I32, records: I32 | None = None) -> F64:
    """Return the entropy in nats before each id. The arguments are those of `score_ids`.

    It is 0 for START, which is not predicted, and after a context that has no distribution.
    """
    with _preparing:
        tables, table_ids = _tables(model, ids)
        if tables is not None and tables not in _memos:
            levels = offsets_of(np.array(tables.sizes) // _WIDE + 1)
            _memos[tables] = np.zeros(2 * levels[-1]), levels
    if tables is None:
        if isinstance(model, StorageModel):
            return _by_listings(model, ids)
        return _by_distributions(model, ids, records)
    found = np.zeros(len(ids))
    _entropies(tables.addresses, *_memos[tables], table_ids, found)
    return found


def _tables(model: LanguageModel, ids: I32) -> tuple[BackoffModel | None, I32]:
    """Return the plain tables, unless there are none or unpacking costs more than it saves.

    The ids come back as those tables number them, since unpacking a KenLM trie sorts its words.
    """
    if isinstance(model, BackoffModel):
        return model, ids
    if model not in _unpacked and len(ids) * len(model.vocabulary) > 10 * sum(model.sizes):
        with contextlib.suppress(UsageError):
            tables = model.plain_tables("entropy")
            _unpacked[model] = tables, tables.vocabulary.find(model.vocabulary.spans())
    if model not in _unpacked:
        return None, ids
    tables, renumbered = _unpacked[model]
    return tables, renumbered[ids]


def _by_listings(model: StorageModel, ids: I32) -> F64:
    """Take each context's sums from its children, which the model finds by trying tokens."""
    found, listings, step, state = np.zeros(len(ids)), model.listings, model.step, b""
    for at, token in enumerate(ids.tolist()):
        if token != START and (listing := listings[state]).z > 0:
            found[at] = math.log(listing.z) - listing.s / listing.z
        state = step(state, token)[2]
    return np.maximum(found, 0)


def _by_distributions(model: LanguageModel, ids: I32, records: I32 | None) -> F64:
    """Add up each whole distribution, which any kind of model can give."""
    found, (probs, logs) = np.zeros(len(ids)), np.empty((2, len(model.vocabulary)), np.float32)
    bounds = np.array([0, len(ids)], np.int32) if records is None else records
    for at, row in zip(np.flatnonzero(ids != START), model.distributions(ids, bounds), strict=True):
        np.add(row, 1e-30, out=probs)  # So 0 ln 0 is 0. In 32 bits, logarithms are far quicker.
        total = float(probs.sum())
        probs *= np.log(probs, out=logs)
        found[at] = math.log(total) - float(probs.sum()) / total if total > 1e-20 else 0
    return np.maximum(found, 0)


@inline
def _sums(addresses: I64, nodes: I32, length: int, z: float, s: float) -> tuple[float, float]:
    """Return Z and S for the context of `length` ids, given those of the next shorter one."""
    first, stop, backoff = stored_after(addresses, nodes, length)
    tokens, log_probs = ngrams_of(addresses, length)
    shorter_tokens, shorter_log_probs = ngrams_of(addresses, max(length - 1, 0))
    suffix, shorter_stop, _ = stored_after(addresses, nodes, max(length - 1, 0))
    stored_z = stored_s = 0.0
    for child in range(first, stop):
        p, term = entropy_terms(log_probs[child])
        stored_z, stored_s = stored_z + p, stored_s + term
        if length:  # Take the token out of the shorter context's sums, leaving the others.
            token = tokens[child]
            if length > 1:
                suffix = max(find_child(shorter_tokens, suffix, shorter_stop, token), suffix)
            p, term = entropy_terms(shorter_log_probs[suffix if length > 1 else token])
            z, s = z - p, s - term
    z, s = backed_off(z, s, backoff)
    return stored_z + z, stored_s + s


@kernel
def _entropies(addresses: I64, sums: Out[F64], levels: I64, ids: I32, found: Out[F64]) -> None:
    nodes, begun = local(MAX_ORDER, np.int32), 0
    for at in range(len(ids)):
        if ids[at] == START or (at and ids[at - 1] == END):
            begun = at
        if ids[at] == START:
            continue
        history = ids[max(begun, at - order_of(addresses)) : at]
        z = s = 0.0
        for length in range(find_contexts(addresses, history, nodes) + 1):
            first, stop, _ = stored_after(addresses, nodes, length)
            slot, is_wide = 2 * (levels[length] + first // _WIDE), stop - first >= _WIDE
            # Threads may race here, but they write the same values, and a pair is used only whole.
            if is_wide and sums[slot] != 0 and sums[slot + 1] != 0:
                z, s = sums[slot], sums[slot + 1]
                continue
            z, s = _sums(addresses, nodes, length, z, s)
            if is_wide:
                sums[slot], sums[slot + 1] = z, s
        found[at] = max(math.log(z) - s / z, 0.0) if z > 0 else 0.0
