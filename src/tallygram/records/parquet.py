"""Read Parquet or an Arrow stream, a few rows at a time."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tallygram.records.arrow import LISTS, column_at, pa, packed_texts, take_rows
from tallygram.records.bad_rows import BadRows, Place, RowError
from tallygram.records.batches import BATCH_SIZE, Batch, Header, PackedStrings
from tallygram.records.decoding import TextFile
from tallygram.records.fields import (
    Field,
    column_number,
    default_field,
    dotted_names,
    listed,
    parse_weight,
    steps,
)
from tallygram.records.parquet_rows import RowPlan, opened
from tallygram.runtime.errors import DataError
from tallygram.runtime.limits import shown
from tallygram.runtime.progress import Advance

_MOST_ROWS = 1 << 14  # In one read. A column of repeated values is far larger once it is read.


def read_parquet(
    file: TextFile,
    field: Field,
    weight_field: Field,
    bad: BadRows,
    advance: Advance,
    plan: RowPlan | None,
) -> Iterator[Batch]:
    """Yield the records, with their whole rows if there is a plan for those.

    A file with no rows gives an empty batch, which carries the schema.
    """
    with opened(file, plan and plan.int96_unit) as parquet:
        schema = parquet.schema_arrow
        if field is None:  # The index that pandas saves does not count as a field.
            names = [n for n in dotted_names(schema, _inside) if not n.startswith("__index_level_")]
            field = default_field(file.name, names, has_lines=False)
        paths = [_path(file, schema, name) for name in (field, weight_field) if name is not None]
        wanted = None if plan else [_columns_for(schema, path) for path in paths]
        names = (plan.schema if plan else schema).names
        text = names.index(paths[0][0]) if len(paths[0]) == 1 else None
        for before, rows, compression in _reads(parquet, file, wanted, advance):
            options = {**plan.options, "compression": compression} if plan else {}
            header = Header(names, text, options=options)
            whole = plan and plan.whole_rows(rows, before, file.name)
            texts, *weights = (column_at(rows, path) for path in paths)
            for first, packed in packed_texts(texts, f"{file.name}: the field {shown(field)}"):
                counts = weights[0].slice(first, len(packed)).to_pylist() if weights else None
                place = Place(file, before + first + 1, "row")
                batch, good = _batch(packed, counts, place, bad)
                table = None if whole is None else whole.slice(first, len(packed))
                if table is not None and good is not None:
                    table = take_rows(table, good)
                yield dataclasses.replace(batch, kind="parquet", header=header, table=table)


def _reads(
    parquet: Any, file: TextFile, wanted: list[str] | None, advance: Advance
) -> Iterator[tuple[int, Any, str]]:
    """Yield some rows, with how many come before them in the file, and their compression.

    A part of a file has the same share of its row groups as it has of its bytes. An Arrow
    stream has no index, so its first part has all of it.
    """
    groups, size = getattr(parquet, "num_row_groups", 0), TextFile(file.path).size or 1
    first, stop = (math.ceil(groups * place / size) for place in file.part or (0, size))
    before, is_empty = 0, True
    for rows in getattr(parquet, "stream", ()) if not file.part or not file.part[0] else ():
        rows.validate(full=True)  # Kernels trust the strings' offsets.
        yield before, rows, "snappy"
        before, is_empty = before + len(rows), False
        advance(rows.nbytes)
    for index in range(stop):
        group = parquet.metadata.row_group(index)
        if index >= first and group.num_rows:
            step = min(group.num_rows * 2 * BATCH_SIZE // (group.total_byte_size + 1), _MOST_ROWS)
            done, is_empty = 0, False
            for rows in parquet.iter_batches(step + 1, [index], wanted, use_threads=False):
                # Only now: to ask about a damaged column before reading it aborts the process.
                yield before + done, rows, "" if wanted else _compression(group)
                done += len(rows)
                advance(size * len(rows) // parquet.metadata.num_rows)
        before += group.num_rows
    if is_empty:
        yield 0, pa.RecordBatch.from_pylist([], parquet.schema_arrow), "snappy"


def _inside(kind: Any) -> dict[str, Any] | None:
    """Return the fields of a schema, a struct or a list of structs, and None for any other type."""
    if isinstance(kind, LISTS) and not pa.types.is_map(kind):
        return _inside(kind.value_type)
    has_fields = isinstance(kind, pa.Schema | pa.StructType)
    return {field.name: field.type for field in kind} if has_fields else None


def _path_to(kind: Any, field: str) -> list[str] | None:
    fields = _inside(kind) or {}
    for name, rest in steps(list(fields), field):
        if (inner := _path_to(fields[name], rest) if rest else []) is not None:
            return [name, *inner]
    return None


def _columns_for(kind: Any, path: list[str]) -> str:
    """Return the name under which pyarrow reads a field. It reads a list only as a whole."""
    inner = kind.field(path[0]).type
    is_last = len(path) == 1 or not pa.types.is_struct(inner)
    return path[0] if is_last else f"{path[0]}.{_columns_for(inner, path[1:])}"


def _path(file: TextFile, schema: Any, field: str | int) -> list[str]:
    path = _path_to(schema, str(field))
    if path is None and (number := column_number(field)) and number <= len(schema):
        path = [schema.names[number - 1]]
    if path is None or schema.names.count(path[0]) > 1:
        raise DataError(
            f"{file.name} has no one field {shown(field)} among "
            f"{listed(dotted_names(schema, _inside))}; name one of those"
        )
    return path


def _compression(group: Any) -> str:
    """Return a row group's compression, by the name that pyarrow's writer has for it."""
    name = group.column(0).compression.lower()
    same = name if name in ("gzip", "brotli", "zstd", "lz4") else "snappy"
    return "none" if name == "uncompressed" else same


def _batch(
    texts: PackedStrings, weights: list[Any] | None, first: Place, bad: BadRows
) -> tuple[Batch, Any]:
    """Return the rows that can be read, and their indexes, or None for all of them."""
    if weights is None:
        with contextlib.suppress(UnicodeDecodeError):
            if not bad.fault_in((whole := texts.batch()).text):
                return whole, None
    good, counts = np.ones(len(texts), np.bool_), []
    for row in range(len(texts)):
        try:
            bad.check(_decoded(texts, row))
            counts.append(1 if weights is None else parse_weight(weights[row], bad.decimal_mark))
        except RowError as error:
            good[row] = False
            bad.meet(error, first._replace(number=first.number + row))
    given = None if weights is None else np.array(counts, None if counts else np.int64)
    kept = PackedStrings(texts.data, texts.starts[good], texts.stops[good])
    return kept.batch(weights=given), np.flatnonzero(good)


def _decoded(texts: PackedStrings, row: int) -> str:
    try:
        return str(texts[row])
    except UnicodeDecodeError:
        raise RowError("the text is not utf-8; mend the row", "bytes that are not utf-8") from None
