"""`tallygram complete`."""

from typing import Annotated

import tallygram as tg
from tallygram.api.options import LoadingOptions
from tallygram.cli import options
from tallygram.cli.output import note, print_json
from tallygram.cli.parameters import Argument, Option
from tallygram.runtime.layout import plain, table


def run(
    path: options.ModelPath,
    text: Annotated[
        str,
        Argument(
            metavar="TEXT", help="The sequence so far. A last word with no space after it goes on."
        ),
    ] = "",
    *,
    n: Annotated[int, Option("-n", metavar="N", help="How many completions to show.")] = 5,
    tokens: Annotated[
        int | None,
        Option(
            metavar="K",
            help="How many tokens to add.  [default: one word, or characters up to the end]",
        ),
    ] = None,
    after: Annotated[str, Option(metavar="TEXT", help="Rank what fits a blank before this.")] = "",
    json: options.Json = False,
    loading: LoadingOptions,
) -> None:
    """Show the likeliest ways to finish a text, with their log probabilities."""
    model = tg.load(path, **loading)
    completions = model.complete(text, n, tokens=tokens, after=after)
    if json:
        print_json([completion._asdict() for completion in completions])
    elif completions:
        # Where every completion ends the sequence, there is no need to say so.
        end = "" if all(completion.ended for completion in completions) else f" {tg.END}"
        rows = (
            [f"{c.log_prob:.6f}", plain(c.text.rstrip(" ")) + end * c.ended] for c in completions
        )
        print(table(rows, "><"))
    if n and not completions:
        note("note: the model knows no way to complete this text")
