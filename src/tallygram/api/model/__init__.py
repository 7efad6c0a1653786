"""The public Model, and `load`.

The methods that describe, save and filter are here; filtering may have to `load` a second model.
Model inherits the rest from the classes in `scoring.py` and `predicting.py`, built on `base.py`.
"""

import copy
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from tallygram.api.files import Output, folder_for, opened, path_or_none
from tallygram.api.inputs import (
    Text,
    given_in,
    held_out,
    preparation_from,
    reading_from,
    resources_from,
    sources_from,
)
from tallygram.api.labels import table_labels
from tallygram.api.model.predicting import Predicting
from tallygram.api.model.scoring import Scoring
from tallygram.api.options import (
    CriterionOptions,
    FilteringOptions,
    FilterWritingOptions,
    LoadingOptions,
    with_options,
)
from tallygram.backoff.normalising import Check, check
from tallygram.formats import container
from tallygram.formats.kinds import is_container
from tallygram.formats.models import read_model, write_model
from tallygram.records.sources import Source, paths_in, written_back
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.files import STANDARD_INPUT, FileVersion, PathLike
from tallygram.runtime.resources import Resources, thread_count
from tallygram.text.preparation import Preparation
from tallygram.text.vocabulary import Label

if TYPE_CHECKING:
    from tallygram.filtering.criterion import Criterion
    from tallygram.filtering.filtering import FilterSummary


@dataclass(frozen=True)
class Info:
    """A model's settings and size."""

    order: int
    unit: str
    lowercase: bool
    split: str
    language: str | None
    """Whose rules find the sentences, if the text is split into those."""
    punctuation: bool
    normalise: str
    leading_space: bool | None
    """For subwords, whether each sequence begins with a space."""
    smoothing: str
    vocabulary_size: int
    """V, which counts the tokens, the end and, in an open model, the unknown class."""
    open_vocabulary: bool
    ngrams: list[int]
    """The number of n-grams of each order. The first includes the three special tokens."""
    settings: Mapping[str, Any]
    """The smoother's own settings, such as `alpha` or `discounts`."""


class Model(Scoring, Predicting, Tabular):
    """An n-gram model, which `tg.train` or `tg.load` makes.

        model.score("emma")          # The log probability of a sequence. Logarithms are natural.
        model.evaluate("test.txt")   # The loss and perplexity of a file.
        model.predict("em")          # The probability of each token that could come next.
        model.sample(10)             # New sequences.

    A model never changes, so threads can share it. Pickling it copies its tables, but the
    processes of `multiprocessing` share one copy of a large model's file.
    """

    _mapped: FileVersion | None = None
    """The large `.tally` file that it was loaded from. A KenLM binary keeps track of its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._model,), {"_mark": self._mark}

    def __repr__(self) -> str:
        return f"<Model: {self.summary}, {sum(self._model.sizes):,} n-grams>"

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        return f"Model: {self.summary}", [("order", "n-grams"), *enumerate(self._model.sizes, 1)]

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return self._model.order

    @property
    def summary(self) -> str:
        """The main settings in one line, to quote beside any figure from this model."""
        return self._model.summary

    @functools.cached_property
    def vocabulary(self) -> tuple[Label, ...]:
        """`tg.END`, the tokens in code-point order and, if the model is open, `tg.UNKNOWN`.

        A KenLM binary keeps its tokens in its own order.
        """
        return table_labels(self._model.vocabulary, is_open=self._model.is_open)

    def info(self) -> Info:
        """Describe the model."""
        model, settings = self._model, copy.deepcopy(dict(self._model.settings))
        return Info(
            model.order,
            model.preparation.unit,
            model.preparation.lowercase,
            model.preparation.split_into,
            model.preparation.language if model.preparation.split_into == "sentences" else None,
            model.preparation.punctuation,
            model.preparation.normalisation,
            model.preparation.leading_space if model.preparation.tokenizer else None,
            settings.pop("smoothing"),
            model.vocabulary_size,
            model.is_open,
            list(model.sizes),
            settings,
        )

    def check(self, *, threads: int | None = None) -> Check:
        """Verify that the probabilities after each context sum to 1. If so, the result is true."""
        return check(self._model.plain_tables("checking"), thread_count(threads))

    @with_options
    def filter(self, texts: Text, **options: Unpack[FilteringOptions]) -> Iterator[Any]:
        """Yield the likely records in order, exactly as their source has them.

        Give `keep`, `calibrate` or a limit such as `max_loss_spelled`. `keep` may be a band, such
        as `(0.3, 0.6)`. A record is always rejected if it has no tokens or mostly repeats itself.
        A row of a Parquet file is yielded as a dict.
        """
        from tallygram.filtering.filtering import Filter

        sources = written_back(sources_from(texts, options), as_one=True)
        return Filter(self._scorer(options), *_criterion(options, sources)).records(sources)

    @with_options
    def write_filtered(
        self, texts: Text, output: Output | None = None, **options: Unpack[FilterWritingOptions]
    ) -> "FilterSummary":
        """Write what `tallygram filter` writes, and return how many records were kept.

        The records are those that `filter` yields, in their file's encoding and under its header.
        `output` is a file open for bytes, or a path, which is compressed as its name says.
        For one output for each input file, give `output_dir` instead.
        """
        from tallygram.filtering.filtering import Filter
        from tallygram.records.writing import RecordWriter, promised_format

        sources = sources_from(texts, options)
        rule, good = _criterion(options, sources)
        if folder := folder_for(output, sources, options, good):
            with folder.locked():
                return Filter(self._scorer(options), rule, good).write_folder(folder)
        sources = written_back(sources, as_one=True)
        promised = promised_format(path_or_none(output), sources)
        with opened(output, [*sources, *good]) as file:
            writer = RecordWriter(file, reading_from(options).encoding, promised)
            return Filter(self._scorer(options), rule, good).write(sources, writer)

    def save(self, path: PathLike, *, compact: bool = False, threads: int | None = None) -> None:
        """Write the model: as ARPA if the name ends in `.arpa` or `.lm`, compressed or not.

        An existing file is replaced only if it is empty or holds a model. With `compact`, the
        `.tally` file is about a fifth of the size, and its probabilities are slightly rounded.
        """
        write_model(self._model, path, Resources(threads), compact=compact)


@with_options
def load(path: PathLike, **options: Unpack[LoadingOptions]) -> Model:
    """Open a `.tally` file, an ARPA file or a KenLM binary, whatever its name.

    A `.tally` file stores how its text was prepared. The others do not, so they are read as words
    unless the options say otherwise.
    """
    for_arpa = preparation_from(options, Preparation("word"))
    model = read_model(path, for_arpa, resources_from(options), given_in(options, LoadingOptions))
    preparation_from(options, model.preparation).require(model.preparation, os.fspath(path))
    loaded = Model(model)
    is_large = os.path.isfile(path) and os.path.getsize(path) >= container.MAPPED_FROM
    if is_large and is_container(path):
        from multiprocessing.reduction import ForkingPickler

        loaded._mapped = FileVersion.of(path)
        ForkingPickler.register(Model, _for_this_machine)
    return loaded


def model_of(given: object) -> Model:
    """Return a model that was given as itself or as its path."""
    if isinstance(given, str | os.PathLike):
        return load(given)
    if not isinstance(given, Model):
        raise UsageError(f"give a model or its path, not {type(given).__name__}")
    return given


def _criterion(
    options: FilteringOptions, sources: Sequence[Source]
) -> tuple["Criterion", list[Source]]:
    """Return the rule that the options ask for, and any good text to calibrate it on."""
    from tallygram.filtering.criterion import Criterion, Cutoff

    given, good = given_in(options, CriterionOptions), []
    if "calibrate" in given:
        good, given["calibrate"] = held_out(given["calibrate"], reading_from(options)), True
    if STANDARD_INPUT in paths_in(sources) and STANDARD_INPUT in paths_in(good):
        raise UsageError(f"standard input cannot be both the text and {OPTION.calibrate}; save one")
    if "against" in given:
        given["against"] = model_of(given["against"])._model
    limits = Cutoff(**{name: given.pop(name) for name in Cutoff._fields if name in given})
    return Criterion(limits, **given), good


def _for_this_machine(model: Model) -> tuple[Any, ...]:
    """Pickle a model for another process here: as its file's name, while that file is there."""
    if model._mapped and model._mapped.is_unchanged():
        return _reopen, (model._mapped,), {"_mark": model._mark}
    return model.__reduce__()


def _reopen(version: FileVersion) -> Model:
    return load(version.unchanged_path())
