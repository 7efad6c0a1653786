"""Read one column of a CSV or TSV file."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import Any, NamedTuple

from tallygram.records.batches import BATCH_SIZE, Batch
from tallygram.records.decoding import TextFile
from tallygram.records.fields import (
    RowError,
    batch_of_rows,
    listed,
    matching,
    needs_field,
    parse_weight,
)
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.limits import MAX_LINE

_LOOK_AHEAD = 100  # Lines in which to find the header and the separator.
_Field = str | int | None


class _Layout(NamedTuple):
    separator: str
    header: list[str]
    """The header's cells; or, with no header, as many empty cells as most rows have."""
    skipped: int
    """Lines before the first record."""


def read_table(
    file: TextFile, chunks: Iterator[str], form: str | None, field: _Field, weight_field: _Field
) -> Iterator[Batch]:
    """Yield the records. Rows with nothing in them are not records."""
    # The limit is the csv module's own global, 128 k characters by default.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    lines = chain.from_iterable(io.StringIO(chunk, newline="") for chunk in chunks)
    top = list(islice(lines, _LOOK_AHEAD))
    layout = _find_layout(file, top, form, field)
    try:
        column = _column(layout, field)
        weight_column = None if weight_field is None else _column(layout, weight_field)
    except RowError as error:
        raise DataError(f"{file.place(layout.skipped or 1)}: {error}") from None

    preamble = "".join(top[: layout.skipped])
    texts: list[str] = []
    weights: list[int] = []
    rows: list[str] = []
    size = 0
    needed = max(column, weight_column or 0) + 1
    usual = len(layout.header) if len(layout.header) >= needed else None
    for line, cells, row in _rows(file, chain(top[layout.skipped :], lines), layout, form):
        try:
            if len(cells) != usual:
                _check_width(cells, needed, layout)
            if weight_column is not None:
                weights.append(parse_weight(cells[weight_column]))
        except RowError as error:
            raise DataError(f"{file.place(line)}: {error}") from None
        texts.append(cells[column])
        rows.append(row)
        size += len(row)
        if size >= BATCH_SIZE:
            yield batch_of_rows("csv", texts, weights, rows, preamble)
            texts, weights, rows, size, preamble = [], [], [], 0, ""
    if rows or preamble:
        yield batch_of_rows("csv", texts, weights, rows, preamble)


def _reader(
    lines: Iterator[str], separator: str, form: str | None, *, strict: bool
) -> Iterator[list[str]]:
    quoting: Any = csv.QUOTE_NONE if form == "tabs" else csv.QUOTE_MINIMAL
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=True
    )


def _rows(
    file: TextFile, lines: Iterator[str], layout: _Layout, form: str | None
) -> Iterator[tuple[int, list[str], str]]:
    """Yield each row's first line number, its cells, and its text in the file."""
    parsed, originals = tee(lines)
    reader: Any = _reader(parsed, layout.separator, form, strict=True)
    first = line = layout.skipped + 1
    try:
        for cells, row in zip(reader, originals, strict=True):
            last = line
            if first + reader.line_num > line + 1:  # A quoted cell ran over more lines.
                last = first + reader.line_num - 1
                taken = [row, *islice(originals, last - line)]
                if form != "csv" and _are_whole_rows(taken, layout):
                    raise csv.Error("it runs over lines that look like whole rows")
                row = "".join(taken)
            if "".join(cells).strip():
                yield line, cells, row
            line = last + 1
    except csv.Error as error:
        other = ", or use --format tabs if quotes are plain text" * (layout.separator == "\t")
        raise DataError(
            f"{file.place(line)}: a quoted cell is not closed properly ({error}); "
            f"double each quote inside a quoted cell{other}"
        ) from None


def _are_whole_rows(lines: list[str], layout: _Layout) -> bool:
    tabs = len(layout.header) - 1
    return layout.separator == "\t" and tabs > 0 and all(line.count("\t") == tabs for line in lines)


def _check_width(cells: list[str], needed: int, layout: _Layout) -> None:
    if len(cells) < needed:
        raise RowError(f"the row has no column {needed}; complete it or remove it")
    if "".join(cells[len(layout.header) :]).strip():
        raise RowError(
            f"the row has {len(cells)} cells, not {len(layout.header)}; "
            f"put quotes around text that holds {layout.separator!r}"
        )


def _find_layout(file: TextFile, top: list[str], form: str | None, field: _Field) -> _Layout:
    """Find the first row that holds the field or, for a column number, the likeliest separator."""
    number = _number(field)
    only_tabs = form == "tabs" or (form == "tsv" and number is not None)
    separators = "\t" if only_tabs else "\t,;|" if form == "tsv" else ",\t;|"
    if field is not None and number is None:
        starts = [index for index, line in enumerate(top) if line.strip("\r\n\t ,;|")]
        headers = (_header_at(top, index, separators, form, str(field)) for index in starts)
        for header in filter(None, headers):
            # A title can be the field's name too. Then the header comes next, and has more in it.
            following = next(headers, None) if len(list(filter(None, header.header))) == 1 else None
            return following if following and any(following.header[1:]) else header

    shapes = {separator: _usual_width(top, separator, form) for separator in separators}
    fits = {separator: share for separator, (share, width) in shapes.items() if width > 1}
    best = [separator for separator in fits if fits[separator] == max(fits.values())]
    separator = "\t" if "\t" in best else [*best, separators[0]][0]
    width = shapes[separator][1]
    if number is not None:
        if len(best) > 1 and separator != "\t":
            raise DataError(
                f"{file.name}: its columns could be separated by any of {listed(best)}; "
                "add a header row and give --field a name"
            )
        return _Layout(separator, [""] * width, 0)
    rows = _reader(iter(top), separator, form, strict=False)
    names = next((row for row in rows if len(row) >= width and all(row[:2])), [])
    if field is None:
        raise needs_field(file.name, names)
    raise DataError(
        f"{file.name} has no field {field!r} in its first {_LOOK_AHEAD} lines, only "
        f"{listed(names)}; give --field one of those, or a column number"
    )


def _header_at(
    top: list[str], index: int, separators: str, form: str | None, field: str
) -> _Layout | None:
    """Return the layout if a row that holds the field starts at this line.

    Each start is parsed afresh, so that a stray quote in a title cannot hide the header.
    """
    found = []
    for separator in separators:
        reader: Any = _reader(iter(top[index:]), separator, form, strict=False)
        if matching(cells := next(reader), field):
            found.append(_Layout(separator, cells, index + reader.line_num))
    return max(found, key=lambda layout: len(layout.header), default=None)


def _usual_width(top: list[str], separator: str, form: str | None) -> tuple[float, int]:
    """Return the share of rows that have the commonest number of cells, and that number."""
    rows = _reader(iter(top), separator, form, strict=False)
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    width, rows_with_it = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return rows_with_it / max(widths.total(), 1), width


def _number(field: _Field) -> int | None:
    """Return a field as a column number, if it is one."""
    if not str(field).removeprefix("-").isdecimal():
        return None
    if int(str(field)) < 1:
        raise UsageError(f"column numbers start at 1, so there is no column {field}")
    return int(str(field))


def _column(layout: _Layout, field: _Field) -> int:
    found = matching(layout.header, str(field))
    if len(found) > 1:
        raise RowError(f"{len(found)} columns are named {field!r}; rename all but one")
    if found:
        return found[0]
    if (number := _number(field)) is None:
        raise RowError(
            f"no field {field!r} among {listed(filter(None, layout.header)) or 'unnamed columns'}; "
            "give both fields by name, or both by number"
        )
    return number - 1
