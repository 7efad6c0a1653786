"""`tallygram convert`."""

import tallygram as tg
from tallygram.api.options import (
    LoadingOptions,
)
from tallygram.cli import options
from tallygram.cli.output import check_output, saved


def run(
    path: options.ModelPath,
    *,
    output: options.ModelOutput,
    loading: LoadingOptions,
) -> None:
    """Convert a model between ARPA and .tally."""
    check_output(output, [path, loading.get("tokenizer")], "model")
    model = tg.load(path, **loading)
    model.save(output, threads=loading.get("threads"))
    saved(output, model)
