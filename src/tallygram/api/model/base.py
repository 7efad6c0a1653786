"""What every group of `Model`'s methods shares."""

import os
from collections.abc import Mapping
from typing import Any

from tallygram.backoff.model import LanguageModel, LineScorer, no_line_scorer
from tallygram.runtime.errors import UsageError
from tallygram.runtime.limits import shown
from tallygram.runtime.resources import LookupBudget, thread_count
from tallygram.scoring.scored import Framing
from tallygram.scoring.scorer import Scorer
from tallygram.scoring.unknown import ContextCheck
from tallygram.text.spans import END, UNKNOWN
from tallygram.text.vocabulary import Special

_REMEMBERED = 1 << 18  # Tokens. A decoder asks about endlessly many that are unknown.
_LONGEST_REMEMBERED = 100
_NGRAMS_PER_SLOW_LINE = 10_000_000


class ModelBase:
    """Holds the engine's model, which may be of any kind."""

    def __init__(self, model: LanguageModel) -> None:
        if not isinstance(model, LanguageModel):
            raise UsageError("make a model with tg.train or tg.load")
        self._model = model
        self._score_line: LineScorer = no_line_scorer
        # Kernels trust the ids in a state, so a model must know its own states.
        self._mark = int.from_bytes(os.urandom(8))
        self._ids = TokenIds(model, {Special.END: END, Special.UNKNOWN: UNKNOWN})
        self._context_check = ContextCheck(model)
        # The one-line kernel needs the indexes, so a huge model scores a few lines without it.
        self._lines_without_index = LookupBudget(sum(model.sizes) // _NGRAMS_PER_SLOW_LINE)

    def _scorer(self, options: Mapping[str, Any], start: bool = True, end: bool = True) -> Scorer:
        threads = thread_count(options.get("threads"))
        return Scorer(threads, options.get("scheduler"), self._model, Framing(start, end))


class TokenIds(dict[object, int]):
    """The id of any token, remembered from its first use: `ids["the"]`.

    A token that the model does not know as it stands is tried again as its preparation would
    leave it, so a lower-cased model knows `The`.
    """

    __slots__ = "_fixed", "_keeps_ascii", "_model"

    def __init__(self, model: LanguageModel, fixed: dict[object, int]) -> None:
        super().__init__(fixed)
        self._model, self._fixed = model, fixed
        self._keeps_ascii = not model.preparation.lowers

    def __missing__(self, token: object) -> int:
        found = self._find(token)
        if len(self) >= _REMEMBERED:
            self.clear()
        if not isinstance(token, str | bytes) or len(token) <= _LONGEST_REMEMBERED:
            self[token] = found
        return found

    def _find(self, token: object) -> int:
        if token in self._fixed:
            return self._fixed[token]
        find = self._model.vocabulary.find_one
        if isinstance(token, bytes):
            return find(token)
        if not isinstance(token, str):
            raise UsageError(f"give a token as a string, not {shown(token)}")
        found = find(token.encode(errors="surrogatepass"))
        if found != UNKNOWN or (self._keeps_ascii and token.isascii()):
            return found
        preparation = self._model.preparation
        if preparation.unit == "subword":
            return found
        return find(preparation.normalise(token).encode(errors="surrogatepass"))
