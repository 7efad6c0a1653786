"""`tallygram score`."""

import sys
from typing import Annotated

import tallygram as tg
from tallygram.api.options import LoadingOptions, ScoreWritingOptions
from tallygram.cli import options
from tallygram.cli.output import destination_or_folder, note
from tallygram.cli.parameters import Option


def run(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    explain: Annotated[
        bool,
        Option(
            "--explain",
            help="Show each token's probability, loss and matched context. With -o FILE.csv, .tsv "
            "or .parquet, write a table of surprisal and entropy.",
        ),
    ] = False,
    json: options.Json = False,
    annotate: Annotated[
        str | None,
        Option(metavar="KEY", help="Write each record back, with its figures under KEY."),
    ] = None,
    no_start: Annotated[
        bool, Option("--no-start", help="Score fragments: give the first token no context.")
    ] = False,
    no_end: Annotated[
        bool, Option("--no-end", help="Score fragments: do not predict the end.")
    ] = False,
    no_entropy: Annotated[
        bool, Option("--no-entropy", help="Leave entropy out of a table of tokens, to save time.")
    ] = False,
    output: options.StreamOutput = None,
    scoring: ScoreWritingOptions,
    loading: LoadingOptions,
) -> None:
    """Give the loss of each line or record, or the surprisal of each token."""
    inputs = path, *texts, loading.get("tokenizer")
    with destination_or_folder(output, scoring, inputs) as place:
        model = tg.load(path, **loading)
        if place is not output and sys.stdout.isatty() and not (explain or json or annotate):
            note("loss      log prob    tokens  unknown text")
        model.write_scores(
            texts,
            place,
            explain=explain,
            json=json,
            annotate=annotate,
            entropy=not no_entropy,
            start=not no_start,
            end=not no_end,
            **scoring,
        )
