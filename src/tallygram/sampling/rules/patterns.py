"""Turn a regular expression into an automaton that agrees with `re.fullmatch`.

Python's own parser reads the pattern, and `re` decides which characters each atom (such as `a`,
`.` or `[^aeiou]`) matches. Characters that no atom tells apart form one class: `[ab]c*` has the
classes {a, b}, {c} and all the rest. Thompson's construction turns the parse tree into a
nondeterministic automaton, and the subset construction makes that deterministic.
"""

import functools
import re
import unicodedata
import warnings
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np

from tallygram.runtime.arrays import I32, Bool
from tallygram.runtime.errors import OPTION, LimitError, UsageError
from tallygram.runtime.limits import shown
from tallygram.sampling.rules.automata import Automaton, minimised, over_drawable, reachable
from tallygram.text.vocabulary import SPECIALS, Vocabulary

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
    moves, accepts, start = minimised(*nodes.deterministic(class_matches))
    for character_class in typed:
        start = int(moves[start, character_class])
    return over_drawable(np.pad(known, (SPECIALS, 0)), moves, accepts, start)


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

        states, moves = reachable(past_forks(self._start), successors)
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
