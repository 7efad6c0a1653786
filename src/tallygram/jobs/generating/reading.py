"""Read a corpus whole, and leave out what is not the author's text, such as a licence."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tallygram.records.batches import BYTE_ORDER_MARK
from tallygram.records.sources import FileSource, Source, read
from tallygram.runtime.errors import DataError

_BOOK_START = re.compile(r"\*{3} ?START OF TH\w+ PROJECT GUTENBERG")
_BOOK_END = re.compile(r"\*{3} ?END OF TH\w+ PROJECT GUTENBERG|End of (the )?Project Gutenberg")


class Passage(NamedTuple):
    """Texts from one source that each count `weight` times."""

    texts: list[str]
    weight: int = 1


def passages_of(sources: Sequence[Source]) -> list[Passage]:
    """Return the records of every source, empty ones included, since they divide paragraphs."""
    return [passage for source in sources for passage in _passages(source)]


def _passages(source: Source) -> Iterator[Passage]:
    by_weight: dict[int, list[str]] = defaultdict(list)
    try:
        for batch in read([source]):
            if batch.weights is None:
                by_weight[1] += batch.texts()
            else:
                for text, weight in zip(batch.texts(), batch.weights.tolist(), strict=True):
                    by_weight[weight].append(text)
    except DataError:
        if not (texts := _in_several_lists(source)):
            raise
        by_weight = {1: texts}
    for weight, texts in by_weight.items():
        if weight:
            yield Passage(_without_licence(texts), weight)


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


def _without_licence(records: list[str]) -> list[str]:
    """Keep only what stands between the lines that mark a Project Gutenberg book's two ends."""
    text = "\n".join(records)
    if "GUTENBERG" not in text:
        return records
    kept: list[str] = []
    first, is_inside = True, True
    for line in text.split("\n"):
        if _BOOK_START.match(line):
            kept, first, is_inside = [] if first else kept, False, True
        elif _BOOK_END.match(line):
            is_inside = False
        elif is_inside:
            kept.append(line)
    return records if first and is_inside else kept
