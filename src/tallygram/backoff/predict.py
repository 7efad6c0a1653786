"""The distribution of the next token."""

import math
from collections.abc import Sequence

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.runtime.arrays import F32, F64, I32, spans
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.threads import each


def settle_sigma(model: LanguageModel, context: str) -> str:
    """Choose the lower case of a Σ that ends `context`, by which the model matches further back.

    "ΟΔΟΣ" may be the whole word "οδος" or the start of "οδοσ…". A tie leaves the context as it is.
    """
    preparation = model.preparation
    if not (preparation.lowers and preparation.unit != "word" and context.endswith("Σ")):
        return context

    def matched(text: str) -> int:
        ids = model.vocabulary.find(preparation.begin(text))
        return int(model.score_ids(ids).matched[-1])

    return max(context, context[:-1] + "ς", key=matched)


def context_ids(model: LanguageModel, context: str) -> I32:
    """Return the ids of the beginning of a sequence: "em" gives those of START, `e` and `m`."""
    if not isinstance(context, str):
        raise UsageError(f"give a context as one string, not {type(context).__name__}")
    return model.vocabulary.find(model.preparation.begin(settle_sigma(model, context)))


def distribution(model: LanguageModel, history: I32, out: F64 | None = None) -> F64:
    """Return the probability of every id after `history`, summing to 1 in float64."""
    probs = model.next_probs(history, out)
    total = np.add.reduce(probs)  # As `probs.sum()`, without its Python wrapper.
    if not 0 < total < math.inf:
        raise no_distribution(model, history.tolist())
    probs *= 1 / total
    return probs


def log_distributions(
    model: LanguageModel, histories: Sequence[I32], ids: I32, threads: int
) -> F32:
    """Return the log of `distribution`, with a row for each history and a column for each id."""
    rows, columns = np.empty((len(histories), len(ids)), np.float32), ids.astype(np.intp)

    def fill(part: slice) -> None:
        probs = np.empty(len(model.vocabulary))
        with np.errstate(divide="ignore"):
            for history, row in zip(histories[part], rows[part], strict=True):
                np.log(distribution(model, history, probs), out=probs)
                probs.astype(np.float32).take(columns, out=row, mode="wrap")  # No bounds check.

    each(fill, spans(len(histories), (1 << 21) // len(ids) + 1), threads)
    return rows


def no_distribution(model: LanguageModel, history: Sequence[int]) -> DataError:
    """Explain that nothing can follow `history`."""
    shown = model.vocabulary.phrase(history[max(len(history) - model.order + 1, 0) :])
    return DataError(
        f"the model never saw the context {shown!r} and keeps no probability for unseen ones, so "
        f"its row is 0/0; train with {OPTION.alpha} above 0, or give another context",
        code="no_distribution",
        context=shown,
    )
