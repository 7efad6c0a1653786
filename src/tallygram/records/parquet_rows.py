"""Carry Parquet's rows from input to output: all of each chosen row, and nothing of the others.

A row is more than its cells. pandas keeps an index such as 1, 2, 3 in the file's metadata, and a
partitioned data set keeps a column in the names of its folders. A `RowPlan` makes columns of these.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from tallygram.records.arrow import numbers, pa, pq
from tallygram.records.decoding import TextFile
from tallygram.records.fields import listed
from tallygram.runtime.errors import OPTION, DataError
from tallygram.runtime.files import ARROW, extension, holds_columns, reading, unreadable
from tallygram.runtime.remote import Url

_ROW_GROUP = 1 << 24  # Bytes of rows that are gathered before they are written.
_MOST_LEVELS = 1000  # Ordered categories that still count as a scale, such as low < high.
_UNNAMED_INDEX = "__index_level_0__"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_SMALL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,8}")
# Spark and Avro read only the columns that their own copy of the schema lists.
_COPIES_OF_THE_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema"


@contextlib.contextmanager
def opened(file: TextFile, int96_unit: str | None = None) -> Iterator[Any]:
    """Open a Parquet file, or an Arrow stream. A failure to read it becomes a DataError."""
    if not holds_columns(path := file.path):
        with reading(path):  # This explains a missing file, and Parquet in a pipe.
            raise DataError(
                f"{file.name} is not Parquet; get a whole copy, or give its {OPTION.format}"
            )
    try:
        # Given a name, pyarrow would take one such as s3://a/b for an address.
        with path.open("rb", 1 << 12) if isinstance(path, Url) else pa.OSFile(path) as source:
            if source.read(len(ARROW)) == ARROW:
                source.seek(-8, os.SEEK_END)
                if source.read(8) != ARROW + bytes(4):  # pyarrow would stop after any whole batch.
                    raise OSError("it lacks the mark that ends an Arrow stream")
                source.seek(0)
                rows = pa.ipc.open_stream(source)  # It poses as a file with no row groups.
                yield SimpleNamespace(stream=rows, schema_arrow=rows.schema, schema=())
                return
            yield pq.ParquetFile(
                source,
                pre_buffer=False,
                buffer_size=1 << 20,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise unreadable(file.path, error) from error


class RowPlan(NamedTuple):
    """How to read one file's whole rows, and how to write them again."""

    schema: Any
    int96_unit: str
    added: Mapping[str, Any]
    """The columns that the file lacks: a range for an index, or one value for all the rows."""
    options: Mapping[str, Any]
    """For pyarrow's writer."""

    def whole_rows(self, rows: Any, first: int, name: str) -> Any:
        """Complete some rows, which begin at number `first` of the file with this name."""
        if rows.schema.equals(self.schema):
            return pa.Table.from_arrays(rows.columns, schema=self.schema)
        columns = []
        for field in self.schema:
            if field.name not in self.added:
                column = rows[field.name]
            elif isinstance(added := self.added[field.name], range):
                ids = added[first : first + len(rows)]
                column = numbers(np.arange(ids.start, ids.stop, ids.step, dtype=np.int64))
            else:
                column = pa.repeat(added, len(rows))
            try:
                is_empty = column.null_count == len(column)
                columns.append(
                    pa.nulls(len(rows), field.type) if is_empty else column.cast(field.type)
                )
            except pa.ArrowException as error:
                raise DataError(
                    f"{name}: the column {field.name!r} does not fit {field.type}, its type in "
                    f"another file ({error}); write an output for each with {OPTION.output_dir}"
                ) from error
        return pa.Table.from_arrays(columns, schema=self.schema)


def row_plans(files: Sequence[TextFile], names: Sequence[str], *, as_one: bool) -> list[RowPlan]:
    """Plan the rows of some files, given each one's name within the folder that was named.

    If they are written `as_one` file, they get one schema where Arrow can find one.
    """
    unit = _int96_unit(files)
    schemas, ranges, options = [], [], []
    for file in files:
        with opened(file, unit) as parquet:
            schemas.append(parquet.schema_arrow)
            ranges.append(_pandas_range(parquet))
            options.append(_int96_options(parquet))
    # An index that merely numbers the rows from 0 in every file need not be kept.
    has_index = any(_UNNAMED_INDEX in schema.names for schema in schemas) or any(
        index and (index["name"], index["start"], index["step"]) != (None, 0, 1) for index in ranges
    )
    partitions = _partitions(files, names) if as_one else [{}] * len(files)
    plans = []
    for schema, index, partition, option in zip(schemas, ranges, partitions, options, strict=True):
        added: dict[str, Any] = {k: v for k, v in partition.items() if k not in schema.names}
        if added:
            schema = with_fields(schema, [pa.field(name, added[name].type) for name in added])
        if index and has_index:
            schema = _with_index(schema, index["name"])
            added[schema.names[-1]] = range(index["start"], index["stop"], index["step"])
        plans.append(RowPlan(schema, unit, added, option))
    if as_one and (common := _common_schema(files, [plan.schema for plan in plans])) is not None:
        return [plan._replace(schema=common) for plan in plans]
    return plans


def with_fields(schema: Any, fields: Sequence[Any]) -> Any:
    """Add columns to a schema, so that every reader sees them."""
    kept = {k: v for k, v in (schema.metadata or {}).items() if k not in _COPIES_OF_THE_SCHEMA}
    return pa.schema([*schema, *fields], kept)


def described_as(table: Any, source: Any) -> Any:
    """Give a table's last columns what the schema `source` says of them, under their new names.

    Without it, pandas would read whole numbers that have gaps as floats, and round long ids.
    """
    own = table.num_columns - len(source)
    names = dict(zip(source.names, table.column_names[own:], strict=True))
    fields = [*list(table.schema)[:own], *(field.with_name(names[field.name]) for field in source)]
    columns = [
        column | dict.fromkeys(("name", "field_name"), names[column["field_name"]])
        for column in (source.pandas_metadata or {}).get("columns", [])
        if column.get("field_name") in names
    ]
    about = {"pandas": json.dumps({"index_columns": [], "columns": columns})} if columns else None
    return pa.table(table.columns, schema=pa.schema(fields, about))


def _int96_unit(files: Sequence[TextFile]) -> str:
    """Return the unit that holds every INT96 time stamp, which is Spark's and Hive's kind.

    Arrow's default, nanoseconds, reaches only the years 1677 to 2262, and wraps round beyond them.
    """
    needs: dict[str, str] = {}
    for file in files:
        with opened(file, "us") as micro, opened(file, "ns") as nano:
            paths = [column.path for column in micro.schema if column.physical_type == "INT96"]
            readers = [each.iter_batches(columns=paths) for each in (micro, nano) if paths]
            for coarse, fine in zip(*readers, strict=True):
                if not coarse.cast(fine.schema, safe=False).equals(fine):
                    needs["ns"] = file.name
                try:
                    coarse.cast(fine.schema)
                except pa.ArrowInvalid:
                    needs["us"] = file.name
    if len(needs) > 1:
        raise DataError(
            f"{needs['ns']} has INT96 time stamps with nanoseconds, and {needs['us']} has some "
            "outside the years 1677 to 2262. Arrow cannot hold both; save them in microseconds"
        )
    return next(iter(needs), "us")


def _int96_options(parquet: Any) -> dict[str, bool]:
    """Return the options that keep INT96. pyarrow can use it only for all time stamps or none."""
    columns = list(parquet.schema)
    has_int96 = any(column.physical_type == "INT96" for column in columns)
    if not has_int96 or any(column.logical_type.type == "TIMESTAMP" for column in columns):
        return {}
    has_schema = b"ARROW:schema" in (parquet.metadata.metadata or {})
    return {"use_deprecated_int96_timestamps": True, "store_schema": has_schema}


def _pandas_range(parquet: Any) -> dict[str, Any] | None:
    """Return the name, start, stop and step of an index that pandas kept only in the metadata."""
    with contextlib.suppress(TypeError, ValueError, KeyError, AttributeError):
        (index,) = parquet.schema_arrow.pandas_metadata["index_columns"]
        if len(range(index["start"], index["stop"], index["step"])) == parquet.metadata.num_rows:
            return {"name": None, **index}
    return None


def _with_index(schema: Any, name: Any) -> Any:
    """Add a column of integers that pandas takes for the index of this name."""
    column = _UNNAMED_INDEX if name is None or str(name) in schema.names else str(name)
    about = {**schema.pandas_metadata, "index_columns": [column]}
    kinds = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    about["columns"] = [*about.get("columns", []), {"name": name, "field_name": column, **kinds}]
    schema = with_fields(schema, [pa.field(column, pa.int64())])
    return schema.with_metadata({**schema.metadata, b"pandas": json.dumps(about)})


def _partitions(files: Sequence[TextFile], names: Sequence[str]) -> list[dict[str, Any]]:
    """Return the values that each file's folders give it, as `lang=en/part-0.parquet` does.

    A folder counts if it is inside the one that was named, or if it tells the files apart.
    """
    folders = [Path(os.path.abspath(file.path)).parent.parts for file in files]
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071  These are tuples of names.
    found = []
    for parts, name in zip(folders, names, strict=True):
        inside = parts[min(shared, len(parts) - len(Path(name).parent.parts)) :]
        pairs = (map(unquote, part.split("=", 1)) for part in inside if "=" in part)
        found.append({key: value for key, value in pairs if value != _NO_VALUE})
    kinds = {}
    for key in dict.fromkeys(key for values in found for key in values):
        is_number = all(_SMALL_INTEGER.fullmatch(values.get(key, "0")) for values in found)
        kinds[key] = pa.int32() if is_number else pa.string()
    return [
        {key: pa.scalar(values.get(key), pa.string()).cast(kind) for key, kind in kinds.items()}
        for values in found
    ]


def _common_schema(files: Sequence[TextFile], schemas: Sequence[Any]) -> Any:
    """Return a schema that the rows of every file fit, or None if their columns really differ."""
    first = schemas[0]
    if any(sorted(schema.names) != sorted(set(first.names)) for schema in schemas):
        return None
    fields, metadata = [], first.metadata
    for name in first.names:
        own = [schema.field(name) for schema in schemas]
        if any(field.type != own[0].type for field in own):
            # A column with no value in it has whatever type its writer guessed.
            is_empty = [_is_all_null(file, name) for file in files]
            own = [
                field.with_type(pa.null()) if empty and not all(is_empty) else field
                for field, empty in zip(own, is_empty, strict=True)
            ]
        try:
            alone = [pa.schema([field]) for field in own]
            fields.append(pa.unify_schemas(alone, promote_options="permissive")[0])
        except pa.ArrowException:
            return None
        if fields[-1].type != first.field(name).type:
            metadata = _without_pandas_type(with_fields(pa.schema([], metadata), []), name)
    return pa.schema(fields, metadata)


def _without_pandas_type(schema: Any, name: str) -> dict[bytes, Any]:
    """Return a schema's metadata, less what it tells pandas about the type of one column."""
    if not isinstance(about := schema.pandas_metadata, dict):
        return dict(schema.metadata or {})
    plain = {"pandas_type": "object", "numpy_type": "object", "metadata": None}
    columns = [c | plain if c.get("field_name") == name else c for c in about.get("columns", [])]
    return {**schema.metadata, b"pandas": json.dumps({**about, "columns": columns})}


def _is_all_null(file: TextFile, name: str) -> bool:
    with opened(file) as parquet:
        parts = getattr(parquet, "stream", None) or parquet.iter_batches(columns=[name])
        return name in parquet.schema_arrow.names and all(
            rows[name].null_count == len(rows) for rows in parts
        )


class ParquetOutput:
    """Gathers tables of one schema into row groups, or into the batches of an Arrow stream."""

    def __init__(self, file: IO[bytes], schema: Any, options: Mapping[str, Any]) -> None:
        self._schema = schema
        if extension(str(getattr(file, "name", ""))) == ".arrow":  # A temporary name ends alike.
            self._writer, options = pa.ipc.new_stream(file, schema), {}
        else:
            self._writer = pq.ParquetWriter(file, schema, **options)
        if not options.get("store_schema", True):  # pyarrow then leaves out all the metadata.
            self._writer.add_key_value_metadata(schema.metadata or {})
        self._waiting: list[Any] = []
        self._size, self._has_one_group = 0, True

    def write(self, table: Any) -> None:
        """Add some rows."""
        if not table.schema.equals(self._schema):
            own, first = (
                [f"{field.name}: {field.type}" + " not null" * (not field.nullable) for field in s]
                for s in (table.schema, self._schema)
            )
            raise DataError(
                f"the files have different columns, {listed(first)} and {listed(own)}; write an "
                f"output for each with {OPTION.output_dir}"
            )
        if len(table):
            self._waiting.append(table)
            self._size += table.nbytes
        if self._size >= _ROW_GROUP:
            self._has_one_group = False
            self._flush()

    def close(self, *, is_whole: bool) -> None:
        """End the file. After a failure, only let go of it."""
        if is_whole:
            self._flush()
        with contextlib.nullcontext() if is_whole else contextlib.suppress(OSError):
            self._writer.close()

    def _flush(self) -> None:
        groups, self._waiting, self._size = self._waiting, [], 0
        # This fails if together they have more categories than their type can number.
        with contextlib.suppress(pa.ArrowInvalid):
            groups = groups and [pa.concat_tables(groups).combine_chunks()]
        for group in groups:
            columns = [
                pa.chunked_array(map(self._without_unused_categories, column.chunks), column.type)
                for column in group.columns
            ]
            self._writer.write_table(pa.Table.from_arrays(columns, schema=self._schema))

    def _without_unused_categories(self, array: Any) -> Any:
        """Drop the categories that no written row has, and keep the order of the others.

        Readers order categories as they meet them, so a scale stays whole over several row groups.
        """
        kind = array.type
        if pa.types.is_dictionary(kind):
            if kind.ordered and len(array.dictionary) <= _MOST_LEVELS and not self._has_one_group:
                return array
            import pyarrow.compute as pc

            used = pc.unique(array.indices).drop_null().sort()
            indexes = pc.index_in(array.indices, used).cast(kind.index_type)
            return pa.DictionaryArray.from_arrays(
                indexes, array.dictionary.take(used), ordered=kind.ordered
            )
        if not kind.num_fields or "dictionary<" not in str(kind):
            return array
        is_struct = pa.types.is_struct(kind)
        inner = list(map(array.field, range(kind.num_fields))) if is_struct else [array.values]
        children = list(map(self._without_unused_categories, inner))
        buffers = array.buffers()[: kind.num_buffers]
        return pa.Array.from_buffers(kind, len(array), buffers, children=children)
