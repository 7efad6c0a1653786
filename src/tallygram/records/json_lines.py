"""Read one field of each JSON object in a file with an object a line."""

import contextlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from tallygram.records.batches import BYTE_ORDER_MARK, Batch
from tallygram.records.decoding import TextFile
from tallygram.records.fields import (
    RowError,
    batch_of_rows,
    listed,
    matching,
    needs_field,
    parse_weight,
)
from tallygram.runtime.errors import DataError
from tallygram.runtime.limits import shown

_ONE_A_LINE = "put one whole object on each line, or give --format json for an array"


def read_json_lines(
    file: TextFile, chunks: Iterable[str], field: str | int | None, weight_field: str | int | None
) -> Iterator[Batch]:
    """Yield the records. Blank lines are not records, and a null text is a blank one."""
    done = 0
    for chunk in chunks:
        lines = _lines(chunk)
        texts: list[str] = []
        weights: list[int] = []
        rows = [line for line in lines if not line.isspace()]
        try:
            for row in rows:
                try:
                    record = orjson.loads(row)
                    text = record[field]
                except (ValueError, LookupError, TypeError):
                    text = None
                if type(text) is not str or type(record) is not dict:
                    record = parse_record(row)
                    if field is None:
                        raise needs_field(file.name, record)
                    text = text_of(value_of(record, field), field)
                if weight_field is not None:
                    weights.append(parse_weight(value_of(record, weight_field)))
                texts.append(text)
        except RowError as error:
            line = done + lines.index(rows[len(texts)]) + 1
            raise DataError(f"{file.place(line)}: {error}") from None
        done += len(lines)
        if rows:
            yield batch_of_rows("jsonl", texts, weights, rows)


def _lines(chunk: str) -> list[str]:
    lines = io.StringIO(chunk, newline="").readlines()
    if BYTE_ORDER_MARK in chunk:  # Files that were joined keep theirs, at the start of a line.
        return [line.lstrip(BYTE_ORDER_MARK) or "\n" for line in lines]
    return lines


def parse_record(row: str) -> dict[str, Any]:
    """Parse a row. Python's own parser is slower, but also takes the NaN that it writes."""
    with contextlib.suppress(ValueError):
        if type(record := orjson.loads(row)) is dict:
            return record
    try:
        record = json.loads(row, strict=False)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "too deeply nested, or a number too long")
        raise RowError(f"not valid JSON ({reason}); {_ONE_A_LINE}") from None
    if not isinstance(record, dict):
        raise RowError(f"not a JSON object; {_ONE_A_LINE}")
    return record


def value_of(record: dict[str, Any], field: str | int) -> object:
    """Return a field of an object."""
    if field in record:
        return record[str(field)]
    names = list(record)
    found = matching(names, str(field))
    if len(found) != 1:
        among = f" among {listed(names)}" if names else ""
        raise RowError(f"no field {shown(field)}{among}; check the name or mend the row")
    return record[names[found[0]]]


def text_of(value: object, field: str | int) -> str:
    """Return a field's value as a text."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise RowError(f"the field {shown(field)} is not a string; choose another or mend the row")
    if re.search("[\ud800-\udfff]", value):
        raise RowError(f"the field {shown(field)} holds half of a surrogate pair; mend the row")
    return value
