"""Read a column of pandas, Polars, Arrow or Hugging Face `datasets`, none of which is required."""

import functools
import importlib.util
from collections.abc import Iterator
from typing import Any

from tallygram.records.batches import Batch, batches_of
from tallygram.records.fields import Field, default_field, listed, matching
from tallygram.records.sources import BatchSource
from tallygram.runtime.errors import DataError

_NAME, _TABLE = "the column given", "the table given"
_ROWS = 1 << 12  # Taken from a data set at a time. They may be scattered over a file.


def column_source(column: Any) -> BatchSource | None:
    """Return the source for a column, or None for any other iterable. A missing value is blank."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(column).__mro__}
    if "datasets" in libraries and _place_in_data_set(column):
        read = _from_data_set
    elif "pandas" in libraries and hasattr(column, "to_numpy"):
        read = _from_pandas
    elif "polars" in libraries and hasattr(column, "to_arrow"):
        read = _from_polars
    elif "pyarrow" in libraries and hasattr(column, "type"):
        read = _from_arrow
    else:
        return None
    return BatchSource(_NAME, functools.partial(read, column))


def is_table(given: object) -> bool:
    """Tell a data frame, an Arrow table or a data set."""
    return hasattr(given, "columns") or hasattr(given, "column_names")


def column_of(table: Any, field: Field) -> Any:
    """Return a column of a data frame, an Arrow table or a data set, found as in a file."""
    keys = list(getattr(table, "column_names", None) or getattr(table, "columns", [field]))
    names = list(map(str, keys))
    field = default_field(_TABLE, names, has_lines=False) if field is None else field
    if len(found := matching(names, str(field))) != 1:
        raise DataError(f"{_TABLE} has no one field {field!r} among {listed(names)}; name one")
    return table[keys[found[0]]]


def _from_arrow(column: Any) -> Iterator[Batch]:
    from tallygram.records.arrow import packed_texts

    for array in filter(len, getattr(column, "chunks", [column])):
        for _, texts in packed_texts(array, _NAME):
            try:
                yield texts.batch(originals=texts, kind="strings")
            except UnicodeDecodeError:
                raise DataError(f"{_NAME} has bytes that are not utf-8; decode them") from None


def _from_pandas(column: Any) -> Iterator[Batch]:
    values = getattr(column, "array", column)
    if getattr(values.dtype, "storage", "").startswith("pyarrow"):
        return _from_arrow(values.__arrow_array__())
    missing = column.isna().tolist()
    return batches_of("" if gone else text for text, gone in zip(column, missing, strict=True))


def _from_polars(column: Any) -> Iterator[Batch]:
    if importlib.util.find_spec("pyarrow") is None:
        return batches_of(column)
    # Polars copies its strings into Arrow's usual layout, so a slice at a time spares memory.
    slices = (column.slice(start, 16 * _ROWS) for start in range(0, len(column), 16 * _ROWS))
    return (batch for part in slices for batch in _from_arrow(part.to_arrow()))


def _place_in_data_set(column: Any) -> tuple[Any, list[str]] | None:
    """Return the data set behind `data["meta"]["title"]`, and those names.

    A streamed data set, or one with a transform of its own, is left to give its own strings.
    """
    path: list[str] = []
    while hasattr(column, "column_name"):
        column, path = column.source, [column.column_name, *path]
    is_plain = path and hasattr(column, "data") and column.format["type"] != "custom"
    return (column, path) if is_plain else None


def _from_data_set(column: Any) -> Iterator[Batch]:
    from tallygram.records.arrow import column_at

    data, path = _place_in_data_set(column) or (column, [])
    for table in data.select_columns(path[0]).with_format("arrow").iter(_ROWS):
        yield from _from_arrow(column_at(table.combine_chunks(), path))
