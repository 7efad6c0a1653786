"""`tallygram predict`."""

from typing import Annotated

import tallygram as tg
from tallygram.api.options import LoadingOptions
from tallygram.cli import options
from tallygram.cli.output import print_json
from tallygram.cli.parameters import Argument, Option
from tallygram.runtime.layout import table, visible


def run(
    path: options.ModelPath,
    context: Annotated[
        str,
        Argument(metavar="CONTEXT", help="The sequence so far. Leave it out for the first token."),
    ] = "",
    *,
    top: Annotated[int, Option(metavar="N", help="How many tokens to show; 0 for all.")] = 10,
    json: options.Json = False,
    loading: LoadingOptions,
) -> None:
    """Show the likeliest next tokens."""
    likeliest = tg.load(path, **loading).predict(context).top(top)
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
