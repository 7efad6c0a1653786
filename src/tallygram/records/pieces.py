"""Make the pieces of an output: chosen records, records with more columns, or a table of figures.

A piece is made on the thread or worker that scored its batch, and `RecordWriter` joins the pieces.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from tallygram.records.batches import Batch, Columns, Wrapper
from tallygram.records.layouts import cell_reader
from tallygram.records.packed import Packed
from tallygram.records.sources import originals
from tallygram.runtime.arrays import I64, Array, Bool
from tallygram.runtime.errors import DataError, UsageError

# An apostrophe is here so that adding one can be undone.
_FORMULA = re.compile(r"['\t\r]|\s*[-=+@]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ | $')


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of an output. It pickles."""

    kind: str
    """As for a batch."""
    rows: Any
    """The text of each row, line end included; or for Parquet, an Arrow table."""
    preamble: str = ""
    wrapper: Wrapper = Wrapper()  # noqa: RUF009  A tuple cannot change.
    options: Mapping[str, Any] = field(default_factory=dict)
    """For pyarrow's writer."""

    def __len__(self) -> int:
        return len(self.rows)

    def records(self) -> list[Any]:
        """Return each row as a string or, from Parquet, as a dict."""
        return _listed(self.rows)


def chosen(batch: Batch, mask: Bool) -> Piece:
    """Return some of a batch's records, untouched."""
    if batch.kind == "parquet":
        from tallygram.records.arrow import take_rows

        return _like(batch, take_rows(batch.table, np.flatnonzero(mask)))
    if batch.wrapper.parallel is not None:
        raise DataError(
            f"the JSON has an array {batch.wrapper.parallel!r} as long as that of the texts, and "
            "the two would no longer line up; save it as JSON Lines, with an object for each text"
        )
    rows = originals(batch)
    kept = rows.where(mask) if isinstance(rows, Packed) else list(compress(rows, mask.tolist()))
    return Piece(batch.kind, kept, batch.preamble, batch.wrapper)


def annotated(batch: Batch, key: str, figures: Mapping[str, Any]) -> Piece:
    """Return the records of a CSV, TSV or Parquet file, with columns such as `KEY_loss` added."""
    if batch.kind == "jsonl":
        raise UsageError(
            "--annotate writes JSON Lines back as JSON Lines, so end the output's name in .jsonl; "
            "for a table of the scores, leave out --annotate"
        )
    if (columns := batch.columns) is None:
        raise UsageError(
            "--annotate needs the rows of JSON Lines, CSV or Parquet, and --field; "
            "for other text use --json"
        )
    added = {f"{key}_{name}": values for name, values in figures.items()}
    if taken := sorted(added.keys() & set(columns.names)):
        raise DataError(f"there is already a column {taken[0]!r}; give --annotate another key")
    if batch.kind == "parquet":
        from tallygram.records.arrow import pa
        from tallygram.records.parquet_rows import with_fields

        new = pa.table({name: _as_arrow(values) for name, values in added.items()})
        schema = with_fields(batch.table.schema, new.schema)
        return _like(batch, pa.table([*batch.table.columns, *new.columns], schema=schema))
    separator, width = columns.separator, len(columns.names)
    more = map(separator.join, zip(*map(_as_cells, added.values()), strict=True))
    rows = [
        _extended(row, width - len(cells), separator, new)
        for row, cells, new in zip(batch.originals, _cells_of(batch, columns), more, strict=True)
    ]
    preamble = batch.preamble
    if preamble and any(columns.names):
        preamble = _extended(preamble, 0, separator, separator.join(_as_cells(list(added))))
    return Piece("csv", rows, preamble)


def tabulated(
    figures: Mapping[str, Any], form: str, batch: Batch | None = None, rows: I64 | None = None
) -> Piece:
    """Return a table as `csv`, `tsv` or `parquet`. A column is an array, or a list of strings.

    If `batch` is from a CSV, TSV or Parquet file, the columns other than its text come last.
    Row i has those of record rows[i] or, with no `rows`, of record i.
    """
    others = {} if batch is None else _other_columns(batch, rows, set(figures))
    if form == "parquet":
        from tallygram.records.arrow import pa

        columns = {**figures, **others}
        table = pa.table({name: _as_arrow(columns[name]) for name in columns})
        if batch is None or batch.kind != "parquet":
            return Piece("parquet", table)
        from tallygram.records.parquet_rows import described_as

        sources = batch.table.select(_other_indexes(batch.columns)).schema
        return _like(batch, described_as(table, sources))
    separator = "\t" if form == "tsv" else ","
    cells = [*map(_as_cells, figures.values()), *map(_as_carried_cells, others.values())]
    lines = [separator.join(row) + "\n" for row in zip(*cells, strict=True)]
    return Piece("csv", lines, separator.join(_as_cells([*figures, *others])) + "\n")


def as_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula, or before another."""
    return "'" + text if _FORMULA.match(text) else text


def _like(batch: Batch, table: Any) -> Piece:
    assert batch.columns is not None
    return Piece("parquet", table, options=batch.columns.options)


def _cells_of(batch: Batch, columns: Columns) -> list[list[str]]:
    return list(cell_reader(iter(batch.originals), columns.separator, columns.form, strict=False))


def _extended(row: str, missing: int, separator: str, more: str) -> str:
    """Add cells to a row. It may lack some of the header's cells, or have empty ones to spare."""
    cells = row.rstrip("\r\n")
    end = row[len(cells) :] or "\n"
    cells = cells + separator * missing if missing >= 0 else cells.rsplit(separator, -missing)[0]
    return cells + separator + more + end


def _other_indexes(columns: Columns | None) -> list[int]:
    return [i for i in range(len(columns.names)) if i != columns.text] if columns else []


def _other_columns(batch: Batch, rows: I64 | None, taken: set[str]) -> dict[str, Any]:
    if (columns := batch.columns) is None:
        return {}
    rows = np.arange(batch.size) if rows is None else rows
    indexes = _other_indexes(columns)
    if batch.kind == "parquet":
        from tallygram.records.arrow import take_rows

        values = take_rows(batch.table.select(indexes), rows).columns
    else:
        cells, padding = _cells_of(batch, columns), [""] * len(columns.names)
        padded, order = [row + padding for row in cells], rows.tolist()
        values = [[padded[row][index] for row in order] for index in indexes]
    others: dict[str, Any] = {}
    for index, column in zip(indexes, values, strict=True):
        name = columns.names[index] or f"column_{index + 1}"
        while name in taken or name in others:
            name = f"input_{name}"
        others[name] = column
    return others


def _as_arrow(values: Any) -> Any:
    from tallygram.records.arrow import numbers, pa

    if isinstance(values, pa.ChunkedArray):
        return values
    if not _is_numeric(values):
        return pa.array(values, pa.string())
    return pa.array(values) if values.dtype == np.bool_ else numbers(values)


def _is_numeric(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def _as_cells(values: Any) -> Sequence[str]:
    if _is_numeric(values):
        if values.dtype == np.bool_:  # R reads no other spelling that pandas reads too.
            return ["TRUE" if value else "FALSE" for value in values.tolist()]
        return _as_digits(values)
    cells = {text: _quoted(as_text(text)) for text in set(values)}
    return [cells[text] for text in values]


def _as_digits(numbers: Array) -> list[str]:
    """Write each number with the fewest digits that read back as it. `str` is five times slower."""
    import orjson

    listed = orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)
    cells = listed[1:-1].decode().split(",")[: len(numbers)]
    for index in np.flatnonzero(~np.isfinite(numbers)).tolist():  # JSON has only null for these.
        cells[index] = str(numbers[index])
    return cells


def _as_carried_cells(values: Any) -> Sequence[str]:
    """Write a column of the input. It may hold numbers, and -5 must stay one."""
    texts = values if isinstance(values, list) else list(map(_cell_text, _listed(values)))
    cells = {t: _quoted(t if _NUMBER.fullmatch(t) else as_text(t)) for t in set(texts)}
    return [cells[text] for text in texts]


def _listed(values: Any) -> list[Any]:
    if not hasattr(values, "to_pylist"):
        return list(values)
    from tallygram.records.arrow import python_values

    return python_values(values)


def _cell_text(value: object) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
