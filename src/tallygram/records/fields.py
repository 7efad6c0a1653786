"""What tables and JSON share: finding a field by name, and reading weights."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from tallygram.records.batches import Batch
from tallygram.runtime.errors import DataError
from tallygram.runtime.limits import MAX_COUNT, shown

# 1,234 and 1.000 are left out: each is a thousand in one country and about one in another.
_WHOLE = re.compile(r"\+?(\d{1,3}(?:[ \u00a0\u202f']\d{3})+|\d{1,20})(?:[.,]00?)?")
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?[eE]\+?\d+")


class RowError(Exception):
    """A fault in one row. The reader adds the place."""


def matching(names: Sequence[str], field: str) -> list[int]:
    """Return where `field` stands among names: as typed or, failing that, in any case."""
    exact = [i for i, name in enumerate(names) if name == field]
    return exact or [i for i, name in enumerate(names) if _folded(name) == _folded(field)]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listed(names: Iterable[str]) -> str:
    """Show some field names in a message."""
    quoted = [repr(name[:40]) for name in names]
    return ", ".join(quoted[:20]) + (", ..." if len(quoted) > 20 else "")


def needs_field(name: str, fields: Iterable[str]) -> DataError:
    """Return the error for a file that has fields, when none was chosen."""
    return DataError(
        f"{name} has the fields {listed(fields)}; choose the text with --field, "
        "or read whole lines with --format text"
    )


def parse_weight(value: object) -> int:
    """Return a cell or a JSON value as a whole number."""
    if type(value) is str and value.isdecimal() and len(value) < 16:
        return int(value)
    number = value
    if isinstance(value, str) and (match := _WHOLE.fullmatch(value.strip())):
        number = int(re.sub(r"\D", "", match[1]))
    elif isinstance(value, str) and _SCIENTIFIC.fullmatch(value.strip()):
        number = float(value.replace(",", "."))
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if type(number) is not int or number < 0:
        raise RowError(
            f"the weight {shown(value)} is not a whole number; write it like 0, 7 or 1234"
        )
    if number > MAX_COUNT:
        raise RowError(f"the weight {shown(value)} is over {MAX_COUNT:,}; scale the weights down")
    return number


def batch_of_rows(
    kind: str, texts: list[str], weights: list[int], originals: list[str], preamble: str = ""
) -> Batch:
    """Make a batch of rows. If `weights` is empty, each row counts once."""
    return dataclasses.replace(
        Batch.of(texts),
        weights=np.array(weights, np.int64) if weights else None,
        originals=originals,
        preamble=preamble,
        kind=kind,
    )
