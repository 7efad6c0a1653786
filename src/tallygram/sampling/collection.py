"""Collect the samples as they are drawn, and drop those whose text is not allowed."""

import functools
from collections.abc import Callable
from itertools import compress

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.backoff.predict import no_distribution
from tallygram.runtime.arrays import I32, I64, Bool
from tallygram.runtime.errors import OPTION, DataError, LimitError
from tallygram.runtime.limits import shown
from tallygram.runtime.progress import Advance
from tallygram.sampling.request import Request
from tallygram.sampling.rules import obey
from tallygram.sampling.samples import (
    STUCK,
    TRUNCATED,
    Samples,
    are_seen,
    ids_to_keep,
    stops_of,
    texts_of,
)

_MOST_REFUSED = 50_000


class Collection:
    """Takes batches, and applies the options that judge texts, not ids, such as `unique`."""

    def __init__(
        self, model: LanguageModel, request: Request, history: I32, advance: Advance
    ) -> None:
        self._model, self._request, self._history, self._advance = model, request, history, advance
        self._texts: list[str] = []
        self._truncated = [np.empty(0, np.bool_)]
        self._ids: list[I32] = []
        self._given: set[str] = set()
        self._refused_in_a_row = 0
        self.offered = False
        """Whether any sample has obeyed the rules, kept or not."""

    @property
    def missing(self) -> int:
        """How many more are wanted."""
        return int(self._request.n) - len(self._texts)

    def add(self, batch: I32) -> Bool:
        """Take samples in order, until there are enough. Tell which were allowed."""
        stops = stops_of(batch)
        how = batch[stops]
        check_not_stuck(self._model, self._history, batch, stops)
        texts = texts_of(self._model, self._request.prefix, batch, stops)
        allowed = obey(self._model.preparation, self._request, texts)
        if allowed.any():
            self.offered, self._refused_in_a_row = True, 0
        else:  # Give up if text after text breaks a rule that its automaton could not see.
            self._refused_in_a_row += len(allowed)
        if self._refused_in_a_row > _MOST_REFUSED:
            raise LimitError(
                f"{_MOST_REFUSED:,} samples in a row broke {OPTION.max_chars} or "
                f"{OPTION.exclude}; loosen them",
                code="too_rare",
            )
        if self._request.novel:
            allowed &= ~are_seen(self._model, texts)
        if self._request.unique:
            given, add = self._given, self._given.add
            allowed &= np.array([not (text in given or add(text)) for text in texts], np.bool_)
        kept = texts if allowed.all() else list(compress(texts, allowed.tolist()))
        del kept[self.missing :]
        self._truncated.append((how == TRUNCATED)[allowed][: len(kept)])
        self._texts += kept
        self._ids += ids_to_keep(self._model, batch, stops, allowed)[: len(kept)]
        self._advance(len(kept))
        return allowed

    def samples(self) -> Samples:
        """Return what was kept."""
        return Samples(
            self._texts, np.concatenate(self._truncated), seen_by(self._model), self._ids
        )


def seen_by(model: LanguageModel) -> Callable[[list[str]], Bool] | None:
    """Return the test for texts that are training sequences, or None if the model cannot know."""
    return None if model.sequence_hashes is None else functools.partial(are_seen, model)


def check_not_stuck(model: LanguageModel, history: I32, batch: I32, stops: I64) -> None:
    """Refuse a batch in which some sample had nothing to draw."""
    for stuck in np.flatnonzero(batch[stops] == STUCK)[:1]:
        drawn = batch[stops[stuck - 1] + 1 if stuck else 0 : stops[stuck]]
        raise dead_end(model, np.concatenate([history, drawn]))


def dead_end(model: LanguageModel, history: I32) -> DataError:
    """Explain why nothing can be drawn after `history`."""
    if not model.next_probs(history).any():
        return no_distribution(model, history.tolist())
    context = model.vocabulary.phrase(history[-model.order :])
    return DataError(
        f"only the unknown class can follow {shown(context)}, and it is never drawn; train with "
        f"smoothing, or give {OPTION.max_length} to draw only what can end",
        code="only_unknown_follows",
        context=context,
    )
