"""The arguments and flags that several commands share.

A command's parameter may be annotated with one of the groups in `api/options.py`. The command then
has a flag for each option in the group, and the parameter receives those that were given, as a dict
to pass on to the Python call:

    def run(corpus: Corpora, *, counting: CountingOptions) -> None:
        tg.count(corpus, **counting)
"""

import functools
import glob
import inspect
import os
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from tallygram.api.options import CountingOptions, Help, options_of
from tallygram.cli.help_pages import heading_of
from tallygram.runtime.errors import UsageError
from tallygram.runtime.messages import flag_of

_Value = TypeVar("_Value")

ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="A .tally file, an ARPA file or a KenLM binary.")
]
Corpora = Annotated[
    list[Path],
    Argument(
        metavar="CORPUS", help="Text files with one sequence a line, counts files, or - for a pipe."
    ),
]
Texts = Annotated[
    list[Path],
    Argument(metavar="TEXT", help="Text files with one sequence a line, or - for a pipe."),
]
ModelOutput = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="MODEL",
        help="The file to write: ARPA if it ends in .arpa or .lm.",
    ),
]
StreamOutput = Annotated[
    Path | None,
    Option(
        "--output", "-o", metavar="FILE", help="Write to this file, compressed as its name says."
    ),
]
Order = Annotated[
    int | None,
    Option(metavar="N", help="Tokens in an n-gram.  [default: 5, or that of the counts given]"),
]
Vocab = Annotated[
    Path | None,
    Option(metavar="FILE", help="Fix the vocabulary to these tokens, listed one a line."),
]
OpenVocabulary = Annotated[
    bool, Option("--open-vocabulary", help="Keep probability for unknown tokens.")
]
Seed = Annotated[int, Option(metavar="S", help="The seed for splitting off held-out text.")]
Json = Annotated[bool, Option("--json", help="Write JSON.")]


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


def scratch_beside(output: Path, counting: CountingOptions) -> CountingOptions:
    """Put scratch files beside the output unless told otherwise, since /tmp is often in memory."""
    from tallygram.runtime.outputs import is_stream

    return counting if is_stream(output) else {"scratch": output.resolve().parent, **counting}


def _matches(path: Path) -> list[Path]:
    """Expand `*` and `?`, which Windows leaves to each program. A file of that very name wins.

    Typer can do this, but to every argument, `--pattern '.*'` included.
    """
    if os.path.lexists(path) or not {"*", "?"} & set(str(path)):
        return [path]
    return sorted(map(Path, glob.glob(str(path).replace("[", "[[]")))) or [path]


def _flag(name: str, kind: Any, about: Help, heading: str) -> inspect.Parameter:
    """Return the parameter from which Typer makes a shared option's flag."""
    kind = (*typing.get_args(kind), kind)[0]
    kind = {Any: str, os.PathLike[str]: Path}.get(kind, kind)
    text = f"{about.text}  [default: {about.default}]" if about.default else about.text
    option = Option(flag_of(name), metavar=about.metavar, help=text, rich_help_panel=heading)
    annotation = Annotated[(list[kind] if about.once or about.many else kind) | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _value(name: str, about: Help, value: Any) -> Any:
    """Return a flag's value. A flag that may be used only once comes as a list of its uses."""
    if about.once and len(value) > 1:
        raise UsageError(f"give --{name} once; for several, use --pattern, as in '.*(a|b)'")
    return value[0] if about.once else value


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each of a command's group parameters with a flag for each option in the group.

    Wildcards in a list of paths are expanded too.
    """
    parameters, groups = {}, {}
    for name, parameter in inspect.signature(command).parameters.items():
        if typing.is_typeddict(group := parameter.annotation):
            groups[name] = {option: about for option, _, about in options_of(group)}
            for option, kind, about in options_of(group):
                parameters[option] = _flag(option, kind, about, heading_of(option, group))
        else:
            parameters[name] = parameter
    own = inspect.signature(command).parameters.keys() - groups.keys()

    @functools.wraps(command)
    def run(**given: Any) -> None:
        # Every command needs NumPy. At the end of a long chain of imports it loads 15 ms slower.
        import numpy  # noqa: F401

        for name, value in given.items():
            if isinstance(value, list) and all(isinstance(item, Path) for item in value):
                given[name] = [match for path in value for match in _matches(path)]
        grouped = {
            name: {
                key: _value(key, about, given[key])
                for key, about in keys.items()
                if given[key] is not None
            }
            for name, keys in groups.items()
        }
        command(**{name: given[name] for name in own}, **grouped)

    run.__signature__ = inspect.Signature([*parameters.values()])  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run
