"""Choose the orders, lengths and limit on copying that suit a corpus.

The numbers here come from reading samples. Each choice leaves alone what the user gave, and giving
the chosen values back as options leads to the same choices.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tallygram.jobs.generating.checks import ends_as_sentence
from tallygram.jobs.generating.kinds import LIST, PROSE, Kind
from tallygram.runtime.arrays import I64
from tallygram.sampling.request import Request
from tallygram.text.preparation import Preparation

_MEASURED = 20_000  # Entries, spread over the corpus.
_SHORTEST, _LONGEST = 6, 25  # Words. Longer sentences lose their thread.
_LONG_TEXT, _WORDS_EACH = 20_000, 200  # Words in all, and for each sample.
_CHARACTERS_A_WORD = 1.6  # In Chinese, punctuation included.


class Recipe:
    """The choices for one corpus."""

    def __init__(self, kind: Kind, entries: Sequence[str], preparation: Preparation) -> None:
        self._kind, self._entries, self._preparation = kind, entries, preparation
        some = entries[:: len(entries) // _MEASURED + 1]
        text = "\n".join([*some, ""])
        self._lengths: I64 = np.diff(preparation.split(text).lines).astype(np.int64) - 2
        words = len(text.split()) if kind.is_spaced else len(text) / _CHARACTERS_A_WORD
        self._tokens_a_word = self._lengths.sum() / words

    def orders(self, request: Request) -> list[int]:
        """Return the orders to try, from the best to read to the most fruitful."""
        if self._kind.name != LIST:  # A context of about two words.
            first = min(1 + round(2 * self._tokens_a_word + 0.1), 9)
            # A long text has enough longer runs in common to join them in a few new ways.
            # Too few of those begin or end with a given text for its samples to vary.
            words = len(self._entries) * self._lengths.mean() / self._tokens_a_word
            is_free = not (request.prefix or request.suffix or request.contains or request.pattern)
            first += bool(is_free and words >= max(_LONG_TEXT, _WORDS_EACH * request.n))
        elif not self._kind.is_spaced or self._preparation.unit != "char":
            first = 2 if np.median(self._lengths) <= 4 else 3
        else:
            first = 4 if len(self._entries) < 10_000 else 5
        return list(range(max(first, 2), 1, -1))

    @property
    def max_overlap(self) -> int | None:
        """The longest run to copy: in words, or in characters if the script has no spaces."""
        return None if self._kind.name == LIST else 15 if self._kind.is_spaced else 20

    def rules(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options for sampling: those `given`, with lengths like the corpus's."""
        rules = dict(given)
        suffix = rules.get("suffix")
        if self._kind.name == PROSE and suffix and not ends_as_sentence(suffix):
            stops = Counter(entry[-1] for entry in self._entries if entry[-1] in ".。।")
            rules["suffix"] = suffix.rstrip() + max(stops, key=stops.__getitem__, default=".")
        if "pattern" in rules:  # It may ask for any length.
            return rules
        low, high = np.quantile(self._lengths, [0.1, 0.9], method="nearest").tolist()
        if self._kind.name != LIST:
            high = min(high, max(round(_LONGEST * self._tokens_a_word), 2 * low))
            low = min(round(_SHORTEST * self._tokens_a_word), int(np.median(self._lengths)))
            if self._kind.is_spaced:  # A few words cannot be both new and mostly not copied.
                high = max(high, _SHORTEST)
        spread = high - low
        if "max_chars" in rules:
            characters = np.mean([len(entry) for entry in self._entries[:_MEASURED]])
            low = min(low, int(rules["max_chars"] / 2 / characters * self._lengths.mean()))
        if rules.get("max_length", high) < high:
            low = min(low, rules["max_length"] // 2)
        fixed = (rules.get(name, "") for name in ("prefix", "contains", "suffix"))
        if taken := sum(len(self._preparation.tokens(text)) for text in fixed if text):
            high = max(high, taken + (spread + 1) // 2)
        low = rules.setdefault("min_length", max(low, 1))
        rules.setdefault("max_length", max(high, low + spread // 2))
        return rules
