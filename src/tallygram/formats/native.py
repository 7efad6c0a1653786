"""Tallygram's own files: `.tally` for a model and `.counts` for counts."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.counts.table import CountTable
from tallygram.counts.trie import Trie
from tallygram.formats import container, kinds
from tallygram.runtime.arrays import Array, is_offsets, within
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import MAX_COUNT, MAX_ORDER, MAX_VOCABULARY
from tallygram.text.lexicon import SPECIAL_OFFSETS
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START
from tallygram.text.vocabulary import Vocabulary

_LARGEST_LOG = 240  # Above any that an ARPA file can bring in. NaN is not below it.
_WRONG_KIND = {
    "model": "holds counts, not a model; make one from it with `tallygram train`",
    "counts": "is a model, not a corpus; give text or a counts file",
}


def write_model(model: BackoffModel, path: PathLike) -> None:
    """Write a `.tally` file."""
    header = {"kind": "model", "open": model.is_open, "settings": dict(model.settings)}
    _write(path, model, header, {"log_probs": model.log_probs, "backoffs": model.backoffs})


def write_counts(table: CountTable, path: PathLike) -> None:
    """Write a `.counts` file, which may replace only other counts."""
    kinds.check_target(path, "counts")
    _write(path, table, {"kind": "counts"}, {"counts": table.counts, "suffixes": table.suffixes})


def read_model(path: PathLike) -> BackoffModel:
    """Read a `.tally` file."""
    file = _File(path, "model")
    sizes = file.trie.sizes
    log_probs = file.levels("log_probs", np.float32, sizes)
    backoffs = file.levels("backoffs", np.float32, sizes[:-1])
    if not all(level.max(initial=0) <= _LARGEST_LOG for level in (*log_probs, *backoffs)):
        raise DataError(
            f"{os.fspath(path)} holds a probability or a weight that is not a finite number, "
            "or is far too large; make it again"
        )
    file.require(log_probs[0][START] == -np.inf and _are_settings(file.header.get("settings")))
    return BackoffModel(
        file.preparation,
        file.vocabulary,
        file.trie,
        log_probs,
        backoffs,
        bool(file.header.get("open")),
        file.header["settings"],
        file.array("sequence_hashes", np.int64) if "sequence_hashes" in file.arrays else None,
    )


def read_counts(path: PathLike) -> CountTable:
    """Read a `.counts` file."""
    file = _File(path, "counts")
    sizes = file.trie.sizes
    counts, suffixes = (
        file.levels("counts", np.int64, sizes),
        file.levels("suffixes", np.int32, sizes),
    )
    file.require(all(map(within, suffixes, [1, *sizes])))
    file.require(all(level.min(initial=0) >= 0 for level in counts))
    file.require(all(level.sum(dtype=np.float64) <= MAX_COUNT for level in counts))
    hashes = file.array("sequence_hashes", np.int64)
    file.require(len(hashes) or not counts[0][END])
    return CountTable(file.preparation, file.vocabulary, file.trie, counts, suffixes, hashes)


def _are_settings(settings: object) -> bool:
    return (
        isinstance(settings, dict)
        and isinstance(settings.get("smoothing"), str)
        and isinstance(settings.get("alpha", 0), int | float)
    )


def _write(
    path: PathLike,
    source: BackoffModel | CountTable,
    header: Mapping[str, Any],
    levels: Mapping[str, Sequence[Array]],
) -> None:
    preparation, trie = source.preparation, source.trie
    levels = {"tokens": trie.tokens, "children": trie.children, **levels}
    arrays = {f"{name}.{n}": array for name in levels for n, array in enumerate(levels[name], 1)}
    arrays["vocabulary.text"] = source.vocabulary.text
    arrays["vocabulary.offsets"] = source.vocabulary.offsets
    if source.sequence_hashes is not None:
        arrays["sequence_hashes"] = source.sequence_hashes
    if isinstance(preparation.tokenizer, str):
        arrays["tokenizer"] = np.frombuffer(preparation.tokenizer.encode(), np.uint8)
    elif preparation.tokenizer is not None:
        arrays["sentencepiece"] = np.frombuffer(preparation.tokenizer, np.uint8)
    shared = {"order": trie.order, "unit": preparation.unit, "lowercase": preparation.lowercase}
    # A release that would ignore any of these must refuse the file.
    if (later := preparation.later_options) or "sentencepiece" in arrays:
        shared |= {"version": 2, "preparation": later}
    container.write(path, {**shared, **header}, arrays)


class _File:
    """What both kinds of file hold, checked so that no kernel can read outside an array."""

    def __init__(self, path: PathLike, kind: str) -> None:
        self._path = path
        self.header, self.arrays = container.read(path)
        if self.header.get("kind") != kind:
            raise DataError(f"{os.fspath(path)} {_WRONG_KIND[kind]}")
        order = self.header.get("order", 0)
        self.require(type(order) is int and 1 <= order <= MAX_ORDER)
        self.preparation, self.vocabulary = self._preparation(), self._vocabulary()
        self.trie = Trie(
            tuple(self.array(f"tokens.{n}", np.int32) for n in range(1, order + 1)),
            tuple(self.array(f"children.{n}", np.int32) for n in range(1, order)),
        )
        self.require(self.trie.is_safe(len(self.vocabulary)))

    def require(self, condition: object) -> None:
        if not condition:
            raise container.damaged(self._path)

    def array(self, name: str, dtype: type) -> Array:
        self.require(name in self.arrays and self.arrays[name].dtype == dtype)
        return self.arrays[name]

    def levels(self, name: str, dtype: type, sizes: list[int]) -> tuple[Array, ...]:
        arrays = tuple(self.array(f"{name}.{n + 1}", dtype) for n in range(len(sizes)))
        self.require(list(map(len, arrays)) == sizes)
        return arrays

    def _preparation(self) -> Preparation:
        tokenizer: str | bytes | None = None
        try:
            if "tokenizer" in self.arrays:
                tokenizer = self.arrays["tokenizer"].tobytes().decode()
            elif "sentencepiece" in self.arrays:
                tokenizer = self.arrays["sentencepiece"].tobytes()
            return Preparation(
                self.header.get("unit", ""),
                bool(self.header.get("lowercase")),
                tokenizer,
            ).with_options(dict(self.header.get("preparation", {})))
        except (UsageError, TypeError, ValueError) as error:
            raise container.damaged(self._path) from error

    def _vocabulary(self) -> Vocabulary:
        text = self.array("vocabulary.text", np.uint8)
        offsets = self.array("vocabulary.offsets", np.int64)
        self.require(np.array_equal(offsets[: len(SPECIAL_OFFSETS)], SPECIAL_OFFSETS))
        self.require(is_offsets(offsets, len(offsets) - 1, len(text)))
        self.require(np.diff(offsets).max() <= MAX_VOCABULARY)
        return Vocabulary(text, offsets)
