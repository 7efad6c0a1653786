"""Lead on from a prefix that few entries begin with, where a model with no smoothing would stop."""

import re
from collections.abc import Sequence
from itertools import islice

import numpy as np

from tallygram.text.preparation import Preparation

_MOST = 300  # Bridges for one prefix.
_LONGEST_TAIL = 3  # Tokens.
_CAPITALISED = re.compile(r"[A-Z]\w+(?= [a-z])")  # Not the "Mrs" of "Mrs Croft".


def begins_an_entry(typed: str, entries: Sequence[str], preparation: Preparation) -> bool:
    """Tell whether some entry begins with the tokens of `typed`."""
    prefix = preparation.tokens(typed)
    start = preparation.join(prefix)
    alike = (preparation.tokens(entry) for entry in entries if entry.startswith(start))
    return any(tokens[: len(prefix)] == prefix for tokens in alike)


def bridges(typed: str, entries: Sequence[str], preparation: Preparation) -> list[str]:
    """Return more entries to train on, which begin with the prefix `typed`.

    The prefix "Zel" borrows from the entries that hold its tail "el": "Chelsea" gives "Zelsea". If
    its last token stands nowhere else, it takes the place of an entry's first token.
    """
    tokens_of, join = preparation.tokens, preparation.join
    if not (prefix := tokens_of(typed)):
        return []
    # Shuffled, so that the first few of a sorted list are not all alike.
    entries = [entries[i] for i in np.random.default_rng(0).permutation(len(entries)).tolist()]
    for size in range(min(len(prefix), _LONGEST_TAIL), 0, -1):
        tail, text = prefix[-size:], join(prefix[-size:]).strip()
        holding = islice((tokens_of(entry) for entry in entries if text in entry), _MOST)
        rests = [
            tokens[at:]
            for tokens in holding
            for at in range(size, len(tokens))
            if tokens[at - size : at] == tail and tokens[:at] != prefix
        ]
        if rests:
            break
    else:
        if preparation.unit == "word":  # An unknown word is most likely a name.
            entries = _beginning_with_a_name(entries) or entries
        rests = [tokens_of(entry)[1:] for entry in entries[:_MOST]]
    return [join(prefix + rest) for rest in rests[:_MOST]]


def _beginning_with_a_name(entries: Sequence[str]) -> list[str]:
    """Return the entries whose first word is never written without its capital."""
    words = set(" ".join(entries).split())
    return [e for e in entries if (word := _CAPITALISED.match(e)) and word[0].lower() not in words]
