"""A KenLM binary as a model."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from tallygram.backoff.protocol import LineScorer, no_line_scorer
from tallygram.backoff.rule import LineKernel, StorageModel, score_sequence
from tallygram.backoff.search import LANES
from tallygram.backoff.storage import Storage
from tallygram.formats.kenlm.file import BinaryFile
from tallygram.formats.kenlm.probing import read_probing
from tallygram.formats.kenlm.trie import KenlmTrieStorage, read_trie
from tallygram.formats.kenlm.words import HashedVocabulary, find_words
from tallygram.runtime.arrays import I64
from tallygram.runtime.intrinsics import local
from tallygram.runtime.kernels import kernel
from tallygram.text.lexicon import split_short_line
from tallygram.text.preparation import Preparation
from tallygram.text.spans import START

if TYPE_CHECKING:
    from tallygram.backoff.model import BackoffModel

_FIRST_WORD = b"<unk>\0"


class KenlmModel(StorageModel):
    """Scores a binary in place. A large one pickles as its path, and so is never copied."""

    vocabulary: HashedVocabulary
    is_open = True  # KenLM gives `<unk>` the log10 probability -100 if the ARPA file had none.
    sequence_hashes = None

    def __init__(self, file: BinaryFile, preparation: Preparation) -> None:
        self._file, self.preparation, self.stored = file, preparation, file.data
        self.vocabulary = HashedVocabulary(file, preparation)
        self._storage = (read_trie if file.is_trie else read_probing)(
            file, self.vocabulary.numbering
        )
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
    def storage(self) -> Storage:
        """The n-grams."""
        return self._storage

    @property
    def sizes(self) -> list[int]:
        """The number of n-grams of each order."""
        return [len(self.vocabulary), *self._file.counts[1:]]

    @property
    def start_log_prob(self) -> float:
        """The log probability stored for the 1-gram `<s>`, which our own scoring never uses."""
        return _read_unigram(self._storage, START)

    def line_scorer(self) -> LineScorer:
        """Return a quick function for one line, unless some tokens must be found by escapes."""
        return no_line_scorer if self.vocabulary.escaped else super().line_scorer()

    def plain_tables(self, purpose: str) -> "BackoffModel":
        """Unpack a trie, once. A probing file is refused."""
        return self._unpacked or super().plain_tables(purpose)

    def _line_kernel(self) -> tuple[LineKernel, I64]:
        return _score_line, self.vocabulary.addresses

    @functools.cached_property
    def _unpacked(self) -> "BackoffModel | None":
        from tallygram.formats.kenlm.unpacking import unpack

        storage = self._storage
        return unpack(self, self._file, storage) if isinstance(storage, KenlmTrieStorage) else None


@kernel
def _score_line(
    storage: Storage, words: I64, line: bytes, mode: int, start: bool, end: bool
) -> float:
    starts, lengths, ids = local(LANES, np.int32), local(LANES, np.int32), local(LANES, np.int32)
    size = split_short_line(line, mode, starts, lengths)
    find_words(words, line, starts, lengths, ids[:size])
    return score_sequence(storage, ids[:size], start, end)


@kernel
def _read_unigram(storage: Storage, token: int) -> float:
    return storage.read_log_prob(0, token)
