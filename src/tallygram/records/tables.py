"""Read one column of a CSV or TSV file."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import Any

from tallygram.records.batches import BATCH_SIZE, BYTE_ORDER_MARK, Batch
from tallygram.records.decoding import TextFile
from tallygram.records.fields import (
    RowError,
    batch_of_rows,
    parse_weight,
)
from tallygram.records.layouts import (
    LOOK_AHEAD,
    Field,
    Layout,
    cell_reader,
    find_column,
    find_layout,
)
from tallygram.runtime.errors import DataError
from tallygram.runtime.limits import MAX_LINE


def read_table(
    file: TextFile, chunks: Iterator[str], form: str | None, field: Field, weight_field: Field
) -> Iterator[Batch]:
    """Yield the records. Rows with nothing in them are not records."""
    # The limit is the csv module's own global, 128 k characters by default.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    lines = chain.from_iterable(io.StringIO(chunk, newline="") for chunk in chunks)
    top = list(islice(lines, LOOK_AHEAD))
    layout = find_layout(file, top, form, field)
    try:
        column = find_column(layout, field)
        weight_column = None if weight_field is None else find_column(layout, weight_field)
    except RowError as error:
        raise DataError(f"{file.place(layout.skipped or 1)}: {error}") from None

    preamble = "".join(top[: layout.skipped])
    texts: list[str] = []
    weights: list[int] = []
    rows: list[str] = []
    size = 0
    needed = max(column, weight_column or 0) + 1
    usual = len(layout.header) if len(layout.header) >= needed else None
    last_name = layout.header[-1] if len(layout.header) > 1 and layout.skipped else None
    for line, cells, row in _rows(file, chain(top[layout.skipped :], lines), layout, form):
        if cells[-1] == last_name and _is_header_again(cells, layout):
            continue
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


def _rows(
    file: TextFile, lines: Iterator[str], layout: Layout, form: str | None
) -> Iterator[tuple[int, list[str], str]]:
    """Yield each row's first line number, its cells, and its text in the file."""
    parsed, originals = tee(lines)
    reader: Any = cell_reader(parsed, layout.separator, form, strict=True)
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


def _is_header_again(cells: list[str], layout: Layout) -> bool:
    """Tell whether a row repeats the header, as happens where files were joined."""
    return [cells[0].lstrip(BYTE_ORDER_MARK).strip('"'), *cells[1:]] == layout.header


def _are_whole_rows(lines: list[str], layout: Layout) -> bool:
    tabs = len(layout.header) - 1
    return layout.separator == "\t" and tabs > 0 and all(line.count("\t") == tabs for line in lines)


def _check_width(cells: list[str], needed: int, layout: Layout) -> None:
    if len(cells) < needed:
        raise RowError(f"the row has no column {needed}; complete it or remove it")
    if "".join(cells[len(layout.header) :]).strip():
        raise RowError(
            f"the row has {len(cells)} cells, not {len(layout.header)}; "
            f"put quotes around text that holds {layout.separator!r}"
        )
