"""The figures that tuning reports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tallygram.runtime.display import Tabular


@dataclass(frozen=True)
class Candidate(Mapping[str, Any]):
    """Settings that were tried, as attributes or by key. Losses are in nats, over known tokens."""

    order: int
    smoothing: str
    alpha: float | None
    """None unless the smoothing is additive."""
    tuned: bool
    """Whether this is Kneser-Ney or a blend, with parameters fitted on the validation text."""
    train_loss: float
    valid_loss: float
    """If tuned, each half of the validation text is scored with a fit to the other half."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    @property
    def method(self) -> str:
        """The smoothing, with its alpha or its tuning."""
        alpha = "" if self.alpha is None else f", alpha {self.alpha:g}"
        return f"{'tuned ' * self.tuned}{self.smoothing}{alpha}"


@dataclass(frozen=True)
class HeldOutPart:
    """The size of the validation or test text."""

    sequences: int
    predictions: int
    unknown: int
    """Tokens outside the vocabulary, which the losses leave out."""
    overlap: float
    """The share of its sequences that also occur in training."""


@dataclass(frozen=True, repr=False)
class TuningReport(Tabular):
    """The chosen settings, and their losses in nats over known tokens."""

    best: Candidate
    train_loss: float
    valid_loss: float
    test_loss: float | None
    """Computed once, after the choice. None if there is no test text."""
    uniform_loss: float
    candidates: tuple[Candidate, ...]
    train_sequences: int
    valid: HeldOutPart
    test: HeldOutPart | None
    at_edge: tuple[str, ...]
    """`order` and `alpha`, if a value beyond those tried might do better."""
    refit: bool
    """If true, the model was trained again on all the text, and the figures are from before."""

    def __repr__(self) -> str:
        return f"<Tuning: {self._table()[0].partition('. ')[0]}>"

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        test = "" if self.test_loss is None else f", test loss {self.test_loss:.6f}"
        caption = (
            f"order {self.best.order}, {self.best.method}; validation loss {self.valid_loss:.6f}"
            f"{test}, uniform {self.uniform_loss:.6f}{'; from before the refit' * self.refit}"
        )
        if any(candidate.tuned for candidate in self.candidates):
            caption += ". Tuned rows are cross-validated, so they read a little higher"
        ranked = sorted(self.candidates, key=lambda candidate: candidate.valid_loss)
        rows = [(c.order, c.method, c.train_loss, c.valid_loss) for c in ranked]
        return caption, [("order", "smoothing", "training loss", "validation loss"), *rows]
