"""Write columns of results in any form: as a listing, a table or JSON, or added to the records.

A job gives `Report.part` a batch and its columns, such as `{"loss": losses}`, and never deals with
formats. A column of numbers is an array. Any other column is a list.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from tallygram.records.batches import Batch, Header
from tallygram.records.sources import Source, text_only, written_back
from tallygram.records.tables import cell_reader
from tallygram.records.writing import (
    ONE_EACH,
    RecordWriter,
    named_format,
    promised_format,
    python_list,
)
from tallygram.runtime.arrays import F64, I64, U8, Out
from tallygram.runtime.decimals import LONGEST, put_fixed, put_whole
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.kernels import kernel
from tallygram.runtime.layout import escaped, json_line, json_lines

Columns: TypeAlias = dict[str, Any]
"""Columns by name. They have a row for each record, unless one is `record`, which numbers the
batch's record that each row belongs to."""
Part: TypeAlias = "Batch | _Numbered | Iterable[bytes]"
"""One batch's part of an output. It pickles, so a cluster can send it back."""

_TABLES = "csv", "tsv", "parquet"
_TEXT, _WHOLE, _FRACTION = range(3)  # The kinds of column in a listing.
_TAB, _LINE_FEED = b"\t\n"
# A text that starts with an apostrophe gets another, so that taking one off is always right.
_FORMULA = re.compile(r"['\t\r]|\s*[-=+@]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ | $')


@dataclass(frozen=True)
class Report:
    """The form of an output. By default it is a listing: a line for each record, with tabs."""

    json: bool = False
    annotate: str | None = None
    """The key under which the columns are added to each record."""
    encoding: str = "utf-8"
    """That of the input, which an annotated CSV file keeps."""
    form: str | None = None
    """The format that the output's name asks for."""
    promised: str | None = None
    """The format that annotated records must have, to suit that name."""

    def __post_init__(self) -> None:
        if self.annotate is not None and not self.annotate.isprintable():
            raise UsageError(f"{OPTION.annotate} needs a printable key, not {self.annotate!a}")

    def named(self, output: PathLike | None, sources: Sequence[Source]) -> "Report":
        """Return the form that the options and the output's name ask for. They must agree."""
        form = named_format(output)
        report = replace(self, form=form, promised=promised_format(output, sources))
        if form not in _TABLES:
            return replace(report, json=self.json or (form is not None and self.annotate is None))
        if self.json:
            raise UsageError(
                f"{os.fspath(output or '')}: this name asks for {form.upper()}; leave out "
                f"{OPTION.json}, or write to a file that ends in .jsonl"
            )
        return report

    def sources(self, sources: Sequence[Source]) -> list[Source]:
        """Return the sources of one output, set to read as much of each record as it will hold."""
        is_carried = self.form in _TABLES or self.annotate is not None
        return written_back(sources, as_one=True) if is_carried else text_only(sources)

    def shape(self, batch: Batch) -> str:
        """Say whether a batch's results become a `table`, `json` or a `listing`."""
        if self.form in _TABLES or (self.annotate is not None and batch.kind in _TABLES):
            return "table"
        return "json" if self.json or self.annotate is not None else "listing"

    def part(self, batch: Batch, columns: Columns) -> Part:
        """Lay out a batch's results, beside its texts or inside its records.

        In JSON, the last column may be too large to hold. It is then an object whose
        `chunks(record)` yields a record's named tuples, a list at a time, as they are written.
        """
        shape, form = self.shape(batch), self.form or "csv"
        if shape == "listing":
            return [_listing(batch, columns)]
        if self.annotate is None:
            if "record" in columns:
                return _Numbered(columns, batch, form)
            columns = {"text": batch.exact_texts(), **columns}
            return _table(columns, form, batch) if shape == "table" else _objects(columns)
        if shape == "table":
            if "record" in columns:
                raise UsageError(f"a table of tokens is not the input; leave out {OPTION.annotate}")
            if self.json:
                raise UsageError(
                    f"{OPTION.annotate} adds columns to a table, and does not turn it into JSON; "
                    f"leave out {OPTION.json}, or leave out {OPTION.annotate} for the figures alone"
                )
            return _annotated_table(batch, self.annotate, columns)
        text = _annotated_json(batch, self.annotate, columns)
        if batch.kind == self.form == "json":  # Keep the array.
            elements = b"".join(text).decode().split("\n")[:-1]
            return Batch(kind="json", originals=elements, wrapper=batch.wrapper)
        return text

    def write(self, parts: Iterator[Part], file: IO[bytes]) -> None:
        """Join the parts of an output."""
        if (first := next(parts, None)) is None:
            return
        alike: Iterator[Any] = _alike(first, parts)
        if not isinstance(first, Batch | _Numbered):
            for text in chain.from_iterable(alike):
                file.write(text)
            return
        is_input = self.annotate is not None and isinstance(first, Batch) and first.kind != "json"
        encoding, promised = (self.encoding, self.promised) if is_input else ("utf-8", None)
        with RecordWriter(file, encoding, promised) as writer:
            for output in _renumbered(alike) if isinstance(first, _Numbered) else alike:
                writer.write(output)


def joined(batches: Iterable[Columns]) -> Columns:
    """Join the columns of one or more batches."""
    parts = list(batches)
    return {
        name: list(chain.from_iterable(part[name] for part in parts))
        if isinstance(column, list)
        else np.concatenate([part[name] for part in parts])
        for name, column in parts[0].items()
    }


class _Numbered(NamedTuple):
    """A table with a column `record`, which waits to be told the number of its first record."""

    columns: Columns
    batch: Batch
    form: str


def _renumbered(tables: Iterable[_Numbered]) -> Iterator[Batch]:
    done = 0
    for columns, batch, form in tables:
        yield _table(columns | {"record": columns["record"] + done}, form, batch, columns["record"])
        done += batch.size


def _alike(first: Part, rest: Iterable[Part]) -> Iterator[Part]:
    """Yield all the parts of an output, but refuse annotated tables among annotated JSON."""
    for part in chain([first], rest):
        if isinstance(part, Batch) != isinstance(first, Batch):
            raise DataError(f"the files are in different formats; {ONE_EACH}")
        yield part


def _listing(batch: Batch, columns: Columns) -> bytes:
    """Return a line for each record: its results and then its text, with tabs between."""
    numbers = [column for column in columns.values() if _is_numeric(column)]
    words = [map(_cell_text, column) for column in columns.values() if not _is_numeric(column)]
    if batch.documents is None and batch.with_returns is None and not words:
        cells = escaped(batch.text, by_line=True)
    else:
        texts = chain.from_iterable(zip(*words, batch.exact_texts(), strict=True))
        cells = "\n".join([*map(escaped, texts), ""])
    kinds = [
        (_FRACTION if column.dtype.kind == "f" else _WHOLE) if _is_numeric(column) else _TEXT
        for column in columns.values()
    ] + [_TEXT]
    data, values = np.frombuffer(cells.encode(), np.uint8), np.array(numbers, np.float64).T.ravel()
    out = np.empty(len(data) + len(values) * (LONGEST + 1), np.uint8)
    return out[: _write_lines(np.array(kinds, np.uint8), values, data, out)].tobytes()


@kernel
def _write_lines(kinds: U8, numbers: F64, texts: U8, out: Out[U8]) -> int:
    """Fill lines with the next number or the next line of text, by `kinds`. Return their size."""
    at = read = taken = 0
    while read < len(texts):
        for kind in kinds:
            if kind == _TEXT:
                while texts[read] != _LINE_FEED:
                    out[at], at, read = texts[read], at + 1, read + 1
                read += 1
            elif kind == _WHOLE:
                at, taken = put_whole(out, at, int(numbers[taken]), 1), taken + 1
            else:
                at, taken = put_fixed(out, at, numbers[taken], 6), taken + 1
            out[at], at = _TAB, at + 1
        out[at - 1] = _LINE_FEED
    return at


@dataclass(frozen=True)
class _Objects:
    """A JSON object for each record, between the texts `around` it, made as it is written."""

    columns: Columns
    around: Sequence[tuple[bytes, bytes]] | None

    def __iter__(self) -> Iterator[bytes]:
        columns, name = dict(self.columns), list(self.columns)[-1]
        large = columns.pop(name) if hasattr(columns[name], "chunks") else None
        values = (column.tolist() if _is_numeric(column) else column for column in columns.values())
        # Checking the lengths of the inner zip would double its cost.
        lines = json_lines(dict(zip(columns, row)) for row in zip(*values, strict=True))  # noqa: B905
        if large is None and self.around is None:
            yield lines
            return
        for record, line in enumerate(lines.splitlines()):
            before, after = self.around[record] if self.around else (b"", b"\n")
            if large is None:
                yield before + line + after
                continue
            yield b"%b%b,%b:[" % (before, line[:-1], json_line(name)[:-1])
            for number, chunk in enumerate(large.chunks(record)):
                yield b"," * (number > 0) + json_line([item._asdict() for item in chunk])[1:-2]
            yield b"]}" + after


def _objects(
    columns: Columns, around: Sequence[tuple[bytes, bytes]] | None = None
) -> Iterable[bytes]:
    objects = _Objects(columns, around)
    return objects if hasattr([*columns.values()][-1], "chunks") else [b"".join(objects)]


def _annotated_json(batch: Batch, key: str, columns: Columns) -> Iterable[bytes]:
    """Put the results before each object's closing brace, so that the rest stays as it was."""
    from tallygram.records.json_records import parse_record

    if batch.text and (
        batch.kind not in ("jsonl", "json") or any(row[0] in '"n' for row in batch.originals)
    ):
        raise UsageError(
            f"{OPTION.annotate} needs CSV, Parquet or the objects of JSON Lines, and "
            f"{OPTION.field}; for other text use {OPTION.json}"
        )
    if any((key in row or "\\u" in row) and key in parse_record(row) for row in batch.originals):
        raise DataError(f"a record already has the key {key!r}; give {OPTION.annotate} another")
    label, around = b", %b: " % json_line(key)[:-1], []
    for row in batch.originals:
        start, _, end = row.encode().rpartition(b"}")
        around.append((start + label, b"}" + end + b"\n" * (not end.endswith((b"\n", b"\r")))))
    return _objects(columns, around)


def _annotated_table(batch: Batch, key: str, figures: Columns) -> Batch:
    """Return the records of a CSV, TSV or Parquet file, with columns such as `KEY_loss` added."""
    if batch.kind == "jsonl":
        raise UsageError(
            f"{OPTION.annotate} writes JSON Lines back as JSON Lines, so end the output's name in "
            f".jsonl; for a table of the scores, leave out {OPTION.annotate}"
        )
    if (header := batch.header) is None:
        raise UsageError(
            f"{OPTION.annotate} needs the rows of JSON Lines, CSV or Parquet, and {OPTION.field}; "
            f"for other text use {OPTION.json}"
        )
    added = {f"{key}_{name}": values for name, values in figures.items()}
    if taken := sorted(added.keys() & set(header.names)):
        raise DataError(
            f"there is already a column {taken[0]!r}; give {OPTION.annotate} another key"
        )
    if batch.kind == "parquet":
        from tallygram.records.arrow import pa
        from tallygram.records.parquet_rows import with_fields

        new = pa.table({name: _as_arrow(values) for name, values in added.items()})
        schema = with_fields(batch.table.schema, new.schema)
        table = pa.table([*batch.table.columns, *new.columns], schema=schema)
        return Batch(kind="parquet", header=header, table=table)
    separator, width = header.separator, len(header.names)
    more = map(separator.join, zip(*map(_as_cells, added.values()), strict=True))
    rows = [
        _extended(row, width - len(cells), separator, new)
        for row, cells, new in zip(batch.originals, _cells_of(batch, header), more, strict=True)
    ]
    preamble = batch.preamble
    if preamble and any(header.names):
        preamble = _extended(preamble, 0, separator, separator.join(_as_cells(list(added))))
    return Batch(kind="csv", originals=rows, preamble=preamble)


def _table(figures: Columns, form: str, batch: Batch, rows: I64 | None = None) -> Batch:
    """Return a table as `csv`, `tsv` or `parquet`. A column is an array, or a list of strings.

    If `batch` is from a CSV, TSV or Parquet file, the columns other than its text come last.
    Row i has those of record rows[i] or, with no `rows`, of record i.
    """
    others = _other_columns(batch, rows, set(figures))
    if form == "parquet":
        from tallygram.records.arrow import pa
        from tallygram.records.parquet_rows import described_as

        columns = {**figures, **others}
        table = pa.table({name: _as_arrow(columns[name]) for name in columns})
        if batch.kind == "parquet":
            table = described_as(table, batch.table.select(_other_indexes(batch.header)).schema)
        return Batch(kind="parquet", header=batch.header, table=table)
    separator = "\t" if form == "tsv" else ","
    cells = [*map(_as_cells, figures.values()), *map(_as_carried_cells, others.values())]
    lines = [separator.join(row) + "\n" for row in zip(*cells, strict=True)]
    header = separator.join(_as_cells([*figures, *others])) + "\n"
    return Batch(kind="csv", originals=lines, preamble=header)


def as_text(text: str) -> str:
    """Put an apostrophe before a text that starts as a formula does, or with an apostrophe."""
    return "'" + text if _FORMULA.match(text) else text


def _cells_of(batch: Batch, header: Header) -> list[list[str]]:
    return list(cell_reader(iter(batch.originals), header.separator, header.form, strict=False))


def _extended(row: str, missing: int, separator: str, more: str) -> str:
    """Add cells to a row. It may lack some of the header's cells, or have empty ones to spare."""
    cells = row.rstrip("\r\n")
    end = row[len(cells) :] or "\n"
    cells = cells + separator * missing if missing >= 0 else cells.rsplit(separator, -missing)[0]
    return cells + separator + more + end


def _other_indexes(header: Header | None) -> list[int]:
    return [i for i in range(len(header.names)) if i != header.text] if header else []


def _other_columns(batch: Batch, rows: I64 | None, taken: set[str]) -> dict[str, Any]:
    if (header := batch.header) is None:
        return {}
    rows = np.arange(batch.size) if rows is None else rows
    indexes = _other_indexes(header)
    if batch.kind == "parquet":
        from tallygram.records.arrow import take_rows

        values = take_rows(batch.table.select(indexes), rows).columns
    else:
        cells, padding = _cells_of(batch, header), [""] * len(header.names)
        padded, order = [row + padding for row in cells], rows.tolist()
        values = [[padded[row][index] for row in order] for index in indexes]
    others: dict[str, Any] = {}
    for index, column in zip(indexes, values, strict=True):
        name = header.names[index] or f"column_{index + 1}"
        while name in taken or name in others:
            name = f"input_{name}"
        others[name] = column
    return others


def _as_arrow(values: Any) -> Any:
    from tallygram.records.arrow import numbers, pa

    if isinstance(values, pa.ChunkedArray):
        return values
    if not _is_numeric(values):
        if not set(map(type, values)) <= {str}:
            values = [None if value is None else _cell_text(value) for value in values]
        return pa.array(values, pa.string())
    return pa.array(values) if values.dtype == np.bool_ else numbers(values)


def _is_numeric(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def _as_cells(values: Any) -> Sequence[str]:
    if _is_numeric(values):
        if values.dtype == np.bool_:  # R reads no other spelling that pandas reads too.
            return ["TRUE" if value else "FALSE" for value in values.tolist()]
        # JSON has the fewest digits that read back as the number. `str` is five times slower.
        digits = json_line(values.tolist())[1:-2].decode().split(",")[: len(values)]
        for index in np.flatnonzero(~np.isfinite(values)).tolist():  # JSON has only null for these.
            digits[index] = str(values[index])
        return digits
    texts = values if set(map(type, values)) <= {str} else list(map(_cell_text, values))
    cells = {text: _quoted(as_text(text)) for text in set(texts)}
    return [cells[text] for text in texts]


def _as_carried_cells(values: Any) -> Sequence[str]:
    """Write a column of the input. It may hold numbers, and -5 must stay one."""
    texts = values if isinstance(values, list) else list(map(_cell_text, python_list(values)))
    cells = {t: _quoted(t if _NUMBER.fullmatch(t) else as_text(t)) for t in set(texts)}
    return [cells[text] for text in texts]


def _cell_text(value: object) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
