"""Find the data files that a folder stands for."""

import contextlib
import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

from tallygram.records.fields import listed
from tallygram.runtime.errors import DataError, UsageError, inform, warn
from tallygram.runtime.files import PathLike, extension, holds_columns, is_file, located, unreadable
from tallygram.runtime.remote import Url

RECEIPTS, SUFFIX = ".tallygram", ".receipt"
"""`--output-dir out` says how it made `out/a.txt` in `out/.tallygram/a.txt.receipt`."""
_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e|copying)(\.(md|txt|rst))?|dataset_(infos?|dict)\.json", re.IGNORECASE
)


def data_files(folder: str, extensions: Collection[str]) -> dict[Path, Path | Url]:
    """Return the files with these extensions, in and below a folder, by their sorted names in it.

    If there are none, files with no extension count, such as `part-00000.gz`.
    """
    found = {name: located(folder) / name for name in _visible_files(folder)}
    data = [p for p in found if extension(p) in extensions or holds_columns(found[p])]
    data = data or [path for path in found if not extension(path)]
    if not data:
        raise DataError(
            f"{folder} is a folder with no {', '.join(extensions)} files; name the files to read"
        )
    if others := sorted(set(found) - set(data)):
        warn(
            f"{folder}: left out {len(others):,} file(s) not named like data, such as "
            f"{listed(map(str, others[:3]))}; to read one, name it"
        )
    return {name: found[name] for name in data}


def check_outside(output: PathLike, folder: PathLike, extensions: Collection[str]) -> None:
    """Refuse an output that `data_files` would find, the next time that the folder is read."""
    path, root = located(output).resolve(), located(folder).resolve()
    is_seen = path.is_relative_to(root) and all(map(_is_visible, path.relative_to(root).parts))
    if is_seen and extension(path) in ("", *extensions):
        if is_file(output):
            raise UsageError(f"{output} is also an input, and would be lost; write to another file")
        raise UsageError(
            f"{os.fspath(output)} is inside {os.fspath(folder)}, which is an input, so the next "
            "run would read it too; write it outside that folder"
        )


def _visible_files(folder: str) -> list[Path]:
    """List the files, but none that is hidden, marks a job's end (`_SUCCESS`) or is a README."""

    def fail(error: OSError) -> NoReturn:
        raise unreadable(error.filename, error) from error

    found, seen, root = [], set(), located(folder)
    walk = root.walk() if isinstance(root, Url) else os.walk(root, onerror=fail, followlinks=True)
    for parent, folders, names in walk:
        is_new = (real := located(parent).resolve()) not in seen  # Links can form a loop.
        seen.add(real)
        if is_new and RECEIPTS in folders and _was_made_from(root.resolve(), located(parent)):
            inform(f"left out {parent}, which holds outputs made from other files in {folder}")
            is_new = False
        folders[:] = sorted(filter(_is_visible, folders)) if is_new else []
        if {"state.json", "dataset_info.json"} <= set(names):  # `save_to_disk` made this folder.
            names = [name for name in names if not name.startswith(("state.json", "cache-"))]
        if is_new:
            here, top = (real, root.resolve()) if isinstance(root, Url) else (parent, root)
            found += [Path(here, name).relative_to(top) for name in filter(_is_visible, names)]
    return sorted(found, key=lambda path: path.parts)


def _was_made_from(folder: Path, outputs: Path | Url) -> bool:
    """Tell whether reading some outputs along with the rest of a folder would repeat its text."""
    for receipt in (outputs / RECEIPTS).glob(f"**/*{SUFFIX}"):
        made_from = (outputs.resolve() / str(read_receipt(receipt).get("input", ""))).resolve()
        is_beside = folder in made_from.parents and outputs.resolve() not in made_from.parents
        if is_beside and (isinstance(outputs, Url) or made_from.is_file()):
            return True
    return False


def read_receipt(path: Path | Url) -> dict[str, Any]:
    """Return a receipt's contents. One that is missing or damaged says nothing."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        stored = file.read()  # A remote failure is an error.
        with contextlib.suppress(ValueError, TypeError):
            return dict(json.loads(stored))
    return {}


def _is_visible(name: str) -> bool:
    return not (name.startswith((".", "_")) or _ABOUT_THE_DATA.fullmatch(name))
