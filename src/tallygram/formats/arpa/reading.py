"""Read an ARPA file as a model."""

from collections.abc import Callable, Container, Iterator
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
from tallygram.runtime.arrays import I32, Array
from tallygram.runtime.errors import warn
from tallygram.runtime.files import PathLike, display_name, located, reading
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import stream
from tallygram.text.lexicon import Lexicon
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN, WORDS, Spans
from tallygram.text.vocabulary import Vocabulary

_ROUNDING = 1e-3 * LN_10  # A log probability up to this is a probability of 1, badly rounded.
_UNK = np.frombuffer(b"<unk>", np.uint8)
_Part = TypeVar("_Part", bound=tuple[object, ParsedLines])


def read_arpa(
    path: PathLike, preparation: Preparation, resources: Resources, given: Container[str]
) -> BackoffModel:
    """Read a file in one pass. The probabilities are as written, whether or not they sum to 1.

    Unless `normalise` is `given`, text is not normalised if that would put words out of reach.
    """
    with reading(path) as file:
        layout, tables = Layout(file, display_name(path)), Tables(resources)
        with progress.task("Reading ARPA", sum(layout.counts)) as advance:
            reader = _Reader(layout, tables, advance)
            vocabulary, preparation = reader.read_unigrams(preparation, "normalise" in given)
            for order, promised in enumerate(layout.counts[1:], 2):
                # A header can promise any number of lines, but each takes some bytes.
                reader.read_ngrams(order, min(promised, located(path).stat().st_size // 4))
        layout.finish()
    if "unit" not in given and preparation.mode == WORDS:  # Verbatim characters are token ids.
        warn_if_characters(vocabulary, layout.name)
    tables.add_suffixes()
    levels = zip(tables.tokens, tables.log_probs, strict=True)
    is_open = any((log_probs[tokens == UNKNOWN] > -np.inf).any() for tokens, log_probs in levels)
    return tables.model(preparation.suited_to(vocabulary), vocabulary, is_open)


class _Reader:
    """Turns each section in turn into a level of some tables."""

    def __init__(self, layout: Layout, tables: Tables, advance: progress.Advance) -> None:
        self._layout, self._tables, self._advance = layout, tables, advance
        self._written = Lexicon()  # The 1-grams as the file spells them. `_ids` has each one's id.

    def read_unigrams(
        self, preparation: Preparation, normalise_given: bool
    ) -> tuple[Vocabulary, Preparation]:
        layout, written = self._layout, self._written
        special = np.array([START, UNKNOWN], np.int32)
        columns = [(special[:0], *np.empty((2, 0), np.float32), special[:0])]
        for tokens, parsed in self._checked_section(1, lambda chunk: parse(layout, chunk, 1)):
            columns.append((written.add(tokens), *parsed))
        indexes, log_probs, backoffs, lines = map(np.concatenate, zip(*columns, strict=True))
        offsets = written.offsets[: written.size + 1]
        spelled = Vocabulary(written.text[: offsets[-1]], offsets)
        if not normalise_given and preparation.unit == "word" and needs_verbatim_text(spelled):
            preparation = preparation.with_options({"normalise": "none"})
        vocabulary, self._ids = vocabulary_of_written(
            spelled, preparation, layout.name, has_unk=UNKNOWN in indexes
        )
        if END not in (ids := self._ids[indexes]):
            raise layout.section_error(
                0, "the 1-grams have no </s>, so no sequence could end; add it"
            )
        unknown = np.flatnonzero(ids == UNKNOWN)  # If `<unk>` is repeated, KenLM uses the last.
        log_probs[unknown], backoffs[unknown] = log_probs[unknown[-1:]], backoffs[unknown[-1:]]
        section = Section(self._tables, len(vocabulary))
        section.add(self._place(section, ids[None], ParsedLines(log_probs, backoffs, lines)))
        # Every model has 1-grams for START and UNKNOWN, so add those that the file lacks.
        absent = special[~np.isin(special, ids)]
        log_zeros = np.full(len(absent), -np.inf, np.float32)
        section.add(section.place(absent[None], log_zeros, np.zeros_like(log_zeros), absent))
        self._finish(section)
        return vocabulary, preparation

    def read_ngrams(self, order: int, room: int) -> None:
        section = Section(self._tables, room)

        def work(chunk: Chunk) -> tuple[PlacedLines, ParsedLines]:
            tokens, parsed = parse(self._layout, chunk, order)
            indexes = self._written.find(tokens)
            self._check_listed(tokens, np.flatnonzero(indexes == UNKNOWN), parsed.lines, order)
            ngrams = self._ids.take(indexes.reshape(-1, order).T)
            return self._place(section, ngrams, parsed), parsed

        for placed, _ in self._checked_section(order, work):
            section.add(placed)
        self._finish(section)

    def _checked_section(self, order: int, work: Callable[[Chunk], _Part]) -> Iterator[_Part]:
        """Yield `work` of each chunk of a section, and refuse a count unlike the header's."""
        layout, found = self._layout, 0
        promised = layout.counts[order - 1]
        for part in stream(work, layout.section(order), self._tables.resources.threads):
            found += len(part[1].lines)
            if found <= promised:
                self._advance(len(part[1].lines))
                yield part
        if found != promised:
            raise layout.error(
                layout.line,
                f"the {order}-grams end after {found:,} lines, but the header says {promised:,}. "
                f"If none is lost, correct it to `ngram {order}={found}`",
            )

    def _place(self, section: Section, ngrams: I32, parsed: ParsedLines) -> PlacedLines:
        log_probs, backoffs, lines = parsed
        log_probs[ngrams[-1] == START] = -np.inf
        for i in np.flatnonzero(log_probs > _ROUNDING)[:1]:
            raise self._layout.section_error(
                lines[i],
                f"the log probability {log_probs[i] / LN_10:.6g} is above 0, which no "
                "probability gives; correct it, or make the model again",
            )
        return section.place(ngrams, np.minimum(log_probs, 0), backoffs, lines)

    def _finish(self, section: Section) -> None:
        for first, again in section.finish()[:1]:
            problem = f"the n-gram of line {self._layout.heading_line + first} again"
            rule = "with other numbers. Of any such lines the first is used, as in KenLM"
            warn(self._layout.section_error(again, f"{problem}, {rule}").unworded)

    def _check_listed(self, tokens: Spans, unknown: Array, lines: I32, order: int) -> None:
        """Refuse a token that no 1-gram lists. It was found as UNKNOWN, as `<unk>` itself is."""
        data, starts, lengths, _ = tokens
        spelled = data.take(starts[unknown, None] + np.arange(len(_UNK)), mode="clip")
        for i in unknown[(lengths[unknown] != len(_UNK)) | (spelled != _UNK).any(axis=1)][:1]:
            token = data[starts[i] :][: min(lengths[i], 60)].tobytes().decode(errors="replace")
            problem = f"{token!r} is not among the 1-grams. {REMEDY}"
            raise self._layout.section_error(lines[i // order], problem)
