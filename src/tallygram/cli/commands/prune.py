"""`tallygram prune`."""

from itertools import zip_longest
from typing import Annotated

from typer import Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import print_json, saved
from tallygram.runtime.layout import table


def run(
    path: options.ModelPath,
    *,
    output: options.ModelOutput,
    size: Annotated[
        int | None, Option(metavar="NGRAMS", help="Keep at most this many, all orders together.")
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="X", help="Remove n-grams worth fewer nats a token, such as 1e-7."),
    ] = None,
    json: options.Json = False,
    threads: options.Threads = None,
    loading: options.Loading,
) -> None:
    """Make a model smaller, by removing the n-grams that matter least."""
    from tallygram.api.pruning import goal

    goal(size, threshold)  # Before the model is read, which can take long.
    options.check_output(output, [path], "model")
    model = tg.load(path, threads=threads, **loading)
    pruned = tg.prune(model, size=size, threshold=threshold, threads=threads)
    pruned.save(output, threads=threads)
    before, after = model.info().ngrams, pruned.info().ngrams
    if json:
        print_json({"before": before, "after": after})
    else:
        sizes = [*enumerate(zip_longest(before, after, fillvalue=0), 1)]
        rows = [*sizes, ("all", (sum(before), sum(after)))]
        cells = [(str(order), f"{old:,}", f"{new:,}") for order, (old, new) in rows]
        print(table([("order", "before", "after"), *cells], "<>>"), flush=True)
    saved(output, pruned)
