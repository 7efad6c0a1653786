"""Read one column of a CSV or TSV file, once its separator and header have been found."""

import contextlib
import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from tallygram.records.bad_rows import BadRows, Place, RowError, check_decoded, cut_short
from tallygram.records.batches import BYTE_ORDER_MARK, Batch, Header
from tallygram.records.decoding import TextFile, lines_of
from tallygram.records.fields import (
    Field,
    batch_of_rows,
    column_number,
    default_field,
    listed,
    matching,
    parse_weight,
)
from tallygram.runtime.errors import OPTION, DataError, no_text
from tallygram.runtime.limits import MAX_LINE, shown

LOOK_AHEAD = 100  # Lines in which to find the header and the separator.
_BLANK = "\r\n\t ,;|"  # What an empty row is made of.
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")  # Or a date.
# In a table of one column, only such a word shows that the first row is a header and not a text.
_USUAL_HEADER = re.compile(
    r"((first|given|last|full)[ _]?)?names?|(text|word|sentence|title|line|content)s?"
    r"|姓名|名字|名称|文本|句子|词语|标题|内容",
    re.IGNORECASE,
)
_FENCE = "```"  # Markdown's, around a table that was copied from a page or a chat.
_WRONG_WIDTH = "the wrong number of cells"


class _Layout(NamedTuple):
    """How a table is laid out."""

    separator: str
    header: list[str]
    """The header's cells; or, with no header, as many empty cells as most rows have."""
    skipped: int
    """Lines before the first record."""

    @property
    def last_name(self) -> str | None:
        """The last cell of the header, if a row that ends in it could be the header again."""
        return self.header[-1] if len(self.header) > 1 and self.skipped else None


def cell_reader(
    lines: Iterator[str], separator: str, form: str | None, *, strict: bool
) -> Iterator[list[str]]:
    """Return a reader of each row's cells."""
    quoting: Any = csv.QUOTE_NONE if form == "tabs" else csv.QUOTE_MINIMAL
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=True
    )


def _only_field(file: TextFile, top: list[str], form: str | None) -> str:
    """Return the field to read when none was chosen: `text`, or the header of the only column."""
    names = _likely_names(top, form)
    if not names:
        raise no_text(file.name, "read")
    field = default_field(file.name, names)
    if not _USUAL_HEADER.fullmatch(field.strip()):
        raise DataError(
            f"{file.name} begins with {listed(names)}, which could be a header or a text; give the "
            f"column's name with {OPTION.field} or, if it has no header, give {OPTION.field(1)}"
        )
    return field


def _find_layout(file: TextFile, top: list[str], form: str | None, field: str) -> _Layout:
    """Find the first row that holds the field or, for a column number, the likeliest separator."""
    if column_number(field) is not None:
        best, width = _likeliest_separators(top, "\t" if form == "tsv" else _separators(form), form)
        if len(best) > 1:
            raise DataError(
                f"{file.name}: its columns could be separated by any of {listed(best)}; add a "
                f"header row and give {OPTION.field} a name"
            )
        return _Layout(best[0], [""] * width, 0)
    starts = [index for index, line in enumerate(top) if line.strip(_BLANK)]
    headers = (_header_at(top, index, form, field) for index in starts)
    for start, header in zip(starts, headers, strict=False):
        if header is None:
            continue
        _require_title(file, top, start, header, form, field)
        # A title can be the field's name too. Then the header comes next, and has more in it.
        following = next(headers, None) if _filled(header.header) == 1 else None
        return following if following and any(following.header[1:]) else header
    raise DataError(
        f"{file.name} has no field {shown(field)} in its first {LOOK_AHEAD} lines, only "
        f"{listed(_likely_names(top, form))}; give {OPTION.field} one of those, or a column number"
    )


def _separators(form: str | None) -> str:
    """Return the separators to try, the most usual first."""
    return "\t" if form == "tabs" else "\t,;|" if form == "tsv" else ",\t;|"


def _likeliest_separators(
    top: list[str], separators: str, form: str | None
) -> tuple[list[str], int]:
    """Return the separators that give rows of the most even width, and that width.

    A tab wins a tie. If none of them gives two columns, the first is returned.
    """
    shapes = {separator: _usual_width(top, separator, form) for separator in separators}
    fits = {separator: share for separator, (share, width) in shapes.items() if width > 1}
    best = [separator for separator in fits if fits[separator] == max(fits.values())]
    best = ["\t"] if "\t" in best else best or [separators[0]]
    return best, shapes[best[0]][1]


def _likely_names(top: list[str], form: str | None) -> list[str]:
    """Guess the header, with no field to look for. A title is narrower, or fills only one cell."""
    (separator, *_), width = _likeliest_separators(top, _separators(form), form)
    rows = list(filter(_filled, cell_reader(iter(top), separator, form, strict=False)))
    if width > 1:
        rows = [row for row in rows if len(row) >= width and _filled(row[1:])] or rows
    return [cell for row in rows[:1] for cell in row if cell.strip()]


def _require_title(
    file: TextFile, top: list[str], start: int, layout: _Layout, form: str | None, field: Field
) -> None:
    """Require that whatever stands above the header at line `start` is a title.

    If a line there looks like a row of the table, it is probably the real header, and the field's
    name only happens to occur in a record.
    """
    separators = layout.separator if len(layout.header) > 1 else ",\t;|"
    for index, line in enumerate(top[:start]):
        rows = (next(cell_reader(iter([line]), each, form, strict=False)) for each in separators)
        cells = max(rows, key=len)
        is_set_off = not all(each.strip(_BLANK) for each in top[index:start])
        is_row = _is_like_a_row(line, cells, is_set_off, layout)
        if is_row and not _heads_numbers(top, layout, form):
            raise DataError(
                f"{file.place(index + 1)}: no field {shown(field)} among {listed(cells)}; give "
                f"{OPTION.field} one of those or, if line {start + 1} is the header, delete those "
                "above it"
            )


def _is_like_a_row(line: str, cells: list[str], is_set_off: bool, layout: _Layout) -> bool:
    """Tell whether a line looks like a row of the table, and not like a title.

    `is_set_off` says that an empty row stands between it and the header.
    """
    if not _filled(cells) or line.startswith(("sep=", "#")):  # Excel's hint, or a comment.
        return False
    if len(layout.header) == 1:
        is_prose = " " in line.strip() and len(cells) <= 1 + line.count(", ")
        return not (is_set_off or is_prose)
    if _filled(cells) < max(2, _filled(layout.header) - 1) or len(cells) < len(layout.header):
        return False
    if _NUMBER.fullmatch(layout.header[0]):
        return True
    # A title can hold the separator, as in "Births, 2026", "Source:,census" or "Saved,2026-01-31".
    is_label = cells[0].rstrip().endswith(":")
    is_dated = bool(_NUMBER.fullmatch(cells[1])) and (is_set_off or ", " in line)
    return not (is_label or (is_dated and _filled(cells) == 2))


def _heads_numbers(top: list[str], layout: _Layout, form: str | None) -> bool:
    """Tell whether the header holds no number but stands over a column of them."""
    rows = cell_reader(iter(top[layout.skipped :]), layout.separator, form, strict=False)
    columns = zip(layout.header, *filter(_filled, rows), strict=False)
    return not any(map(_NUMBER.fullmatch, layout.header)) and any(
        name.strip() and cells and all(map(_NUMBER.fullmatch, cells)) for name, *cells in columns
    )


def _filled(cells: list[str]) -> int:
    """Count the cells that are not empty."""
    return sum(bool(cell.strip()) for cell in cells)


def _header_at(top: list[str], index: int, form: str | None, field: str) -> _Layout | None:
    """Return the layout if a row that holds the field starts at this line.

    Each start is parsed afresh, so that a stray quote in a title cannot hide the header.
    """
    found = []
    for separator in _separators(form):
        reader: Any = cell_reader(iter(top[index:]), separator, form, strict=False)
        if matching(cells := next(reader), field):
            found.append(_Layout(separator, cells, index + reader.line_num))
    return max(found, key=lambda layout: len(layout.header), default=None)


def _usual_width(top: list[str], separator: str, form: str | None) -> tuple[float, int]:
    """Return the share of rows that have the commonest number of cells, and that number."""
    rows = cell_reader(iter(top), separator, form, strict=False)
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    width, rows_with_it = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return rows_with_it / max(widths.total(), 1), width


def _find_column(file: TextFile, layout: _Layout, field: Field) -> int:
    """Return a field's column, counted from 0."""
    place = file.place(layout.skipped or 1)
    found = matching(layout.header, str(field))
    if len(found) > 1:
        raise DataError(
            f"{place}: {len(found)} columns are named {shown(field)}; rename all but one"
        )
    if found:
        return found[0]
    if (number := column_number(field)) is None:
        names = listed(filter(None, layout.header)) or "unnamed columns"
        raise DataError(
            f"{place}: no field {shown(field)} among {names}; "
            "give both fields by name, or both by number"
        )
    return number - 1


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
    field = _only_field(file, top, form) if field is None else str(field)
    layout = _find_layout(file, top, form, field)
    preamble = "".join(top[: layout.skipped])
    try:
        check_decoded(preamble, file)
    except RowError as error:
        raise DataError(f"{file.place(layout.skipped or 1)}: {error}") from None
    column = _find_column(file, layout, field)
    weight_column = None if weight_field is None else _find_column(file, layout, weight_field)
    header = Header(layout.header, column, layout.separator, form)
    if bad.decimal_mark and layout.separator == ";":  # As a spreadsheet saves it in Europe.
        bad.decimal_mark = ","
    parser = _Parser(file, layout, form, column, weight_column, bad, preamble.startswith(_FENCE))
    done, lines = layout.skipped, lines[layout.skipped :]
    is_plain = not parser.checks_every_row
    while lines := lines or lines_of(next(chunks, "")):
        batch, used = (is_plain and parser.parse_plain(lines)) or parser.parse(lines, done, chunks)
        # If a row spanned lines or was left out, the next chunk is probably not plain either.
        is_plain = not parser.checks_every_row and len(batch.originals) == used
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
    layout: _Layout
    form: str | None
    column: int
    weight_column: int | None
    bad: BadRows
    is_fenced: bool

    @property
    def checks_every_row(self) -> bool:
        """Whether a row of the usual width, with some text, could still be bad or no record."""
        is_outside = self.column >= len(self.layout.header)
        return self.weight_column is not None or self.bad.skip or self.is_fenced or is_outside

    def parse_plain(self, lines: list[str]) -> tuple[Batch, int] | None:
        """Do as `parse` does in half the time, if every line is a whole record."""
        column, last_name, width = self.column, self.layout.last_name, len(self.layout.header)
        rows = cell_reader(iter(lines), self.layout.separator, self.form, strict=True)
        with contextlib.suppress(csv.Error):
            texts = [row[column] for row in rows if len(row) == width and row[-1] != last_name]
            if len(texts) == len(lines) and all(map(str.strip, texts)):
                return batch_of_rows(texts, [], originals=lines), len(lines)
        return None

    def parse(self, lines: list[str], done: int, chunks: Iterator[str]) -> tuple[Batch, int]:
        """Read the rows that begin in `lines`, which follow `done` others. Say how many were used.

        If the last row goes on in the next chunk, that chunk's lines are added to `lines`.
        """
        texts: list[str] = []
        weights: list[float] = []
        rows: list[str] = []
        column, last_name, width = self.column, self.layout.last_name, len(self.layout.header)
        usual_width = None if self.checks_every_row else width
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
        tabs = len(self.layout.header) - 1 if self.layout.separator == "\t" else 0
        if self.form != "csv" and tabs > 0 and all(line.count("\t") == tabs for line in lines):
            raise csv.Error("it runs over lines that look like whole rows")
        return "".join(lines)

    def _is_record(self, cells: list[str], row: str, place: Place, weights: list[float]) -> bool:
        """Tell a record from an empty row, a repeated header or a bad row, and add its weight."""
        if "".join(cells).strip() in ("", _FENCE * self.is_fenced):
            return False
        unmarked = [cells[0].lstrip(BYTE_ORDER_MARK).strip('"'), *cells[1:]]
        if cells[-1] == self.layout.last_name and unmarked == self.layout.header:
            return False  # The header comes again where files were joined.
        needed, width = max(self.column, self.weight_column or 0) + 1, len(self.layout.header)
        try:
            check_decoded(row, self.file)
            if len(cells) < needed:
                message = f"the row has no column {needed}; complete it or remove it"
                raise RowError(message, _WRONG_WIDTH)
            if len(cells) > width and "".join(cells[width:]).strip():
                raise RowError(
                    f"the row has {len(cells)} cells, not {width}; "
                    f"put quotes around text that holds {self.layout.separator!r}",
                    _WRONG_WIDTH,
                )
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
