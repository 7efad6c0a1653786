"""KenLM's Python interface, for programs that were written for it. Logarithms are in base 10.

    from tallygram import kenlm

    model = kenlm.Model("en.arpa.bin")    # Or an ARPA file, or a .tally file.
    model.score("this is a sentence")

For a library that itself says `import kenlm`, call `kenlm.install()` before importing it.
"""

import contextlib
import dataclasses
import functools
import importlib
import math
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import xxhash

from tallygram.api.model.base import TokenIds
from tallygram.api.model.predicting import foreign_state
from tallygram.backoff import model
from tallygram.backoff.model import NO_ROWS, BackoffModel, LineScorer, line_rows
from tallygram.formats.arpa.numbers import LN_10, ZERO
from tallygram.formats.kenlm.model import KenlmModel
from tallygram.formats.kinds import is_container
from tallygram.formats.models import read_model
from tallygram.runtime.arrays import F32, I32, U8
from tallygram.runtime.errors import MissingExtraError, TallygramError, UsageError
from tallygram.runtime.files import FileVersion
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN, split
from tallygram.text.subwords import subwords

__all__ = [
    "ARPALoadComplain",
    "Config",
    "FullScoreReturn",
    "LanguageModel",
    "LoadMethod",
    "Model",
    "State",
    "install",
]

_AS_IN_KENLM = Preparation("word", normalisation="none")
_BOUNDARIES = {"<s>": START, "</s>": END, b"<s>": START, b"</s>": END}
_SHORT = 400  # Up to so many bytes, it is quicker to look up words one at a time.
_TRAIN_ON_WORDS = "for a decoder that asks about words, train with `--unit word`"
_ZERO_FOR_UNKNOWN = -100  # The log10 probability that KenLM gives `<unk>` if a file has none.


def install() -> None:
    """Make `import kenlm` give this module from now on, here and in processes forked later."""
    from tallygram.runtime.stand_ins import list_as_installed

    sys.modules["kenlm"] = sys.modules[__name__]
    list_as_installed()
    with contextlib.suppress(ImportError):
        _adapt_pyctcdecode()


@functools.cache
def _adapt_pyctcdecode() -> None:
    """Serve pyctcdecode even if it was imported first, and let it load any model that it saves."""
    decoder = importlib.import_module("pyctcdecode.decoder")
    models = importlib.import_module("pyctcdecode.language_model")
    vars(decoder)["kenlm"] = vars(models)["kenlm"] = sys.modules[__name__]
    save = models.LanguageModel.save_to_dir

    @functools.wraps(save)
    def save_to_dir(self: Any, filepath: str, *more: Any, **options: Any) -> None:
        save(self, filepath, *more, **options)
        copy = os.path.join(filepath, os.path.basename(os.fsdecode(self._kenlm_model.path)))
        if not copy.endswith((".arpa", ".bin", ".binary")):  # It loads no other names.
            os.replace(copy, copy + ".bin")

    models.LanguageModel.save_to_dir = save_to_dir


class LoadMethod:
    """KenLM's ways to load a binary. Here it is always mapped, and read as it is needed."""

    LAZY, POPULATE_OR_LAZY, POPULATE_OR_READ, READ, PARALLEL_READ = range(5)


class ARPALoadComplain:
    """When KenLM advises building a binary. Here nothing is printed."""

    ALL, EXPENSIVE, NONE = range(3)


@dataclasses.dataclass
class Config:
    """KenLM's settings for loading. None of them changes a score, and all are ignored."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    """What `BaseFullScore` returns."""

    log_prob: float
    ngram_length: int
    oov: bool


@functools.total_ordering
class State:
    """The context of the next word, which a model writes. A new state has no context."""

    _mark = 0
    """The mark of the model that wrote it."""
    _context: Any = b""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._context == other._context

    def __lt__(self, other: "State") -> bool:
        return bool(self._context < other._context)

    def __hash__(self) -> int:
        return hash(self._context)


class _PieceIds(TokenIds):
    """The ids of a subword model, which refuses a word rather than score it as unknown."""

    def _find(self, token: Any) -> int:
        found, preparation = super()._find(token), self._model.preparation
        if found == UNKNOWN and preparation.tokenizer is not None:
            text = token if isinstance(token, str) else token.decode(errors="replace")
            if text not in preparation.tokens(text) + subwords(preparation.tokenizer).tokens:
                raise UsageError(
                    f"{text!r} is not a piece of this subword model; {_TRAIN_ON_WORDS}"
                )
        return found


class Model:
    """A KenLM binary, an ARPA file or a `.tally` file of words or subwords.

    Text is split at ASCII white space and otherwise left as it is, as in KenLM. Only a `.tally`
    file differs: it stores how its text was prepared, and prepares sentences in the same way.
    """

    def __init__(
        self, path: "str | bytes | os.PathLike[str]", config: Config | None = None
    ) -> None:
        name = os.fsdecode(path)
        self.path = os.fsencode(name if "://" in name else os.path.abspath(name))
        try:
            model = read_model(name, _AS_IN_KENLM, Resources())
        except MissingExtraError:
            raise
        except TallygramError as error:
            raise OSError(f"Cannot read model '{name}' ({error})") from error
        if model.preparation.unit == "char":
            raise OSError(
                f"'{name}' is a character model: open it with tg.load or, {_TRAIN_ON_WORDS}"
            )
        self._model, self._prepares = _without_zeros(model), is_container(name)
        self._ids = self._step_ids = TokenIds(self._model, dict(_BOUNDARIES.items()))
        if model.preparation.unit == "subword":
            self._step_ids = _PieceIds(self._model, {**self._ids, "<unk>": UNKNOWN})
        # As in KenLM, a state serves every Model that was opened from the same file.
        self._mark = xxhash.xxh64_intdigest(ascii((FileVersion.of(name), model.sizes)).encode())

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return type(self), (self.path,)

    def __contains__(self, word: str | bytes) -> bool:
        return self._ids[word] != UNKNOWN

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return self._model.order

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """Return log10 p(sentence </s> | <s>). `bos` and `eos` say whether to have the two ends."""
        if _is_plain(sentence):
            log_prob = self._score_line(sentence, bos, eos, NO_ROWS)
            if log_prob == log_prob:
                return log_prob / LN_10
        # KenLM adds in 32 bits, which shows in the perplexity of a long document.
        totals = np.cumsum(self._scores(self._words(sentence), bos, eos)[0])
        return float(totals[-1]) if len(totals) else 0.0

    def perplexity(self, sentence: str | bytes) -> float:
        """Return the perplexity of one sentence, its end included."""
        log_prob = self.score(sentence)
        words = self._words(sentence) if self._prepares else _encoded(sentence).split()
        return math.pow(10, -log_prob / (len(words) + 1))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """Yield each word's log10 probability, its matched length, and whether it is unknown."""
        if _is_plain(sentence):
            rows = line_rows(self._score_line, sentence, bos, eos, len(sentence.split()))
            if rows:
                return ((log / LN_10, length + 1, word == UNKNOWN) for word, log, length in rows)
        log_probs, lengths, ids = self._scores(self._words(sentence), bos, eos)
        return zip(log_probs.tolist(), lengths.tolist(), (ids == UNKNOWN).tolist(), strict=True)

    def BeginSentenceWrite(self, state: State) -> None:  # noqa: N802
        """Make `state` the start of a sentence."""
        state._mark, state._context = self._mark, self._start

    def NullContextWrite(self, state: State) -> None:  # noqa: N802
        """Make `state` the one with no context."""
        state._mark, state._context = self._mark, b""

    def BaseScore(self, in_state: State, word: str | bytes, out_state: State) -> float:  # noqa: N802
        """Return log10 p(word | in_state), and write the state after the word to `out_state`."""
        token, mark = self._step_ids[word], self._mark
        if in_state._mark != mark or token == START:
            return self.BaseFullScore(in_state, word, out_state).log_prob
        log_prob, _, out_state._context = self._model.step(in_state._context, token)
        out_state._mark = mark
        return log_prob / LN_10

    def BaseFullScore(  # noqa: N802
        self, in_state: State, word: str | bytes, out_state: State
    ) -> FullScoreReturn:
        """Do as `BaseScore`, and return the three values of `full_scores`."""
        token, context = self._step_ids[word], in_state._context
        if context and in_state._mark != self._mark:
            raise foreign_state("BeginSentenceWrite or NullContextWrite")
        log_prob, matched, out_state._context = self._model.step(context, token)
        out_state._mark = self._mark
        if token == START:
            log_prob = self._start_after(context)
        return FullScoreReturn(log_prob / LN_10, matched + 1, token == UNKNOWN)

    @functools.cached_property
    def _start(self) -> Any:
        return self._model.step(b"", START)[2]

    @functools.cached_property
    def _score_line(self) -> LineScorer:
        return self._model.line_scorer()

    def _words(self, sentence: str | bytes) -> I32:
        """Return the ids of a sentence's words. As in KenLM, `<s>` and `</s>` are its ends."""
        if not isinstance(sentence, str | bytes):
            raise TypeError(f"Cannot convert {type(sentence)} to string")
        if self._prepares:
            text = sentence if isinstance(sentence, str) else sentence.decode()
            spans = self._model.preparation.split(text.replace("\n", " ") + "\n")
            ids = self._model.vocabulary.find(spans)[1:-1]
            is_closed = self._model.preparation.unit == "word" and text.split()[-1:] == ["</s>"]
            return np.append(ids, np.int32(END)) if is_closed else ids
        data = _encoded(sentence)
        if len(data) < _SHORT or b"s>" in data:
            return np.array([*map(self._ids.__getitem__, data.split())], np.int32)
        spans = split(data.replace(b"\n", b" ") + b"\n", mode=_AS_IN_KENLM.mode)
        return self._model.vocabulary.find(spans)[1:-1]

    def _scores(self, words: I32, bos: bool, eos: bool) -> tuple[F32, U8, I32]:
        """Return the log10 probability, the n-gram length and the id of each prediction."""
        first = int(bool(bos))
        ids = np.empty(len(words) + 2, np.int32)
        ids[0], ids[1:-1], ids[-1] = START, words, END
        ids = ids[1 - first : len(ids) - (not eos)]
        log_probs, matched = self._model.score_ids(ids)
        for at in (ids == START).nonzero()[0].tolist()[first:]:
            context: Any = b""
            for token in ids[max(at - self.order, 0) : at].tolist():
                context = self._model.step(context, token)[2]
            log_probs[at] = self._start_after(context)
        return (log_probs[first:] / LN_10).astype(np.float32), matched[first:] + 1, ids[first:]

    def _start_after(self, context: Any) -> float:
        """Score a `<s>` that is written in the text, which KenLM does by backing off all the way.

        Only a binary keeps the probability of that 1-gram. For other files it is 1, as from lmplz.
        """
        model = self._model
        backoffs = model.step(context, UNKNOWN)[0] - model.step(b"", UNKNOWN)[0]
        return backoffs + (model.start_log_prob if isinstance(model, KenlmModel) else 0)


class LanguageModel(Model):
    """KenLM's older name for `Model`."""


def _is_plain(sentence: object) -> TypeGuard[str]:
    """Tell whether the quick path serves. It would drop a byte order mark, `<s>` and `</s>`."""
    return isinstance(sentence, str) and "s>" not in sentence and "\ufeff" not in sentence


def _encoded(sentence: str | bytes) -> bytes:
    return sentence if isinstance(sentence, bytes) else sentence.encode()


def _without_zeros(model: model.LanguageModel) -> model.LanguageModel:
    """Give impossible n-grams KenLM's finite scores, with which a decoder can still rank them."""
    if not isinstance(model, BackoffModel):
        return model

    def floored(logs: F32) -> F32:
        return (
            np.maximum(logs, np.float32(ZERO * LN_10)) if logs.min(initial=0) == -np.inf else logs
        )

    log_probs = tuple(map(floored, model.log_probs))
    if model.log_probs[0][UNKNOWN] == -np.inf:
        log_probs[0][UNKNOWN] = _ZERO_FOR_UNKNOWN * LN_10
    backoffs = tuple(map(floored, model.backoffs))
    return dataclasses.replace(model, log_probs=log_probs, backoffs=backoffs)
