"""Split text with a SentencePiece model, into the tokens that its `encode_as_pieces` gives.

Text that the model has no piece for is a token as it stands, and not `<unk>`. A language model that
was trained on such pieces may well know that token.
"""

from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from tallygram.runtime.arrays import I32, U8, Bool, Out
from tallygram.runtime.errors import MissingExtraError
from tallygram.runtime.kernels import kernel
from tallygram.text.characters import CODE_POINTS
from tallygram.text.pieces import as_context, as_lines
from tallygram.text.spans import Spans, character_at
from tallygram.text.vocabulary import Special, spans_of

_SPACE = "▁"  # As SentencePiece writes it.


class SentencePiece:
    """The tokenizer of a `.model` file."""

    def __init__(self, definition: bytes) -> None:
        try:  # Not at the top, since building a wheel imports this module for its kernel.
            from sentencepiece import SentencePieceProcessor
        except ImportError as error:
            raise MissingExtraError.of("a SentencePiece model", "subword") from error
        self._processor = SentencePieceProcessor(model_proto=definition, num_threads=1)
        self.tokens: list[str] = self._processor.id_to_piece(list(range(len(self._processor))))
        self._pieces, self._unknown = spans_of(self.tokens), self._processor.unk_id()
        self._letters = _letters_of(self._processor, self.tokens)

    def split(self, lines: list[str]) -> Spans:
        """Split lines. Asking for ids, and not strings, lets other threads run meanwhile."""
        if len(lines) == 1:  # For a list, the library starts a thread.
            each = [self._processor.encode(lines[0], return_type="numpy")]
        else:
            each = self._processor.encode(lines, return_type="numpy")
        ids = np.concatenate([np.empty(0, np.int32), *each])
        sizes = np.fromiter(map(len, each), np.int64, len(each))
        (unknown,), pieces = (ids == self._unknown).nonzero(), self._pieces
        if len(unknown):
            owners = np.searchsorted(sizes.cumsum(), unknown, side="right")
            texts = self._unknown_texts([lines[i] for i in np.unique(owners)], len(unknown))
            ids[unknown] = np.arange(len(unknown)) + len(pieces.starts)
            pieces = _concatenate(pieces, texts)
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

    def _unknown_texts(self, lines: list[str], count: int) -> Spans:
        """Return the text of each of the `count` unknown ids of some lines.

        Usually each is a run of characters that no piece has. A model may have a character only
        inside a longer piece, and then the lines must be encoded again.
        """
        if self._letters is not None:
            text = _SPACE.join(map(self._processor.normalize, lines)) + _SPACE
            data = np.frombuffer(text.encode(), np.uint8)
            starts, lengths = np.zeros((2, count), np.int32)
            if _find_runs(data, self._letters, starts, lengths) == count:
                return Spans(data, starts, lengths, np.zeros(1, np.int32))
        tokens = list(chain.from_iterable(self._processor.encode(lines, return_type=str)))
        ids = np.concatenate(self._processor.encode(lines, return_type="numpy"))
        return spans_of([tokens[at] for at in np.flatnonzero(ids == self._unknown).tolist()])


def _letters_of(processor: Any, pieces: list[str]) -> Bool | None:
    """Tell, by code point, which characters are pieces. Return None if the pieces have others."""
    ids = list(range(len(pieces)))
    kinds = processor.is_control(ids), processor.is_unknown(ids), processor.is_unused(ids)
    ordinary = list(compress(pieces, ~np.any(kinds, axis=0)))
    alone = {piece for piece in ordinary if len(piece) == 1}
    if not alone.issuperset("".join([_SPACE, *ordinary])):
        return None
    letters = np.zeros(CODE_POINTS, np.bool_)
    letters[list(map(ord, alone))] = True
    return letters


@kernel
def _find_runs(data: U8, letters: Bool, starts: Out[I32], lengths: Out[I32]) -> int:
    """Count the runs of characters that are not `letters`, and note those that have room."""
    at = runs = 0
    inside = False
    while at < len(data):
        code, after = character_at(data, at)
        if not letters[code]:
            runs += not inside
            if runs <= len(starts):
                starts[runs - 1] = starts[runs - 1] if inside else at
                lengths[runs - 1] += after - at
        inside, at = not letters[code], after
    return runs


def _concatenate(first: Spans, second: Spans) -> Spans:
    return Spans(
        np.concatenate([first.data, second.data]),
        np.concatenate([first.starts, second.starts + len(first.data)]),
        np.concatenate([first.lengths, second.lengths]),
        first.lines,
    )
