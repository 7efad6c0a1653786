"""Cut prose into paragraphs and sentences, whether it is hard-wrapped or has a paragraph a line.

Empty lines divide a text into blocks. Each block is cut into paragraphs by the look of its own
lines, so the result does not depend on where a batch happens to end. The library sentencex, called
"the splitter" here, then finds the sentences, and we correct its commonest mistakes.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
from sentencex import segment

from tallygram.records.batches import Batch
from tallygram.records.sources import originals
from tallygram.runtime.arrays import offsets_of
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.limits import shown
from tallygram.text.characters import ELISIONS, UNSPACED

_WIDEST = 120  # Characters. Nobody wraps text wider than this.
_NARROWEST = 40  # Lines this short that end sentences were broken on purpose.
_MOST_LINES = 1000  # A block ends at the next end of a sentence after this many lines.
_CLOSERS = "\"'”’»)]_*」』）》"
_STOPS = tuple(".!?…。！？：:؟।")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match

# The splitter's time grows with the square of a Chinese paragraph's length, so it is shown this
# many characters at a time.
_WINDOW = 4000
# The codes of ISO 639-1. The splitter would take any other word for English, and say nothing.
_LANGUAGES = """
aa ab ae af ak am an ar as av ay az ba be bg bh bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de
dv dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id
ie ig ii ik io is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu
lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl nn no nr nv ny oc oj om or os pa pi pl ps pt qu
rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta te tg th ti tk tl tn to tr
ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu
"""

# The splitter keeps whatever is in quotes or brackets together, and it pairs any marks that look
# like them. These are the apostrophes of dogs', I’m and 'em, and a mark that nothing closes.
_IN_QUOTATION = rf"(?:[^'‘’]+|(?<=\w)['’](?=\w)|(?<=[sxznol])['’] |.(?={ELISIONS}\b))*+"
_APOSTROPHE = re.compile(
    rf"['‘’](?:(?<=[sxznol].)(?= )|(?<=\w’)(?=[a-z])|(?<!\w.)(?={ELISIONS}\b)"
    rf"|(?<!\w.)(?=[A-Za-z\d])(?!{_IN_QUOTATION}['’](?!\w)))"
)
_SINGLE_QUOTE = re.compile(r"'(?<!\w')")
_DOUBLE_QUOTE = re.compile(r'"(?<!\d")')  # Not the inches of 5" by 6".
_SAD_FACE = re.compile(r"\((?:(?<=[:;].)|(?<=[:;]['-].))(?!\w)")
_LESS_THAN = re.compile(r"<(?=[\s\d=])")

# After "Go!", the splitter goes on with a sentence only at a small ASCII letter. We also go on at a
# comma, a small letter of another alphabet, or a particle, as in 「寝なさい。」と言った。
_SMALL = "[a-zß-öø-ÿα-ωа-џ]"
_PARTICLE = (
    "と(?!ても|ころ|にかく|もかく|うとう)|って|[のを]|など|的(?!确)|之类|이?라[고며는]|하[고며]"
)
_GOES_ON = re.compile(
    rf"(?:(?<=[\"'”“’»」』])|(?<=[\"'”“’»] ))(?:[,，、]|[—–]? ?{_SMALL}|{_PARTICLE})"
    rf"|(?<=[！？])(?:と(?:[言思聞叫]|いう)|って)|(?<=[!?] )[—–] {_SMALL}"
)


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


def recut(batch: Batch, cut: Callable[[str], list[str]]) -> Batch:
    """Return the same records, each with the lines that `cut` makes of its text."""
    records = [cut(text) or [""] for text in batch.texts()]
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    text = "\n".join([*chain.from_iterable(records), ""])
    return replace(batch, text=text, documents=offsets_of(sizes))


def language_of(code: object) -> str:
    """Check a language's code, and return it plain: `de` for `de-AT` or `DE`."""
    language = re.split("[-_]", str(code).lower())[0]
    if language not in _LANGUAGES.split():
        raise UsageError(
            f"{OPTION.language} must be a two-letter ISO code, such as de, ja or zh, not "
            f"{shown(code)}"
        )
    return language


def sentences_of(paragraph: str, language: str = "en", *, is_legacy: bool = False) -> list[str]:
    """Return a paragraph's sentences: 'Mr. Fox left. Why?' gives 'Mr. Fox left. ' and 'Why?'."""
    # Each language's rules also know the full stops and quotation marks of other scripts.
    text = paragraph if is_legacy else _disguised(paragraph)
    sentences = segment(language, text) if len(text) <= _WINDOW else _by_windows(text, language)
    if is_legacy or (text is paragraph and len(sentences) == 1):
        return sentences
    whole, start, end = [], 0, 0
    for sentence in sentences:
        end += len(sentence)
        if not _GOES_ON.match(paragraph, end):
            whole.append(paragraph[start:end])
            start = end
    return whole


def _by_windows(text: str, language: str) -> list[str]:
    sentences: list[str] = []
    at, window = 0, _WINDOW
    while len(text) - at > window:
        whole = segment(language, text[at : at + window])[:-1]
        sentences += whole
        at += sum(map(len, whole))
        window = _WINDOW if whole else 2 * window
    sentences += segment(language, text[at:])
    return sentences


def _disguised(text: str) -> str:
    """Replace the marks that would mislead the splitter, one character for one."""
    if "‘" in text or ("'" in text and _SINGLE_QUOTE.search(text)):
        text = _APOSTROPHE.sub("_", text)
    if '"' in text and not _DOUBLE_QUOTE.search(text):
        text = text.replace('"', "_")
    if "(" in text:
        text = _SAD_FACE.sub("_", text)
    if "<" in text:
        text = _LESS_THAN.sub("_", text)
    if "『" in text:  # The splitter pairs ‹ and ›, but not these.
        text = text.replace("『", "‹").replace("』", "›")
    return text
