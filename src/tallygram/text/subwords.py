"""Load a subword tokenizer from its definition: Hugging Face's JSON, or SentencePiece's bytes."""

import functools
import json
import os
from typing import TYPE_CHECKING, Any, TypeAlias

from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import display_name, reading
from tallygram.text.pieces import refusing

if TYPE_CHECKING:
    from tallygram.text.hugging_face import HuggingFace
    from tallygram.text.sentence_piece import SentencePiece

Subwords: TypeAlias = "HuggingFace | SentencePiece"
"""The two have the same methods. Neither adds special tokens, or starts threads of its own."""
_MOST_BYTES = 1 << 28


@functools.lru_cache(maxsize=4)
def subwords(definition: str | bytes) -> Subwords:
    """Return the tokenizer that a model stores."""
    with refusing("the model's tokenizer does not load", "upgrade its library, or train again"):
        return _load(definition)


def read_tokenizer(given: Any) -> str | bytes:
    """Return the definition of a Hugging Face tokenizer object, or the one in a file.

    The file's content shows whether it is a `tokenizer.json` or a SentencePiece `.model`.
    """
    if not isinstance(given, str | os.PathLike):
        backend = getattr(given, "backend_tokenizer", given)  # transformers wraps a Tokenizer.
        if not hasattr(backend, "to_str"):
            raise UsageError(
                "give the path of a tokenizer.json, or a fast Hugging Face tokenizer such as "
                f"AutoTokenizer.from_pretrained gives, not {type(given).__name__}"
            )
        with refusing("the tokenizer cannot be stored", "give one with no parts written in Python"):
            return _canonical_json(backend.to_str().encode())
    with reading(given) as file:
        content = file.read(_MOST_BYTES)
    remedy = "give the tokenizer.json of a Hugging Face model, or a SentencePiece .model"
    with refusing(f"{display_name(given)} is not a tokenizer", remedy):
        # A SentencePiece model begins with its first piece: field 1, a length, and field 1 again.
        is_model = content[:1] == content[2:3] == b"\n" and not content.rstrip().endswith(b"}")
        definition = content if is_model else _canonical_json(content)
        _load(definition)
    return definition


def _canonical_json(content: bytes) -> str:
    """Return one spelling, whatever the file's layout or the library's version.

    Padding, truncation and the random dropping of merges are turned off.
    """
    settings = json.loads(content) | {"padding": None, "truncation": None}
    if "dropout" in settings["model"]:
        settings["model"]["dropout"] = None
    return json.dumps(settings, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


@functools.lru_cache(maxsize=4)
def _load(definition: str | bytes) -> Subwords:
    if isinstance(definition, bytes):
        from tallygram.text.sentence_piece import SentencePiece

        return SentencePiece(definition)
    from tallygram.text.hugging_face import HuggingFace

    return HuggingFace(definition)
