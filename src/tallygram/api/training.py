"""Count a corpus and train a model."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, Unpack

import numpy as np

from tallygram.api.counts import Counts
from tallygram.api.inputs import (
    Text,
    held_out,
    items_of,
    path_of,
    preparation_from,
    reading_from,
    resources_from,
    source_of,
    sources_of,
)
from tallygram.api.model import Model
from tallygram.api.options import CountingOptions, with_options
from tallygram.counts.corpus import count_all
from tallygram.counts.merging import combine
from tallygram.counts.shapes import warn_of_shape
from tallygram.counts.table import CountTable
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.estimate.smoothers import Additive, smoother_of
from tallygram.formats import kinds, native
from tallygram.formats.kinds import is_container
from tallygram.records.decoding import TextFile
from tallygram.records.sources import Reading, Source, describe, read, text_only
from tallygram.runtime.errors import OPTION, DataError, UsageError, no_text, warn
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import MAX_ORDER, shown, whole_number
from tallygram.text.preparation import Preparation
from tallygram.text.spans import UNKNOWN
from tallygram.text.vocabulary import SPECIALS, Special, Vocabulary

_SPECIAL = {str(special) for special in Special}
Corpus: TypeAlias = Text | Counts | Iterable[Counts | os.PathLike[str]]
"""Text, counts, a counts file, or a list of `Path` objects and counts."""
_DEFAULT_ORDER = 5


class CorpusParts:
    """A corpus, divided into the counts that it holds and the text that is still to be counted."""

    def __init__(self, corpus: object, options: Mapping[str, Any]) -> None:
        self.resources, self.scheduler = resources_from(options), options.get("scheduler")
        self.reading = reading = reading_from(options)
        self.tables: list[tuple[str, CountTable]] = []
        self.sources: list[Source] = []
        text_counts: list[TextFile] = []
        for item in items_of(corpus, Counts | os.PathLike):
            if isinstance(item, Counts):
                self.tables.append(("the counts given", item._counts))
            elif isinstance(item, str | os.PathLike) and is_container(path_of(item)):
                self.tables.append((os.fspath(item), native.read_counts(item, self.resources)))
            elif isinstance(item, str | os.PathLike) and _is_text_counts(item, reading):
                text_counts.append(TextFile(os.fspath(item), reading.encoding))
            else:
                self.sources += text_only(sources_of(item, reading))
        # Counts store their preparation, which is then the default.
        default = self.tables[0][1].preparation if self.tables else Preparation()
        if text_counts:
            self.preparation = self._read_text_counts(text_counts, options, default)
        else:
            self.preparation = preparation_from(options, default)
        for name, table in self.tables:
            self.preparation.require(table.preparation, name)
        self.name = describe(self.sources) or self.tables[0][0]

    def _read_text_counts(
        self, given: list[TextFile], options: Mapping[str, Any], default: Preparation
    ) -> Preparation:
        """Add the counts given as text to `tables`, and return the preparation that they get.

        Text cannot store its unit, so the tokens decide it unless other counts or the options do.
        """
        from tallygram.formats.text_counts import read_text_counts, table_of

        files = [read_text_counts(file, self.resources) for file in given]
        if not self.tables and any(rows.unit == "word" for rows in files):
            default = Preparation("word")
        preparation = preparation_from(options, default)
        tables = [table_of(rows, preparation) for rows in files]
        for table in tables:
            preparation = preparation.suited_to(table.vocabulary)
        for rows, table in zip(files, tables, strict=True):
            self.tables.append((rows.name, replace(table, preparation=preparation.with_styles([]))))
        return preparation

    def count(self, order: int | None) -> CountTable:
        """Count the text, and add the counts that were given."""
        if order is None:
            order = max((table.order for _, table in self.tables), default=_DEFAULT_ORDER)
        order = whole_number(OPTION.order, order, 1, MAX_ORDER)
        for name, table in self.tables:
            if table.order < order:
                raise DataError(
                    f"{name} has order {table.order}, too low for order {order}; count its text "
                    f"again with {OPTION.order(order)}, or use {OPTION.order(table.order)}"
                )
        tables = [table.truncated(order) for _, table in self.tables]
        total = count_all(
            tables, self.sources, self.preparation, order, self.resources, self.scheduler
        )
        if not total.sequences:
            raise no_text(self.name, "count")
        if not self.tables:
            warn_of_shape(total, self.name)
        return total


def _is_text_counts(path: PathLike, reading: Reading) -> bool:
    """Tell counts as text by the option or, as we and SRILM write them, by their first row."""
    if reading.format is None and reading.field is None:
        return kinds.kind_of(path) == "counts"
    return reading.format == "counts"


class FixedVocabulary:
    """The tokens that `vocab` lists. With no `vocab`, `apply` changes nothing."""

    def __init__(self, vocab: PathLike | Iterable[str] | None, corpus: CorpusParts) -> None:
        self._fixed, self.has_unknown, self._resources = None, False, corpus.resources
        if vocab is not None:
            if isinstance(vocab, Iterable) and not isinstance(vocab, str | bytes):
                # Accept another model's `vocabulary`, which holds tg.END and tg.UNKNOWN.
                vocab = (str(token) if isinstance(token, Special) else token for token in vocab)
            source = source_of(vocab, Reading(corpus.reading.encoding, format="text"))
            self._fixed, self.has_unknown = _read_token_list(source, corpus.preparation)

    def apply(self, table: CountTable, name: str, is_open: bool) -> CountTable:
        """Return the counts over exactly those tokens. A closed vocabulary must cover them."""
        if self._fixed is None:
            return table
        # The textbook writes the boundary as a full stop, so a learner may list one.
        listed, counted = (v.ids(["."])[0] != UNKNOWN for v in (self._fixed, table.vocabulary))
        if table.preparation.unit == "char" and listed and not counted:
            size = len(self._fixed.predictable(is_open=is_open or table.has_unknown))
            warn(
                f"{OPTION.vocab} lists a full stop, but {name} has none. It is an ordinary token, "
                f"not the boundary, which is always there: so V is {size}. Leave it out for V = "
                f"{size - 1}"
            )
        ids = self._fixed.find(table.vocabulary.spans())
        outside = np.flatnonzero(ids[SPECIALS:] == UNKNOWN) + SPECIALS
        if len(outside) and not (is_open or table.has_unknown):
            some = ", ".join(shown(table.vocabulary.label(token)) for token in outside[:5])
            raise DataError(
                f"{name} has {len(outside):,} token(s) outside the closed vocabulary, such as "
                f"{some}; add them to {OPTION.vocab}, or count them as unknown with "
                f"{OPTION.open_vocabulary}"
            )
        return combine([table], self._fixed, [ids], self._resources)


def _read_token_list(source: Source, preparation: Preparation) -> tuple[Vocabulary, bool]:
    """Return the vocabulary, and whether the list names the unknown class.

    Lines `<s>` and `</s>`, which other toolkits list, name the boundaries and add nothing.
    """
    name, tokens = describe([source]), []
    lines = (line for batch in read([source]) for line in batch.texts())
    for number, line in enumerate(lines, 1):
        # A line of one space lists the space itself.
        token = line if preparation.unit == "char" and len(line) == 1 else preparation.strip(line)
        if token not in _SPECIAL and preparation.unit != "subword":
            token = preparation.normalise(token)
            if _is_several(token, preparation):
                marks = f" {OPTION.punctuation}" * preparation.punctuation
                raise DataError(
                    f"{name}, line {number}: {shown(line)} is more than one token with "
                    f"{OPTION.unit(preparation.unit)}{marks}; list one a line, or change the unit"
                )
        tokens.append(token)
    ordinary = [token for token in tokens if token and token not in _SPECIAL]
    if not ordinary:
        raise DataError(f"{name} lists no tokens; put one on each line")
    return Vocabulary.of(ordinary), str(Special.UNKNOWN) in tokens


def _is_several(token: str, preparation: Preparation) -> bool:
    if preparation.unit == "char":
        return len(token) > 1
    is_plain = token.isascii() and token.isalnum()  # Most words are, and this test is far quicker.
    return not is_plain and len(preparation.tokens(token)) > 1


@with_options
def count(
    corpus: Corpus,
    *,
    order: int | None = None,
    **options: Unpack[CountingOptions],
) -> Counts:
    """Count the n-grams of a corpus. `corpus` and `order` are as for `train`."""
    return Counts(CorpusParts(corpus, options).count(order))


@with_options
def train(
    corpus: Corpus,
    *,
    order: int | None = None,
    smoothing: Smoother | str | None = None,
    alpha: float | None = None,
    vocab: PathLike | Iterable[str] | None = None,
    open_vocabulary: bool = False,
    valid: Text | None = None,
    blend: bool = False,
    cache: bool = False,
    **options: Unpack[CountingOptions],
) -> Model:
    """Train a model.

    Args:
        corpus: A path; any iterable of strings, each a sequence; counts; or a list of `Path`
            objects and counts.
        order: Tokens in the longest n-gram. 5, or the order of the counts given.
        smoothing: `tg.KneserNey()`, `tg.WittenBell()`, `tg.Additive(alpha)` or `tg.Uniform()`,
            or its name as on the command line. By default, Kneser-Ney.
        alpha: What additive smoothing adds to each count. Giving it implies that smoothing.
        vocab: Fix the vocabulary to these tokens: a file with one a line, or an iterable.
        open_vocabulary: Keep probability for unknown tokens. Kneser-Ney and Witten-Bell always do.
        valid: Held-out text on which to tune Kneser-Ney.
        blend: Blend it with models of word classes and gapped contexts, weighed on `valid`. For
            characters, the order is then 8 by default.
        cache: Let the blend remember the document so far. A document is one record.
    """
    if smoothing is None:
        smoothing = KneserNey.name if alpha is None else Additive.name
    smoother = smoother_of(smoothing, alpha)
    if valid is not None and not isinstance(smoother, KneserNey):
        raise UsageError(
            f"{OPTION.valid} tunes Kneser-Ney; to choose alpha or a smoother, use tune"
        )
    if cache and not blend:
        raise UsageError(
            f"{OPTION.cache} is a part of a blend; add {OPTION.blend} and {OPTION.valid}"
        )
    if blend and valid is None:
        raise UsageError(
            f"{OPTION.blend} fits its weights to held-out text; name some with {OPTION.valid}, or "
            f"let tune {OPTION.blend} split the corpus"
        )
    parts = CorpusParts(corpus, options)
    reading, resources = parts.reading, parts.resources
    listed = FixedVocabulary(vocab, parts)
    open_vocabulary = open_vocabulary or listed.has_unknown
    if blend and order is None and not parts.tables:
        from tallygram.tuning.grid_search import BLEND_ORDER

        order = BLEND_ORDER[parts.preparation.unit]
    table = listed.apply(parts.count(order), parts.name, open_vocabulary or smoother.always_open)
    if valid is not None:
        from tallygram.tuning.fitting import fit_blend, fit_kneser_ney

        if blend:
            return Model(fit_blend(table, held_out(valid, reading), resources, cache=cache))
        smoother = fit_kneser_ney(table, held_out(valid, reading), resources)
    # The caller may still hold counts that were given, and a fitted smoother reads every level.
    overwrite = not parts.tables and getattr(smoother, "fit", None) is None
    return Model(estimate(table, smoother, resources, is_open=open_vocabulary, overwrite=overwrite))
