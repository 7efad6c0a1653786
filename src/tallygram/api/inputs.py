"""Make sense of what callers pass as text and as options."""

import os
from collections.abc import Iterable
from typing import TypeAlias

from tallygram.records.sources import FileSource, Reading, Source
from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import PathLike, extension
from tallygram.text.preparation import Preparation

Text: TypeAlias = PathLike | Iterable[str] | Iterable[os.PathLike[str]]
"""One path, a list of `Path` objects, or any iterable of strings, each a sequence."""
Field: TypeAlias = str | int | None


def sources_of(text: object, reading: Reading) -> list[Source]:
    """Return the sources that a Text stands for."""
    if isinstance(text, str | os.PathLike):
        return [reading.file(os.fspath(text))]
    if isinstance(text, list | tuple) and text and all(isinstance(p, os.PathLike) for p in text):
        return [reading.file(os.fspath(path)) for path in text]
    if isinstance(text, bytes) or not isinstance(text, Iterable):
        raise UsageError(f"give a path or an iterable of strings, not {type(text).__name__}")
    if reading.field is not None:
        raise UsageError("field applies to files; give a path, or pick the strings out yourself")
    return [text]


def held_out(text: object, reading: Reading) -> list[Source]:
    """Return the sources of a second text. The fields apply unless it is strings or a `.txt`."""
    plain = Reading(reading.encoding, format="text")
    return [
        FileSource(source.file, reading)
        if isinstance(source, FileSource) and extension(source.file.path) != ".txt"
        else source
        for source in sources_of(text, plain)
    ]


def preparation_of(
    unit: str | None,
    lowercase: bool | None,
    tokenizer: PathLike | None,
    default: Preparation = Preparation(),  # noqa: B008  It is immutable.
) -> Preparation:
    """Return the preparation that the options ask for, with `default` for those not given."""
    definition = default.tokenizer if unit in (None, "subword") else None
    if tokenizer is not None:
        from tallygram.text.subwords import read_tokenizer

        definition = read_tokenizer(tokenizer)
    return Preparation(
        unit or ("subword" if definition else default.unit),
        default.lowercase if lowercase is None else bool(lowercase),
        definition,
    )
