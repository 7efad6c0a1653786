"""Rules as deterministic automata over token ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.runtime.arrays import I32, Bool
from tallygram.runtime.errors import LimitError
from tallygram.text.vocabulary import SPECIALS

DEAD = -1
"""The state from which nothing is accepted."""
MAX_STATES = 50_000
_MAX_MOVES = 1 << 24


class Automaton(NamedTuple):
    """It reads what follows the prefix, from state 0. With no states, it accepts nothing."""

    classes: I32
    """For each id. Tokens of one class have the same moves."""
    moves: I32
    """moves[state, class] is the next state, or DEAD."""
    accepts: Bool

    @staticmethod
    def anything(size: int) -> "Automaton":
        """Accept every sequence of ids below `size`."""
        return Automaton(np.zeros(size, np.int32), np.zeros((1, 1), np.int32), np.ones(1, np.bool_))

    @property
    def flat(self) -> tuple[I32, I32, Bool]:
        """The same, as kernel arguments."""
        return self.classes, self.moves.ravel(), self.accepts

    def __and__(self, other: "Automaton") -> "Automaton":
        """Accept what both accept."""
        if not (len(self.accepts) and len(other.accepts)):
            return other if len(self.accepts) else self
        width = other.moves.shape[1]
        pairs, classes = np.unique(
            self.classes * np.int64(width) + other.classes, return_inverse=True
        )
        ours, theirs = np.divmod(pairs, width)
        states, numbers, moves = [(0, 0)], {(0, 0): 0}, []
        for first, second in states:
            check_size(len(states), len(pairs))
            row = self.moves[first, ours].tolist(), other.moves[second, theirs].tolist()
            targets = list(zip(*row, strict=True))
            for target in targets:
                if DEAD not in target and target not in numbers:
                    numbers[target] = len(states)
                    states.append(target)
            moves.append([numbers.get(target, DEAD) for target in targets])
        accepts = [self.accepts[first] & other.accepts[second] for first, second in states]
        return trimmed(classes.astype(np.int32), np.array(moves), np.array(accepts), 0)

    def distances(self) -> I32:
        """Return the fewest tokens that lead from each state to acceptance; DEAD if none do."""
        sources: list[list[int]] = [[] for _ in self.accepts]
        for state, row in enumerate(self.moves.tolist()):
            for target in set(row) - {DEAD}:
                sources[target].append(state)
        distances = np.where(self.accepts, 0, DEAD).astype(np.int32)
        reached = np.flatnonzero(self.accepts).tolist()
        for target in reached:
            for state in sources[target]:
                if distances[state] == DEAD:
                    distances[state] = distances[target] + 1
                    reached.append(state)
        return distances


def trimmed(classes: I32, moves: I32, accepts: Bool, start: int) -> Automaton:
    """Keep the states on a path from `start` to acceptance, numbered as they are reached."""
    live = Automaton(classes, moves, accepts).distances() != DEAD
    numbers = np.full(len(accepts) + 1, DEAD, np.int32)  # The last stands for DEAD itself.
    states = [start] if start != DEAD and live[start] else []
    numbers[states] = 0
    for state in states:
        for target in moves[state].tolist():
            if target != DEAD and live[target] and numbers[target] == DEAD:
                numbers[target] = len(states)
                states.append(target)
    return Automaton(classes, numbers[moves[states]], accepts[states])


def check_size(states: int, classes: int) -> None:
    """Refuse an automaton that is too large to work with."""
    if states > MAX_STATES or states * classes > _MAX_MOVES:
        raise LimitError(
            f"these rules need an automaton past the limit of {MAX_STATES:,} states or "
            f"{_MAX_MOVES:,} moves; shorten --pattern, --contains or --suffix, or lower the lengths"
        )


def finding(
    wanted: Sequence[str], ids: I32, prefix: Sequence[str], size: int, *, at_end: bool
) -> Automaton:
    """Accept what holds the tokens `wanted`, whose ids are given, or what ends with them.

    The state is how many of them have just been matched, as in Knuth, Morris and Pratt's search.
    """
    symbols = {token: i for i, token in enumerate(dict.fromkeys(wanted), 1)}
    check_size(len(wanted) + 1, len(symbols) + 1)
    moves = np.zeros((len(wanted) + 1, len(symbols) + 1), np.int32)
    classes = np.zeros(size, np.int32)
    classes[ids] = spelled = [symbols[token] for token in wanted]
    fallback = 0
    for matched, symbol in enumerate(spelled):
        moves[matched] = moves[fallback]
        fallback = moves[fallback, symbol]
        moves[matched, symbol] = matched + 1
    moves[-1] = moves[fallback] if at_end else len(wanted)
    start = 0
    for token in prefix:
        start = int(moves[start, symbols.get(token, 0)])
    return over_drawable(classes, moves, np.arange(len(moves)) == len(wanted), start)


def over_drawable(classes: I32, moves: I32, accepts: Bool, start: int) -> Automaton:
    """Trim an automaton to the classes that hold an ordinary token."""
    moves = moves.copy()
    moves[:, np.bincount(classes[SPECIALS:], minlength=moves.shape[1]) == 0] = DEAD
    return trimmed(classes, moves, accepts, start)
