"""Turn a regular expression into an automaton that agrees with `re.fullmatch`.

`re` decides which characters each atom matches. Characters that no atom tells apart become one
symbol, and automata-lib builds the automaton of the same expression over those symbols.
"""

import itertools
import re
import sys
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from automata.fa.dfa import DFA
from automata.fa.nfa import NFA

from tallygram.runtime.errors import LimitError, UsageError
from tallygram.runtime.limits import shown
from tallygram.sampling.rules.automata import Automaton, over_drawable
from tallygram.text.vocabulary import SPECIALS, Vocabulary

_MAX_CALLS = 3_000_000  # Python calls in building an automaton: a few seconds' worth.
_MAX_LENGTH = 10_000
_FIRST_SYMBOL = 0x10000
_NO_SYMBOL = "x"
_PIECE = re.compile(
    r"""
      (?P<ignored>  \(\?[aisum]+\) | \(\?\# (?: \\. | [^)\\] )* \) )
    | (?P<open>     \((?!\?) | \(\?: | \(\?P<[^>]*> )
    | (?P<close>    \) )
    | (?P<bar>      \| )
    | (?P<repeat>   (?: [*+?] | \{ (?: [0-9]+ | [0-9]*,[0-9]* ) \} ) [?+]? )
    | (?P<begin>    \^ | \\A )
    | (?P<end>      \$ | \\[Zz] )
    | (?P<refused>  \(\?<?. | \\[bB] | \\(?![0-7]{3})[1-9] )
    | (?P<atom>     \[ \^?+ \]?+ (?: \\. | [^]\\] )* \]
                  | \\ (?: x.. | u.... | U.{8} | N\{[^}]*\} | [0-7]{1,3} | . )
                  | . )
    """,
    re.VERBOSE | re.DOTALL,
)


def matching(pattern: str, prefix: str, vocabulary: Vocabulary) -> Automaton:
    """Accept the characters that, after `prefix`, make a whole match of `pattern`."""
    pattern, prefix = (unicodedata.normalize("NFC", text) for text in (pattern, prefix))
    if len(pattern) > _MAX_LENGTH:
        raise LimitError(f"--pattern is over the limit of {_MAX_LENGTH:,} characters; shorten it")
    try:
        with warnings.catch_warnings(action="error"):  # As for [[:upper:]], which `re` misreads.
            flags = re.compile(pattern).flags
    except (re.error, Warning, ValueError, OverflowError, RecursionError) as error:
        raise UsageError(
            f"--pattern {shown(pattern)} is not a regular expression in Python's syntax: {error}"
        ) from None
    pieces = _pieces(pattern)
    atoms = list(dict.fromkeys(text for kind, text in pieces if kind == "atom"))
    characters = [*map(str, vocabulary.labels[SPECIALS:]), *prefix]
    matched = np.zeros((len(characters), len(atoms) + 1), np.bool_)
    for column, atom in enumerate(atoms):
        matched[:, column] = list(map(bool, map(re.compile(atom, flags).fullmatch, characters)))
    kinds, classes = np.unique(matched, axis=0, return_inverse=True)
    symbols = np.array([chr(_FIRST_SYMBOL + kind) for kind in range(len(kinds))])
    spelled = {atom: "|".join(symbols[kinds[:, i]]) or _NO_SYMBOL for i, atom in enumerate(atoms)}
    machine = _build(_expression(pieces, spelled), {_NO_SYMBOL, *symbols.tolist()})

    # States are numbered as a search meets them, because the library's own numbers vary by run.
    # None is where a missing transition leads.
    states, numbers = [None, machine.initial_state], {None: 0, machine.initial_state: 1}
    rows = []
    for state in states:
        targets = list(map(machine.transitions.get(state, {}).get, symbols.tolist()))
        for target in targets:
            if numbers.setdefault(target, len(states)) == len(states):
                states.append(target)
        rows.append([numbers[target] for target in targets])
    moves = np.array(rows, np.int32)
    ordinary, typed = np.split(classes.ravel(), [len(vocabulary) - SPECIALS])
    start = numbers[machine.initial_state]
    for kind in typed:
        start = int(moves[start, kind])
    accepts = np.array([state in machine.final_states for state in states])
    return over_drawable(np.pad(ordinary, (SPECIALS, 0)).astype(np.int32), moves, accepts, start)


def _pieces(pattern: str) -> Sequence[tuple[str, str]]:
    """Split a valid pattern into atoms, and the structure around them."""
    found = [(str(match.lastgroup), match[0]) for match in _PIECE.finditer(pattern)]
    found = [("bar", ""), *(piece for piece in found if piece[0] != "ignored"), ("bar", "")]
    pieces, depth = [], 0
    for (before, _), (kind, text), (after, _) in zip(found, found[1:], found[2:], strict=False):
        depth += (kind == "open") - (kind == "close")
        if kind in ("begin", "end"):
            if depth or (before if kind == "begin" else after) != "bar":
                raise _refusal(text, "an anchor inside the pattern")
        elif kind == "refused":
            raise _refusal(text, _feature(text))
        elif kind == "repeat":
            if len(text) > 1 and text.endswith("+"):
                raise _refusal(text, "a possessive repeat")
            pieces.append((kind, text.removesuffix("?") or text))  # Lazy matches the same wholes.
        else:
            pieces.append((kind, text))
    return pieces


def _expression(pieces: Sequence[tuple[str, str]], spelled: Mapping[str, str]) -> str:
    """Write the pieces in automata-lib's syntax, where the empty string must be spelled ()."""
    groups = [["()"]]
    for kind, text in pieces:
        if kind == "open":
            groups.append(["()"])
        elif kind == "close":
            inside = "".join(groups.pop())
            groups[-1].append(f"({inside})")
        elif kind == "bar":
            groups[-1].append("|()")
        elif kind == "repeat":
            groups[-1][-1] = _repeated(groups[-1][-1], text)
        else:
            groups[-1].append(f"({spelled[text]})")
    return "".join(groups[0])


def _repeated(operand: str, repeat: str) -> str:
    if not repeat.startswith("{"):
        return operand + repeat
    bounds = repeat[1:-1].split(",")
    least, most = int(bounds[0] or 0), bounds[-1] and int(bounds[-1])
    return "()" if most == 0 else f"{operand}{{{least},{most}}}"


def _feature(text: str) -> str:
    if text in (r"\b", r"\B"):
        return "a word boundary"
    if text[0] == "\\" or text == "(?P":
        return "a back-reference"
    if text[-1] in "=!":
        return "a look-ahead or look-behind"
    return {"(?(": "a condition", "(?>": "an atomic group"}.get(text, "a verbose or local flag")


def _refusal(text: str, feature: str) -> UsageError:
    return UsageError(
        f"--pattern uses {feature}, {text}, which cannot be made into an automaton here; "
        "write it with characters, classes, groups, | and repeats"
    )


def _build(expression: str, symbols: set[str]) -> Any:
    """Build the smallest deterministic automaton, and stop if it blows up.

    The library has no limit of its own, so a trace function counts its calls. That needs a thread
    of its own, where no debugger's trace function is displaced.
    """

    def build() -> Any:
        calls = itertools.count()

        def watch(*_: object) -> None:
            if next(calls) > _MAX_CALLS:
                raise TimeoutError

        sys.settrace(watch)
        return DFA.from_nfa(NFA.from_regex(expression, input_symbols=symbols))

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(build).result()
        except (TimeoutError, RecursionError):
            raise LimitError(
                "--pattern needs too large an automaton; use fewer alternatives or smaller "
                "repeats, and set lengths with --min-length and --max-length"
            ) from None
