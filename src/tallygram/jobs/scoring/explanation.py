"""A batch's scores, token by token."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.backoff.protocol import TokenScores
from tallygram.runtime.arrays import I32
from tallygram.text.spans import END, START, UNKNOWN, Spans
from tallygram.text.vocabulary import Label, Special

_SPECIALS = list(Special)
_KINDS = {END: "end", UNKNOWN: "unknown"}
_PIECE = 1 << 14  # The most predictions to make into objects at once. Each takes 500 bytes.


class TokenScore(NamedTuple):
    """One prediction."""

    token: Label
    """The token as it stands in the prepared text, even if the model does not know it."""
    kind: str
    """`token`, `end` or `unknown`."""
    probability: float
    loss: float
    context: int
    """How many tokens of context matched. The start counts as one."""


@dataclass(frozen=True)
class Explanation:
    """The predictions of a batch, as arrays. It holds no model, so a cluster can send it back."""

    spans: Spans
    ids: I32
    scores: TokenScores
    bounds: I32
    """Record i has the positions from bounds[i] to bounds[i + 1]."""
    empty: TokenScores | None
    """The scores of a blank record's START and END. None if ends are not predicted."""

    def pieces(self, record: int) -> Iterator[list[TokenScore]]:
        """Yield a record's predictions, some thousands at a time."""
        first, stop = self.bounds[record : record + 2].tolist()
        if first == stop and self.empty is not None:
            yield token_scores([Special.START, Special.END], [START, END], self.empty)
        for start in range(first, stop, _PIECE):
            here = slice(start, min(start + _PIECE, stop))
            scores = TokenScores(self.scores.log_probs[here], self.scores.matched[here])
            if piece := token_scores(labels(self.spans, here), self.ids[here].tolist(), scores):
                yield piece


def labels(spans: Spans, positions: slice | I32) -> list[Label]:
    """Return the tokens at some positions, as the prepared text has them."""
    data = spans.data.data
    places = spans.starts[positions].tolist(), spans.lengths[positions].tolist()
    return [
        _SPECIALS[~length] if length < 0 else str(data[start : start + length], "utf-8")
        for start, length in zip(*places, strict=True)
    ]


def token_scores(tokens: list[Label], ids: list[int], scores: TokenScores) -> list[TokenScore]:
    """Return the prediction of each id but START."""
    columns = np.exp(scores.log_probs), 0.0 - scores.log_probs, scores.matched
    new = tuple.__new__  # It takes half the time of the class's own constructor.
    return [
        new(TokenScore, (label, _KINDS.get(token, "token"), probability, loss, matched))
        for label, token, probability, loss, matched in zip(
            tokens, ids, *(column.tolist() for column in columns), strict=True
        )
        if token != START
    ]
