"""`tallygram score`."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import destination, json_line, note, plain, table, visible

if TYPE_CHECKING:
    from tallygram.jobs.scoring import Scored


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
    from tallygram.jobs.scoring import Scorer
    from tallygram.records.sources import Reading
    from tallygram.runtime.threads import thread_count

    if output and str(output) != "-":
        options.check_output(output, [path, *texts])
    sources, threads = sources_of(texts, Reading(**reading)), thread_count(running.get("threads"))
    scorer = Scorer(
        tg.load(path, threads=threads, **loading)._backoff, threads, running.get("scheduler")
    )
    render: Callable[[Scored], bytes] = _explained if explain else _rows
    if annotate is not None:
        if not annotate.isprintable():
            raise tg.UsageError(f"--annotate needs a printable key, not {annotate!a}")
        render = functools.partial(_annotated, annotate, explain)
    elif json:
        render = functools.partial(_objects, explain)
    with destination(output) as file:
        if render is _rows and file.isatty():
            note("loss      log prob    tokens  unknown text")
        for rendered in scorer.map(render, sources):
            file.write(rendered)


def _columns(scored: "Scored") -> Iterator[tuple[Any, ...]]:
    records = scored.records
    columns = scored.losses, records.log_prob, records.predictions, records.unknown
    return zip(*(column.tolist() for column in columns), scored.batch.texts(), strict=True)


def _rows(scored: "Scored") -> bytes:
    rows = _columns(scored)
    if scored.batch.documents is not None or not scored.batch.text.replace("\n", "").isprintable():
        rows = ((*row[:-1], plain(row[-1])) for row in rows)
    return "".join(map("%.6f\t%.6f\t%d\t%d\t%s\n".__mod__, rows)).encode()


def _explained(scored: "Scored") -> bytes:
    blocks = []
    for record, (loss, log_prob, _, _, text) in enumerate(_columns(scored)):
        rows = [["  token", "probability", "loss", "context", ""]] + [
            [
                f"  {visible(token)}",
                f"{p:.6g}",
                f"{nats:.4f}",
                str(context),
                kind * (kind == "unknown"),
            ]
            for token, kind, p, nats, context in scored.explain(record)
        ]
        summary = f"  loss {loss:.6f}, log probability {log_prob:.6f}"
        blocks.append(f"{plain(text)}\n{table(rows, '<>>><')}\n{summary}\n\n")
    return "".join(blocks).encode()


def _figures(scored: "Scored", explain: bool) -> list[dict[str, Any]]:
    figures = [
        {"text": text, "log_prob": log_prob, "loss": loss, "predictions": made, "unknown": unknown}
        for loss, log_prob, made, unknown, text in _columns(scored)
    ]
    for record, figure in enumerate(figures if explain else ()):
        figure["tokens"] = [token._asdict() for token in scored.explain(record)]
    return figures


def _objects(explain: bool, scored: "Scored") -> bytes:
    written = bytearray()
    for figure in _figures(scored, explain):
        written += json_line(figure)  # Not a join: each line holds kilobytes until it is freed.
    return bytes(written)


def _annotated(key: str, explain: bool, scored: "Scored") -> bytes:
    """Splice the figures in before each closing brace, so that the rest stays as it was."""
    from tallygram.records.json_lines import parse_record

    if scored.batch.kind != "jsonl":
        raise tg.UsageError("--annotate needs JSON Lines and --field; for other text use --json")
    written, name = [], json_line(key).rstrip()
    for row, figure in zip(scored.batch.originals, _figures(scored, explain), strict=True):
        if (key in row or "\\u" in row) and key in parse_record(row):
            raise tg.DataError(f"a record already has the key {key!r}; give --annotate another")
        del figure["text"]
        start, _, end = row.encode().rpartition(b"}")
        end = end if end.endswith((b"\n", b"\r")) else end + b"\n"
        written.append(b"%b, %b: %b}%b" % (start, name, json_line(figure)[:-1], end))
    return b"".join(written)
