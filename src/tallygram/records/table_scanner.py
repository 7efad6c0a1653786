"""Pick one column out of many rows of CSV or TSV, without holding the GIL.

The scanner takes only what is plainly right: rows as wide as the header, properly quoted. It
declines a chunk that holds anything else. `tables.py` then parses that chunk, so all leniency and
every error are decided there.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallygram.records.bad_rows import RowError
from tallygram.records.batches import Batch
from tallygram.records.fields import parse_weight
from tallygram.records.layouts import Layout
from tallygram.records.packed import (
    QUOTE,
    SPACE,
    Packed,
    after_line_end,
    is_line_end,
    same_bytes,
    worth_scanning,
)
from tallygram.runtime.arrays import I64, U8, Out
from tallygram.runtime.kernels import inline, kernel

_DECLINED, _UNFINISHED = -1, -2


class _Rules(NamedTuple):
    separator: int
    has_quotes: bool
    one_line: bool
    """Whether a row of several lines is in doubt."""
    width: int
    column: int
    has_last_name: bool
    last_name: U8


def scan_table(
    text: str, layout: Layout, form: str | None, column: int, weight_column: int | None
) -> tuple[Batch, int, str] | None:
    """Return the records, their number of lines, and any unfinished last row. None declines."""
    scanned = _scan_column(text, layout, form, column)
    if scanned is None or weight_column is None:
        return scanned
    if (cells := _scan_column(text, layout, form, weight_column)) is None:
        return None
    try:
        weights = np.array(list(map(parse_weight, cells[0].texts())), np.int64)
    except RowError:
        return None
    return replace(scanned[0], weights=weights), *scanned[1:]


def _scan_column(
    text: str, layout: Layout, form: str | None, column: int
) -> tuple[Batch, int, str] | None:
    width = len(layout.header)
    if column >= width or (data := worth_scanning(text)) is None:
        return None
    name = np.frombuffer((layout.last_name or "").encode(), np.uint8)
    one_line = layout.separator == "\t" and form != "csv"
    has_name = layout.last_name is not None
    rules = _Rules(ord(layout.separator), form != "tabs", one_line, width, column, has_name, name)
    starts, stops, offsets = (np.empty(len(data) // 2 + 2, np.int64) for _ in range(3))
    texts = np.empty(len(data), np.uint8)
    rows, lines, used = _scan(data, rules, starts, stops, texts, offsets)
    if rows <= 0:
        return None
    originals = Packed(data, starts[:rows].copy(), stops[:rows].copy())
    batch = Packed(texts, offsets[:rows], offsets[1 : rows + 1]).batch(originals=originals)
    return batch, lines, str(data.data[used:], "utf-8")


@kernel
def _scan(
    data: U8, rules: _Rules, starts: Out[I64], stops: Out[I64], texts: Out[U8], offsets: Out[I64]
) -> tuple[int, int, int]:
    at = rows = lines = offsets[0] = 0
    while at < len(data):
        start, to = at, offsets[rows]
        cells = size = breaks = 0
        is_filled = False
        while True:
            at, end, more = _cell(data, at, rules, texts, to)
            if at == _UNFINISHED:
                return rows, lines, start
            if at == _DECLINED:
                return _DECLINED, 0, 0
            is_filled = is_filled or _is_surely_filled(texts, to, end)
            is_name = end - to == len(rules.last_name) and same_bytes(
                texts, to, rules.last_name, 0, end - to
            )
            size, breaks = size + end - to, breaks + more
            to = end if cells == rules.column else to
            cells += 1
            if at == len(data) or data[at] != rules.separator:
                break
            at += 1
        at, lines = after_line_end(data, at), lines + breaks + 1
        if size:
            in_doubt = (is_name and rules.has_last_name) or (breaks > 0 and rules.one_line)
            if in_doubt or not is_filled or cells != rules.width:
                return _DECLINED, 0, 0
            starts[rows], stops[rows], offsets[rows + 1] = start, at, to
            rows += 1
    return rows, lines, at


@inline
def _cell(data: U8, at: int, rules: _Rules, out: U8, to: int) -> tuple[int, int, int]:
    """Write a cell to out[to:]. Return where it ends in both, and how many line ends it holds."""
    while at < len(data) and data[at] == SPACE:
        at += 1
    if not (rules.has_quotes and at < len(data) and data[at] == QUOTE):
        while at < len(data) and not _ends_cell(data[np.uint64(at)], rules):
            out[np.uint64(to)] = data[np.uint64(at)]
            at, to = at + 1, to + 1
        return at, to, 0
    at, breaks = at + 1, 0
    while at < len(data):
        byte = data[np.uint64(at)]
        if byte == QUOTE:
            at += 1
            if at == len(data) or _ends_cell(data[at], rules):
                return at, to, breaks
            if data[at] != QUOTE:
                return _DECLINED, to, 0
        elif is_line_end(byte):
            breaks += after_line_end(data, at) == at + 1
        out[np.uint64(to)] = byte
        at, to = at + 1, to + 1
    return _UNFINISHED, to, 0


@inline
def _ends_cell(byte: int, rules: _Rules) -> bool:
    return (byte == rules.separator) | is_line_end(byte)


@inline
def _is_surely_filled(text: U8, at: int, stop: int) -> bool:
    """Look for a byte that begins no white space. Beyond ASCII, that is any but C2 and E1 to E3."""
    while at < stop and not (SPACE < text[at] < 0x80 or 0xC2 < text[at] < 0xE1 or text[at] > 0xE3):
        at += 1
    return at < stop
