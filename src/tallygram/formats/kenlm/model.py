"""A KenLM binary as a model."""

import functools
from typing import Any

import numpy as np

from tallygram.backoff.children import LANES
from tallygram.backoff.model import (
    BackoffModel,
    LineKernel,
    LineScorer,
    StorageModel,
    no_line_scorer,
)
from tallygram.backoff.rule import Storage, score_sequence
from tallygram.counts.table import Trie, ngram_ids
from tallygram.formats.arpa.escaping import vocabulary_of_written
from tallygram.formats.arpa.section import Section, Tables
from tallygram.formats.kenlm.file import BinaryFile, id_of
from tallygram.formats.kenlm.probing import read_probing
from tallygram.formats.kenlm.trie import KenlmTrieStorage, find_child_ranges, read_trie, read_word
from tallygram.formats.kenlm.words import HashedVocabulary, find_words
from tallygram.runtime import progress
from tallygram.runtime.arrays import F32, I32, I64, Out, is_offsets, spans, within
from tallygram.runtime.errors import DataError
from tallygram.runtime.files import require_unchanged
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.text.lexicon import split_short_line
from tallygram.text.preparation import Preparation
from tallygram.text.spans import START

_FIRST_WORD = b"<unk>\0"


class KenlmModel(StorageModel):
    """Scores a binary in place. A large one pickles as its path, and so is never copied."""

    vocabulary: HashedVocabulary
    is_open = True  # KenLM gives `<unk>` the log10 probability -100 if the ARPA file had none.
    sequence_hashes = None

    def __init__(self, file: BinaryFile, preparation: Preparation) -> None:
        self._file, self.preparation, self.stored = file, preparation, file.data
        self.vocabulary = HashedVocabulary(file, preparation)
        self.sizes = [len(self.vocabulary), *file.counts[1:]]
        read_storage = read_trie if file.is_trie else read_probing
        self.storage = read_storage(file, self.vocabulary.numbering)
        rest = file.data[file.position :]
        if file.has_words:
            file.require(rest[: len(_FIRST_WORD)].tobytes() == _FIRST_WORD and rest[-1] == 0)
        self.settings = {"smoothing": "imported", "format": f"KenLM {file.kind}"}
        self.why_no_tables = (
            f"{file.name} is a KenLM probing file, which keeps only a hash of each n-gram; use its "
            "ARPA file, or a binary made with `build_binary trie`"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return KenlmModel, (self._file, self.preparation)

    @property
    def start_log_prob(self) -> float:
        """The log probability stored for the 1-gram `<s>`, which our own scoring never uses."""
        return _read_unigram(self.storage, START)

    def line_scorer(self) -> LineScorer:
        """Return a quick function for one line, unless some tokens must be found by escapes."""
        return no_line_scorer if self.vocabulary.escaped else super().line_scorer()

    def plain_tables(self, purpose: str) -> BackoffModel:
        """Unpack a trie, once. A probing file is refused."""
        return self._unpacked or super().plain_tables(purpose)

    def _line_kernel(self) -> tuple[LineKernel, I64]:
        return _score_line, self.vocabulary.addresses

    @functools.cached_property
    def _unpacked(self) -> BackoffModel | None:
        storage = self.storage
        return _unpack(self, self._file, storage) if isinstance(storage, KenlmTrieStorage) else None


@kernel
def _score_line(
    storage: Storage, words: I64, line: bytes, mode: int, start: bool, end: bool, rows: Out[I64]
) -> float:
    starts, lengths, ids = local(LANES, np.int32), local(LANES, np.int32), local(LANES, np.int32)
    size = split_short_line(line, mode, starts, lengths)
    find_words(words, line, starts, lengths, ids[:size])
    return score_sequence(storage, ids[:size], start, end, rows)


@kernel
def _read_unigram(storage: Storage, token: int) -> float:
    return storage.read_log_prob(0, token)


def _unpack(model: KenlmModel, file: BinaryFile, storage: KenlmTrieStorage) -> BackoffModel:
    """List every n-gram, and sort each order by context. Unlike scoring, this notices damage."""
    written = model.vocabulary.written
    file.require(np.diff(written.offsets).all())
    vocabulary, ids = vocabulary_of_written(written, model.preparation, file.name, has_unk=True)
    file.require(len(vocabulary) == len(ids))
    backwards, tables = _backwards(model, file, storage, ids), Tables(Resources())
    with progress.task("Unpacking", sum(model.sizes)) as advance:
        for level, size in enumerate(model.sizes):
            section = Section(tables, size)
            for part in spans(size):
                ngrams = ngram_ids(backwards, level, part)[::-1] if level else ids[None, part]
                log_probs, backoffs = np.empty((2, part.stop - part.start), np.float32)
                _read_weights(storage, level, part.start, log_probs, backoffs)
                log_probs[ngrams[-1] == START] = -np.inf
                section.add(section.place(ngrams, log_probs, backoffs, np.zeros_like(ngrams[0])))
            section.finish()
            if tables.trie.sizes != model.sizes[: level + 1]:
                raise DataError(f"{file.name} is damaged or repeats an n-gram; use its ARPA file")
            advance(size)
    require_unchanged(file.data)
    return tables.model(model.preparation, vocabulary, is_open=True)


def _backwards(model: KenlmModel, file: BinaryFile, storage: KenlmTrieStorage, ids: I32) -> Trie:
    """Return the n-grams in the file's order, last word first. ids[token] renumbers a token."""
    tokens, children = [], []
    for level, size in enumerate([model.vocabulary.words, *file.counts[1:]]):
        found = np.empty(size, np.int32)
        _read_tokens(storage.addresses, level, found)
        file.require(within(found, len(ids)))
        tokens.append(ids[found])
        if level + 1 < len(file.counts):
            offsets = np.zeros(size + 1, np.int32)
            _read_child_stops(storage.addresses, level, offsets[1:])
            file.require(is_offsets(offsets, size, file.counts[level + 1]))
            children.append(offsets)
    return Trie(tuple(tokens), tuple(children))


@kernel
def _read_tokens(addresses: I64, level: int, tokens: Out[I32]) -> None:
    for record in range(len(tokens)):
        tokens[record] = id_of(addresses, read_word(addresses, level, record) if level else record)


@kernel
def _read_child_stops(addresses: I64, level: int, stops: Out[I32]) -> None:
    record, first, stop = local(1, np.int64), local(1, np.int64), local(1, np.int64)
    for i in range(len(stops)):
        record[0] = i
        find_child_ranges(addresses, level, record, first, stop)
        stops[i] = stop[0]


@kernel
def _read_weights(
    storage: Storage, level: int, first: int, log_probs: Out[F32], backoffs: Out[F32]
) -> None:
    for i in range(len(log_probs)):
        log_probs[i] = storage.read_log_prob(level, first + i)
        backoffs[i] = storage.read_backoff(level, first + i)
