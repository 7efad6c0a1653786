"""Read a corpus whole: without its licence, and for a list, with one bare entry on each line."""

import contextlib
import csv
import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from typing import Any, NamedTuple

from tallygram.records.batches import BYTE_ORDER_MARK
from tallygram.records.decoding import lines_of
from tallygram.records.sources import FileSource, Source, read
from tallygram.runtime.errors import DataError

LETTER = re.compile(r"[^\W\d]")
_LOOKED_AT = 1000  # Lines, or up to twice as many.
_BOOK_START = re.compile(r"\*{3} ?START OF TH\w+ PROJECT GUTENBERG")
_BOOK_END = re.compile(r"\*{3} ?END OF TH\w+ PROJECT GUTENBERG|End of (the )?Project Gutenberg")
_BULLET = re.compile(r"^(?:[-*+–—|]\s+|[•·●○◦▪■‣・]\s*)")
_FIGURE = r"[-+#(\[$]?\d[\d.,:/]{0,20}%?[)\]]?"
_FIGURES = {
    # Each pattern has the share of the lines that must match it. First come figures that a mark
    # sets off, as in "1. Ann", "1<TAB>Ann", "Ann: 5,101" and "Ann,F,120".
    re.compile(r"^[(#]?\d+\s?(?:[.,、．:](?!\d)|[)\t;|]|- )\s*"): 0.1,
    re.compile(
        r"(?:[\t,;|][A-Z])?(?:[\t,;|，:：=]|\s[-–—]\s)(?:[\W\d]|(?<=\d)[eE]){0,40}\d\W{0,3}$"
    ): 0.25,
    # A figure beside a space may be part of a name.
    re.compile(rf"^{_FIGURE}\s+"): 0.75,
    re.compile(rf"\s{_FIGURE}$"): 0.75,
}
_HEADER = re.compile(r'(?i)(^|[,;\t])[ "]*(text|contents?|message)[ "]*([,;\t]|\s*$)')  # Of a chat.
_MOST_COLUMNS = 10
_QUOTED = re.compile(r'^"([^"]*)"$')  # As a spreadsheet saves a cell.
_DIGIT = re.compile(r"\d")
_HEADING = re.compile(r"#+ |.*[:：]$")
_SEPARATORS = ",;、，；|\t"
_SEPARATOR = re.compile(f"[{_SEPARATORS}\n]")
_STOP = re.compile(r"[。！？]|\w{3}[.!?](?!\w)")
_AROUND = ' "“”[]'
_LEAST_A_LINE = 5  # Fewer may be the parts of one entry, as in "Smith, John".
_LEAST_WORDS = 20  # For one line with no commas to be a list of words.
_LONGEST_MEAN = 30  # Bytes of UTF-8, so about five words or ten Chinese characters.


class Passage(NamedTuple):
    """Texts from one source that each count `weight` times."""

    texts: list[str]
    weight: float = 1.0
    is_chat: bool = False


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


def passages_of(source: Source, omissions: Omissions) -> list[Passage]:
    """Return the records of a source, empty ones included, since they divide paragraphs."""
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
        by_weight = {1: texts}
    return [Passage(_without_licence(x, omissions), float(w)) for w, x in by_weight.items() if w]


def _in_several_lists(source: Source) -> list[str]:
    """Return all the strings of JSON such as {"towns": [...], "cities": [...]}, or else none."""
    if not isinstance(source, FileSource) or source.format != "json" or source.reading.field:
        return []
    values = value.values() if isinstance(value := parsed(source), dict) else ()
    texts = [item for items in values if isinstance(items, list) for item in items]
    return texts if all(isinstance(text, str) for text in texts) else []


def parsed(source: FileSource) -> Any:
    """Return the value of a JSON file, or the records of JSON Lines or CSV. If it is bad, None."""
    with contextlib.suppress(ValueError, RecursionError, csv.Error):
        text = "".join(source.file.chunks()).removeprefix(BYTE_ORDER_MARK)
        if source.format == "json":
            return json.loads(text, strict=False)
        lines = filter(str.strip, lines_of(text))
        if source.format == "jsonl":
            return list(map(json.loads, lines))
        rows = list(dropwhile(lambda line: not _HEADER.search(line), lines)) or [""]
        separator = csv.Sniffer().sniff(rows[0][:200], ",;\t").delimiter
        return list(csv.DictReader(rows, delimiter=separator, skipinitialspace=True))
    return None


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


def one_a_line(texts: list[str], lines: list[str], omissions: Omissions) -> list[str]:
    """Return the entries of "1. Ann" and "2. Bo", or of "Ann, Bo, ...". Other text is unchanged.

    `lines` are the lines of `texts` that are not empty, stripped.
    """
    if (bare := _bare(lines, omissions)) is not lines:
        texts = lines = bare
    ending_in_commas = sum(line[-1] in _SEPARATORS for line in lines)
    # If a line ends with a comma, the list was wrapped, perhaps in the middle of an entry.
    text = (" " if ending_in_commas else "\n").join(lines).rstrip(".。")
    pieces = _SEPARATOR.split(text)
    if len(pieces) == 1 and len(words := text.split()) >= _LEAST_WORDS:
        pieces = words
    if len(pieces) < _LEAST_A_LINE * len(lines) and ending_in_commas <= 0.9 * len(lines):
        return texts
    entries = [entry for piece in pieces if (entry := _unquoted(piece))]
    return entries if _are_names(entries) else texts


def _bare(lines: list[str], omissions: Omissions) -> list[str]:
    """Return the lines without bullets, and without the figures that most of them have."""
    bare, some = lines, spread(lines)
    is_short = len("".join(some).encode(errors="replace")) <= _LONGEST_MEAN * len(some)
    if sum(map(bool, map(_BULLET.match, some))) > (0 if is_short else 0.75 * len(some)):
        bare = [_BULLET.sub("", line) for line in lines]
    for figure, least in _FIGURES.items():
        for _ in range(_MOST_COLUMNS):
            if not _have_column(spread(bare), figure, least if is_short else 0.75):
                break
            bare = [_QUOTED.sub(r"\1", figure.sub("", line).strip()) for line in bare]
            omissions.parts.add("figures")
    if bare is lines:
        return lines
    plain = {line for line, entry in zip(lines, bare, strict=True) if line == entry}
    # If the first line alone is unlike the rest, it is a title or names the columns.
    headings = plain if plain == {lines[0]} else set(filter(_HEADING.match, plain))
    kept = [entry for entry in bare if entry and entry not in headings]
    omissions.lines["heading"] += len(lines) - len(kept)
    return kept


def _have_column(lines: Sequence[str], figure: re.Pattern[str], least: float) -> bool:
    """Tell whether over a share `least` of the lines are a name and a figure."""
    having = [line for line in lines if _DIGIT.search(line[:2] + line[-4:]) and figure.search(line)]
    names = list(filter(LETTER.search, (figure.sub("", line) for line in having)))
    if least < 0.5:  # One or two may be chance, as in "2001: A Space Odyssey".
        return len(names) > max(least * len(lines), 2)
    # "Apollo 11" and "Apollo 12" are whole names, since only their figures tell them apart.
    return len(names) > least * len(lines) and 2 * len(set(names)) > len(set(having))


def _unquoted(piece: str) -> str:
    piece = piece.strip(_AROUND)
    return piece[1:-1] if piece.startswith("'") and piece.endswith("'") else piece


def _are_names(pieces: Sequence[str]) -> bool:
    """Tell names from the clauses of prose, and from the cells of a table, which repeat."""
    text = "\n".join(pieces)
    return (
        len(set(pieces)) > 0.8 * len(pieces)
        and len(_STOP.findall(text)) < 0.05 * len(pieces)
        and len(text.encode(errors="replace")) <= _LONGEST_MEAN * len(pieces)
    )
