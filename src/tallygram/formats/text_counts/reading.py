"""Parse rows of counts, which may come in any order."""

import re
from typing import NamedTuple

import numpy as np

from tallygram.formats.arpa.tables import with_room
from tallygram.records.bad_rows import RowError
from tallygram.records.batches import BYTE_ORDER_MARK, line_feeds
from tallygram.records.decoding import TextFile
from tallygram.records.fields import parse_weight
from tallygram.runtime import progress
from tallygram.runtime.arrays import I32, I64, U8, Array
from tallygram.runtime.errors import DataError
from tallygram.runtime.limits import MAX_ORDER, shown
from tallygram.runtime.resources import Resources
from tallygram.text.lexicon import Lexicon
from tallygram.text.spans import Spans
from tallygram.text.vocabulary import SPECIALS, Vocabulary, collect, union

_TAB, _NEWLINE, _SPACE = b"\t\n "
_REMEDY = "a row of counts is the tokens with spaces between, a tab, and a whole number"
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"\t\n]|"")*)"(?=[\t\n])')


class CountRows(NamedTuple):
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


def read_rows(file: TextFile, resources: Resources) -> CountRows:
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
    return CountRows(file.name, written, renaming, by_order, resources)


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
