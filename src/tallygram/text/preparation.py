"""How text becomes tokens. A model stores its preparation and applies it to all later text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tallygram.runtime.errors import DataError, UsageError
from tallygram.text.spans import Spans, split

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
            raise UsageError(f"--unit must be char or word, not {self.unit!r}")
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
        return unicodedata.normalize("NFC", text.lower() if self.lowercase else text)

    def split(self, lines: str) -> Spans:
        """Prepare and split text in which every line ends with a line feed."""
        prepared = self.normalise(lines)
        if self.tokenizer is not None:
            return self._subwords().split(prepared)
        try:
            return split(prepared.encode(), words=self.unit == "word")
        except UnicodeEncodeError as error:
            near = prepared[max(error.start - 20, 0) : error.start + 1].rpartition("\n")[2]
            raise DataError(
                f"the text {near!a} holds a lone surrogate; decode it with its own encoding"
            ) from None

    def tokens(self, context: str) -> list[str]:
        """Split the beginning of a sequence. Unlike a line, it is not stripped."""
        prepared = self.normalise(context)
        if self.tokenizer is not None:
            return self._subwords().tokens(prepared)
        if self.unit == "word":
            return re.sub(r"^\s*<s>(?!\S)", "", prepared).split()
        return list(prepared)

    def join(self, tokens: Sequence[str]) -> str:
        """Turn tokens back into text."""
        if self.tokenizer is not None:
            return self._subwords().join(tokens)
        return (" " if self.unit == "word" else "").join(tokens)

    def _subwords(self) -> "Subwords":
        from tallygram.text.subwords import subwords

        return subwords(self.tokenizer or "")
