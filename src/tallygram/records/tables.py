"""Read one column of a CSV or TSV file."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from tallygram.records.bad_rows import BadRows, Place, RowError, check_decoded, cut_short
from tallygram.records.batches import BYTE_ORDER_MARK, Batch, Header
from tallygram.records.decoding import TextFile, lines_of
from tallygram.records.fields import Field, batch_of_rows, parse_weight
from tallygram.records.layouts import (
    LOOK_AHEAD,
    Layout,
    cell_reader,
    find_column,
    find_layout,
    only_field,
)
from tallygram.runtime.errors import OPTION, DataError
from tallygram.runtime.limits import MAX_LINE

_FENCE = "```"  # Markdown's, around a table that was copied from a page or a chat.
_WRONG_WIDTH = "the wrong number of cells"


def read_table(
    file: TextFile,
    chunks: Iterator[str],
    form: str | None,
    field: Field,
    weight_field: Field,
    bad: BadRows,
) -> Iterator[Batch]:
    """Yield the records. Rows with nothing in them are not records."""
    # The limit is the csv module's own global, 128 k characters by default.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    lines: list[str] = []
    while len(lines) < LOOK_AHEAD and (chunk := next(chunks, "")):
        lines += lines_of(chunk)
    top = lines[:LOOK_AHEAD]
    field = only_field(file, top, form) if field is None else str(field)
    layout = find_layout(file, top, form, field)
    preamble = "".join(top[: layout.skipped])
    try:
        check_decoded(preamble, file)
    except RowError as error:
        raise DataError(f"{file.place(layout.skipped or 1)}: {error}") from None
    column = find_column(file, layout, field)
    weight_column = None if weight_field is None else find_column(file, layout, weight_field)
    header = Header(layout.header, column, layout.separator, form)
    if bad.decimal_mark and layout.separator == ";":  # As a spreadsheet saves it in Europe.
        bad.decimal_mark = ","
    parser = _Parser(file, layout, form, column, weight_column, bad, preamble.startswith(_FENCE))
    done, lines = layout.skipped, lines[layout.skipped :]
    while lines := lines or lines_of(next(chunks, "")):
        batch, used = parser.parse(lines, done, chunks)
        done, lines = done + used, lines[used:]
        if batch.text:
            yield replace(batch, preamble=preamble, kind="csv", header=header)
            preamble = ""
    if preamble:
        yield Batch("", originals=[], preamble=preamble, kind="csv", header=header)


@dataclass(frozen=True)
class _Parser:
    """Reads rows with the csv module."""

    file: TextFile
    layout: Layout
    form: str | None
    column: int
    weight_column: int | None
    bad: BadRows
    is_fenced: bool

    def parse(self, lines: list[str], done: int, chunks: Iterator[str]) -> tuple[Batch, int]:
        """Read the rows that begin in `lines`, which follow `done` others. Say how many were used.

        If the last row goes on in the next chunk, that chunk's lines are added to `lines`.
        """
        texts: list[str] = []
        weights: list[float] = []
        rows: list[str] = []
        column, last_name, width = self.column, self.layout.last_name, len(self.layout.header)
        checks_every_row = self.weight_column is not None or self.bad.skip or self.is_fenced
        usual_width = None if checks_every_row or column >= width else width
        first, stop, ran_out = 0, len(lines), False

        def further_lines() -> Iterator[str]:
            nonlocal ran_out
            for more in map(lines_of, chunks):
                lines.extend(more)
                yield from more
            ran_out = True

        while (start := first) < stop:
            given = chain(map(lines.__getitem__, range(start, len(lines))), further_lines())
            reader: Any = cell_reader(given, self.layout.separator, self.form, strict=True)
            try:
                for cells in reader:
                    last = start + reader.line_num
                    row = lines[first] if last == first + 1 else self._joined(lines[first:last])
                    is_usual = len(cells) == usual_width and cells[-1] != last_name
                    if (is_usual and cells[column].strip()) or self._is_record(
                        cells, row, Place(self.file, done + first + 1), weights
                    ):
                        texts.append(cells[column])
                        rows.append(row)
                    if (first := last) >= stop:
                        break
            except csv.Error as error:
                first += 1  # A stray quote must not take good rows with it.
                self._meet_bad_quote(error, Place(self.file, done + first), ran_out)
        return batch_of_rows(texts, weights, originals=rows), first

    def _joined(self, lines: list[str]) -> str:
        if self.form != "csv" and _are_whole_rows(lines, self.layout):
            raise csv.Error("it runs over lines that look like whole rows")
        return "".join(lines)

    def _is_record(self, cells: list[str], row: str, place: Place, weights: list[float]) -> bool:
        """Tell a record from an empty row, a repeated header or a bad row, and add its weight."""
        if "".join(cells).strip() in ("", _FENCE * self.is_fenced):
            return False
        if cells[-1] == self.layout.last_name and _is_header_again(cells, self.layout):
            return False
        needed = max(self.column, self.weight_column or 0) + 1
        try:
            check_decoded(row, self.file)
            _check_width(cells, needed, self.layout)
            self.bad.check(cells[self.column])
            if self.weight_column is not None:
                weights.append(parse_weight(cells[self.weight_column], self.bad.decimal_mark))
        except RowError as error:
            if self.bad.skip and len(cells) < needed and not row.endswith(("\n", "\r")):
                raise cut_short(place) from None
            self.bad.meet(error, place)
            return False
        return True

    def _meet_bad_quote(self, error: csv.Error, place: Place, is_at_end: bool) -> None:
        remedy = "double each quote inside a quoted cell"
        if self.layout.separator == "\t":
            remedy += f", or use {OPTION.format('tabs')} if quotes are plain text"
        message = f"a quoted cell is not closed properly ({error}); {remedy}"
        if is_at_end:
            raise DataError(f"{place}: {message}. If the file is cut short, get a whole copy")
        self.bad.meet(RowError(message, "a stray quote"), place)


def _is_header_again(cells: list[str], layout: Layout) -> bool:
    """Tell whether a row repeats the header, as happens where files were joined."""
    return [cells[0].lstrip(BYTE_ORDER_MARK).strip('"'), *cells[1:]] == layout.header


def _are_whole_rows(lines: list[str], layout: Layout) -> bool:
    tabs = len(layout.header) - 1
    return layout.separator == "\t" and tabs > 0 and all(line.count("\t") == tabs for line in lines)


def _check_width(cells: list[str], needed: int, layout: Layout) -> None:
    if len(cells) < needed:
        raise RowError(f"the row has no column {needed}; complete it or remove it", _WRONG_WIDTH)
    if len(cells) > len(layout.header) and "".join(cells[len(layout.header) :]).strip():
        raise RowError(
            f"the row has {len(cells)} cells, not {len(layout.header)}; "
            f"put quotes around text that holds {layout.separator!r}",
            _WRONG_WIDTH,
        )
