"""Turn a regular expression into an automaton that agrees with `re.fullmatch`.

`re` decides which characters each atom matches. Characters that no atom tells apart become one
symbol, and greenery builds the automaton of the same expression over those symbols.
"""

import itertools
import re
import sys
import time
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import greenery
import numpy as np

from tallygram.generate.automata import Automaton, over_drawable
from tallygram.runtime.errors import LimitError, UsageError
from tallygram.text.vocabulary import SPECIALS, Vocabulary

_MAX_SECONDS = 2
_MAX_LENGTH = 10_000
_FIRST_SYMBOL = 0x10000
_PIECE = re.compile(
    r"""
      (?P<ignored>  \(\?[aisum]+\) | \(\?\#[^)]*\) )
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
        flags = re.compile(pattern).flags
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"--pattern {pattern!r} is not a regular expression: {error}") from None
    pieces = _pieces(pattern)
    atoms = list(dict.fromkeys(text for kind, text in pieces if kind == "atom"))
    characters = [*map(str, vocabulary.labels[SPECIALS:]), *prefix]
    matched = np.zeros((len(characters), len(atoms) + 1), np.bool_)
    for column, atom in enumerate(atoms):
        matched[:, column] = list(map(bool, map(re.compile(atom, flags).fullmatch, characters)))
    kinds, classes = np.unique(matched, axis=0, return_inverse=True)
    symbols = np.array([chr(_FIRST_SYMBOL + kind) for kind in range(len(kinds))])
    spelled = {atom: f"[{''.join(symbols[kinds[:, i]])}]" for i, atom in enumerate(atoms)}
    machine = _build("".join(spelled[text] if kind == "atom" else text for kind, text in pieces))

    columns = [next(part for part in machine.alphabet if part.accepts(s)) for s in symbols.tolist()]
    states = range(len(machine.states))
    moves = np.array([[machine.map[state][part] for part in columns] for state in states], np.int32)
    ordinary, typed = np.split(classes.ravel(), [len(vocabulary) - SPECIALS])
    start = machine.initial
    for kind in typed:
        start = int(moves[start, kind])
    accepts = np.array([state in machine.finals for state in states])
    return over_drawable(np.pad(ordinary, (SPECIALS, 0)).astype(np.int32), moves, accepts, start)


def _pieces(pattern: str) -> Sequence[tuple[str, str]]:
    """Split a valid pattern into atoms, and the structure around them in greenery's spelling."""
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
            pieces.append(
                (kind, re.sub(r"\d+", lambda n: str(int(n[0])), text).replace("{,", "{0,"))
            )
        else:
            pieces.append((kind, "(" if kind == "open" else text))
    return pieces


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


def _build(expression: str) -> Any:
    """Run greenery, and stop it if the automaton blows up.

    It has no limit of its own, so a trace function watches the processor time that it takes. That
    needs a thread of its own, where no debugger's trace function is displaced.
    """

    def build() -> Any:
        calls, deadline = itertools.count(), time.thread_time() + _MAX_SECONDS

        def watch(*_: object) -> None:
            if next(calls) % 128 == 0 and time.thread_time() > deadline:
                raise TimeoutError

        sys.settrace(watch)
        return greenery.parse(expression).to_fsm()

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(build).result()
        except (TimeoutError, RecursionError):
            raise LimitError(
                f"--pattern needs a larger automaton than the limit of {_MAX_SECONDS} seconds can "
                "build; use fewer alternatives or smaller repeats, and set lengths with "
                "--min-length and --max-length"
            ) from None
