"""`tallygram filter`."""

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

from typer import Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import destination, note

if TYPE_CHECKING:
    from tallygram.jobs.filtering import Kept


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
    output: options.StreamOutput = None,
    reading: options.Reading,
    running: options.Running,
    loading: options.Loading,
) -> None:
    """Write the records that a model finds likely, untouched."""
    from tallygram.api.inputs import held_out, sources_of
    from tallygram.jobs.filtering import Criterion, filter_records
    from tallygram.jobs.scoring import Scorer
    from tallygram.records.sources import Reading
    from tallygram.runtime.resources import Resources

    if output and str(output) != "-":
        options.check_output(output, [path, *texts, calibrate])
    if calibrate == Path("-") and calibrate in texts:
        raise tg.UsageError("standard input cannot be both the text and --calibrate; save one")
    how, resources = Reading(**reading), Resources(running.get("threads"))
    good = None if calibrate is None else held_out(calibrate, how)
    rule = Criterion(max_loss, keep, good, false_alarms, invert)
    model = tg.load(path, threads=resources.threads, **loading)
    scorer = Scorer(model._backoff, resources.threads, running.get("scheduler"))
    with destination(output) as file:
        cutoff, batches = filter_records(scorer, sources_of(texts, how), rule, resources)
        written, read = _write(batches, file, how.encoding)
    kept = read - written if invert else written
    note(
        f"kept {kept:,} of {read:,} records ({kept / max(read, 1):.1%}), rejected {read - kept:,}"
        + f"; the cut-off was {cutoff}" * (good is not None)
        + "; wrote those rejected" * invert
    )


def _write(batches: Iterable["Kept"], file: IO[bytes], encoding: str) -> tuple[int, int]:
    """Write one stream in the input's encoding, under one header; count records out and in."""
    encode = codecs.getincrementalencoder(encoding)().encode
    written = read = 0
    header, ended = None, True
    for records, size, preamble in batches:
        text = "".join(records)
        own_header = "".join(preamble.lstrip("\ufeff").splitlines()[-1:])
        if header is None:
            header, text = own_header, preamble + text
        elif own_header and _names(own_header) != _names(header):
            raise tg.DataError(
                f"the files have different headers, {header!r} and {own_header!r}; "
                "filter them one at a time"
            )
        if text.lstrip("\ufeff"):
            file.write(encode(text if ended else "\n" + text))
            ended = text.endswith(("\n", "\r"))
        written, read = written + len(records), read + size
    return written, read


def _names(header: str) -> str:
    return "".join(header.replace('"', "").casefold().split())
