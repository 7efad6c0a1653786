"""What the two kinds of subword tokenizer share."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from tallygram.runtime.arrays import I64, Array, offsets_of
from tallygram.runtime.errors import DataError, MissingExtraError
from tallygram.text.spans import END, START, Spans


class Subwords(Protocol):
    """A tokenizer that adds no special tokens, and works on the thread that calls it."""

    tokens: list[str]
    """Every token, by the tokenizer's own id."""

    def split(self, lines: list[str]) -> Spans:
        """Split lines."""

    def begin(self, context: str) -> Spans:
        """Split one text as it stands, into START and its tokens."""

    def hidden(self, lines: list[str]) -> list[str]:
        """Return the text behind each token that `split` gives as `<unk>`."""

    def join(self, tokens: Sequence[str]) -> str:
        """Decode tokens to text."""


def as_lines(pieces: Spans, ids: Array, sizes: I64) -> Spans:
    """Return lines of sizes[0], sizes[1], ... tokens. Each of `ids` picks one of the `pieces`."""
    lines = offsets_of(sizes + 2 * (sizes > 0)).astype(np.int32)
    starts, lengths = np.zeros((2, lines[-1]), np.int32)
    lengths[lines[:-1][sizes > 0]], lengths[lines[1:][sizes > 0] - 1] = ~START, ~END
    inside = lengths == 0
    starts[inside], lengths[inside] = pieces.starts.take(ids), pieces.lengths.take(ids)
    return Spans(pieces.data, starts, lengths, lines)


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
