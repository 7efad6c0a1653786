"""What sampling returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, cast, overload

import numpy as np

from tallygram.runtime.arrays import Bool
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import TallygramError

_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Sample:
    """One drawn sequence."""

    text: str
    truncated: bool
    """Whether the limit on length stopped it before it ended."""
    seen: bool | None
    """Whether its text is a training sequence; None if the model cannot know."""

    def __str__(self) -> str:
        return f"{self.text} [truncated]" if self.truncated else self.text


class Samples(Sequence[Sample], Tabular):
    """Samples, in the order drawn."""

    def __init__(
        self, texts: list[str], truncated: Bool, seen: Bool | Callable[[list[str]], Bool] | None
    ) -> None:
        self._texts, self._truncated, self._seen = texts, truncated, seen

    @property
    def texts(self) -> list[str]:
        """The text of each."""
        return self._texts.copy()

    @property
    def truncated(self) -> Bool:
        """Whether each was stopped by the limit on length."""
        return self._truncated.copy()

    @property
    def seen(self) -> Bool | None:
        """Whether each is a training sequence; None if the model cannot know."""
        seen = self._looked_up()
        return None if seen is None else seen.copy()

    def _looked_up(self) -> Bool | None:
        # Looking samples up costs as much as drawing them, so it waits until someone asks.
        if callable(seen := self._seen):
            seen = self._seen = seen(self._texts)
        return seen

    def __len__(self) -> int:
        return len(self._texts)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> "Samples": ...
    def __getitem__(self, index: int | slice) -> "Sample | Samples":
        seen = self._looked_up()
        if isinstance(index, slice):
            part = None if seen is None else seen[index]
            return Samples(self._texts[index], self._truncated[index], part)
        flag = None if seen is None else bool(seen[index])
        return Sample(self._texts[index], bool(self._truncated[index]), flag)

    def __iter__(self) -> Iterator[Sample]:
        seen = self._looked_up()
        flags = repeat(None) if seen is None else seen.tolist()
        return map(Sample, self._texts, self._truncated.tolist(), flags)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Samples):
            return NotImplemented
        return self._texts == other._texts and np.array_equal(self._truncated, other._truncated)

    def __getstate__(self) -> dict[str, Any]:
        self._looked_up()  # Otherwise the whole model would be pickled too.
        return vars(self)

    def __repr__(self) -> str:
        first = zip(self._texts[:_SHOWN], self._truncated, strict=False)
        shown = [repr(text) + (" [truncated]" if cut else "") for text, cut in first]
        more = [f"and {len(self) - _SHOWN:,} more"] if len(self) > _SHOWN else []
        return f"Samples([{', '.join(shown + more)}])"

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        rows = [(str(sample), "training copy" if sample.seen else "") for sample in self]
        return f"Samples: {len(self):,}", [("text", "note"), *rows]


class NotEnoughSamplesError(TallygramError):
    """Fewer samples exist than were asked for. `samples` holds those that do."""

    code = "not_enough_samples"

    @property
    def samples(self) -> Samples:
        """The samples that were found."""
        return cast("Samples", self.fields["samples"])
