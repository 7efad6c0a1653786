"""Turn KenLM's trie, which runs from an n-gram's last word, into the plain tables."""

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.backoff.storage import Storage
from tallygram.counts.trie import Trie, ngram_ids
from tallygram.formats.arpa.escaping import vocabulary_of_written
from tallygram.formats.arpa.tables import Tables, parent_keys
from tallygram.formats.kenlm.file import BinaryFile
from tallygram.formats.kenlm.model import KenlmModel
from tallygram.formats.kenlm.trie import KenlmTrieStorage, find_rows, read_word
from tallygram.formats.kenlm.values import id_of
from tallygram.formats.mapped import require_unchanged
from tallygram.runtime import progress
from tallygram.runtime.arrays import F32, I32, I64, Out, is_offsets, offsets_of, spans, within
from tallygram.runtime.errors import DataError
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.text.spans import START


def unpack(model: KenlmModel, file: BinaryFile, storage: KenlmTrieStorage) -> BackoffModel:
    """List every n-gram, and sort each order by context. Unlike scoring, this notices damage."""
    written = model.vocabulary.written
    file.require(np.diff(written.offsets).all())
    vocabulary, ids = vocabulary_of_written(written, model.preparation, file.name, has_unk=True)
    file.require(len(vocabulary) == len(ids))
    backwards, tables = _backwards(model, file, storage, ids), Tables(Resources())
    with progress.task("Unpacking", sum(model.sizes)) as advance:
        for level, size in enumerate(model.sizes):
            keys = np.empty(size, np.int64) if level else ids.astype(np.int64)
            for part in spans(size) if level else ():
                ngrams = np.ascontiguousarray(ngram_ids(backwards, level, part)[::-1])
                keys[part] = parent_keys(tables.find(ngrams[:-1]), ngrams[-1])
            nodes = np.argsort(keys)
            keys = keys[nodes]
            if (keys[:1] < 0).any() or (keys[1:] == keys[:-1]).any():
                raise DataError(f"{file.name} is damaged or repeats an n-gram; use its ARPA file")
            rows = np.bincount(keys >> 32, minlength=model.sizes[level - 1] if level else 1)
            tokens = keys.astype(np.int32)
            log_probs, backoffs = np.empty(size, np.float32), np.empty(size, np.float32)
            _read_weights(storage, level, nodes, log_probs, backoffs)
            log_probs[tokens == START] = -np.inf
            tables.children.append(offsets_of(rows).astype(np.int32))
            tables.tokens.append(tokens)
            tables.log_probs.append(log_probs)
            tables.backoffs.append(backoffs)
            advance(size)
    require_unchanged(file.data)
    weights = tuple(tables.log_probs), tuple(tables.backoffs[:-1])
    settings = {"smoothing": "imported"}
    return BackoffModel(model.preparation, vocabulary, tables.trie, *weights, True, settings, None)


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
            for part in spans(size):
                records = np.arange(part.start, part.stop)
                firsts, stops = np.empty_like(records), np.empty_like(records)
                _find_rows(storage.addresses, level, records, firsts, stops)
                offsets[1:][part] = stops
            file.require(is_offsets(offsets, size, file.counts[level + 1]))
            children.append(offsets)
    return Trie(tuple(tokens), tuple(children))


@kernel
def _read_tokens(addresses: I64, level: int, tokens: Out[I32]) -> None:
    for record in range(len(tokens)):
        tokens[record] = id_of(addresses, read_word(addresses, level, record) if level else record)


@kernel
def _find_rows(addresses: I64, level: int, records: I64, firsts: Out[I64], stops: Out[I64]) -> None:
    find_rows(addresses, level, records, firsts, stops)


@kernel
def _read_weights(
    storage: Storage, level: int, nodes: I64, log_probs: Out[F32], backoffs: Out[F32]
) -> None:
    for i in range(len(nodes)):
        log_probs[i] = storage.read_log_prob(level, nodes[i])
        backoffs[i] = storage.read_backoff(level, nodes[i])
