"""`tallygram sample`."""

import sys
from typing import TYPE_CHECKING, Annotated, TypedDict

from typer import Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import json_line, note, plain

if TYPE_CHECKING:
    from tallygram.generate.samples import Samples

_LINES = 1 << 14


class Shaping(TypedDict, total=False):
    """What is done to each step's distribution."""

    temperature: Annotated[
        float, Option(metavar="T", help="Below 1 favours likely tokens.  [default: 1]")
    ]
    top_k: Annotated[int, Option(metavar="K", help="Draw from the K likeliest tokens.")]
    top_p: Annotated[
        float, Option(metavar="P", help="Draw from the likeliest tokens that add up to P.")
    ]


class Demands(TypedDict, total=False):
    """What every sample must be."""

    prefix: Annotated[str, Option(metavar="TEXT", help="Begin with this.")]
    suffix: Annotated[str, Option(metavar="TEXT", help="End with this.")]
    contains: Annotated[str, Option(metavar="TEXT", help="Hold this somewhere.")]
    pattern: Annotated[
        str, Option(metavar="REGEX", help="Match this as a whole. For character models.")
    ]
    min_length: Annotated[int, Option(metavar="N", help="In tokens, the prefix included.")]
    max_length: Annotated[int, Option(metavar="N", help="In tokens, the prefix included.")]
    unique: Annotated[bool, Option("--unique", help="Give no sample twice.")]
    novel: Annotated[bool, Option("--novel", help="Give no training sequence.")]


def run(
    path: options.ModelPath,
    *,
    n: Annotated[int, Option("-n", metavar="N", help="How many samples.")] = 10,
    seed: Annotated[int | None, Option(metavar="S", help="Repeat a draw.")] = None,
    truncate_at: Annotated[
        int, Option(metavar="N", help="Stop and mark a sample that has not ended after N tokens.")
    ] = 1000,
    json: options.Json = False,
    shaping: Shaping,
    demands: Demands,
    threads: options.Threads = None,
    loading: options.Loading,
) -> None:
    """Generate sequences, freely or under rules."""
    from tallygram.backoff.predict import context_ids
    from tallygram.generate.request import Request
    from tallygram.jobs.unknown import UnknownShare

    prefix = Request(n=n, truncate_at=truncate_at, **shaping, **demands).prefix
    model = tg.load(path, threads=threads, **loading)
    UnknownShare.of(prefix, context_ids(model._backoff, prefix)).warn(model._backoff, "the prefix")
    try:
        samples = model.sample(n, seed=seed, truncate_at=truncate_at, **shaping, **demands)
    except tg.NotEnoughSamplesError as error:
        _show(error.samples, json=json)
        raise
    _show(samples, json=json)


def _show(samples: "Samples", *, json: bool) -> None:
    for start in range(0, len(samples), _LINES):
        part = samples[start : start + _LINES]
        if json:
            sys.stdout.write("".join(json_line(sample).decode() for sample in part))
            continue
        lines = list(map(str, part)) if part.truncated.any() else part.texts
        if sys.stdout.isatty() or "\n" in "".join(lines):
            lines = list(map(plain, lines))
        sys.stdout.write("\n".join(lines) + "\n")
    sys.stdout.flush()
    if not samples:
        return
    if truncated := int(samples.truncated.sum()):
        note(f"note: {truncated:,} of {len(samples):,} samples were truncated; raise --truncate-at")
    if (seen := samples.seen) is None:
        note("note: this model does not record its training text, so copies cannot be counted")
    else:
        note(
            f"note: {seen.sum():,} of {len(seen):,} samples ({seen.mean():.0%}) are training copies"
        )
