"""`tallygram classify`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import tallygram as tg
from tallygram.api.options import LoadingOptions, ScoringOptions
from tallygram.cli import options
from tallygram.cli.loading import load_all
from tallygram.cli.output import destination
from tallygram.runtime.errors import UsageError
from tallygram.runtime.layout import escaped, json_line, plain


def run(
    texts: options.Texts,
    *,
    model: Annotated[
        list[Path],
        Option(metavar="FILE", help="A model, whose label is its file's stem. Give two or more."),
    ],
    json: options.Json = False,
    scoring: ScoringOptions,
    loading: LoadingOptions,
) -> None:
    """Give the likeliest of several models for each line or record."""
    paths = {_label(path): path for path in model}
    if len(model) < 2:
        raise UsageError("give --model two or more times, once for each class")
    if len(paths) < len(model):
        raise UsageError("two models have the same stem, which is their label; rename one")
    with destination(None, [*model, *texts]):
        models = dict(zip(paths, load_all(model, loading), strict=True))
        for batch in tg.classify_batches(models, texts, **scoring):
            rows = zip(batch["text"], batch["label"], batch["probability"].tolist(), strict=True)
            sys.stdout.buffer.write(b"".join((_object if json else _row)(*row) for row in rows))


def _label(path: Path) -> str:
    """Return `en` for `en.tally`, and for `en.arpa.gz`."""
    from tallygram.runtime.files import named_compression

    return (path.with_suffix("") if named_compression(path) else path).stem


def _object(text: str, label: str | None, probability: float) -> bytes:
    return json_line({"text": text, "label": label, "probability": probability})


def _row(text: str, label: str | None, probability: float) -> bytes:
    return f"{plain(label or '')}\t{probability:.6f}\t{escaped(text)}\n".encode()
