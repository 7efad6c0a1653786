"""Many strings in one buffer of UTF-8, so that none has to become a Python string."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.records.batches import Batch, check_length
from tallygram.runtime.arrays import I64, U8, Bool, Out
from tallygram.runtime.intrinsics import copy_bytes
from tallygram.runtime.kernels import kernel

LINE_FEED, RETURN = b"\n\r"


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
            for at in range(start, stop):
                if not (data[at] == RETURN and at + 1 < stop and data[at + 1] == LINE_FEED):
                    out[to] = LINE_FEED if data[at] == RETURN else data[at]
                    to, feeds = to + 1, feeds + (out[to] == LINE_FEED)
        out[to] = LINE_FEED
        to += 1
        documents[i + 1] = documents[i] + feeds + 1
    return to
