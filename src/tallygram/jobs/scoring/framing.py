"""Score whole sequences, or fragments that lack the start or the end."""

from typing import NamedTuple

import numpy as np

from tallygram.backoff.protocol import LanguageModel, TokenScores
from tallygram.runtime.arrays import I32
from tallygram.text.spans import END, KEEP_LEADING, KEEP_TRAILING, START


class Framing(NamedTuple):
    """Whether each line follows the start, and whether its end is predicted."""

    start: bool = True
    end: bool = True

    @property
    def kept_spaces(self) -> int:
        """The sides of a line that are not stripped, because the sequence goes on there."""
        return KEEP_LEADING * (not self.start) | KEEP_TRAILING * (not self.end)

    def score_ids(self, model: LanguageModel, ids: I32, bounds: I32) -> TokenScores:
        """Score framed ids. What is not predicted has the log probability 0."""
        scores = model.score_ids(*self.as_read(ids, bounds))
        if not self.start:
            is_read, found = ids != START, scores
            scores = TokenScores(np.zeros(len(ids)), np.zeros(len(ids), np.uint8))
            scores.log_probs[is_read], scores.matched[is_read] = found
        if not self.end:
            scores.log_probs[ids == END] = 0
        return scores

    def as_read(self, ids: I32, bounds: I32) -> tuple[I32, I32]:
        """Return the ids that the model reads, and the bounds of the records among them.

        Each END stays, because it keeps one line from being the context of the next.
        """
        if self.start:
            return ids, bounds
        starts_before = np.searchsorted(np.flatnonzero(ids == START), bounds)
        return ids[ids != START], (bounds - starts_before).astype(np.int32)

    def as_predicted(self, ids: I32) -> I32:
        """Return the ids with START, which is never predicted, for each END that is not."""
        return ids if self.end else np.where(ids == END, np.int32(START), ids)


WHOLE = Framing()
