"""What every group of `Model`'s methods shares."""

from collections.abc import Mapping
from typing import Any

from tallygram.backoff.protocol import LanguageModel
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

    def _scorer(self, options: Mapping[str, Any]) -> Scorer:
        return Scorer(self._model, thread_count(options.get("threads")), options.get("scheduler"))
