"""The commands that score and filter text: `eval`, `score`, `filter` and `classify`."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated, Any

import tallygram as tg
from tallygram.api.options import (
    FilterWritingOptions,
    Help,
    LoadingOptions,
    ScoreWritingOptions,
    ScoringOptions,
)
from tallygram.cli import options
from tallygram.cli.output import destination, note, print_json
from tallygram.cli.parameters import Hidden
from tallygram.runtime.errors import UsageError
from tallygram.runtime.layout import plain, table


def run_eval(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    json: options.Json = False,
    scoring: ScoringOptions,
    loading: LoadingOptions,
) -> None:
    """Give a model's loss and perplexity on a text."""
    model = tg.load(path, **loading)
    result = model.evaluate(texts, **scoring)
    if json:
        print_json({**dataclasses.asdict(result), "bits": result.bits})
        return
    caption, (header, *rows) = result._table()
    figures = [[str(name), *(f"{value:.6f}" for value in values)] for name, *values in rows]
    print(table([list(map(str, header)), *figures], "<>>>"))
    print(f"\ntext:  {caption}\nmodel: {plain(model.summary)}")
    if result.impossible:
        remedies = ["--open-vocabulary"] * (result.unknown > 0 and not model.info().open_vocabulary)
        remedies += ["--alpha above 0"] * (result.impossible > result.unknown or not remedies)
        print(
            f"\nThe loss is infinite: {result.impossible:,} prediction(s) have probability zero, "
            f"such as {'; '.join(result.impossible_examples)}.\n"
            f"Train with {' and '.join(remedies)}, or with Kneser-Ney."
        )


def run_score(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    explain: Annotated[
        bool,
        Help(
            "Show each token's probability, loss and matched context. With -o FILE.csv, .tsv "
            "or .parquet, write a table of surprisal and entropy."
        ),
    ] = False,
    per: Annotated[str, Help("Give that table a row for each token or word.", "UNIT")] = "token",
    json: options.Json = False,
    annotate: options.Annotate = None,
    against: Annotated[Path | None, Help("Subtract this general model's loss.", "MODEL")] = None,
    no_start: Annotated[bool, Help("Score fragments: give the first token no context.")] = False,
    no_end: Annotated[bool, Help("Score fragments: do not predict the end.")] = False,
    no_entropy: Annotated[
        bool, Help("Leave entropy out of a table of tokens, to save time.")
    ] = False,
    output: options.StreamOutput = None,
    scoring: Annotated[ScoreWritingOptions, Hidden({"weight_field"})],
    loading: LoadingOptions,
) -> None:
    """Give the loss of each line or record, or the surprisal of each token."""
    inputs = path, *texts, against, loading.get("tokenizer")
    with destination(output, scoring, inputs) as place:
        model, *general = options.load_all([path, against] if against else [path], loading)
        if place is not output and sys.stdout.isatty() and not (explain or json or annotate):
            note("loss  log_prob  predictions  unknown  loss_spelled  perplexity  repeated  text")
        model.write_scores(
            texts,
            place,
            explain=explain,
            per=per,
            json=json,
            annotate=annotate,
            against=general[0] if general else None,
            entropy=not no_entropy,
            start=not no_start,
            end=not no_end,
            **scoring,
        )


def run_filter(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    output: options.StreamOutput = None,
    filtering: FilterWritingOptions,
    loading: LoadingOptions,
) -> None:
    """Keep the lines or records that a model finds likely."""
    given: dict[str, Any] = dict(filtering)
    given["keep"] = options.listed("--keep", given.get("keep"), float, "0.3 or 0.3,0.6")
    inputs = path, *texts, given.get("calibrate"), given.get("against"), loading.get("tokenizer")
    with destination(output, filtering, inputs) as place:
        if "against" in given:
            model, given["against"] = options.load_all([path, given["against"]], loading)
        else:
            model = tg.load(path, **loading)
        read, kept, blank, repeated, cutoff = model.write_filtered(texts, place, **given)
    reasons = {"had no tokens": blank, "repeated themselves": repeated}
    reasons["missed the cut-off"] = read - kept - blank - repeated
    counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    note(
        f"kept {kept:,} of {read:,} records ({kept / max(read, 1):.1%}), rejected {read - kept:,}"
        + f", of which {counts}" * (blank + repeated > 0)
        + "; wrote those rejected" * ("invert" in filtering)
    )
    note(f"the cut-off was {cutoff}")
    if ("keep" in filtering or "calibrate" in filtering) and kept and cutoff.figures():
        flags = [f"--{side}-{name} {x}".replace("_", "-") for side, name, x in cutoff.limits()]
        flags += [f"--allowance {cutoff.allowance}"] * bool(cutoff.allowance)
        note(f"to cut other text at the same losses, give {' '.join(flags)}")


def run_classify(
    texts: options.Texts,
    *,
    model: Annotated[
        list[Path], Help("A model, whose label is its file's stem. Give two or more.", "FILE")
    ],
    json: options.Json = False,
    annotate: options.Annotate = None,
    output: options.StreamOutput = None,
    scoring: Annotated[ScoreWritingOptions, Hidden({"weight_field"})],
    loading: LoadingOptions,
) -> None:
    """Give the likeliest of several models for each line or record."""
    paths = {_label(path): path for path in model}
    if len(model) < 2:
        raise UsageError("give --model two or more times, once for each class")
    if len(paths) < len(model):
        raise UsageError("two models have the same stem, which is their label; rename one")
    inputs = *model, *texts, loading.get("tokenizer")
    with destination(output, scoring, inputs) as place:
        models = dict(zip(paths, options.load_all(model, loading), strict=True))
        tg.write_classified(models, texts, place, json=json, annotate=annotate, **scoring)


def _label(path: Path) -> str:
    """Return `en` for `en.tally`, and for `en.arpa.gz`."""
    from tallygram.runtime.files import named_compression

    path = Path(path.name)  # A URL has only some of the methods of a Path.
    return (path.with_suffix("") if named_compression(path) else path).stem
