"""The listing of `score --explain`: each record, a row for each of its tokens, and its loss."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tallygram.records.reports import Columns
from tallygram.runtime.arrays import F64, I32, I64, U8, Out, spans
from tallygram.runtime.decimals import put_fixed, put_six_digits, put_whole
from tallygram.runtime.intrinsics import copy_bytes
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.layout import plain, visible, width_of
from tallygram.scoring.scored import EMPTY_SEQUENCE, Explanation, fill_blanks
from tallygram.text.lexicon import Lexicon
from tallygram.text.spans import START, UNKNOWN, Spans
from tallygram.text.vocabulary import Vocabulary, spans_of

_CHUNK = 1 << 12  # Rows that are made at once, so that they stay in a core's cache.
_WIDEST = 40  # A wider token pushes the rest of its own row aside, and not the whole column.
_ROW = 80  # The most bytes in a row, besides its token and the spaces that pad that.
_SPACE, _LINE_FEED = b" \n"
_NOTE = tuple(b"  unknown")


@dataclass(frozen=True)
class TokensAsText:
    """A batch's listing. At ten times the text's size or more, it is made as it is written."""

    figures: Columns
    explanation: Explanation

    def __iter__(self) -> Iterator[bytes]:
        found, lexicon = self.explanation, Lexicon()
        bounds, starts, lengths, ids, *scores = fill_blanks(
            found.bounds,
            (found.spans.starts, 0),
            (found.spans.lengths, ~EMPTY_SEQUENCE),
            (found.ids, START if found.empty is None else EMPTY_SEQUENCE),
            *zip(found.scores, found.empty or (0, 0), strict=True),
        )
        tokens = found.spans._replace(starts=starts, lengths=lengths)
        kinds = lexicon.add(tokens)  # Python looks at each distinct token only once.
        labels = Vocabulary(lexicon.text, lexicon.offsets[: lexicon.size + 1]).labels
        shown = ["  " + visible(label) for label in labels]
        cells, widths = spans_of(shown), np.fromiter(map(width_of, shown), np.int32)
        widest = np.maximum.reduceat(widths[kinds], bounds[:-1]).clip(len("  token"), _WIDEST)
        padding = np.maximum(widest.repeat(np.diff(bounds)) - widths[kinds], 0)
        frames = self._frames(widest.tolist())
        yield next(frames)
        for part in spans(len(ids), _CHUNK):
            room = (cells.lengths[kinds[part]] + padding[part] + _ROW).sum()
            out, ends = np.full(room, _SPACE, np.uint8), np.empty(part.stop - part.start, np.int64)
            columns: tuple[Any, ...] = kinds, padding, ids, *scores
            _write_rows(cells, *(column[part] for column in columns), out, ends)  # type: ignore[call-arg]
            stops = bounds[(bounds > part.start) & (bounds <= part.stop)]
            cuts, rows = [0, *ends[stops - part.start - 1].tolist()], out.tobytes()
            pieces = [rows[first:stop] + next(frames) for first, stop in pairwise(cuts)]
            yield b"".join([*pieces, rows[cuts[-1] : ends[-1]]])

    def _frames(self, widths: list[int]) -> Iterator[bytes]:
        """Yield what comes before the first record's rows, and then what follows those of each."""
        names, summary = ("loss", "log_prob", "unknown", "loss_spelled"), ""
        columns = (self.figures[name].tolist() for name in names)
        for text, width, loss, log_prob, unknown, spelled in zip(
            self.figures["text"], widths, *columns, strict=True
        ):
            header = f"{'  token'.ljust(width)}  probability     loss  context"
            yield f"{summary}{text if text.isprintable() else plain(text)}\n{header}\n".encode()
            spelling = f"; with spelling, loss {spelled:.6f}" if unknown else ""
            summary = f"  loss {loss:.6f}, log probability {log_prob:.6f}{spelling}\n\n"
        yield summary.encode()


@kernel
def _write_rows(
    cells: Spans, kinds: I32, padding: I32, ids: I32, log_probs: F64, matched: U8, out: Out[U8],
    ends: Out[I64],
) -> None:  # fmt: skip
    """Write a row for each id but START over the spaces in `out`, and note where each ends."""
    at = 0
    for i in range(len(ids)):
        if ids[i] != START:
            start = cells.starts[kinds[i]]
            at = copy_bytes(cells.data, start, start + cells.lengths[kinds[i]], out, at)
            at += padding[i]
            at = _align(out, at + 2, put_six_digits(out, at + 2, math.exp(log_probs[i])), 11)
            at = _align(out, at + 2, put_fixed(out, at + 2, 0.0 - log_probs[i], 4), 7)
            at = _align(out, at + 2, put_whole(out, at + 2, matched[i], 1), 7)
            for letter in _NOTE:
                if ids[i] == UNKNOWN:
                    out[at], at = letter, at + 1
            out[at], at = _LINE_FEED, at + 1
        ends[i] = at


@inline
def _align(out: U8, start: int, stop: int, width: int) -> int:
    """Move out[start:stop] to the right of a column of some width, and return where that ends."""
    shift = max(start + width - stop, 0)
    for at in range(stop - 1, start - 1, -1):
        letter, out[at] = out[at], _SPACE
        out[at + shift] = letter
    return stop + shift
