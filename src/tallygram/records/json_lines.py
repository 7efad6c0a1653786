"""Read one field of each JSON object in a file with an object a line."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

import msgspec

from tallygram.records.bad_rows import BadRows, Place, RowError, check_decoded, cut_short
from tallygram.records.batches import BYTE_ORDER_MARK, Batch
from tallygram.records.decoding import TextFile, lines_of
from tallygram.records.fields import (
    Field,
    batch_of_rows,
    default_field,
    dotted_names,
    listed,
    needs_field,
    parse_weight,
    steps,
)
from tallygram.runtime.errors import OPTION, DataError
from tallygram.runtime.limits import shown

NO_FIELD, NOT_A_STRING, _BROKEN = "the field missing", "a text that is not a string", "broken JSON"
_MISSING = object()
_ONE_A_LINE = f"put one whole object on each line, or give {OPTION.format('json')} for an array"


def read_json_lines(
    file: TextFile, chunks: Iterable[str], field: Field, weight_field: Field, bad: BadRows
) -> Iterator[Batch]:
    """Yield the records. Blank lines are not records, and a null text is a blank one."""
    done = 0
    for chunk in chunks:
        if field is None and (record := _first_record(chunk)) is not None:
            field = only_field(file, record)
        lines, batch = lines_of(chunk), None
        if field is not None and weight_field is None:
            with contextlib.suppress(ValueError, RecursionError):
                batch = batch_of_rows(
                    _decoder(str(field))(lines), [], originals=lines, kind="jsonl"
                )
        if batch is None or bad.fault_in(batch.text):
            batch = _row_by_row(file, lines, done, field, weight_field, bad)
        done += len(lines)
        if batch.text:
            yield batch


@functools.cache
def _decoder(field: str) -> Callable[[list[str]], list[str]]:
    """Return a function that gives one field of each line, and builds no other value.

    It fails unless every line has a string or null under just that name.
    """
    kind: Any = str | None
    for depth, name in reversed(list(enumerate(names := field.split(".")))):
        # A key that is named `meta.title` comes before the path, so it must not be there.
        whole = [("whole", None, None)] * (depth == 0 and len(names) > 1)
        keys = {"value": name, "whole": field}
        kind = msgspec.defstruct("Row", [("value", kind), *whole], rename=keys, gc=False)
    decode, pick = msgspec.json.Decoder(kind).decode, attrgetter(".".join(["value"] * len(names)))
    return lambda lines: [text or "" for text in map(pick, map(decode, lines))]


def only_field(file: TextFile, first: dict[str, Any]) -> str:
    """Return the field to read when none was chosen: the first object decides."""
    names = list(dotted_names(first, _inside))
    if not names:
        raise DataError(
            f"{file.name} begins with an empty object; choose the text with {OPTION.field}"
        )
    if (field := default_field(names)) is None:
        raise needs_field(file.name, names)
    return field


def _first_record(chunk: str) -> dict[str, Any] | None:
    for line in lines_of(chunk):
        with contextlib.suppress(RowError):
            return parse_record(line.lstrip(BYTE_ORDER_MARK))
    return None


def _row_by_row(
    file: TextFile, lines: list[str], done: int, field: Field, weight_field: Field, bad: BadRows
) -> Batch:
    texts: list[str] = []
    weights: list[float] = []
    rows: list[str] = []
    for number, line in enumerate(lines, done + 1):
        row = line.lstrip(BYTE_ORDER_MARK)  # Files that were joined keep theirs.
        if not row or row.isspace():
            continue
        try:
            if bad.skip:
                check_decoded(row, file)
            text, weight = text_and_weight(parse_record(row), str(field), weight_field, bad)
            bad.check(text)
        except RecursionError:
            bad.meet(RowError(f"too deeply nested; {_ONE_A_LINE}", _BROKEN), Place(file, number))
            continue
        except RowError as error:
            if bad.skip and _is_cut_short(row):
                raise cut_short(Place(file, number)) from None
            bad.meet(error, Place(file, number))
            continue
        texts.append(text)
        weights += weight
        rows.append(row)
    return batch_of_rows(texts, weights, originals=rows, kind="jsonl")


def _is_cut_short(row: str) -> bool:
    """Tell a last line that begins an object and does not finish it."""
    if row.endswith(("\n", "\r")) or not row.lstrip().startswith("{"):
        return False
    with contextlib.suppress(RowError):
        parse_record(row)
        return False
    return True


def parse_record(row: str) -> dict[str, Any]:
    """Parse a row. Python's own parser is slower, but also takes the NaN that it writes."""
    try:
        try:
            record = msgspec.json.decode(row)
        except ValueError:
            record = json.loads(row, strict=False)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "too deeply nested, or a number too long")
        raise RowError(f"not valid JSON ({reason}); {_ONE_A_LINE}", _BROKEN) from None
    if not isinstance(record, dict):
        raise RowError(f"not a JSON object; {_ONE_A_LINE}", _BROKEN)
    return record


def text_and_weight(
    record: dict[str, Any], field: str, weight_field: Field, bad: BadRows
) -> tuple[str, list[float]]:
    """Return an object's text, and a list that holds its weight if it has one."""
    text = _value_of(record, field)
    if type(text) is not str or not text.isascii():
        text = text_of(text, field)
    if weight_field is None:
        return text, []
    return text, [parse_weight(_value_of(record, weight_field), bad.decimal_mark)]


def _value_of(record: dict[str, Any], field: str | int) -> object:
    value = record[str(field)] if field in record else _value_at(record, str(field))
    if value is _MISSING:
        among = f" among {listed(dotted_names(record, _inside))}" if record else ""
        raise RowError(f"no field {shown(field)}{among}; check the name or mend the row", NO_FIELD)
    return value


def _value_at(value: Any, field: str) -> object:
    """Follow a dotted path. At an array, it goes to one element by number, or else to them all."""
    if not field or value is None:
        return value
    if isinstance(value, list):
        number, _, rest = field.partition(".")
        if number.isdecimal():
            return _value_at(value[int(number)], rest) if int(number) < len(value) else None
        found = [each for item in value if (each := _value_at(item, field)) is not _MISSING]
        return found if found or not value else _MISSING
    names = list(value) if isinstance(value, dict) else []
    values = (_value_at(value[name], rest) for name, rest in steps(names, field))
    return next((each for each in values if each is not _MISSING), _MISSING)


def _inside(value: object) -> dict[str, Any] | None:
    """Return the fields of an object, or of the first element of an array."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else None


def text_of(value: object, field: str | int) -> str:
    """Return a field's value as a text. Each string of an array is a line."""
    if value is None:
        return ""
    if isinstance(value, list):
        return "\n".join(text_of(item, field) for item in value)
    if not isinstance(value, str):
        raise RowError(
            f"the field {shown(field)} is not a string; choose another or mend the row",
            NOT_A_STRING,
        )
    try:
        value.encode()
    except UnicodeEncodeError:
        raise RowError(
            f"the field {shown(field)} holds half of a surrogate pair; mend the row",
            "a lone surrogate",
        ) from None
    return value
