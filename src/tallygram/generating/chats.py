"""Find the messages of a chat log, or the speeches of a play, and who said each.

In "5/7/21, 6:12 AM - Ana: see you", all that stands before "see you" is the message's header: a
time stamp and a speaker. The shape of the stamps is learned from the file. Then some lines are read
with each way of marking a speaker, and the way that gives the most messages is kept.
In JSON or CSV, a message is a record with the usual names for a text and for a time or a sender.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import mode
from typing import Any, NamedTuple

import xxhash

from tallygram.generating.checks import HIDDEN, ends_as_sentence, is_title
from tallygram.generating.reading import LETTER, Omissions, Passage, parsed
from tallygram.records.fields import listed
from tallygram.records.sources import FileSource, Source
from tallygram.runtime.errors import OPTION, DataError
from tallygram.text.characters import IDEOGRAPHS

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
_NOTICE = re.compile(
    r"\u200e|<[^<>]+>$|(?:null|.{1,99} \(file attached\)|Missed \w+ call|Pinned a message"
    r"|This message was deleted|You deleted this message|Joined the server)\.?$"
)
_ASIDE = re.compile(r"[-*<>=!]{3}|[\[{].*[\]}]$|\d{4}\D{1,2}\d+\D{1,2}\d+\D{0,12}$")
_CLOSING = re.compile(r"={20}|\{\w+\}$")  # It ends a message: a rule, or the likes of "{Embed}".
_RUNS, _RUN = 8, 50  # The runs of lines that are tried, and the lines in each.

_TEXTS = "text", "content", "contents", "message"
_SPEAKERS = "from", "sender", "speaker", "author", "user"
# Cut from a message: a mark such as "<This message was edited>", a link, or an opening "@ana".
_CUT = re.compile(
    r"<[^\s\d<>@][^<>]{0,99}>|\u200e|(?:https?://|www\.)[!-~]+|^(?:<?@[!-~]+\s+)+"
    r"|(?a:(?<![\w@.-])[\w.-]{1,99}\.(?:(?:com|org|net)\b|[a-z]{2,6}/)[!-~]*)"
)
# Hidden, as names are: a mention, an e-mail address, or a number of seven digits or more.
_PRIVATE = re.compile(
    r"<?(?a:\b[\w.+-]{1,64})?@[!&]?\w[\w.#>-]*|\+?\(?\d(?:[\s().‐-—-]{0,2}\d){6,}"
)
_ADDRESSED = re.compile(f"^(?:[{HIDDEN} ]+[,:，：] ?)+")  # As in "Ana, see you".
_WORD = rf"[^\W\d_{IDEOGRAPHS}]{{2,}}"
_NOT_NAMES = {"the", "you", "me", "my", "of", "and", "de", "la", "el", "le", "der", "van"}
_TAG = re.compile(r"#\d+$| ?\(.*\)$", re.MULTILINE)  # As in "ana#1234" and "ana (pinned)".


class Chat(NamedTuple):
    """Messages, and who wrote each. A speaker is empty if unknown, and has a line for each name."""

    texts: list[str]
    speakers: list[str]
    is_play: bool = False


class Speakers:
    """Takes from chats what the `wanted` people wrote, or what all did, with nothing private."""

    def __init__(self, wanted: Sequence[str], omissions: Omissions, hashes: set[int]) -> None:
        self._wanted, self._met, self.omissions = wanted, set[str](), omissions
        self._names, self._saved = set[str](), hashes

    def messages_in(self, chat: Chat) -> Passage:
        """Return the messages, and note who speaks. Their names are hidden later, by `hide`."""
        self._met |= (speakers := set(chat.speakers))
        chosen = {s for s in speakers if not self._wanted or any(_is(n, s) for n in self._wanted)}
        everyone = "" if chat.is_play else _TAG.sub("", "\n".join(speakers)).lower()
        # People also type "Jose" for José, and the given name 小明 for 王小明.
        unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", everyone))
        given = re.findall(rf"\b[{IDEOGRAPHS}]([{IDEOGRAPHS}]{{2}})\b", everyone)
        names = re.findall(f"{_WORD}|[{IDEOGRAPHS}]{{2,}}", f"{everyone} {unaccented}")
        self._names |= {*names, *given} - _NOT_NAMES
        texts = []
        for text, speaker in zip(chat.texts, chat.speakers, strict=True):
            is_notice, text = _NOTICE.match(text), " ".join(_CUT.sub("", text).split())
            if is_notice or not text or speaker not in chosen:
                sort = "notice" if is_notice else "unwanted message" if text else "empty message"
                self.omissions.lines[sort] += 1
            else:
                texts.append(text)
        self.omissions.parts |= {"speakers"} if any(speakers) else set()
        return Passage(texts, is_chat=True)

    def hide(self, passage: Passage) -> Passage:
        """Make every name and private number HIDDEN, since to cut one would break its sentence."""
        if self._saved:  # A saved generator has only hashes, so find the words that they stand for.
            text = "\n".join(passage.texts).lower()
            patterns = _WORD, *(f"(?=([{IDEOGRAPHS}]{{{size}}}))" for size in range(2, 9))
            found = {word for pattern in patterns for word in re.findall(pattern, text)}
            self._names |= {word for word in found if _hash(word) in self._saved}
        unspaced = [name for name in self._names if not re.match(_WORD, name)]
        words = re.compile("|".join([_WORD, *sorted(unspaced, key=len, reverse=True)]))
        texts = [
            words.sub(lambda word: HIDDEN if word[0].lower() in self._names else word[0], text)
            for text in (_PRIVATE.sub(HIDDEN, text) for text in passage.texts)
        ]
        if passage.is_chat:
            texts = list(filter(None, (_ADDRESSED.sub("", text) for text in texts)))
        return passage._replace(texts=texts)

    def hashes(self) -> list[int]:
        """Return a hash of each name that is hidden, for a generator to keep."""
        return sorted(self._saved | set(map(_hash, self._names)))

    def require_all(self) -> None:
        """Refuse a name that none of the chats had."""
        for name in self._wanted:
            if not any(_is(name, speaker) for speaker in self._met):
                met = listed(sorted({s.partition("\n")[0] for s in self._met if s})) or "not named"
                raise DataError(f"{OPTION.speaker} {name!r} wrote nothing; the speakers are {met}")


def _hash(name: str) -> int:
    return xxhash.xxh32_intdigest(name.encode(errors="replace"))


def _is(name: str, speaker: str) -> bool:
    """Tell whether a speaker has this name, whatever its case, spaces and marks."""
    names = [name, *speaker.split("\n"), *_TAG.sub("", speaker).split("\n")]
    typed, *known = (re.sub(r"\W", "", each.casefold()) or each for each in names)
    return typed in known


def exported_chat(source: Source) -> Chat | None:
    """Return the messages of a JSON or CSV file, or None if it is no chat."""
    if not isinstance(source, FileSource) or source.format not in ("json", "jsonl", "csv"):
        return None
    field = str(source.reading.field or _TEXTS[0]).lower().rpartition(".")[2]
    is_plain = source.file.is_regular and field in _TEXTS and not source.reading.weight_field
    chat, records = Chat([], []), list(_messages_in(parsed(source))) if is_plain else []
    usual = mode([kind for kind, text, _ in records if text] or [""])
    for kind, text, who in records:  # A notice, such as a call, has a type of its own.
        chat.texts.append(text if kind in (usual, "Default", "Reply") else "<notice>")
        names = [who[key] for key in who if "name" in key] if isinstance(who, dict) else [who]
        chat.speakers.append("\n".join(map(str, filter(None, names))))
    shortest = 0 if any(chat.speakers) else 15  # Shorter texts are names, and long ones documents.
    return chat if shortest < len("".join(chat.texts)) / max(len(records), 1) < 300 else None


def _messages_in(value: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield the type, the text and the speaker of each message, at any depth."""
    record = {str(k).lower().strip(): value[k] for k in value} if isinstance(value, dict) else {}
    if record.keys() & _TEXTS and record.keys() & {"from", "sender", "date", "timestamp"}:
        text, who = (next(filter(None, map(record.get, keys)), "") for keys in (_TEXTS, _SPEAKERS))
        yield str(record.get("type")), _joined(text), who
    else:
        for inner in value if isinstance(value, list) else record.values():
            yield from _messages_in(inner)


def _joined(text: Any) -> str:
    """Return a text that may be in pieces: ["ask ", {"type": "mention", "text": "Ana"}]."""
    if isinstance(text, dict):
        kind = str(text.get("type"))
        return HIDDEN if "mention" in kind else "" if kind == "link" else _joined(text.get("text"))
    return "".join(map(_joined, text)) if isinstance(text, list) else str(text or "")


def chat_in(lines: Sequence[str], omissions: Omissions) -> Chat | None:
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
    texts, speakers, _ = _read(lines, stamp, mark, omissions)
    turns = Counter(speakers)
    is_dated = bool(stamp) or _TIME in mark
    if not is_dated or mark == _TAB or (mark == _ALONE and not all(texts)):
        # Weak marks need more evidence: "Alien: Covenant" is neither a speaker nor a speech.
        is_speech = ends_as_sentence if mark in _IN_PLAYS else lambda text: not is_title(text)
        pairs = zip(texts, speakers, strict=True)
        texts = [text for text, name in pairs if turns[name] > 1 and is_speech(text)]
    found = sum(bool(LETTER.search(text)) for text in texts)
    least = 0.1 if (is_dated and mark != _NOBODY) or mark in _IN_PLAYS else 0.4
    # IRC and Discord can have many notices to a message. Elsewhere, they may be the text itself.
    notices = 0 if mark in (_IRC, _TAB, _ALONE) else omissions.lines.total()
    return found if found >= max(least * len(lines), notices / 3) else 0


def _read(lines: Sequence[str], stamp: str, mark: str, omissions: Omissions) -> Chat:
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
            is_open = is_open and not _CLOSING.match(line)
            omissions.lines["notice"] += 1
    omissions.parts |= {"time stamps"} if stamp or _TIME in mark else set()
    texts = [" ".join(parts).strip() for _, parts in messages]
    return Chat(texts, [speaker for speaker, _ in messages], mark in _IN_PLAYS)
