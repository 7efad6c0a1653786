"""Read a file that is one JSON value: an array of strings or objects, or an object with one."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tallygram.records.bad_rows import BadRows, Place, RowError, check_decoded
from tallygram.records.batches import BATCH_SIZE, Batch, line_feeds
from tallygram.records.decoding import TextFile
from tallygram.records.fields import Field, batch_of_rows, matching
from tallygram.records.json_lines import (
    NO_FIELD,
    NOT_A_STRING,
    only_field,
    parse_record,
    text_and_weight,
    text_of,
)
from tallygram.runtime.errors import DataError, LimitError
from tallygram.runtime.limits import MAX_LINE, shown

_FIRST_LINE = re.compile(r"\s*([^\r\n]*)\s*")
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def is_json_lines(start: str, field: Field) -> bool:
    """Tell from the start of a file whether it is JSON Lines.

    A file of one line, such as `{"names": ["ann", "bo"]}`, is not if the records are inside it.
    """
    match = _FIRST_LINE.match(start)
    if not match or not match[1].startswith("{"):
        return False
    try:
        record = parse_record(match[1])
    except RowError:
        return False
    return match.end() < len(start) or _array_in(record, field) is None


def read_json_array(
    file: TextFile, chunks: Iterable[str], field: Field, weight_field: Field, bad: BadRows
) -> Iterator[Batch]:
    """Yield a record for each element. Its original is the element as one line of JSON."""
    value = _parse(file, chunks)
    items = _array_in(value, field) if isinstance(value, dict) else value
    is_named = isinstance(value, dict) and field is not None and matching(list(value), str(field))
    texts: list[str] = []
    weights: list[float] = []
    rows: list[str] = []
    key, size = field, 0
    for number, item in enumerate(items if isinstance(items, list) else [value], 1):
        line = _as_json(item)
        try:
            if isinstance(item, dict):
                key = only_field(file, item) if key is None else key
                text, weight = text_and_weight(item, str(key), weight_field, bad)
            elif not isinstance(item, str | None):
                raise RowError(
                    f"{shown(item)} is not a string or an object; put it in quotes", NOT_A_STRING
                )
            elif weight_field is not None or not (field is None or is_named):
                raise RowError(
                    f"{shown(item)} has no fields; leave out --field and --weight-field", NO_FIELD
                )
            else:
                text, weight = text_of(item, field or "text"), []
            if bad.skip:
                check_decoded(line, file)
                bad.check(text)
        except RowError as error:
            if not isinstance(items, list):
                raise DataError(f"{file.name}: {error}") from None
            bad.meet(error, Place(file, number, "item"))
            continue
        texts.append(text)
        weights += weight
        rows.append(_escaped_if_need_be(line, item, file.encoding))
        size += len(rows[-1])
        if size >= BATCH_SIZE:
            yield batch_of_rows(texts, weights, originals=rows, kind="json")
            texts, weights, rows, size = [], [], [], 0
    if rows or items == []:  # So that an empty array is written back as one.
        yield batch_of_rows(texts, weights, originals=rows, kind="json")


def _parse(file: TextFile, chunks: Iterable[str]) -> object:
    held, size = [], 0
    for chunk in chunks:
        held.append(line_feeds(chunk))
        if (size := size + len(chunk)) > MAX_LINE:
            raise LimitError(
                f"{file.name} is one JSON value of over {MAX_LINE:,} characters; "
                "save it as JSON Lines, with one object a line"
            )
    try:
        return json.loads("".join(held), strict=False)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{file.place(error.lineno)}, column {error.colno}: not valid JSON ({error.msg}); "
            "give one whole array, or one object a line, or read whole lines with --format text"
        ) from None
    except (ValueError, RecursionError):
        raise DataError(
            f"{file.name} is too deeply nested, or has a number too long; save a flat array"
        ) from None


def _array_in(record: dict[str, Any], field: Field) -> list[Any] | None:
    """Return the array that the field names, or else the only one that could hold the texts."""
    names = list(record)
    if field is not None and (found := matching(names, str(field))):
        values = [record[names[index]] for index in found]
    else:
        values = _arrays_of(record, str) if field is None else []
        values = values or _arrays_of(record, dict)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else None


def _arrays_of(record: dict[str, Any], kind: type) -> list[Any]:
    arrays = (value for value in record.values() if isinstance(value, list))
    return [array for array in arrays if any(isinstance(item, kind) for item in array)]


def _escaped_if_need_be(line: str, item: object, encoding: str) -> str:
    """Return an element's line of JSON, with escapes if the file's encoding needs them."""
    try:
        line.encode(encoding)
    except UnicodeError:
        line = json.dumps(item)
    return line + "\n"
