"""See what kind of text a corpus is, and cut it into entries: names, messages or sentences."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.generating.checks import ends_as_sentence, is_title
from tallygram.generating.reading import Omissions, Passage, spread
from tallygram.records.batches import batches_of
from tallygram.runtime.errors import warn
from tallygram.text.characters import UNSPACED_SCRIPTS
from tallygram.text.preparation import Preparation
from tallygram.text.sentences import paragraphs_of

LIST, _MESSAGES, PROSE = "list entries", "messages", "sentences"
VERSE, _UNBROKEN = "lines of verse", "pieces of long lines"
"""The kinds of corpus, each named for its entries."""

_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_INNER_END = re.compile(r"\w\w[.!?؟।][\"'”’»)]*\s+\S|[。！？][”’」』]*\w")
_LONGEST_MEAN = 400  # Characters between stops or line ends, in text that has any.
# Up to 24 words, ending if it can with a long one, and so not with "of" or "the".
_SOME_WORDS = re.compile(r"(?:\S+ ){8,23}?\S{6,}|(?:\S+ ?){1,24}")
_SOME_CHARACTERS = re.compile(".{1,30}")
_HEADING = re.compile(
    r"(?i:chapter|book|part|volume|act|scene|letter)\s+(?:\d+|[IVXLC]+)\b(?:[.:]|\s*$|\s+[^a-z])"
    r"|[IVXLC]+\.$|第[\d一二三四五六七八九十百千零〇]+[回章节節卷](?:\s|$)"
    r"|#+ |\[Illustration|Produced by "
)
_LONGEST_HEADING = 100  # Characters.
_WIDEST_WRAP = 80  # Characters.
_DIVIDER = re.compile(r"^[^\S\n]*[^\w\s][^\w\n]*$", re.MULTILINE)  # A line such as "* * *" or "%".
_ITALICS = re.compile(r"(?<!\w)_|_(?!\w)")
_PAUSE, STOP = "[，、；,;]", "[。？！.?!]"
# Phrases that end in marks, as in a couplet; five or seven characters with none; or a haiku.
_PHRASES = rf"(?=.*\w{{4}})(?:\w{{3,9}}(?:{_PAUSE}|{STOP}) ?)+"
_VERSE_LINE = re.compile(_PHRASES + r"|[一-鿿]{5}|[一-鿿]{7}|(?:\w{5,7}\s)+\w{5,7}")


class Kind(NamedTuple):
    """What a corpus is."""

    name: str
    """One of the kinds above, such as LIST."""
    is_spaced: bool
    """Whether its script has spaces between words."""
    has_titles: bool = False
    """Whether it lists names of many words, such as "Sword of the Old King"."""

    @property
    def unit(self) -> str:
        """The unit that suits it."""
        return "word" if self.is_spaced and (self.name != LIST or self.has_titles) else "char"


def kind_of(passages: Sequence[Passage], split: str | None) -> Kind:
    """Return the kind of most of the text. If the user has chosen how to `split` it, that holds."""
    sizes: Counter[Kind] = Counter()
    for passage in passages:
        sizes[_judged(passage, split)] += sum(map(len, passage.texts))
    kind = max(sizes, key=sizes.__getitem__, default=Kind(LIST, True))
    if len(+sizes) > 1 and all(passage.weight == 1 for passage in passages):
        warn(f"the corpora differ in kind or in script; all are read as {kind.name}")
    return kind


def _judged(passage: Passage, split: str | None) -> Kind:
    lines = [line for text in passage.texts for line in text.split("\n") if line.strip()]
    lines = [line.strip() for line in spread(lines)] or [""]
    start = "".join(line[:100] for line in lines)
    is_spaced = len(_UNSPACED.findall(start)) <= 0.3 * sum(map(str.isalpha, start))
    surplus = sum(map(len, lines)) - _LONGEST_MEAN * len(lines)
    if surplus > 0 and surplus > _LONGEST_MEAN * len(_INNER_END.findall("\n".join(lines))):
        return Kind(_UNBROKEN, is_spaced and " " in start)
    if split == "sentences":
        return Kind(PROSE, is_spaced)
    if passage.is_chat:
        return Kind(_MESSAGES, is_spaced)
    if not is_spaced and sum(shapes_in(lines).values()) > max(len(lines) / 2, 3):
        return Kind(VERSE, is_spaced)
    words = np.array([len(line.split()) if is_spaced else len(line) / 2 for line in lines])
    if words.mean() <= 3 and np.quantile(words, 0.9) <= 4.5:
        return Kind(LIST, is_spaced)
    if is_spaced and words.mean() <= 8 and 4 * sum(map(is_title, lines)) > 3 * len(lines):
        return Kind(LIST, is_spaced, has_titles=True)
    return Kind(PROSE if split is None and _is_prose(lines) else _MESSAGES, is_spaced)


def shapes_in(lines: Sequence[str]) -> dict[str, int]:
    """Count the few commonest shapes of verse. A shape is a pattern, with a class for each mark."""
    shapes = (re.sub(r"\w", r"\\w", line) for line in filter(_VERSE_LINE.fullmatch, lines))
    common = Counter(re.sub(STOP, STOP, re.sub(_PAUSE, _PAUSE, s)) for s in shapes).most_common(4)
    return {shape: count for shape, count in common if 5 * count >= common[0][1]}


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


def entries_of(
    passage: Passage, kind: Kind, preparation: Preparation, omissions: Omissions
) -> Passage:
    """Return the sequences to train on."""
    if kind.name == PROSE:
        entries = _sentences(passage, preparation, omissions)
    else:
        entries = passage.texts
        if preparation.split_into == "lines":
            entries = "\n".join(entries).split("\n")
        entries = [" ".join(entry.split()) for entry in entries]
        if kind.name == _UNBROKEN:
            piece = _SOME_WORDS if kind.is_spaced else _SOME_CHARACTERS
            entries = list(map(str.strip, piece.findall("\n".join(entries))))
        if kind.name == VERSE:  # Titles and poets' names are left out.
            lines, entries = entries, list(filter(_VERSE_LINE.fullmatch, entries))
            omissions.lines["other line"] += len(lines) - lines.count("") - len(entries)
    keeping_quotes = preparation.with_options({"punctuation": False})
    lines = keeping_quotes.normalise("\n".join(entries)).split("\n")
    return Passage([line for line in lines if line.strip()], passage.weight)


def _sentences(passage: Passage, preparation: Preparation, omissions: Omissions) -> list[str]:
    records = [text.removesuffix("\n") for text in passage.texts]  # As an open file gives lines.
    are_paragraphs = passage.is_chat or any("\n" in record for record in records)
    text, dividers = _DIVIDER.subn("", ("\n\n" if are_paragraphs else "\n").join(records))
    blocks = paragraphs_of(_ITALICS.sub("", text) if "_" in text else text)
    paragraphs = [
        " ".join(block.split())
        for block in blocks
        if not (len(block) <= _LONGEST_HEADING and _HEADING.match(block))
    ]
    text = "".join(preparation.sequences(batch).text for batch in batches_of(paragraphs))
    lines = list(filter(None, map(str.strip, text.split("\n"))))
    sentences = list(filter(ends_as_sentence, lines))
    omissions.lines.update(divider=dividers, heading=len(blocks) - len(paragraphs))
    omissions.lines["unfinished sentence"] += len(lines) - len(sentences)
    return sentences
