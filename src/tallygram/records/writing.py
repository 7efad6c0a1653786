"""Write records back as their files had them, in one stream of one format."""

import codecs
from collections.abc import Sequence
from typing import IO

from tallygram.records.batches import BYTE_ORDER_MARK
from tallygram.records.sources import Source, paths_in
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import PathLike, extension

_FORMAT_NAMES = {
    "text": "plain text", "csv": "CSV", "tsv": "TSV", "jsonl": "JSON Lines", "json": "a JSON array",
}  # fmt: skip


def named_format(path: PathLike | None) -> str | None:
    """Return the format that an output's name promises: `csv` for `a.CSV.gz`, None for `a.txt`."""
    name = extension(path or "").removeprefix(".").replace("ndjson", "jsonl")
    return name if name in _FORMAT_NAMES and name != "text" else None


def promised_format(output: PathLike | None, sources: Sequence[Source]) -> str | None:
    """Return the format that filtered records must have, to suit the output's name.

    An output with an input's extension takes that input's format, whatever `--format` says it is.
    """
    is_like_input = extension(output or "") in map(extension, paths_in(sources))
    return None if is_like_input else named_format(output)


class RecordWriter:
    """Joins the records of several files under one header, and refuses to mix formats."""

    def __init__(self, file: IO[bytes], encoding: str, promised: str | None) -> None:
        """`promised` is the format that the output's name asks for, if it asks for one."""
        self._file, self._promised = file, promised
        self._encode = codecs.getincrementalencoder(encoding)().encode
        self._kind: str | None = None
        self._header = ""
        self._line_is_ended, self._has_elements = True, False

    def write(self, records: Sequence[str], preamble: str, kind: str) -> None:
        """Add a batch's records. Only the first batch's title and header are written."""
        if kind == "strings":  # Unlike the lines of a file, these need not have line ends.
            records, kind = [text.removesuffix("\n") + "\n" for text in records], "text"
        text, header = "".join(records), _header(preamble)
        if kind == "json":
            text = self._elements(records)
        if self._kind is None:
            self._check_name(kind, header or text.partition("\n")[0])
            self._kind, self._header, text = kind, header, preamble + text
        elif kind != self._kind:
            raise DataError(
                f"the files are in different formats, {_FORMAT_NAMES[self._kind]} and "
                f"{_FORMAT_NAMES[kind]}; filter them one at a time"
            )
        elif header and _names(header) != _names(self._header):
            raise DataError(
                f"the files have different headers, {self._header[:200]!r} and {header[:200]!r}; "
                "filter them one at a time"
            )
        if text.lstrip(BYTE_ORDER_MARK):
            self._file.write(self._encode(text if self._line_is_ended else "\n" + text))
            self._line_is_ended = kind == "json" or text.endswith(("\n", "\r"))

    def finish(self) -> None:
        """Close the array, if the records are the elements of one."""
        if self._kind == "json":
            self._file.write(self._encode("\n]\n" if self._has_elements else "[]\n"))

    def _elements(self, records: Sequence[str]) -> str:
        if not records:
            return ""
        before, self._has_elements = ",\n" if self._has_elements else "[\n", True
        return before + ",\n".join(map(str.rstrip, records))

    def _check_name(self, kind: str, first_row: str) -> None:
        if kind == "csv" and "\t" in first_row:
            kind = "tsv"
        # Many tools name a file of JSON Lines `.json`.
        if self._promised not in (None, kind, "json" if kind == "jsonl" else None):
            raise UsageError(
                f"records are written untouched, and these are {_FORMAT_NAMES[kind]}, but the "
                f"output's name says {_FORMAT_NAMES[self._promised or kind]}; "
                f"end it in .{'txt' if kind == 'text' else kind}"
            )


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
