"""What a sample must obey: one automaton, bounds on its length, and rules about its characters.

The rules about characters are `max_chars` and `exclude`. How tokens are spelled can depend on their
neighbours: a comma takes no space before it, and two subwords can share one character. So each of
these rules has two parts. An automaton refuses the tokens that are sure to break it, which lets
guided sampling look ahead. `obey` then judges the finished text. The automaton never refuses a good
text, so the draw is exact.
"""

import functools
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.backoff.predict import context_ids, settle_sigma
from tallygram.runtime.arrays import I32, Bool
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.sampling.automata import (
    DEAD,
    Automaton,
    matching,
    over_drawable,
    searching,
)
from tallygram.sampling.request import Request
from tallygram.sampling.samples import pieces_of, stem_of
from tallygram.text.preparation import Preparation
from tallygram.text.spans import UNKNOWN
from tallygram.text.vocabulary import SPECIALS, Vocabulary

# Past these sizes an automaton costs more than it saves, and `obey` does the work alone.
_MOST_ROOM = 500  # Characters left after the prefix.
_MOST_EXCLUDED = 2000  # Characters in all the excluded texts.


@dataclass(frozen=True)
class _Rule:
    """One option's demand. Its lengths count the prefix."""

    automaton: Automaton | None = None
    shortest: int = 0
    longest: int | None = None
    unknown: tuple[str, ...] = ()
    """The tokens that it asks for and the model does not know."""


def obey(preparation: Preparation, request: Request, texts: list[str]) -> Bool:
    """Tell whether each text is within `max_chars` and holds nothing in `exclude`."""
    good = np.ones(len(texts), np.bool_)
    if request.max_chars is not None:
        good &= np.fromiter(map(len, texts), np.int64, len(texts)) <= request.max_chars
    if request.exclude:
        search = _any_of(preparation, tuple(request.exclude)).search
        good &= np.array([not search(preparation.normalise(text)) for text in texts], np.bool_)
    return good


@functools.lru_cache(1)
def _any_of(preparation: Preparation, texts: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(preparation.normalise(text)) for text in texts))


def _fitting(model: LanguageModel, room: int, *, after_word: bool) -> Automaton | None:
    """Accept the words or subwords that may fit in `room` characters.

    A state is the characters used, and whether the last token was a word. A token costs its length,
    and one more if it follows a word and is then sure to take a space.
    """
    if not 0 <= room <= _MOST_ROOM:
        return None
    preparation, pieces = model.preparation, _pieces(model)
    lengths = [min(len(piece.strip().replace("\ufffd", "")), room + 1) for piece in pieces]
    if preparation.tokenizer is not None:
        are_words = [length > 0 for length in lengths]
        take_space = [piece.startswith(" ") and bool(piece.strip()) for piece in pieces]
    elif preparation.punctuation:
        are_words = take_space = [
            piece[0].isalnum() and " " in preparation.join([piece, piece]) for piece in pieces
        ]
    else:
        are_words = take_space = [True] * len(pieces)
    codes = 4 * np.array(lengths) + 2 * np.array(take_space) + are_words
    kinds, classes = np.unique(codes, return_inverse=True)
    used, was_word = np.divmod(np.arange(2 * room + 2)[:, None], 2)
    used = used + kinds // 4 + (was_word & kinds // 2)
    moves = np.where(used <= room, 2 * used + kinds % 2, DEAD).astype(np.int32)
    return over_drawable(classes, moves, np.ones(len(moves), np.bool_), int(after_word))


def _avoiding(model: LanguageModel, texts: Sequence[str], prefix: str) -> Automaton | None:
    """Refuse the characters that complete one of `texts`, or the longer tokens that hold one."""
    preparation = model.preparation
    search, pieces = _any_of(preparation, tuple(texts)).search, _pieces(model)
    prefix = preparation.normalise(prefix)
    if search(prefix):
        return over_drawable([0] * len(pieces), np.zeros((1, 1), np.int32), np.zeros(1, np.bool_))
    if sum(map(len, texts)) > _MOST_EXCLUDED:
        return None
    if preparation.unit != "char":
        holds_one = [any(map(search, piece.strip().split("\ufffd"))) for piece in pieces]
        return over_drawable(holds_one, np.array([[0, DEAD]], np.int32), np.ones(1, np.bool_))
    symbols, moves, found = searching([preparation.normalise(text) for text in texts])
    start = _state_after(prefix, symbols, moves)
    moves[found[moves]] = DEAD
    return over_drawable([symbols.get(piece, 0) for piece in pieces], moves, ~found, start)


def _finding(vocabulary: Vocabulary, wanted: list[str], prefix: list[str], option: str) -> _Rule:
    """Accept sequences that contain the tokens `wanted` or, for a suffix, that end with them."""
    (symbols, moves, found), ids = searching([wanted]), vocabulary.ids(wanted)
    if option == "contains":
        moves[-1] = len(wanted)  # Once they are found, anything may follow.
    classes = np.zeros(len(vocabulary), np.int32)
    classes[ids] = [symbols[token] for token in wanted]
    start = _state_after(prefix, symbols, moves)
    unknown = tuple(wanted[i] for i in np.flatnonzero(ids == UNKNOWN))
    return _Rule(over_drawable(classes[SPECIALS:], moves, found, start), unknown=unknown)


def _state_after(tokens: Sequence[str], symbols: Mapping[str, int], moves: I32) -> int:
    return functools.reduce(lambda state, t: int(moves[state, symbols.get(t, 0)]), tokens, 0)


def _follow_a_space(model: LanguageModel, stem: str) -> list[bool]:
    """Tell, for each ordinary id, whether its text begins with a space when it follows `stem`."""
    join, last = model.preparation.join, model.preparation.tokens(stem)[-1:]
    skipped, labels = len(join(last)), model.vocabulary.labels[SPECIALS:]
    return [join([*last, str(label)]).startswith(" ", skipped) for label in labels]


def _pieces(model: LanguageModel) -> list[str]:
    return pieces_of(model.preparation, list(map(str, model.vocabulary.labels[SPECIALS:])))


@dataclass(frozen=True)
class Rules:
    """All the rules of a request, and what they come to together."""

    named: Mapping[str, _Rule]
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
        return Rules(named, history, request.truncate_at, len(model.vocabulary), bool(named))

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

    def at_fault(self, is_possible: Callable[["Rules"], bool]) -> "Rules":
        """Narrow impossible rules down to a set from which none can be dropped."""
        rules = self
        for name in self.named:
            fewer = replace(rules, named={k: v for k, v in rules.named.items() if k != name})
            rules = rules if is_possible(fewer) else fewer
        return rules


def _named(model: LanguageModel, request: Request, stem: str) -> Iterator[tuple[str, _Rule]]:
    preparation, vocabulary = model.preparation, model.vocabulary
    prefix = preparation.tokens(stem)
    ends_in_space = prefix and len(stem) < len(request.prefix)
    if ends_in_space and any(spaced := _follow_a_space(model, stem)):
        moves = np.array([[DEAD, 1], [1, 1]], np.int32)  # The first token must begin a word.
        yield "prefix", _Rule(over_drawable(spaced, moves, np.array([False, True])))
    for option, text in ("suffix", request.suffix), ("contains", request.contains):
        if wanted := preparation.tokens(text, is_end=option == "suffix"):
            yield option, _finding(vocabulary, wanted, prefix, option)
    if request.pattern is not None:
        if preparation.unit != "char":
            raise UsageError(
                f"{OPTION.pattern} is for character models, and this one has unit "
                f"{preparation.unit}; use {OPTION.prefix}, {OPTION.contains} and {OPTION.suffix}",
                code="pattern_unit",
                unit=preparation.unit,
            )
        yield "pattern", _Rule(matching(request.pattern, request.prefix, vocabulary))
    if request.metre:
        yield "metre", _Rule(matching(request.metre, request.prefix, vocabulary))
    if request.min_length:
        yield "min_length", _Rule(shortest=request.min_length)
    if request.max_length is not None:
        yield "max_length", _Rule(longest=request.max_length)
    if request.max_chars is not None:
        room = request.max_chars - len(stem if preparation.unit == "char" else stem.rstrip())
        if preparation.unit == "char" or room < 0:
            yield "max_chars", _Rule(longest=len(prefix) + room)
        else:
            after_word = stem.isascii() and stem.rstrip()[-1:].isalnum()
            yield "max_chars", _Rule(_fitting(model, room, after_word=after_word))
    if request.exclude:
        yield "exclude", _Rule(_avoiding(model, request.exclude, request.prefix))
