"""Read the Greek capital Σ that ends a context: it is ς if its word ends there, and σ if not."""

from tallygram.backoff.protocol import LanguageModel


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
