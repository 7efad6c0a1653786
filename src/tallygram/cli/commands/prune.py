"""`tallygram prune`."""

from itertools import zip_longest
from typing import Annotated

import tallygram as tg
from tallygram.api.options import LoadingOptions
from tallygram.cli import options
from tallygram.cli.output import check_output, print_json, saved
from tallygram.cli.parameters import Option
from tallygram.runtime.layout import table


def run(
    path: options.ModelPath,
    *,
    output: options.ModelOutput,
    size: Annotated[
        int | None,
        Option(metavar="NGRAMS", help="Keep at most this many n-grams, all orders together."),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="X", help="Remove n-grams worth under X nats a token, such as 1e-7."),
    ] = None,
    json: options.Json = False,
    loading: LoadingOptions,
) -> None:
    """Make a model smaller, by removing the least useful n-grams."""
    from tallygram.api.pruning import goal

    goal(size, threshold)  # Before the model is read, which can take long.
    check_output(output, [path], "model")
    model = tg.load(path, **loading)
    pruned = tg.prune(model, size=size, threshold=threshold, threads=loading.get("threads"))
    pruned.save(output, threads=loading.get("threads"))
    before, after = model.info().ngrams, pruned.info().ngrams
    if json:
        print_json({"before": before, "after": after})
    else:
        sizes = [*enumerate(zip_longest(before, after, fillvalue=0), 1)]
        rows = [*sizes, ("all", (sum(before), sum(after)))]
        cells = [(str(order), f"{old:,}", f"{new:,}") for order, (old, new) in rows]
        print(table([("order", "before", "after"), *cells], "<>>"), flush=True)
    saved(output, pruned)
