"""`tallygram eval`."""

import dataclasses

import tallygram as tg
from tallygram.api.options import LoadingOptions, ScoringOptions
from tallygram.cli import options
from tallygram.cli.output import print_json
from tallygram.runtime.layout import plain, table


def run(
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
