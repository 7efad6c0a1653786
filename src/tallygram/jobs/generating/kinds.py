"""See what kind of text a corpus is, and cut it into entries: names, messages or sentences."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.jobs.generating.checks import ends_as_sentence
from tallygram.jobs.generating.reading import Passage
from tallygram.records.batches import batches_of
from tallygram.runtime.messages import warn
from tallygram.text.paragraphs import paragraphs_of
from tallygram.text.preparation import Preparation
from tallygram.text.scripts import UNSPACED_SCRIPTS

LIST, MESSAGES, PROSE = "list", "messages", "prose"

_LOOKED_AT = 2000  # Lines, spread over the corpus.
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_INNER_END = re.compile(r"\w\w[.!?؟।][\"'”’»)]*\s+\S|[。！？][”’」』]*\w")
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[AaPp][Mm]\b)?"
_TIME_STAMP = re.compile(rf"^\u200e?[\[(]?(?:{_DATE}[,T ]+)?{_TIME}Z?[\])]?\s*(?:- )?")
_SPEAKER = re.compile(
    r"<[ @+]?[^\s<>]{1,30}>\s|\w[\w.'-]{0,19}(?: \w[\w.'-]{0,19})?: |\w{1,5}：(?![“「])"
)
_HEADING = re.compile(
    r"(?i:chapter|book|part|volume|act|scene|letter)\s+(?:\d+|[IVXLC]+)\b(?:[.:]|\s*$|\s+[^a-z])"
    r"|[IVXLC]+\.$|第[\d一二三四五六七八九十百千零〇]+[回章节節卷](?:\s|$)"
    r"|#+ |\[Illustration|Produced by "
)
_LONGEST_HEADING = 100  # Characters.
_WIDEST_WRAP = 80  # Characters.
_DIVIDER = re.compile(r"^[^\w\n]+$", re.MULTILINE)  # A line such as "* * *" or "%".
_ITALICS = re.compile(r"(?<!\w)_|_(?!\w)")


class Kind(NamedTuple):
    """What a corpus is."""

    name: str
    """LIST, MESSAGES or PROSE."""
    is_spaced: bool
    """Whether its script has spaces between words."""
    has_titles: bool = False
    """Whether it lists names of many words, such as "Sword of the Old King"."""

    @property
    def unit(self) -> str:
        """The unit that suits it."""
        return "word" if self.is_spaced and (self.name != LIST or self.has_titles) else "char"

    @property
    def entries(self) -> str:
        """What its entries are called in messages."""
        return {LIST: "list entries", MESSAGES: "messages", PROSE: "sentences"}[self.name]


def kind_of(passages: Sequence[Passage], split: str | None) -> Kind:
    """Return the kind of most of the text. If the user has chosen how to `split` it, that holds."""
    sizes: Counter[Kind] = Counter()
    for texts, _ in passages:
        sizes[_judged(texts, split)] += sum(map(len, texts))
    kind = max(sizes, key=sizes.__getitem__, default=Kind(LIST, True))
    if len(+sizes) > 1 and all(passage.weight == 1 for passage in passages):
        warn(f"the corpora differ in kind or in script; all are read as {kind.entries}")
    return kind


def _judged(texts: Sequence[str], split: str | None) -> Kind:
    lines = [line for text in texts for line in text.split("\n") if line.strip()]
    lines = [line.strip() for line in lines[:: len(lines) // _LOOKED_AT + 1]] or [""]
    start = "".join(line[:100] for line in lines)
    is_spaced = len(_UNSPACED.findall(start)) <= 0.3 * sum(map(str.isalpha, start))
    if split == "sentences":
        return Kind(PROSE, is_spaced)
    if _most(_TIME_STAMP, lines) or _most(_SPEAKER, lines):
        return Kind(MESSAGES, is_spaced)
    words = np.array([len(line.split()) if is_spaced else len(line) / 2 for line in lines])
    if words.mean() <= 3 and np.quantile(words, 0.9) <= 4.5:
        return Kind(LIST, is_spaced)
    if is_spaced and words.mean() <= 8 and 4 * sum(map(_is_title, lines)) > 3 * len(lines):
        return Kind(LIST, is_spaced, has_titles=True)
    return Kind(PROSE if split is None and _is_prose(lines) else MESSAGES, is_spaced)


def _is_title(line: str) -> bool:
    """Tell whether a line's first and last words have capitals, and it is no sentence."""
    return line[0].isupper() and line.split()[-1].istitle() and not ends_as_sentence(line)


def _is_prose(lines: Sequence[str]) -> bool:
    """Tell whether most of the text is in lines that end a sentence, or that were hard-wrapped."""
    lengths = np.array(list(map(len, lines)))
    ends = np.array(list(map(ends_as_sentence, lines)))
    if lengths[ends].sum() >= 0.8 * lengths.sum():
        return True
    width = np.quantile(lengths, 0.9)
    are_full = ~ends & (abs(lengths - width) <= 0.15 * width)
    inner_ends = sum(bool(_INNER_END.search(line)) for line in lines)
    # A full line that leads on to a small letter was wrapped. Verse begins its lines with capitals.
    small, capitals = (sum(test(line[0]) for line in lines) for test in (str.islower, str.isupper))
    if capitals > 0.7 * len(lines) and small < 0.1 * are_full.sum():
        return False
    is_wrapped = lengths[are_full].sum() >= 0.45 * lengths.sum() or (
        # Short paragraphs, such as jokes, have fewer full lines.
        lengths[ends].sum() >= 0.25 * lengths.sum()
        and small >= 0.1 * len(lines)
        and lengths[ends | (lengths >= 0.75 * width)].sum() >= 0.7 * lengths.sum()
        and width <= _WIDEST_WRAP
    )
    return bool(is_wrapped and inner_ends + ends.sum() >= 0.1 * len(lines))


def _most(start: re.Pattern[str], lines: Sequence[str]) -> bool:
    return 2 * sum(bool(start.match(line)) for line in lines) > len(lines)


def entries_of(passage: Passage, kind: Kind, preparation: Preparation) -> Passage:
    """Return the sequences to train on, without headings, time stamps or lines with no letters."""
    if kind.name == PROSE:
        entries = _sentences(passage.texts, preparation)
    else:
        entries = passage.texts
        if preparation.split_into == "lines":
            entries = "\n".join(entries).split("\n")
        entries = [" ".join(entry.split()) for entry in entries]
        entries = list(filter(None, entries))
        if kind.name == MESSAGES:
            entries = _messages(entries)
    lines = preparation.normalise("\n".join(entries)).split("\n")
    return Passage([line for line in lines if line.strip()], passage.weight)


def _messages(lines: list[str]) -> list[str]:
    """Drop time stamps. If most lines name a speaker, drop the rest, such as "bob has joined"."""
    if _most(_TIME_STAMP, lines):
        lines = [_TIME_STAMP.sub("", line) for line in lines]
    return list(filter(_SPEAKER.match, lines)) if _most(_SPEAKER, lines) else lines


def _sentences(records: list[str], preparation: Preparation) -> list[str]:
    records = [record.removesuffix("\n") for record in records]  # As an open file gives its lines.
    text = ("\n\n" if any("\n" in record for record in records) else "\n").join(records)
    text = _DIVIDER.sub("", text)
    paragraphs = [
        " ".join(paragraph.split())
        for paragraph in paragraphs_of(_ITALICS.sub("", text) if "_" in text else text)
        if not (len(paragraph) <= _LONGEST_HEADING and _HEADING.match(paragraph))
    ]
    lines = "".join(preparation.sequences(batch).text for batch in batches_of(paragraphs))
    return list(filter(ends_as_sentence, map(str.strip, lines.split("\n"))))
