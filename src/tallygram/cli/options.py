"""The arguments and flags that several commands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import tallygram as tg
from tallygram.api.options import CountingOptions, Help, LoadingOptions
from tallygram.cli.parameters import Argument, Hidden
from tallygram.runtime.errors import UsageError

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
    Help("The file to write: ARPA if it ends in .arpa or .lm.", "MODEL", flags=("--output", "-o")),
]
StreamOutput = Annotated[
    Path | None,
    Help("Write to this file, compressed as its name says.", "FILE", flags=("--output", "-o")),
]
Order = Annotated[
    int | None, Help("Tokens in an n-gram.  [default: 5, or that of the counts given]", "N")
]
Vocab = Annotated[
    Path | None, Help("Fix the vocabulary to these tokens, listed one a line.", "FILE")
]
OpenVocabulary = Annotated[bool, Help("Keep probability for unknown tokens.")]
Seed = Annotated[int, Help("The seed for splitting off held-out text.", "S")]
Annotate = Annotated[str | None, Help("Write each record back, with results under KEY.", "KEY")]
Json = Annotated[bool, Help("Write JSON.")]
LoadingUnsplit = Annotated[LoadingOptions, Hidden({"split", "language"})]  # It cuts up no text.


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

    has_folder = isinstance(output, Path) and not is_stream(output)  # A URL is no Path.
    return {"scratch": output.resolve().parent, **counting} if has_folder else counting


def load_all(paths: Sequence[Path], loading: LoadingOptions) -> "list[tg.Model]":
    """Open models. The options for preparing text are for the files that do not store their own.

    If every file does, the options must agree with them, as for a single model.
    """
    from tallygram.api.files import is_container

    stores = [is_container(path) for path in paths]
    return [
        tg.load(path) if has_its_own and not all(stores) else tg.load(path, **loading)
        for path, has_its_own in zip(paths, stores, strict=True)
    ]
