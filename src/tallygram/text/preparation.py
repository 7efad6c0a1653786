"""How text becomes tokens. A model stores its preparation and applies it to all later text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np

from tallygram.runtime.errors import DataError, LimitError, UsageError
from tallygram.runtime.limits import MAX_LINE, MAX_MARKS, shown
from tallygram.text.spans import Allocate, Spans, split, split_context

if TYPE_CHECKING:
    from tallygram.text.subwords import Subwords

UNITS = ("char", "word", "subword")


@dataclass(frozen=True)
class Preparation:
    """Text is lower-cased if asked, normalised to NFC, and split into units."""

    unit: str = "char"
    lowercase: bool = False
    tokenizer: str | None = None
    """The JSON of a Hugging Face tokenizer, when the unit is `subword`."""

    def __post_init__(self) -> None:
        if self.unit not in UNITS:
            raise UsageError(f"--unit must be char or word, not {shown(self.unit)}")
        if (self.unit == "subword") != (self.tokenizer is not None):
            raise UsageError("--tokenizer sets the unit to subword; give it without --unit")

    def __str__(self) -> str:
        return f"unit {self.unit}" + (", lower-cased" if self.lowercase else "")

    def require(self, other: "Preparation", name: str) -> None:
        """Refuse to combine `name`, which was prepared as `other`, with this preparation."""
        if other != self:
            how = "another tokenizer" if str(other) == str(self) else f"{other}, not {self}"
            raise DataError(
                f"{name} was made with {how}; "
                "make it again with the same --unit, --lowercase and --tokenizer"
            )

    def normalise(self, text: str) -> str:
        """Apply everything but the splitting."""
        if len(text) > MAX_MARKS and not text.isascii():
            _check_marks(text)
        return unicodedata.normalize("NFC", text.lower() if self.lowercase else text)

    def split(self, lines: str, empty: Allocate = np.empty) -> Spans:
        """Prepare and split text in which every line ends with a line feed."""
        prepared = self.normalise(lines)
        if self.tokenizer is not None:
            return self._subwords().split(prepared)
        return split(_utf8(prepared), words=self.unit == "word", empty=empty)

    def hidden_by_tokenizer(self, lines: str) -> list[str]:
        """Return the text behind each token of `split` that the tokenizer itself does not know."""
        return [] if self.tokenizer is None else self._subwords().hidden(self.normalise(lines))

    def begin(self, context: str) -> Spans:
        """Split the beginning of a sequence into START and its tokens. It is not stripped."""
        if len(context) > MAX_LINE:
            raise LimitError(f"the context is over {MAX_LINE:,} characters long; give its end")
        if self.lowercase and self.unit != "word":
            # Σ becomes ς at the end of a word and σ inside one, and this word may go on.
            context = (context + "a").lower()[:-1]
        prepared = self.normalise(context)
        if self.tokenizer is not None:
            return self._subwords().begin(prepared)
        return split_context(_utf8(prepared), words=self.unit == "word")

    def tokens(self, text: str, *, is_end: bool = False) -> list[str]:
        """Return the tokens of a part of a sequence, which goes on unless `is_end`."""
        if self.lowercase and is_end:
            text = ("a" + text).lower()[1:]  # So a last Σ becomes ς, even if it stands alone.
        data, starts, lengths, _ = self.begin(text)
        places = zip(starts[1:].tolist(), lengths[1:].tolist(), strict=True)
        return [str(data.data[start : start + length], "utf-8") for start, length in places]

    def join(self, tokens: Sequence[str]) -> str:
        """Turn tokens back into text."""
        if self.tokenizer is not None:
            return self._subwords().join(tokens)
        return (" " if self.unit == "word" else "").join(tokens)

    def _subwords(self) -> "Subwords":
        from tallygram.text.subwords import subwords

        return subwords(self.tokenizer or "")


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        near = text[max(error.start - 20, 0) : error.start + 1].rpartition("\n")[2]
        raise DataError(
            f"the text {near!a} holds a lone surrogate; decode it with its own encoding"
        ) from None


def _check_marks(text: str) -> None:
    """Refuse too long a run of combining marks, which would make normalising very slow.

    Such a run must cover a multiple of MAX_MARKS, so only those places are looked at.
    """
    for at in range(MAX_MARKS, len(text), MAX_MARKS):
        if _is_mark(text[at]):
            before = len(list(takewhile(_is_mark, reversed(text[at - MAX_MARKS : at]))))
            after = len(list(takewhile(_is_mark, text[at : at + MAX_MARKS + 1])))
            if before + after > MAX_MARKS:
                near = text[max(at - before - 20, 0) : at - before + 2].rpartition("\n")[2]
                raise LimitError(
                    f"the text {near!a}... has over {MAX_MARKS:,} combining marks in a row, "
                    "which no writing needs; remove them"
                )


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"
