"""What every group of `Model`'s methods shares."""

import os
from collections.abc import Mapping
from typing import Any

from tallygram.backoff.protocol import LanguageModel
from tallygram.jobs.scoring.framing import Framing
from tallygram.jobs.scoring.scorer import Scorer
from tallygram.jobs.scoring.unknown import ContextCheck
from tallygram.runtime.errors import UsageError
from tallygram.runtime.threads import thread_count


class ModelBase:
    """Holds the engine's model, which may be of any kind."""

    def __init__(self, model: LanguageModel) -> None:
        if not isinstance(model, LanguageModel):
            raise UsageError("make a model with tg.train or tg.load")
        self._model = model
        self._context_check = ContextCheck(model)

    def _scorer(self, options: Mapping[str, Any], start: bool = True, end: bool = True) -> Scorer:
        threads = thread_count(options.get("threads"))
        return Scorer(self._model, threads, options.get("scheduler"), Framing(start, end))


def model_of(given: object) -> ModelBase:
    """Return a model that was given as itself or as its path."""
    if isinstance(given, str | os.PathLike):
        from tallygram.api.model import load

        return load(given)
    if not isinstance(given, ModelBase):
        raise UsageError(f"give a model or its path, not {type(given).__name__}")
    return given
