"""The command that finds texts in a corpus: `overlap`."""

import sys
from pathlib import Path
from typing import Annotated

import click

from tallygram.api.options import OverlapOptions
from tallygram.cli import options
from tallygram.cli.output import check_output, destination
from tallygram.cli.parameters import Argument, Hidden
from tallygram.runtime.layout import plain


def run(
    texts: Annotated[Path, Argument("TEXTS", "The texts to look for, one a line or record.")],
    corpus: Annotated[list[Path], Argument("CORPUS", "The files or folders to search.")],
    *,
    json: options.Json = False,
    output: options.StreamOutput = None,
    search: Annotated[OverlapOptions, Hidden({"weight_field"})],
) -> None:
    """Find where some texts occur in a corpus, or write the corpus without them."""
    from tallygram.api.files import opened
    from tallygram.api.overlap import overlap_for
    from tallygram.records import batches, reports

    report = reports.Report(json).named(output, [])
    check_output(output or sys.stdout.buffer, [texts, *corpus, search.get("tokenizer")])
    found = overlap_for(output, texts, corpus, search)
    if json or output or not sys.stdout.isatty():
        starts = range(0, len(found["text"]) or 1, 1000)
        parts = ({name: column[i : i + 1000] for name, column in found.items()} for i in starts)
        with destination(output, (), []) as place, opened(place, []) as file:
            report.write((report.part(batches.Batch.of(x.pop("text")), x) for x in parts), file)
        return
    rows = sorted(found["longest"].nonzero()[0], key=lambda row: -found["longest"][row])
    for row in rows[:10]:
        text, tokens, longest, share, records, run, (first, *_) = (x[row] for x in found.values())
        thirds = (plain(part.replace("\n", " ")) for part in text.partition(run or text))
        before, run, after = (x if len(x) < 300 else f"{x[:120]} … {x[-120:]}" for x in thirds)
        print(f"\ntext {row}: {longest:,} of {tokens:,} tokens in a row, {share:.0%} shared")
        click.echo(f"  {before}{click.style(run, reverse=True)}{after}")
        print(f"  in {records:,} record(s), first {plain(first['file'])}, record {first['record']}")
    if len(rows) > 10:
        print(f"\nand {len(rows) - 10:,} more; to list them all, give -o report.csv")
