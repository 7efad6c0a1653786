"""Split text with a Hugging Face tokenizer."""

import functools
import json
from collections.abc import Sequence
from itertools import chain

import numpy as np

from tallygram.runtime.arrays import offsets_of
from tallygram.runtime.errors import DataError, MissingExtraError
from tallygram.runtime.files import PathLike, display_name, reading
from tallygram.text.spans import END, START, Spans
from tallygram.text.vocabulary import spans_of

try:
    from tokenizers import Tokenizer
except ImportError as error:
    raise MissingExtraError.of("--tokenizer", "subword") from error


class Subwords:
    """A tokenizer that adds no special tokens, and never pads, cuts or drops merges at random."""

    def __init__(self, definition: str) -> None:
        self._tokenizer = tokenizer = Tokenizer.from_str(definition)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if getattr(tokenizer.model, "dropout", None):
            tokenizer.model.dropout = None
        self._ids = tokenizer.get_vocab()
        self._tokens = [""] * (max(self._ids.values(), default=0) + 1)
        for token, index in self._ids.items():
            self._tokens[index] = token
        # What the tokenizer does not know is the unknown class, however it spells it.
        model = json.loads(definition)["model"]
        if (unknown := model.get("unk_id", self._ids.get(model.get("unk_token")))) is not None:
            self._tokens[unknown] = "<unk>"
        self._spans = spans_of([*self._tokens, "", ""])
        self._spans.lengths[-2:] = ~START, ~END

    def split(self, text: str) -> Spans:
        """Split lines, each ended by a line feed."""
        lines = [line.strip() for line in text.split("\n")[:-1]]
        framed = [ids and [-2, *ids, -1] for ids in self._encode(lines)]
        ids = np.fromiter(chain.from_iterable(framed), np.int64)
        offsets = offsets_of(np.fromiter(map(len, framed), np.int64)).astype(np.int32)
        return Spans(self._spans.data, self._spans.starts[ids], self._spans.lengths[ids], offsets)

    def tokens(self, text: str) -> list[str]:
        """Split one text as it stands."""
        return [self._tokens[index] for index in self._encode([text])[0]]

    def join(self, tokens: Sequence[str]) -> str:
        """Decode tokens to text."""
        ids = [self._ids[token] for token in tokens if token in self._ids]
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))

    def _encode(self, texts: list[str]) -> list[list[int]]:
        try:
            encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        except Exception as error:  # The library raises no narrower class.
            raise DataError(f"the tokenizer cannot split this text: {error}") from error
        return [encoding.ids for encoding in encodings]


@functools.lru_cache(maxsize=4)
def subwords(definition: str) -> Subwords:
    """Return the tokenizer that some JSON defines."""
    return Subwords(definition)


def read_tokenizer(path: PathLike) -> str:
    """Return a tokenizer file's JSON, in one spelling whatever its layout."""
    with reading(path) as file:
        content = file.read()
    try:
        return str(Tokenizer.from_str(content.decode("utf-8-sig")).to_str())
    except Exception as error:  # The library raises no narrower class.
        raise DataError(
            f"{display_name(path)} is not a tokenizer ({error}); "
            "give the tokenizer.json of a Hugging Face model"
        ) from error
