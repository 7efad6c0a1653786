"""`tallygram score`."""

import sys
from typing import Annotated

from typer import Option

import tallygram as tg
from tallygram.api.options import (
    LoadingOptions,
    ScoringOptions,
)
from tallygram.cli import options
from tallygram.cli.output import destination, note


def run(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    explain: Annotated[
        bool, Option("--explain", help="Show each token's probability, loss and matched context.")
    ] = False,
    json: options.Json = False,
    annotate: Annotated[
        str | None,
        Option(metavar="KEY", help="Write each JSON record back, with its figures under KEY."),
    ] = None,
    output: options.StreamOutput = None,
    scoring: ScoringOptions,
    loading: LoadingOptions,
) -> None:
    """Give the loss of each line or record."""
    with destination(output, [path, *texts, loading.get("tokenizer")]) as place:
        model = tg.load(path, **loading)
        if place is not output and sys.stdout.isatty() and not (explain or json or annotate):
            note("loss      log prob    tokens  unknown text")
        model.write_scores(texts, place, explain=explain, json=json, annotate=annotate, **scoring)
