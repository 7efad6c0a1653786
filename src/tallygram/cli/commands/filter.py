"""`tallygram filter`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import destination, note


def run(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    max_loss: Annotated[
        float | None, Option(metavar="X", help="Keep records with a mean loss up to X nats.")
    ] = None,
    keep: Annotated[
        float | None, Option(metavar="SHARE", help="Keep the best share, such as 0.3.")
    ] = None,
    calibrate: Annotated[
        Path | None, Option(metavar="GOOD", help="Set the cut-off from this held-out good text.")
    ] = None,
    false_alarms: Annotated[
        float | None, Option(metavar="SHARE", help="Of good text, to reject.  [default: 0.01]")
    ] = None,
    invert: Annotated[bool, Option("--invert", help="Write the rejected records instead.")] = False,
    by: Annotated[
        str,
        Option(
            metavar="spelled|loss",
            help="Unknown tokens pay for their spelling, unless this is loss, as in KenLM.",
        ),
    ] = "spelled",
    output: options.StreamOutput = None,
    reading: options.Reading,
    running: options.Running,
    loading: options.Loading,
) -> None:
    """Write the records that a model finds likely, untouched."""
    from tallygram.api.inputs import held_out, sources_of
    from tallygram.jobs.scoring.filtering import Criterion, filter_records
    from tallygram.jobs.scoring.scorer import Scorer
    from tallygram.records.sources import Reading
    from tallygram.records.writing import RecordWriter, named_format
    from tallygram.runtime.files import extension
    from tallygram.runtime.resources import Resources

    options.check_output(output, [path, *texts, calibrate, loading.get("tokenizer")])
    # An output that is named like an input has that input's format, whatever --format says.
    is_like_input = output is not None and extension(output) in map(extension, texts)
    promised = None if is_like_input else named_format(output)
    if calibrate == Path("-") and calibrate in texts:
        raise tg.UsageError("standard input cannot be both the text and --calibrate; save one")
    how, resources = Reading(**reading), Resources(running.get("threads"))
    good = None if calibrate is None else held_out(calibrate, how)
    rule = Criterion(max_loss, keep, good, false_alarms, invert, by)
    model = tg.load(path, threads=resources.threads, **loading)
    scorer = Scorer(model._backoff, resources.threads, running.get("scheduler"))
    written = read = blank = 0
    with destination(output) as file:
        cutoff, batches = filter_records(scorer, sources_of(texts, how), rule, resources)
        writer = RecordWriter(file, how.encoding, promised)
        for batch in batches:
            writer.write(batch.records, batch.preamble, batch.kind)
            written += len(batch.records)
            read, blank = read + batch.read, blank + batch.blank
        writer.finish()
    kept = read - written if invert else written
    note(
        f"kept {kept:,} of {read:,} records ({kept / max(read, 1):.1%}), rejected {read - kept:,}"
        + f", of which {blank:,} had no tokens" * (blank > 0)
        + f"; the cut-off was {cutoff}" * (good is not None)
        + "; wrote those rejected" * invert
    )
