"""Where text comes from: files, read as lines or by field, and Python strings."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeAlias, TypeVar

from tallygram.records.bad_rows import (
    BadRows,
    Place,
    RowError,
    check_decoded,
    cut_short,
    too_many_marks,
)
from tallygram.records.batches import BYTE_ORDER_MARK, Batch, batches_of, line_feeds
from tallygram.records.decoding import OR_SKIP, UNDECODED, TextFile, count_lines, lines_of
from tallygram.runtime import progress
from tallygram.runtime.errors import OPTION, LimitError, UsageError, warn
from tallygram.runtime.files import STANDARD_INPUT, extension, holds_columns, is_folder, located
from tallygram.runtime.limits import shown

_FORMATS = ("text", "csv", "tsv", "tabs", "json", "jsonl", "parquet", "counts")
_BY_EXTENSION = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".arrow": "parquet",  # One reader takes both, and gives rows of one kind.
}
DATA_EXTENSIONS = (".txt", *_BY_EXTENSION)
_JSON_START = re.compile(r'\s*((\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"([^"\\\n]|\\.){0,9999}"\s*[,\]])')


@dataclass(frozen=True)
class Reading:
    """The options for reading files. A field is a name, or a column number from 1."""

    encoding: str = "utf-8"
    field: str | int | None = None
    weight_field: str | int | None = None
    format: str | None = None
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if self.format not in (None, *_FORMATS):
            raise UsageError(
                f"{OPTION.format} must be one of {', '.join(_FORMATS)}, not {shown(self.format)}"
            )
        if self.weight_field is not None and self.field is None:
            raise UsageError(
                f"{OPTION.weight_field} needs {OPTION.field}, to name the text that it weighs"
            )
        if self.format == "text" and self.field is not None:
            raise UsageError(f"{OPTION.format('text')} has no fields; leave out {OPTION.field}")

    def file(self, path: str) -> "FileSource":
        """Return the source that reads `path` this way."""
        return FileSource(TextFile(path, self.encoding), self, located(path).name)

    def files(self, path: str) -> list["FileSource"]:
        """Return the source for a file, or one for each data file in a folder."""
        if path == STANDARD_INPUT or not is_folder(path):
            return [self.file(path)]
        from tallygram.records.folders import data_files

        return [
            FileSource(TextFile(os.fspath(file), self.encoding), self, str(name), path)
            for name, file in data_files(path, DATA_EXTENSIONS).items()
        ]


@dataclass(frozen=True)
class FileSource:
    """The records of a file, or of a part of one. It pickles, so a cluster can read it."""

    file: TextFile
    reading: Reading
    relative: str = ""
    """The file's path inside the folder that was named, or else its own name."""
    folder: str | None = None
    """The folder that was named, if one was."""
    text_only: bool = False
    """Whether the records will not be written back, so that other columns need not be read."""
    limits_marks: bool = False
    """Whether the text will be put in NFC, so that a long run of combining marks is a fault."""
    shares: bool = False
    """Whether a weight may be a fraction. The batches' weights may then be floats."""
    plan: Any = dataclasses.field(default=None, compare=False)
    """For Parquet that is written back, the `RowPlan` that makes its rows whole."""
    skipped: BadRows = dataclasses.field(default_factory=BadRows, compare=False)
    """The rows that the last pass over the file left out."""

    @property
    def name(self) -> str:
        """The file's name in messages."""
        return self.file.name

    @property
    def format(self) -> str | None:
        """The format, where the options, the file's name or its signature say it."""
        if self.reading.format is None and holds_columns(self.file.path):
            return "parquet"
        named = self.reading.format or _BY_EXTENSION.get(extension(self.file.path))
        return named or ("text" if self.reading.field is None else None)

    def parts(self, step: int) -> list["FileSource"]:
        """Cut into parts of about `step` bytes, unless a record could span lines."""
        if self.format not in ("text", "jsonl", "parquet"):
            return [self]
        parts = self.file.parts(step)
        return [dataclasses.replace(self, file=part, skipped=BadRows()) for part in parts]

    def batches(self, advance: progress.Advance = lambda _: None) -> Iterator[Batch]:
        """Read the records. Whoever calls this calls `report_skipped` at the end of the run."""
        reading, bad = self.reading, self.skipped
        bad.clear()
        bad.skip = bool(reading.skip_bad)
        bad.skips_marks = bad.skip and self.limits_marks
        bad.decimal_mark = "." if self.shares else None
        if self.format == "counts":
            raise UsageError(
                f"{OPTION.format('counts')} says that {self.name} holds counts, not text"
            )
        if self.format == "parquet":
            from tallygram.records.parquet import read_parquet

            fields = reading.field, reading.weight_field
            plan = None if self.text_only else self.plan or written_back([self])[0].plan
            batches = read_parquet(self.file, *fields, bad, advance, plan)
        else:
            batches = self._decoded(advance)
        for batch in batches:
            if self.limits_marks and (fault := too_many_marks(batch.text)):
                raise LimitError(f"{self.name}: {fault}{OR_SKIP}")
            bad.has_good_rows |= bool(batch.text)
            yield batch

    def _decoded(self, advance: progress.Advance) -> Iterator[Batch]:
        chunks = self.file.chunks(advance, lenient=self.skipped.skip)
        first = next(chunks, "")
        at_start = not (self.file.part and self.file.part[0])
        mark = BYTE_ORDER_MARK if at_start and first.startswith(BYTE_ORDER_MARK) else ""
        first = first[len(mark) :]
        for batch in self._parse(first, chain([first], chunks)) if first else ():
            yield dataclasses.replace(batch, preamble=mark + batch.preamble) if mark else batch
            mark = ""

    def _parse(self, first: str, chunks: Iterator[str]) -> Iterator[Batch]:
        is_named = self.reading.format or extension(self.file.path) in DATA_EXTENSIONS
        if not ((form := self.format) and is_named) and _JSON_START.match(first):
            form = "json"  # Nothing says otherwise, and the text starts as JSON does.
        how = self.reading.field, self.reading.weight_field, self.skipped
        if form == "text":
            return map(_plain, self._without_bad_lines(chunks) if self.skipped.skip else chunks)
        if form in ("json", "jsonl"):
            from tallygram.records import json_records

            ahead = list(islice(chunks, 1 if form == "jsonl" else 2))  # One line can fill a chunk.
            chunks = chain(ahead, chunks)
            if form == "jsonl" or json_records.is_json_lines("".join(ahead), self.reading.field):
                return json_records.read_json_lines(self.file, chunks, *how)
            return json_records.read_json_array(self.file, chunks, *how, text_only=self.text_only)
        from tallygram.records.tables import read_table

        return read_table(self.file, chunks, form, *how)

    def _without_bad_lines(self, chunks: Iterator[str]) -> Iterator[str]:
        done = 0
        for chunk in chunks:
            good = []
            has_fault = UNDECODED in chunk or self.skipped.fault_in(chunk)
            for number, line in enumerate(lines_of(chunk) if has_fault else [chunk], 1):
                try:
                    check_decoded(line, self.file)
                    self.skipped.check(line)
                    good.append(line)
                except RowError as error:
                    if line.endswith(UNDECODED):
                        raise cut_short(Place(self.file, done + number)) from None
                    self.skipped.meet(error, Place(self.file, done + number))
            done += count_lines(chunk)
            if good:
                yield "".join(good)


@dataclass(frozen=True)
class BatchSource:
    """A source whose records are already in batches, such as a saved copy of a pipe."""

    name: str
    batches: Callable[[], Iterator[Batch]]
    origin: FileSource | None = None
    """The file that `batches` reads, if any, so that its bad rows are reported."""


Source: TypeAlias = FileSource | BatchSource | Iterable[str]
_Source = TypeVar("_Source", bound=Source)


def _plain(chunk: str) -> Batch:
    text = line_feeds(chunk)
    return Batch(text if text.endswith("\n") else text + "\n", originals=chunk)


def originals(batch: Batch) -> Sequence[str]:
    """Return each record as its source has it."""
    if isinstance(batch.originals, str):
        return lines_of(batch.originals)
    return batch.originals


def paths_in(sources: Iterable[Source]) -> list[str]:
    """Return the paths of the sources that are files."""
    return [source.file.path for source in sources if isinstance(source, FileSource)]


def text_only(sources: Iterable[Source]) -> list[Source]:
    """Return the same sources, for a job that needs only the records' texts and weights."""
    return [
        dataclasses.replace(source, text_only=True) if isinstance(source, FileSource) else source
        for source in sources
    ]


def written_back(sources: Sequence[_Source], *, as_one: bool = False) -> list[_Source]:
    """Return the same sources, for a job that writes their records, perhaps as one stream."""
    files = [s for s in sources if isinstance(s, FileSource) and s.format == "parquet"]
    if not files:
        return list(sources)
    from tallygram.records.parquet_rows import row_plans

    plans = iter(row_plans([s.file for s in files], [s.relative for s in files], as_one=as_one))
    planned = {id(file): dataclasses.replace(file, plan=next(plans)) for file in files}
    return [planned.get(id(source), source) for source in sources]


def report_skipped(sources: Iterable[Source]) -> None:
    """Warn of the bad rows that were left out. A file that is read twice is reported once."""
    total = BadRows()
    for given in sources:
        source = given.origin if isinstance(given, BatchSource) else given
        if isinstance(source, FileSource) and not source.skipped.is_reported:
            source.skipped.is_reported = True
            total.add(source.skipped)
    if total.counts:
        warn(total.summary())


def describe(sources: Sequence[Source]) -> str:
    """Name sources in a message."""
    names = [
        s.name if isinstance(s, FileSource | BatchSource) else "the text given" for s in sources
    ]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def read(sources: Sequence[Source], label: str = "Reading") -> Iterator[Batch]:
    """Yield every source's records in turn, reporting progress under `label`."""
    sizes = [s.file.size if isinstance(s, FileSource) else None for s in sources]
    with progress.task(label, None if None in sizes else sum(filter(None, sizes))) as advance:
        for source in sources:
            if isinstance(source, FileSource):
                yield from source.batches(advance)
            elif isinstance(source, BatchSource):
                yield from source.batches()
            else:
                yield from batches_of(source)
    report_skipped(sources)
