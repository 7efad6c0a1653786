"""Split text with a Hugging Face tokenizer."""

import contextlib
import functools
import json
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from tallygram.records.batches import BYTE_ORDER_MARK
from tallygram.runtime.arrays import offsets_of
from tallygram.runtime.errors import DataError, MissingExtraError
from tallygram.runtime.files import PathLike, display_name, reading
from tallygram.text.spans import END, START, Spans
from tallygram.text.vocabulary import Special, spans_of

try:
    from tokenizers import Tokenizer
except ImportError as error:
    raise MissingExtraError.of("a subword model", "subword") from error

_MOST_TOKENS = 1 << 24
_MOST_BYTES = 1 << 28


class Subwords:
    """A tokenizer that adds no special tokens. What it does not know is the unknown class."""

    def __init__(self, definition: str) -> None:
        model = json.loads(definition)["model"]
        tokenizer: Any = Tokenizer.from_str(definition)
        if hasattr(tokenizer, "compile"):  # From version 1.0 of the library.
            tokenizer = tokenizer.compile()
        self._encode_batch = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)
        self._decode = tokenizer.decode
        self._ids: dict[str, int] = tokenizer.get_vocab()
        if (size := max(self._ids.values()) + 1) > _MOST_TOKENS:
            raise ValueError(f"it has ids over {_MOST_TOKENS:,}")
        # By id, since a Unigram model may list one token twice.
        self._tokens: list[str] = [tokenizer.id_to_token(index) or "" for index in range(size)]
        if (unknown := model.get("unk_id", self._ids.get(model.get("unk_token")))) is not None:
            self._tokens[unknown] = str(Special.UNKNOWN)
            self._ids[str(Special.UNKNOWN)] = unknown
        self._unknown: int | None = unknown
        self._spans = spans_of(self._tokens)

    def split(self, texts: list[str]) -> Spans:
        """Split lines."""
        encodings = self._encode(texts)
        sizes = np.fromiter(map(len, encodings), np.int64, len(encodings))
        ids = np.fromiter(chain.from_iterable(line.ids for line in encodings), np.int64)
        lines = offsets_of(sizes + 2 * (sizes > 0)).astype(np.int32)
        starts, lengths = np.zeros((2, lines[-1]), np.int32)
        lengths[lines[:-1][sizes > 0]], lengths[lines[1:][sizes > 0] - 1] = ~START, ~END
        inside = lengths == 0
        starts[inside], lengths[inside] = self._spans.starts[ids], self._spans.lengths[ids]
        return Spans(self._spans.data, starts, lengths, lines)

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
        known = self.join([self._tokens[index] for index in ids if index != self._unknown])
        spelled, left = Counter(map(_base_letter, known)), []
        for character in word:
            spelled[letter := _base_letter(character)] -= 1
            left.append(character if spelled[letter] < 0 else " ")
        return "".join(left).split()

    def begin(self, context: str) -> Spans:
        """Split one text as it stands, into START and its tokens."""
        ids = [0, *self._encode([context.removeprefix(BYTE_ORDER_MARK)])[0].ids]
        starts, lengths = self._spans.starts.take(ids), self._spans.lengths.take(ids)
        starts[0], lengths[0] = 0, ~START
        return Spans(self._spans.data, starts, lengths, np.array([0, len(ids)], np.int32))

    def join(self, tokens: Sequence[str]) -> str:
        """Decode tokens to text."""
        ids = [self._ids[token] for token in tokens if token in self._ids]
        with _refusing("the tokenizer cannot decode its tokens", "give one with a sound decoder"):
            return str(self._decode(ids, skip_special_tokens=False))

    def _encode(self, texts: list[str]) -> list[Any]:
        with _refusing("the tokenizer cannot split this text", "give one with an unknown token"):
            return list(self._encode_batch(texts, add_special_tokens=False))


def _base_letter(character: str) -> str:
    """Drop the case and accents, as many tokenizers do."""
    return unicodedata.normalize("NFKD", character).casefold()[0]


_loaded = functools.lru_cache(maxsize=4)(Subwords)


def subwords(definition: str) -> Subwords:
    """Return the tokenizer that some JSON defines."""
    with _refusing("the model's tokenizer does not load", "upgrade tokenizers, or train again"):
        return _loaded(definition)


def read_tokenizer(path: PathLike) -> str:
    """Return a tokenizer file's JSON, in one spelling whatever its layout or the library's version.

    Padding, truncation and the random dropping of merges are turned off.
    """
    with reading(path) as file:
        content = file.read(_MOST_BYTES)
    remedy = "give the tokenizer.json of a Hugging Face model"
    with _refusing(f"{display_name(path)} is not a tokenizer", remedy):
        settings = json.loads(content) | {"padding": None, "truncation": None}
        if "dropout" in settings["model"]:
            settings["model"]["dropout"] = None
        definition = json.dumps(settings, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        _loaded(definition)
    return definition


@contextlib.contextmanager
def _refusing(what: str, remedy: str) -> Iterator[None]:
    """Explain a failure. The library raises plain Exception, and BaseException if it panics."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:
        cause = f"no {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise DataError(f"{what} ({cause}); {remedy}") from error
