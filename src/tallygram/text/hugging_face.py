"""Split text with a Hugging Face tokenizer."""

import functools
import json
import threading
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from tallygram.records.batches import BYTE_ORDER_MARK
from tallygram.runtime.errors import MissingExtraError
from tallygram.text.pieces import as_context, as_lines, refusing
from tallygram.text.spans import Spans
from tallygram.text.vocabulary import Special, spans_of

try:
    import tokenizers
except ImportError as error:
    raise MissingExtraError.of("a subword model", "subword") from error

_MOST_TOKENS = 1 << 24


class HuggingFace:
    """The tokenizer of a `tokenizer.json`. What it does not know is the unknown class."""

    def __init__(self, definition: str) -> None:
        model = json.loads(definition)["model"]
        tokenizer: Any = tokenizers.Tokenizer.from_str(definition)
        if hasattr(tokenizer, "compile"):  # From version 1.0 of the library.
            tokenizer = tokenizer.compile()
        self._encode_batch = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)
        self._decode = tokenizer.decode
        self._ids: dict[str, int] = tokenizer.get_vocab()
        if (size := max(self._ids.values()) + 1) > _MOST_TOKENS:
            raise ValueError(f"it has ids over {_MOST_TOKENS:,}")
        # By id, since a Unigram model may list one token twice.
        self.tokens: list[str] = [tokenizer.id_to_token(index) or "" for index in range(size)]
        if (unknown := model.get("unk_id", self._ids.get(model.get("unk_token")))) is not None:
            self.tokens[unknown] = str(Special.UNKNOWN)
            self._ids[str(Special.UNKNOWN)] = unknown
        self._unknown: int | None = unknown
        self._spans = spans_of(self.tokens)

    def split(self, lines: list[str]) -> Spans:
        """Split lines."""
        encodings = self._encode(lines)
        sizes = np.fromiter(map(len, encodings), np.int64, len(encodings))
        ids = np.fromiter(chain.from_iterable(line.ids for line in encodings), np.int64)
        return as_lines(self._spans, ids, sizes)

    def hidden(self, lines: list[str]) -> list[str]:
        """Return the text behind each token that `split` gives as the unknown class.

        From version 1.0 the library gives no offsets, so the text is found by elimination: if
        "ab☃" becomes a, b and an unknown token, "☃" is what the known tokens leave. Where that does
        not give one stretch for each unknown token, they share the leftover characters evenly.
        """
        found = []
        unspelled = functools.cache(self._unspelled)
        for line, encoding in zip(lines, self._encode(lines), strict=True):
            if wanted := list(encoding.ids).count(self._unknown):
                stretches = list(chain.from_iterable(map(unspelled, line.split())))
                if len(stretches) != wanted:
                    rest = "".join(stretches)
                    cuts = pairwise(len(rest) * i // wanted for i in range(wanted + 1))
                    stretches = [rest[start:stop] for start, stop in cuts]
                found += stretches
        return found

    def _unspelled(self, word: str) -> list[str]:
        ids = self._encode([word])[0].ids
        if self._unknown not in ids:
            return []
        known = self.join([self.tokens[index] for index in ids if index != self._unknown])
        spelled, left = Counter(map(_base_letter, known)), []
        for character in word:
            spelled[letter := _base_letter(character)] -= 1
            left.append(character if spelled[letter] < 0 else " ")
        return "".join(left).split()

    def begin(self, context: str) -> Spans:
        """Split one text as it stands, into START and its tokens."""
        ids = self._encode([context.removeprefix(BYTE_ORDER_MARK)])[0].ids
        return as_context(self._spans, ids)

    def join(self, tokens: Sequence[str]) -> str:
        """Decode tokens to text."""
        ids = [self._ids[token] for token in tokens if token in self._ids]
        with refusing("the tokenizer cannot decode its tokens", "give one with a sound decoder"):
            return str(self._decode(ids, skip_special_tokens=False))

    def _encode(self, texts: list[str]) -> list[Any]:
        with (
            _one_thread,
            refusing("the tokenizer cannot split this text", "give one with an unknown token"),
        ):
            return list(self._encode_batch(texts, add_special_tokens=False))


def _base_letter(character: str) -> str:
    """Drop the case and accents, as many tokenizers do."""
    return unicodedata.normalize("NFKD", character).casefold()[0]


class _OneThread:
    """Keeps the library from using threads of its own, while any of ours is inside it.

    Its limit on threads, new in version 1.0, holds for the whole process, so we put it back after.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._limit = threading.Lock(), 0, 1

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1 and hasattr(tokenizers, "set_max_threads"):
                self._limit = tokenizers.get_max_threads()
                tokenizers.set_max_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside and self._limit > 1:
                tokenizers.set_max_threads(self._limit)


_one_thread = _OneThread()
