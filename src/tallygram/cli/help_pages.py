"""Lay out `--help`: commands under the user's jobs, and options under their purposes.

Typer groups them only when it draws with Rich, which is slow to import. These classes read the
same `rich_help_panel` setting, and write plain text.
"""

from typing import Any

from typer.core import TyperCommand, TyperGroup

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


class Command(TyperCommand):
    """A command whose options are listed under headings."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Write a required argument as MODEL, where Typer writes {MODEL}."""
        return [p.replace("{", "").replace("}", "") for p in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments, without their Python types, and then the options."""
        rows = []
        for parameter in self.get_params(ctx):
            name, text = parameter.get_help_record(ctx) or ("", "")
            if parameter.param_type_name == "argument":
                rows.append(("Arguments", name.split()[0], text.removesuffix("  [required]")))
            else:
                rows.append((getattr(parameter, "rich_help_panel", None) or "Options", name, text))
        _write(formatter, sorted(rows, key=lambda row: [*_HEADINGS].index(row[0])))


class Group(TyperGroup):
    """Commands that are listed under headings, each with its whole first line."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write the commands."""
        rows = [
            (getattr(command, "rich_help_panel", None) or "Commands", name, command.help or "")
            for name, command in self.commands.items()
        ]
        _write(formatter, [(heading, name, text.split("\n")[0]) for heading, name, text in rows])


def _write(formatter: Any, rows: list[tuple[str, str, str]]) -> None:
    """Write rows of a heading, a name and a description, with one width for all the names."""
    width = max(len(name) for _, name, _ in rows)
    for heading in dict.fromkeys(row[0] for row in rows):
        with formatter.section(heading):
            formatter.write_dl([(n.ljust(width), text) for h, n, text in rows if h == heading])
