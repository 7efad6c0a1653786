"""Read a file that is one JSON value: an array of strings or objects, or an object around one."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from tallygram.records.bad_rows import BadRows, Place, RowError, check_decoded
from tallygram.records.batches import BATCH_SIZE, Batch, Wrapper, line_feeds
from tallygram.records.decoding import TextFile
from tallygram.records.fields import Field, batch_of_rows, matching, steps
from tallygram.records.json_lines import (
    NO_FIELD,
    NOT_A_STRING,
    only_field,
    parse_record,
    text_and_weight,
    text_of,
)
from tallygram.runtime.errors import OPTION, DataError, LimitError
from tallygram.runtime.limits import MAX_LINE, shown

_FIRST_LINE = re.compile(r"\s*([^\r\n]*)\s*")
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_STRING_OR_LINE_BREAK = re.compile(r"""("(?:[^"\\]++|\\.)*+")|\n\s*""")
_DECODER = json.JSONDecoder(strict=False)
_DEEPEST = 4  # Objects around an array that is found without `--field`.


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
                field = only_field(file, item) if field is None else field
                text, weight = text_and_weight(item, str(field), weight_field, bad)
            elif not isinstance(item, str | None):
                raise RowError(
                    f"{shown(item)} is not a string or an object; put it in quotes", NOT_A_STRING
                )
            elif item is not None and (weight_field is not None or field is not None):
                raise RowError(
                    f"{shown(item)} has no fields; leave out {OPTION.field} and "
                    f"{OPTION.weight_field}",
                    NO_FIELD,
                )
            else:
                text, weight = text_of(item, "text"), [0] * (weight_field is not None)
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
            yield from (
                ([name, *path], array) for path, array in _arrays_of(value, kind, depth - 1)
            )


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
