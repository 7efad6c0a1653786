"""Choose settings that suit a corpus, train with no smoothing, and keep the samples that pass.

Smoothing gives every token some chance everywhere, which suits scoring and spoils samples. Without
it, each n-gram of a sample is one that the corpus has. The numbers here come from reading samples.
"""

import contextlib
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import compress, islice, pairwise
from typing import Any, cast

import numpy as np

from tallygram.counts.corpus import count_all
from tallygram.estimate.interpolation import estimate
from tallygram.estimate.smoothers import Additive
from tallygram.generating.checks import HIDDEN, Copies, ends_as_sentence, is_balanced, is_repetitive
from tallygram.generating.corpus import Corpus, preparation_for
from tallygram.generating.kinds import LIST, PROSE, STOP, VERSE, shapes_in
from tallygram.records.batches import Batch, batches_of
from tallygram.records.sources import BatchSource
from tallygram.runtime.arrays import F64, I32, I64
from tallygram.runtime.resources import Resources
from tallygram.sampling.free.sampler import ONE_BY_ONE
from tallygram.sampling.repeated import Samplers
from tallygram.sampling.samples import NotEnoughSamplesError
from tallygram.text.preparation import Preparation

_MOST_BRIDGES = 300  # For one prefix.
_LONGEST_TAIL = 3  # Tokens.
_CAPITALISED = re.compile(r"[A-Z]\w+(?= [a-z])")  # Not the "Mrs" of "Mrs Croft".
_MEASURED = 20_000  # Entries, spread over the corpus.
_SHORTEST, _LONGEST = 6, 25  # Words. Longer sentences lose their thread.
_LONG_TEXT = 10_000  # Words.
_CHARACTERS_A_WORD = 1.6  # In Chinese, punctuation included.
_COPIED_SHARES = 0.7, 0.5  # The most of a sample that one run may take, and that in long prose.
_TRIAL, _VARIED = 3000, 70  # Draws that try an order, and how many of 100 good ones must differ.
_LEAST_DRAWS, _DRAWS_EACH = 20_000, 50  # The effort at one order: in all, and for each sample.
_LARGEST_ROUND = 200_000
_SHORT_NAMES = "[々㐀-鿿\U00020000-\U0003ffff]{2,3}", "[ぁ-ゖ]{2}", "[ァ-ー]{2}"  # By script.
_CROSSINGS = 100_000  # Pairs of such names, whose parts are put together to train on.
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
    """The order, lengths and models for one corpus. What the user gave is left alone.

    Giving the chosen values back as options leads to the same choices.
    """

    def __init__(self, corpus: Corpus, resources: Resources, preparation: Preparation) -> None:
        self._parts = [[text for each in part for text in each.texts] for part in corpus.entries]
        self.entries = entries = [text for part in self._parts for text in part]
        if preparation.punctuation:  # So that a prefix is joined as the entries would be.
            lines = "\n".join([*entries, ""])
            style = preparation.style_in(lines, preparation.split(lines))
            preparation = preparation.with_styles([style])
        self._corpus, self.kind, self.given = corpus, (kind := corpus.kind), corpus.options
        self.preparation, self._resources = preparation, resources
        self.model = lru_cache(8)(self._model)
        is_ready = corpus.ready and preparation == preparation_for(kind, corpus.options)
        self._saved, lengths, hashes = cast("Any", corpus.ready if is_ready else [None] * 3)
        self.copies = self._copies_of(entries, hashes)
        self.has_capitals = 2 * sum(entry[0].islower() for entry in entries) < len(entries)
        some = entries[:: len(entries) // _MEASURED + 1]
        text = "\n".join([*some, ""])
        self._lengths: I32 = lengths if is_ready else np.diff(preparation.split(text).lines) - 2
        words = text.count(" ") + len(some) if kind.is_spaced else len(text) / _CHARACTERS_A_WORD
        self._tokens_a_word = self._lengths.sum() / words
        shortest = min(map(len, self._parts)) * words / len(some)
        self.is_long = kind.name == PROSE and shortest >= _LONG_TEXT
        self.context = min(round(2 * self._tokens_a_word + 0.1), 8)  # About two words.

    def ready(self) -> Corpus:
        """Return the corpus with what is slow to work out, to be saved."""
        model = self.model(self.order, True, "", False).model
        return self._corpus._replace(ready=(model, self._lengths, self.copies.hashes))

    def _copies_of(self, entries: list[str], hashes: I64 | None = None) -> Copies:
        in_words = self.kind.unit == "word"
        gap = " " if in_words else "" if self.kind.name == PROSE else "\n"
        return Copies(gap.join(entries) if hashes is None else hashes, in_words=in_words)

    @cached_property
    def order(self) -> int:
        """The highest order that gives many varied samples. A higher order reads better."""
        if self._saved or "order" in self.given:
            return int(self.given.get("order") or self._saved.order)
        if self.kind.name not in (LIST, VERSE):
            first = 1 + self.context + self.is_long
        elif not self.kind.is_spaced or self.preparation.unit != "char":
            first = 2 if np.median(self._lengths) <= 4 else 3
        else:
            first = 4 if len(self.entries) < 10_000 else 5
        for order in range(first, 2, -1):
            texts = Composer(self, {}).trial(self.model(order, True, "", False))
            is_last = order == 3 and self.kind.name not in (LIST, VERSE)  # Order 2 loses grammar.
            if len(set(texts[:100])) >= (_VARIED // 4 if is_last else _VARIED):
                return order
        return 2

    def rules(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options for sampling: those `given`, with lengths like the corpus's."""
        rules, suffix = dict(given), given.get("suffix")
        has_stops = self.kind.name == PROSE or (self.kind.name == VERSE and "。" in self.entries[0])
        if has_stops and suffix and not ends_as_sentence(suffix):
            stops = Counter(entry[-1] for entry in self.entries if entry[-1] in ".。।")
            rules["suffix"] = suffix.rstrip() + max(stops, key=stops.__getitem__, default=".")
        if self.kind.name == VERSE and self.preparation.unit == "char":
            line = "|".join(shapes := shapes_in(self.entries[:_MEASURED]))
            if "pattern" not in rules:
                return rules | {"metre": line}
            couplets = "|".join(f"({''.join(shape.partition(STOP)[:2])} ?)+" for shape in shapes)
            # A pattern may ask for more lines, or for phrases in a shape of its own.
            for metre in line, couplets, r"(\w{4,}\W)*\w*":
                with contextlib.suppress(NotEnoughSamplesError):
                    model = self.model(2, True, rules.get("prefix", ""), True)
                    model.draw(0, rules | {"metre": metre}, 0)
                    return rules | {"metre": metre}
        if "pattern" in rules:  # It may ask for any length.
            return rules
        low, high = np.quantile(self._lengths, [0.1, 0.9], method="nearest").tolist()
        if self.kind.name != LIST:
            high = min(high, max(round(_LONGEST * self._tokens_a_word), 2 * low))
            low = min(round(_SHORTEST * self._tokens_a_word), int(np.median(self._lengths)))
            if self.kind.is_spaced:  # A few words cannot be both new and mostly not copied.
                high = max(high, _SHORTEST)
        spread = high - low
        if "max_chars" in rules:
            characters = np.mean([len(entry) for entry in self.entries[:_MEASURED]])
            low = min(low, int(rules["max_chars"] / 2 / characters * self._lengths.mean()))
        if rules.get("max_length", high) < high:
            low = min(low, rules["max_length"] // 2)
        fixed = (rules.get(name, "") for name in ("prefix", "contains", "suffix"))
        if taken := sum(len(self.preparation.tokens(text)) for text in fixed if text):
            high = max(high, taken + (spread + 1) // 2)
        low = rules.setdefault("min_length", max(low, 1))
        rules.setdefault("max_length", max(high, low + spread // 2))
        return rules

    def _model(self, order: int, novel: bool, prefix: str, has_pattern: bool) -> Samplers:
        """Train with bridges from the `prefix`, and so that each part gets its share of samples.

        The checks drop more of a short text's samples, since more of them are copies. So we draw
        some, credit each few tokens to the part that has most of them, and correct the weights.
        """
        if self._saved and (order, novel, prefix, has_pattern) == (self.order, True, "", False):
            return Samplers(self._saved, lambda _: None)
        passages = [passage for part in self._corpus.entries for passage in part]
        weights = np.repeat([each.weight for each in passages], [len(p.texts) for p in passages])
        if len(sizes := list(map(len, self._parts))) > 1:
            shares = np.array([share for share, _ in self._corpus.parts])
            factors = shares / np.add.reduceat(weights, np.cumsum(sizes) - sizes)
            copies = list(map(self._copies_of, self._parts))
            piece = re.compile(r"(?:\S+ ?){1,4}" if self.kind.unit == "word" else ".{1,5}")
            for _ in range(4):
                model = self._trained(order, weights * np.repeat(factors, sizes), [])
                texts = piece.findall("\n".join(Composer(self, {}, novel=novel).trial(model)))
                runs = np.array([each.runs_in(texts)[0] for each in copies])
                credit = (runs == runs.max(axis=0)) * factors[:, None]
                got = (credit / credit.sum(axis=0)).sum(axis=1)
                factors *= np.clip((shares * len(texts) + 1) / (got + 1), 1 / 4, 4)
            weights *= np.repeat(factors, sizes)
        more = _bridges(prefix, self.entries, self.preparation) if prefix else []
        # Lines of verse run on, and as a last resort an acrostic's character may follow any other.
        runs_on = has_pattern and self.kind.name == VERSE
        more += map("".join, pairwise(self.entries) if runs_on else ())
        return self._trained(order, weights, more, alpha=1e-7 if runs_on and order == 2 else 0)

    def _trained(self, order: int, weights: F64, more: list[str], alpha: float = 0) -> Samplers:
        texts = [*self.entries, *more]
        weights = np.append(weights / np.median(weights), np.ones(len(more)))
        if order == 2 and self.kind.name == LIST and not self.kind.is_spaced:
            # "王伟" and "李娜" also give "王娜", which no chain of known pairs could make.
            for script in map(re.compile, _SHORT_NAMES):
                if short := [i for i, text in enumerate(texts) if script.fullmatch(text)]:
                    total, random = weights[short].sum(), np.random.default_rng(0)
                    pairs = random.choice(short, (_CROSSINGS, 2), p=weights[short] / total)
                    texts += [texts[first][0] + texts[rest][1:] for first, rest in pairs.tolist()]
                    weights = np.append(weights, np.full(_CROSSINGS, total / _CROSSINGS))
        # Only whole counts can be counted, and they must add up to less than 2^53.
        scale = 1 if (weights == 1).all() else 1e14 / (weights @ [len(text) for text in texts])

        def batches() -> Iterator[Batch]:
            counts = np.maximum(weights * scale, 1).astype(np.int64)
            for batch in batches_of(texts):
                yield replace(batch, weights=None if scale == 1 else counts[: batch.size])
                counts = counts[batch.size :]

        by_line = replace(self.preparation, split_into="lines")
        table = count_all([], [BatchSource("the corpus", batches)], by_line, order, self._resources)
        model = estimate(table, Additive(float(alpha * scale)), self._resources, is_open=False)
        return Samplers(model, lambda _: None)


class Composer:
    """Looks for samples under one set of rules."""

    def __init__(self, recipe: Recipe, rules: Mapping[str, Any], *, novel: bool = True) -> None:
        self.recipe, self.rules, self._novel = recipe, recipe.rules(rules), novel
        # The longest run to copy: in words, or in characters if the script has no spaces.
        usual = None if recipe.kind.name == LIST else 15 if recipe.kind.is_spaced else 20
        self.max_overlap = recipe.given.get("max_overlap", usual)
        typed = [rules.get(name, "") for name in ("prefix", "suffix", "contains", "pattern")]
        self._prefix, self._typed = typed[0], "\n".join(typed).strip()
        self.known = set(() if novel else recipe.entries)
        how, tokens_of = recipe.preparation, recipe.preparation.tokens
        is_free = self.rules.keys() <= {"prefix", "min_length", "max_length"} and not how.tokenizer
        self._is_plain = is_free and not how.punctuation and self.rules["max_length"] < 1000
        start = how.join(first := tokens_of(self._prefix))
        alike = (tokens_of(entry) for entry in recipe.entries if entry.startswith(start))
        self._is_begun = any(tokens[: len(first)] == first for tokens in alike)
        self._spare, self._batch = dict[int, list[tuple[int, list[str]]]](), 1

    def find(self, n: int, seed: int | None, unique: bool, least: int) -> tuple[int, list[str]]:
        """Return an order and up to `n` samples. The order is lowered until there are `least`."""
        first, is_given = self.recipe.order, "order" in self.recipe.given
        if self.recipe.is_long and self._typed and not is_given:  # Rules need more to choose from.
            first = min(first, 1 + self.recipe.context)
        orders = [first] if is_given else range(first, 1, -1)
        tries = [(order, "" if self._is_begun else self._prefix) for order in orders]
        tries += [(2, self._prefix)] * bool(self._prefix and self._is_begun and 2 in orders)
        found = []
        for order, bridged in tries:
            model = self.recipe.model(order, self._novel, bridged, "pattern" in self.rules)
            found.append((order, self._from(model, n, seed, unique)))
            if len(found[-1][1]) >= least:
                break
        return max(found, key=lambda each: len(each[1]))

    def any_one(self) -> tuple[int, list[str]]:
        """Find one sample with no seed. They are made in batches, which grow as calls go on."""
        spare = self._spare.setdefault(os.getpid(), [])  # A forked child must make its own.
        try:
            return spare.pop()
        except IndexError:
            order, texts = self.find(self._batch, None, unique=False, least=1)
            spare += [(order, [text]) for text in texts[1:]]
            self._batch = min(4 * self._batch, 256)
            return order, texts[:1]

    def trial(self, model: Samplers) -> list[str]:
        """Return the good ones among a fixed number of samples."""
        return list(self._good(self._drawn(model, _TRIAL, np.random.default_rng(0), False)[0]))

    def _from(self, model: Samplers, n: int, seed: int | None, unique: bool) -> list[str]:
        """Return the samples asked for, or fewer if the rest do not exist or are too rare."""
        random, found, judged = np.random.default_rng(seed), list[str](), set[str]()
        effort = _LEAST_DRAWS + _DRAWS_EACH * n
        count = min(2 * n, 2000) + (10 if self._is_plain else 100)
        while len(found) < n and effort > 0:
            texts, is_all = self._drawn(model, count, random, unique)
            if unique:
                texts = [text for text in dict.fromkeys(texts) if text not in judged]
                judged.update(texts)
            found += (good := list(islice(self._good(texts), n - len(found))))
            effort -= count
            # The next round is sized by the share that this one kept.
            needed = (n - len(found)) * count / (len(good) + 1)
            if is_all or (needed > 4 * effort and count >= _LEAST_DRAWS):
                break
            count = min(math.ceil(1.2 * needed) + count // 2, 10 * count, _LARGEST_ROUND)
        return found

    def _drawn(self, model: Samplers, n: int, random: Any, unique: bool) -> tuple[list[str], bool]:
        """Return some samples that obey the rules, and whether they are all that there are."""
        if self._is_plain and n <= ONE_BY_ONE:
            # A draw with no rule to obey is far quicker to start, so the lengths are checked here.
            low, high = self.rules["min_length"], self.rules["max_length"]
            texts = model.draw(n, {"prefix": self._prefix, "truncate_at": high + 1}, random).texts
            tokens_of = str.split if self.recipe.preparation.unit == "word" else str
            return [text for text in texts if low <= len(tokens_of(text)) <= high], False
        try:
            return model.draw(n, self.rules | {"unique": unique}, random).texts, False
        except NotEnoughSamplesError as error:
            if error.fields.get("reason", "no_probability") != "no_probability":
                raise  # No order would help.
            return error.samples.texts, True

    def _good(self, texts: list[str]) -> Iterator[str]:
        if self._novel:
            runs, lengths = self.recipe.copies.runs_in(texts)
            share = 1 if self.recipe.kind.name == LIST else _COPIED_SHARES[self.recipe.is_long]
            is_new = (runs < lengths) & (runs <= lengths * share + 1e-9)
            texts = list(compress(texts, (is_new & (runs <= (self.max_overlap or runs))).tolist()))
        return (t for t in texts if HIDDEN not in t and self._suits_kind(t) and is_balanced(t))

    def _suits_kind(self, text: str) -> bool:
        if (kind := self.recipe.kind).name == PROSE:
            if self.recipe.has_capitals and not self._prefix and text.lstrip("-—_ ")[:1].islower():
                return False
            tokens = text.split() if kind.is_spaced else text
            return ends_as_sentence(text) and not is_repetitive(tokens)
        if kind.name == VERSE and self._novel:  # No phrase, such as half a couplet, is an old one.
            phrases = [phrase for phrase in re.findall(r"\w+", text) if phrase not in self._typed]
            return bool(np.less(*self.recipe.copies.runs_in(phrases)).all())
        return all(known.issuperset(p.findall(text)) for p, known in self._small_words.items())

    @cached_property
    def _small_words(self) -> dict[re.Pattern[str], set[str]]:
        """For each pattern, the words with no capital, such as "upon", that a name may have.

        If a list has few such words, a new one reads as a slip, and so does one that no entry ends
        with, as in "Bexley and".
        """
        entries = self.recipe.entries * (self.recipe.kind.name == LIST and self.recipe.has_capitals)
        text = "\n".join([*entries, self._typed])
        words = {pattern: set(pattern.findall(text)) for pattern in (_SMALL_WORD, _LAST_SMALL_WORD)}
        return words if 0 < 10 * len(words[_SMALL_WORD]) < len(entries) else {}
