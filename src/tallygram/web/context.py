"""What follows a context: the model's probabilities, beside the counts that they come from."""

import tallygram as tg
from tallygram.api.views import BOUNDARY, TABLE_SIZE, token_label
from tallygram.text.vocabulary import Label
from tallygram.web.models import Models
from tallygram.web.requests import Json, Settings


def what_follows(models: Models, settings: Settings, text: str) -> Json:
    """Give the likeliest tokens after `text`, the sequence so far.

    Each has its count after the context that the model sees, and after each shorter one. At order
    5, "ma" has the columns `. m a`, `m a` and `a`. A row of 0/0 has no probabilities.
    """
    model, counts = models.model(settings), models.counts(settings.order)
    if models.unknown([BOUNDARY]):  # The page writes the start as a full stop, so users may too.
        text = text.removeprefix(BOUNDARY)
    tokens = model.tokenize(text)
    history: tuple[Label, ...] = (tg.START, *tokens)
    seen = history[max(len(history) - settings.order + 1, 0) :]
    contexts = [seen[start:] for start in range(len(seen) or 1)]
    columns = [
        {
            ngram[-1]: count
            for ngram, count in counts.most_common(order=len(context) + 1, after=context)
        }
        for context in contexts
    ]
    try:
        prediction = model.predict(text)
    except tg.DataError as error:
        if error.code != "no_distribution":
            raise
        prediction = None
    probabilities = dict(prediction.top(TABLE_SIZE)) if prediction else {}
    for column in columns:
        for token in list(column)[:TABLE_SIZE]:
            probabilities[token] = prediction[token] if prediction else 0
    rows = {t: [p, *(column.get(t, 0) for column in columns)] for t, p in probabilities.items()}
    shown = sorted(rows, key=rows.__getitem__, reverse=True)[:TABLE_SIZE]
    totals = [1 if prediction else 0, *(sum(column.values()) for column in columns)]
    others = [
        round(max(total - sum(rows[token][i] for token in shown), 0), 9)
        for i, total in enumerate(totals)
    ]
    return {
        "contexts": [[token_label(token) for token in context] for context in contexts],
        "rows": [[token_label(token), rows[token]] for token in shown],
        "others": others,
        "totals": totals,
        "unknown": models.unknown(tokens),
        "order": settings.order,
    }
