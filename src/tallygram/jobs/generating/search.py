"""Train on the entries with no smoothing, sample, and keep the samples that pass the checks.

Smoothing gives every token some chance everywhere, which suits scoring and spoils samples. Without
it, each n-gram of a sample is one that the corpus has.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.estimate.additive import Additive
from tallygram.estimate.interpolation import estimate
from tallygram.jobs.counting import count_all
from tallygram.jobs.generating.bridges import begins_an_entry, bridges
from tallygram.jobs.generating.checks import Copies, ends_as_sentence, goes_round, is_balanced
from tallygram.jobs.generating.kinds import LIST, PROSE, Kind
from tallygram.jobs.generating.reading import Passage
from tallygram.records.batches import Batch, batches_of
from tallygram.records.sources import Parsed
from tallygram.runtime.resources import Resources
from tallygram.sampling.drawing import draw
from tallygram.sampling.plan import Plan
from tallygram.sampling.randomness import stream_of
from tallygram.sampling.request import Request
from tallygram.sampling.samples import NotEnoughSamplesError
from tallygram.text.preparation import Preparation

_COPIED_SHARE = 0.7  # The most of a sentence or message that one copied run may take.
_LEAST_DRAWS, _DRAWS_EACH = 20_000, 50  # The effort at one order: in all, and for each sample.
_LARGEST_ROUND = 200_000
_SMALL_WORD = re.compile(r"(?<=[ -])[a-z]\w*")
_LAST_SMALL_WORD = re.compile(_SMALL_WORD.pattern + "$", re.MULTILINE)


@dataclass(frozen=True)
class Search:
    """Looks for the samples of one request. Its `unique` and `novel` apply to what is returned."""

    passages: Sequence[Passage]
    kind: Kind
    preparation: Preparation
    request: Request
    max_overlap: int | None
    resources: Resources

    def at_order(self, order: int, seed: int) -> list[str]:
        """Return the samples asked for, or fewer if the rest do not exist or are too rare."""
        prefix, entries, preparation = self.request.prefix, self.entries, self.preparation
        is_begun = begins_an_entry(prefix, entries, preparation)
        found = self._from(self._trained(order, is_bridged=not is_begun), seed)
        if prefix and is_begun and order == 2 and len(found) < self.request.n:
            found = max(found, self._from(self._trained(order, is_bridged=True), seed), key=len)
        return found

    def _from(self, model: BackoffModel, seed: int) -> list[str]:
        random = np.random.default_rng(seed)
        wanted, unique = self.request.n, self.request.unique
        found: list[str] = []
        judged: set[str] = set()
        effort, count = _LEAST_DRAWS + _DRAWS_EACH * wanted, min(2 * wanted, 2000) + 100
        while len(found) < wanted and effort > 0:
            texts = self._drawn(model, count, random)
            is_all = len(texts) < count
            if unique:
                texts = [text for text in texts if text not in judged]
                judged.update(texts)
            good = self._good(texts)
            found += good
            effort -= count
            # The next round is sized by the share that this one kept.
            needed = (wanted - len(found)) * count / (len(good) + 1)
            if is_all or (needed > 4 * effort and count >= _LEAST_DRAWS):
                break
            count = min(math.ceil(1.2 * needed) + 100, 10 * count, _LARGEST_ROUND)
        return found[:wanted]

    @cached_property
    def entries(self) -> list[str]:
        """The entries of all the passages."""
        return [text for passage in self.passages for text in passage.texts]

    def _drawn(self, model: BackoffModel, count: int, random: np.random.Generator) -> list[str]:
        try:
            plan = Plan(model, replace(self.request, n=count, novel=False))
            samples = draw(plan, stream_of(random))
        except NotEnoughSamplesError as error:
            if error.fields.get("reason", "no_probability") != "no_probability":
                raise  # No order would help.
            samples = error.samples
        return samples.texts

    def _good(self, texts: list[str]) -> list[str]:
        if self.kind.name == PROSE:
            tokens_of = str.split if self.kind.is_spaced else list
            texts = [t for t in texts if ends_as_sentence(t) and not goes_round(tokens_of(t))]
            if self._has_capitals and not self.request.prefix:
                texts = [text for text in texts if not text.lstrip("-—_ ")[:1].islower()]
        if self.kind.name == LIST and self._has_capitals:
            for pattern, known in self._small_words.items():
                texts = [text for text in texts if known.issuperset(pattern.findall(text))]
        texts = list(filter(is_balanced, texts))
        if not self.request.novel:
            return texts
        share = 1 if self.kind.name == LIST else _COPIED_SHARE
        return list(compress(texts, ~self._copies.are_in(texts, self.max_overlap, share)))

    @cached_property
    def _has_capitals(self) -> bool:
        return 2 * sum(entry[0].islower() for entry in self.entries) < len(self.entries)

    @cached_property
    def _small_words(self) -> dict[re.Pattern[str], set[str]]:
        """A list's words with no capital, such as "upon", if it has few; and those that come last.

        A new one reads as a slip, and so does a new last one, as in "Bexley and".
        """
        request = self.request
        typed = request.prefix, request.suffix, request.contains, request.pattern or ""
        text = "\n".join([*self.entries, *typed])
        words = {pattern: set(pattern.findall(text)) for pattern in (_SMALL_WORD, _LAST_SMALL_WORD)}
        return words if 0 < 10 * len(words[_SMALL_WORD]) < len(self.entries) else {}

    @cached_property
    def _copies(self) -> Copies:
        runs_on = self.kind.name == PROSE and not self.kind.is_spaced
        source = ("" if runs_on else "\n").join(self.entries)
        return Copies(source, in_words=self.kind.unit == "word")

    def _trained(self, order: int, *, is_bridged: bool) -> BackoffModel:
        more = bridges(self.request.prefix, self.entries, self.preparation) if is_bridged else []

        def batches() -> Iterator[Batch]:
            for texts, weight, _ in [*self.passages, Passage(more)]:
                for batch in batches_of(texts):
                    weights = None if weight == 1 else np.full(batch.size, weight, np.int64)
                    yield replace(batch, weights=weights)

        by_line = replace(self.preparation, split_into="lines")
        table = count_all([], [Parsed("the corpus", batches)], by_line, order, self.resources)
        return estimate(table, Additive(0), self.resources, is_open=False)
