"""The explorer's corpus, and the counts, models and losses that are made from it."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import tallygram as tg
from tallygram.api.inputs import preparation_from
from tallygram.records.batches import batches_of
from tallygram.text.preparation import Preparation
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
        self.held_out = {
            part: _sequences(preparation, self.parts[part]) for part in ("valid", "test")
        }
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

    def unknown(self, tokens: Iterable[str]) -> list[str]:
        """Return those of the tokens that the training part lacks, each once."""
        return [token for token in dict.fromkeys(tokens) if token not in self._known]


def _sequences(preparation: Preparation, lines: Sequence[str]) -> list[str]:
    texts = (preparation.sequences(batch).text for batch in batches_of(lines))
    return [
        kept for text in texts for line in text.split("\n") if (kept := preparation.strip(line))
    ]
