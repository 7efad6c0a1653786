"""Find words by their hashes, in the file's own table, so that opening a model builds none."""

import functools
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from tallygram.formats.arpa.escaping import with_escapes
from tallygram.formats.kenlm.file import (
    FILE,
    LOW_32,
    MOST_PROBES,
    SHAPE,
    BinaryFile,
    bucket_of,
    id_of,
    numbering,
    probe,
)
from tallygram.runtime.arrays import I32, I64, U8, Array, Out, offsets_of
from tallygram.runtime.errors import UsageError
from tallygram.runtime.intrinsics import addresses_of, array_at, eight_bytes, local, prefetch
from tallygram.runtime.kernels import direct, inline, kernel
from tallygram.text.lexicon import SPECIAL_OFFSETS, SPECIAL_TEXT
from tallygram.text.preparation import Preparation
from tallygram.text.spans import UNKNOWN, Spans, head
from tallygram.text.subwords import subwords
from tallygram.text.vocabulary import SPECIALS, Vocabulary, collect, spans_of

_MURMUR, _MURMUR_SHIFT = np.uint64(0xC6A4A7935BD1E995), np.uint64(47)
_ENTRY = 12  # Bytes in a bucket: a hash, and the word's number.
_TOGETHER = 64  # Words whose reads from memory overlap.
_SPACES = "\t\v\f\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
_OFTEN_ESCAPED = "\0", *_SPACES, *map(chr, range(0x2000, 0x200B)), "<s>", "</s>", "<UNK>"


class HashedVocabulary(Vocabulary):
    """A binary's words, in the file's order. Their text is read only if something asks for it."""

    def __init__(self, file: BinaryFile, preparation: Preparation) -> None:
        """Step over the table, which is sorted in a trie and hashed in a probing file."""
        if file.is_trie:
            (size,) = file.read("<Q")
            start, words = file.take(8 * file.counts[0]), size + 1
        else:
            version, words = file.read("<2I")
            file.require_version("vocabulary", version, 0)
            size = file.buckets(file.counts[0])
            start = file.take(_ENTRY * size)
        file.require(1 <= words <= file.counts[0] + 1)
        self._file, self.words, self._preparation = file, words, preparation
        self.has_text = bool(file.has_words)
        table = np.array([start, size, words, file.is_trie], np.int64)
        unnumbered = addresses_of([file.data, numbering(0, 0), table])
        used = _copies_used(file, start, size, words)
        boundaries = used[_ids(unnumbered, spans_of(["<s>", "</s>"])) - UNKNOWN]
        file.require(boundaries[0] != boundaries[1])
        self.numbering = numbering(*boundaries.tolist())
        self._is_ordinary = used == np.arange(words)
        has_repeats = not self._is_ordinary.all()
        self._is_ordinary[[0, *boundaries]] = False
        self._size = SPECIALS + int(np.count_nonzero(self._is_ordinary))
        if has_repeats:
            numbers, ids = np.r_[boundaries, 0, np.flatnonzero(self._is_ordinary)], used.copy()
            ids[numbers], ids[0] = np.arange(self._size), UNKNOWN
            self.numbering = np.r_[self.numbering, numbers, ids[used[::-1]]]
        self.addresses = addresses_of([file.data, self.numbering, table])

    @functools.cached_property
    def escaped(self) -> dict[str, int]:
        """The ids of the tokens that the file holds as escapes, if it came from our ARPA file."""
        tokens, tokenizer = [*_OFTEN_ESCAPED], self._preparation.tokenizer
        if tokenizer is not None:  # A subword may have white space anywhere in it.
            tokens += subwords(tokenizer).tokens
        unit = self._preparation.unit
        escapes = {token: text for token in tokens if (text := with_escapes(token, unit)) != token}
        found = zip(escapes, _ids(self.addresses, spans_of([*escapes.values()])), strict=True)
        return {token: int(number) for token, number in found if number != UNKNOWN}

    def __len__(self) -> int:
        return self._size

    @property
    def text(self) -> U8:
        """The bytes of every token in turn."""
        return self._listed.text

    @property
    def offsets(self) -> I64:
        """Where each token starts."""
        return self._listed.offsets

    def find(self, spans: Spans) -> I32:
        """Return each token's id, or UNKNOWN."""
        ids = _ids(self.addresses, spans)
        if self.escaped:
            tokens, numbers = self._escaped_table
            found = tokens.find(spans)
            ids[found > UNKNOWN] = numbers[found[found > UNKNOWN]]
        return ids

    @functools.cached_property
    def find_one(self) -> Callable[[bytes], int]:
        """A quick function from one token's bytes to its id, or UNKNOWN."""
        find, addresses = direct(_find_one), self.addresses
        escaped = {token.encode(): number for token, number in self.escaped.items()}
        return lambda token: escaped.get(token) or find(addresses, token)

    def build_index(self) -> None:
        """Do nothing, as the file holds its own table."""

    @functools.cached_property
    def _escaped_table(self) -> tuple[Vocabulary, I32]:
        """The escaped tokens as a vocabulary of their own, and each one's id in the file."""
        tokens, ids = collect(spans_of([*self.escaped]))
        numbers = np.zeros(len(tokens), np.int32)
        numbers[ids] = list(self.escaped.values())
        return tokens, numbers

    @functools.cached_property
    def _listed(self) -> Vocabulary:
        """The words, with each escaped one as the token that it stands for."""
        written = self.written
        if not self.escaped:
            return written
        text = written.text.tobytes()
        words = [text[start:stop] for start, stop in pairwise(written.offsets.tolist())]
        for token, number in self.escaped.items():
            words[number] = token.encode()
        offsets = offsets_of(np.fromiter(map(len, words), np.int64))
        return Vocabulary(np.frombuffer(b"".join(words), np.uint8), offsets)

    @functools.cached_property
    def written(self) -> Vocabulary:
        """The words as they are spelled at the end of the file, each closed by a zero byte."""
        file = self._file
        if not file.has_words:
            raise UsageError(
                f"{file.name} was built with `build_binary -v`, which leaves out the words, so it "
                "can score text but cannot name its tokens; use its ARPA file, or build it again"
            )
        stored = file.data[file.position :]
        lengths = np.diff(np.flatnonzero(stored == 0), prepend=-1)
        file.require(len(lengths) == self.words and stored[-1] == 0)
        text = stored[np.repeat(self._is_ordinary, lengths) & (stored != 0)]
        offsets = offsets_of(np.r_[np.diff(SPECIAL_OFFSETS), lengths[self._is_ordinary] - 1])
        return Vocabulary(np.concatenate([SPECIAL_TEXT, text]), offsets)


def _copies_used(file: BinaryFile, start: int, size: int, words: int) -> I64:
    """Give each word's number that of the copy that KenLM finds, if the word is listed twice.

    Only that copy has longer n-grams. In a probing file it is the first.
    """
    hashes, used = np.zeros(words, np.uint64), np.arange(words)
    if file.is_trie:
        hashes[1:] = np.frombuffer(file.data, np.uint64, size, start)
    else:
        buckets = np.frombuffer(file.data, [("hash", "u8"), ("word", "u4")], size, start)
        hashes.put(buckets["word"], buckets["hash"], mode="clip")
    ordered, firsts = np.sort(hashes), dict[int, int]()
    file.require(not file.is_trie or np.array_equal(ordered, hashes))
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    for word in np.flatnonzero(np.isin(hashes, repeated)).tolist():
        hashed = int(hashes[word])
        used[word] = _search(hashes, hashed) if file.is_trie else firsts.setdefault(hashed, word)
    return used


def _search(hashes: Array, wanted: int) -> int:
    """Find one of the sorted hashes by the very steps that KenLM takes, in 32-bit floats."""
    before, after, least, most = 0, len(hashes), 0, (1 << 64) - 1
    while width := after - before - 1:
        gap, span, scale = np.array([wanted - least, most - least, width], np.uint64).astype("f4")
        place = before + 1 + min(int(gap / span * scale), width - 1)
        if (held := int(hashes[place])) == wanted:
            return place
        if held < wanted:
            before, least = place, held
        else:
            after, most = place, held
    return 0


def _ids(addresses: I64, spans: Spans) -> I32:
    """Return each token's id. In text, `<s>` and `</s>` are ordinary words, and so unknown."""
    ids = np.empty(len(spans.starts), np.int32)
    _find_all(addresses, spans.data, spans.starts, spans.lengths, ids)
    return ids


@inline
def _murmur(data: Any, start: int, length: int) -> int:
    """Return MurmurHash64A of data[start:][:length], with the seed 0."""
    state = np.uint64(length) * _MURMUR
    while length >= 8:
        word = np.uint64(eight_bytes(data, start)) * _MURMUR
        state = (state ^ (word ^ word >> _MURMUR_SHIFT) * _MURMUR) * _MURMUR
        start, length = start + 8, length - 8
    if length > 0:
        state = (state ^ np.uint64(head(data, start, length))) * _MURMUR
    state = (state ^ state >> _MURMUR_SHIFT) * _MURMUR
    return np.int64(state ^ state >> _MURMUR_SHIFT)  # type: ignore[return-value]


@inline
def _top(hashed: int) -> int:
    """Return the high 32 bits of a hash."""
    return hashed >> 32 & LOW_32


@inline
def _scan(data: U8, start: int, size: int, place: int, hashed: int) -> int:
    """Walk from a place in the sorted hashes to `hashed`. Return its place, or -1."""
    wanted, held = np.uint64(hashed), np.uint64(eight_bytes(data, start + 8 * place))
    step = 1 if held < wanted else -1
    for _ in range(MOST_PROBES):
        if held == wanted:
            return place
        place += step
        if not 0 <= place < size or (held < wanted) != (step == 1):
            break
        held = np.uint64(eight_bytes(data, start + 8 * place))
    return -1


@inline
def find_words(addresses: I64, text: Any, starts: I32, lengths: I32, ids: I32) -> None:
    """Fill `ids` with the ids of some tokens, which are given as in a Spans."""
    data, table = array_at(addresses, FILE, np.uint8), array_at(addresses, SHAPE, np.int64)
    start, size, words, is_sorted = table[0], table[1], table[2], table[3]
    hashes, places = local(_TOGETHER, np.int64), local(_TOGETHER, np.int64)
    for first in range(0, len(ids), _TOGETHER):
        count = min(_TOGETHER, len(ids) - first)
        for i in range(count):
            hashes[i] = _murmur(text, starts[first + i], lengths[first + i])
            places[i] = _top(hashes[i]) * size >> 32 if is_sorted else bucket_of(hashes[i], size)
            prefetch(data, start + (8 if is_sorted else _ENTRY) * places[i])
        # Hashes are spread evenly, so the gap between two tells how many places apart they lie.
        for _ in range(3 * is_sorted):
            for i in range(count):
                gap = _top(hashes[i]) - _top(eight_bytes(data, start + 8 * places[i]))
                places[i] = max(min(places[i] + (gap * size + (1 << 31) >> 32), size - 1), 0)
                prefetch(data, start + 8 * places[i])
        for i in range(count):
            if is_sorted:
                word = _scan(data, start, size, places[i], hashes[i]) + 1
            else:
                bucket = probe(data, start, _ENTRY, size, places[i], hashes[i])
                word = eight_bytes(data, start + _ENTRY * bucket + 8) & LOW_32 if bucket >= 0 else 0
            token = id_of(addresses, word) if word < words else UNKNOWN
            length = lengths[first + i]
            ids[first + i] = ~length if length < 0 else max(token, UNKNOWN)


@kernel
def _find_all(addresses: I64, text: U8, starts: I32, lengths: I32, ids: Out[I32]) -> None:
    find_words(addresses, text, starts, lengths, ids)


@kernel
def _find_one(addresses: I64, token: bytes) -> int:
    starts, lengths, ids = local(1, np.int32), local(1, np.int32), local(1, np.int32)
    starts[0], lengths[0] = 0, len(token)
    find_words(addresses, token, starts, lengths, ids)
    return ids[0]  # type: ignore[no-any-return]
