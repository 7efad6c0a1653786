"""Turn Arrow's arrays of strings into batches. Only this file imports pyarrow."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from tallygram.records.batches import BATCH_SIZE, PackedStrings
from tallygram.runtime.arrays import Array, offsets_of
from tallygram.runtime.errors import DataError, MissingExtraError

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError as error:
    raise MissingExtraError.of("Parquet", "arrow") from error

__all__ = ["pa", "pq"]

LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_TEXT_TYPES = (
    pa.string(), pa.large_string(), pa.string_view(),
    pa.binary(), pa.large_binary(), pa.binary_view(),
)  # fmt: skip


def packed_texts(array: Any, name: str) -> Iterator[tuple[int, PackedStrings]]:
    """Yield an array's strings, a batch's worth at a time, each with the index of its first.

    A missing value is an empty string. An empty array gives one empty result.
    """
    if pa.types.is_dictionary(array.type):
        values = array.dictionary
        is_text = values.type in _TEXT_TYPES
        array = (values.cast(pa.large_binary()) if is_text else values).take(array.indices)
    if array.null_count == len(array):  # With no value to go by, a column's type can be anything.
        array = pa.nulls(len(array), pa.large_binary())
    if array.type not in _TEXT_TYPES:
        raise DataError(f"{name} holds {str(array.type)[:200]}, not strings; choose one with text")
    is_narrow = array.type in (pa.string(), pa.binary())
    array = array if is_narrow else array.cast(pa.large_binary())
    validity, offsets, data = array.buffers()
    offsets = np.frombuffer(
        offsets, np.int32 if is_narrow else np.int64, array.offset + len(array) + 1
    )
    offsets = offsets[array.offset :].astype(np.int64)
    stops = offsets[1:]
    if array.null_count:  # Arrow allows a missing value to have bytes.
        byte, bit = divmod(array.offset, 8)
        flags = np.frombuffer(validity, np.uint8)[byte:]
        is_present = np.unpackbits(flags, count=bit + len(array), bitorder="little")[bit:]
        stops = np.where(is_present, stops, offsets[:-1])
    data = np.frombuffer(data or b"", np.uint8)
    sizes = offsets - offsets[0] + np.arange(len(offsets))
    cuts = np.searchsorted(sizes, np.arange(BATCH_SIZE, sizes[-1] - BATCH_SIZE // 2, BATCH_SIZE))
    for first, stop in pairwise([0, *sorted({*cuts.tolist(), len(array)})]):
        base = offsets[first]
        starts, ends = offsets[first:stop] - base, stops[first:stop] - base
        yield first, PackedStrings(data[base : offsets[stop]], starts, ends)


def column_at(rows: Any, path: list[str]) -> Any:
    """Return a table's column, or a field inside it. The strings of a list become lines."""
    return _field_at(rows.column(path[0]), path[1:])


def _field_at(column: Any, path: list[str]) -> Any:
    if isinstance(column.type, LISTS) and not pa.types.is_map(column.type):
        import pyarrow.compute as pc

        lines = _field_at(column.flatten(), path)
        if lines.type not in _TEXT_TYPES:
            return lines  # Its type is then named in the error.
        offsets = offsets_of(pc.list_value_length(column).fill_null(0).to_numpy())
        lines = lines.cast(pa.large_binary()).fill_null(b"")
        separator = pa.scalar(b"\n", lines.type)
        return pc.binary_join(pa.LargeListArray.from_arrays(offsets, lines), separator)
    if not path:
        return column
    # Unlike `field`, `flatten` makes the parts of a missing struct missing.
    return _field_at(column.flatten()[column.type.get_field_index(path[0])], path[1:])


def numbers(values: Array) -> Any:
    """Return an array of numbers as Arrow's. `pa.array` would spend 0.4 s on importing pandas."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def take_rows(table: Any, rows: Any) -> Any:
    """Return the rows at some indexes, with the same schema."""
    indexes = numbers(np.asarray(rows, np.int64))

    def take(column: Any) -> Any:
        try:
            return column.take(indexes)
        except pa.ArrowNotImplementedError:  # It has no way to take from string views.
            whole = column.combine_chunks()
            return pa.concat_arrays([whole[:0], *(whole[i : i + 1] for i in rows)])

    return pa.Table.from_arrays(list(map(take, table.columns)), schema=table.schema)
