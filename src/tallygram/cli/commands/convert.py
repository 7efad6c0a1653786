"""`tallygram convert`."""

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import saved


def run(
    path: options.ModelPath,
    *,
    output: options.ModelOutput,
    threads: options.Threads = None,
    loading: options.Loading,
) -> None:
    """Convert a model between ARPA and .tally, as the output's name says."""
    options.check_output(output, [path, loading.get("tokenizer")], "model")
    model = tg.load(path, threads=threads, **loading)
    model.save(output, threads=threads)
    saved(output, model)
