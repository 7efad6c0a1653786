"""`tallygram filter`."""

import tallygram as tg
from tallygram.api.options import FilteringOptions, LoadingOptions
from tallygram.cli import options
from tallygram.cli.output import destination, note


def run(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    output: options.StreamOutput = None,
    filtering: FilteringOptions,
    loading: LoadingOptions,
) -> None:
    """Keep the lines or records that a model finds likely."""
    inputs = path, *texts, filtering.get("calibrate"), loading.get("tokenizer")
    with destination(output, inputs) as place:
        read, kept, blank, cutoff = tg.load(path, **loading).write_filtered(
            texts, place, **filtering
        )
    note(
        f"kept {kept:,} of {read:,} records ({kept / max(read, 1):.1%}), rejected {read - kept:,}"
        + f", of which {blank:,} had no tokens" * (blank > 0)
        + f"; the cut-off was {cutoff}" * ("calibrate" in filtering)
        + "; wrote those rejected" * ("invert" in filtering)
    )
