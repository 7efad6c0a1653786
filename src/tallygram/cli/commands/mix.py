"""`tallygram mix`."""

import math
from pathlib import Path
from typing import Annotated

import tallygram as tg
from tallygram.api.options import LoadingOptions, ReadingOptions
from tallygram.cli import options
from tallygram.cli.output import check_output, print_json, saved
from tallygram.cli.parameters import Argument, Option
from tallygram.runtime.layout import plain, table


def run(
    paths: Annotated[list[Path], Argument(metavar="MODEL", help=".tally or ARPA files.")],
    *,
    output: options.ModelOutput,
    weights: Annotated[
        str | None,
        Option(metavar="X,Y", help="One for each model, such as 0.7,0.3.  [default: equal]"),
    ] = None,
    valid: Annotated[
        Path | None, Option(metavar="FILE", help="Fit the weights on this held-out text.")
    ] = None,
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
