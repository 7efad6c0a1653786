"""Send results to a file or a folder, having checked that no other file would be lost."""

import contextlib
import io
import os
import stat
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from tallygram.api.inputs import Text, reading_from, sources_from
from tallygram.formats.kinds import Kind, check_target, kind_of
from tallygram.formats.kinds import is_container as is_container  # For the commands.
from tallygram.records.sources import DATA_EXTENSIONS, FileSource, Source, paths_in, written_back
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.files import PathLike, check_path, is_folder, located
from tallygram.runtime.outputs import check_writable, writing

if TYPE_CHECKING:
    from tallygram.scoring.reports import Results
    from tallygram.scoring.scorer import Scorer
    from tallygram.scoring.shards import Folder

Output: TypeAlias = PathLike | IO[bytes]
"""A path, or a file that is open for writing bytes."""


def path_or_none(output: Output | None) -> PathLike | None:
    """Return an output's path, or None for an open file."""
    return output if isinstance(output, str | os.PathLike) else None


def opened(
    output: Output | None, inputs: Sequence[Source]
) -> contextlib.AbstractContextManager[IO[bytes]]:
    """Check where results go, and open it. A path is replaced only once the results are whole."""
    if output is None:
        raise UsageError(f"give an output, or {OPTION.output_dir}")
    folders = {source.folder for source in inputs if isinstance(source, FileSource)}
    check_output(output, [*paths_in(inputs), *folders])
    if isinstance(output, str | os.PathLike):
        return writing(output)
    if isinstance(output, io.TextIOBase) or not hasattr(output, "write"):
        raise UsageError(f"give a path or a file opened with 'wb', not {type(output).__name__}")
    return contextlib.nullcontext(output)


def folder_for(
    output: Output | None,
    sources: Sequence[Source],
    options: Mapping[str, Any],
    other_inputs: Sequence[Source] = (),
) -> "Folder | None":
    """Check and return the folder that `output_dir` names, if it was given."""
    path, resume = options.get("output_dir"), bool(options.get("resume"))
    if path is None:
        if resume:
            raise UsageError(f"{OPTION.resume} goes with {OPTION.output_dir}")
        return None
    if output is not None:
        raise UsageError(f"give {OPTION.output} or {OPTION.output_dir}, not both")
    from tallygram.scoring.shards import Folder

    check_path(path)
    folder = Folder.of(path, written_back(sources), resume)
    inputs = {_identity(name): name for name in paths_in([*folder.sources, *other_inputs])}
    for name in filter(os.path.lexists, folder.outputs):
        check_output(name, [inputs.get(_identity(name))])
    return folder


def write_results(
    scorer: "Scorer",
    results: "Results",
    texts: Text,
    output: Output | None,
    options: Mapping[str, Any],
    **form: Any,
) -> None:
    """Write results for some texts to `output` or `output_dir`. `form` is for the `Report`."""
    from tallygram.records.reports import Report
    from tallygram.scoring.reports import write_folder, write_parts

    report = Report(encoding=reading_from(options).encoding, **form)
    sources = sources_from(texts, options)
    if folder := folder_for(output, sources, options):
        with folder.locked():
            write_folder(scorer, results, report, folder)
    else:
        report = report.named(path_or_none(output), sources)
        with opened(output, sources) as file:
            parts = scorer.map(results.part, report.sources(sources), report)
            write_parts(parts, scorer, results, report, file)


def holds_counts(path: PathLike) -> bool:
    """Tell whether a file holds counts, whatever its name."""
    return kind_of(path) == "counts"


def check_output(output: Output, inputs: Iterable[Any], kind: Kind | None = "results") -> None:
    """Refuse an output that cannot be written, is one of the inputs, or holds another kind of data.

    Inputs are paths, with None for an option that was not given. A picture has no `kind`.
    """
    target, path = _identity(output), path_or_none(output)
    for source in filter(None, inputs):
        if target and target == _identity(sys.stdin if str(source) == "-" else source):
            name = path or f"{source}, where the output goes,"
            raise UsageError(f"{name} is also an input, and would be lost; write to another file")
        if path is not None and isinstance(source, str | os.PathLike) and is_folder(source):
            from tallygram.records.folders import check_outside

            check_outside(path, source, DATA_EXTENSIONS)
    if path is not None:
        check_target(path, kind) if kind else check_writable(path)


def _identity(file: Any) -> object:
    """Return an ordinary file's device and inode, which are the same under any of its names."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        if isinstance(at := located(file) if path_or_none(file) else file.fileno(), str):
            return located(at).resolve()  # A URL has no inode.
        found = os.stat(at)
        if stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return None
