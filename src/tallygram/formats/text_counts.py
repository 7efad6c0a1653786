"""Counts as text, in the form that SRILM's `ngram-count -write` uses.

Each row has an n-gram's tokens with spaces between, a tab, and its count: `<s> the cat\t12`. Tokens
are escaped as in ARPA. `read_text_counts` parses the rows, and `table_of` makes a table of them.

A file with gaps is refused. In complete counts, `the` occurs as often as all of `the x` together,
and as all of `x the`. Smoothing relies on that, and above all on the rare n-grams, which are the
first to be cut from a file.
"""

import functools
import os
import re
from collections.abc import Iterable
from typing import NamedTuple, NoReturn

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
_COUNT_AGAIN = "count the text again, keeping every n-gram of every order"
_COUNT_BYTES = 19  # A space, a tab, the digits of the largest count, and a line feed.
# In a spreadsheet these begin a formula or a quoted cell, so a row gets a space before them.
# An apostrophe would change the token, but programs that read counts skip a space.
_NEEDS_SPACE = tuple(b'=+-@"')


class TextCounts(NamedTuple):
    """The rows of a file, by the length of their n-grams."""

    name: str
    written: Vocabulary
    """The tokens as the file spells them. Here `<s>` and `</s>` are ordinary ones."""
    renaming: I32
    """For each token number that the rows use, the id in `written`."""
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
            distinct, ids = collect(_chosen(fields, lasts))  # Few of the counts differ.
            counts = np.array([_count(str(label)) for label in distinct.labels], np.int64)[ids]
            orders = lasts - firsts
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


@functools.lru_cache(maxsize=1 << 12)
def _count(text: str) -> int:
    """Parse a count, or return -1."""
    try:
        return int(parse_weight(text))
    except RowError:
        return -1


def table_of(rows: TextCounts, preparation: Preparation) -> CountTable:
    """Return the counts. The rows of one n-gram are added up, as in files that were joined.

    The rows are used up, to make room for the table.
    """
    name, by_order = rows.name, rows.by_order
    has_unk = UNKNOWN in by_order[0]["tokens"]
    vocabulary, ids = vocabulary_of_written(rows.written, preparation, name, has_unk=has_unk)
    if preparation.lowercase and preparation.unit != "subword":
        lowered = [str(label).lower() for label in vocabulary.labels[SPECIALS:]]
        vocabulary, lowered_ids = collect(spans_of(lowered))
        ids = np.r_[np.arange(SPECIALS, dtype=np.int32), lowered_ids][ids]
    for order, some in enumerate(by_order, 1):
        check_count(some["count"].sum(dtype=np.float64))
        if not len(some):
            raise DataError(
                f"{name} holds {len(by_order)}-grams but no {order}-grams; {_COUNT_AGAIN}"
            )
    unigrams, renaming = np.zeros(len(vocabulary), np.int64), ids[rows.renaming]
    np.add.at(unigrams, renaming[by_order[0]["tokens"][:, 0]], by_order[0]["count"])
    if not unigrams[END]:
        raise DataError(
            f"{name} has no row for </s>, so no sequence in it ends; {_COUNT_AGAIN}. For a "
            f"list of words with their frequencies, use {OPTION.field(1)} {OPTION.weight_field(2)}"
        )
    unigrams[START], ids = unigrams[END], np.arange(len(vocabulary), dtype=np.int32)
    level = Trie((ids,), ()), (unigrams,), (np.zeros_like(ids),)
    table = CountTable(preparation, vocabulary, *level, UNLISTED_SEQUENCES)
    while len(by_order) > 1:
        table = _extended(table, by_order.pop(1), renaming, name, rows.resources)
    unigrams[START] = 0
    return table


def _extended(
    table: CountTable, rows: Array, renaming: I32, name: str, resources: Resources
) -> CountTable:
    """Add the n-grams that are one token longer, and check them against the level below."""
    trie, below, order = table.trie, table.counts[-1], table.order

    def refuse(ngram: Iterable[int], before: str, after: str) -> NoReturn:
        raise DataError(f"{name}{before} {shown(table.vocabulary.phrase(ngram))}{after}")

    def nodes_of(ngrams: I32) -> I32:
        nodes = find_ngrams(trie, ngrams)
        for row in np.flatnonzero(nodes == MISSING)[:1]:
            problem = f", though a longer n-gram holds it; {_COUNT_AGAIN}"
            refuse(ngrams[:, row], " has no row for", problem)
        return nodes

    keys, row_suffixes = resources.empty(len(rows), np.int64), resources.empty(len(rows), np.int32)
    for part in spans(len(rows)):
        ngrams = renaming.take(rows["tokens"][part].T)
        keys[part] = parent_keys(nodes_of(ngrams[:-1]), ngrams[-1])
        row_suffixes[part] = nodes_of(ngrams[1:])
        for row in np.flatnonzero((ngrams[-2] == END) | (ngrams[-1] == START))[:1]:
            remedy = "count each sequence apart, with one <s> before it and one </s> after it"
            refuse(ngrams[:, row], ":", f" has a boundary inside it; {remedy}")
    distinct = sorted_distinct([keys], resources)
    check_ngrams(len(distinct), order + 1)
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
    np.copyto(begun, below, where=trie.tokens[-1] == END)
    ended[: trie.anchored(order - 1)] = below[: trie.anchored(order - 1)]
    for side, sums in ("begin", begun), ("end", ended):
        if len(wrong := np.flatnonzero(sums != below)[:1]):
            problem = (
                f" {below[wrong[0]]:,} times, but the {order + 1}-grams that {side} with it add up "
                f"to {sums[wrong[0]]:,}. It may have been cut short, cut at a minimum count, or "
                f"changed by a spreadsheet; {_COUNT_AGAIN}"
            )
            refuse(np.concatenate(ids_at(trie, order, wrong)), " counts", problem)
    find_offsets(distinct, offsets := resources.zeros(len(below) + 1, np.int32))
    trie = Trie((*trie.tokens, tokens), (*trie.children, offsets))
    levels = (*table.counts, counts), (*table.suffixes, suffixes)
    return CountTable(table.preparation, table.vocabulary, trie, *levels, UNLISTED_SEQUENCES)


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
