"""The vocabulary of a `.tally` file, in which a few tokens are found without any table."""

import bisect
import functools

import numpy as np

from tallygram.runtime.allowance import Allowance
from tallygram.runtime.arrays import I32
from tallygram.text.spans import UNKNOWN, Spans
from tallygram.text.vocabulary import SPECIALS, Vocabulary

_ENTRIES_PER_BISECTION = 1000  # Entering so many in a hash table takes longer than one bisection.


class StoredVocabulary(Vocabulary):
    """Tokens that are known to be sorted. A table of millions would take most of a short run."""

    def find(self, spans: Spans) -> I32:
        """Return each token's id, or UNKNOWN."""
        if "lexicon" in vars(self) or not self._bisections.covers(len(spans.starts)):
            return super().find(spans)
        ids = [
            ~length if length < 0 else self._bisect(spans.data[start : start + length].tobytes())
            for start, length in zip(spans.starts.tolist(), spans.lengths.tolist(), strict=True)
        ]
        return np.array(ids, np.int32)

    @functools.cached_property
    def _bisections(self) -> Allowance:
        return Allowance(len(self) // _ENTRIES_PER_BISECTION)

    def _bisect(self, token: bytes) -> int:
        found = bisect.bisect_left(range(len(self)), token, lo=SPECIALS, key=self._bytes)
        return found if found < len(self) and self._bytes(found) == token else UNKNOWN

    def _bytes(self, token: int) -> bytes:
        return self.text[self.offsets[token] : self.offsets[token + 1]].tobytes()
