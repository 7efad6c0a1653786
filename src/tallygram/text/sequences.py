"""Cut records into sequences in other places than at their line ends."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import numpy as np
from sentencex import segment

from tallygram.records.batches import Batch
from tallygram.runtime.arrays import offsets_of
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.limits import shown
from tallygram.text.scripts import ELISIONS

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
