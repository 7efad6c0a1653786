"""Write a model in the strictest form of ARPA, which every toolkit reads."""

import functools
import os
from collections.abc import Callable
from typing import IO

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.counts.table import ngram_ids
from tallygram.formats.arpa.escaping import tokens_to_write
from tallygram.formats.arpa.numbers import NUMBER_BYTES, put_eight, write_log
from tallygram.runtime import progress
from tallygram.runtime.arrays import BLOCK, F32, I32, U8, Out, spans
from tallygram.runtime.errors import DataError, inform, mentions
from tallygram.runtime.files import PathLike, require_unchanged
from tallygram.runtime.intrinsics import eight_bytes, prefetch
from tallygram.runtime.kernels import inline, kernel
from tallygram.runtime.outputs import writing
from tallygram.runtime.progress import Advance
from tallygram.runtime.resources import Resources
from tallygram.runtime.threads import stream
from tallygram.text.preparation import Preparation
from tallygram.text.spans import Spans

_TAB, _NEWLINE, _SPACE = b"\t\n "
_AHEAD = 8  # Lines between a prefetch and its use.


def write_arpa(model: BackoffModel, path: PathLike, resources: Resources) -> None:
    """Replace `path`, compressed as its name says, and say what it cannot carry."""
    written, sizes = tokens_to_write(model.vocabulary, model.preparation.unit), model.trie.sizes
    with writing(path) as file, progress.task("Writing ARPA", sum(sizes)) as advance:
        file.write(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % n for n in enumerate(sizes, 1)))
        for level, size in enumerate(sizes):
            file.write(b"\n\\%d-grams:\n" % (level + 1))
            lines = functools.partial(_lines, model, written, level)
            write_level(file, lines, size, resources.threads, advance)
        file.write(b"\n\\end\\\n")
        require_unchanged(model.stored)
    _say_what_is_lost(model, os.fspath(path))


def write_level(
    file: IO[bytes], lines: Callable[[slice], U8], size: int, threads: int, advance: Advance
) -> None:
    """Write a level of `size` n-grams. `lines` gives the text of some of them, on any thread."""
    parts = spans(size, BLOCK // 2)
    for part, text in zip(parts, stream(lines, parts, threads), strict=True):
        file.write(text.data)
        advance(part.stop - part.start)


def tokens_and_room(written: Spans, ids: I32, number_bytes: int) -> tuple[Spans, U8]:
    """Return the text of some ids, and a buffer that holds them and `number_bytes` more."""
    tokens = written._replace(starts=written.starts.take(ids), lengths=written.lengths.take(ids))
    room = int(tokens.lengths.sum()) + len(ids) + number_bytes
    return tokens, np.empty(room + 8, np.uint8)  # Tokens are copied eight bytes at a time.


def _lines(model: BackoffModel, written: Spans, level: int, nodes: slice) -> U8:
    log_probs = model.log_probs[level][nodes]
    backoffs = model.backoffs[level][nodes] if level + 1 < model.order else log_probs[:0]
    if not ((log_probs < np.inf).all() and (backoffs < np.inf).all()):
        raise DataError("the model holds a value that is not a finite number; make it again")
    ids = ngram_ids(model.trie, level, nodes).ravel()
    tokens, out = tokens_and_room(written, ids, len(log_probs) * (2 * NUMBER_BYTES + 2))
    return out[: _format(tokens, log_probs, backoffs, out)]


@inline
def put_tokens(out: U8, at: int, tokens: Spans, line: int, lines: int) -> int:
    """Write one line's tokens with spaces between, and return where they end.

    `tokens` goes column by column: for the lines `a b` and `c d`, it is a, c, b, d.
    """
    text, starts, lengths, _ = tokens
    token = line
    while token < len(starts):
        prefetch(text, starts[min(token + _AHEAD, len(starts) - 1)])
        put_eight(out, at, eight_bytes(text, starts[token]))
        done = 8
        while done < lengths[token]:
            put_eight(out, at + done, eight_bytes(text, starts[token] + done))
            done += 8
        out[at + lengths[token]] = _SPACE
        at, token = at + lengths[token] + 1, token + lines
    return at - 1


@kernel
def _format(tokens: Spans, log_probs: F32, backoffs: F32, out: Out[U8]) -> int:
    """Write lines to `out` and return their size in bytes. The top order has no `backoffs`."""
    at, lines = 0, len(log_probs)
    for line in range(lines):
        at = write_log(out, at, min(log_probs[line], 0.0))  # KenLM refuses one above 0.
        out[at] = _TAB
        at = put_tokens(out, at + 1, tokens, line, lines)
        if len(backoffs):
            out[at] = _TAB
            at = write_log(out, at + 1, backoffs[line])
        out[at] = _NEWLINE
        at += 1
    return at


def preparing_flags(preparation: Preparation) -> str:
    """Return the options that prepare text in this way, where words would be the default."""
    unit = {"char": {"unit": "char"}, "subword": {"tokenizer": "FILE"}}.get(preparation.unit, {})
    case = {"lowercase": True} if preparation.lowercase else {}
    return mentions({**unit, **case, **preparation.later_options})


def _say_what_is_lost(model: BackoffModel, name: str) -> None:
    if options := preparing_flags(model.preparation):
        inform(f"ARPA cannot say how text is prepared: read {name} with {options}")
    if model.sequence_hashes is not None:
        inform("ARPA does not keep the smoother's settings, or what `sample --novel` needs")
    if not model.is_open:
        inform("ARPA has no zero: other toolkits will give unknown tokens the probability 1e-99")
    if model.order == 1:
        inform("KenLM does not load models of order 1")
    if model.order > 6:
        inform("KenLM loads orders above 6 only if it was compiled for them")
