"""Scores as text: a row or a JSON object for each record, or its tokens laid out to be read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.backoff.score import LineScores
from tallygram.formats.decimals import LONGEST, put_six_places, put_whole
from tallygram.jobs.scoring.explanation import Explanation
from tallygram.jobs.scoring.scored import Scored
from tallygram.jobs.scoring.tables import FIGURES, record_columns
from tallygram.records.batches import Batch
from tallygram.records.packed import LINE_FEED
from tallygram.runtime.arrays import F64, U8, Out
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.kernels import kernel
from tallygram.runtime.layout import escaped, json_line, plain, table, visible

_TAB = ord("\t")
_NOTES = {"token": "", "end": "", "unknown": "unknown"}


def listing(scored: Scored, explain: bool, json: bool, annotate: str | None) -> Iterable[bytes]:
    """Return a batch's text in pieces. The result pickles, so a cluster can send it back."""
    if not (json or explain):
        return [_rows(scored)]
    figures = {name: column.tolist() for name, column in record_columns(scored, FIGURES).items()}
    if annotate is not None:
        _check_annotatable(scored.batch, annotate)
    pieces = _Pieces(
        json, annotate, scored.batch, figures, scored.explanation() if explain else None
    )
    # An explanation is a hundred times the size of its text, so it is made as it is written.
    return pieces if explain else [b"".join(pieces)]


def _rows(scored: Scored) -> bytes:
    batch, records = scored.batch, scored.records
    if batch.documents is None and batch.with_returns is None:
        lines = escaped(batch.text, by_line=True)
    else:
        lines = "\n".join([*map(escaped, batch.exact_texts()), ""])
    data = np.frombuffer(lines.encode(), np.uint8)
    out = np.empty(len(data) + len(scored.blank) * 4 * (LONGEST + 1), np.uint8)
    return out[: _write_rows(scored.losses, records, data, out)].tobytes()


@kernel
def _write_rows(losses: F64, records: LineScores, lines: U8, out: Out[U8]) -> int:
    """Write each record's four figures and its line of text, with tabs between. Return the size."""
    at = read = 0
    for row in range(len(losses)):
        for value in losses[row], records.log_prob[row]:
            at = put_six_places(out, at, value)
            out[at], at = _TAB, at + 1
        for count in records.predictions[row], records.unknown[row]:
            at = put_whole(out, at, count, 1)
            out[at], at = _TAB, at + 1
        while read < len(lines):
            out[at], at, read = lines[read], at + 1, read + 1
            if lines[read - 1] == LINE_FEED:
                break
    return at


def _check_annotatable(batch: Batch, key: str) -> None:
    from tallygram.records.json_lines import parse_record

    if batch.kind not in ("jsonl", "json") or any(row[0] == '"' for row in batch.originals):
        raise UsageError(
            "--annotate needs CSV, Parquet or the objects of JSON Lines, and --field; "
            "for other text use --json"
        )
    if any((key in row or "\\u" in row) and key in parse_record(row) for row in batch.originals):
        raise DataError(f"a record already has the key {key!r}; give --annotate another")


@dataclass(frozen=True)
class _Pieces:
    """A batch's JSON objects or explanations, made as they are iterated over."""

    json: bool
    annotate: str | None
    batch: Batch
    figures: dict[str, list[Any]]
    explanation: Explanation | None

    def __iter__(self) -> Iterator[bytes]:
        columns = self.figures
        if self.annotate is None:
            columns = {"text": self.batch.exact_texts(), **columns}
        for record, values in enumerate(zip(*columns.values(), strict=True)):
            figures = dict(zip(columns, values))  # noqa: B905  The check would double the cost.
            if not self.json:
                yield from self._table(record, figures)
            elif self.annotate is None:
                yield from self._object(record, figures, b"\n")
            else:
                # The figures go before the closing brace, so that the rest stays as it was.
                start, _, end = self.batch.originals[record].encode().rpartition(b"}")
                yield b"%b, %b: " % (start, json_line(self.annotate)[:-1])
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
        rows = [("  token", "probability", "loss", "context", "")]
        for piece in self.explanation.pieces(record):
            rows += [
                (f"  {visible(token)}", f"{p:.6g}", f"{loss:.4f}", str(context), _NOTES[kind])
                for token, kind, p, loss, context in piece
            ]
            yield f"{table(rows, '<>>><')}\n".encode()
            rows = []
        summary = f"  loss {figures['loss']:.6f}, log probability {figures['log_prob']:.6f}"
        if figures["unknown"]:
            summary += f"; with spelling, loss {figures['loss_spelled']:.6f}"
        yield f"{summary}\n\n".encode()
