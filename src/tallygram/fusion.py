"""Teach Whisper a domain from text alone, by shallow fusion with an n-gram model.

    domain = fusion.adapt("manual.txt", processor.tokenizer)
    whisper.generate(features, language="en", **domain.options())

docs/speech.md gives the measurements behind the constants here. PyTorch is imported only where
a tensor is made, and transformers never is.
"""

import os
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from tallygram.api import model as models
from tallygram.api.counts import Counts
from tallygram.api.model import Model
from tallygram.api.training import Corpus, count, train
from tallygram.formats.kinds import names_arpa
from tallygram.runtime.arrays import F32, I32, Out
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import PathLike, check_path
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import shown
from tallygram.text.spans import END, START
from tallygram.text.subwords import subwords
from tallygram.text.vocabulary import Special

_WEIGHT = 0.5
_BEAMS = 4
_MOST_SURPRISE = 5  # Nats. It bounds the cost of a word from outside the domain.
_RARITY_SHARE = 0.75  # How much of a token's rarity in general text is forgiven.
_STOP_COST = 5  # For each nat of Whisper's own doubt about the end or a time stamp.
_USUAL_REPEATS = 3  # Speech seldom has the same three tokens more often in 30 seconds.
_OPENING_COST = 2  # For each nat of Whisper's own doubt about the first token of a window.
_PROMPT_TOKENS = 96
_PROMPT_TIMES = 0, 283, 561, 857, 1139  # In steps of 0.02 s. Whisper would copy round times.
_FEWEST_WORDS = 7  # Between two of those. With one word in each, Whisper wrote nonsense.
_NGRAMS_SEARCHED = 50_000  # Of each order, for the prompt's words.
_ENGLISH_TEXT_SIZE, _ENGLISH_SIZE = 50_256, 51_864  # Tokens of the English-only models.
_SPACE = "Ġ"  # As Whisper's tokenizer writes it.


def adapt(corpus: Corpus, tokenizer: Any, **options: Any) -> "Domain":
    """Train a model of a domain over Whisper's tokenizer, and pick a prompt from the same text.

    Args:
        corpus: Anything that `tg.train` reads: raw prose, a sentence a line, a table or a folder.
        tokenizer: Whisper's tokenizer, such as `processor.tokenizer`.
        **options: Those of `tg.count`, such as `field` and `encoding`.
    """
    _text_tokens(tokenizer)  # Refuse another kind of tokenizer before any text is read.
    options = {"split": "sentences", "leading_space": True, **options}
    counts = count(corpus, tokenizer=tokenizer, **options)
    resources = {key: options[key] for key in ("threads", "memory", "scratch") if key in options}
    model = train(counts, **resources)
    return Domain(model, tokenizer, _prompt(counts, model))


def load(path: PathLike, tokenizer: Any) -> "Domain":
    """Open what `Domain.save` wrote. Any other model over Whisper's tokenizer has no prompt."""
    model = models.load(path)
    return Domain(model, tokenizer, str(model.info().settings.get("prompt", "")))


@dataclass(eq=False, repr=False)
class Domain:
    """What Whisper is told about a domain. `adapt` and `load` make one."""

    model: Model
    tokenizer: Any
    prompt: str
    """The domain's own words, which any Whisper runner takes. You can change it, or empty it."""

    def __post_init__(self) -> None:
        tokens, definition = _text_tokens(self.tokenizer), self.model._model.preparation.tokenizer
        # Special tokens may differ: large-v3 has one more language, and the same text tokens.
        if definition is None or subwords(definition).tokens[: len(tokens)] != tokens:
            raise DataError(
                "the model was not made with this tokenizer; make it again with fusion.adapt. "
                "Whisper's English-only and multilingual models have different tokenizers"
            )

    def __repr__(self) -> str:
        return f"<Domain: {self.model.summary}, prompt {shown(self.prompt)}>"

    def options(self, *, weight: float = _WEIGHT, device: Any = "cpu") -> dict[str, Any]:
        """Return keywords for `generate`: the logits processor, the beams and the prompt.

        Args:
            weight: As for `logits_processor`.
            device: Where Whisper is, such as `whisper.device`. transformers moves no prompt there.
        """
        options = {"logits_processor": [self.logits_processor(weight)], "num_beams": _BEAMS}
        if self.prompt.strip():
            import torch

            options["prompt_ids"] = torch.tensor(self._prompt_ids(), device=device)
        return options

    def _prompt_ids(self) -> list[int]:
        """Return the prompt in up to four parts, each between two time stamps.

        After a prompt with no time stamps, Whisper leaves out or rounds its own. In long audio it
        then loses its place, and skips and invents whole sentences.
        """
        zero = self.tokenizer.convert_tokens_to_ids("<|notimestamps|>") + 1
        ids, words = [self.tokenizer.convert_tokens_to_ids("<|startofprev|>")], self.prompt.split()
        size = max(-(-len(words) // (len(_PROMPT_TIMES) - 1)), _FEWEST_WORDS)
        parts = (" ".join(words[at : at + size]) for at in range(0, len(words), size))
        for part, (start, end) in zip(parts, pairwise(_PROMPT_TIMES), strict=False):
            _, *text = self.tokenizer.get_prompt_ids(part).tolist()
            ids += [zero + start, *text, zero + end]
        return ids

    def logits_processor(self, weight: float = _WEIGHT) -> "LogitsProcessor":
        """Return the n-gram model's part alone. More `weight` trusts it more, and 0 not at all."""
        if not (isinstance(weight, int | float | np.floating) and 0 <= weight < np.inf):
            raise UsageError(f"weight must be a number from 0 up, such as 0.5, not {shown(weight)}")
        return LogitsProcessor(self.model, self.tokenizer, weight)

    def save(self, path: PathLike) -> None:
        """Write the model and the prompt as one `.tally` file, which `tg.load` opens too."""
        check_path(path)
        if names_arpa(path):
            raise UsageError(f"{os.fspath(path)}: ARPA cannot keep the prompt; name a .tally file")
        tables = self.model._model.plain_tables("saving a domain")
        Model(replace(tables, settings={**tables.settings, "prompt": self.prompt})).save(path)


class LogitsProcessor:
    """Lowers Whisper's score for each token of text that would be a surprise in the domain.

        score += weight * clip(log P(token | context) + 0.75 log rank(token) - 5, -5, 0)

    No token gains, since Whisper would then be paid for inventing fluent text. As all text costs
    something, stopping would pay instead. So the end and the time stamps cost too, unless Whisper
    clearly prefers them to text. A token that completes a 3-gram for the second time gets the
    floor, and in a long loop it costs more each time, or loops would be the cheapest text of all.

    A window may begin in the middle of a sentence, or hold only noise. So its first token is left
    to Whisper, and beams are kept from other openings, which would skip or invent a sentence.

    Nothing is kept between calls, so beams and batches need no care.
    """

    def __init__(self, model: Model, tokenizer: Any, weight: float) -> None:
        self._model, self._weight = model._model, float(weight)
        self._text_size = tokenizer.eos_token_id  # Every token from here on is special.
        self._transcript_start = tokenizer.convert_tokens_to_ids("<|startoftranscript|>")
        self._is_english = self._text_size == _ENGLISH_TEXT_SIZE
        self._ids = model._by_tokenizer_id[: self._text_size]
        self._openings = self._model.next_probs(np.array([START], np.int32))
        # After the 256 bytes, ids run from common tokens to rare ones. So by Zipf's law, the log of
        # the rank stands for the rarity that Whisper has already charged for.
        ranks = np.maximum(np.arange(self._text_size) - 256, 0) + 60
        self._rarity = (_RARITY_SHARE * np.log(ranks) - _MOST_SURPRISE).astype(np.float32)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        """Return new scores, on the same device and of the same type, for each row of ids."""
        import torch

        size = self._text_size
        if scores.shape[-1] <= size or (scores.shape[-1] == _ENGLISH_SIZE) != self._is_english:
            raise DataError(
                f"the domain's tokenizer is not that of this model, which has {scores.shape[-1]:,} "
                "tokens; give fusion.adapt the tokenizer that comes with the model"
            )
        if not self._weight:
            return scores
        texts = [self._text(ids) for ids in input_ids.tolist()]
        contexts = [text[max(len(text) - self._model.order + 1, 0) :] for text in texts]
        changes = np.empty(scores.shape, np.float32)
        changes[:, size:] = 0
        for number, (row, context) in enumerate(zip(changes[:, :size], contexts, strict=True)):
            if (first := contexts.index(context)) < number:
                row[:] = changes[first, :size]  # Beams often end in the same tokens.
            else:
                _fill_changes(self._log_probs(context), self._ids, self._rarity, row)
        for row, text in zip(changes, texts, strict=True):
            repeats = (text[at] for at in range(2, len(text)) if text[at - 2 : at] == text[-2:])
            for token, times in Counter(repeats).items():
                row[token] = -_MOST_SURPRISE * max(times / _USUAL_REPEATS, 1)
        fused = torch.from_numpy(changes).to(scores)
        torch.add(scores, fused, alpha=self._weight, out=fused)
        # Where a time stamp is due, all text has minus infinity, which must not be subtracted.
        best_text = scores[:, :size].amax(-1, keepdim=True).nan_to_num_()
        doubt = torch.nn.functional.softplus(best_text - scores[:, size:])
        fused[:, size:].sub_(doubt, alpha=_STOP_COST * self._weight)
        for at, text in enumerate(texts):
            if not text:
                opening = scores[at, :size]
                fused[at, :size] = opening + _OPENING_COST * (opening - best_text[at])
        return fused

    def _text(self, ids: list[int]) -> list[int]:
        """Return the tokens of text that Whisper has written in this window."""
        if self._transcript_start in ids:  # A prompt, or the last window's text, comes before it.
            ids = ids[ids.index(self._transcript_start) :]
        return [token for token in ids if token < self._text_size]

    def _log_probs(self, context: list[int]) -> F32:
        """Return the log probability of each of the model's own ids."""
        probs = self._model.next_probs(np.array([START, *self._ids[context]], np.int32))
        probs += probs[END] * self._openings  # Where a sentence ends, Whisper may begin another.
        with np.errstate(divide="ignore"):
            return np.log(probs, dtype=np.float32)


@kernel
def _fill_changes(log_probs: F32, ids: I32, rarity: F32, changes: Out[F32]) -> None:
    for token in range(len(ids)):
        change = log_probs[np.uint32(ids[token])] + rarity[token]
        changes[token] = min(max(change, np.float32(-_MOST_SURPRISE)), np.float32(0))


def _text_tokens(tokenizer: Any) -> list[str]:
    """Return the tokens before the special ones, in order of id."""
    if not (hasattr(tokenizer, "get_prompt_ids") and hasattr(tokenizer, "eos_token_id")):
        raise UsageError(
            f"give Whisper's tokenizer, such as processor.tokenizer, not {type(tokenizer).__name__}"
        )
    return list(tokenizer.convert_ids_to_tokens(list(range(tokenizer.eos_token_id))))


def _prompt(counts: Counts, model: Model) -> str:
    """List the commonest words that Whisper has no single token for, such as `PostgreSQL`."""
    words: list[str] = []
    stems, room = set(), _PROMPT_TOKENS
    for word, _ in _split_words(counts, model).most_common():
        stem = word.lower().removesuffix("s")
        # Whisper knows CREATE well enough, as it has a token for `create`.
        is_known = any(len(model.tokenize(f" {w}")) == 1 for w in (word.lower(), word.title()))
        if not is_known and stem not in stems:
            if (room := room - len(model.tokenize(f" {word},"))) < 0:
                break
            words.append(word)
            stems.add(stem)
    return ", ".join(words) + "." if words else ""


def _split_words(counts: Counts, model: Model) -> Counter[str]:
    """Count the words of several tokens, from n-grams such as `ĠPost gre SQL Ġis`.

    The counts serve in place of the text, which may be a stream that cannot be read twice.
    """
    words: Counter[str] = Counter()
    for order in range(3, counts.order + 1):
        for ngram, times in counts.most_common(_NGRAMS_SEARCHED, order=order):
            *pieces, following = map(str, ngram)
            is_whole = following == str(Special.END) or following[0] in _SPACE + ",.;:!?)"
            if is_whole and "".join(pieces).rfind(_SPACE) == 0:
                word = model.detokenize(pieces).strip()
                if all(unicodedata.category(letter)[0] in "LM" for letter in word):
                    words[word] += times
    return words
