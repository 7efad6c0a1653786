"""Where text comes from: files, read as lines or by field, and Python strings."""

import dataclasses
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeAlias

from tallygram.records.batches import BYTE_ORDER_MARK, Batch, batches_of, line_feeds
from tallygram.records.decoding import TextFile
from tallygram.runtime import progress
from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import extension
from tallygram.runtime.limits import shown

FORMATS = ("text", "csv", "tsv", "tabs", "json", "jsonl")
_BY_EXTENSION = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_JSON_START = re.compile(r'\s*((\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"([^"\\\n]|\\.){0,9999}"\s*[,\]])')


@dataclass(frozen=True)
class Reading:
    """The options for reading files. A field is a name, or a column number from 1."""

    encoding: str = "utf-8"
    field: str | int | None = None
    weight_field: str | int | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise UsageError(
                f"--format must be one of {', '.join(FORMATS)}, not {shown(self.format)}"
            )
        if self.weight_field is not None and self.field is None:
            raise UsageError("--weight-field needs --field, to name the text that it weighs")
        if self.format == "text" and self.field is not None:
            raise UsageError("--format text has no fields; leave out --field")

    def file(self, path: str) -> "FileSource":
        """Return the source that reads `path` this way."""
        return FileSource(TextFile(path, self.encoding), self)


@dataclass(frozen=True)
class FileSource:
    """The records of a file, or of a part of one. It pickles, so a cluster can read it."""

    file: TextFile
    reading: Reading

    @property
    def name(self) -> str:
        """The file's name in messages."""
        return self.file.name

    @property
    def format(self) -> str | None:
        """The format, where the options or the file's name say it."""
        named = self.reading.format or _BY_EXTENSION.get(extension(self.file.path))
        return named or ("text" if self.reading.field is None else None)

    def parts(self, step: int) -> list["FileSource"]:
        """Cut into parts of about `step` bytes, unless a record could span lines."""
        if self.format not in ("text", "jsonl"):
            return [self]
        return [FileSource(part, self.reading) for part in self.file.parts(step)]

    def batches(self, advance: progress.Advance = lambda _: None) -> Iterator[Batch]:
        """Read the records."""
        chunks = self.file.chunks(advance)
        first = next(chunks, "")
        at_start = not (self.file.part and self.file.part[0])
        mark = BYTE_ORDER_MARK if at_start and first.startswith(BYTE_ORDER_MARK) else ""
        first = first[len(mark) :]
        for batch in self._parse(first, chain([first], chunks)) if first else ():
            yield dataclasses.replace(batch, preamble=mark + batch.preamble) if mark else batch
            mark = ""

    def _parse(self, first: str, chunks: Iterator[str]) -> Iterator[Batch]:
        form, fields = self._format_of(first), (self.reading.field, self.reading.weight_field)
        if form == "text":
            return map(_plain, chunks)
        if form in ("json", "jsonl"):
            from tallygram.records.json_arrays import is_json_lines, read_json_array
            from tallygram.records.json_lines import read_json_lines

            ahead = list(islice(chunks, 1 if form == "jsonl" else 2))  # One line can fill a chunk.
            is_lines = form == "jsonl" or is_json_lines("".join(ahead), self.reading.field)
            read_json = read_json_lines if is_lines else read_json_array
            return read_json(self.file, chain(ahead, chunks), *fields)
        from tallygram.records.tables import read_table

        return read_table(self.file, chunks, form, *fields)

    def _format_of(self, start: str) -> str | None:
        """Return the format, which is JSON if nothing says otherwise and the text starts so."""
        is_named = self.reading.format or extension(self.file.path) in (".txt", *_BY_EXTENSION)
        return (
            "json" if not (is_named and self.format) and _JSON_START.match(start) else self.format
        )


@dataclass(frozen=True)
class Parsed:
    """A source whose records are already in batches, such as a saved copy of a pipe."""

    name: str
    batches: Callable[[], Iterator[Batch]]


Source: TypeAlias = FileSource | Parsed | Iterable[str]


def _plain(chunk: str) -> Batch:
    text = line_feeds(chunk)
    return Batch(text if text.endswith("\n") else text + "\n", originals=chunk)


def originals(batch: Batch) -> Sequence[str]:
    """Return each record as its source has it."""
    if isinstance(batch.originals, str):
        return io.StringIO(batch.originals, newline="").readlines()
    return batch.originals


def paths_in(sources: Iterable[Source]) -> list[str]:
    """Return the paths of the sources that are files."""
    return [source.file.path for source in sources if isinstance(source, FileSource)]


def describe(sources: Sequence[Source]) -> str:
    """Name sources in a message."""
    names = [s.name if isinstance(s, FileSource | Parsed) else "the text given" for s in sources]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def read(sources: Sequence[Source], label: str = "Reading") -> Iterator[Batch]:
    """Yield every source's records in turn, reporting progress under `label`."""
    sizes = [s.file.size if isinstance(s, FileSource) else None for s in sources]
    with progress.task(label, None if None in sizes else sum(filter(None, sizes))) as advance:
        for source in sources:
            if isinstance(source, FileSource):
                yield from source.batches(advance)
            else:
                yield from source.batches() if isinstance(source, Parsed) else batches_of(source)
