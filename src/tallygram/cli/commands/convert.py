"""`tallygram convert`."""

from typing import Annotated

import tallygram as tg
from tallygram.api.options import LoadingOptions
from tallygram.cli import options
from tallygram.cli.output import check_output, saved
from tallygram.cli.parameters import Option


def run(
    path: options.ModelPath,
    *,
    output: options.ModelOutput,
    compact: Annotated[
        bool,
        Option("--compact", help="Round the probabilities, for a file of a fifth the size."),
    ] = False,
    loading: LoadingOptions,
) -> None:
    """Convert a model between ARPA and .tally, or make it compact."""
    check_output(output, [path, loading.get("tokenizer")], "model")
    model = tg.load(path, **loading)
    model.save(output, compact=compact, threads=loading.get("threads"))
    saved(output, model)
