"""Records in bulk. A record is a line of a file, a field of a row, or a Python string."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from tallygram.runtime.arrays import I64, U8, Out, offsets_of
from tallygram.runtime.errors import DataError, LimitError
from tallygram.runtime.intrinsics import copy_bytes
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import MAX_LINE

BYTE_ORDER_MARK = "\ufeff"
BATCH_SIZE = 1 << 19
"""Characters in a batch, roughly."""
_LINE_FEED, _RETURN = b"\n\r"


class Header(NamedTuple):
    """The columns of the CSV, TSV or Parquet file that a batch is from."""

    names: list[str]
    """They are empty if the file has no header."""
    text: int | None
    """Which holds the text. None if the text is inside a struct."""
    separator: str = ""
    form: str | None = None
    options: Mapping[str, Any] = {}
    """The options with which pyarrow writes Parquet as this file has it."""


class Wrapper(NamedTuple):
    """The text around the elements of a JSON array, such as `{"version": 2, "rows": [` and `]}`."""

    before: str = "["
    after: str = "]"
    parallel: str | None = None
    """The name of an array beside this one that has as many elements, and may belong with it."""


@dataclass(frozen=True)
class Batch:
    """Consecutive records. A record of several lines is one document."""

    text: str = ""
    """All the records' lines, each ended by a line feed."""
    documents: I64 | None = None
    """Record i is lines documents[i] to documents[i + 1]. None when every record is one line."""
    weights: I64 | None = None
    """How many times each record counts. None for once."""
    originals: Sequence[str] | str = ""
    """Each record as its file has it, line end included; or one string, with a record a line."""
    preamble: str = ""
    """What the file has before these records: a byte-order mark, a title, a header."""
    kind: str = "text"
    """The records' format: text, csv, jsonl, json (an array's elements), parquet or strings."""
    header: Header | None = None
    wrapper: Wrapper = Wrapper()  # noqa: RUF009  A tuple cannot change.
    table: Any = None
    """From Parquet, the whole rows as an Arrow table, in place of `originals`."""
    with_returns: Sequence[str] | None = None
    """Each record's text with its own line ends, where `text` has lost carriage returns."""

    @staticmethod
    def of(texts: Sequence[str]) -> "Batch":
        """Make a batch from the texts of some records."""
        text = "\n".join([*texts, ""])
        if "\r" in text:
            return replace(Batch.of(list(map(line_feeds, texts))), with_returns=texts)
        if len(text) > MAX_LINE:
            check_length(max(map(len, texts)), "a text")
        if "\n" not in "".join(texts):  # This is quicker than counting them in `text`.
            return Batch(text)
        newlines = np.fromiter(map(str.count, texts, repeat("\n")), np.int64, len(texts))
        return Batch(text, offsets_of(newlines + 1))

    @property
    def size(self) -> int:
        """The number of records."""
        return self.text.count("\n") if self.documents is None else len(self.documents) - 1

    def texts(self) -> list[str]:
        """Return each record's text."""
        lines = self.text.split("\n")[:-1]
        if self.documents is None:
            return lines
        return ["\n".join(lines[start:stop]) for start, stop in pairwise(self.documents.tolist())]

    def exact_texts(self) -> list[str]:
        """Return each record's text to be written beside its results, with no line end changed."""
        return self.texts() if self.with_returns is None else list(self.with_returns)

    def line_weights(self) -> I64 | None:
        """Return how many times each line counts."""
        if self.weights is None or self.documents is None:
            return self.weights
        return np.repeat(self.weights, np.diff(self.documents))


def line_feeds(text: str) -> str:
    """Turn every line end into a line feed."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def check_length(length: int, place: str) -> None:
    """Refuse a line or record that is too long."""
    if length > MAX_LINE:
        raise LimitError(f"{place} is over {MAX_LINE:,} characters long; break it into lines")


def _string_of(item: object, index: int) -> str:
    """Return a string as it is, and a missing value, None or NaN, as a blank one."""
    if item is None or (isinstance(item, float) and item != item):
        return ""
    if not isinstance(item, str):
        raise DataError(
            f"item {index} is of type {type(item).__name__}; give each sequence as one string"
        )
    return item


def batches_of(texts: Iterable[str]) -> Iterator[Batch]:
    """Gather Python strings into batches. Only a few are taken at once, as some may be long."""
    iterator, step, done = iter(texts), 8, 0
    records, size = list[str](), 0
    while group := list(islice(iterator, step)):
        try:
            length = len("".join(group)) + len(group)
        except TypeError:
            group = [_string_of(item, index) for index, item in enumerate(group, done)]
            length = len("".join(group)) + len(group)
        records += group
        size, done = size + length, done + len(group)
        step = min(len(group) * BATCH_SIZE // (8 * length) + 1, 256)
        if size >= BATCH_SIZE:
            yield replace(Batch.of(records), originals=records, kind="strings")
            records, size = [], 0
    if records:
        yield replace(Batch.of(records), originals=records, kind="strings")


@dataclass(frozen=True, eq=False)
class PackedStrings(Sequence[str]):
    """Strings in one buffer of UTF-8, as Arrow has them. String i is data[starts[i] : stops[i]]."""

    data: U8
    starts: I64
    stops: I64

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Any) -> Any:
        return str(self.data.data[self.starts[index] : self.stops[index]], "utf-8")

    def __iter__(self) -> Iterator[str]:
        data, places = self.data.data, zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        return (str(data[start:stop], "utf-8") for start, stop in places)

    def batch(self, **about: Any) -> Batch:
        """Make a batch with these texts, as `Batch.of` does. Bad bytes raise UnicodeDecodeError."""
        sizes = self.stops - self.starts
        check_length(int(sizes.max(initial=0)), "a text")
        lines = np.empty(int(sizes.sum()) + len(self), np.uint8)
        documents = np.zeros(len(self) + 1, np.int64)
        size = _as_lines(self.data, self.starts, self.stops, lines, documents)
        text = str(lines.data[:size], "utf-8")
        if documents[-1] == len(self):
            return Batch(text, **about)
        return Batch(text, documents, with_returns=self if _RETURN in self.data else None, **about)


@kernel
def _as_lines(data: U8, starts: I64, stops: I64, out: Out[U8], documents: Out[I64]) -> int:
    """Write each string and a line feed, with every line end as a line feed. Return the size."""
    to = 0
    for i in range(len(starts)):
        start, stop = starts[i], stops[i]
        feeds = returns = 0
        for at in range(start, stop):
            feeds += data[np.uint64(at)] == _LINE_FEED
            returns += data[np.uint64(at)] == _RETURN
        if not returns:
            to = copy_bytes(data, start, stop, out, to)
        else:
            feeds = 0
            for at in range(start, stop):
                if not (data[at] == _RETURN and at + 1 < stop and data[at + 1] == _LINE_FEED):
                    out[to] = _LINE_FEED if data[at] == _RETURN else data[at]
                    to, feeds = to + 1, feeds + (out[to] == _LINE_FEED)
        out[to] = _LINE_FEED
        to += 1
        documents[i + 1] = documents[i] + feeds + 1
    return to
