"""Read one field of JSON: from an object on each line, or from each element of an array."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec

from tallygram.records.bad_rows import BadRows, Place, RowError, check_decoded, cut_short
from tallygram.records.batches import BATCH_SIZE, BYTE_ORDER_MARK, Batch, Wrapper, line_feeds
from tallygram.records.decoding import TextFile, lines_of
from tallygram.records.fields import (
    Field,
    batch_of_rows,
    default_field,
    dotted_names,
    listed,
    matching,
    parse_weight,
    steps,
)
from tallygram.runtime.errors import OPTION, DataError, LimitError
from tallygram.runtime.limits import MAX_LINE, shown

_NO_FIELD = "the field missing"
_NOT_A_STRING = "a text that is not a string"
_BROKEN = "broken JSON"
_MISSING = object()
_ONE_A_LINE = f"put one whole object on each line, or give {OPTION.format('json')} for an array"
_FIRST_LINE = re.compile(r"\s*([^\r\n]*)\s*")
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_STRING_OR_LINE_BREAK = re.compile(r"""("(?:[^"\\]++|\\.)*+")|\n\s*""")
_DECODER = json.JSONDecoder(strict=False)
_DEEPEST = 4  # Objects around an array that is found without `--field`.


def read_json_lines(
    file: TextFile, chunks: Iterable[str], field: Field, weight_field: Field, bad: BadRows
) -> Iterator[Batch]:
    """Yield the records. Blank lines are not records, and a null text is a blank one."""
    done = 0
    for chunk in chunks:
        if field is None and (record := _first_record(chunk)) is not None:
            field = _only_field(file, record)
        lines, batch = lines_of(chunk), None
        if field is not None and weight_field is None:
            with contextlib.suppress(ValueError, RecursionError):
                texts = _decoder(str(field))(lines)
                batch = batch_of_rows(texts, [], originals=lines, kind="jsonl")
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


def _only_field(file: TextFile, first: dict[str, Any]) -> str:
    """Return the field to read when none was chosen: the first object decides."""
    names = list(dotted_names(first, _inside))
    if not names:
        raise DataError(
            f"{file.name} begins with an empty object; choose the text with {OPTION.field}"
        )
    return default_field(file.name, names)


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
            text, weight = _text_and_weight(parse_record(row), str(field), weight_field, bad)
            bad.check(text)
        except RecursionError:
            bad.meet(RowError(f"too deeply nested; {_ONE_A_LINE}", _BROKEN), Place(file, number))
        except RowError as error:
            if bad.skip and _is_cut_short(row):
                raise cut_short(Place(file, number)) from None
            bad.meet(error, Place(file, number))
        else:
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


def _text_and_weight(
    record: dict[str, Any], field: str, weight_field: Field, bad: BadRows
) -> tuple[str, list[float]]:
    """Return an object's text, and a list that holds its weight if it has one."""
    text = _text_of(_value_of(record, field), field)
    if weight_field is None:
        return text, []
    return text, [parse_weight(_value_of(record, weight_field), bad.decimal_mark)]


def _value_of(record: dict[str, Any], field: str | int) -> object:
    value = record[str(field)] if field in record else _value_at(record, str(field))
    if value is _MISSING:
        among = f" among {listed(dotted_names(record, _inside))}" if record else ""
        raise RowError(f"no field {shown(field)}{among}; check the name or mend the row", _NO_FIELD)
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


def _text_of(value: object, field: str | int) -> str:
    """Return a field's value as a text. Each string of an array is a line."""
    if value is None:
        return ""
    if isinstance(value, list):
        return "\n".join(_text_of(item, field) for item in value)
    if not isinstance(value, str):
        raise RowError(
            f"the field {shown(field)} is not a string; choose another or mend the row",
            _NOT_A_STRING,
        )
    try:
        value.encode()
    except UnicodeEncodeError:
        raise RowError(
            f"the field {shown(field)} holds half of a surrogate pair; mend the row",
            "a lone surrogate",
        ) from None
    return value


def is_json_lines(start: str, field: Field) -> bool:
    """Tell from the start of a file whether it is JSON Lines.

    A file of one line is not, if it has the records in an array: `{"names": ["ann", "bo"]}`.
    """
    match = _FIRST_LINE.match(start)
    if not match or not match[1].startswith("{"):
        return False
    try:
        record = parse_record(match[1])
    except RowError:
        return False
    return match.end() < len(start) or _find_array(record, field) is None


def read_json_array(
    file: TextFile,
    chunks: Iterable[str],
    field: Field,
    weight_field: Field,
    bad: BadRows,
    *,
    text_only: bool,
) -> Iterator[Batch]:
    """Yield a record for each element. Its original is the element as it was typed, on one line."""
    document, value = _parse(file, chunks)
    about: dict[str, Any] = {"kind": "jsonl"}  # An object with no array in it is one record.
    items, typed = [value], iter([document.strip()])
    if found := _find_array(value, field):
        path, items, field = found
        if weight_field is not None:
            weight_field = str(weight_field).removeprefix(".".join([*path, ""]))
        about["kind"], typed = "json", repeat("")
        if not text_only or bad.skip:
            about["wrapper"], typed = _cut_out(document, value, path)
    texts: list[str] = []
    weights: list[float] = []
    rows: list[str] = []
    size = 0
    for number, (item, row) in enumerate(zip(items, typed, strict=False), 1):
        try:
            check_decoded(row, file)
            if isinstance(item, dict):
                field = _only_field(file, item) if field is None else field
                text, weight = _text_and_weight(item, str(field), weight_field, bad)
            elif not isinstance(item, str | None):
                raise RowError(
                    f"{shown(item)} is not a string or an object; put it in quotes", _NOT_A_STRING
                )
            elif item is not None and (weight_field is not None or field is not None):
                raise RowError(
                    f"{shown(item)} has no fields; leave out {OPTION.field} and "
                    f"{OPTION.weight_field}",
                    _NO_FIELD,
                )
            else:
                text, weight = _text_of(item, "text"), [0] * (weight_field is not None)
            bad.check(text)
        except RowError as error:
            if not found:
                raise DataError(f"{file.name}: {error}") from None
            bad.meet(error, Place(file, number, "item"))
            continue
        texts.append(text)
        weights += weight
        rows.append(_on_one_line(row) + "\n")
        size += len(text) + len(row) + 1
        if size >= BATCH_SIZE:
            yield batch_of_rows(texts, weights, originals=rows, **about)
            texts, weights, rows, size = [], [], [], 0
    if rows or not items:  # So that an empty array is written back as one.
        yield batch_of_rows(texts, weights, originals=rows, **about)


def _parse(file: TextFile, chunks: Iterable[str]) -> tuple[str, Any]:
    """Return a file's text, and its value."""
    held, size = [], 0
    for chunk in chunks:
        held.append(line_feeds(chunk))
        if (size := size + len(chunk)) > MAX_LINE:
            raise LimitError(
                f"{file.name} is one JSON value of over {MAX_LINE:,} characters; "
                "save it as JSON Lines, with one object a line"
            )
    try:
        return (document := "".join(held)), _DECODER.decode(document)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{file.place(error.lineno)}, column {error.colno}: not valid JSON ({error.msg}); give "
            "one whole array, or one object a line, or read whole lines with "
            f"{OPTION.format('text')}"
        ) from None
    except (ValueError, RecursionError):
        raise DataError(
            f"{file.name} is too deeply nested, or has a number too long; save a flat array"
        ) from None


def _find_array(value: Any, field: Field) -> tuple[list[str], list[Any], Field] | None:
    """Return the names that lead to the array of records, the array, and its elements' field.

    It is the first array on the field's path, or else the only one that could hold the texts.
    """
    if not isinstance(value, dict):
        return ([], value, field) if isinstance(value, list) else None
    if field is None and matching(list(value), "text"):
        field = "text"
    if field is not None and (named := list(steps(list(value), str(field)))):
        name, rest = named[0]
        if isinstance(value[name], list) and not rest.partition(".")[0].isdecimal():
            return [name], value[name], rest or None
        found = _find_array(value[name], rest) if rest and isinstance(value[name], dict) else None
        return found and ([name, *found[0]], *found[1:])
    arrays = list(_arrays_of(value, str)) if field is None else []
    arrays = arrays or list(_arrays_of(value, dict))
    return (*arrays[0], field) if len(arrays) == 1 else None


def _arrays_of(
    record: dict[str, Any], kind: type, depth: int = _DEEPEST
) -> Iterator[tuple[list[str], list[Any]]]:
    """Yield each array that has an element of this kind, with the names that lead to it."""
    arrays = [
        ([name], value)
        for name, value in record.items()
        if isinstance(value, list) and any(isinstance(item, kind) for item in value)
    ]
    yield from arrays
    for name, value in record.items() if depth > 1 and not arrays else ():
        if isinstance(value, dict):
            for path, array in _arrays_of(value, kind, depth - 1):
                yield [name, *path], array


def _cut_out(document: str, value: Any, path: list[str]) -> tuple[Wrapper, Iterator[str]]:
    """Return the text around the array at `path`, and the text of each of its elements."""
    start, stop, siblings = len(document) - len(document.lstrip()), len(document.rstrip()), {}
    for name in path:
        members = list(_members(document, start))
        names = [_DECODER.decode(document[key]) for key in members[::2]]
        place = dict(zip(names, members[1::2], strict=True))[name]
        start, stop = place.start, place.stop
        siblings, value = {key: each for key, each in value.items() if key != name}, value[name]
    parallel = (
        name
        for name, other in siblings.items()
        if isinstance(other, list) and len(other) == len(value) > 1
    )
    wrapper = Wrapper(document[: start + 1], document[stop - 1 :].rstrip(), next(parallel, None))
    return wrapper, (document[place] for place in _members(document, start))


def _members(document: str, start: int) -> Iterator[slice]:
    """Find the elements of the valid array at `start`, or the keys and values of the object."""
    stop = start + 1
    while document[start := _BETWEEN_VALUES.match(document, stop).end()] not in "]}":  # type: ignore[union-attr]
        stop = _DECODER.raw_decode(document, start)[1]
        yield slice(start, stop)


def _on_one_line(element: str) -> str:
    if "\n" not in element:
        return element
    return _STRING_OR_LINE_BREAK.sub(lambda match: (match[1] or "").replace("\n", "\\n"), element)
