"""Many strings in one buffer of UTF-8, so that none has to become a Python string."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.records.batches import Batch, check_length
from tallygram.runtime.arrays import I64, U8, Bool, Out
from tallygram.runtime.kernels import inline, kernel

LINE_FEED, RETURN, QUOTE, SPACE = b'\n\r" '
_WORTH_A_KERNEL = 1 << 16  # Python parses fewer characters before a kernel could load.


def worth_scanning(text: str) -> U8 | None:
    """Return a text's bytes for a scanner, unless it is short or some of it did not decode."""
    if len(text) < _WORTH_A_KERNEL:
        return None
    try:
        return np.frombuffer(text.encode(), np.uint8)
    except UnicodeEncodeError:
        return None


@dataclass(frozen=True, eq=False)
class Packed(Sequence[str]):
    """String i is data[starts[i] : stops[i]]."""

    data: U8
    starts: I64
    stops: I64

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return str(self.data.data[self.starts[index] : self.stops[index]], "utf-8")

    def __iter__(self) -> Iterator[str]:
        data, places = self.data.data, zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        return (str(data[start:stop], "utf-8") for start, stop in places)

    def where(self, chosen: Bool) -> "Packed":
        """Return some of the strings."""
        return Packed(self.data, self.starts[chosen], self.stops[chosen])

    def joined(self) -> str:
        """Return the strings end to end."""
        joined = np.empty(int((self.stops - self.starts).sum()), np.uint8)
        _join(self.data, self.starts, self.stops, joined)
        return str(joined.data, "utf-8")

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
        return Batch(text, documents, with_returns=self if RETURN in self.data else None, **about)


@inline
def copy_bytes(data: U8, start: int, stop: int, out: U8, to: int) -> int:
    """Copy data[start:stop] to out[to:], and return where the copy ends."""
    for i in range(stop - start):  # With unsigned indexes, the compiler copies many bytes at once.
        out[np.uint64(to + i)] = data[np.uint64(start + i)]
    return to + stop - start


@inline
def is_line_end(byte: int) -> bool:
    """Tell a line feed or a carriage return."""
    return (byte == LINE_FEED) | (byte == RETURN)


@inline
def after_line_end(data: U8, at: int) -> int:
    """Return where the next line starts, given where a line's text stops."""
    is_pair = at + 1 < len(data) and data[at] == RETURN and data[at + 1] == LINE_FEED
    return min(at + 1 + is_pair, len(data))


@inline
def same_bytes(data: U8, start: int, other: U8, other_start: int, size: int) -> bool:
    """Compare `size` bytes of two buffers."""
    i = 0
    while i < size and data[start + i] == other[other_start + i]:
        i += 1
    return i == size


@kernel
def _join(data: U8, starts: I64, stops: I64, out: Out[U8]) -> None:
    to = 0
    for i in range(len(starts)):
        to = copy_bytes(data, starts[i], stops[i], out, to)


@kernel
def _as_lines(data: U8, starts: I64, stops: I64, out: Out[U8], documents: Out[I64]) -> int:
    """Write each string and a line feed, with every line end as a line feed. Return the size."""
    to = 0
    for i in range(len(starts)):
        start, stop = starts[i], stops[i]
        feeds = returns = 0
        for at in range(start, stop):
            feeds += data[np.uint64(at)] == LINE_FEED
            returns += data[np.uint64(at)] == RETURN
        if not returns:
            to = copy_bytes(data, start, stop, out, to)
        else:
            feeds = 0
            while start < stop:
                ends = is_line_end(data[start])
                out[to] = LINE_FEED if ends else data[start]
                start = after_line_end(data, start) if ends else start + 1
                to, feeds = to + 1, feeds + ends
        out[to] = LINE_FEED
        to += 1
        documents[i + 1] = documents[i] + feeds + 1
    return to
