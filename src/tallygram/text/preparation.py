"""How text becomes tokens. A model stores its preparation and applies it to all later text."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tallygram.records.bad_rows import too_many_marks
from tallygram.records.batches import BYTE_ORDER_MARK, Batch
from tallygram.records.sources import BatchSource, FileSource, Source
from tallygram.runtime.errors import OPTION, DataError, LimitError, UsageError
from tallygram.runtime.limits import MAX_LINE, MAX_MARKS, shown
from tallygram.text.characters import CURLY
from tallygram.text.spans import (
    ASCII_SPACES,
    KEEP_LEADING,
    KEEP_TRAILING,
    UNKNOWN,
    VERBATIM,
    WORDS,
    Allocate,
    Spans,
    split,
    split_context,
)

if TYPE_CHECKING:
    from tallygram.text.spacing import Spacer
    from tallygram.text.subwords import Subwords
    from tallygram.text.vocabulary import Vocabulary

_FIELDS = {
    "split": "split_into", "language": "language", "normalise": "normalisation",
    "punctuation": "punctuation", "leading_space": "leading_space",
}  # fmt: skip
"""The options that format version 1 cannot store, and the field that holds each."""
_SHORT_LINE = 10_000  # Characters in the longest text that `split_one` takes.
_SOME_LINES = re.compile(r"(?s:.{1,8000})[^\n]*")
"""Some whole lines. They are normalised apart, since one unusual character slows a whole call."""


@dataclass(frozen=True)
class Preparation:
    """Records are cut into sequences, which are normalised and then split into units.

    for batch in read(preparation.records(sources)):
        tokens = preparation.split(preparation.sequences(batch).text)
    """

    unit: str = "char"
    lowercase: bool = False
    tokenizer: str | bytes | None = None
    """For the unit `subword`: Hugging Face's JSON, or the bytes of a SentencePiece model."""
    split_into: str = "lines"
    punctuation: bool = False
    normalisation: str = "nfc"
    language: str = "en"
    leading_space: bool = False
    """Whether the tokenizer sees a space before each sequence, as Whisper writes one there."""
    is_legacy: bool = False
    """Whether sentences and punctuation are split as in release 0.2.0, for a model made then."""
    style: Counter[int] = field(default_factory=Counter, compare=False, repr=False)
    """With `punctuation`, how the corpus wrote its spaces and quotes. It never changes a token."""

    def __post_init__(self) -> None:
        if self.unit not in ("char", "word", "subword"):
            raise UsageError(f"{OPTION.unit} must be char or word, not {shown(self.unit)}")
        if (self.unit == "subword") != (self.tokenizer is not None):
            raise UsageError(
                f"{OPTION.tokenizer} sets the unit to subword; give it without {OPTION.unit}"
            )
        if self.split_into not in ("lines", "sentences", "none"):
            raise UsageError(
                f"{OPTION.split} must be lines, sentences or none, not {shown(self.split_into)}"
            )
        if self.normalisation not in ("nfc", "none", "ccnet"):
            raise UsageError(
                f"{OPTION.normalise} must be nfc, none or ccnet, not {shown(self.normalisation)}"
            )
        if self.punctuation and self.unit != "word":
            raise UsageError(
                f"{OPTION.punctuation} splits marks off words, but the unit is {self.unit}; give "
                f"it with {OPTION.unit('word')}"
            )
        if self.leading_space and self.unit != "subword":
            raise UsageError(f"{OPTION.leading_space} is for subwords; add {OPTION.tokenizer}")

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # Nothing cached.

    def __str__(self) -> str:
        parts = [f"unit {self.unit}", *["lower-cased"] * self.lowercase]
        parts += [f"{name} {x}".removesuffix(" True") for name, x in self.later_options.items()]
        return ", ".join(parts + ["the splitting of release 0.2.0"] * self.is_legacy)

    def with_options(self, options: Mapping[str, Any]) -> "Preparation":
        """Return a copy with some options changed. They are named as in `tg.train`."""
        fields = {_FIELDS.get(name, name): value for name, value in options.items()}
        for switch in {"lowercase", "punctuation", "leading_space"} & fields.keys():
            fields[switch] = bool(fields[switch])
        if "language" in fields:
            from tallygram.text.sentences import language_of

            if fields.get("split_into", self.split_into) != "sentences":
                raise UsageError(
                    f"{OPTION.language} is for finding sentences; add {OPTION.split('sentences')}"
                )
            fields["language"] = language_of(fields["language"])
        return replace(self, **fields)

    def with_styles(self, styles: Iterable[Mapping[int, int]]) -> "Preparation":
        """Return a copy whose style is the sum of some others."""
        total: Counter[int] = Counter()
        for style in styles:
            total.update(style)
        return replace(self, style=total)

    def suited_to(self, vocabulary: "Vocabulary") -> "Preparation":
        """Use the legacy rules, which leave curly quotes alone, if imported tokens have any."""
        if not self.punctuation:
            return self
        text = vocabulary.text.tobytes() if vocabulary.has_text else b""
        marks = map(str.encode, CURLY)
        is_curly = any(mark in text or vocabulary.find_one(mark) != UNKNOWN for mark in marks)
        return replace(self, is_legacy=True) if is_curly else self

    @property
    def has_rules(self) -> bool:
        """Whether it splits sentences or punctuation, so that `is_legacy` matters."""
        return self.punctuation or self.split_into == "sentences"

    @property
    def later_options(self) -> dict[str, Any]:
        """The options that format version 1 cannot store, where they differ from the defaults."""
        return {
            option: getattr(self, name)
            for option, name in _FIELDS.items()
            if getattr(self, name) != getattr(Preparation, name)
        }

    @property
    def lowers(self) -> bool:
        """Whether text is lower-cased, by either option that does so."""
        return self.lowercase or self.normalisation == "ccnet"

    @functools.cached_property
    def mode(self) -> int:
        """The flags with which `spans.py` finds the tokens."""
        return WORDS * (self.unit == "word") | VERBATIM * (self.normalisation == "none")

    @property
    def is_simple(self) -> bool:
        """Whether `normalise` and `spans.split_line` are all that one line needs."""
        return self.tokenizer is None and not self.has_rules

    def require(self, other: "Preparation", name: str) -> None:
        """Refuse to combine `name`, which was prepared as `other`, with this preparation."""
        if other != self:
            if replace(other, is_legacy=self.is_legacy) == self:
                raise DataError(
                    f"{name} splits text by {'older' if other.is_legacy else 'newer'} rules than "
                    "the others; make again, from its text, each one that release 0.2.0 made"
                )
            how = "another tokenizer" if str(other) == str(self) else f"{other}, not {self}"
            raise DataError(
                f"{name} was made with {how}; "
                "make it again with the same options for preparing text"
            )

    def records(self, sources: Sequence[Source]) -> Sequence[Source]:
        """Return the sources to read. For sentences, a record of a plain file is a paragraph."""
        if self.normalisation == "nfc":
            sources = [
                replace(source, limits_marks=True) if isinstance(source, FileSource) else source
                for source in sources
            ]
        if self.split_into != "sentences":
            return sources
        return [
            BatchSource(source.name, functools.partial(_paragraphs_in, source), source)
            if isinstance(source, FileSource) and source.format == "text"
            else source
            for source in sources
        ]

    def unwrapped(self, batch: Batch) -> Batch:
        """Return the same records, with no line break inside a sequence."""
        if self.split_into == "lines" or batch.documents is None:
            return batch
        from tallygram.text.sentences import paragraphs_of, recut

        if self.split_into == "sentences":
            return recut(batch, paragraphs_of)
        # cc_net drops a line feed, as it does any control character, and leaves no space.
        gap = "\v" if self.normalisation == "ccnet" else " "
        return recut(batch, lambda text: [text.replace("\n", gap)])

    def sequences(self, batch: Batch) -> Batch:
        """Return the same records, with one sequence on each line of the batch's `text`."""
        if self.split_into != "sentences":
            return self.unwrapped(batch)
        from tallygram.text.sentences import paragraphs_of, recut, sentences_of

        def cut(text: str) -> list[str]:
            if "\n" in text:
                return [sentence for part in paragraphs_of(text) for sentence in cut(part)]
            return sentences_of(text.strip(), self.language, is_legacy=self.is_legacy)

        _utf8(batch.text)  # The splitter would fail on a lone surrogate, with no advice.
        return recut(batch, cut)

    def normalise(self, text: str) -> str:
        """Apply everything but the splitting."""
        if self.normalisation != "nfc":
            return self._normalised_utf8(text).decode()
        if len(text) > MAX_MARKS and (fault := too_many_marks(text)):
            raise LimitError(fault)
        if self.punctuation:
            text = self._straightened(text)
        return unicodedata.normalize("NFC", text.lower() if self.lowercase else text)

    def strip(self, text: str) -> str:
        """Remove what counts as white space from both ends."""
        return text.strip(ASCII_SPACES if self.normalisation == "none" else None)

    def split(self, lines: str, empty: Allocate = np.empty, *, keep: int = 0) -> Spans:
        """Prepare and split text in which every line ends with a line feed.

        Each line is stripped, except as `keep` says: KEEP_LEADING, KEEP_TRAILING or both.
        """
        if self.tokenizer is not None:
            return self._subwords().split(self._lines(lines, keep))
        spans = split(self._normalised_utf8(lines), mode=self.mode | keep, empty=empty)
        return self._finish(spans, empty)

    def split_one(self, text: object) -> Spans | None:
        """Split a record that is plainly one short sequence, with no batch. Else return None."""
        if not isinstance(text, str) or len(text) > _SHORT_LINE or "\n" in text or "\r" in text:
            return None
        if self.split_into == "sentences":
            return None
        spans = self.split(text + "\n")
        return spans if len(spans.starts) else None

    def hidden_by_tokenizer(self, lines: str, keep: int = 0) -> list[str]:
        """Return the text behind each token of `split` that the tokenizer itself does not know."""
        return [] if self.tokenizer is None else self._subwords().hidden(self._lines(lines, keep))

    def begin(self, context: str) -> Spans:
        """Split the beginning of a sequence into START and its tokens. It is not stripped."""
        if len(context) > MAX_LINE:
            raise LimitError(f"the context is over {MAX_LINE:,} characters long; give its end")
        if self.lowers and self.unit != "word":
            # Σ becomes ς at the end of a word and σ inside one, and this word may go on.
            context = (context + "a").lower()[:-1]
        if self.tokenizer is not None:
            return self._subwords().begin(self._spaced(self._normalised_utf8(context).decode()))
        return self._finish(split_context(self._normalised_utf8(context), mode=self.mode))

    def tokens(self, text: str, *, is_end: bool = False) -> list[str]:
        """Return the tokens of a part of a sequence, which goes on unless `is_end`."""
        if self.lowers and is_end:
            text = ("a" + text).lower()[1:]  # So a last Σ becomes ς, even if it stands alone.
        data, starts, lengths, _ = self.begin(text)
        places = zip(starts[1:].tolist(), lengths[1:].tolist(), strict=True)
        return [str(data.data[start : start + length], "utf-8") for start, length in places]

    def style_in(self, lines: str, tokens: Spans) -> Counter[int]:
        """Return the style of some lines, given what `split` made of them."""
        if not self.punctuation or self.is_legacy:
            return Counter()
        from tallygram.text.spacing import style_of

        return style_of(lines, tokens)

    def join(self, tokens: Sequence[str], skip: int = 0, *, is_end: bool = True) -> str:
        """Turn tokens back into text, and leave out the text of the first `skip` of them."""
        if self.punctuation:
            return "".join(self._spacer.pieces(tokens, is_end)[skip:])
        if skip:
            return self.join(tokens)[len(self.join(tokens[:skip])) :]
        if self.tokenizer is not None:
            return self._subwords().join(tokens).removeprefix(" " * self.leading_space)
        return (" " if self.unit == "word" else "").join(tokens)

    @functools.cached_property
    def _spacer(self) -> "Spacer":
        from tallygram.text.spacing import Spacer

        return Spacer(self.style)

    def _straightened(self, text: str) -> str:
        if self.punctuation and not (self.is_legacy or text.isascii()):
            for curly, straight in CURLY.items():
                text = text.replace(curly, straight)
        return text

    def _normalised_utf8(self, text: str) -> bytes:
        if self.normalisation == "nfc":
            if text.isascii():
                return self.normalise(text).encode()
            return b"".join([_utf8(self.normalise(some)) for some in _SOME_LINES.findall(text)])
        text = self._straightened(text)
        if self.normalisation == "none":
            return _utf8(text.lower() if self.lowercase else text)
        from tallygram.text import ccnet

        return ccnet.normalise(_utf8(text))

    def _lines(self, text: str, keep: int) -> list[str]:
        """Return the lines as a tokenizer is to see them."""
        lines = self._normalised_utf8(text).decode().split("\n")[:-1]
        spaces = ASCII_SPACES if self.normalisation == "none" else None
        mark = "" if self.normalisation == "none" else BYTE_ORDER_MARK
        left, right = ("" if keep & side else spaces for side in (KEEP_LEADING, KEEP_TRAILING))
        lines = [line.removeprefix(mark).lstrip(left).rstrip(right) for line in lines]
        return [*map(self._spaced, lines)] if self.leading_space and left != "" else lines

    def _spaced(self, text: str) -> str:
        """Add the leading space, unless the text is empty or has one."""
        if not self.leading_space or text[:1] in ("", " "):
            return text
        return " " + text.removeprefix(BYTE_ORDER_MARK)

    def _finish(self, spans: Spans, empty: Allocate = np.empty) -> Spans:
        if not self.punctuation:
            return spans
        from tallygram.text.punctuation import split_punctuation

        return split_punctuation(spans, empty, rules="legacy" if self.is_legacy else "usual")

    def _subwords(self) -> "Subwords":
        from tallygram.text.subwords import subwords

        return subwords(self.tokenizer or "")


def _paragraphs_in(source: FileSource) -> Iterator[Batch]:
    from tallygram.text.sentences import as_paragraphs

    return as_paragraphs(source.batches())


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        near = text[max(error.start - 20, 0) : error.start + 1].rpartition("\n")[2]
        raise DataError(
            f"the text {near!a} holds a lone surrogate; decode it with its own encoding"
        ) from None
