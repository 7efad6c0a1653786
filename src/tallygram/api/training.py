"""Count a corpus and train a model."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from tallygram.api.counts import Counts
from tallygram.api.inputs import Field, Text, held_out, preparation_of, sources_of
from tallygram.api.model import Model
from tallygram.counts.merging import restrict
from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.estimate.smoothers import smoother_of
from tallygram.formats import container, native
from tallygram.jobs.counting import count_all
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import MAX_ORDER, whole_number
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation
from tallygram.text.sources import Reading, Source, describe
from tallygram.text.spans import UNKNOWN
from tallygram.text.token_list import read_token_list
from tallygram.text.vocabulary import SPECIALS, Vocabulary

Corpus: TypeAlias = Text | Counts | Iterable[Counts | os.PathLike[str]]
"""Text, counts, a counts file, or a list of `Path` objects and counts."""
_DEFAULT_ORDER = 5


def count(
    corpus: Corpus,
    *,
    order: int | None = None,
    unit: str | None = None,
    lowercase: bool | None = None,
    tokenizer: PathLike | None = None,
    encoding: str = "utf-8",
    field: Field = None,
    weight_field: Field = None,
    format: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    scheduler: Any = None,
) -> Counts:
    """Count the n-grams of a corpus. The options are those of `train`."""
    parts = _Parts(corpus, Reading(encoding, field, weight_field, format))
    preparation = parts.preparation(unit, lowercase, tokenizer)
    return Counts(parts.count(preparation, order, Resources(threads, memory, scratch), scheduler))


def train(
    corpus: Corpus,
    *,
    order: int | None = None,
    smoothing: Smoother | str = "kneser-ney",
    alpha: float | None = None,
    vocab: PathLike | Iterable[str] | None = None,
    open_vocabulary: bool = False,
    valid: Text | None = None,
    unit: str | None = None,
    lowercase: bool | None = None,
    tokenizer: PathLike | None = None,
    encoding: str = "utf-8",
    field: Field = None,
    weight_field: Field = None,
    format: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    scheduler: Any = None,
) -> Model:
    """Train a model.

    Args:
        corpus: A path; any iterable of strings, each a sequence; counts; or a list of `Path`
            objects and counts.
        order: Tokens in the longest n-gram. 5, or the order of the counts given.
        smoothing: `tg.KneserNey()`, `tg.WittenBell()`, `tg.Additive(alpha)` or `tg.Uniform()`,
            or its name as on the command line.
        alpha: For `smoothing="additive"`.
        vocab: The tokens to know: a file with one a line, or an iterable.
        open_vocabulary: Keep probability for unknown tokens. Kneser-Ney and Witten-Bell always do.
        valid: Held-out text on which to tune Kneser-Ney.
        unit: `char` (the default) or `word`.
        lowercase: Lower-case this and all later text.
        tokenizer: A Hugging Face `tokenizer.json`, to count its subwords.
        encoding: Of the files.
        field: The text's name or column number, in CSV, TSV and JSON Lines.
        weight_field: The field that says how many times each record counts.
        format: `text`, `csv`, `tsv`, `tabs` or `jsonl`, where the file's name does not say.
        threads: By default, the cores available.
        memory: A budget such as `"1G"`. By default, what the machine or container allows.
        scratch: The folder for what does not fit. By default, the system's temporary one.
        scheduler: A Dask `Client`, or a scheduler's address, to count on a cluster.
    """
    smoother = smoother_of(smoothing, alpha)
    if valid is not None and not isinstance(smoother, KneserNey):
        raise UsageError("--valid tunes Kneser-Ney; to choose alpha or a smoother, use tune")
    reading = Reading(encoding, field, weight_field, format)
    resources = Resources(threads, memory, scratch)
    parts = _Parts(corpus, reading)
    preparation = parts.preparation(unit, lowercase, tokenizer)
    fixed = None
    if vocab is not None:
        (source,) = sources_of(vocab, Reading(encoding, format="text"))
        fixed, lists_unknown = read_token_list(source, preparation)
        open_vocabulary = open_vocabulary or lists_unknown
    table = parts.count(preparation, order, resources, scheduler)
    if fixed is not None:
        if not (open_vocabulary or smoother.always_open or table.has_unknown):
            _require_covered(table, fixed, parts.name)
        table = restrict(table, fixed, resources)
    if valid is not None:
        from tallygram.jobs.tuning import fit_kneser_ney

        smoother = fit_kneser_ney(table, held_out(valid, reading), resources)
    return Model(estimate(table, smoother, resources, is_open=open_vocabulary))


class _Parts:
    """A corpus, sorted into counts and text."""

    def __init__(self, corpus: object, reading: Reading) -> None:
        several = (
            isinstance(corpus, list | tuple)
            and len(corpus) > 0
            and all(isinstance(item, Counts | os.PathLike) for item in corpus)
        )
        items: Any = corpus if several else [corpus]
        self._tables: list[tuple[str, CountTable]] = []
        self._sources: list[Source] = []
        for item in items:
            if isinstance(item, Counts):
                self._tables.append(("the counts given", item._counts))
            elif isinstance(item, str | os.PathLike) and container.is_container(item):
                self._tables.append((os.fspath(item), native.read_counts(item)))
            else:
                self._sources += sources_of(item, reading)
        self.name = describe(self._sources) or self._tables[0][0]

    def preparation(
        self, unit: str | None, lowercase: bool | None, tokenizer: PathLike | None
    ) -> Preparation:
        """Return the one preparation of all the parts. Counts settle what the options leave out."""
        default = self._tables[0][1].preparation if self._tables else Preparation()
        preparation = preparation_of(unit, lowercase, tokenizer, default)
        for name, table in self._tables:
            preparation.require(table.preparation, name)
        return preparation

    def count(
        self, preparation: Preparation, order: int | None, resources: Resources, scheduler: Any
    ) -> CountTable:
        if order is None:
            order = max((table.order for _, table in self._tables), default=_DEFAULT_ORDER)
        order = whole_number("--order", order, 1, MAX_ORDER)
        for name, table in self._tables:
            if table.order < order:
                raise DataError(
                    f"{name} has order {table.order}, too low for order {order}; "
                    f"count its text again with --order {order}, or use --order {table.order}"
                )
        tables = [table.truncated(order) for _, table in self._tables]
        total = count_all(tables, self._sources, preparation, order, resources, scheduler)
        if not total.sequences:
            raise DataError(
                f"{self.name} has no text to count: it is empty, or every line is blank"
            )
        return total


def _require_covered(table: CountTable, fixed: Vocabulary, name: str) -> None:
    ids = fixed.find(table.vocabulary.spans())
    outside = np.flatnonzero(ids[SPECIALS:] == UNKNOWN) + SPECIALS
    if len(outside):
        shown = ", ".join(repr(table.vocabulary.label(token)) for token in outside[:5])
        raise DataError(
            f"{name} has {len(outside):,} token(s) outside the closed vocabulary, such as {shown}; "
            "add them to --vocab, or count them as unknown with --open-vocabulary"
        )
