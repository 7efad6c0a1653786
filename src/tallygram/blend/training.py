"""Estimate the parts, fit the gate, and drop the parts that do not pay."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.blend import cache
from tallygram.blend.classes import find_classes
from tallygram.blend.gate import Evidence, fit_gate
from tallygram.blend.lookup import Lookup
from tallygram.blend.model import Blend, Weighing, evidence_for
from tallygram.blend.parts import Coding, Part, estimate_part
from tallygram.blend.views import View, counted_windows, views_for
from tallygram.counts.table import CountTable
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64, I32, Bool, offsets_of
from tallygram.runtime.errors import OPTION, warn
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import each
from tallygram.text.spans import START, UNKNOWN

_LEAST_GAIN = 0.001  # Nats a token. A part that adds less is not worth its time and space.
_CACHE_PRIOR = 0.03


class Validation(NamedTuple):
    """The text that a gate is fitted to."""

    ids: I32
    weights: F64
    """How many times each id counts."""
    records: I32 | None = None
    """Where each document begins, for a gate that weighs the cache."""


class GateFitter:
    """Fits gates over some parts, on the known tokens of validation text."""

    def __init__(
        self,
        parts: Sequence[Part],
        codings: Mapping[int, Coding],
        valid: Validation,
        table: CountTable,
    ) -> None:
        ids, has_cache = valid.ids, valid.records is not None
        self.known: Bool = (ids != START) & ((ids != UNKNOWN) | table.has_unknown)
        chunks = evidence_for(Lookup(parts, codings), ids, valid.records, has_cache=has_cache)
        kept = [evidence.take(self.known[part]) for part, evidence, _ in chunks]
        self._evidence = Evidence._make(np.hstack(rows) for rows in zip(*kept, strict=True))
        self._counts = valid.weights[self.known]
        # The ordinary model starts with half of the weight. It also has the row of the unigrams.
        sizes = [table.order, *(len(part.view.context) for part in parts[1:])]
        priors = [0.5, *(0.5 / (len(parts) - 1) for _ in parts[1:])]
        if has_cache:
            sizes, priors = [*sizes, cache.COMPONENTS], [*priors, _CACHE_PRIOR]
        self._prior, self._rows = np.repeat(priors, sizes), offsets_of(np.array(sizes))

    def fit(self) -> Weighing:
        """Fit a gate to all of the text."""
        gate = fit_gate(self._evidence, self._counts, self._prior)
        masses = np.add.reduceat(
            gate.factors(self._evidence.features) * self._evidence.masses, self._rows[:-1]
        )
        means = np.average(masses / masses.sum(axis=0), axis=1, weights=self._counts)
        return Weighing(gate, means.round(4).tolist())

    def parts_that_pay(self, weighing: Weighing) -> list[int]:
        """Try leaving out each part, the lightest first. Return those that lower the loss."""
        factors = weighing.gate.factors(self._evidence.features)
        shares, masses = (
            np.add.reduceat(factors * rows, self._rows[:-1]) for rows in self._evidence[1:]
        )

        def loss(kept: list[int]) -> float:
            probs = shares[kept].sum(axis=0) / masses[kept].sum(axis=0)
            return -float(np.average(np.log(probs), weights=self._counts))

        kept = list(range(len(shares)))
        for index in sorted(kept[1:], key=weighing.mean_weights.__getitem__):
            others = [other for other in kept if other != index]
            kept = others if loss(others) < loss(kept) + _LEAST_GAIN else kept
        return kept

    def optimism(self, weighing: Weighing, threads: int) -> F64:
        """Return how far each known token's ln p falls under a gate fitted to the other half."""
        middle = len(self._counts) // 2

        def score(halves: tuple[slice, slice]) -> F64:
            fitted, scored = map(self._evidence.take, halves)
            gate = fit_gate(fitted, self._counts[halves[0]], self._prior)
            return np.log(scored.probs(gate.factors(scored.features)))

        early, late = slice(middle), slice(middle, None)
        unseen = np.concatenate(each(score, [(late, early), (early, late)], threads))
        seen = self._evidence.probs(weighing.gate.factors(self._evidence.features))
        optimism: F64 = np.log(seen) - unseen
        return optimism


def train_blend(
    table: CountTable,
    base: BackoffModel,
    valid: Validation,
    documents: Validation | None,
    resources: Resources,
) -> Blend:
    """Blend a table's ordinary model with other views of it. With `documents`, add a cache."""
    if resources.memory is not None:
        warn(
            f"{OPTION.memory} bounds the counting but not the blend, which needs about 200 bytes "
            f"for each word of text; if that is too much, leave out {OPTION.blend}"
        )
    parts, codings = _estimate_parts(table, base, views_for(table), resources)
    with progress.task("Weighing", None):
        fitter = GateFitter(parts, codings, valid, table)
        plain = fitter.fit()
        if len(kept := fitter.parts_that_pay(plain)) < len(parts):
            parts = tuple(parts[index] for index in kept)
            plain = GateFitter(parts, codings, valid, table).fit()
        cached = None if documents is None else GateFitter(parts, codings, documents, table).fit()
    used = {count for part in parts for count in part.view.class_counts}
    return Blend(parts, {count: codings[count] for count in sorted(used)}, plain, cached)


def retrained(blend: Blend, table: CountTable, base: BackoffModel, resources: Resources) -> Blend:
    """Return a blend with the same views and gates, estimated from other counts."""
    views = [part.view for part in blend.parts[1:]]
    parts, codings = _estimate_parts(table, base, views, resources)
    return dataclasses.replace(blend, parts=parts, codings=codings)


def _estimate_parts(
    table: CountTable, base: BackoffModel, views: Sequence[View], resources: Resources
) -> tuple[tuple[Part, ...], dict[int, Coding]]:
    """Return the ordinary model and a part for each view, with the classes that they use."""
    counts = sorted({count for view in views for count in view.class_counts}, reverse=True)
    with progress.task("Finding classes", None):
        found = each(lambda count: find_classes(table, count), counts, resources.threads)
    codings = {n: Coding.of(c, table.counts[0]) for n, c in zip(counts, found, strict=True)}
    parts, counted = [Part.ordinary(base)], counted_windows(table)
    with progress.task("Blending", len(views)) as advance, progress.reported_to(None):
        for view in views:
            parts.append(estimate_part(view, codings, table, counted, resources))
            advance(1)
    return tuple(parts), codings
