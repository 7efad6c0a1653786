"""The explorer's answers, as JSON values. The page only lays them out."""

import functools
import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tallygram as tg
from tallygram.api.views import TABLE_SIZE, most_frequent, token_label
from tallygram.runtime.arrays import F64
from tallygram.runtime.errors import DataError, LimitError, TallygramError, UsageError
from tallygram.runtime.files import display_name
from tallygram.runtime.limits import whole_number
from tallygram.text.vocabulary import Label

MOST_ORDER = 8
MOST_SAMPLES = 100
MOST_TOKENS = 200
"""The most tokens in one sample."""
MOST_TEXT = 1000
"""The most characters in any one text box."""
_FEWEST_TO_SPLIT = 10  # With fewer different training lines, no text is held out.
_CHOICES = 7  # How many of the likeliest tokens are shown at each step of a draw.
_TEXT_RULES = "prefix", "suffix", "contains", "pattern"
_NUMBER_RULES = "min_length", "max_length", "temperature", "top_p"
_SWITCHES = "unique", "novel"

Json = dict[str, Any]
Request = Mapping[str, Any]


class _Settings(NamedTuple):
    order: int
    smoothing: str
    alpha: float | None

    @staticmethod
    def of(request: Request) -> "_Settings":
        order = whole_number("order", request.get("order"), 1, MOST_ORDER)
        smoothing = _text(request, "smoothing")
        alpha = _number(request, "alpha") if smoothing == tg.Additive.name else None
        return _Settings(order, smoothing, alpha)


class Explorer:
    """A corpus in three parts: training, validation and test. The last two may be empty."""

    def __init__(
        self,
        name: str,
        train: Sequence[str],
        valid: Sequence[str],
        test: Sequence[str],
        **preparing: Any,
    ) -> None:
        self._name, self._parts = name, {"train": train, "valid": valid, "test": test}
        self._counts = functools.lru_cache(3)(lambda n: tg.count(train, order=n, **preparing))
        self._model = functools.lru_cache(4)(self._train)
        pairs = self._counts(2)
        self._tokens = most_frequent(pairs.vocabulary, pairs.totals(), TABLE_SIZE)

    @staticmethod
    def of(
        corpus: Sequence[Path], *, seed: int, preparing: Request, reading: Request
    ) -> "Explorer":
        """Split files as `tune` does. A corpus too small for that is all counted."""
        name = ", ".join(display_name(path.name) for path in corpus)
        name = name.encode(errors="replace").decode()  # A file's name need not be Unicode.
        train, valid, test = tg.split(corpus, seed=seed, **preparing, **reading)
        if not (valid and test and len(set(train)) >= _FEWEST_TO_SPLIT):
            train, valid, test = train + valid + test, [], []
        if not train:
            raise DataError(
                f"{name} has no text to count: it is empty, or every line is blank", code="no_text"
            )
        return Explorer(name, train, valid, test, **preparing)

    def warm_up(self) -> None:
        """Load the kernels that the page needs first, so that it opens with its figures."""
        request = {"order": 2, "smoothing": tg.Additive.name, "alpha": 1, "seed": 0}
        self.fit(request)
        self.steps(request)

    def _train(self, settings: _Settings) -> "tg.Model":
        order, smoothing, alpha = settings
        return tg.train(self._counts(order), smoothing=smoothing, alpha=alpha)

    def corpus(self, _: Request) -> Json:
        """Describe the corpus, and give the part of the table that no setting changes."""
        pairs = self._counts(2)
        counts = pairs.matrix(self._tokens)
        totals = pairs.totals()[[pairs.vocabulary.index(token) for token in self._tokens]]
        most = int(counts.max(initial=1))
        return {
            "name": self._name,
            "unit": pairs.unit,
            "sizes": {part: len(lines) for part, lines in self._parts.items()},
            "example": textwrap.wrap(self._parts["train"][0].strip()[:200], 40)[0],
            "vocabulary": len(pairs.vocabulary),
            # Adding 1 to each of thousands of tokens would drown the counts in noise.
            "alpha": 10.0 ** -max(math.ceil(math.log10(len(pairs.vocabulary) / 50)), 0),
            "most_order": MOST_ORDER,
            "tokens": [token_label(token) for token in self._tokens],
            "counts": counts,
            "totals": totals,
            "others": totals - counts.sum(axis=1),
            "frequencies": self._model(_Settings(2, tg.Additive.name, 0)).matrix(self._tokens),
            "shades": (np.log1p(counts) / math.log1p(most)).round(3),
            "scale": [1, most],
        }

    def fit(self, request: Request) -> Json:
        """Give the training and validation losses, and the table of pairs under this smoother."""
        settings = _Settings.of(request)
        pairs = self._model(settings._replace(order=2))
        probabilities = pairs.matrix(self._tokens)
        decades = 4 if len(self._tokens) > 10 else 2  # Between the palest cell and the darkest.
        return {
            "train": self._loss(settings, "train"),
            "valid": self._loss(settings, "valid"),
            "vocabulary_size": pairs.info().vocabulary_size,
            "probabilities": probabilities,
            "shades": _shades(probabilities, decades),
            "scale": [10.0**-decades, 1],
        }

    def test(self, request: Request) -> Json:
        """Give the test loss. No other answer reads the test part."""
        return {"test": self._loss(_Settings.of(request), "test")}

    def _loss(self, settings: _Settings, part: str) -> Json | None:
        """Leave unknown tokens out, as `tune` does, so that closed and open models compare."""
        if not self._parts[part]:
            return None
        result = self._model(settings).evaluate(self._parts[part])
        is_open = self._model(settings).info().open_vocabulary
        return {
            "loss": result.loss_known,
            "uniform": result.uniform_loss,
            "unknown": result.unknown,
            "impossible": result.impossible - (0 if is_open else result.unknown),
        }

    def sample(self, request: Request) -> Json:
        """Draw under the rules. If too few exist, give those that do."""
        n = whole_number("the number of samples", request.get("n"), 1, MOST_SAMPLES)
        rules: Json = {
            **{rule: _text(request, rule) for rule in _TEXT_RULES if request.get(rule)},
            **{r: _number(request, r) for r in _NUMBER_RULES if request.get(r) is not None},
            **{rule: request.get(rule) is True for rule in _SWITCHES},
        }
        try:
            samples, why = self._draw(request, n, **rules), {"error": None}
        except tg.NotEnoughSamplesError as error:
            samples, why = error.samples, error_json(error)
        return {
            "samples": [_marked(sample) for sample in samples],
            "shortfall": why.pop("error"),
            **why,
        }

    def steps(self, request: Request) -> Json:
        """Draw one sample, and give the choices that the model had at each of its tokens."""
        model, (sample,) = self._model(_Settings.of(request)), self._draw(request, 1)
        tokens = model.tokenize(sample.text)
        draws: list[Label] = [*tokens] if sample.truncated else [*tokens, tg.END]
        steps = []
        for index, drawn in enumerate(draws):
            prediction = model.predict(model.detokenize(tokens[:index]))
            choices = {token: p for token, p in prediction.top(_CHOICES) if p > 0}
            choices[drawn] = prediction.get(drawn, 0.0)
            steps.append(
                {
                    "token": token_label(drawn),
                    "choices": [
                        [token_label(token), p, token == drawn] for token, p in choices.items()
                    ],
                    "others": round(max(1 - sum(choices.values()), 0), 9),
                }
            )
        return {**_marked(sample), "steps": steps, "order": model.order}

    def _draw(self, request: Request, n: int, **rules: Any) -> "tg.Samples":
        seed = whole_number("the seed", request.get("seed"), 0)
        model = self._model(_Settings.of(request))
        return model.sample(n, seed=seed, truncate_at=MOST_TOKENS, **rules)

    def score(self, request: Request) -> Json:
        """Give each token's loss, and a shade from 0 to 1. The uniform model's loss gets 0.5."""
        model, text = self._model(_Settings.of(request)), _text(request, "text")
        if not text.strip():
            return {"tokens": []}
        result = model.evaluate([text])
        scale = 2 * result.uniform_loss or 1
        tokens = [
            {
                **score._asdict(),
                "token": token_label(score.token),
                "shade": min(score.loss / scale, 1),
            }
            for score in model.explain(text)
        ]
        return {"tokens": tokens, "loss": result.loss, "uniform": result.uniform_loss}


def error_json(error: TallygramError) -> Json:
    """Return an error's message, with the code and fields from which the page can reword it."""
    fields = {name: value for name, value in error.fields.items() if name != "samples"}
    return {"error": str(error), "code": error.code, "fields": fields, "options": error.options}


def _shades(probabilities: F64, decades: int) -> F64:
    """Place probabilities from 0 to 1 on a log scale, where smoothing can be seen."""
    return (1 + np.log10(np.maximum(probabilities, 10.0**-decades)) / decades).round(3)


def _marked(sample: "tg.Sample") -> Json:
    mark = "truncated" if sample.truncated else "seen" if sample.seen else "new"
    return {"text": sample.text, "mark": mark}


def _text(request: Request, key: str) -> str:
    value = request.get(key)
    if not isinstance(value, str):
        raise UsageError(f"{key} must be text", code="not_text", name=key)
    if len(value) > MOST_TEXT:
        raise LimitError(
            f"{key} is over {MOST_TEXT:,} characters long; shorten it",
            code="too_long",
            name=key,
            most=MOST_TEXT,
        )
    return value


def _number(request: Request, key: str) -> float:
    value = request.get(key)
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise UsageError(f"{key} must be a number", code="not_number", name=key)
    return value
