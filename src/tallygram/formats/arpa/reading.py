"""Read an ARPA file as a model."""

import os
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.formats.arpa.escaping import (
    needs_verbatim_text,
    vocabulary_of_written,
    warn_if_characters,
)
from tallygram.formats.arpa.numbers import LN_10
from tallygram.formats.arpa.parsing import REMEDY, Chunk, Layout, ParsedLines, parse
from tallygram.formats.arpa.section import PlacedLines, Section, Tables
from tallygram.runtime import progress
from tallygram.runtime.arrays import F32, I32, Array
from tallygram.runtime.files import PathLike, display_name, reading
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import stream
from tallygram.text.lexicon import Lexicon
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN, WORDS
from tallygram.text.vocabulary import Vocabulary

_ROUNDING = 1e-3 * LN_10  # A log probability up to this is a probability of 1, badly rounded.
_UNK = np.frombuffer(b"<unk>", np.uint8)
_Part = TypeVar("_Part", ParsedLines, PlacedLines)


def read_arpa(
    path: PathLike,
    preparation: Preparation,
    resources: Resources,
    *,
    unit_given: bool,
    normalise_given: bool,
) -> BackoffModel:
    """Read a file in one pass. The probabilities are as written, whether or not they sum to 1.

    Unless `normalise_given`, text is not normalised if that would put some words out of reach.
    """
    with reading(path) as file:
        layout = Layout(file, display_name(path))
        with progress.task("Reading ARPA", sum(layout.counts)) as advance:
            # A header can promise any number of rows, but each takes some bytes.
            reader = _Reader(layout, os.path.getsize(path) // 4, resources, advance)
            vocabulary, preparation = reader.read_unigrams(preparation, normalise_given)
            for order in range(2, len(layout.counts) + 1):
                reader.read_ngrams(order)
        layout.finish()
    if not unit_given and preparation.mode == WORDS:  # Verbatim characters are token ids.
        warn_if_characters(vocabulary, layout.name)
    tables = reader.tables
    tables.add_suffixes()
    return BackoffModel(
        preparation,
        vocabulary,
        tables.trie,
        tuple(tables.log_probs),
        tuple(tables.backoffs[:-1]),
        any(
            (log_probs[tokens == UNKNOWN] > -np.inf).any()
            for tokens, log_probs in zip(tables.tokens, tables.log_probs, strict=True)
        ),
        {"smoothing": "imported"},
        None,
    )


class _Reader:
    """Turns each section in turn into a level of `tables`."""

    _ids: I32
    """`_written` numbers the 1-grams as the file spells them. This is each one's model id."""

    def __init__(
        self, layout: Layout, room: int, resources: Resources, advance: progress.Advance
    ) -> None:
        self._layout, self._room, self._resources, self._advance = layout, room, resources, advance
        self._written = Lexicon()
        self.tables = Tables(resources)

    def read_unigrams(
        self, preparation: Preparation, normalise_given: bool
    ) -> tuple[Vocabulary, Preparation]:
        layout, written = self._layout, self._written
        special = np.array([START, UNKNOWN], np.int32)
        columns: list[tuple[Array, ...]] = [
            (special[:0], *np.empty((2, 0), np.float32), special[:0])
        ]
        for rows in self._checked_section(1, lambda chunk: parse(layout, chunk, 1)):
            columns.append((written.add(rows.tokens), *rows[1:]))
        indexes, log_probs, backoffs, lines = map(np.concatenate, zip(*columns, strict=True))
        offsets = written.offsets[: written.size + 1]
        spelled = Vocabulary(written.text[: offsets[-1]], offsets)
        if not normalise_given and preparation.unit == "word" and needs_verbatim_text(spelled):
            preparation = preparation.with_options({"normalise": "none"})
        has_unk = UNKNOWN in indexes
        vocabulary, self._ids = vocabulary_of_written(
            spelled, preparation, layout.name, has_unk=has_unk
        )
        ids = self._ids[indexes]
        if END not in ids:
            raise layout.section_error(
                0, "the 1-grams have no </s>, so no sequence could end; add it"
            )
        unknown = np.flatnonzero(ids == UNKNOWN)  # Of these rows alone, KenLM uses the last.
        log_probs[unknown], backoffs[unknown] = log_probs[unknown[-1:]], backoffs[unknown[-1:]]
        section = Section(layout, len(vocabulary), self._resources)
        section.add(self._placed(ids[None], log_probs, backoffs, lines))
        # Every model has 1-grams for START and UNKNOWN, so add those that the file lacks.
        absent = special[~np.isin(special, ids)]
        log_zeros = np.full(len(absent), -np.inf, np.float32)
        section.add(self._placed(absent[None], log_zeros, np.zeros_like(log_zeros), absent))
        section.extend(self.tables)
        return vocabulary, preparation

    def read_ngrams(self, order: int) -> None:
        layout = self._layout

        def work(chunk: Chunk) -> PlacedLines:
            rows = parse(layout, chunk, order)
            indexes = self._written.find(rows.tokens)
            self._check_listed(rows, np.flatnonzero(indexes == UNKNOWN), order)
            return self._placed(self._ids.take(indexes.reshape(-1, order).T), *rows[1:])

        section = Section(layout, min(layout.counts[order - 1], self._room), self._resources)
        for placed in self._checked_section(order, work):
            section.add(placed)
        section.extend(self.tables)

    def _checked_section(self, order: int, work: Callable[[Chunk], _Part]) -> Iterator[_Part]:
        """Yield `work` of each chunk of a section, and refuse a count unlike the header's."""
        layout, found = self._layout, 0
        promised = layout.counts[order - 1]
        for part in stream(work, layout.section(order), self._resources.threads):
            found += part.size
            if found <= promised:
                self._advance(part.size)
                yield part
        if found != promised:
            raise layout.error(
                layout.line,
                f"the {order}-grams end after {found:,} rows, but the header says {promised:,}. "
                f"If none is lost, correct it to `ngram {order}={found}`",
            )

    def _placed(self, ngrams: I32, log_probs: F32, backoffs: F32, lines: I32) -> PlacedLines:
        log_probs[ngrams[-1] == START] = -np.inf
        for row in np.flatnonzero(log_probs > _ROUNDING)[:1]:
            raise self._layout.section_error(
                lines[row],
                f"the log probability {log_probs[row] / LN_10:.6g} is above 0, which no "
                "probability gives; correct it, or make the model again",
            )
        return PlacedLines.of(self.tables, ngrams, np.minimum(log_probs, 0), backoffs, lines)

    def _check_listed(self, rows: ParsedLines, unknown: Array, order: int) -> None:
        """Refuse a token that no 1-gram lists. It was found as UNKNOWN, as `<unk>` itself is."""
        data, starts, lengths, _ = rows.tokens
        spelled = data.take(starts[unknown, None] + np.arange(len(_UNK)), mode="clip")
        for i in unknown[(lengths[unknown] != len(_UNK)) | (spelled != _UNK).any(axis=1)][:1]:
            token = data[starts[i] :][: min(lengths[i], 60)].tobytes().decode(errors="replace")
            raise self._layout.section_error(
                rows.lines[i // order],
                f"{token!r} is not among the 1-grams. {REMEDY}",
            )
