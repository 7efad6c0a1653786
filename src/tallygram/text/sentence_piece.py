"""Split text with a SentencePiece model, into the tokens that its `encode_as_pieces` gives.

Text that the model has no piece for is a token as it stands, and not `<unk>`. A language model that
was trained on such pieces may well know that token.
"""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from tallygram.runtime.arrays import I32
from tallygram.runtime.errors import MissingExtraError
from tallygram.text.pieces import as_context, as_lines
from tallygram.text.spans import Spans
from tallygram.text.vocabulary import Special, spans_of

try:
    from sentencepiece import SentencePieceProcessor
except ImportError as error:
    raise MissingExtraError.of("a SentencePiece model", "subword") from error


class SentencePiece:
    """The `Subwords` of a `.model` file."""

    def __init__(self, definition: bytes) -> None:
        self._processor = SentencePieceProcessor(model_proto=definition, num_threads=1)
        pieces = self._processor.id_to_piece(list(range(len(self._processor))))
        self._pieces, self._unknown = spans_of(pieces), self._processor.unk_id()
        letters = re.escape("".join(piece for piece in pieces if len(piece) == 1))
        self._unknown_runs = re.compile(f"[^▁{letters}]+").findall

    def split(self, lines: list[str]) -> Spans:
        """Split lines. Asking for ids, and not strings, lets other threads run meanwhile."""
        if len(lines) == 1:  # For a list, the library starts a thread.
            each = [self._processor.encode(lines[0], return_type="numpy")]
        else:
            each = self._processor.encode(lines, return_type="numpy")
        ids = np.concatenate([np.empty(0, np.int32), *each])
        sizes = np.fromiter(map(len, each), np.int64, len(each))
        unknown, pieces = np.flatnonzero(ids == self._unknown), self._pieces
        if len(unknown):
            owners = np.searchsorted(sizes.cumsum(), unknown, side="right")
            texts = (self._unknown_texts(lines[i], each[i]) for i in np.unique(owners).tolist())
            ids[unknown] = np.arange(len(unknown)) + len(pieces.starts)
            pieces = _concatenate(pieces, spans_of(list(chain.from_iterable(texts))))
        return as_lines(pieces, ids, sizes)

    def begin(self, context: str) -> Spans:
        """Split one text as it stands, into START and its tokens."""
        tokens = self._processor.encode(context, return_type=str)
        return as_context(spans_of([*tokens, ""]), range(len(tokens)))

    def hidden(self, lines: list[str]) -> list[str]:
        """Return `<unk>` for each such token, since it can only be that very text."""
        tokens = chain.from_iterable(self._processor.encode(lines, return_type=str))
        return [token for token in tokens if token == str(Special.UNKNOWN)]

    def join(self, tokens: Sequence[str]) -> str:
        """Decode tokens to text."""
        return str(self._processor.decode(list(tokens)))

    def _unknown_texts(self, line: str, ids: I32) -> list[str]:
        """Return the text of each of a line's unknown ids."""
        places = np.flatnonzero(ids == self._unknown).tolist()
        runs: list[str] = self._unknown_runs(self._processor.normalize(line))
        if len(runs) == len(places):
            return runs
        # A longer piece holds a character that is no piece alone, so only encoding can tell.
        tokens = self._processor.encode(line, return_type=str)
        return [tokens[place] for place in places]


def _concatenate(first: Spans, second: Spans) -> Spans:
    return Spans(
        np.concatenate([first.data, second.data]),
        np.concatenate([first.starts, second.starts + len(first.data)]),
        np.concatenate([first.lengths, second.lengths]),
        first.lines,
    )
