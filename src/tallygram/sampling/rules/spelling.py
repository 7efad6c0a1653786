"""Rules about a sample's characters, whatever its tokens: `max_chars` and `exclude`.

How tokens are spelled can depend on their neighbours: a comma takes no space before it, and two
subwords can share one character. So each rule has two parts. An automaton refuses the tokens that
are sure to break it, which lets guided sampling look ahead. `obey` then judges the finished text.
The automaton never refuses a good text, so the draw is exact.
"""

import functools
import re
from collections import deque
from collections.abc import Sequence

import numpy as np

from tallygram.backoff.protocol import LanguageModel
from tallygram.runtime.arrays import I32, Bool
from tallygram.sampling.batches import pieces_of
from tallygram.sampling.request import Request
from tallygram.sampling.rules.automata import DEAD, Automaton, over_drawable
from tallygram.text.preparation import Preparation
from tallygram.text.vocabulary import SPECIALS

# Past these sizes an automaton costs more than it saves, and `obey` does the work alone.
_MOST_ROOM = 500  # Characters left after the prefix.
_MOST_EXCLUDED = 2000  # Characters in all the excluded texts.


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


def fitting(model: LanguageModel, room: int, *, after_word: bool) -> Automaton | None:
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
    padded = np.pad(classes.astype(np.int32), (SPECIALS, 0))
    return over_drawable(padded, moves, np.ones(len(moves), np.bool_), int(after_word))


def avoiding(model: LanguageModel, texts: Sequence[str], prefix: str) -> Automaton | None:
    """Refuse the characters that complete one of `texts`, or the longer tokens that hold one."""
    preparation = model.preparation
    search, pieces = _any_of(preparation, tuple(texts)).search, _pieces(model)
    prefix = preparation.normalise(prefix)
    if search(prefix):
        nothing = np.zeros(len(model.vocabulary), np.int32)
        return over_drawable(nothing, np.zeros((1, 1), np.int32), np.zeros(1, np.bool_), 0)
    if sum(map(len, texts)) > _MOST_EXCLUDED:
        return None
    start = 0
    if preparation.unit == "char":
        symbols, moves = _searching([preparation.normalise(text) for text in texts])
        classes = [symbols.get(piece, 0) for piece in pieces]
        for character in prefix:
            start = int(moves[start, symbols.get(character, 0)])
    else:
        moves = np.array([[0, DEAD]], np.int32)
        classes = [any(map(search, piece.strip().split("\ufffd"))) for piece in pieces]
    padded = np.pad(np.array(classes, np.int32), (SPECIALS, 0))
    return over_drawable(padded, moves, np.ones(len(moves), np.bool_), start)


def _searching(texts: Sequence[str]) -> tuple[dict[str, int], I32]:
    """Return the class of each character, and moves that are DEAD once a text has been read.

    This is Aho and Corasick's search. A state is the longest beginning of a text that was just
    read. It moves as its fallback does, the next longest, except where it can be made longer.
    """
    symbols = {character: i for i, character in enumerate(dict.fromkeys("".join(texts)), 1)}
    children: list[dict[int, int]] = [{}]
    for text in sorted(texts, key=len):
        state = 0
        for place, character in enumerate(text, 1):
            new = DEAD if place == len(text) else len(children)
            state = children[state].setdefault(symbols[character], new)
            if state == DEAD:
                break
            if state == new:
                children.append({})
    moves = np.zeros((len(children), len(symbols) + 1), np.int32)
    waiting = deque([(0, 0)])
    while waiting:
        state, fallback = waiting.popleft()
        moves[state] = moves[fallback]
        for symbol, child in children[state].items():
            if moves[state, symbol] != DEAD:
                if child != DEAD:
                    waiting.append((child, int(moves[state, symbol])))
                moves[state, symbol] = child
    return symbols, moves


def _pieces(model: LanguageModel) -> list[str]:
    return pieces_of(model.preparation, list(map(str, model.vocabulary.labels[SPECIALS:])))
