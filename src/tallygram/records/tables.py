"""Read one column of a CSV or TSV file."""

import csv
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from tallygram.records.bad_rows import BadRows, Place, RowError, check_decoded, cut_short
from tallygram.records.batches import BYTE_ORDER_MARK, Batch, Columns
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
from tallygram.records.table_scanner import scan_table
from tallygram.runtime.errors import DataError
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
    lines = _Lines(chunks)
    top = list(islice(lines, LOOK_AHEAD))
    field = only_field(file, top, form) if field is None else str(field)
    layout = find_layout(file, top, form, field)
    preamble = "".join(top[: layout.skipped])
    try:
        check_decoded(preamble, file)
    except RowError as error:
        raise DataError(f"{file.place(layout.skipped or 1)}: {error}") from None
    column = find_column(file, layout, field)
    weight_column = None if weight_field is None else find_column(file, layout, weight_field)
    lines.put_back(top[layout.skipped :])
    columns = Columns(layout.header, column, layout.separator, form)
    if bad.decimal_mark and layout.separator == ";":  # As a spreadsheet saves it in Europe.
        bad.decimal_mark = ","
    is_fenced = preamble.startswith(_FENCE)
    parser = _Parser(file, layout, form, column, weight_column, bad, is_fenced)
    while text := lines.take_text():
        scanned = None if is_fenced else scan_table(text, layout, form, column, weight_column)
        if scanned and not bad.fault_in(scanned[0].text):
            batch, used, unfinished = scanned
            lines.done += used
            lines.waiting.extend(lines_of(unfinished))
        else:
            lines.waiting.extend(lines_of(text))
            batch = parser.parse(lines)
        if batch.text:
            yield replace(batch, preamble=preamble, kind="csv", columns=columns)
            preamble = ""
    if preamble:
        yield Batch("", originals=[], preamble=preamble, kind="csv", columns=columns)


class _Lines:
    """A file's lines, which can be taken one at a time or a chunk at a time, and put back."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self.waiting: deque[str] = deque()
        self.done = 0
        self.taken: list[str] = []
        """The lines given since this list was last emptied."""
        self.ran_out = False

    def __iter__(self) -> Iterator[str]:
        while self.waiting or self._read_more():
            self.done += 1
            self.taken.append(line := self.waiting.popleft())
            yield line

    def _read_more(self) -> bool:
        self.waiting.extend(lines_of(next(self._chunks, "")))
        self.ran_out = not self.waiting
        return not self.ran_out

    def put_back(self, lines: list[str]) -> None:
        self.waiting.extendleft(reversed(lines))
        self.done, self.ran_out = self.done - len(lines), False

    def take_text(self) -> str:
        """Take the waiting lines and the next chunk, without counting them as done."""
        text = "".join(self.waiting) + next(self._chunks, "")
        self.waiting.clear()
        return text


@dataclass(frozen=True)
class _Parser:
    """Reads rows with the csv module. It decides about all that the quick scanner declines."""

    file: TextFile
    layout: Layout
    form: str | None
    column: int
    weight_column: int | None
    bad: BadRows
    is_fenced: bool

    def parse(self, lines: _Lines) -> Batch:
        """Read the rows that begin in the waiting lines."""
        layout, weight_column = self.layout, self.weight_column
        texts: list[str] = []
        weights: list[float] = []
        rows: list[str] = []
        needed = max(self.column, weight_column or 0) + 1
        usual = len(layout.header) if len(layout.header) >= needed else None
        for line, cells, row in self._rows(lines):
            if cells[-1] == layout.last_name and _is_header_again(cells, layout):
                continue
            try:
                check_decoded(row, self.file)
                if len(cells) != usual:
                    _check_width(cells, needed, layout)
                self.bad.check(cells[self.column])
                if weight_column is not None:
                    weights.append(parse_weight(cells[weight_column], self.bad.decimal_mark))
            except RowError as error:
                if self.bad.skip and len(cells) < needed and not row.endswith(("\n", "\r")):
                    raise cut_short(Place(self.file, line)) from None
                self.bad.meet(error, Place(self.file, line))
                continue
            texts.append(cells[self.column])
            rows.append(row)
        return batch_of_rows(texts, weights, originals=rows)

    def _rows(self, lines: _Lines) -> Iterator[tuple[int, list[str], str]]:
        """Yield each row's first line number, its cells, and its text in the file."""
        layout, taken, stop = self.layout, lines.taken, lines.done + len(lines.waiting)
        reader = cell_reader(iter(lines), layout.separator, self.form, strict=True)
        not_records = ("", _FENCE) if self.is_fenced else ("",)
        while (line := lines.done + 1) <= stop:
            taken.clear()
            try:
                cells = next(reader)
                if len(taken) > 1 and self.form != "csv" and _are_whole_rows(taken, layout):
                    raise csv.Error("it runs over lines that look like whole rows")
            except csv.Error as error:
                self._meet_bad_quote(error, Place(self.file, line), lines.ran_out)
                lines.put_back(taken[1:])  # A stray quote must not take good rows with it.
                continue
            if "".join(cells).strip() not in not_records:
                yield line, cells, "".join(taken)

    def _meet_bad_quote(self, error: csv.Error, place: Place, is_at_end: bool) -> None:
        remedy = "double each quote inside a quoted cell"
        if self.layout.separator == "\t":
            remedy += ", or use --format tabs if quotes are plain text"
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
    if "".join(cells[len(layout.header) :]).strip():
        raise RowError(
            f"the row has {len(cells)} cells, not {len(layout.header)}; "
            f"put quotes around text that holds {layout.separator!r}",
            _WRONG_WIDTH,
        )
