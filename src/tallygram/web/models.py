"""The explorer's corpus, and the counts, models and losses that are made from it."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import tallygram as tg
from tallygram.api.inputs import preparation_from
from tallygram.records.batches import batches_of
from tallygram.text.preparation import Preparation
from tallygram.text.vocabulary import Label
from tallygram.web.requests import MOST_ORDER, Json, Settings


class Models:
    """A corpus in three parts: training, validation and test. The last two may be empty.

    `counts(order)`, `model(settings)` and `losses(settings)` keep their recent results.
    """

    def __init__(
        self, train: Sequence[str], valid: Sequence[str], test: Sequence[str], **preparing: Any
    ) -> None:
        self.parts = {"train": train, "valid": valid, "test": test}
        self._preparing = preparing
        self.counts = functools.cache(self._count)
        self.model = functools.lru_cache(4)(self._train)
        self.losses = functools.lru_cache(1024)(self._losses)
        self.pairs = self.counts(2)
        self._known = set(self.pairs.vocabulary)
        preparation = preparation_from(preparing, Preparation())

        def sequences(lines: Sequence[str]) -> list[str]:
            text = "".join(preparation.sequences(batch).text for batch in batches_of(lines))
            return list(filter(None, map(preparation.strip, text.split("\n"))))

        self.held_out = {"valid": sequences(valid), "test": sequences(test)}
        """The sequences of those two parts. With `--split sentences`, a line may hold several."""

    def _count(self, order: int) -> "tg.Counts":
        # The page opens on pairs. The other orders share the arrays of the highest.
        corpus = self.parts["train"] if order in (2, MOST_ORDER) else self.counts(MOST_ORDER)
        return tg.count(corpus, order=order, **self._preparing)

    def _train(self, settings: Settings) -> "tg.Model":
        order, smoothing, alpha = settings
        return tg.train(self.counts(order), smoothing=smoothing, alpha=alpha)

    def _losses(self, settings: Settings) -> Json:
        # A curve has many points, and their models must not push out the one in use.
        model = self._train(settings)
        return {part: self.loss(model, part) for part in ("train", "valid")}

    def loss(self, model: "tg.Model", part: str) -> Json | None:
        """Leave unknown tokens out, as `tune` does, so that closed and open models compare."""
        if not self.parts[part]:
            return None
        result = model.evaluate(self.parts[part])
        is_open = model.info().open_vocabulary
        return {
            "loss": result.loss_known,
            "uniform": result.uniform_loss,
            "unknown": result.unknown,
            "impossible": result.impossible - (0 if is_open else result.unknown),
        }

    def sharing(self, model: "tg.Model", rows: list[Label], columns: list[Label]) -> Json:
        """Give the terms from which Kneser-Ney or Witten-Bell makes a table of pairs.

        Each row has a count to share out. Each column gets its probability with no context.
        """
        # Witten-Bell has no discounts: it shares out 1 for each token that was seen in the row.
        discounts = model.info().settings.get("discounts", [[1, 1, 1]])[-1]
        small, preceding = self._kinds_of_pair
        rows = [tg.START, *rows[1:]]
        return {
            "discounts": discounts,
            "shared": np.array([[small[row, n] for n in (1, 2, 3)] for row in rows]) @ discounts,
            "shares": [math.exp(model.advance(model.empty_state(), to)[0]) for to in columns],
            "preceding": [preceding[token] for token in columns],
        }

    @functools.cached_property
    def _kinds_of_pair(self) -> tuple[Counter[tuple[Label, int]], Counter[Label]]:
        """Count the distinct pairs: by first token and count (3 for more), and by second token."""
        pairs = list(self.pairs.items(2))
        small = Counter((pair[0], min(count, 3)) for pair, count in pairs)
        return small, Counter(pair[1] for pair, _ in pairs)

    def unknown(self, tokens: Iterable[str]) -> list[str]:
        """Return those of the tokens that the training part lacks, each once."""
        return [token for token in dict.fromkeys(tokens) if token not in self._known]
