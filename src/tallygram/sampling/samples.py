"""What sampling returns, and how drawn ids become its texts.

Samplers give a *batch*, which is one array. Each sample is its ids after the prefix, then a mark of
how it stopped:

    [7, 4, ENDED, 9, 9, 9, TRUNCATED]    two samples, whose stops are at 2 and 6
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any, cast, overload

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.runtime.arrays import I32, I64, U8, Bool, Out, spans
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import TallygramError
from tallygram.runtime.kernels import kernel
from tallygram.text.hashing import are_among, hash_lines
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.text.vocabulary import SPECIALS

_SHOWN = 10
ENDED, TRUNCATED, STUCK = END, START, UNKNOWN
"""How a sample stops. It is stuck when nothing can be drawn next."""
_NEWLINE, _SPACE = b"\n "
_BYTES_A_TOKEN = 12  # Nearly always enough room for the text of a batch.


@dataclass(frozen=True, slots=True)
class Sample:
    """One drawn sequence."""

    text: str
    truncated: bool
    """Whether the limit on length stopped it before it ended."""
    seen: bool | None
    """Whether its text is a training sequence; None if the model cannot know."""

    def __str__(self) -> str:
        return f"{self.text} [truncated]" if self.truncated else self.text


class Samples(Sequence[Sample], Tabular):
    """Samples, in the order drawn."""

    def __init__(
        self, texts: list[str], truncated: Bool, seen: Bool | Callable[[list[str]], Bool] | None,
        ids: Sequence[I32] = (),
    ) -> None:  # fmt: skip
        self._texts, self._truncated, self._seen, self._ids = texts, truncated, seen, ids

    @property
    def texts(self) -> list[str]:
        """The text of each."""
        return self._texts.copy()

    @property
    def truncated(self) -> Bool:
        """Whether each was stopped by the limit on length."""
        return self._truncated.copy()

    @property
    def seen(self) -> Bool | None:
        """Whether each is a training sequence; None if the model cannot know."""
        seen = self._looked_up()
        return None if seen is None else seen.copy()

    def _looked_up(self) -> Bool | None:
        # Looking samples up costs as much as drawing them, so it waits until someone asks.
        if callable(seen := self._seen):
            seen = self._seen = seen(self._texts)
        return seen

    def __len__(self) -> int:
        return len(self._texts)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> "Samples": ...
    def __getitem__(self, index: int | slice) -> "Sample | Samples":
        seen = self._looked_up()
        if isinstance(index, slice):
            part = None if seen is None else seen[index]
            return Samples(self._texts[index], self._truncated[index], part, self._ids[index])
        flag = None if seen is None else bool(seen[index])
        return Sample(self._texts[index], bool(self._truncated[index]), flag)

    def __iter__(self) -> Iterator[Sample]:
        seen = self._looked_up()
        flags = repeat(None) if seen is None else seen.tolist()
        return map(Sample, self._texts, self._truncated.tolist(), flags)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Samples):
            return NotImplemented
        return self._texts == other._texts and np.array_equal(self._truncated, other._truncated)

    def __getstate__(self) -> dict[str, Any]:
        self._looked_up()  # Otherwise the whole model would be pickled too.
        return vars(self)

    def __repr__(self) -> str:
        first = zip(self._texts[:_SHOWN], self._truncated, strict=False)
        shown = [repr(text) + (" [truncated]" if cut else "") for text, cut in first]
        more = [f"and {len(self) - _SHOWN:,} more"] if len(self) > _SHOWN else []
        return f"Samples([{', '.join(shown + more)}])"

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        rows = [(str(sample), "training copy" if sample.seen else "") for sample in self]
        return f"Samples: {len(self):,}", [("text", "note"), *rows]


class NotEnoughSamplesError(TallygramError):
    """Fewer samples exist than were asked for. `samples` holds those that do."""

    code = "not_enough_samples"

    @property
    def samples(self) -> Samples:
        """The samples that were found."""
        return cast("Samples", self.fields["samples"])


def stops_of(batch: I32) -> I64:
    """Return where each sample of a batch stops."""
    return (batch < SPECIALS).nonzero()[0]


def ids_to_keep(model: LanguageModel, batch: I32, stops: I64, kept: Bool | None) -> list[I32]:
    """Return the drawn ids of the `kept` samples, or of all, if their texts may split otherwise.

    A model may draw `th` and `e`, where its tokenizer makes one piece of `the`.
    """
    if model.preparation.tokenizer is None and not model.preparation.punctuation:
        return []
    bounds = np.column_stack([np.append(0, stops + 1)[:-1], stops])
    return [batch[start:stop].copy() for start, stop in bounds[... if kept is None else kept]]


def stem_of(model: LanguageModel, prefix: str) -> str:
    """Return the prefix, less a last space if the model's subwords carry their own, as ' the'."""
    if model.preparation.tokenizer is None:
        return prefix
    return prefix.removesuffix(" ") if prefix.strip() else ""


def pieces_of(preparation: Preparation, tokens: list[str]) -> list[str]:
    """Return what each token adds to a text. Only a subword's includes its space."""
    if preparation.tokenizer is None:
        return tokens
    word = preparation.tokens("a")
    skipped = len(preparation.join(word))
    return [preparation.join([*word, token])[skipped:] for token in tokens]


def texts_of(model: LanguageModel, prefix: str, batch: I32, stops: I64) -> list[str]:
    """Return the text of each sample, with the prefix as it was typed."""
    preparation, vocabulary = model.preparation, model.vocabulary
    if preparation.tokenizer is None and not preparation.punctuation:
        words = preparation.unit == "word"
        data = np.empty(_BYTES_A_TOKEN * len(batch), np.uint8)
        used = _write_lines(vocabulary.text, vocabulary.offsets, batch, words, data)
        if used > len(data):
            data = np.empty(used, np.uint8)
            _write_lines(vocabulary.text, vocabulary.offsets, batch, words, data)
        texts = data[:used].tobytes().decode("utf-8", "replace").split("\n")[:-1]
        if len(texts) == len(stops):  # Otherwise an imported token holds a line feed.
            lead = prefix + " " if words and prefix[-1:].strip() else prefix
            return [lead + text if text else prefix for text in texts] if prefix else texts
    # How a subword or a mark is written depends on the tokens before it, the prefix's included.
    stem, labels, ids = stem_of(model, prefix), vocabulary.labels, batch.tolist()
    given = preparation.tokens(stem)
    typed_space = " " if preparation.punctuation and prefix[-1:].isspace() else prefix[len(stem) :]
    drawn = (
        preparation.join([*given, *(str(labels[i]) for i in ids[before + 1 : stop])], len(given))
        for before, stop in pairwise([-1, *stops.tolist()])
    )
    return [prefix + text.removeprefix(typed_space) for text in drawn]


def are_seen(model: LanguageModel, texts: list[str]) -> Bool:
    """Tell whether each text, prepared as a line of the corpus would be, is a training sequence."""
    known, seen = model.sequence_hashes, np.zeros(len(texts), np.bool_)
    if known is not None and len(known):
        for part in spans(len(texts)):
            lines = "\n".join(texts[part])
            if lines.count("\n") >= part.stop - part.start:
                lines = "\n".join(text.replace("\n", " ") for text in texts[part])
            tokens = model.preparation.split(lines + "\n")
            seen[part] = are_among(hash_lines(tokens), known)
    return seen


@kernel
def _write_lines(text: U8, offsets: I64, batch: I32, spaced: bool, data: Out[U8]) -> int:
    """Write a line for each sample, as far as `data` has room. Return the bytes that all take.

    The bytes of a token are text[offsets[token] : offsets[token + 1]].
    """
    used, inside = 0, False
    for token in batch:
        if token < SPECIALS or (spaced and inside):
            if used < len(data):
                data[used] = _NEWLINE if token < SPECIALS else _SPACE
            used += 1
        inside = token >= SPECIALS
        start = offsets[token]
        length = (offsets[token + 1] - start) * inside
        for i in range(min(length, len(data) - used)):
            data[used + i] = text[start + i]
        used += length
    return used
