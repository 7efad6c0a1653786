"""Make a Click command from a function whose parameters are annotated.

    def run(path: Annotated[Path, Argument(metavar="FILE", help="The corpus.")], *,
            top: Annotated[int, Help("How many.", "N")] = 10,
            counting: CountingOptions) -> None:

That takes `FILE --top N`. `CountingOptions` is one of the groups in `api/options.py`: the command
gets a flag for each option in the group, and `counting` receives those that were given, as a dict
to pass on to the Python call.

Typer does much the same, but importing it would add a fifth to the time of a short command.
"""

import inspect
import os
import types
import typing
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click

from tallygram.api import options
from tallygram.api.options import Help, options_of
from tallygram.runtime.errors import Option, UsageError
from tallygram.runtime.files import expand, located

_FOR_ARPA = "Preparing text for an ARPA file or a KenLM binary (a .tally file stores these)"
# In the order of the page. A command's own arguments and options come first.
_HEADINGS: dict[str, tuple[type, ...]] = {
    "Arguments": (),
    "Options": (options.FolderOptions, options.ChoosingOptions),
    "Choosing records (give one of the first five)": (options.CriterionOptions,),
    "Rules that every sample follows": (options.RuleOptions, options.NoveltyOptions),
    "Drawing each token": (options.DrawingOptions,),
    "Preparing text": (options.PreparingOptions,),
    "Reading files": (options.ReadingOptions,),
    _FOR_ARPA: (),
    "Speed and memory": (options.RunningOptions, options.BudgetOptions),
}
_TYPES = {Path: located, os.PathLike[str]: located, Any: str}


class Argument(NamedTuple):
    """How `--help` describes a parameter that is given by its position."""

    metavar: str
    help: str


class Hidden(set[str]):
    """A group's options that do nothing for a command. It accepts them, but does not list them."""


def _heading_of(option: str, group: type) -> str:
    """Return the heading for a shared option, in a command that takes it as part of `group`."""
    if group is options.LoadingOptions and option in options.PreparingOptions.__annotations__:
        return _FOR_ARPA
    if group is options.OverlapOptions and option in ("min_length", "corpus_field"):
        return "Options"
    return next(h for h, parts in _HEADINGS.items() for p in parts if option in p.__annotations__)


class Command(click.Command):
    """The command that calls a function. Its help is the docstring, and options under headings."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self._own = function, inspect.signature(function).parameters
        self._groups: dict[str, dict[str, Help]] = {}  # The options of each group that it takes.
        self._headings: dict[str | None, str | None] = {}  # None for a hidden option.
        self._arguments: list[Argument] = []
        parameters: dict[str, click.Parameter] = {}
        for name, parameter in self._own.items():
            kind, about = typing.get_args(parameter.annotation) or (parameter.annotation, Hidden())
            if isinstance(about, Hidden):  # The parameter is a group.
                self._groups[name] = {option: text for option, _, text in options_of(kind)}
                for option, its_kind, text in options_of(kind):
                    parameters[option] = _shared_flag(option, its_kind, text)
                    self._headings[option] = None if option in about else _heading_of(option, kind)
            else:
                parameters[name] = _parameter(name, kind, about, parameter.default)
                self._arguments += [about] * isinstance(about, Argument)
        super().__init__(None, None, self._run, list(parameters.values()), function.__doc__)
        self.no_args_is_help = any(parameter.required for parameter in self.params)

    def _run(self, **given: Any) -> None:
        # Every command needs NumPy. At the end of a long chain of imports it loads 15 ms slower.
        import numpy  # noqa: F401

        values = {name: _expanded(value) for name, value in given.items()}
        for name, group in self._groups.items():
            # Click 8.2.2 gives False for a switch that was not used.
            chosen = (x for x in group if given[x] is not False and given[x] not in (None, ()))
            values[name] = {key: _value(key, group[key], given[key]) for key in chosen}
        self._function(**{name: values[name] for name in self._own})

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the arguments, and then the options."""
        rows = [("Arguments", name, text) for name, text in self._arguments]
        for parameter in self.get_params(ctx):
            heading = self._headings.get(parameter.name, "Options")
            is_option = isinstance(parameter, click.Option)
            if heading and is_option and (record := parameter.get_help_record(ctx)):
                rows.append((heading, *record))
        _write(formatter, sorted(rows, key=lambda row: [*_HEADINGS].index(row[0])))


class Group(click.Group):
    """Commands that are listed under headings. To start quickly, each is made only when needed."""

    def __init__(
        self, text: str, names: Mapping[str, Collection[str]], make: Callable[[str], click.Command]
    ) -> None:
        super().__init__(help=text)
        self._names, self._make = names, make

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the commands' names."""
        return [name for names in self._names.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Make a command, or suggest the one that was probably meant."""
        if cmd_name not in self.list_commands(ctx):
            import difflib

            close = difflib.get_close_matches(cmd_name, self.list_commands(ctx), 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            ctx.fail(f"No such command {cmd_name!r}.{hint}")
        return self._make(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the commands, each with its whole first line."""
        rows = [
            (heading, name, (self._make(name).help or "").split("\n")[0])
            for heading, names in self._names.items()
            for name in names
        ]
        _write(formatter, rows)


def _write(formatter: click.HelpFormatter, rows: list[tuple[str, str, str]]) -> None:
    """Write rows of a heading, a name and a description, with one width for all the names."""
    width = max(len(name) for _, name, _ in rows)
    for heading in dict.fromkeys(row[0] for row in rows):
        with formatter.section(heading):
            formatter.write_dl([(n.ljust(width), text) for h, n, text in rows if h == heading])


def _parameter(name: str, kind: Any, about: Argument | Help, default: Any) -> click.Parameter:
    """Return the parameter for a type such as `int | None` or `list[Path]`."""
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        kind = typing.get_args(kind)[0]
    if many := typing.get_origin(kind) is list:
        (kind,) = typing.get_args(kind)
    # Click 8.2.0 ignores a flag that is given a type as well.
    settings: dict[str, Any] = (
        {"is_flag": True} if kind is bool else {"type": _TYPES.get(kind, kind)}
    )
    settings |= {"required": True} if default is inspect.Parameter.empty else {"default": default}
    if isinstance(about, Argument):
        usage = about.metavar + "..." * many
        usage = usage if "required" in settings else f"[{usage}]"
        return click.Argument([name], nargs=-1 if many else 1, metavar=usage, **settings)
    settings["show_default"] = default != "" and "[default:" not in about.text
    flags = [*(about.flags or [Option(name).as_flag()]), name]
    return click.Option(flags, metavar=about.metavar, help=about.text, multiple=many, **settings)


def _shared_flag(name: str, kind: Any, about: Help) -> click.Parameter:
    """Return the flag for an option in a group."""
    kind = (*typing.get_args(kind), kind)[0]
    text = f"{about.text}  [default: {about.default}]" if about.default else about.text
    option = about._replace(text=text)
    return _parameter(name, list[kind] if about.once or about.many else kind, option, None)


def _value(name: str, about: Help, value: Any) -> Any:
    """Return a flag's value. A flag that may be used only once comes as a tuple of its uses."""
    if about.once and len(value) > 1:
        raise UsageError(f"give --{name} once; for several, use --pattern, as in '.*(a|b)'")
    return value[0] if about.once else value


def _expanded(value: Any) -> Any:
    """Return several paths as a list, with their wildcards expanded, and anything else as it is.

    Windows leaves wildcards to each program. Click would expand them in `--pattern '.*'` too.
    """
    if isinstance(value, tuple) and all(isinstance(item, os.PathLike) for item in value):
        return [match for path in value for match in expand(path)]
    return value
