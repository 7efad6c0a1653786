"""A blend in a `.tally` file: the ordinary model as usual, then the other parts and the gates."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.blend import model
from tallygram.blend.gate import Gate
from tallygram.blend.model import Blend, Weighing
from tallygram.blend.parts import Coding, ContextChildren, Part, symbol_count, vocabulary_of
from tallygram.blend.views import POSITION, View
from tallygram.counts.table import Trie
from tallygram.formats import container, native
from tallygram.runtime.arrays import Array, within
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import MAX_ORDER

_VERSION = 4


def write_blend(blend: Blend, path: PathLike) -> None:
    """Write a `.tally` file."""
    arrays: dict[str, Array] = {}
    for count, coding in blend.codings.items():
        arrays |= {f"classes.{count}.{name}": array for name, array in coding._asdict().items()}
    for index, (_, contexts, tables) in enumerate(blend.parts):
        if contexts is not None:
            levels = {
                "context_tokens": contexts.tokens,
                "context_children": contexts.children,
                "tokens": tables.trie.tokens,
                "children": tables.trie.children,
                "log_probs": tables.log_probs,
                "backoffs": tables.backoffs,
            }
            for name, group in levels.items():
                arrays |= {f"part.{index}.{name}.{n}": array for n, array in enumerate(group, 1)}
    mean_weights = {}
    for name, weighing in ("plain", blend.plain), ("cached", blend.cached):
        if weighing is not None:
            mean_weights[name], (hidden, output) = weighing.mean_weights, weighing.gate
            arrays |= {f"gate.{name}.hidden": hidden.ravel(), f"gate.{name}.output": output.ravel()}
    described = {"views": [part.view for part in blend.parts[1:]], "mean_weights": mean_weights}
    native.write_model(blend.base, path, {"version": _VERSION, "blend": described}, arrays)


def read_blend(file: native.File) -> Blend:
    """Read a blend, checked so that no kernel can read outside an array."""
    base = native.read_plain(file)
    try:
        views = [View(n, tuple(map(tuple, pairs))) for n, pairs in file.header["blend"]["views"]]
        counts = sorted({count for view in views for count in view.class_counts})
        codings = {count: _coding(file, count, len(base.vocabulary)) for count in counts}
        others = (_part(file, n, view, codings, base) for n, view in enumerate(views, 1))
        parts = (Part.ordinary(base), *others)
        contexts = sum(len(part.view.context) for part in parts)
        means = file.header["blend"]["mean_weights"]
        plain = _weighing(file, "plain", means, contexts, 0)
        has_cache = "cached" in means
        cached = _weighing(file, "cached", means, contexts, model.COMPONENTS) if has_cache else None
    except (LookupError, TypeError, ValueError) as error:
        raise container.damaged(file.path) from error
    file.require(base.order > 1 and base.is_open)
    return Blend(parts, codings, plain, cached)


def _coding(file: native.File, count: int, types: int) -> Coding:
    classes = file.array(f"classes.{count}.classes", np.int32)
    shares = file.array(f"classes.{count}.shares", np.float32)
    file.require(len(classes) == len(shares) == types and within(classes, types - 1))
    file.require(((shares > 0) & (shares <= 1)).all())
    return Coding(classes, shares)


def _part(
    file: native.File, index: int, view: View, codings: Mapping[int, Coding], base: BackoffModel
) -> Part:
    def levels(name: str, count: int) -> tuple[Array, ...]:
        return tuple(file.array(f"part.{index}.{name}.{n + 1}", np.int32) for n in range(count))

    length = len(view.context)
    file.require(1 <= length < MAX_ORDER)
    for distance, classes in view.context:
        file.require(type(distance) is int)
        file.require(0 < distance < base.order or (distance == POSITION and not classes))
    vocabulary = vocabulary_of(view, codings, base.vocabulary)
    contexts = Trie(levels("context_tokens", length), levels("context_children", length - 1))
    rows = ContextChildren(levels("tokens", length + 1), levels("children", length))
    symbols = symbol_count(view, codings, len(base.vocabulary), base.order)
    file.require_trie(contexts, symbols, contexts.sizes)
    file.require_trie(rows, len(vocabulary), contexts.sizes)
    log_probs = file.levels(f"part.{index}.log_probs", np.float32, rows.sizes)
    backoffs = file.levels(f"part.{index}.backoffs", np.float32, contexts.sizes)
    file.require_logs([*log_probs, *backoffs])
    tables = dataclasses.replace(
        base, vocabulary=vocabulary, trie=rows, log_probs=log_probs, backoffs=backoffs
    )
    return Part(view, contexts, tables)


def _weighing(
    file: native.File, name: str, means: Mapping[str, Any], contexts: int, cached: int
) -> Weighing:
    """Read a gate over the unigrams, some contexts, and some components of a cache."""
    hidden = file.array(f"gate.{name}.hidden", np.float32).reshape(-1, 2 * contexts + cached + 1)
    output = file.array(f"gate.{name}.output", np.float32)
    file.require(len(hidden) and np.isfinite(hidden).all() and np.isfinite(output).all())
    gate = Gate(hidden, output.reshape(contexts + cached + 1, len(hidden) + 1))
    return Weighing(gate, list(map(float, means[name])))
