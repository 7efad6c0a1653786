"""Convert between labels (a token's text, tg.END or tg.UNKNOWN) and the engine's ids."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView

import numpy as np

from tallygram.runtime.arrays import F64, I32
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import UsageError
from tallygram.runtime.limits import shown, whole_number
from tallygram.text import spans
from tallygram.text.vocabulary import Label, Special, Vocabulary

END = Special.END
"""The end of a sequence. As the label of a row in a table, it stands for the start."""
UNKNOWN = Special.UNKNOWN
"""The class of all the tokens that an open model does not know."""


def id_of(vocabulary: Vocabulary, label: object, *, is_open: bool) -> int | None:
    """Return a label's id, or None if the model cannot predict it."""
    if label is END:
        return spans.END
    if label is UNKNOWN:
        return spans.UNKNOWN if is_open else None
    token = int(vocabulary.ids([label])[0]) if isinstance(label, str) else spans.UNKNOWN
    return None if token == spans.UNKNOWN else token


def table_ids(vocabulary: Vocabulary, tokens: Sequence[Label] | None, *, is_open: bool) -> I32:
    """Return the ids of a table's rows and columns: of `tokens`, or of everything."""
    if tokens is None:
        return vocabulary.predictable(is_open=is_open)
    if not isinstance(tokens, Iterable):
        raise UsageError(f"give a list of tokens, not {type(tokens).__name__}")
    tokens = list(tokens)
    ids = [id_of(vocabulary, label, is_open=is_open) for label in tokens]
    if None in ids:
        raise UsageError(f"{shown(tokens[ids.index(None)])} is not in the vocabulary")
    return np.array(ids, np.int32)


def table_labels(vocabulary: Vocabulary, *, is_open: bool) -> tuple[Label, ...]:
    """Return the labels of a whole table's rows and columns."""
    labels = vocabulary.labels
    return tuple(labels[token] for token in vocabulary.predictable(is_open=is_open).tolist())


class Prediction(Mapping[Label, float], Tabular):
    """The probability of each token that could come next. It iterates likeliest first."""

    def __init__(self, vocabulary: Vocabulary, probs: F64, *, is_open: bool) -> None:
        self._vocabulary, self._probs, self._is_open = vocabulary, probs, is_open

    def __getitem__(self, label: Label) -> float:
        token = id_of(self._vocabulary, label, is_open=self._is_open)
        if token is None:
            raise KeyError(label)
        return float(self._probs[token])

    def __len__(self) -> int:
        return len(self._probs) - 2 + self._is_open

    def __iter__(self) -> Iterator[Label]:
        return (label for label, _ in self.top(0))

    def __repr__(self) -> str:
        some = ", ".join(f"{label!r}: {p:.4g}" for label, p in self.top(8))
        return f"Prediction({{{some}{', ...' * (len(self) > 8)}}})"

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        rows = [(repr(label), probability) for label, probability in self.top()]
        return f"The likeliest of {len(self):,}", [("token", "probability"), *rows]

    def items(self) -> ItemsView[Label, float]:
        """Return each token with its probability."""
        return dict(self.top(0)).items()

    def values(self) -> ValuesView[float]:
        """Return the probabilities, largest first."""
        return dict(self.top(0)).values()

    @property
    def probabilities(self) -> F64:
        """All the probabilities, in the order of `model.vocabulary`."""
        return self._probs[self._vocabulary.predictable(is_open=self._is_open)]

    def top(self, n: int = 10) -> list[tuple[Label, float]]:
        """Return the `n` likeliest tokens with their probabilities; all of them for 0."""
        n = min(whole_number("--top", n, 0), len(self)) or len(self)
        ids, probs = self._vocabulary.predictable(is_open=self._is_open), self.probabilities
        likely = np.flatnonzero(probs >= np.partition(probs, -n)[-n])
        best = likely[np.argsort(-probs[likely], kind="stable")[:n]]
        vocabulary = self._vocabulary
        label = vocabulary.label if n < 1000 else vocabulary.labels.__getitem__
        return list(zip(map(label, ids[best].tolist()), probs[best].tolist(), strict=True))
