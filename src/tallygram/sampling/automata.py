"""Rules as deterministic automata over token ids.

Tokens that a rule treats alike share a class. "Ends with a" has two classes and two states:

    moves      any other    a      accepts
    state 0        0        1        no
    state 1        0        1        yes

A regular expression becomes an automaton that agrees with `re.fullmatch`. Python's own parser reads
the pattern, and `re` decides which characters each atom (such as `a`, `.` or `[^aeiou]`) matches.
Characters that no atom tells apart form one class: `[ab]c*` has the classes {a, b}, {c} and all the
rest. Thompson's construction turns the parse tree into a nondeterministic automaton, and the subset
construction makes that deterministic.
"""

import functools
import re
import unicodedata
import warnings
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tallygram.runtime.arrays import I32, Bool
from tallygram.runtime.errors import OPTION, LimitError, UsageError
from tallygram.runtime.limits import shown
from tallygram.text.vocabulary import SPECIALS, Vocabulary

DEAD = -1
"""The state from which nothing is accepted."""
MAX_STATES = 50_000
_MAX_MOVES = 1 << 24
_MOST_SPLITS = 40  # Rounds of `_minimised`. A chain such as .{0,5000} needs one for each state.
_State = TypeVar("_State", bound=Hashable)
_MAX_STEPS = 3_000_000  # In building one automaton: about a second's worth.
_STEPS_A_NODE = 10
_MAX_LENGTH = 10_000
_ACCEPT = 0  # The node at the end of the pattern.
_REFUSED = {  # By the parser's name for each.
    "AT": "an anchor inside the pattern",
    "AT_BOUNDARY": "a word boundary",
    "AT_NON_BOUNDARY": "a word boundary",
    "GROUPREF": "a back-reference",
    "GROUPREF_EXISTS": "a condition",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
    "SUBPATTERN": "a local flag",
}


class Automaton(NamedTuple):
    """It reads what follows the prefix, from state 0. With no states, it accepts nothing."""

    classes: I32
    """The class of each id."""
    moves: I32
    """moves[state, class] is the next state, or DEAD."""
    accepts: Bool
    """For each state, whether a sample may end there."""

    @staticmethod
    def anything(size: int) -> "Automaton":
        """Accept every sequence of ids below `size`."""
        return Automaton(np.zeros(size, np.int32), np.zeros((1, 1), np.int32), np.ones(1, np.bool_))

    def __and__(self, other: "Automaton") -> "Automaton":
        """Accept what both accept."""
        if not (len(self.accepts) and len(other.accepts)):
            return other if len(self.accepts) else self
        width = other.moves.shape[1]
        pairs, classes = np.unique(
            self.classes * np.int64(width) + other.classes, return_inverse=True
        )
        ours, theirs = np.divmod(pairs, width)

        def successors(pair: tuple[int, int]) -> list[tuple[int, int] | None]:
            targets = self.moves[pair[0], ours].tolist(), other.moves[pair[1], theirs].tolist()
            return [None if DEAD in target else target for target in zip(*targets, strict=True)]

        states, moves = _reachable((0, 0), successors)
        accepts = [self.accepts[first] & other.accepts[second] for first, second in states]
        return _trimmed(classes.astype(np.int32), moves, np.array(accepts), 0)

    def distances(self) -> I32:
        """Return the fewest tokens that lead from each state to acceptance; DEAD if none do."""
        sources: list[list[int]] = [[] for _ in self.accepts]
        for state, targets in enumerate(self.moves.tolist()):
            for target in set(targets) - {DEAD}:
                sources[target].append(state)
        distances = np.where(self.accepts, 0, DEAD).astype(np.int32)
        reached = np.flatnonzero(self.accepts).tolist()
        for target in reached:
            for state in sources[target]:
                if distances[state] == DEAD:
                    distances[state] = distances[target] + 1
                    reached.append(state)
        return distances


def _reachable(
    start: _State, successors: Callable[[_State], Sequence[_State | None]]
) -> tuple[list[_State], I32]:
    """List the states that can be reached from `start`, and their moves by place in that list.

    `successors` gives a state's next state for each class, or None where there is none.
    """
    states, numbers, moves = [start], {None: DEAD, start: 0}, []
    for state in states:
        targets = successors(state)
        check_size(len(states), len(targets))
        for target in targets:
            if target is not None and numbers.setdefault(target, len(states)) == len(states):
                states.append(target)
        moves.append([numbers[target] for target in targets])
    return states, np.array(moves, np.int32)


def _minimised(moves: I32, accepts: Bool) -> tuple[I32, Bool, int]:
    """Merge states that accept the same texts. Return moves, accepts, and what state 0 became.

    This is Moore's algorithm, for moves of which none is DEAD: groups of states are split until
    the members of each move alike. Merging only saves work, so it is dropped if it takes too long.
    """
    groups, count = Automaton(moves[0], moves, accepts).distances(), 0
    for _ in range(min(_MAX_MOVES // moves.size, _MOST_SPLITS)):
        rows = np.column_stack([groups, groups[moves]])
        keys = rows.view(f"V{rows[0].nbytes}").ravel()
        _, members, split = np.unique(keys, return_index=True, return_inverse=True)
        groups = split.astype(np.int32)
        if len(members) == count:
            return groups[moves[members]], accepts[members], int(groups[0])
        count = len(members)
    return moves, accepts, 0


def _trimmed(classes: I32, moves: I32, accepts: Bool, start: int) -> Automaton:
    """Keep the states on a path from `start` to acceptance, numbered as they are reached."""
    # The last entry is for DEAD, which is -1.
    live = [*(Automaton(classes, moves, accepts).distances() != DEAD).tolist(), False]
    if not live[start]:
        return Automaton(classes, moves[:0], accepts[:0])
    states, kept = _reachable(start, lambda s: [t if live[t] else None for t in moves[s].tolist()])
    return Automaton(classes, kept, accepts[states])


def check_size(states: int, classes: int) -> None:
    """Refuse an automaton that is too large to work with."""
    if states > MAX_STATES or states * classes > _MAX_MOVES:
        raise LimitError(
            f"these rules need an automaton past the limit of {MAX_STATES:,} states or "
            f"{_MAX_MOVES:,} moves; shorten {OPTION.pattern}, {OPTION.contains} or "
            f"{OPTION.suffix}, or the lengths",
            code="rules_too_large",
        )


def searching(texts: Sequence[Sequence[str]]) -> tuple[dict[str, int], I32, Bool]:
    """Return the class of each token, the moves, and the states in which a text has just been read.

    This is Aho and Corasick's search. A state is the longest beginning of a text that was just
    read. It moves as its fallback does, the next longest, except where it can be made longer.
    """
    symbols = {token: i for i, token in enumerate(dict.fromkeys(chain(*texts)), 1)}
    children: list[dict[int, int]] = [{}]
    ends = []
    for text in texts:
        state = 0
        for token in text:
            state = children[state].setdefault(symbols[token], len(children))
            if state == len(children):
                children.append({})
        ends.append(state)
    check_size(len(children), len(symbols) + 1)
    moves = np.zeros((len(children), len(symbols) + 1), np.int32)
    found, waiting = np.isin(np.arange(len(children)), ends), [(0, 0)]
    for state, fallback in waiting:
        moves[state], found[state] = moves[fallback], found[state] | found[fallback]
        for symbol, child in children[state].items():
            waiting.append((child, int(moves[state, symbol])))
            moves[state, symbol] = child
    return symbols, moves, found


def over_drawable(classes: ArrayLike, moves: I32, accepts: Bool, start: int = 0) -> Automaton:
    """Trim an automaton, given the classes of the ordinary ids. An empty class loses its moves."""
    padded = np.pad(np.asarray(classes, np.int32), (SPECIALS, 0))
    is_drawn = np.bincount(padded[SPECIALS:], minlength=moves.shape[1]) > 0
    return _trimmed(padded, np.where(is_drawn, moves, np.int32(DEAD)), accepts, start)


def matching(pattern: str, prefix: str, vocabulary: Vocabulary) -> Automaton:
    """Accept the characters that, after `prefix`, make a whole match of `pattern`."""
    pattern, prefix = (unicodedata.normalize("NFC", text) for text in (pattern, prefix))
    if len(pattern) > _MAX_LENGTH:
        raise _too_large(f"is over the limit of {_MAX_LENGTH:,} characters; shorten it")
    try:
        with warnings.catch_warnings(action="error"):  # As for [[:upper:]], which `re` misreads.
            tree = _parser.parse(pattern)
        nodes = _Nodes(tree)
    except UsageError:
        raise
    except (re.error, Warning, ValueError, OverflowError, RecursionError) as error:
        message = (
            f"{OPTION.pattern} {shown(pattern)} is not a regular expression in Python's syntax"
        )
        raise UsageError(f"{message}: {error}", code="pattern_syntax", detail=str(error)) from None
    characters = [*map(str, vocabulary.labels[SPECIALS:]), *prefix]
    matched = np.zeros((len(characters), len(nodes.atoms) + 1), np.bool_)
    for column, atom in nodes.atoms.values():
        matched[:, column] = list(map(bool, map(atom.fullmatch, characters)))
    class_matches, classes = np.unique(matched, axis=0, return_inverse=True)
    known, typed = np.split(classes.ravel().astype(np.int32), [len(vocabulary) - SPECIALS])
    moves, accepts, start = _minimised(*nodes.deterministic(class_matches))
    for character_class in typed:
        start = int(moves[start, character_class])
    return over_drawable(known, moves, accepts, start)


class _Nodes:
    """A nondeterministic automaton. A node reads one atom, or forks without reading anything."""

    def __init__(self, tree: Any) -> None:
        self.atoms: dict[str, tuple[int, re.Pattern[str]]] = {}
        """The number and the compiled form of each distinct atom."""
        self._reads: dict[int, int] = {}  # The atom of each node that reads one.
        self._targets: list[list[int]] = [[]]  # Where each node leads.
        self._steps = 0
        self._start = self._add(tree, _ACCEPT, at_start=True, at_end=True)

    def deterministic(self, class_matches: Bool) -> tuple[I32, Bool]:
        """Return the moves and the accepting states. A state is the set of nodes one may be at.

        class_matches[class, atom] tells whether the atom matches the characters of the class.
        """
        classes_of = [np.flatnonzero(column).tolist() for column in class_matches.T]
        past_forks = functools.cache(self._past_forks)

        def successors(state: frozenset[int]) -> list[frozenset[int]]:
            reached: list[set[int]] = [set() for _ in class_matches]
            for node in state - {_ACCEPT}:
                classes, after = classes_of[self._reads[node]], past_forks(self._targets[node][0])
                self._count(1 + len(classes) * (8 + len(after)) // 8)
                for character_class in classes:
                    reached[character_class] |= after
            return list(map(frozenset, reached))

        states, moves = _reachable(past_forks(self._start), successors)
        return moves, np.array([_ACCEPT in state for state in states])

    def _add(self, tree: Any, after: int, *, at_start: bool = False, at_end: bool = False) -> int:
        """Add nodes that match `tree` and then lead to the node `after`. Return the first.

        `at_start` and `at_end` tell whether the tree begins and ends the whole pattern.
        """
        self._count(_STEPS_A_NODE)
        reads = len(self._reads)
        for place, (operator, value) in reversed(list(enumerate(tree))):
            # The parser turns ^a$|^a$ into ^a$(|), so the end is wherever nothing more is read.
            first, last = at_start and place == 0, at_end and len(self._reads) == reads
            match operator.name, value:
                case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN", _:
                    if (key := repr((operator, value))) not in self.atoms:
                        self.atoms[key] = len(self.atoms), _compiler.compile(tree[place:][:1])
                    after = self._node([after])
                    self._reads[after] = self.atoms[key][0]
                case "SUBPATTERN", (_, 0, 0, inside):  # A group that sets and clears no flag.
                    after = self._add(inside, after, at_start=first, at_end=last)
                case "BRANCH", (_, branches):
                    starts = [self._add(b, after, at_start=first, at_end=last) for b in branches]
                    after = self._node(starts)
                case "MAX_REPEAT" | "MIN_REPEAT", _:  # Greedy and lazy match the same whole texts.
                    after = self._repeat(after, *value)
                case "AT", _ if (first and "BEGIN" in value.name) or (last and "END" in value.name):
                    pass
                case name, _:
                    name = value.name if name == "AT" and value.name in _REFUSED else name
                    feature = _REFUSED.get(name, "a look-ahead or look-behind")
                    raise UsageError(
                        f"{OPTION.pattern} uses {feature}, which cannot be made into an automaton "
                        "here; write it with characters, classes, groups, | and repeats",
                        code="pattern_feature",
                        feature=feature,
                    )
        return after

    def _repeat(self, after: int, least: int, most: int, tree: Any) -> int:
        """Add x{2,4} as xx(x(x)?)?, and x{2,} as xxx*."""
        first = after
        if most == _parser.MAXREPEAT:
            first = self._node([after])
            self._targets[first].append(self._add(tree, first))
        else:
            for _ in range(most - least):
                first = self._node([after, self._add(tree, first)])
        for _ in range(least):
            first = self._add(tree, first)
        return first

    def _node(self, targets: list[int]) -> int:
        self._count(_STEPS_A_NODE)
        self._targets.append(targets)
        return len(self._targets) - 1

    def _past_forks(self, start: int) -> frozenset[int]:
        """Return the nodes, other than forks, that can be reached without reading anything."""
        met, waiting = set(), [start]
        while waiting:
            if (node := waiting.pop()) not in met:
                met.add(node)
                waiting += () if node in self._reads else self._targets[node]
        self._count(len(met))
        return frozenset(node for node in met if node in self._reads or node == _ACCEPT)

    def _count(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise _too_large(
                "needs too large an automaton; use fewer alternatives or smaller repeats, and set "
                f"lengths with {OPTION.min_length} and {OPTION.max_length}"
            )


def _too_large(why: str) -> LimitError:
    return LimitError(f"{OPTION.pattern} {why}", code="pattern_too_large")
