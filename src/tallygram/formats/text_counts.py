"""Counts as text, in the form that SRILM's `ngram-count -write` uses.

A row is an n-gram's tokens with spaces between, a tab, and its count: `<s> the cat\t12`. Tokens are
escaped as in ARPA. `reading` parses the rows, `building` makes a table of them and checks that none
is missing, and `writing` goes the other way.
"""

import functools
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tallygram.backoff.children import MISSING
from tallygram.counts.levels import sorted_distinct
from tallygram.counts.table import UNLISTED_SEQUENCES, CountTable, Trie, ids_at, ngram_ids
from tallygram.formats.arpa.escaping import tokens_to_write, vocabulary_of_written
from tallygram.formats.arpa.section import find_ngrams, find_offsets, parent_keys, with_room
from tallygram.formats.arpa.writing import preparing_flags, put_tokens, tokens_and_room, write_level
from tallygram.formats.kinds import check_target
from tallygram.records.bad_rows import RowError
from tallygram.records.batches import BYTE_ORDER_MARK, line_feeds
from tallygram.records.decoding import TextFile
from tallygram.records.fields import parse_weight
from tallygram.runtime import progress
from tallygram.runtime.arrays import I32, I64, U8, Array, Out, spans
from tallygram.runtime.decimals import put_whole
from tallygram.runtime.errors import OPTION, DataError, inform
from tallygram.runtime.files import PathLike, require_unchanged
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import MAX_ORDER, check_count, check_ngrams, shown
from tallygram.runtime.outputs import writing
from tallygram.runtime.resources import Resources
from tallygram.text.lexicon import Lexicon
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN, Spans
from tallygram.text.vocabulary import SPECIALS, Vocabulary, collect, spans_of, union

_TAB, _NEWLINE, _SPACE = b"\t\n "
_REMEDY = "a row of counts is the tokens with spaces between, a tab, and a whole number"
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"\t\n]|"")*)"(?=[\t\n])')


class TextCounts(NamedTuple):
    """The rows of a file, by the length of their n-grams."""

    name: str
    written: Vocabulary
    """The tokens as the file spells them. Here `<s>` and `</s>` are ordinary ones."""
    renaming: I32
    """The id in `written` of each token of the rows."""
    by_order: list[Array]
    """Each row of by_order[n] has n + 1 `tokens` and a `count`."""
    resources: Resources

    @property
    def unit(self) -> str:
        """`char` if every token is a single character, and otherwise `word`."""
        labels = map(str, map(self.written.label, range(SPECIALS, len(self.written))))
        ordinary = (label for label in labels if label not in ("<s>", "</s>"))
        is_character = (len(x) == 1 or (len(x), x[:3]) == (8, "<U+") for x in ordinary)
        return "char" if all(is_character) else "word"


def read_text_counts(file: TextFile, resources: Resources) -> TextCounts:
    """Read a file. Blank lines and rows that count 0 are passed over."""
    lexicon, done = Lexicon(), 0
    by_order = [
        np.empty(0, [("tokens", "i4", (n + 1,)), ("count", "i8")]) for n in range(MAX_ORDER)
    ]
    sizes = [0] * MAX_ORDER
    with progress.task("Reading counts", file.size) as advance:
        for chunk in file.chunks(advance):
            text = line_feeds(chunk).replace(f"\n{BYTE_ORDER_MARK}", "\n")
            text = _unquoted(text.removeprefix(BYTE_ORDER_MARK).removesuffix("\n") + "\n")
            fields = _fields(np.frombuffer(text.encode(), np.uint8))
            lines = np.flatnonzero(np.diff(fields.lines))
            firsts, lasts = fields.lines[lines], fields.lines[lines + 1] - 1
            counts, orders = _numbers(_chosen(fields, lasts)), lasts - firsts
            for row in np.flatnonzero((counts < 0) | (orders < 1) | (orders > MAX_ORDER))[:1]:
                line = int(lines[row])
                found = shown(text.split("\n")[line])
                raise DataError(f"{file.place(done + line + 1)}: {_REMEDY}, not {found}")
            for order in np.flatnonzero(np.bincount(orders[counts > 0])).tolist():
                rows = (orders == order) & (counts > 0)
                tokens = _chosen(fields, (firsts[rows] + np.arange(order)[:, None]).ravel())
                start, stop = sizes[order - 1], sizes[order - 1] + int(rows.sum())
                kept = with_room(by_order[order - 1], start, stop, resources)
                kept["tokens"][start:stop] = lexicon.add(tokens).reshape(order, -1).T
                kept["count"][start:stop] = counts[rows]
                by_order[order - 1], sizes[order - 1] = kept, stop
            done += len(fields.lines) - 1
    if not any(sizes):
        raise DataError(f"{file.name} holds no counts; {_REMEDY}")
    written, (renaming,) = union([lexicon])
    by_order = [by_order[n][:size] for n, size in enumerate(sizes) if any(sizes[n:])]
    return TextCounts(file.name, written, renaming, by_order, resources)


def _unquoted(text: str) -> str:
    """Undo a spreadsheet's quoting. If any mark is outside a quoted cell, all are just text."""
    first = text.find('"')
    if first < 0 or text[first - 1] not in "\t\n" or '"' in _QUOTED_CELL.sub("", text):
        return text
    return _QUOTED_CELL.sub(lambda cell: cell[1].replace('""', '"'), text)


def _fields(data: U8) -> Spans:
    """Find what lies between spaces and tabs. Other white space may be part of a token."""
    is_gap = (data == _SPACE) | (data == _TAB) | (data == _NEWLINE)
    edges = np.flatnonzero(np.diff(is_gap, prepend=True)).astype(np.int32)
    starts, stops = edges[::2], edges[1::2]
    lines = np.r_[0, starts.searchsorted(np.flatnonzero(data == _NEWLINE).astype(np.int32))]
    return Spans(data, starts, stops - starts, lines.astype(np.int32))


def _chosen(fields: Spans, which: Array) -> Spans:
    return fields._replace(starts=fields.starts[which], lengths=fields.lengths[which])


def _numbers(fields: Spans) -> I64:
    """Parse counts, with -1 for anything else. Few of them differ, and each is parsed once."""

    def parse(text: object) -> int:
        try:
            return int(parse_weight(str(text)))
        except RowError:
            return -1

    distinct, ids = collect(fields)
    return np.array(list(map(parse, distinct.labels)), np.int64)[ids]


# Make a table from rows of counts, and refuse one with gaps.
#
# In whole counts, `the` occurs as often as all of `the x` together, and as all of `x the`.
# Smoothing relies on that, and above all on the rare n-grams, which are the first to be cut from a
# file.


_COUNT_AGAIN = "count the text again, keeping every n-gram of every order"


def table_of(rows: TextCounts, preparation: Preparation) -> CountTable:
    """Return the counts. The rows of one n-gram are added up, as in files that were joined.

    The rows are used up, to make room for the table.
    """
    vocabulary, renaming = _vocabulary(rows, preparation)
    for order, some in enumerate(rows.by_order, 1):
        check_count(some["count"].sum(dtype=np.float64))
        if not len(some):
            raise DataError(
                f"{rows.name} holds {len(rows.by_order)}-grams but no {order}-grams; {_COUNT_AGAIN}"
            )
    unigrams = np.zeros(len(vocabulary), np.int64)
    np.add.at(unigrams, renaming[rows.by_order[0]["tokens"][:, 0]], rows.by_order[0]["count"])
    if not unigrams[END]:
        raise DataError(
            f"{rows.name} has no row for </s>, so no sequence in it ends; {_COUNT_AGAIN}. For a "
            f"list of words with their frequencies, use {OPTION.field(1)} {OPTION.weight_field(2)}"
        )
    unigrams[START] = unigrams[END]
    builder = _Builder(rows.name, vocabulary, unigrams, rows.resources)
    while len(rows.by_order) > 1:
        builder.add_level(rows.by_order.pop(1), renaming)
    unigrams[START] = 0
    levels = tuple(builder.counts), tuple(builder.suffixes)
    return CountTable(preparation, vocabulary, builder.trie, *levels, UNLISTED_SEQUENCES)


def _vocabulary(rows: TextCounts, preparation: Preparation) -> tuple[Vocabulary, I32]:
    """Return the vocabulary, and the id in it of each token of the rows."""
    has_unk = UNKNOWN in rows.by_order[0]["tokens"]
    vocabulary, ids = vocabulary_of_written(rows.written, preparation, rows.name, has_unk=has_unk)
    if preparation.lowercase and preparation.unit != "subword":
        lowered = [str(label).lower() for label in vocabulary.labels[SPECIALS:]]
        vocabulary, lowered_ids = collect(spans_of(lowered))
        ids = np.r_[np.arange(SPECIALS, dtype=np.int32), lowered_ids][ids]
    return vocabulary, ids[rows.renaming]


class _Builder:
    """The levels so far."""

    def __init__(
        self, name: str, vocabulary: Vocabulary, unigrams: I64, resources: Resources
    ) -> None:
        self._name, self._vocabulary, self._resources = name, vocabulary, resources
        self.trie = Trie((np.arange(len(vocabulary), dtype=np.int32),), ())
        self.counts, self.suffixes = [unigrams], [np.zeros(len(vocabulary), np.int32)]

    def add_level(self, rows: Array, renaming: I32) -> None:
        """Add the n-grams that are one token longer, and check them against the level below."""
        below, level, resources = self.counts[-1], self.trie.order, self._resources
        keys, row_suffixes = (
            resources.empty(len(rows), np.int64),
            resources.empty(len(rows), np.int32),
        )
        for part in spans(len(rows)):
            ngrams = renaming.take(rows["tokens"][part].T)
            keys[part] = parent_keys(self._nodes(ngrams[:-1]), ngrams[-1])
            row_suffixes[part] = self._nodes(ngrams[1:])
            for row in np.flatnonzero((ngrams[-2] == END) | (ngrams[-1] == START))[:1]:
                raise DataError(
                    f"{self._name}: {self._shown(ngrams[:, row])} has a boundary inside it; "
                    "count each sequence apart, with one <s> before it and one </s> after it"
                )
        distinct = sorted_distinct([keys], resources)
        check_ngrams(len(distinct), level + 1)
        tokens, suffixes = (resources.empty(len(distinct), np.int32) for _ in range(2))
        counts, begun, ended = (resources.zeros(len(n), np.int64) for n in (distinct, below, below))
        for part in spans(len(rows)):
            nodes, given = np.arange(part.start, part.stop), rows["count"][part].copy()
            if not np.array_equal(distinct[part], keys[part]):  # Our own files need no search.
                nodes = distinct.searchsorted(keys[part])
            tokens[nodes], suffixes[nodes] = keys[part], row_suffixes[part]
            np.add.at(counts, nodes, given)
            np.add.at(begun, keys[part] >> 32, given)
            np.add.at(ended, row_suffixes[part], given)
        # Nothing follows an n-gram that ends a sequence, and nothing precedes one that starts it.
        np.copyto(begun, below, where=self.trie.tokens[-1] == END)
        ended[: self.trie.anchored(level - 1)] = below[: self.trie.anchored(level - 1)]
        self._require_sums(begun, "begin")
        self._require_sums(ended, "end")
        find_offsets(distinct, offsets := resources.zeros(len(below) + 1, np.int32))
        self.trie = Trie((*self.trie.tokens, tokens), (*self.trie.children, offsets))
        self.counts.append(counts)
        self.suffixes.append(suffixes)

    def _nodes(self, ngrams: I32) -> I32:
        nodes = find_ngrams(self.trie, ngrams)
        for row in np.flatnonzero(nodes == MISSING)[:1]:
            raise DataError(
                f"{self._name} has no row for {self._shown(ngrams[:, row])}, though a longer "
                f"n-gram holds it; {_COUNT_AGAIN}"
            )
        return nodes

    def _require_sums(self, sums: I64, side: str) -> None:
        """Refuse unless each n-gram of the top level so far is counted as often as `sums` says."""
        counts, order = self.counts[-1], self.trie.order
        if len(wrong := np.flatnonzero(sums != counts)[:1]):
            ngram = self._shown(np.concatenate(ids_at(self.trie, order, wrong)))
            raise DataError(
                f"{self._name} counts {ngram} {counts[wrong[0]]:,} times, but the "
                f"{order + 1}-grams that {side} with it add up to {sums[wrong[0]]:,}. It may have "
                f"been cut short, cut at a minimum count, or changed by a spreadsheet; "
                + _COUNT_AGAIN
            )

    def _shown(self, ids: Iterable[int]) -> str:
        return shown(self._vocabulary.phrase(ids))


_COUNT_BYTES = 19  # A space, a tab, the digits of the largest count, and a line feed.
# In a spreadsheet these begin a formula or a quoted cell, so a row gets a space before them.
# An apostrophe would change the token, but programs that read counts skip a space.
_NEEDS_SPACE = tuple(b'=+-@"')


def write_text_counts(table: CountTable, path: PathLike, threads: int) -> None:
    """Replace `path`, compressed as its name says. The first row is always that of `<s>`."""
    check_target(path, "counts")
    written, sizes = tokens_to_write(table.vocabulary, table.preparation.unit), table.trie.sizes
    with writing(path) as file, progress.task("Writing counts", sum(sizes)) as advance:
        file.write(b"<s>\t%d\n" % table.sequences)
        for level, size in enumerate(sizes):
            rows = functools.partial(_rows, table, written, level)
            write_level(file, rows, size, threads, advance)
        require_unchanged(table.vocabulary.text)
    if (flags := preparing_flags(table.preparation)) not in ("", OPTION.unit("char")):
        inform(f"text cannot say how it was prepared: train from {os.fspath(path)} with {flags}")


def _rows(table: CountTable, written: Spans, level: int, nodes: slice) -> U8:
    counts = table.counts_of(level, nodes)
    ids = ngram_ids(table.trie, level, nodes).compress(counts > 0, axis=1).ravel()
    tokens, out = tokens_and_room(written, ids, len(counts) * _COUNT_BYTES)
    return out[: _format(tokens, counts[counts > 0], out)]


@kernel
def _format(tokens: Spans, counts: I64, out: Out[U8]) -> int:
    """Write rows to `out` and return their size in bytes."""
    at = 0
    for row in range(len(counts)):
        out[at] = _SPACE
        at += tokens.data[tokens.starts[row]] in _NEEDS_SPACE
        at = put_tokens(out, at, tokens, row, len(counts))
        out[at] = _TAB
        at = put_whole(out, at + 1, counts[row], 1)
        out[at] = _NEWLINE
        at += 1
    return at
