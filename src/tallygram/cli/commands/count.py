"""`tallygram count`."""

from pathlib import Path
from typing import Annotated

import tallygram as tg
from tallygram.api.options import CountingOptions
from tallygram.cli import options
from tallygram.cli.output import check_output, saved
from tallygram.cli.parameters import Option


def run(
    corpus: options.Corpora,
    *,
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="COUNTS", help="The file to write: text if it ends in .tsv."
        ),
    ],
    order: options.Order = None,
    counting: CountingOptions,
) -> None:
    """Count a corpus, or merge counts, to train on later."""
    from tallygram.api.files import holds_counts

    texts = [path for path in corpus if not holds_counts(path)]  # Counts may be added to in place.
    check_output(output, [counting.get("tokenizer"), *texts], "counts")
    counts = tg.count(corpus, order=order, **options.scratch_beside(output, counting))
    counts.save(output)
    saved(output, counts)
