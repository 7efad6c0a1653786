"""Notice when a model knows little of a text, and name the cause if one explains most of it."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.records.sources import Source, describe
from tallygram.runtime.arrays import I32
from tallygram.runtime.errors import OPTION, warn
from tallygram.runtime.limits import shown
from tallygram.scoring.scored import labels
from tallygram.text.characters import UNSPACED_SCRIPTS
from tallygram.text.spans import UNKNOWN, Spans
from tallygram.text.vocabulary import SPECIALS

_MUCH = 0.1  # The share of unknown tokens above which we warn.
_SAMPLE = 100  # Unknown tokens from which the cause is worked out.
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples fall evenly between whole numbers.
_LONGEST = 200  # Characters of each that are looked at.
_UNSPACED = rf"(?:[{UNSPACED_SCRIPTS}]\W?){{5}}"  # Compiling it now would slow every command.
_SPLIT_MARKS = f"Split it off by giving {OPTION.punctuation} when you train, or open an ARPA file"
_MATCH_CASE = f"Match the case of the training text, or train with {OPTION.lowercase}"


@dataclass(frozen=True)
class UnknownShare:
    """How many of a text's tokens are unknown."""

    tokens: int = 0
    unknown: int = 0
    sample: tuple[str, ...] = ()
    """Some of the unknown tokens, evenly spread over the text."""

    @staticmethod
    def of(spans: Spans, ids: I32) -> "UnknownShare":
        """Measure one batch."""
        unknown = np.flatnonzero(ids == UNKNOWN)
        chosen = unknown[:: len(unknown) // _SAMPLE + 1].astype(np.int32)
        sample = tuple(str(token)[:_LONGEST] for token in labels(spans, chosen))
        return UnknownShare(int(np.count_nonzero(ids >= UNKNOWN)), len(unknown), sample)

    def __add__(self, other: "UnknownShare") -> "UnknownShare":
        unknown, sample = self.unknown + other.unknown, self.sample + other.sample
        if len(sample) > _SAMPLE:
            # A sampled token is weighted by the number of unknown tokens that it stands for.
            sizes = [len(part.sample) for part in (self, other)]
            weights = np.repeat([self.unknown, other.unknown] / np.maximum(sizes, 1), sizes)
            points = (np.arange(_SAMPLE) + unknown * _GOLDEN % 1) / _SAMPLE
            chosen = np.searchsorted(weights.cumsum()[:-1], points * unknown)
            sample = tuple(sample[index] for index in chosen)
        return UnknownShare(self.tokens + other.tokens, unknown, sample)

    def warn(self, model: LanguageModel, sources: Sequence[Source] | str) -> None:
        """Log the share if it is large, with its cause or else a few of the tokens."""
        if self.unknown > _MUCH * self.tokens:
            examples = ", ".join(repr(token[:20]) for token in [*dict.fromkeys(self.sample)][:3])
            likely = (cause for test, cause in _causes(model) if _most(test, self.sample, 0.5))
            cause = next(likely, None)
            name = sources if isinstance(sources, str) else describe(sources)
            warn(
                f"{self.unknown / self.tokens:.0%} of the tokens in {name} are unknown to the "
                f"model, such as {examples}" + (f". Likely cause: {cause}" if cause else "")
            )


class ContextCheck:
    """Warns when a model does not know much of a context or a prefix.

    It warns once at most, so that a loop over many contexts is neither slow nor noisy.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._model, self._has_warned, self._last_checked = model, False, ""

    def warn_if_unknown(self, context: str, name: str) -> None:
        """Check the beginning of a sequence. The warning calls it `name`."""
        if self._has_warned or context == self._last_checked:
            return
        spans, self._last_checked = self._model.preparation.begin(context), context
        ids = self._model.vocabulary.find(spans)
        if ids.tolist().count(UNKNOWN) <= _MUCH * (len(ids) - 1):
            return
        self._has_warned = True
        if context.startswith(".") and UNKNOWN in self._model.vocabulary.ids(["."]):
            warn(
                "a full stop is an ordinary token, not the boundary, and the training text had "
                f"none. The start is implied, so give {shown(context[1:])} as {name}"
            )
        else:
            UnknownShare.of(spans, ids).warn(self._model, name)


def _most(holds: Callable[[Any], bool], items: Sequence[Any], share: float) -> bool:
    """Tell whether a test holds for over a share of the items. Stop once too many have failed."""
    too_many = len(items) - math.floor(share * len(items))
    return len([*islice(filterfalse(holds, items), too_many)]) < too_many


def _causes(model: LanguageModel) -> Iterator[tuple[Callable[[str], bool], str]]:
    """Yield pairs: a test of whether a cause explains an unknown token, and that cause."""
    vocabulary, find = model.vocabulary, model.vocabulary.find_one

    def is_known(token: str) -> bool:
        return find(token.encode(errors="surrogatepass")) != UNKNOWN

    def in_some_case(token: str) -> bool:
        # A subword may begin with a letter that stands for a space, such as Ġ.
        cases = token.lower(), token.upper(), token.title(), token[:1] + token[1:].lower()
        return any(map(is_known, (token, *cases)))

    def pieces(token: str) -> list[str]:
        return re.findall(r"\w+", token) or list(token)

    yield in_some_case, f"letter case. {_MATCH_CASE}"
    if model.preparation.unit != "word":
        return
    if is_known("▁"):  # SentencePiece's mark for a space.
        yield (
            lambda token: "▁" not in token,
            f"the model knows subwords. Give its .model file with {OPTION.tokenizer}",
        )
    yield (
        lambda token: all(map(is_known, pieces(token))),
        f"punctuation joined to words. {_SPLIT_MARKS}",
    )
    yield (
        lambda token: all(map(in_some_case, pieces(token))),
        f"letter case, and punctuation joined to words. {_SPLIT_MARKS}. {_MATCH_CASE}",
    )
    some = range(SPECIALS, len(vocabulary), len(vocabulary) // 1000 + 1)
    if vocabulary.has_text and _most(lambda i: len(str(vocabulary.label(i))) == 1, some, 0.9):
        yield (
            lambda token: all(map(is_known, token)),
            f"the unit. The model reads words, but knows characters; use {OPTION.unit('char')}",
        )
    yield (
        lambda token: bool(re.search(_UNSPACED, token)),
        f"text with no spaces between words. Segment it, or train with {OPTION.punctuation} or "
        f"{OPTION.unit('char')}",
    )
