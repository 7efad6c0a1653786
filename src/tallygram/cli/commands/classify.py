"""`tallygram classify`."""

from pathlib import Path
from typing import Annotated

import tallygram as tg
from tallygram.api.options import LoadingOptions, ScoringOptions
from tallygram.cli import options
from tallygram.cli.loading import load_all
from tallygram.cli.output import destination
from tallygram.cli.parameters import Option
from tallygram.runtime.errors import UsageError


def run(
    texts: options.Texts,
    *,
    model: Annotated[
        list[Path],
        Option(metavar="FILE", help="A model, whose label is its file's stem. Give two or more."),
    ],
    json: options.Json = False,
    output: options.StreamOutput = None,
    scoring: ScoringOptions,
    loading: LoadingOptions,
) -> None:
    """Give the likeliest of several models for each line or record."""
    paths = {_label(path): path for path in model}
    if len(model) < 2:
        raise UsageError("give --model two or more times, once for each class")
    if len(paths) < len(model):
        raise UsageError("two models have the same stem, which is their label; rename one")
    with destination(output, [*model, *texts, loading.get("tokenizer")]) as place:
        models = dict(zip(paths, load_all(model, loading), strict=True))
        tg.write_classified(models, texts, place, json=json, **scoring)


def _label(path: Path) -> str:
    """Return `en` for `en.tally`, and for `en.arpa.gz`."""
    from tallygram.runtime.files import named_compression

    return (path.with_suffix("") if named_compression(path) else path).stem
