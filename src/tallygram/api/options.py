"""The options that many calls share. Each is declared here once, for Python and the command line.

A public function takes some groups of options as `**options`:

    @with_options
    def count(corpus: Corpus, **options: Unpack[CountingOptions]) -> Counts:
        reading = reading_from(options)

To add an option, add a line to its group here, and a field of the same name to `Preparation`,
`Reading` or `Resources`. `api/inputs.py` passes it on, and `cli/options.py` makes its flag.
Nothing heavy may be imported here, because `tallygram --help` imports this file.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from os import PathLike
from typing import Annotated, Any, NamedTuple, ParamSpec, TypedDict, TypeVar, get_args

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Path = str | PathLike[str] | None


class Help(NamedTuple):
    """How `help()` and `--help` describe an option."""

    text: str
    metavar: str | None = None
    """What `--help` calls the value, such as FILE. An option with none is a switch."""
    default: object = None
    """The default that the Python signature shows."""


class PreparingOptions(TypedDict, total=False):
    """Preparing text (the model applies this to all later text)."""

    unit: Annotated[str | None, Help("What a token is: char (the default) or word.", "char|word")]
    lowercase: Annotated[bool | None, Help("Lower-case the text.")]
    tokenizer: Annotated[_Path, Help("Split into subwords with this tokenizer.json.", "FILE")]


class ReadingOptions(TypedDict, total=False):
    """Reading files."""

    encoding: Annotated[str, Help("The text files' encoding. By default, utf-8.", "NAME", "utf-8")]
    field: Annotated[
        str | int | None, Help("The field or column number that holds the text.", "NAME")
    ]
    weight_field: Annotated[
        str | int | None, Help("The field that says how many times a record counts.", "NAME")
    ]
    format: Annotated[
        str | None,
        Help("text, csv, tsv, tabs, json or jsonl. By default, the file's name decides.", "KIND"),
    ]


class ThreadOptions(TypedDict, total=False):
    """Running."""

    threads: Annotated[int | None, Help("Threads to use. By default, one for each core.", "N")]


class RunningOptions(ThreadOptions, total=False):
    """Running."""

    scheduler: Annotated[Any, Help("Run on the Dask cluster with this scheduler.", "ADDRESS")]


class BudgetOptions(TypedDict, total=False):
    """Running."""

    memory: Annotated[
        int | str | None, Help("A memory budget, such as 1G. By default, what is free.", "SIZE")
    ]
    scratch: Annotated[
        _Path,
        Help(
            "The folder for data that does not fit in memory. By default, a command uses its "
            "output's folder, and Python the temporary folder.",
            "FOLDER",
        ),
    ]


class LoadingOptions(PreparingOptions, ThreadOptions):
    """The options for opening a model."""


class ScoringOptions(ReadingOptions, RunningOptions):
    """The options for scoring files."""


class TextOptions(PreparingOptions, ReadingOptions):
    """The options for turning files into tokens."""


class CountingOptions(TextOptions, RunningOptions, BudgetOptions):
    """The options for counting a corpus."""


def options_of(group: type) -> Iterator[tuple[str, Any, Help]]:
    """Yield the name, type and help of each option in a group."""
    for name, annotation in group.__annotations__.items():
        kind, about = get_args(annotation)
        yield name, kind, about


def with_options(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Make a function's `**options: Unpack[Group]` behave as keywords that were written out.

    They appear in its signature and at the end of its docstring, and a misspelt one is a TypeError.
    """
    signature = inspect.signature(function)
    *parameters, rest = signature.parameters.values()
    lines = ["", "Keyword Args:"]
    for name, kind, about in options_of(*get_args(rest.annotation)):
        parameters.append(
            inspect.Parameter(name, rest.KEYWORD_ONLY, default=about.default, annotation=kind)
        )
        lines.append(f"    {name}: {about.text}")
    known = {parameter.name for parameter in parameters}

    @functools.wraps(function)
    def checked(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        if not known.issuperset(kwargs):
            wrong = min(kwargs.keys() - known)
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {wrong!r}")
        return function(*args, **kwargs)

    checked.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    checked.__doc__ = "\n".join([inspect.getdoc(function) or "", *lines])
    return checked
