"""Find the paragraphs of prose, whether it is hard-wrapped or has a paragraph a line.

Empty lines divide a text into blocks. The lines of each block show how that block is laid out, so
the paragraphs do not depend on where a batch happens to end.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from tallygram.records.batches import Batch
from tallygram.records.sources import originals
from tallygram.text.scripts import UNSPACED

_WIDEST = 120  # Characters. Nobody wraps text wider than this.
_NARROWEST = 40  # Lines this short that end sentences were broken on purpose.
_MOST_LINES = 1000  # A block ends at the next end of a sentence after this many lines.
_CLOSERS = "\"'”’»)]_*」』）》"
_STOPS = tuple(".!?…。！？：:؟।")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match


def paragraphs_of(text: str) -> list[str]:
    """Return each paragraph of a text as one line."""
    lines = [line.strip() for line in text.split("\n")]
    return [_joined(lines[start:stop]) for start, stop in _find(lines, _blocks(lines))]


def as_paragraphs(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Regroup the lines of one plain file, so that each record is a paragraph.

    A paragraph's original has its own line ends, and the empty lines that follow it.
    """
    held: list[str] = []
    preamble, next_look = "", 0
    for batch in batches:
        if batch.kind != "text":
            yield batch
            continue
        preamble += batch.preamble
        held += originals(batch)
        if len(held) >= next_look:
            lines = [line.strip() for line in held]
            blocks = _blocks(lines)
            if len(blocks) > 1:  # The last block may go on in the next batch.
                done = blocks.pop()[0]
                yield _batch(held[:done], lines, blocks, preamble)
                held, preamble = held[done:], ""
            next_look = 2 * len(held)  # So that an endless block takes linear time.
    lines = [line.strip() for line in held]
    if blocks := _blocks(lines):
        yield _batch(held, lines, blocks, preamble)


def _batch(raw: list[str], lines: list[str], blocks: list[tuple[int, int]], preamble: str) -> Batch:
    found = list(_find(lines, blocks))
    cuts = pairwise([0, *(start for start, _ in found[1:]), len(raw)])
    return Batch(
        Batch.of([_joined(lines[start:stop]) for start, stop in found]).text,
        originals=["".join(raw[start:stop]) for start, stop in cuts],
        preamble=preamble,
    )


def _blocks(lines: Sequence[str]) -> list[tuple[int, int]]:
    """Return where each run of lines that are not empty starts and stops."""
    blocks, start = [], 0
    for at, line in enumerate([*lines, ""]):
        if not line:
            if start < at:
                blocks.append((start, at))
            start = at + 1
        elif at - start >= _MOST_LINES and _ends_sentence(line):
            blocks.append((start, at + 1))
            start = at + 1
    return blocks


def _find(lines: Sequence[str], blocks: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Yield the lines at which each paragraph starts and stops."""
    for start, stop in blocks:
        if stop - start > 1 and (breaks := _breaks(lines[start:stop])):
            yield from pairwise([start, *(start + at for at in breaks), stop])
        else:
            yield start, stop


def _breaks(block: Sequence[str]) -> list[int]:
    """Return the lines of a block that begin a new paragraph, apart from the first."""
    width, ends = max(map(len, block)), list(map(_ends_sentence, block[:-1]))
    mostly_end = 2 * sum(ends) > len(ends) and (len(ends) > 2 or width < _NARROWEST)
    is_wrapped = width <= _WIDEST and not mostly_end
    breaks = []
    for at, (line, following) in enumerate(pairwise(block)):
        if following[0].islower() and (is_wrapped or not ends[at]):
            continue
        if is_wrapped:
            # A paragraph's last line, or a heading, stops although the next word had room.
            word = 1 if _IS_UNSPACED(following) else len(following.split(None, 1)[0])
            if len(line) + word >= width * (0.85 if ends[at] else 0.5):
                continue
        breaks.append(at + 1)
    return breaks


def _ends_sentence(line: str) -> bool:
    return line.rstrip(_CLOSERS).endswith(_STOPS)


def _joined(lines: Sequence[str]) -> str:
    """Join wrapped lines with spaces, except in Chinese and Japanese."""
    text = " ".join(lines)
    if len(lines) == 1 or text.isascii():
        return text
    return lines[0] + "".join(
        line if _IS_UNSPACED(before[-1]) or _IS_UNSPACED(line) else " " + line
        for before, line in pairwise(lines)
    )
