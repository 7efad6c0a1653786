"""`tallygram info`."""

import dataclasses
from typing import Annotated

import typer

import tallygram as tg
from tallygram.api.options import (
    LoadingOptions,
)
from tallygram.cli import options
from tallygram.cli.output import note, print_json
from tallygram.runtime.layout import plain, table


def run(
    path: options.ModelPath,
    *,
    check: Annotated[
        bool, typer.Option("--check", help="Verify that every context sums to 1; exit 1 if not.")
    ] = False,
    json: options.Json = False,
    loading: LoadingOptions,
) -> None:
    """Describe a model, and check it."""
    model = tg.load(path, **loading)
    info = model.info()
    facts = dataclasses.asdict(info)
    facts = facts.pop("settings") | facts
    found = model.check(threads=loading.get("threads")) if check else None
    if json:
        checked = {} if found is None else {"check": {"ok": bool(found), **vars(found)}}
        print_json(facts | checked)
    else:
        names = [*(name for name in facts if name not in info.settings), *info.settings]
        names = [name for name in names if not name.endswith("_weights")]  # Hundreds of numbers.
        print(table(([plain(name.replace("_", " ")), _shown(facts[name])] for name in names), "<<"))
        if found:
            unseen = f", but for {found.unseen:,} that were never seen" * bool(found.unseen)
            print(
                f"\ncheck passed: all {found.contexts:,} contexts sum to 1{unseen} "
                f"(largest error {found.largest_error:.1e})"
            )
    if found is not None and not found:
        for problem in found.problems:
            note(f"check failed: {problem}")
        raise typer.Exit(1)


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{plain(name)} {_shown(item)}" for name, item in value.items())
    if isinstance(value, list):
        separator = " | " if value and isinstance(value[0], list | dict) else "  "
        return separator.join(map(_shown, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return plain(str(value))
