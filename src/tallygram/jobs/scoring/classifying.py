"""Find the likeliest of several models for each record."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tallygram.backoff.protocol import LanguageModel
from tallygram.jobs.scoring.reports import Report
from tallygram.jobs.scoring.scored import Scored, score_batch
from tallygram.jobs.scoring.tables import Columns
from tallygram.records.pieces import Piece, tabulated
from tallygram.runtime.layout import escaped, json_line, plain


def classified(first: Scored, models: Mapping[Any, LanguageModel]) -> Columns:
    """Given a batch that the first model has scored, return each record's label and its posterior.

    Spelled probabilities are of the text itself, so they can be compared whatever the models'
    vocabularies and units. Each model is equally likely beforehand. A record with no tokens, or
    that no model can give, has the label None and the probability NaN.
    """
    _, *others = models.values()
    scored = [first, *(score_batch(model, first.batch) for model in others)]
    log_probs = np.stack([each.log_probs_spelled() for each in scored])
    best = np.where(first.blank, -np.inf, log_probs.max(axis=0))
    has_label = best > -np.inf
    probabilities = np.full(len(best), np.nan)
    probabilities[has_label] = 1 / np.exp(log_probs[:, has_label] - best[has_label]).sum(axis=0)
    labels, choices = [*models, None], np.where(has_label, log_probs.argmax(axis=0), len(models))
    return {
        "text": first.batch.exact_texts(),
        "label": [labels[choice] for choice in choices.tolist()],
        "probability": probabilities,
    }


def classified_piece(first: Scored, models: Mapping[Any, LanguageModel], report: Report) -> Piece:
    """Return the same as part of an output: a table, JSON objects, or rows with tabs between."""
    columns = classified(first, models)
    if report.json:
        rows = zip(*columns.values(), strict=True)
        lines = [json_line(dict(zip(columns, row, strict=True))).decode() for row in rows]
        return Piece("jsonl", lines)
    columns["label"] = ["" if label is None else str(label) for label in columns["label"]]
    if report.table:
        return tabulated(columns, report.table, first.batch)
    rows = zip(*columns.values(), strict=True)
    return Piece("text", [f"{plain(label)}\t{p:.6f}\t{escaped(text)}\n" for text, label, p in rows])
