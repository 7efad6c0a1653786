"""Convert between labels (a token's text, tg.END or tg.UNKNOWN) and the engine's ids."""

import unicodedata
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.runtime.arrays import F64, I32, I64, largest
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.limits import shown, whole_number
from tallygram.text import spans
from tallygram.text.preparation import Preparation
from tallygram.text.vocabulary import Label, Special, Vocabulary

START = Special.START
"""The start of a sequence. It begins n-grams, but is never predicted."""
END = Special.END
"""The end of a sequence. As the label of a row in a table, it stands for the start."""
UNKNOWN = Special.UNKNOWN
"""The class of all the tokens that an open model does not know."""
TABLE_SIZE = 30
"""The number of rows and columns that are shown by default."""
BOUNDARY = "."


def _id_of(vocabulary: Vocabulary, label: object) -> int | None:
    """Return a label's id, or None if the vocabulary lacks it."""
    if not isinstance(label, str):
        return list(Special).index(label) if isinstance(label, Special) else None
    token = vocabulary.find_one(label.encode(errors="surrogatepass"))
    return None if token == spans.UNKNOWN else token


def prepared_id(vocabulary: Vocabulary, preparation: Preparation, label: object) -> int | None:
    """Return the id of a token as it is or, failing that, as it is prepared: `door` for `Door`."""
    token = _id_of(vocabulary, label)
    if token is None and isinstance(label, str):
        return _id_of(vocabulary, preparation.normalise(label))
    return token


def labeller(vocabulary: Vocabulary, lookups: int) -> Callable[[int], Label]:
    """Return a function from ids to labels. Only for many lookups are all the tokens decoded."""
    return vocabulary.label if lookups < 1000 else vocabulary.labels.__getitem__


def _is_predicted(token: int | None, *, is_open: bool) -> bool:
    return token not in (None, spans.START) and (is_open or token != spans.UNKNOWN)


def table_ids(vocabulary: Vocabulary, tokens: Sequence[Label] | None, *, is_open: bool) -> I32:
    """Return the ids of a table's rows and columns: of `tokens`, or of everything."""
    if tokens is None:
        return vocabulary.predictable(is_open=is_open)
    if not isinstance(tokens, Iterable):
        raise UsageError(f"give a list of tokens, not {type(tokens).__name__}")
    tokens = list(tokens)
    ids = [_id_of(vocabulary, label) for label in tokens]
    for label, token in zip(tokens, ids, strict=True):
        if not _is_predicted(token, is_open=is_open):
            hint = "; the boundary is tg.END" * (label == ".")
            raise UsageError(f"{shown(label)} is not in the vocabulary{hint}")
    return np.array(ids, np.int32)


def table_labels(vocabulary: Vocabulary, *, is_open: bool) -> tuple[Label, ...]:
    """Return the labels of a whole table's rows and columns."""
    labels = vocabulary.labels
    return tuple(labels[token] for token in vocabulary.predictable(is_open=is_open).tolist())


class Prediction(Mapping[Label, float], Tabular):
    """The probability of each token that could come next. It iterates likeliest first.

    A token is looked up as the model would prepare it, so `["Door"]` works if it is lower-cased.
    """

    def __init__(self, model: LanguageModel, probs: F64) -> None:
        self._vocabulary, self._preparation = model.vocabulary, model.preparation
        self._probs, self._is_open = probs, model.is_open

    def __getitem__(self, label: Label) -> float:
        token = prepared_id(self._vocabulary, self._preparation, label)
        if not _is_predicted(token, is_open=self._is_open):
            raise KeyError("'.' is unknown; the end is tg.END" if label == "." else label)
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
        n = min(whole_number(OPTION.top, n, 0), len(self)) or len(self)
        ids, probs = self._vocabulary.predictable(is_open=self._is_open), self.probabilities
        best, label = largest(probs, n), labeller(self._vocabulary, n)
        return list(zip(map(label, ids[best].tolist()), probs[best].tolist(), strict=True))


def token_label(token: Label) -> str:
    """Write the boundary as `.` and a space as `␣`. Quote a token that could pass for another."""
    if not isinstance(token, str):
        return BOUNDARY if token in (START, END) else str(token)
    text = token.replace(" ", "␣")
    if token == BOUNDARY or "␣" in token or not token.isprintable():
        return repr(token)
    # Alone, a combining mark has nothing to sit on.
    return f"◌{text}" if unicodedata.category(token[0]).startswith("M") else text


def most_frequent(vocabulary: Sequence[Label], frequencies: I64 | F64, top: int) -> list[Label]:
    """Return at most `top` labels: all of them if they fit, or else END and the commonest."""
    if len(vocabulary) <= top:
        return list(vocabulary)
    best = np.argsort(-frequencies[1:], kind="stable")[: top - 1] + 1
    return [END, *(vocabulary[index] for index in best)]
