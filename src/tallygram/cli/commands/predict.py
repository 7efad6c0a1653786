"""`tallygram predict`."""

from typing import Annotated

from typer import Argument, Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import print_json
from tallygram.runtime.layout import table, visible


def run(
    path: options.ModelPath,
    context: Annotated[str, Argument(help="The beginning of a sequence; none for its start.")] = "",
    *,
    top: Annotated[int, Option(metavar="N", help="How many to show; 0 for all.")] = 10,
    json: options.Json = False,
    threads: options.Threads = None,
    loading: options.Loading,
) -> None:
    """Show the likeliest next tokens."""
    from tallygram.jobs.scoring.unknown import warn_of_context

    model = tg.load(path, threads=threads, **loading)
    warn_of_context(model._backoff, context, "the context")
    likeliest = model.predict(context).top(top)
    if json:
        kinds: dict[object, str] = {tg.END: "end", tg.UNKNOWN: "unknown"}
        print_json(
            [
                {"token": str(token), "kind": kinds.get(token, "token"), "probability": probability}
                for token, probability in likeliest
            ]
        )
    else:
        print(table(([f"{p:.6f}", visible(token)] for token, p in likeliest), "><"))
