"""What tables, JSON and Parquet share: finding a field by name, and reading weights."""

import dataclasses
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tallygram.records.bad_rows import RowError
from tallygram.records.batches import Batch
from tallygram.runtime.errors import OPTION, DataError, UsageError
from tallygram.runtime.limits import MAX_COUNT, shown

_WHOLE = re.compile(r"\+?(\d{1,3}(?:[ \u00a0\u202f']\d{3})+|\d{1,20})(?:[.,]00?)?")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL = re.compile(r"((?:\d*[.,])?\d+(?:[eE][-+]?\d+)?)\s?(%)?")
_BAD = "a bad weight"
Field: TypeAlias = str | int | None
_Inside: TypeAlias = Callable[[Any], Mapping[str, Any] | None]
"""Gives the fields of a JSON object or a Parquet struct, and None for any other value."""


def matching(names: Sequence[str], field: str) -> list[int]:
    """Return where `field` stands among names: as typed or, failing that, in any case."""
    exact = [i for i, name in enumerate(names) if name == field]
    return exact or [i for i, name in enumerate(names) if _folded(name) == _folded(field)]


def steps(names: Sequence[str], field: str) -> Iterator[tuple[str, str]]:
    """Yield each name that a field could begin with, and the rest of the field.

    `meta.url` is one name, or else the name `meta` and the rest `url`.
    """
    for dot in [len(field), *(at for at, letter in enumerate(field) if letter == ".")]:
        if len(found := matching(names, field[:dot])) == 1:
            yield names[found[0]], field[dot + 1 :]


def default_field(file_name: str, names: Sequence[str], *, has_lines: bool = True) -> str:
    """Return the field to read when none was chosen: the only one, or else the one named `text`."""
    found = [0] if len(names) == 1 else matching(names, "text")
    if len(found) != 1:
        raise DataError(
            f"{file_name} has the fields {listed(names)}; choose the text with {OPTION.field}"
            + f", or read whole lines with {OPTION.format('text')}" * has_lines
        )
    return names[found[0]]


def dotted_names(record: Any, inside: _Inside, depth: int = 4) -> Iterator[str]:
    """List the fields as `--field` takes them, such as `id` and `meta.url`, to some depth."""
    for name, value in (inside(record) or {}).items():
        inner = dotted_names(value, inside, depth - 1) if depth > 1 else ()
        yield from [f"{name}.{each}" for each in inner] or [name]


def column_number(field: Field) -> int | None:
    """Return a field as a column number, if it is one."""
    if not re.fullmatch(r"-?\d{1,18}", str(field)):
        return None
    if int(str(field)) < 1:
        raise UsageError(f"column numbers start at 1, so there is no column {field}")
    return int(str(field))


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listed(names: Iterable[str]) -> str:
    """Show some field names in a message."""
    quoted = [repr(name[:40]) for name in names]
    return ", ".join(quoted[:20]) + (", ..." if len(quoted) > 20 else "")


def parse_weight(value: object, decimal_mark: str | None = None) -> int | float:
    """Return a cell or a JSON value as a whole number or, given a decimal mark, as a fraction."""
    if type(value) is str and value.isdecimal() and len(value) < 16:
        return int(value)
    from decimal import Decimal  # It would cost every command 0.4 MB.

    number = _number_in(value.strip(), decimal_mark) if isinstance(value, str) else value
    if not isinstance(number, int | float | Decimal) or type(number) is bool or not number >= 0:
        raise RowError(
            f"the weight {shown(value)} is not a plain number; write it like 0, 7 or 1234", _BAD
        )
    if number > MAX_COUNT:
        raise RowError(
            f"the weight {shown(value)} is over {MAX_COUNT:,}; scale the weights down", _BAD
        )
    if number % 1 and decimal_mark is None:
        raise RowError(
            f"the weight {shown(value)} is not a whole number. A weight says how many times to "
            "count a record, so multiply shares by the size of their sample, or by 10,000, and "
            "round them",
            _BAD,
            is_likely_in_every_row=True,
        )
    return float(number) if number % 1 else int(number)


def _number_in(cell: str, decimal_mark: str | None) -> int | float | None:
    if match := _WHOLE.fullmatch(cell):
        return int(re.sub(r"\D", "", match[1]))
    if (match := _AMBIGUOUS.fullmatch(cell)) and match[1] != decimal_mark:
        raise RowError(
            f"the weight {shown(cell)} is over a thousand in one country and a fraction in "
            f"another; write it as a whole number, with no {match[1]!r}, and scale shares likewise",
            _BAD,
            is_likely_in_every_row=True,
        )
    match = _DECIMAL.fullmatch(cell)
    return match and float(match[1].replace(",", ".")) / (100 if match[2] else 1)


def batch_of_rows(texts: list[str], weights: list[float], **about: Any) -> Batch:
    """Make a batch of rows. If `weights` is empty, each row counts once."""
    given = np.array(weights) if weights else None
    return dataclasses.replace(Batch.of(texts), weights=given, **about)
