"""A request's rules, as one automaton and two bounds on what follows the prefix."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tallygram.backoff.predict import context_ids
from tallygram.backoff.protocol import LanguageModel
from tallygram.backoff.sigma import settle_sigma
from tallygram.runtime.arrays import I32
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.sampling.batches import follow_a_space, stem_of
from tallygram.sampling.request import Request
from tallygram.sampling.rules.automata import DEAD, MAX_STATES, Automaton, finding, over_drawable
from tallygram.sampling.rules.spelling import avoiding, fitting
from tallygram.text.spans import UNKNOWN


@dataclass(frozen=True)
class Rule:
    """One option's demand. Its lengths count the prefix."""

    automaton: Automaton | None = None
    shortest: int = 0
    longest: int | None = None
    unknown: tuple[str, ...] = ()
    """The tokens that it asks for and the model does not know."""


@dataclass(frozen=True)
class Rules:
    """All the rules of a request, and what they come to together."""

    named: Mapping[str, Rule]
    """By keyword, such as "suffix". The prefix is a rule only if a word must begin after it."""
    history: I32
    """START and the ids of the prefix."""
    truncate_at: int
    vocabulary_size: int
    can_reject: bool
    """Whether a sample can break a rule. If so it must end, and is never truncated."""

    @staticmethod
    def of(model: LanguageModel, request: Request) -> "Rules":
        """Read the rules of a request."""
        stem = settle_sigma(model, stem_of(model, request.prefix))
        named, history = dict(_named(model, request, stem)), context_ids(model, stem)
        return Rules(named, history, int(request.truncate_at), len(model.vocabulary), bool(named))

    @functools.cached_property
    def automaton(self) -> Automaton:
        """What all the rules accept, whatever its length."""
        each = [rule.automaton for rule in self.named.values() if rule.automaton is not None]
        return functools.reduce(operator.and_, each or [Automaton.anything(self.vocabulary_size)])

    @functools.cached_property
    def shortest(self) -> int:
        """The fewest tokens to draw."""
        least = max((rule.shortest for rule in self.named.values()), default=0)
        return max(least - len(self.history) + 1, 0)

    @functools.cached_property
    def longest(self) -> int:
        """The most tokens to draw. It is negative if the prefix alone breaks a rule."""
        bounds = [rule.longest for rule in self.named.values() if rule.longest is not None]
        room = min([self.truncate_at, *bounds]) - len(self.history) + 1
        return room if self.can_reject else max(room, 0)

    def can_be_met(self) -> bool:
        """Tell whether some sequence of known tokens obeys the rules, however unlikely it is."""
        if not self.can_reject:
            return True
        automaton = self.automaton
        if self.shortest > self.longest or not len(automaton.accepts):
            return False
        states, length = np.zeros(1, np.int32), 0
        met: dict[bytes, int] = {}
        while length < self.shortest and len(states):
            # Once the reachable states repeat, whole periods can be skipped.
            period = length - met.setdefault(states.tobytes(), length)
            if period and self.shortest - length >= period:
                length += (self.shortest - length) // period * period
                met.clear()
                continue
            states = np.setdiff1d(automaton.moves[states], [DEAD])
            length += 1
        return bool((automaton.distances()[states] <= self.longest - length).any())

    def unbounded(self) -> "Rules":
        """Return the same rules with the truncation limit out of the way."""
        return replace(self, truncate_at=len(self.history) + self.shortest + MAX_STATES)

    def at_fault(self, is_possible: Callable[["Rules"], bool]) -> "Rules":
        """Narrow impossible rules down to a set from which none can be dropped."""
        rules = self
        for name in self.named:
            fewer = replace(rules, named={k: v for k, v in rules.named.items() if k != name})
            rules = rules if is_possible(fewer) else fewer
        return rules


def _named(model: LanguageModel, request: Request, stem: str) -> Iterator[tuple[str, Rule]]:
    preparation, vocabulary = model.preparation, model.vocabulary
    prefix = preparation.tokens(stem)
    ends_in_space = prefix and len(stem) < len(request.prefix)
    if ends_in_space and (spaced := follow_a_space(model, stem)).any():
        moves = np.array([[DEAD, 1], [1, 1]], np.int32)  # The first token must begin a word.
        automaton = over_drawable(spaced.astype(np.int32), moves, np.array([False, True]), 0)
        yield "prefix", Rule(automaton)
    for option, text in ("suffix", request.suffix), ("contains", request.contains):
        if wanted := preparation.tokens(text, is_end=option == "suffix"):
            ids = vocabulary.ids(wanted)
            automaton = finding(wanted, ids, prefix, len(vocabulary), at_end=option == "suffix")
            unknown = tuple(wanted[i] for i in np.flatnonzero(ids == UNKNOWN))
            yield option, Rule(automaton, unknown=unknown)
    if request.pattern is not None:
        from tallygram.sampling.rules.patterns import matching

        if preparation.unit != "char":
            raise UsageError(
                f"{OPTION.pattern} is for character models, and this one has unit "
                f"{preparation.unit}; use {OPTION.prefix}, {OPTION.contains} and {OPTION.suffix}",
                code="pattern_unit",
                unit=preparation.unit,
            )
        yield "pattern", Rule(matching(request.pattern, request.prefix, vocabulary))
    if request.min_length:
        yield "min_length", Rule(shortest=int(request.min_length))
    if request.max_length is not None:
        yield "max_length", Rule(longest=int(request.max_length))
    if request.max_chars is not None:
        room = int(request.max_chars) - len(stem if preparation.unit == "char" else stem.rstrip())
        if preparation.unit == "char" or room < 0:
            yield "max_chars", Rule(longest=len(prefix) + room)
        else:
            after_word = stem.isascii() and stem.rstrip()[-1:].isalnum()
            yield "max_chars", Rule(fitting(model, room, after_word=after_word))
    if request.exclude:
        yield "exclude", Rule(avoiding(model, request.exclude, request.prefix))
