"""`tallygram count`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import saved


def run(
    corpus: options.Corpora,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="COUNTS", help="The file to write.")],
    order: options.Order = None,
    preparing: options.Preparing,
    reading: options.Reading,
    running: options.Running,
    budget: options.Budget,
) -> None:
    """Count a corpus, or merge counts, to train on later."""
    from tallygram.formats.container import is_container

    texts = [path for path in corpus if not is_container(path)]
    options.check_output(output, [preparing.get("tokenizer"), *texts], "counts")
    budget = options.beside(output, budget)
    counts = tg.count(corpus, order=order, **preparing, **reading, **running, **budget)
    counts.save(output)
    saved(output, counts)
