"""`tallygram generate`."""

from pathlib import Path
from typing import Annotated

import tallygram as tg
from tallygram.api.options import GeneratingOptions
from tallygram.cli import options
from tallygram.cli.commands.sample import Count, Seed, write_samples
from tallygram.cli.parameters import Argument, Option


def run(
    corpus: Annotated[
        list[Path],
        Argument(metavar="CORPUS", help="Lists, chat logs or prose, as they are, or - for a pipe."),
    ],
    *,
    n: Count = 10,
    seed: Seed = None,
    order: Annotated[
        int | None,
        Option(metavar="N", help="Tokens in an n-gram. Higher stays closer to the corpus."),
    ] = None,
    max_overlap: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The most words in a row to copy; characters, for a list or for Chinese.  "
            "[default: 15 words, or 20 characters of Chinese]",
        ),
    ] = None,
    unique: Annotated[bool, Option("--unique/--no-unique", help="Give no sample twice.")] = True,
    novel: Annotated[
        bool, Option("--novel/--no-novel", help="Give no copy of the corpus, or of a piece of it.")
    ] = True,
    json: options.Json = False,
    generating: GeneratingOptions,
) -> None:
    """Make new names or sentences straight from a list or a text.

    The unit, splitting, order and lengths are chosen to suit the corpus, unless you give them.
    A note says what was chosen.
    """
    try:
        samples = tg.generate(
            corpus, n, seed=seed, order=order, max_overlap=max_overlap, unique=unique, novel=novel,
            **generating,
        )  # fmt: skip
    except tg.NotEnoughSamplesError as error:
        write_samples(error.samples, json=json)
        raise
    write_samples(samples, json=json)
