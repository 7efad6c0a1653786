"""Tallygram's own files: `.tally` for a model and `.counts` for counts."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tallygram.backoff.model import BackoffModel, LanguageModel
from tallygram.counts.table import CountTable, Trie
from tallygram.formats import container, kinds
from tallygram.runtime.arrays import I64, U8, Array, is_offsets, within
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import MAX_COUNT, MAX_ORDER, MAX_VOCABULARY
from tallygram.runtime.resources import Resources
from tallygram.text.hashing import has_short_hashes
from tallygram.text.lexicon import SPECIAL_OFFSETS
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, Allocate
from tallygram.text.vocabulary import StoredVocabulary, Vocabulary

COMPACT_VERSION = 3
_RULES_VERSION = 5  # Earlier files have the legacy rules for splitting, and no leading space.
_LARGEST_LOG = 240  # Above any that an ARPA file can bring in. NaN is not below it.
_WRONG_KIND = {  # By the kind that is wanted.
    "model": "holds counts, not a model; make one from it with `tallygram train`",
    "counts": "is a model, not a corpus; give text or a counts file",
    "generator": "is not text or a generator; give the corpus, or use `sample` for a model",
}


def write_model(
    model: BackoffModel, path: PathLike, more: Mapping[str, Any], arrays: dict[str, Array]
) -> None:
    """Write a plain `.tally` file. A model that is built on one adds `more` header, and arrays."""
    header = model_header(model)
    if model.sequence_hashes is not None and has_short_hashes(model.sequence_hashes):
        header["version"] = COMPACT_VERSION  # An earlier release would match nothing to them.
    plain = _trie_arrays(model, {"log_probs": model.log_probs, "backoffs": model.backoffs})
    write(path, model.preparation, {**header, **more}, plain | arrays)


def write_counts(table: CountTable, path: PathLike) -> None:
    """Write a `.counts` file, which may replace only other counts."""
    kinds.check_target(path, "counts")
    counts = [table.counts_of(level) for level in range(table.order)]
    arrays = _trie_arrays(table, {"counts": counts, "suffixes": table.suffixes})
    write(path, table.preparation, {"kind": "counts", "order": table.trie.order}, arrays)


def read_plain(file: "File") -> BackoffModel:
    """Read the plain tables from a `.tally` file."""
    vocabulary, trie = file.ngrams()
    log_probs = file.levels("log_probs", np.float32, trie.sizes)
    backoffs = file.levels("backoffs", np.float32, trie.sizes[:-1])
    file.require_logs([*log_probs, *backoffs])
    file.require(log_probs[0][START] == -np.inf)
    return BackoffModel(
        file.preparation,
        vocabulary,
        trie,
        log_probs,
        backoffs,
        bool(file.header.get("open")),
        file.settings(),
        file.array("sequence_hashes", np.int64) if "sequence_hashes" in file.arrays else None,
    )


def read_counts(path: PathLike, resources: Resources) -> CountTable:
    """Read a `.counts` file."""
    file = File(path, "counts", resources.empty)
    vocabulary, trie = file.ngrams()
    sizes = trie.sizes
    counts = file.levels("counts", np.int64, sizes)
    suffixes = file.levels("suffixes", np.int32, sizes)
    file.require(all(map(within, suffixes, [1, *sizes])))
    file.require(all(level.min(initial=0) >= 0 for level in counts))
    file.require(all(level.sum(dtype=np.float64) <= MAX_COUNT for level in counts))
    hashes = file.array("sequence_hashes", np.int64)
    file.require(len(hashes) or not counts[0][END])
    return CountTable(file.preparation, vocabulary, trie, counts, suffixes, hashes)


def model_header(model: LanguageModel) -> dict[str, Any]:
    """Return what the header of every model's file says, apart from the preparation."""
    settings = dict(model.settings)
    return {"kind": "model", "order": model.order, "open": model.is_open, "settings": settings}


def _trie_arrays(
    source: BackoffModel | CountTable, levels: Mapping[str, Sequence[Array]]
) -> dict[str, Array]:
    trie = source.trie
    levels = {"tokens": trie.tokens, "children": trie.children, **levels}
    arrays = {f"{name}.{n}": array for name in levels for n, array in enumerate(levels[name], 1)}
    arrays["vocabulary.text"] = source.vocabulary.text
    arrays["vocabulary.offsets"] = source.vocabulary.offsets
    if source.sequence_hashes is not None:
        arrays["sequence_hashes"] = source.sequence_hashes
    return arrays


def write(
    path: PathLike, preparation: Preparation, header: Mapping[str, Any], arrays: dict[str, Array]
) -> None:
    """Write a header and arrays, having added the preparation to them."""
    if isinstance(preparation.tokenizer, str):
        arrays["tokenizer"] = np.frombuffer(preparation.tokenizer.encode(), np.uint8)
    elif preparation.tokenizer is not None:
        arrays["sentencepiece"] = np.frombuffer(preparation.tokenizer, np.uint8)
    shared = {"unit": preparation.unit, "lowercase": preparation.lowercase}
    # A release that would ignore any of these must refuse the file.
    if (later := preparation.later_options) or "sentencepiece" in arrays:
        shared |= {"version": 2, "preparation": later}
    header = {**shared, **header}
    if preparation.leading_space or (preparation.has_rules and not preparation.is_legacy):
        header["version"] = max(_RULES_VERSION, header.get("version", 0))
    if preparation.style:
        arrays["style"] = np.array(sorted(preparation.style.items()), np.int64).ravel()
    container.write(path, header, arrays)


class File:
    """What every kind of file holds, checked so that no kernel can read outside an array."""

    def __init__(self, path: PathLike, kind: str, empty: Allocate = np.empty) -> None:
        self.path = path
        self.header, self.arrays = container.read(path, empty)
        if self.header.get("kind") == "generator" != kind:
            raise DataError(f"{os.fspath(path)} is a generator, which only `generate` can use")
        if self.header.get("kind") != kind:
            raise DataError(f"{os.fspath(path)} {_WRONG_KIND[kind]}")
        self.order = self.header.get("order", 0)
        self.require(type(self.order) is int and 1 <= self.order <= MAX_ORDER)
        self.preparation = self._preparation()

    def ngrams(self) -> tuple[Vocabulary, Trie]:
        """Return the vocabulary and the trie of a file that is not compact."""
        vocabulary = self.vocabulary_of(
            self.array("vocabulary.text", np.uint8), self.array("vocabulary.offsets", np.int64)
        )
        trie = Trie(
            tuple(self.array(f"tokens.{n}", np.int32) for n in range(1, self.order + 1)),
            tuple(self.array(f"children.{n}", np.int32) for n in range(1, self.order)),
        )
        self.require_trie(trie, len(vocabulary), trie.sizes)
        return vocabulary, trie

    def require_trie(self, trie: Trie, types: int, contexts: Sequence[int]) -> None:
        """Refuse a trie whose tokens or offsets lead out of an array.

        `types` counts the ids, and contexts[n] the contexts of level n + 1.
        """
        self.require(np.array_equal(trie.tokens[0], np.arange(types, dtype=np.int32)))
        self.require(all(container.each_array(lambda ids: within(ids, types), trie.tokens)))
        self.require(all(map(is_offsets, trie.children, contexts, trie.sizes[1:])))

    def settings(self) -> dict[str, Any]:
        """Return a model's settings."""
        settings: dict[str, Any] = self.header.get("settings", {})
        self.require(isinstance(settings, dict) and isinstance(settings.get("smoothing"), str))
        self.require(isinstance(settings.get("alpha", 0), int | float))
        return settings

    def require_logs(self, tables: Sequence[Array]) -> None:
        """Refuse logarithms that no model can have, in some of the file's arrays."""
        if not all(container.each_array(lambda logs: logs.max(initial=0) <= _LARGEST_LOG, tables)):
            raise DataError(
                f"{os.fspath(self.path)} holds a probability or a weight that is not a finite "
                "number, or is far too large; make it again"
            )

    def require(self, condition: object) -> None:
        """Refuse the file as damaged unless a condition holds."""
        if not condition:
            raise container.damaged(self.path)

    def array(self, name: str, dtype: type) -> Array:
        """Return an array that the file must hold."""
        self.require(name in self.arrays and self.arrays[name].dtype == dtype)
        return self.arrays[name]

    def levels(self, name: str, dtype: type, sizes: list[int]) -> tuple[Array, ...]:
        """Return an array for each level, of the sizes given."""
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
            unit, lowercase = self.header.get("unit", ""), bool(self.header.get("lowercase"))
            options = dict(self.header.get("preparation", {}))
            preparation = Preparation(unit, lowercase, tokenizer).with_options(options)
            style = self.array("style", np.int64).tolist() if "style" in self.arrays else []
            return replace(
                preparation,
                is_legacy=preparation.has_rules and self.header["version"] < _RULES_VERSION,
                style=Counter(dict(zip(style[::2], style[1::2], strict=True))),
            )
        except (UsageError, TypeError, ValueError) as error:
            raise container.damaged(self.path) from error

    def vocabulary_of(self, text: U8, offsets: I64) -> Vocabulary:
        """Check that some arrays make a vocabulary, and return it."""
        self.require(np.array_equal(offsets[: len(SPECIAL_OFFSETS)], SPECIAL_OFFSETS))
        self.require(is_offsets(offsets, len(offsets) - 1, len(text)))
        self.require(np.diff(offsets).max() <= MAX_VOCABULARY)
        return StoredVocabulary(text, offsets)
