"""Options that several commands share.

A command's parameter that is annotated with one of the groups stands for all of the group's
options, and receives those that were given: ready to pass on as keywords.
"""

import contextlib
import functools
import glob
import inspect
import os
import stat
import sys
import typing
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, TypedDict, TypeVar

from typer import Argument, Option

from tallygram.runtime.errors import UsageError

if TYPE_CHECKING:
    from tallygram.formats.kinds import Kind

_Value = TypeVar("_Value")

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A .tally or ARPA file.")]
Corpora = Annotated[
    list[Path],
    Argument(metavar="CORPUS", help="Text with a sequence a line, counts files, or -."),
]
Texts = Annotated[
    list[Path], Argument(metavar="TEXT", help="Text with a sequence a line, or - for a pipe.")
]
ModelOutput = Annotated[
    Path,
    Option("--output", "-o", metavar="MODEL", help="The file to write; ARPA for .arpa or .lm."),
]
StreamOutput = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write here, compressed as its name says."),
]
Order = Annotated[
    int | None,
    Option(metavar="N", help="Tokens in an n-gram.  [default: 5, or that of the counts given]"),
]
Vocab = Annotated[
    Path | None, Option(metavar="FILE", help="Know exactly these tokens, listed one a line.")
]
OpenVocabulary = Annotated[
    bool, Option("--open-vocabulary", help="Keep probability for unknown tokens.")
]
Json = Annotated[bool, Option("--json", help="Write JSON.")]
Threads = Annotated[int | None, Option(metavar="N", help="[default: the cores available]")]


class Preparing(TypedDict, total=False):
    """How text becomes tokens."""

    unit: Annotated[str, Option(metavar="char|word", help="What a token is.  [default: char]")]
    lowercase: Annotated[bool, Option("--lowercase", help="Lower-case this and all later text.")]
    tokenizer: Annotated[Path, Option(metavar="FILE", help="Split with this tokenizer.json.")]


class Loading(TypedDict, total=False):
    """What an ARPA file cannot say for itself."""

    unit: Annotated[str, Option(metavar="char|word", help="Of an ARPA model.  [default: word]")]
    lowercase: Annotated[bool, Option("--lowercase", help="Lower-case text for an ARPA model.")]
    tokenizer: Annotated[Path, Option(metavar="FILE", help="An ARPA model's tokenizer.json.")]


class Reading(TypedDict, total=False):
    """How files are read."""

    encoding: Annotated[str, Option(metavar="NAME", help="Of the text files.  [default: utf-8]")]
    field: Annotated[
        str, Option(metavar="NAME", help="The text's field or column number in CSV, TSV or JSONL.")
    ]
    weight_field: Annotated[
        str, Option(metavar="NAME", help="The field that says how many times a record counts.")
    ]
    format: Annotated[
        str, Option(metavar="KIND", help="text, csv, tsv, tabs, jsonl or json.  [default: by name]")
    ]


class Running(TypedDict, total=False):
    """Where the work runs."""

    threads: Threads
    scheduler: Annotated[str, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


class Budget(TypedDict, total=False):
    """How much memory counting may take."""

    memory: Annotated[
        str, Option(metavar="SIZE", help="A budget, such as 1G.  [default: what is available]")
    ]
    scratch: Annotated[
        Path, Option(metavar="FOLDER", help="For what does not fit.  [default: the output's]")
    ]


def listed(
    name: str, text: str | None, parse: Callable[[str], _Value], example: str
) -> list[_Value] | None:
    """Parse an option's values, which have commas between."""
    try:
        return None if text is None else [parse(item) for item in text.split(",")]
    except ValueError:
        raise UsageError(
            f"{name} takes a list with commas, such as {example}, not {text!r}"
        ) from None


def check_output(
    output: Path | None, inputs: Iterable[Path | None] = (), kind: "Kind | None" = "results"
) -> None:
    """Refuse, before the work, an output that cannot be written or would harm another file.

    Results with no `output`, or with `-`, go to standard output. A picture has no `kind`.
    """
    from tallygram.formats.kinds import check_target
    from tallygram.runtime.files import check_writable

    is_standard = output is None or (str(output) == "-" and kind == "results")
    target = _identity(sys.stdout if is_standard else output)
    for path in filter(None, inputs):
        if target and target == _identity(sys.stdin if str(path) == "-" else path):
            name = f"{path}, where standard output goes," if is_standard else output
            raise UsageError(f"{name} is also an input, and would be lost; write to another file")
    if output is not None and not is_standard:
        check_target(output, kind) if kind else check_writable(output)


def _identity(file: Path | IO[str] | None) -> tuple[int, int] | None:
    """Return what is the same for an ordinary file under any name, open or not."""
    with contextlib.suppress(OSError, ValueError):
        found = file and os.stat(file if isinstance(file, Path) else file.fileno())
        if found and stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return None


def beside(output: Path, budget: Budget) -> Budget:
    """Put scratch files beside the output unless told otherwise: /tmp is often memory."""
    from tallygram.runtime.files import is_stream

    return budget if is_stream(output) else {"scratch": output.resolve().parent, **budget}


def _matches(path: Path) -> list[Path]:
    """Expand `*` and `?`, which Windows leaves to each program. A file of that very name wins.

    Typer can do this, but to every argument, `--pattern '.*'` included.
    """
    if os.path.lexists(path) or not {"*", "?"} & set(str(path)):
        return [path]
    return sorted(map(Path, glob.glob(str(path).replace("[", "[[]")))) or [path]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each of a command's group parameters with the group's options.

    Wildcards in a list of paths are expanded too.
    """
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        if typing.is_typeddict(parameter.annotation):
            groups[name] = typing.get_type_hints(parameter.annotation, include_extras=True)
        else:
            parameters.append(parameter)
    parameters += [
        inspect.Parameter(option, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
        for options in groups.values()
        for option, hint in options.items()
    ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, value in given.items():
            if isinstance(value, list) and all(isinstance(item, Path) for item in value):
                given[name] = [match for path in value for match in _matches(path)]
        for name, options in groups.items():
            values = {option: given.pop(option) for option in options}
            given[name] = {option: value for option, value in values.items() if value is not None}
        command(**given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
