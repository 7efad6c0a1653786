"""Normalise text as cc_net does before its published models see it.

`“Café” no. 12—ÉTÉ…` becomes `"cafe" no. 00 - ete...`. Each character is lower-cased and loses its
accents, a digit becomes 0, some marks become ASCII, and a control character is dropped. Line feeds
are kept here, since they divide the sequences.
"""

import unicodedata

import numpy as np

from tallygram.runtime.arrays import U8, Out
from tallygram.runtime.kernels import kernel
from tallygram.text.characters import CODE_POINTS, CharacterTable
from tallygram.text.spans import character_at

_MARKS_THAT_BECOME = {
    '"': "„“”«»「」《》", "'": "´’", ",": "，、", ".": "。", ". ": "．", "...": "…", ":": "∶：",
    ";": "；", "?": "？", "!": "！", "(": "（", ")": "）", "[": "【", "]": "】", "<": "〈",
    ">": "〉", "-": "–━►", " - ": "—", "~": "～", "%": "％",
}  # fmt: skip
_PLAIN = {mark: plain for plain, marks in _MARKS_THAT_BECOME.items() for mark in marks}
_WIDTH = 12  # The most bytes that a character becomes. That is at most three times its own.
_replacements = np.zeros(CODE_POINTS * _WIDTH, np.uint8)  # Only the pages in use take memory.


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Mn" or (category == "Cc" and character != "\n"):
        return ""
    return "0" if category == "Nd" else _PLAIN.get(character, character)


def _store_replacement(character: str) -> int:
    """Store the bytes that a character becomes, and return one more than their number."""
    plain = "".join(map(_plain, unicodedata.normalize("NFD", character.lower()))).encode()
    _replacements[ord(character) * _WIDTH :][: len(plain)] = list(plain)
    return len(plain) + 1


_sizes = CharacterTable(_store_replacement)


def normalise(text: bytes) -> bytes:
    """Normalise valid UTF-8."""
    if not text.isascii() and "Σ".encode() in text:  # Its lower case depends on its neighbours.
        text = text.decode().lower().encode()
    data = np.frombuffer(text, np.uint8)
    out = np.empty(3 * len(data) + 1, np.uint8)
    return out[: _replace(data, _sizes.covering(data), _replacements, out)].tobytes()


@kernel
def _replace(data: U8, sizes: U8, replacements: U8, out: Out[U8]) -> int:
    at = used = 0
    while at < len(data):
        code, at = character_at(data, at)
        size = sizes[code] - 1
        out[used] = replacements[code * _WIDTH]
        if size > 1:
            for i in range(1, size):
                out[used + i] = replacements[code * _WIDTH + i]
        used += size
    return used
