"""Choose settings that suit a corpus, train with no smoothing, and keep the samples that pass.

Smoothing gives every token some chance everywhere, which suits scoring and spoils samples. Without
it, each n-gram of a sample is one that the corpus has. The numbers here come from reading samples.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from typing import Any

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.counts.corpus import count_all
from tallygram.estimate.interpolation import estimate
from tallygram.estimate.smoothers import Additive
from tallygram.generating.checks import Copies, ends_as_sentence, is_balanced, is_repetitive
from tallygram.generating.kinds import LIST, PROSE, Kind
from tallygram.generating.reading import Passage
from tallygram.records.batches import Batch, batches_of
from tallygram.records.sources import BatchSource
from tallygram.runtime.arrays import I64
from tallygram.runtime.resources import Resources
from tallygram.sampling.drawing import draw
from tallygram.sampling.plan import Plan
from tallygram.sampling.randomness import stream_of
from tallygram.sampling.request import Request
from tallygram.sampling.samples import NotEnoughSamplesError
from tallygram.text.preparation import Preparation

_MOST_BRIDGES = 300  # For one prefix.
_LONGEST_TAIL = 3  # Tokens.
_CAPITALISED = re.compile(r"[A-Z]\w+(?= [a-z])")  # Not the "Mrs" of "Mrs Croft".
_MEASURED = 20_000  # Entries, spread over the corpus.
_SHORTEST, _LONGEST = 6, 25  # Words. Longer sentences lose their thread.
_LONG_TEXT, _WORDS_EACH = 20_000, 200  # Words in all, and for each sample.
_CHARACTERS_A_WORD = 1.6  # In Chinese, punctuation included.
_COPIED_SHARE = 0.7  # The most of a sentence or message that one copied run may take.
_LEAST_DRAWS, _DRAWS_EACH = 20_000, 50  # The effort at one order: in all, and for each sample.
_LARGEST_ROUND = 200_000
_SMALL_WORD = re.compile(r"(?<=[ -])[a-z]\w*")
_LAST_SMALL_WORD = re.compile(_SMALL_WORD.pattern + "$", re.MULTILINE)


def _bridges(typed: str, entries: Sequence[str], preparation: Preparation) -> list[str]:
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
        holding = islice((tokens_of(entry) for entry in entries if text in entry), _MOST_BRIDGES)
        rests = [
            tokens[at:]
            for tokens in holding
            for at in range(size, len(tokens))
            if tokens[at - size : at] == tail and tokens[:at] != prefix
        ]
        if rests:
            break
    else:
        if preparation.unit == "word":  # An unknown word is most likely a name, so it replaces one.
            words = set(" ".join(entries).split())
            starts = filter(None, map(_CAPITALISED.match, entries))
            entries = [start.string for start in starts if start[0].lower() not in words] or entries
        rests = [tokens_of(entry)[1:] for entry in entries[:_MOST_BRIDGES]]
    return [join(prefix + rest) for rest in rests[:_MOST_BRIDGES]]


class Recipe:
    """The orders, lengths and limit on copying for one corpus. What the user gave is left alone.

    Giving the chosen values back as options leads to the same choices.
    """

    def __init__(self, kind: Kind, entries: Sequence[str], preparation: Preparation) -> None:
        self._kind, self._entries, self._preparation = kind, entries, preparation
        some = entries[:: len(entries) // _MEASURED + 1]
        text = "\n".join([*some, ""])
        self._lengths: I64 = np.diff(preparation.split(text).lines).astype(np.int64) - 2
        words = len(text.split()) if kind.is_spaced else len(text) / _CHARACTERS_A_WORD
        self._tokens_a_word = self._lengths.sum() / words

    def orders(self, request: Request) -> list[int]:
        """Return the orders to try, highest first: it reads best, but gives fewest samples."""
        if self._kind.name != LIST:  # A context of about two words.
            first = min(1 + round(2 * self._tokens_a_word + 0.1), 9)
            # A long text can give a few new samples at the next order too. With a prefix, a suffix,
            # `contains` or a pattern, too few of them would be left.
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


@dataclass(frozen=True)
class Composer:
    """Looks for the samples of one request. Its `unique` and `novel` apply to what is returned."""

    passages: Sequence[Passage]
    kind: Kind
    preparation: Preparation
    request: Request
    max_overlap: int | None
    resources: Resources

    def at_order(self, order: int, seed: int) -> list[str]:
        """Return the samples asked for, or fewer if the rest do not exist or are too rare."""
        prefix, tokens_of = self.request.prefix, self.preparation.tokens
        start = self.preparation.join(first := tokens_of(prefix))
        alike = (tokens_of(entry) for entry in self.entries if entry.startswith(start))
        is_begun = any(tokens[: len(first)] == first for tokens in alike)
        found = self._from(self._trained(order, is_bridged=not is_begun), seed)
        if prefix and is_begun and order == 2 and len(found) < self.request.n:
            found = max(found, self._from(self._trained(order, is_bridged=True), seed), key=len)
        return found

    def _from(self, model: BackoffModel, seed: int) -> list[str]:
        random = np.random.default_rng(seed)
        wanted, unique = self.request.n, self.request.unique
        found: list[str] = []
        judged: set[str] = set()
        effort, count = _LEAST_DRAWS + _DRAWS_EACH * wanted, min(2 * wanted, 2000) + 100
        while len(found) < wanted and effort > 0:
            texts = self._drawn(model, count, random)
            is_all = len(texts) < count
            if unique:
                texts = [text for text in texts if text not in judged]
                judged.update(texts)
            good = self._good(texts)
            found += good
            effort -= count
            # The next round is sized by the share that this one kept.
            needed = (wanted - len(found)) * count / (len(good) + 1)
            if is_all or (needed > 4 * effort and count >= _LEAST_DRAWS):
                break
            count = min(math.ceil(1.2 * needed) + 100, 10 * count, _LARGEST_ROUND)
        return found[:wanted]

    @cached_property
    def entries(self) -> list[str]:
        """The entries of all the passages."""
        return [text for passage in self.passages for text in passage.texts]

    def _drawn(self, model: BackoffModel, count: int, random: np.random.Generator) -> list[str]:
        try:
            plan = Plan(model, replace(self.request, n=count, novel=False))
            samples = draw(plan, stream_of(random))
        except NotEnoughSamplesError as error:
            if error.fields.get("reason", "no_probability") != "no_probability":
                raise  # No order would help.
            samples = error.samples
        return samples.texts

    def _good(self, texts: list[str]) -> list[str]:
        if self.kind.name == PROSE:
            tokens_of = str.split if self.kind.is_spaced else list
            texts = [t for t in texts if ends_as_sentence(t) and not is_repetitive(tokens_of(t))]
            if self._has_capitals and not self.request.prefix:
                texts = [text for text in texts if not text.lstrip("-—_ ")[:1].islower()]
        if self.kind.name == LIST and self._has_capitals:
            for pattern, known in self._small_words.items():
                texts = [text for text in texts if known.issuperset(pattern.findall(text))]
        texts = list(filter(is_balanced, texts))
        if not self.request.novel:
            return texts
        share = 1 if self.kind.name == LIST else _COPIED_SHARE
        return list(compress(texts, ~self._copies.are_in(texts, self.max_overlap, share)))

    @cached_property
    def _has_capitals(self) -> bool:
        return 2 * sum(entry[0].islower() for entry in self.entries) < len(self.entries)

    @cached_property
    def _small_words(self) -> dict[re.Pattern[str], set[str]]:
        """For each pattern, the words with no capital, such as "upon", that a sample may have.

        If a list has few such words, a new one reads as a slip, and so does one that no entry ends
        with, as in "Bexley and".
        """
        request = self.request
        typed = request.prefix, request.suffix, request.contains, request.pattern or ""
        text = "\n".join([*self.entries, *typed])
        words = {pattern: set(pattern.findall(text)) for pattern in (_SMALL_WORD, _LAST_SMALL_WORD)}
        return words if 0 < 10 * len(words[_SMALL_WORD]) < len(self.entries) else {}

    @cached_property
    def _copies(self) -> Copies:
        runs_on = self.kind.name == PROSE and not self.kind.is_spaced
        source = ("" if runs_on else "\n").join(self.entries)
        return Copies(source, in_words=self.kind.unit == "word")

    def _trained(self, order: int, *, is_bridged: bool) -> BackoffModel:
        more = _bridges(self.request.prefix, self.entries, self.preparation) if is_bridged else []

        def batches() -> Iterator[Batch]:
            for texts, weight, _ in [*self.passages, Passage(more)]:
                for batch in batches_of(texts):
                    weights = None if weight == 1 else np.full(batch.size, weight, np.int64)
                    yield replace(batch, weights=weights)

        by_line = replace(self.preparation, split_into="lines")
        table = count_all([], [BatchSource("the corpus", batches)], by_line, order, self.resources)
        return estimate(table, Additive(0), self.resources, is_open=False)
