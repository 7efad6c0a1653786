"""The commands that change a model: `convert`, `mix` and `prune`."""

import math
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import tallygram as tg
from tallygram.api.options import Help, LoadingOptions, ReadingOptions
from tallygram.cli import options
from tallygram.cli.output import check_output, print_json, saved
from tallygram.cli.parameters import Argument
from tallygram.runtime.layout import plain, table


def run_convert(
    path: options.ModelPath,
    *,
    output: options.ModelOutput,
    compact: Annotated[
        bool, Help("Round the probabilities, for a file of a fifth the size.")
    ] = False,
    loading: LoadingOptions,
) -> None:
    """Convert a model between ARPA and .tally, or make it compact."""
    check_output(output, [path, loading.get("tokenizer")], "model")
    model = tg.load(path, **loading)
    model.save(output, compact=compact, threads=loading.get("threads"))
    saved(output, model)


def run_mix(
    paths: Annotated[list[Path], Argument(metavar="MODEL", help=".tally or ARPA files.")],
    *,
    output: options.ModelOutput,
    weights: Annotated[
        str | None, Help("One for each model, such as 0.7,0.3.  [default: equal]", "X,Y")
    ] = None,
    valid: Annotated[Path | None, Help("Fit the weights on this held-out text.", "FILE")] = None,
    json: options.Json = False,
    loading: LoadingOptions,
    reading: ReadingOptions,
) -> None:
    """Average several models into one."""
    check_output(output, [*paths, valid], "model")
    numbers = options.listed("--weights", weights, float, "0.7,0.3")
    model = tg.mix(paths, weights=numbers, valid=valid, **loading, **reading)
    model.save(output, threads=loading.get("threads"))
    info = model.info()
    if json:
        print_json({**info.settings, "ngrams": info.ngrams})
    else:
        shares = zip(paths, info.settings["weights"], strict=True)
        rows = [["model", "weight"], *([plain(str(p)), f"{share:.6f}"] for p, share in shares)]
        if valid is not None:
            rows[0] += ["valid loss", "perplexity"]
            rows.append(["mixed", ""])
            losses = [*info.settings["part_losses"], info.settings["valid_loss"]]
            for row, loss in zip(rows[1:], losses, strict=True):
                row += ["inf"] * 2 if loss is None else [f"{loss:.6f}", f"{math.exp(loss):.4f}"]
        print(table(rows, "<>>>"[: len(rows[0])]), flush=True)
    saved(output, model)


def run_prune(
    path: options.ModelPath,
    *,
    output: options.ModelOutput,
    size: Annotated[
        int | None, Help("Keep at most this many n-grams, all orders together.", "NGRAMS")
    ] = None,
    threshold: Annotated[
        float | None, Help("Remove n-grams worth under X nats a token, such as 1e-7.", "X")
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
