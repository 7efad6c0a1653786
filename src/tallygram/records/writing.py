"""Write records as their source has them.

A part of an output is a `Batch` with only what is to be written: its `originals`, or its `table`.
It is made on the thread or worker that scored the records. `RecordWriter` joins the parts.
"""

import codecs
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import IO, Any, Self

import numpy as np

from tallygram.records.batches import BYTE_ORDER_MARK, Batch, Wrapper
from tallygram.records.sources import Source, originals, paths_in
from tallygram.runtime.arrays import Bool
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.files import PathLike, extension, named_compression

ONE_EACH = f"give {OPTION.output_dir}, to write an output for each"
_FORMAT_NAMES = {
    "text": "plain text", "csv": "CSV", "tsv": "TSV", "jsonl": "JSON Lines", "json": "a JSON array",
    "parquet": "Parquet",
}  # fmt: skip


def chosen(batch: Batch, mask: Bool) -> Batch:
    """Return some of a batch's records, untouched."""
    if batch.kind == "parquet":
        from tallygram.records.arrow import take_rows

        table = take_rows(batch.table, np.flatnonzero(mask))
        return Batch(kind="parquet", header=batch.header, table=table)
    if batch.wrapper.parallel is not None:
        raise DataError(
            f"the JSON has an array {batch.wrapper.parallel!r} as long as that of the texts, and "
            "the two would no longer line up; save it as JSON Lines, with an object for each text"
        )
    kept = list(compress(originals(batch), mask.tolist()))
    return Batch(kind=batch.kind, originals=kept, preamble=batch.preamble, wrapper=batch.wrapper)


def python_list(values: Any) -> list[Any]:
    """Return the items of any sequence as Python's objects. An Arrow table's rows become dicts."""
    if not hasattr(values, "to_pylist"):
        return list(values)
    try:
        return list(values.to_pylist())
    except (ValueError, OverflowError) as error:  # Such as nanoseconds, or a year past 9999.
        raise DataError(
            f"the Parquet input has a value that Python cannot hold ({error}); "
            "write the output to a .parquet file, which keeps it as it is"
        ) from error


def named_format(path: PathLike | None) -> str | None:
    """Return the format that an output's name promises: `csv` for `a.CSV.gz`, None for `a.txt`."""
    name = extension(path or "")[1:].replace("ndjson", "jsonl").replace("arrow", "parquet")
    if name == "parquet" and named_compression(path or ""):
        raise UsageError(f"{path}: Parquet is compressed inside; end the name in .parquet")
    return name if name in _FORMAT_NAMES and name != "text" else None


def promised_format(output: PathLike | None, sources: Sequence[Source]) -> str | None:
    """Return the format that filtered records must have, to suit the output's name.

    An output with an input's extension takes that input's format, whatever `--format` says it is.
    """
    is_like_input = extension(output or "") in map(extension, paths_in(sources))
    named = "text" if extension(output or "") == ".txt" else named_format(output)
    return None if is_like_input else named


class RecordWriter:
    """Joins batches under one header or schema, and refuses to mix formats. Use it in a `with`."""

    def __init__(self, file: IO[bytes], encoding: str, promised: str | None) -> None:
        """`promised` is the format that the output's name asks for, if it asks for one."""
        self._file, self._promised = file, promised
        self._encode = codecs.getincrementalencoder(encoding)().encode
        self._kind: str | None = None
        self._header = ""
        self._line_is_ended, self._has_elements = True, False
        self._wrapper = Wrapper()
        self._parquet: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._parquet is not None:
            self._parquet.close(is_whole=failure is None)
        elif self._kind == "json" and failure is None:
            before, after = self._wrapper[:2]
            self._file.write(self._encode(("\n" if self._has_elements else before) + after + "\n"))

    def write(self, batch: Batch) -> None:
        """Add a batch. Only the first batch's title and header are written."""
        kind = "text" if batch.kind == "strings" else batch.kind
        if self._kind not in (None, kind):
            raise DataError(
                f"the files are in different formats, {_FORMAT_NAMES[self._kind or kind]} and "
                f"{_FORMAT_NAMES[kind]}; {ONE_EACH}"
            )
        if kind == "parquet":
            self._write_parquet(batch)
        elif kind == "json":
            self._write_text(self._elements(batch.originals, batch.wrapper), batch.preamble, kind)
        else:
            rows: Iterable[str] = batch.originals
            if batch.kind == "strings":  # Unlike the lines of a file, these may lack line ends.
                rows = (text.removesuffix("\n") + "\n" for text in rows)
            self._write_text("".join(rows), batch.preamble, kind)
        self._kind = kind

    def _write_parquet(self, batch: Batch) -> None:
        from tallygram.records.parquet_rows import ParquetOutput

        if self._parquet is None:
            self._check_name("parquet", "")
            if hasattr(self._file, "isatty") and self._file.isatty():
                raise UsageError(
                    f"Parquet cannot be shown; name a .parquet file with {OPTION.output}"
                )
            options = batch.header.options if batch.header else {}
            self._parquet = ParquetOutput(self._file, batch.table.schema, options)
        self._parquet.write(batch.table)

    def _write_text(self, text: str, preamble: str, kind: str) -> None:
        header = _header(preamble)
        if self._kind is None:
            self._check_name(kind, header or text.partition("\n")[0])
            self._header, text = header, preamble + text
        elif header and _names(header) != _names(self._header):
            raise DataError(
                f"the files have different headers, {self._header[:200]!r} and {header[:200]!r}; "
                f"{ONE_EACH}"
            )
        if text.lstrip(BYTE_ORDER_MARK):
            self._file.write(self._encode(text if self._line_is_ended else "\n" + text))
            self._line_is_ended = kind == "json" or text.endswith(("\n", "\r"))

    def _elements(self, records: Sequence[str], wrapper: Wrapper) -> str:
        if self._kind is None:
            self._wrapper = wrapper
        elif wrapper != self._wrapper and _outline(wrapper) != _outline(self._wrapper):
            raise DataError(f"the files have different JSON around their arrays; {ONE_EACH}")
        if not records:
            return ""
        before, self._has_elements = ",\n" if self._has_elements else f"{wrapper.before}\n", True
        return before + ",\n".join(map(str.rstrip, records))

    def _check_name(self, kind: str, first_row: str) -> None:
        if kind == "csv" and "\t" in first_row:
            kind = "tsv"
        # Many tools name a file of JSON Lines `.json`, and `.txt` suits any text.
        also = {"jsonl": ("json", "text"), "parquet": ()}.get(kind, ("text",))
        if self._promised not in (None, kind, *also):
            raise UsageError(
                f"records are written untouched, and these are {_FORMAT_NAMES[kind]}, but the "
                f"output's name says {_FORMAT_NAMES[self._promised or kind]}; "
                f"end it in .{'txt' if kind == 'text' else kind}"
            )


def _outline(wrapper: Wrapper) -> str:
    return "".join((wrapper.before + wrapper.after).split())


def _header(preamble: str) -> str:
    """Return the last row of what comes before the records. A quoted name may span lines."""
    lines = preamble.lstrip(BYTE_ORDER_MARK).splitlines()
    header = lines.pop() if lines else ""
    while lines and header.count('"') % 2:
        header = f"{lines.pop()}\n{header}"
    return header


def _names(header: str) -> str:
    """Reduce a header to its names, so that quotes, case and spaces do not matter."""
    return "".join(header.replace('"', "").casefold().split())
