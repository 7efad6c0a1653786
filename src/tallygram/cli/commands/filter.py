"""`tallygram filter`."""

import math
from typing import Any

import tallygram as tg
from tallygram.api.options import FilterWritingOptions, LoadingOptions
from tallygram.cli import options
from tallygram.cli.loading import load_all
from tallygram.cli.output import destination_or_folder, note


def run(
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
    with destination_or_folder(output, filtering, inputs) as place:
        if "against" in given:
            model, given["against"] = load_all([path, given["against"]], loading)
        else:
            model = tg.load(path, **loading)
        read, kept, blank, cutoff = model.write_filtered(texts, place, **given)
    note(
        f"kept {kept:,} of {read:,} records ({kept / max(read, 1):.1%}), rejected {read - kept:,}"
        + f", of which {blank:,} had no tokens" * (blank > 0)
        + f"; the cut-off was {cutoff}" * ("calibrate" in filtering)
        + "; wrote those rejected" * ("invert" in filtering)
    )
    # Every digit is given, so that the record at a cut-off falls on the same side again.
    limits = ("--min-loss", cutoff.above), ("--max-loss", cutoff.loss)
    flags = [f"{flag} {limit!r}" for flag, limit in limits if math.isfinite(limit)]
    if "keep" in filtering and flags:
        note(f"to cut other text at the same losses, give {' '.join(flags)}")
