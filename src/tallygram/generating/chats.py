"""Find the messages of a chat log, or the speeches of a play, and who said each.

In "5/7/21, 6:12 AM - Ana: see you", all that stands before "see you" is the message's header: a
time stamp and a speaker. The shape of the stamps is learned from the file. Then some lines are read
with each way of marking a speaker, and the way that gives the most messages is kept.
"""

import re
from collections import Counter
from collections.abc import Sequence

from tallygram.generating.checks import ends_as_sentence, is_title
from tallygram.generating.reading import LETTER, Omissions, Passage

_TIME = r"\d+:\d\d(?:[:.,+-]\d+)*(?:\s?[AaPp]\.?\s?[Mm]\b\.?|Z)?"
_DATE = r"\d+[-/.]\d+[-/.]\d+(?:\D{1,8}\d+(?:\.| h )\d\d(?:\.\d\d)?)?"  # Perhaps with "klo 18.12".
_ANY_STAMP = re.compile(
    rf"[\[(]?(?:[^\W\d]{{2,9}}[.,]? ?){{0,2}}(?:(?:\d+[^\d:]{{1,20}}){{0,4}}?{_TIME}|{_DATE})"
    r"(?:[^\d:<>\t]{0,20}?(?:[\])]:?|\s[-–—|](?=\s))|[:,])?\s*"
)
_WORDS = r"[^\W\d](?:[^-–—|\d\])]*[^-–—|\d\]),:\s])?"  # Within a stamp, such as "p. m." or "下午".
_PART = re.compile(rf"(?P<number>\d+)|(?P<words>{_WORDS})|(?P<space>\s+)|(?P<dash>[-–—])|.")
_ANY_PART = {"number": r"\d+", "words": r"[^\d:]{1,20}?", "space": r"\s+", "dash": "[-–—]"}

_NAME = r"(?P<speaker>[^-*<>=\s][^:：\t]{0,59}?)"
_IRC = r"<[ @+]?(?P<speaker>[^\s<>]{1,30})>(?:\s|$)"  # <ana> hello
_TAB, _ALONE = rf"{_NAME}\t", rf"{_NAME}$"
_AFTER_STAMPS = (_IRC, rf"{_NAME}(?::\s|:$|：)", _TAB, _ALONE)
_IN_CHATS = (
    _IRC,
    rf"{_NAME}(?::\s|：(?![“「]))",  # Ana: hello
    rf"{_NAME},?\s[\[(][^\])]{{0,30}}{_TIME}[^\])]{{0,9}}[\])]:?(?:\s|$)",  # Ana (6:12): hello
    rf"{_NAME}(?: — .{{0,30}}|\s[-\d/., ]{{0,20}}){_TIME}$",  # Ana — Today at 6:12, above the text.
)
_IN_PLAYS = (rf"{_NAME}[:：]$", r"(?P<speaker>[^\W\da-z][^a-z.:]{2,30})(?:[.:]?$|[.:]\s|\t)")
_NOBODY = "(?P<speaker>)"

# WhatsApp on iOS puts a direction mark before a notice, as in "Ana: \u200eimage omitted".
_DIRECTION_MARK = re.compile(r"[\u200e\u200f\u202a-\u202e\u2066-\u2069](?<!: \u200e)")
_NOTICE = re.compile(r"\u200e|<[^<>@:]+ [^<>]+>$")
_ASIDE = re.compile(r"[-*<>=!]{3}|[\[{].*[\]}]$|\d{4}\D{1,2}\d+\D{1,2}\d+\D{0,12}$")
_RULE = "=" * 20  # It sets off an export's own heading and summary.
_RUNS, _RUN = 8, 50  # The runs of lines that are tried, and the lines in each.


def chat_in(lines: Sequence[str], omissions: Omissions) -> Passage | None:
    """Return the messages of some lines that are not empty, or None if they are no chat or play."""
    starts = range(0, len(lines), max(len(lines) // _RUNS, _RUN))
    some = [_DIRECTION_MARK.sub("", line[:200]) for at in starts for line in lines[at : at + _RUN]]
    stamp = _stamp_of(some)
    ways = [(stamp, mark) for mark in _AFTER_STAMPS if stamp]
    has_times = re.search(r":\d\d", "\n".join(some))  # If not, the slowest patterns are spared.
    ways += [("", mark) for mark in (*_IN_CHATS, *_IN_PLAYS) if has_times or _TIME not in mark]
    found = {way: _messages_found(some, *way) for way in ways}
    best = max(found, key=found.__getitem__)
    if not found[best]:
        best = stamp, _NOBODY
        # With no speaker, a stamp that begins with a word may be mere text: "meet at 12:30".
        if not stamp or stamp.startswith(_ANY_PART["words"]) or not _messages_found(some, *best):
            return None
    return _read(_DIRECTION_MARK.sub("", "\n".join(lines)).split("\n"), *best, omissions)


def _stamp_of(lines: Sequence[str]) -> str:
    """Return a pattern for the time stamps that the lines begin with, if a tenth of them do."""
    shapes = Counter(
        _PART.sub(lambda part: _ANY_PART.get(part.lastgroup or "") or re.escape(part[0]), stamp[0])
        for stamp in filter(None, map(_ANY_STAMP.match, lines))
    ).most_common()
    # A phone's settings may have changed, so other shapes count too if they have a date and a time.
    others = [shape for shape, n in shapes[1:] if shape.count(r"\d+") >= 5 and 20 * n > len(lines)]
    return "|".join([shapes[0][0], *others]) if shapes and 10 * shapes[0][1] >= len(lines) else ""


def _messages_found(lines: Sequence[str], stamp: str, mark: str) -> int:
    """Count the messages that one way of reading finds, or return 0 if they are too few for it."""
    omissions = Omissions()
    texts, _, speakers = _read(lines, stamp, mark, omissions)
    turns = Counter(speakers)
    is_dated = bool(stamp) or _TIME in mark
    if not is_dated or mark in (_TAB, _ALONE):
        # Weak marks need more evidence: "Alien: Covenant" is neither a speaker nor a speech.
        is_speech = ends_as_sentence if mark in _IN_PLAYS else lambda text: not is_title(text)
        pairs = zip(texts, speakers, strict=True)
        texts = [text for text, name in pairs if turns[name] > 1 and is_speech(text)]
    found = sum(bool(LETTER.search(text)) for text in texts)
    least = 0.1 if (is_dated and mark != _NOBODY) or mark in _IN_PLAYS else 0.4
    # IRC can have many notices to a message. Elsewhere, they may be the text itself.
    notices = 0 if mark in (_IRC, _TAB) else omissions.lines.total()
    return found if found >= max(least * len(lines), notices / 3) else 0


def _read(lines: Sequence[str], stamp: str, mark: str, omissions: Omissions) -> Passage:
    """Read lines whose headers are a `stamp` and then a speaker's `mark`. Both are patterns."""
    header_in = re.compile(f"(?:{stamp})(?:{mark})?" if stamp else mark).match
    headers = list(map(header_in, lines))
    turns = Counter(header["speaker"] for header in headers if header)
    # A speaker who has one turn must look like a name, and not like "Ana changed the subject to".
    most = 3 if stamp else 1
    names = {
        name: name.strip()
        for name, count in turns.items()
        if name is not None and (count > 1 or sum(map(str.islower, name.split())) <= most)
    }
    messages: list[tuple[str, list[str]]] = []
    is_open = False  # Whether a line with no header goes on with the last message.
    for line, header in zip(lines, headers, strict=True):
        if header and header["speaker"] in names:
            if is_open := not _NOTICE.match(text := line[header.end() :]):
                messages.append((names[header["speaker"]], [text]))
            else:
                omissions.lines["notice"] += 1
        elif header and stamp:
            is_open = False
            omissions.lines["notice"] += 1
        elif is_open and not _ASIDE.match(line):
            messages[-1][1].append(line)
        else:
            is_open = is_open and not line.startswith(_RULE)
            omissions.lines["notice"] += 1
    omissions.parts |= {"time stamps"} if stamp or _TIME in mark else set()
    omissions.parts |= {"speakers"} if mark != _NOBODY else set()
    texts = [" ".join(parts).strip() for _, parts in messages]
    omissions.lines["empty message"] += texts.count("")
    return Passage(texts, speakers=[speaker for speaker, _ in messages])
