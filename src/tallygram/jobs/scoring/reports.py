"""What `score` writes for each record: a row, a JSON object, or a table of its tokens."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tallygram.jobs.scoring.explanation import Explanation
from tallygram.jobs.scoring.scorer import Scored
from tallygram.records.batches import Batch
from tallygram.records.writing import named_format
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.layout import json_line, plain, table, visible
from tallygram.runtime.limits import shown

_FIGURES = "log_prob", "loss", "predictions", "unknown", "log_prob_spelled", "loss_spelled"
COLUMNS = "text", *_FIGURES
"""The keys of `score --json`."""


@dataclass(frozen=True)
class Report:
    """The form of `score`'s output. By default, a row for each record with tabs between."""

    explain: bool = False
    json: bool = False
    annotate: str | None = None
    """The key under which the figures are added to each JSON record."""

    @staticmethod
    def of(output: PathLike | None, explain: bool, json: bool, annotate: str | None) -> "Report":
        """Return the form that the options and the output's name ask for. They must agree."""
        if annotate is not None and not annotate.isprintable():
            raise UsageError(f"--annotate needs a printable key, not {annotate!a}")
        promised = named_format(output)
        promised = "jsonl" if promised == "json" else promised
        report = Report(explain, json or annotate is not None or promised == "jsonl", annotate)
        written = "jsonl" if report.json else "txt" if explain else "tsv"
        if promised not in (None, written):
            raise UsageError(
                f"{os.fspath(output or '')}: these scores cannot be written as {promised.upper()}; "
                f"end the name in .{written}"
            )
        return report

    def render(self, scored: Scored) -> Iterable[bytes]:
        """Return a batch's output in pieces. The result pickles, so a cluster can send it back."""
        if not (self.json or self.explain):
            return [_rows(scored)]
        figures = {name: column.tolist() for name, column in _columns(_FIGURES, scored).items()}
        if self.annotate is not None:
            _check_annotatable(scored.batch, self.annotate)
        pieces = _Pieces(
            self, scored.batch, figures, scored.explanation() if self.explain else None
        )
        # An explanation is a hundred times the size of its text, so it is made as it is written.
        return pieces if self.explain else [b"".join(pieces)]


def _rows(scored: Scored) -> bytes:
    records, texts = scored.records, scored.batch.texts()
    joined = "".join(texts)
    if "\\" in joined or '"' in joined or not joined.isprintable():
        texts = list(map(_escaped, texts))
    columns = scored.losses, records.log_prob, records.predictions, records.unknown
    rows = zip(*(column.tolist() for column in columns), texts, strict=True)
    return "".join(map("%.6f\t%.6f\t%d\t%d\t%s\n".__mod__, rows)).encode()


def _escaped(text: str) -> str:
    """Escape as Python does, so that a text stays in its cell and can be read back exactly."""
    text = text.replace("\\", "\\\\")
    if text.startswith('"'):  # A CSV reader would take it for the start of a quoted cell.
        text = "\\" + text
    return text if text.isprintable() else plain(text)


def column_picker(names: Sequence[str]) -> Callable[[Scored], dict[str, Any]]:
    """Return a function that gives these columns of a scored batch."""
    if not set(names) <= set(known := (*COLUMNS, "weight", "blank")):
        raise UsageError(f"columns must be a list of {', '.join(known)}; not {shown(names)}")
    return functools.partial(_columns, names)


def _columns(names: Sequence[str], scored: Scored) -> dict[str, Any]:
    """Return some columns. The text and the spelled figures take time, so they must be named."""
    found: dict[str, Any] = scored.records._asdict()
    found |= {"loss": scored.losses, "weight": scored.weights, "blank": scored.blank}
    if "text" in names:
        found["text"] = scored.batch.texts()
    if "log_prob_spelled" in names or "loss_spelled" in names:
        found["log_prob_spelled"] = spelled = scored.log_probs_spelled()
        found["loss_spelled"] = 0.0 - spelled / scored.records.predictions
    return {name: found[name] for name in names}


def _check_annotatable(batch: Batch, key: str) -> None:
    from tallygram.records.json_lines import parse_record

    if batch.kind not in ("jsonl", "json") or any(row[0] == '"' for row in batch.originals):
        raise UsageError(
            "--annotate needs the objects of JSON Lines, and --field; for other text use --json"
        )
    if any((key in row or "\\u" in row) and key in parse_record(row) for row in batch.originals):
        raise DataError(f"a record already has the key {key!r}; give --annotate another")


@dataclass(frozen=True)
class _Pieces:
    """A batch's JSON objects or explanations, made as they are iterated over."""

    report: Report
    batch: Batch
    figures: dict[str, list[Any]]
    explanation: Explanation | None

    def __iter__(self) -> Iterator[bytes]:
        columns = self.figures
        if self.report.annotate is None:
            columns = {"text": self.batch.texts(), **columns}
        for record, values in enumerate(zip(*columns.values(), strict=True)):
            figures = dict(zip(columns, values))  # noqa: B905  The check would double the cost.
            if not self.report.json:
                yield from self._table(record, figures)
            elif self.report.annotate is None:
                yield from self._object(record, figures, b"\n")
            else:
                # The figures go before the closing brace, so that the rest stays as it was.
                start, _, end = self.batch.originals[record].encode().rpartition(b"}")
                yield b"%b, %b: " % (start, json_line(self.report.annotate)[:-1])
                end = end if end.endswith((b"\n", b"\r")) else end + b"\n"
                yield from self._object(record, figures, b"}" + end)

    def _object(self, record: int, figures: dict[str, Any], end: bytes) -> Iterator[bytes]:
        opened = json_line(figures)[:-2]
        if self.explanation is None:
            yield opened + b"}" + end
            return
        before = opened + b',"tokens":['
        for piece in self.explanation.pieces(record):
            yield before + json_line([token._asdict() for token in piece])[1:-2]
            before = b","
        yield b"]}" + end

    def _table(self, record: int, figures: dict[str, Any]) -> Iterator[bytes]:
        assert self.explanation is not None
        yield f"{plain(figures['text'])}\n".encode()
        rows = [["  token", "probability", "loss", "context", ""]]
        for piece in self.explanation.pieces(record):
            for token, kind, probability, loss, context in piece:
                numbers = f"{probability:.6g}", f"{loss:.4f}", str(context)
                rows.append([f"  {visible(token)}", *numbers, kind * (kind == "unknown")])
            yield f"{table(rows, '<>>><')}\n".encode()
            rows = []
        summary = f"  loss {figures['loss']:.6f}, log probability {figures['log_prob']:.6f}"
        if figures["unknown"]:
            summary += f"; with spelling, loss {figures['loss_spelled']:.6f}"
        yield f"{summary}\n\n".encode()
