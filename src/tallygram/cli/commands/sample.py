"""`tallygram sample`."""

import sys
from typing import Annotated

import tallygram as tg
from tallygram.api.options import LoadingOptions, SamplingOptions
from tallygram.cli import options
from tallygram.cli.output import note
from tallygram.cli.parameters import Option
from tallygram.runtime.layout import json_line, plain

_LINES = 1 << 14  # Samples in one write.
Count = Annotated[int, Option("-n", metavar="N", help="How many samples.")]
Seed = Annotated[int | None, Option(metavar="S", help="The same seed gives the same samples.")]


def run(
    path: options.ModelPath,
    *,
    n: Count = 10,
    seed: Seed = None,
    json: options.Json = False,
    sampling: SamplingOptions,
    loading: LoadingOptions,
) -> None:
    """Draw sequences exactly from a model, freely or under rules."""
    try:
        samples = tg.load(path, **loading).sample(n, seed=seed, **sampling)
    except tg.NotEnoughSamplesError as error:
        _show(error.samples, json=json)
        raise
    _show(samples, json=json)


def write_samples(samples: "tg.Samples", *, json: bool) -> None:
    """Print a line for each sample."""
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


def _show(samples: "tg.Samples", *, json: bool) -> None:
    write_samples(samples, json=json)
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
