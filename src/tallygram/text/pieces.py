"""What the two kinds of subword tokenizer share."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from tallygram.runtime.arrays import I32, I64, Array, Out
from tallygram.runtime.errors import DataError, MissingExtraError
from tallygram.runtime.kernels import kernel
from tallygram.text.spans import END, START, Spans


def as_lines(pieces: Spans, ids: Array, sizes: I64) -> Spans:
    """Return lines of sizes[0], sizes[1], ... tokens. Each of `ids` picks one of the `pieces`."""
    starts, lengths = np.empty((2, len(ids) + 2 * len(sizes)), np.int32)
    lines, ids = np.zeros(len(sizes) + 1, np.int32), ids.astype(np.int32, copy=False)
    size = _frame(pieces.starts, pieces.lengths, ids, sizes, starts, lengths, lines)
    return Spans(pieces.data, starts[:size], lengths[:size], lines)


@kernel
def _frame(
    piece_starts: I32, piece_lengths: I32, ids: I32, sizes: I64, starts: Out[I32],
    lengths: Out[I32], lines: Out[I32],
) -> int:  # fmt: skip
    done = size = 0
    for line in range(len(sizes)):
        if sizes[line]:
            starts[size], lengths[size] = 0, ~START
            for piece in ids[done : done + sizes[line]]:
                size += 1
                starts[size], lengths[size] = piece_starts[piece], piece_lengths[piece]
            starts[size + 1], lengths[size + 1] = 0, ~END
            done, size = done + sizes[line], size + 2
        lines[line + 1] = size
    return size


def as_context(pieces: Spans, ids: Sequence[int]) -> Spans:
    """Return START and the `pieces` that `ids` pick."""
    starts, lengths = pieces.starts.take([0, *ids]), pieces.lengths.take([0, *ids])
    starts[0], lengths[0] = 0, ~START
    return Spans(pieces.data, starts, lengths, np.array([0, len(starts)], np.int32))


@contextlib.contextmanager
def refusing(what: str, remedy: str) -> Iterator[None]:
    """Explain a failure. The libraries raise plain Exception, and BaseException if they panic."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError, MissingExtraError):
        raise
    except BaseException as error:
        cause = f"no {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise DataError(f"{what} ({cause}); {remedy}") from error
