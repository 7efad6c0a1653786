"""Decide whether a file may be written, from what its name says and what it already holds.

A model is refused the name `out.csv`, and may not replace a corpus called `names`.
"""

import contextlib
import re
from typing import Literal, TypeAlias

from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import (
    ARPA_EXTENSIONS,
    PathLike,
    extension,
    first_bytes,
    located,
    named_compression,
    reading,
)
from tallygram.runtime.outputs import check_writable, is_stream

Kind: TypeAlias = Literal["model", "counts", "generator", "results"]
"""Results are the records and tables that `score` and `filter` write."""

_SIGNATURE = b'{"__metadata__":{"tallygram'  # It follows the length of the header.
MOST_PROSE = 1 << 20
"""Bytes that may come before an ARPA file's header."""
KENLM_SIGNATURE = b"mmap lm http://kheafield.com/code "
"""The first bytes of a KenLM binary."""
_ARPA_HEADER = re.compile(rb"^(\xef\xbb\xbf)?[ \t]*\\data\\\s+ngram\s", re.MULTILINE)
# The header is JSON inside a JSON string.
_STORED: dict[bytes, Kind] = {rb"kind\":\"counts": "counts", rb"kind\":\"generator": "generator"}

# Our files and SRILM's begin with the line of `<s>`. Others are known by a 2-gram with a boundary.
_TEXT_COUNTS = re.compile(
    rb'(\A[\x80-\xff]{0,3}"?<s>|[\r\n]"?(<s> \S{1,99}|\S{1,99} </s>))"?[\t,;]"?\d[\d.,E+"\t]*[\r\n]'
)

_NOUNS = {"model": "a model", "counts": "counts", "results": "lines of text"}
_NOUNS["generator"] = "a generator"
_GOOD_NAMES = {
    "model": ".tally or .arpa",
    "counts": ".counts or .tsv",
    "generator": ".tally",
    "results": ".txt, .tsv or .jsonl",
}
# What may be written under each extension. None allows nothing; one not listed, anything.
_KIND_BY_EXTENSION: dict[str, Kind | None] = {
    **dict.fromkeys((".tally", *ARPA_EXTENSIONS), "model"),
    ".counts": "counts",
    **dict.fromkeys((".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".md"), "results"),
    **dict.fromkeys((".parquet", ".arrow"), "results"),
    **dict.fromkeys((".feather", ".xls", ".xlsx", ".docx", ".sqlite", ".db")),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar", ".lz4", ".lzma", ".br", ".zstd")),
    **dict.fromkeys((".pkl", ".pickle", ".npy", ".npz", ".pt", ".onnx", ".gguf", ".klm", ".fst")),
    **dict.fromkeys((".png", ".jpg", ".svg", ".pdf")),
}


def names_arpa(path: PathLike) -> bool:
    """Tell whether a name asks for ARPA, compressed or not."""
    return extension(path) in ARPA_EXTENSIONS


def names_text_counts(path: PathLike) -> bool:
    """Tell whether a name asks for counts as text, compressed or not."""
    return extension(path) == ".tsv"


def is_kenlm_binary(path: PathLike) -> bool:
    """Tell a KenLM binary, whatever its name. Tallygram reads these, but never replaces one."""
    return first_bytes(path).startswith(KENLM_SIGNATURE)


def kind_of(path: PathLike) -> Kind | None:
    """Tell whether an ordinary file holds a model or counts, even one that is cut short."""
    head = first_bytes(path)
    if head and not _has_signature(head):
        with contextlib.suppress(DataError), reading(path) as file:
            head = file.read(len(head))
            head += file.read(MOST_PROSE)
    if _has_signature(head):
        return next((kind for mark, kind in _STORED.items() if mark in head), "model")
    if b"\\data\\" in head and _ARPA_HEADER.search(head):
        return "model"
    lines = head[: 1 << 16].replace(b"\0", b"")  # A spreadsheet may have saved them as UTF-16.
    return "counts" if b"s>" in lines and _TEXT_COUNTS.search(lines) else None


def check_target(path: PathLike, kind: Kind) -> None:
    """Refuse to write `kind` over a file of another kind, or under the name of another format."""
    check_writable(path)
    name = path = located(path)
    if not is_stream(path) and first_bytes(path):
        if is_kenlm_binary(path):
            raise UsageError(
                f"{name} is a KenLM binary, which Tallygram cannot write, so it is not replaced; "
                "write to another file"
            )
        held = kind_of(path)
        if (held or "results") != kind:
            what = f"holds {_NOUNS[held]}" if held else f"does not hold {_NOUNS[kind]}"
            raise UsageError(
                f"{name} exists and {what}, so it is not replaced with {_NOUNS[kind]}; "
                "write to another file, or delete this one first"
            )
    is_tally = kind == "generator" and str(name).lower().endswith(".tally")
    if is_tally or (kind == "counts" and names_text_counts(path)):
        return
    if _KIND_BY_EXTENSION.get(extension(path), kind) != kind:
        raise UsageError(
            f"{name}: Tallygram cannot write {_NOUNS[kind]} as {extension(path)}; "
            f"end the name in {_GOOD_NAMES[kind]}"
        )
    if kind != "results" and named_compression(path) and not names_arpa(path):
        raise UsageError(
            f"{name}: only text can be compressed; drop the last extension"
            + f", or put {'.arpa' if kind == 'model' else '.tsv'} before it"
        )


def _has_signature(head: bytes) -> bool:
    """Tell whether these are the first bytes of a `.tally` or `.counts` file."""
    return head.startswith(_SIGNATURE, 8)


def is_container(path: PathLike) -> bool:
    """Tell a `.tally` or `.counts` file, whatever its name. A pipe is not opened."""
    return _has_signature(first_bytes(path))
