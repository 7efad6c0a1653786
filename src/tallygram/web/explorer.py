"""The explorer's answers, as JSON values. The page only lays them out."""

import functools
import math
import secrets
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

import tallygram as tg
from tallygram.api.labels import BOUNDARY, TABLE_SIZE, most_frequent, token_label
from tallygram.records.reports import as_text
from tallygram.runtime.errors import no_text
from tallygram.runtime.files import display_name
from tallygram.text.vocabulary import Label
from tallygram.web.drawing import Drawing
from tallygram.web.models import Models
from tallygram.web.requests import MOST_ORDER, MOST_PASTED, Json, Request, Settings, text_in

_MOST_PASTES = 8  # A page whose words were forgotten sends them again.
_FEWEST_TO_SPLIT = 10  # With fewer different training lines, no text is held out.
_ALPHAS = 0, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1, 2, 3, 5, 10, 30, 100, 300, 1000
"""The stops of the slider, and the points of the curve."""


class Explorer:
    """Answer the page about one corpus, whose three parts are as `Models` takes them."""

    def __init__(self, name: str, *parts: Sequence[str], **preparing: Any) -> None:
        self._name, self._models = name, Models(*parts, **preparing)
        pairs = self._models.pairs
        self._tokens = most_frequent(pairs.vocabulary, pairs.totals(), TABLE_SIZE)
        self._tested: dict[Settings, Json] = {}
        self.drawing = Drawing(self._models)
        self.run = secrets.token_hex(8)
        """A name that cannot be guessed, by which a page asks about this corpus and no other."""

    @staticmethod
    def of(
        corpus: Sequence[Path] | Sequence[str], *, seed: int, preparing: Request, reading: Request
    ) -> "Explorer":
        """Split files or lines as `tune` does. A corpus too small for that is all counted."""
        name = ", ".join(display_name(path.name) for path in corpus if hasattr(path, "name"))
        name = name.encode(errors="replace").decode()  # A file's name need not be Unicode.
        train, valid, test = tg.split(corpus, seed=seed, **preparing, **reading)
        if not (valid and test and len(set(train)) >= _FEWEST_TO_SPLIT):
            train, valid, test = train + valid + test, [], []
        if not train:
            raise no_text(name or "the box", "count")
        return Explorer(name, train, valid, test, **preparing)

    def warm_up(self) -> None:
        """Load the kernels that the page needs first, so that it opens with its figures."""
        request = {**self._first_settings(), "seed": 0}
        self.fit(request)
        self.drawing.steps(request)

    def _first_settings(self) -> Json:
        """Open on the textbook's bigram or, since that writes noise in words, on Kneser-Ney."""
        pairs = self._models.pairs
        # Adding 1 to each of thousands of tokens would drown the counts in noise.
        alpha = 10.0 ** -max(math.ceil(math.log10(len(pairs.vocabulary) / 50)), 0)
        if pairs.unit == "char":
            return {"order": 2, "smoothing": tg.Additive.name, "alpha": alpha}
        return {"order": 3, "smoothing": tg.KneserNey.name, "alpha": alpha}

    def corpus(self, _: Request) -> Json:
        """Describe the corpus, and give the part of the table that no setting changes."""
        pairs, first_line = self._models.pairs, self._models.parts["train"][0]
        held_out = {part: len(texts) for part, texts in self._models.held_out.items()}
        counts = pairs.matrix(self._tokens)
        totals = pairs.totals()[[pairs.vocabulary.index(token) for token in self._tokens]]
        most = int(counts.max(initial=1))
        unsmoothed = self._models.model(Settings(2, tg.Additive.name, 0))
        return {
            "name": self._name,
            "run": self.run,
            "unit": pairs.unit,
            "sizes": {"train": pairs.sequences, **held_out},
            "example": textwrap.fill(first_line.strip()[:200], 40).partition("\n")[0],
            "mean_length": pairs.predictions // pairs.sequences - 1,
            "vocabulary": len(pairs.vocabulary),
            "settings": self._first_settings(),
            "alphas": _ALPHAS,
            "most_order": MOST_ORDER,
            "tested": list(self._tested.values()),
            "tokens": [token_label(token) for token in self._tokens],
            "counts": counts,
            "totals": totals,
            "others": totals - counts.sum(axis=1),
            "frequencies": unsmoothed.matrix(self._tokens),
            "shades": (np.log1p(counts) / math.log1p(most)).round(3),
            "scale": [1, most],
        }

    def fit(self, request: Request) -> Json:
        """Give the training and validation losses, and the table of pairs under this smoother.

        If the smoother keeps an unknown class, that is the table's last column.
        """
        settings = Settings.of(request)
        pairs = self._models.model(settings._replace(order=2))
        info = pairs.info()
        is_added = info.open_vocabulary and tg.UNKNOWN not in self._tokens
        columns = self._tokens + [tg.UNKNOWN] * is_added
        probabilities = pairs.matrix(columns)[: len(self._tokens)]
        decades = 4 if len(self._tokens) > 10 else 2  # Between the palest cell and the darkest.
        # Probabilities are shaded from 0 to 1 on a log scale, where smoothing can be seen.
        shades = 1 + np.log10(np.maximum(probabilities, 10.0**-decades)) / decades
        shares_out = settings.smoothing in (tg.KneserNey.name, tg.WittenBell.name)
        return {
            **self._models.losses(settings),
            **(self._models.sharing(pairs, self._tokens, columns) if shares_out else {}),
            "vocabulary_size": info.vocabulary_size,
            "is_open": info.open_vocabulary,
            "columns": [token_label(token) for token in columns],
            "csv_labels": [as_text(token_label(token)) for token in columns],
            "probabilities": probabilities,
            "shades": shades.round(3),
            "scale": [10.0**-decades, 1],
        }

    def curves(self, request: Request) -> Json:
        """Give the losses as alpha varies, and as the order does, with the other settings held."""
        settings = Settings.of(request)
        alphas = [] if settings.alpha is None else sorted({*_ALPHAS, settings.alpha})
        curves = {
            "alpha": [settings._replace(alpha=alpha) for alpha in alphas],
            "order": [settings._replace(order=order + 1) for order in range(MOST_ORDER)],
        }
        return {
            name: [{"at": getattr(each, name), **self._models.losses(each)} for each in points]
            for name, points in curves.items()
        }

    def test(self, request: Request) -> Json:
        """Give the test loss, with all those given before. No other answer scores the test part."""
        settings = Settings.of(request)
        loss = self._models.loss(self._models.model(settings), "test")
        self._tested[settings] = {"settings": settings._asdict(), "test": loss}
        return {"tested": list(self._tested.values())}

    def context(self, request: Request) -> Json:
        """Give the likeliest tokens after a text, the sequence so far.

        Each has its count after the context that the model sees, and after each shorter one. At
        order 5, "ma" has the columns `. m a`, `m a` and `a`. A row of 0/0 has no probabilities.
        """
        models, settings, text = self._models, Settings.of(request), text_in(request, "context")
        model, counts = models.model(settings), models.counts(settings.order)
        # The page writes the start as a full stop, so users may too.
        if models.unknown([BOUNDARY]):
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

    def score(self, request: Request) -> Json:
        """Give each token's loss, and a shade from 0 to 1. The uniform model's loss gets 0.5."""
        model, text = self._models.model(Settings.of(request)), text_in(request, "text")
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


class Corpora:
    """The command's corpus, if it was given one, and the latest that pages have pasted.

    Nothing lists the pasted ones. Only a page that sends the words is told their `run`.
    """

    def __init__(self, given: Explorer | None, seed: int = 0, **preparing: Any) -> None:
        self._given, self._seed, self._preparing = given, seed, preparing
        self._unit = "subword" if preparing.get("tokenizer") else preparing.get("unit", "char")
        self._runs = WeakValueDictionary({"": given, given.run: given} if given else {})
        self._recent = functools.lru_cache(_MOST_PASTES)(self._explore)

    def explorer(self, request: Request) -> Explorer | None:
        """Return the corpus that a page asks about, unless it is an earlier run's or forgotten."""
        return self._runs.get(str(request.get("run", "")))

    def corpus(self, request: Request) -> Json:
        """Describe the command's corpus, if there is one, and what may be pasted."""
        described = self._given.corpus(request) if self._given else {}
        return {"unit": self._unit, "most_pasted": MOST_PASTED, **described}

    def paste(self, request: Request) -> Json:
        """Describe pasted words. The same words, sent after a reload, keep their test losses."""
        words = text_in(request, "words", MOST_PASTED)
        return self._recent(words, text_in(request, "unit")).corpus(request)

    def _explore(self, words: str, unit: str) -> Explorer:
        preparing = self._preparing
        if unit != self._unit:
            preparing = preparing | {"unit": unit, "tokenizer": None, "punctuation": None}
        # As in a file, a sentence may run over several lines of a paragraph.
        records = words.split("\n\n" if preparing.get("split") == "sentences" else "\n")
        explorer = Explorer.of(records, seed=self._seed, preparing=preparing, reading={})
        self._runs[explorer.run] = explorer
        return explorer
