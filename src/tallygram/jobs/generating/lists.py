"""Put a list one entry to a line, however it was typed: numbered, bulleted or run together."""

import re
from collections.abc import Sequence

_MARKER = re.compile(r"(?:[-*+•·]|\d+[.)])\s+|\d+[、．]\s*")
_FIGURE = re.compile(r"[,;\t] ?[\d.]+$")  # A count or a rank, as in "Ann,120".
_SEPARATORS = ",;、，；|\t"
_SEPARATOR = re.compile(f"[{_SEPARATORS}\n]")
_STOP = re.compile(r"[。！？]|\w{3}[.!?](?!\w)")
_AROUND = ' "“”[]'
_LEAST_A_LINE = 5  # Fewer may be the parts of one entry, as in "Smith, John".
_LEAST_WORDS = 20  # For one line with no commas to be a list of words.
_LONGEST_MEAN = 30  # Bytes of UTF-8, so about five words or ten Chinese characters.


def one_a_line(texts: list[str]) -> list[str]:
    """Return the entries of "1. Ann" and "2. Bo", or of "Ann, Bo, ...". Other text is unchanged."""
    lines = [line for text in texts for line in map(str.strip, text.split("\n")) if line]
    marked = [line[marker.end() :] for line in lines if (marker := _MARKER.match(line))]
    if len(marked) > 0.75 * len(lines):  # The other lines are titles.
        return marked
    if sum(bool(_FIGURE.search(line)) for line in lines) > 0.75 * len(lines):
        return [_FIGURE.sub("", line) for line in lines]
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
