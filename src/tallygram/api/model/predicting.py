"""The methods of `Model` that go a token at a time: predicting, sampling and stepping."""

import contextlib
import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np

from tallygram.api.labels import Prediction, table_ids
from tallygram.api.model.base import ModelBase
from tallygram.api.options import SamplingOptions, with_options
from tallygram.backoff import predict
from tallygram.backoff.matrix import check_matrix, probability_matrix
from tallygram.runtime.arrays import F32, F64, I32
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.limits import shown, whole_number
from tallygram.runtime.resources import Resources, thread_count
from tallygram.scoring.scored import score_batch
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.text.vocabulary import Label, Special

if TYPE_CHECKING:
    from tallygram.predicting.completions import Completion
    from tallygram.sampling.repeated import Samplers
    from tallygram.sampling.samples import Samples

State: TypeAlias = tuple[int, Hashable]
"""A model's random mark, and the engine's state. It is a tuple, as a class would be slower."""


class Predicting(ModelBase):
    """Predict the next token, draw sequences, or score a sequence as it grows."""

    def predict(self, context: str = "") -> Prediction:
        """Return the probability of each token after `context`, the sequence so far."""
        model, ids = self._model, predict.context_ids(self._model, context)
        if UNKNOWN in ids.tolist():
            self._context_check.warn_if_unknown(context, "the context")
        return Prediction(model, predict.distribution(model, ids))

    def complete(
        self, text: str, n: int = 5, *, tokens: int | None = None, after: str = ""
    ) -> "list[Completion]":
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
        from tallygram.predicting.completions import complete

        return complete(self._model, text, n, tokens, after)

    def choose(self, positions: Iterable[Iterable[str]], n: int = 5) -> "list[Completion]":
        """Return the `n` likeliest texts that have one alternative from each position.

        `[["i"], ["want", "wont"], ["to", "too"]]` gives `i want to` first. An alternative may be
        several tokens, or empty. For characters, a string such as `"我握"` lists the alternatives.
        The search is exact, but a blend ranks only the `n` + 1,000 best of its plain model.
        """
        from tallygram.predicting.completions import choose

        plain: Any = getattr(self._model, "base", self._model)  # Only a blend has one.
        return choose(plain, positions, n, lambda x: score_batch(self._model, x).records.log_prob)

    def next_log_probs(
        self,
        contexts: Iterable[str | Sequence[int] | State],
        *,
        columns: str = "vocabulary",
        threads: int | None = None,
    ) -> F32:
        """Return a row of log probabilities for each context.

        Args:
            contexts: Each is the sequence so far: a string, a state from `advance` or, in a subword
                model, the tokenizer's ids.
            columns: `vocabulary` for the order of that. With `tokenizer`, column i is the token
                with id i, and one more column is the end. Each token that the model lacks then has
                the whole probability of the unknown class.
            threads: Threads to use. By default, one for each core.
        """
        if isinstance(contexts, str) or not isinstance(contexts, Iterable):
            raise UsageError("give a list of contexts; for one, use predict")
        model = self._model
        if columns == "vocabulary":
            ids = model.vocabulary.predictable(is_open=model.is_open)
        elif columns == "tokenizer":
            ids = np.append(self._by_tokenizer_id, np.int32(END))
        else:
            raise UsageError(f"columns must be vocabulary or tokenizer, not {shown(columns)}")
        histories = [self._history(context) for context in contexts]
        return predict.log_distributions(model, histories, ids, thread_count(threads))

    def _history(self, context: Any) -> I32:
        """Return the model's own ids for a string, a state or a tokenizer's ids."""
        if isinstance(context, str) or not isinstance(context, Iterable):
            return predict.context_ids(self._model, context)
        if isinstance(context, tuple) and len(context) == 2 and isinstance(context[1], bytes):
            if context[0] != self._mark:
                raise foreign_state("start() or empty_state()")
            return np.frombuffer(context[1], np.int32)
        known = self._by_tokenizer_id
        checked = [whole_number("a token's id", number, 0, len(known) - 1) for number in context]
        return np.append(np.int32(START), known[checked])

    @functools.cached_property
    def _by_tokenizer_id(self) -> I32:
        """The model's own id for each id of its tokenizer."""
        from tallygram.text.subwords import subwords

        if (definition := self._model.preparation.tokenizer) is None:
            raise UsageError(
                "this model has no tokenizer, and so no ids; give each context as a string or a "
                f"state, or train with {OPTION.tokenizer}"
            )
        return self._model.vocabulary.ids(subwords(definition).tokens)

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
        from tallygram.backoff.normalising import as_draft, normalised
        from tallygram.blend.model import Blend
        from tallygram.pruning import expected_counts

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

    @with_options
    def sample(
        self,
        n: int = 10,
        *,
        seed: "int | np.random.Generator | None" = None,
        **options: Unpack[SamplingOptions],
    ) -> "Samples":
        """Draw `n` sequences from the model, conditioned exactly on any rules, such as `suffix`.

        If fewer than `n` exist, this raises NotEnoughSamplesError, whose `samples` holds them.

        Args:
            n: How many samples to draw.
            seed: An integer or a NumPy generator. One seed repeats a draw within a release.
        """
        return self._samplers.draw(n, options, seed)

    @functools.cached_property
    def _samplers(self) -> "Samplers":
        from tallygram.sampling.repeated import Samplers

        check = self._context_check
        return Samplers(self._model, lambda prefix: check.warn_if_unknown(prefix, "the prefix"))

    def start(self) -> State:
        """Return the state at the start of a sequence. States are immutable and hashable."""
        return self._mark, self._model.step(b"", START)[2]

    def empty_state(self) -> State:
        """Return the state with no context, from which to score a fragment."""
        return self._mark, b""

    def advance(self, state: State, token: Label) -> tuple[float, State]:
        """Return the log probability of one token, which may be `tg.END`, and the state after it.

            state = model.start()
            for token in ["e", "m", "m", "a", tg.END]:
                log_prob, state = model.advance(state, token)

        Histories that the model cannot tell apart give equal states, so a decoder can merge them.
        """
        try:
            mark, context = state
            number = self._ids[token]
        except (TypeError, ValueError):
            raise _misuse(token) from None
        if mark != self._mark:
            raise _misuse(token)
        if number == UNKNOWN:
            self._require_one(token)
        log_prob, _, context = self._model.step(context, number)
        return log_prob, (mark, context)

    def __contains__(self, token: object) -> bool:
        if token is Special.UNKNOWN:
            return self._model.is_open
        return (
            isinstance(token, Label) and token is not Special.START and self._ids[token] != UNKNOWN
        )

    def _require_one(self, token: Label) -> None:
        """Refuse what would be scored as one unknown token, but cannot be meant as one."""
        unit = self._model.preparation.unit
        if token == "</s>" and unit != "subword":
            raise UsageError("to end a sequence, advance by tg.END, not by '</s>'")
        if isinstance(token, str) and (len(token) > 1 if unit == "char" else " " in token):
            raise UsageError(
                f"{shown(token)} is not one token of a {unit} model; "
                "advance by each of model.tokenize(text) in turn"
            )


def foreign_state(beginnings: str) -> UsageError:
    """Refuse a state that lacks the model's mark."""
    return UsageError(f"the state did not come from this model; begin with its {beginnings}")


def _misuse(token: object) -> UsageError:
    if not isinstance(token, Label) or token is Special.START:
        return UsageError(f"give a token as a string or tg.END, not {shown(token)}")
    return foreign_state("start() or empty_state()")


def replay(
    model: ModelBase, sample: "Samples", prefix: str
) -> tuple[list[str], Iterator[tuple[Label, Prediction]]]:
    """Return the tokens of the prefix, and each token that was drawn with the choices before it.

    `sample` is a slice of one sample, such as `samples[2:3]`. Unlike a Sample, that keeps its ids.
    """
    from tallygram.sampling.samples import stem_of

    engine, stem = model._model, stem_of(model._model, prefix)
    history = predict.context_ids(engine, stem)
    (drawn,) = sample._ids or [predict.context_ids(engine, sample.texts[0])[len(history) :]]
    ids = np.array([*history, *drawn, *[END] * (not sample.truncated[0])], np.int32)
    return engine.preparation.tokens(stem), (
        (engine.vocabulary.label(token), Prediction(engine, predict.distribution(engine, ids[:i])))
        for i, token in enumerate(ids[len(history) :].tolist(), len(history))
    )
