"""Lay out `--help`: commands under the user's jobs, and options under their purposes."""

from collections.abc import Callable, Mapping, Sequence

import click

from tallygram.api import options

_FOR_ARPA = "Preparing text for an ARPA file or a KenLM binary (a .tally file stores these)"
# In the order of the page. A command's own arguments and options come first.
_HEADINGS: dict[str, tuple[type, ...]] = {
    "Arguments": (),
    "Options": (options.FolderOptions,),
    "Choosing records (give one of the first three)": (options.CriterionOptions,),
    "Rules that every sample follows": (options.RuleOptions, options.NoveltyOptions),
    "Drawing each token": (options.DrawingOptions,),
    "Preparing text": (options.PreparingOptions,),
    "Reading files": (options.ReadingOptions,),
    _FOR_ARPA: (),
    "Speed and memory": (options.RunningOptions, options.BudgetOptions),
}


def heading_of(option: str, group: type) -> str:
    """Return the heading for a shared option, in a command that takes it as part of `group`."""
    if group is options.LoadingOptions and option in options.PreparingOptions.__annotations__:
        return _FOR_ARPA
    return next(h for h, parts in _HEADINGS.items() for p in parts if option in p.__annotations__)


class Command(click.Command):
    """A command whose options are listed under headings."""

    def __init__(
        self,
        text: str | None,
        callback: Callable[..., None],
        parameters: list[click.Parameter],
        arguments: Mapping[str, str],
        headings: Mapping[str, str],
    ) -> None:
        """`arguments` gives each argument's help, and `headings` each shared flag's heading."""
        super().__init__(None, callback=callback, params=parameters, help=text)
        self.no_args_is_help = bool(parameters)
        self._arguments, self._headings = arguments, headings

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the arguments, and then the options."""
        rows = [("Arguments", name, text) for name, text in self._arguments.items()]
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                rows.append((self._headings.get(parameter.name or "", "Options"), *record))
        _write(formatter, sorted(rows, key=lambda row: [*_HEADINGS].index(row[0])))


class Group(click.Group):
    """Commands that are listed under headings. To start quickly, each is made only when needed."""

    def __init__(
        self, text: str, names: Mapping[str, Sequence[str]], make: Callable[[str], click.Command]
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
