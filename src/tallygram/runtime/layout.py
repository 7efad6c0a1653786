"""Lay out results as text for a terminal, or as JSON."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import repeat

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_NOT_CONTROL = bytes([ord("\n"), *range(0x20, 0x7F), *range(0x80, 0x100)])
_C1_CONTROL = re.compile(rb"\xc2[\x80-\x9f]")


def plain(text: str) -> str:
    """Escape control characters, so that text cannot break a row or steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def escaped(text: str, *, by_line: bool = False) -> str:
    """Escape as Python does, so that a text stays in its cell and can be read back exactly.

    With `by_line`, each line is a text of its own.
    """
    text = text.replace("\\", "\\\\")
    if text.startswith('"'):  # A CSV reader would take it for the start of a quoted cell.
        text = "\\" + text
    if not by_line:
        return text if text.isprintable() else plain(text)
    text = text.replace('\n"', '\n\\"') if '"' in text else text
    data = text.encode(errors="replace")  # Searching bytes is several times quicker than a pattern.
    is_plain = not (data.translate(None, _NOT_CONTROL) or _C1_CONTROL.search(data))
    if is_plain and "\u2028" not in text and "\u2029" not in text:
        return text
    return "\n".join(map(plain, text.split("\n")))


def visible(token: object) -> str:
    """Show a token so that white space can be seen."""
    text = str(token)
    return text if text.isprintable() and text == text.strip() else repr(text)


def json_line(value: object) -> bytes:
    """Return strict JSON, in which an infinite value is null, and a line feed."""
    return json_lines([value])


def json_lines(values: Iterable[object]) -> bytes:
    """Return the same for many values. NumPy's become Python's, and any other object its text."""
    import msgspec

    encoder = msgspec.json.Encoder(enc_hook=lambda value: getattr(value, "tolist", value.__str__)())
    return encoder.encode_lines(values)


def table(rows: Iterable[Sequence[str]], align: str) -> str:
    """Lay out rows in columns. `align` has a `<` or a `>` for each."""
    columns = map(_padded, zip(*rows, strict=True), align)
    return "\n".join(map(str.rstrip, map("  ".join, zip(*columns, strict=True))))


def _padded(cells: Sequence[str], side: str) -> Iterable[str]:
    pad = str.ljust if side == "<" else str.rjust
    if "".join(cells).isascii():
        return map(pad, cells, repeat(max(map(len, cells))))
    widths = list(map(width_of, cells))
    most = max(widths)
    return [pad(cell, len(cell) + most - width) for cell, width in zip(cells, widths, strict=True)]


def width_of(text: str) -> int:
    """Count the columns that a terminal gives a text. A Chinese character takes two."""
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c)
    )
