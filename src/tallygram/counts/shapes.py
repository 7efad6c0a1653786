"""Notice from its counts that a corpus was split in a way that its owner is unlikely to mean."""

import re
from itertools import chain, repeat

import numpy as np

from tallygram.counts.table import CountTable
from tallygram.runtime.errors import OPTION, warn
from tallygram.text.characters import UNSPACED_SCRIPTS
from tallygram.text.vocabulary import SPECIALS

_SEPARATORS = re.compile("[,;|\t，、；]")
_SAMPLE = 500  # Tokens that are looked at, and characters of each.
_FEW_TOKENS = 12  # A lone sequence this short is an exercise, and needs no note.
_LONG_WORD = 7  # Characters, on average. Real words of scripts with no spaces are shorter.
# Most syllables of Pinyin have one of these, and a note of music has its octave.
_TONES = "0123456789āēīōūáéíóúǎěǐǒǔàèìòù"


def warn_of_shape(table: CountTable, name: str) -> None:
    """Log a warning if the unit or the lines seem not to suit the text."""
    if problem := _spaced_symbols(table) or _unspaced_words(table) or _one_sequence(table):
        warn(f"{name} {problem}")


def _spaced_symbols(table: CountTable) -> str | None:
    if table.preparation.unit != "char":
        return None
    ids = table.vocabulary.ids([" ", "\u3000"])
    spaces = int(table.counts[0][ids[ids >= SPECIALS]].sum())
    gaps = table.predictions - spaces - 2 * table.sequences  # Between the other characters.
    if spaces >= 4 and 0.95 * gaps <= spaces <= 1.01 * gaps:
        return (
            "has spaces between its characters, so every second token is a space; use "
            f"{OPTION.unit('word')} to count the characters alone, or remove the spaces"
        )
    if spaces < max(4, table.sequences) or not _are_symbols(table, spaces + table.sequences):
        return None
    return (
        "has spaces between symbols, such as phonemes, syllables or tags, but each letter is "
        f"taken for a token; use {OPTION.unit('word')} to count whole symbols"
    )


def _are_symbols(table: CountTable, words: int) -> bool:
    """Tell whether what stands between the spaces is too short or too uniform to be words."""
    length = table.predictions / words - 1
    if length > 4.2:
        return False
    text = "".join("".join(_some_tokens(table)).split())
    capitals, small, tones = (
        sum(map(test, text)) / max(len(text), 1)
        for test in (str.isupper, str.islower, _TONES.__contains__)
    )
    if capitals + small + tones < 0.5:  # In a script such as Chinese, real words are short too.
        return False
    if length < 1.8 or words < 2.5 * table.sequences:
        return length < 1.8  # So "tʃ ɪ p" is symbols, and a list of names such as "LI WEI" is not.
    if (length < 3 and small < 0.4) or tones * length > 0.7:  # As in "DT NN VBZ", or "ni3 hao3".
        return True
    # Symbols come from a short list, so in many different lines they begin in only a few ways.
    beginnings = table.vocabulary.ids([" "]) + np.arange(2)  # The n-grams that begin with a space.
    for children in table.trie.children[:3]:
        beginnings = children[beginnings]
    are_few = int(np.ptp(beginnings)) < min(400, words / 10)
    return are_few and table.order >= 4 and len(table.sequence_hashes) >= 20


def _unspaced_words(table: CountTable) -> str | None:
    if table.preparation.unit != "word":
        return None
    words = _some_tokens(table)
    if (text := "".join(words)).isascii():  # This spares compiling the pattern, which takes 2 ms.
        return None
    letters = len(re.findall(f"[{UNSPACED_SCRIPTS}]", text))
    if letters <= 0.5 * len(text):
        return None
    # At order 1, a list with one word a line is a sound corpus.
    are_lines = table.order > 1 and table.predictions < 2.1 * table.sequences
    if not are_lines and letters < _LONG_WORD * len(words):
        return None
    return (
        f"has no spaces between its words, so {OPTION.unit('word')} takes a whole line or phrase "
        f"for one word; use {OPTION.unit('char')} or {OPTION.punctuation}, or segment the text "
        "first"
    )


def _one_sequence(table: CountTable) -> str | None:
    if table.sequences != 1 or table.preparation.split_into != "lines":
        return None
    separator = _SEPARATORS.search("".join(_some_tokens(table)))
    if not separator and table.predictions <= _FEW_TOKENS:
        return None
    return (
        "has only one line of text, so only one sequence was read; if it is prose, use "
        f"{OPTION.split('sentences')}; if it is a list, put each item on a line of its own"
        + (f", not after a {separator[0]!r}" if separator else "")
    )


def _some_tokens(table: CountTable) -> list[str]:
    """Sample the text's tokens, at even steps through their counts."""
    ends = table.counts[0][SPECIALS:].cumsum()
    total = int(ends[-1:].sum())
    places = np.arange(0, total, total // _SAMPLE + 1)
    ids, times = np.unique(np.searchsorted(ends, places, side="right"), return_counts=True)
    tokens = [str(table.vocabulary.label(SPECIALS + i))[:_SAMPLE] for i in ids.tolist()]
    return list(chain.from_iterable(map(repeat, tokens, times.tolist())))
