"""`tallygram sample`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from typer import Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import note
from tallygram.runtime.layout import json_line, plain

if TYPE_CHECKING:
    from tallygram.sampling.samples import Samples

_LINES = 1 << 14
_Rule = list[str] | None  # A list, so that a second use is refused rather than obeyed alone.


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
    prefix: Annotated[_Rule, Option(metavar="TEXT", help="Begin with this.")] = None,
    suffix: Annotated[_Rule, Option(metavar="TEXT", help="End with this.")] = None,
    contains: Annotated[_Rule, Option(metavar="TEXT", help="Hold this somewhere.")] = None,
    pattern: Annotated[
        _Rule, Option(metavar="REGEX", help="Match this as a whole. For character models.")
    ] = None,
    json: options.Json = False,
    shaping: Shaping,
    demands: Demands,
    threads: options.Threads = None,
    loading: options.Loading,
) -> None:
    """Generate sequences, freely or under rules."""
    from tallygram.jobs.scoring.unknown import warn_of_context
    from tallygram.sampling.request import Request

    asked: dict[str, Any] = {"n": n, "truncate_at": truncate_at, **shaping, **demands}
    rules = {"prefix": prefix, "suffix": suffix, "contains": contains, "pattern": pattern}
    for name, values in rules.items():
        if values and len(values) > 1:
            raise tg.UsageError(f"give --{name} once; for several, use --pattern, as in '.*(a|b)'")
        if values:
            asked[name] = values[0]
    request = Request(**asked)  # Bad options are refused before a large model loads.
    model = tg.load(path, threads=threads, **loading)
    warn_of_context(model._backoff, request.prefix, "the prefix")
    try:
        samples = model.sample(seed=seed, **asked)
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
