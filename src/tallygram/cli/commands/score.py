"""`tallygram score`."""

from typing import Annotated

from typer import Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import destination, note


def run(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    explain: Annotated[
        bool, Option("--explain", help="Show each token's probability, loss and matched context.")
    ] = False,
    json: options.Json = False,
    annotate: Annotated[
        str | None,
        Option(metavar="KEY", help="Write each JSON record back, with its figures under KEY."),
    ] = None,
    output: options.StreamOutput = None,
    reading: options.Reading,
    running: options.Running,
    loading: options.Loading,
) -> None:
    """Give the loss of each line or record."""
    from tallygram.api.inputs import sources_of
    from tallygram.jobs.scoring import reports
    from tallygram.jobs.scoring.scorer import Scorer
    from tallygram.records.sources import Reading
    from tallygram.runtime.threads import thread_count

    options.check_output(output, [path, *texts, loading.get("tokenizer")])
    report = reports.Report.of(output, explain=explain, json=json, annotate=annotate)
    sources, threads = sources_of(texts, Reading(**reading)), thread_count(running.get("threads"))
    scorer = Scorer(
        tg.load(path, threads=threads, **loading)._backoff, threads, running.get("scheduler")
    )
    with destination(output) as file:
        if report == reports.Report() and file.isatty():
            note("loss      log prob    tokens  unknown text")
        for pieces in scorer.map(report.render, sources):
            for piece in pieces:
                file.write(piece)
