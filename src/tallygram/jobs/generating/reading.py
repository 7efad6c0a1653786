"""Read a corpus whole, and leave out what is not the author's text, such as a licence."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tallygram.records.batches import BYTE_ORDER_MARK
from tallygram.records.sources import FileSource, Source, read
from tallygram.runtime.errors import DataError

LETTER = re.compile(r"[^\W\d]")
_LOOKED_AT = 1000  # Lines, or up to twice as many.
_BOOK_START = re.compile(r"\*{3} ?START OF TH\w+ PROJECT GUTENBERG")
_BOOK_END = re.compile(r"\*{3} ?END OF TH\w+ PROJECT GUTENBERG|End of (the )?Project Gutenberg")


class Passage(NamedTuple):
    """Texts from one source that each count `weight` times."""

    texts: list[str]
    weight: int = 1
    speakers: Sequence[str] = ()
    """In a chat, who wrote each text. The names are empty if the log gives none."""


@dataclass
class Omissions:
    """What was not learned from, to be told in the note."""

    lines: Counter[str] = field(default_factory=Counter)
    """How many of each sort were left out whole, such as {"heading": 3}."""
    parts: set[str] = field(default_factory=set)
    """What was cut from the entries, such as "time stamps"."""

    def __str__(self) -> str:
        parts = " and ".join(sorted(self.parts))
        lines = ", ".join(f"{n:,} {sort}{'s' * (n > 1)}" for sort, n in (+self.lines).items())
        return (parts and f" without their {parts}") + (lines and f", left out {lines}")


def spread(lines: Sequence[str]) -> Sequence[str]:
    """Return enough lines to judge by, spread over the corpus."""
    return lines[:: len(lines) // _LOOKED_AT | 1]  # An even step could miss every second line.


def passages_of(sources: Sequence[Source], omissions: Omissions) -> list[Passage]:
    """Return the records of every source, empty ones included, since they divide paragraphs."""
    groups = [group for source in sources for group in _by_weight(source).items() if group[0]]
    weights = [weight for weight, _ in groups]
    if any(weight % 1 or weight > 1e9 for weight in weights):  # Only whole counts can be counted.
        largest = max(weights)
        weights = [max(round(weight / largest * 1e9), 1) for weight in weights]
    return [
        Passage(_without_licence(texts, omissions), int(weight))
        for (_, texts), weight in zip(groups, weights, strict=True)
    ]


def _by_weight(source: Source) -> dict[float, list[str]]:
    by_weight: dict[float, list[str]] = defaultdict(list)
    try:
        for batch in read(
            [replace(source, shares=True) if isinstance(source, FileSource) else source]
        ):
            if batch.weights is None:
                by_weight[1] += batch.texts()
            else:
                for text, weight in zip(batch.texts(), batch.weights.tolist(), strict=True):
                    # Each weight makes a passage, so a share keeps only three digits.
                    by_weight[float(f"{weight:.3g}") if weight % 1 else weight].append(text)
    except DataError:
        if not (texts := _in_several_lists(source)):
            raise
        return {1: texts}
    return by_weight


def _in_several_lists(source: Source) -> list[str]:
    """Return all the strings of JSON such as {"towns": [...], "cities": [...]}, or else none."""
    if not isinstance(source, FileSource) or source.format != "json" or source.reading.field:
        return []
    try:
        value = json.loads("".join(source.file.chunks()).removeprefix(BYTE_ORDER_MARK))
    except (ValueError, RecursionError):
        return []
    lists = [v for v in value.values() if isinstance(v, list)] if isinstance(value, dict) else []
    texts = [item for items in lists for item in items]
    return texts if all(isinstance(text, str) for text in texts) else []


def _without_licence(records: list[str], omissions: Omissions) -> list[str]:
    """Keep only what stands between the lines that mark a Project Gutenberg book's two ends."""
    text = "\n".join(records)
    if "GUTENBERG" not in text:
        return records
    kept: list[str] = []
    first, is_inside = True, True
    for line in (lines := text.split("\n")):
        if _BOOK_START.match(line):
            kept, first, is_inside = [] if first else kept, False, True
        elif _BOOK_END.match(line):
            is_inside = False
        elif is_inside:
            kept.append(line)
    omissions.lines["licence line"] += sum(map(bool, lines)) - sum(map(bool, kept))
    return records if first and is_inside else kept
