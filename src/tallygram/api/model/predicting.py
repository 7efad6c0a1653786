"""The methods of `Model` that ask what comes next."""

import contextlib
from collections.abc import Iterable, Sequence

import numpy as np

from tallygram.api.labels import Prediction, table_ids
from tallygram.api.model.base import ModelBase
from tallygram.backoff import predict
from tallygram.backoff.matrix import check_matrix, probability_matrix
from tallygram.jobs.complete.completions import Completion, complete
from tallygram.runtime.arrays import F32, F64
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.limits import shown
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import thread_count
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.text.vocabulary import Label, Special


class Predicting(ModelBase):
    """Give the probabilities of the next token."""

    def predict(self, context: str = "") -> Prediction:
        """Return the probability of each token after `context`, the sequence so far."""
        model, ids = self._model, predict.context_ids(self._model, context)
        if UNKNOWN in ids.tolist():
            self._context_check.warn_if_unknown(context, "the context")
        return Prediction(model, predict.distribution(model, ids))

    def complete(
        self, text: str, n: int = 5, *, tokens: int | None = None, after: str = ""
    ) -> list[Completion]:
        """Return the `n` likeliest ways to continue `text`, likeliest first. The search is exact.

        In a word or subword model, a last word with no space after it is finished first:
        `I have no dou` gives `I have no doubt`.

        Args:
            text: The sequence so far.
            n: How many. There are fewer only if fewer are possible.
            tokens: How many tokens to add, unless the sequence ends first. By default, one word, or
                in a character model all up to the end of the sequence.
            after: Rank what fits a blank between `text` and this text.
        """
        return complete(self._model, text, n, tokens, after)

    def next_log_probs(self, contexts: Iterable[str], *, threads: int | None = None) -> F32:
        """Return a row of log probabilities for each context, in the order of `vocabulary`."""
        if isinstance(contexts, str) or not isinstance(contexts, Iterable):
            raise UsageError("give a list of contexts; for one, use predict")
        histories = [predict.context_ids(self._model, context) for context in contexts]
        return predict.log_distributions(self._model, histories, thread_count(threads))

    def matrix(self, tokens: Sequence[Label] | None = None) -> F64:
        """Return P, where P[i, j] is the probability of token j after token i, for order 2.

        Rows and columns follow `vocabulary`, or `tokens` for a part of the table. As a row,
        `tg.END` is the start.
        """
        model = self._model
        ids = table_ids(model.vocabulary, tokens, is_open=model.is_open)
        table = probability_matrix(model, ids)
        if tokens is None:
            check_matrix(table)
        return table

    def opening_matrix(self, tokens: Sequence[Label]) -> F64:
        """Return P, where P[i, j] is the probability of token j in a sequence that begins with i.

        Token j is the second of the sequence, or the first in the row of `tg.END`. Unlike `matrix`,
        this works at any order. A row of 0/0, for which the model has no distribution, is NaN.
        """
        ids = table_ids(self._model.vocabulary, tokens, is_open=self._model.is_open)
        rows = np.full((len(ids), len(ids)), np.nan)
        for row, token in zip(rows, ids, strict=True):
            history = np.array([START] if token == END else [START, token], np.int32)
            with contextlib.suppress(DataError):
                row[:] = predict.distribution(self._model, history)[ids]
        return rows

    def frequencies(self) -> F64:
        """Estimate the share of each entry of `vocabulary` in the text that the model generates.

        It follows the model for a few steps, which is enough to rank tokens. The figures are rough
        for a model that leaves little to chance, such as one of a few lines with alpha 0.
        """
        from tallygram.adapt.expected_counts import expected_counts
        from tallygram.adapt.normalising import as_draft, normalised
        from tallygram.blend.model import Blend

        ranker = self._model.base if isinstance(self._model, Blend) else self._model
        model, resources = ranker.plain_tables("finding token frequencies"), Resources()
        summed = normalised(model, "the model", resources)
        draft = as_draft(summed, resources)
        if model.order > 1:
            draft = expected_counts(draft, summed.model.backoffs, resources)
        ids = model.vocabulary.find(ranker.vocabulary.spans())  # Unpacking may sort the words.
        counts: F64 = draft.masses[0][ids[ranker.vocabulary.predictable(is_open=model.is_open)]]
        return counts / float(counts.sum())

    def tokenize(self, text: str) -> list[str]:
        """Prepare one line as the model does, and return its tokens, known or not."""
        if not isinstance(text, str):
            raise UsageError(f"give one string, not {type(text).__name__}")
        return self._model.preparation.tokens(text, is_end=True)

    def detokenize(self, tokens: Sequence[Label]) -> str:
        """Join tokens into text. `tg.END`, with which `explain` ends, has no text."""
        texts = []
        for token in tokens:
            if isinstance(token, str):
                texts.append(token)
            elif token is not Special.END:
                raise UsageError(f"{shown(token)} has no text; give each token as a string")
        return self._model.preparation.join(texts)
