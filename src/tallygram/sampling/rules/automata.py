"""Rules as deterministic automata over token ids.

Tokens that a rule treats alike share a class. "Ends with a" has two classes and two states:

    moves      any other    a      accepts
    state 0        0        1        no
    state 1        0        1        yes
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tallygram.runtime.arrays import I32, Bool
from tallygram.runtime.errors import OPTION, LimitError
from tallygram.text.vocabulary import SPECIALS

DEAD = -1
"""The state from which nothing is accepted."""
MAX_STATES = 50_000
_MAX_MOVES = 1 << 24
_MOST_SPLITS = 40  # Rounds of `minimised`. A chain such as .{0,5000} needs one for each state.
_State = TypeVar("_State", bound=Hashable)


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
            row = self.moves[pair[0], ours].tolist(), other.moves[pair[1], theirs].tolist()
            return [None if DEAD in target else target for target in zip(*row, strict=True)]

        states, moves = reachable((0, 0), successors)
        accepts = [self.accepts[first] & other.accepts[second] for first, second in states]
        return trimmed(classes.astype(np.int32), moves, np.array(accepts), 0)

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


def reachable(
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


def minimised(moves: I32, accepts: Bool) -> tuple[I32, Bool, int]:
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


def trimmed(classes: I32, moves: I32, accepts: Bool, start: int) -> Automaton:
    """Keep the states on a path from `start` to acceptance, numbered as they are reached."""
    # The last entry is for DEAD, which is -1.
    live = [*(Automaton(classes, moves, accepts).distances() != DEAD).tolist(), False]
    if not live[start]:
        return Automaton(classes, moves[:0], accepts[:0])
    states, kept = reachable(start, lambda s: [t if live[t] else None for t in moves[s].tolist()])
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


def finding(
    wanted: Sequence[str], ids: I32, prefix: Sequence[str], size: int, *, at_end: bool
) -> Automaton:
    """Accept sequences that contain the tokens `wanted` or, if `at_end`, that end with them.

    `ids` are their ids, out of `size`. The state is how many of them have just been matched, as in
    Knuth, Morris and Pratt's search. It starts from where reading `prefix` leaves it.
    """
    symbols = {token: i for i, token in enumerate(dict.fromkeys(wanted), 1)}
    check_size(len(wanted) + 1, len(symbols) + 1)
    moves = np.zeros((len(wanted) + 1, len(symbols) + 1), np.int32)
    classes = np.zeros(size, np.int32)
    classes[ids] = wanted_classes = [symbols[token] for token in wanted]
    fallback = 0
    for matched, symbol in enumerate(wanted_classes):
        moves[matched] = moves[fallback]
        fallback = moves[fallback, symbol]
        moves[matched, symbol] = matched + 1
    moves[-1] = moves[fallback] if at_end else len(wanted)
    start = 0
    for token in prefix:
        start = int(moves[start, symbols.get(token, 0)])
    return over_drawable(classes, moves, np.arange(len(moves)) == len(wanted), start)


def over_drawable(classes: I32, moves: I32, accepts: Bool, start: int) -> Automaton:
    """Trim an automaton, without the moves on classes that hold no token that can be drawn."""
    moves = moves.copy()
    moves[:, np.bincount(classes[SPECIALS:], minlength=moves.shape[1]) == 0] = DEAD
    return trimmed(classes, moves, accepts, start)
