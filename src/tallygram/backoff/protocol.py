"""The questions that every kind of model answers, however it is stored."""

import abc
import functools
import math
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tallygram.runtime.arrays import F64, I32, I64, U8
from tallygram.runtime.errors import UsageError
from tallygram.text.preparation import Preparation
from tallygram.text.spans import START, UNKNOWN
from tallygram.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tallygram.backoff.model import BackoffModel

LineScorer: TypeAlias = Callable[[str, bool, bool], float]


def no_line_scorer(text: str, start: bool, end: bool) -> float:
    """Leave every line to `score_ids`."""
    return math.nan


class TokenScores(NamedTuple):
    """One entry for each id. START is not predicted: it has 0 for both."""

    log_probs: F64
    matched: U8
    """How many tokens of context the longest stored n-gram had."""


class LanguageModel(abc.ABC):
    """What the scoring jobs and the public `Model` may ask. A model never changes, and pickles."""

    preparation: Preparation
    vocabulary: Vocabulary
    is_open: bool
    """Whether the unknown class is one of the things predicted."""
    settings: Mapping[str, Any]
    """How it was made, as JSON values. `smoothing` names the method."""
    sequence_hashes: I64 | None
    """The sorted hashes of its training sequences; None if it cannot know them."""
    why_no_tables = "this kind of model does not store them"
    """Ends the refusal of `plain_tables`. It should say how to get a model that has them."""

    @property
    @abc.abstractmethod
    def sizes(self) -> list[int]:
        """The number of n-grams of each order. The first includes the three special tokens."""

    @abc.abstractmethod
    def score_ids(self, ids: I32, records: I32 | None = None) -> TokenScores:
        """Score each id, given those before it.

        `START a b END START c END` is two sequences: no context reaches back past a START or an
        END. A fragment may lack either. Record i has the ids from records[i] to records[i + 1],
        and None means one record. Only a model that remembers a whole document needs them.
        """

    @abc.abstractmethod
    def step(self, state: Any, token: int) -> tuple[float, int, Hashable]:
        """Return what `score_ids` gives for one more id, and the state after it.

        A state is immutable and hashable. `b""` is the state with no context, and a step from it
        by START begins a sequence. Nothing is checked: pass only this model's own ids and states.
        """

    @abc.abstractmethod
    def next_probs(self, history: I32, out: F64 | None = None) -> F64:
        """Return the probability of every id after `history`, as stored: not renormalised."""

    @abc.abstractmethod
    def line_scorer(self) -> LineScorer:
        """Return a quick function from one line, `start` and `end` to its log probability.

        It returns NaN for any text that it leaves to `score_ids`, such as a long line.
        """

    @abc.abstractmethod
    def build_indexes(self) -> None:
        """Build now what scoring would build on first use, so that threads do not each do it."""

    def without_cache(self) -> "LanguageModel":
        """Return the model with no memory of the document so far, which would reward repetition."""
        return self

    def plain_tables(self, purpose: str) -> "BackoffModel":
        """Return the model as one trie, for a purpose such as "pruning", or refuse.

        A kind of model that can list its n-grams overrides this to unpack them.
        """
        raise UsageError(f"{purpose} needs a model's n-gram tables, but {self.why_no_tables}")

    @functools.cached_property
    def stored(self) -> U8:
        """Some of its bytes, which lie in its file if that is mapped: see `require_unchanged`."""
        return self.vocabulary.text

    @property
    def order(self) -> int:
        """The length of the longest n-grams."""
        return len(self.sizes)

    @property
    def vocabulary_size(self) -> int:
        """V: the ordinary tokens, the end and, if the model is open, the unknown class."""
        return len(self.vocabulary) - len((START, UNKNOWN)) + self.is_open

    @property
    def summary(self) -> str:
        """The settings that belong beside any figure from this model."""
        alpha = f", alpha {self.settings['alpha']:g}" if "alpha" in self.settings else ""
        tuned = "tuned " if self.settings.get("tuned") else ""
        kind = "open" if self.is_open else "closed"
        return (
            f"order {self.order}, {self.preparation}, {tuned}{self.settings['smoothing']}{alpha}, "
            f"{kind} vocabulary of {self.vocabulary_size:,}"
        )
