"""Turn what callers pass as text and as options into the objects that the engine takes."""

import dataclasses
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Set, Sized
from itertools import chain, islice
from typing import Any, TypeAlias

from tallygram.api.options import BudgetOptions, PreparingOptions, ReadingOptions, ThreadOptions
from tallygram.records.frames import column_of, column_source, is_table
from tallygram.records.sources import FileSource, Reading, Source
from tallygram.runtime.errors import DataError, UsageError, warn
from tallygram.runtime.files import STANDARD_INPUT, PathLike, check_path, expand, extension, located
from tallygram.runtime.limits import shown
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation

Text: TypeAlias = PathLike | Iterable[str] | Iterable[os.PathLike[str]]
"""One path, a list of `Path` objects, or any iterable or column of strings, each a sequence."""


def items_of(text: object, kinds: Any = os.PathLike) -> list[Any]:
    """Return the files that a path or a list names, wildcards expanded, or else just `[text]`.

    `[Path("a"), Path("b")]` gives those two, and `["a", "b"]` gives `[["a", "b"]]`. An item counts
    as a file if it is one of `kinds`. An iterator of strings is peeked at, and loses nothing.
    """
    if isinstance(text, Iterator):
        first = list(islice(text, 1))
        text = [*first, *text] if first and isinstance(first[0], kinds) else chain(first, text)
    if isinstance(text, list | tuple | Set) and text and all(isinstance(p, kinds) for p in text):
        items = sorted(text, key=str) if isinstance(text, set | frozenset) else text
        return [path for p in items for path in (expand(p) if isinstance(p, os.PathLike) else [p])]
    return expand(text) if isinstance(text, str | os.PathLike) else [text]


def sources_of(text: object, reading: Reading) -> list[Source]:
    """Return the sources that a Text stands for. A folder gives one for each data file."""
    sources: list[Source] = []
    for item in items_of(text):
        is_path = isinstance(item, str | os.PathLike)
        sources += reading.files(path_of(item)) if is_path else [source_of(item, reading)]
    return sources


def source_of(text: object, reading: Reading) -> Source:
    """Return the source for one file, for strings, or for a column of them."""
    if isinstance(text, str | os.PathLike):
        return reading.file(path_of(text))
    has_columns = is_table(text) and isinstance(text, Sized | Iterable)  # A lazy frame has none.
    if has_columns and not isinstance(text, Mapping) and reading.weight_field is None:
        return source_of(column_of(text, reading.field), Reading())
    # Iterating over a mapping or a data frame would give its keys, and no error.
    is_keyed = isinstance(text, Mapping) or is_table(text)
    is_one_value = isinstance(text, bytes) or getattr(text, "ndim", 1) == 0
    if is_keyed or is_one_value or not isinstance(text, Iterable):
        raise UsageError(
            f"give a path or an iterable of strings, not {type(text).__name__}"
            + "; pick out one column, or for weights use a Counter's elements()" * is_keyed
        )
    if reading.field is not None:
        raise UsageError(
            "field applies to files and tables; give a path or a list of pathlib.Path objects, "
            "or pick the strings out yourself"
        )
    return column_source(text) or _warn_if_file_names(text)


def path_of(path: PathLike) -> str:
    """Check a path. If a string names no file, the error explains how to pass text itself."""
    path = located(path) if ":/" in str(path) else path  # A `Url` is no plain string.
    if type(path) is str and path != STANDARD_INPUT and not os.path.exists(path):
        is_plain = 0 < len(path) < 256 and path.isprintable()
        raise DataError(
            f"{path if is_plain else shown(path)}: no such file; check the path. "
            "A string is taken as a path: for text, give a list, such as text.splitlines()"
        )
    check_path(path)
    return os.fspath(path)


def _warn_if_file_names(texts: Iterable[str]) -> Iterable[str]:
    """Return the same strings, with a warning if every one is the name of a file."""
    rest, seen = iter(texts), []
    for text in rest:
        seen.append(text)
        if not _names_a_file(text):
            break
    if seen and _names_a_file(seen[-1]):
        warn(
            f"{shown(seen[0])} is taken as text, not as a file's name; for files, give "
            "pathlib.Path objects"
        )
    return texts if isinstance(texts, Collection) else chain(seen, rest)


def _names_a_file(text: object) -> bool:
    return isinstance(text, str) and "." in text and os.path.isfile(text)


def held_out(text: object, reading: Reading, *, whole: bool = False) -> list[Source]:
    """Return the sources of a text such as `valid`, which comes beside the main one.

    It is read with the main text's options, except that strings and `.txt` files are plain lines.
    So `valid="valid.txt"` works beside a CSV corpus that needs `field`.
    """
    plain = Reading(reading.encoding, format="text", skip_bad=reading.skip_bad)
    reading = plain if reading.format == "counts" else reading
    return [
        dataclasses.replace(source, reading=reading, text_only=not whole)
        if isinstance(source, FileSource) and extension(source.file.path) != ".txt"
        else source
        for source in sources_of(text, reading if is_table(text) else plain)
    ]


def sources_from(text: object, options: Mapping[str, Any]) -> list[Source]:
    """Return the sources that a Text stands for, to be read as the options say."""
    return sources_of(text, reading_from(options))


def reading_from(options: Mapping[str, Any]) -> Reading:
    """Return how the options say that files are to be read."""
    return Reading(**given_in(options, ReadingOptions))


def resources_from(options: Mapping[str, Any]) -> Resources:
    """Return the threads, memory and scratch folder that the options allow."""
    return Resources(**given_in(options, ThreadOptions), **given_in(options, BudgetOptions))


def preparation_from(options: Mapping[str, Any], default: Preparation) -> Preparation:
    """Return the preparation that the options ask for, with `default` for those not given."""
    given = given_in(options, PreparingOptions)
    if (tokenizer := given.get("tokenizer")) is not None:
        from tallygram.text.subwords import read_tokenizer

        given = {"unit": "subword", **given, "tokenizer": read_tokenizer(tokenizer)}
    elif given.get("unit", "subword") != "subword":
        given["tokenizer"] = None
    return default.with_options(given)


def given_in(options: Mapping[str, Any], group: type) -> dict[str, Any]:
    """Pick out one group's options. A value of None means that the option was not given."""
    names = group.__annotations__
    return {name: value for name, value in options.items() if name in names and value is not None}
