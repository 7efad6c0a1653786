"""Write counts as text, an order at a time."""

import functools
import os

from tallygram.counts.table import CountTable
from tallygram.counts.trie import ngram_ids
from tallygram.formats.arpa.escaping import tokens_to_write
from tallygram.formats.arpa.writing import preparing_flags, put_tokens, tokens_and_room, write_level
from tallygram.formats.kinds import check_target
from tallygram.formats.mapped import require_unchanged
from tallygram.runtime import progress
from tallygram.runtime.arrays import I64, U8, Out
from tallygram.runtime.decimals import put_whole
from tallygram.runtime.errors import OPTION, inform
from tallygram.runtime.files import PathLike
from tallygram.runtime.kernels import kernel
from tallygram.runtime.outputs import writing
from tallygram.text.spans import Spans

_TAB, _NEWLINE, _SPACE = b"\t\n "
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
