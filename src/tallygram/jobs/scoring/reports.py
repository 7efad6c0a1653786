"""What `score` writes: a listing, a table of records or tokens, or the input with its figures."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Any

from tallygram.jobs.scoring.listings import listing
from tallygram.jobs.scoring.receipts import Folder, fingerprint
from tallygram.jobs.scoring.scored import Scored, score_nothing
from tallygram.jobs.scoring.scorer import Scorer
from tallygram.jobs.scoring.shards import Shard, write_shards
from tallygram.jobs.scoring.tables import FIGURES, Columns, record_columns, token_columns
from tallygram.records.batches import Batch
from tallygram.records.pieces import Piece, annotated, tabulated
from tallygram.records.sources import Source
from tallygram.records.writing import ONE_EACH, RecordWriter, named_format, promised_format
from tallygram.runtime.errors import DataError, UsageError
from tallygram.runtime.files import PathLike

_TABLES = "csv", "tsv", "parquet"


@dataclass(frozen=True)
class Report:
    """The form of `score`'s output. By default, a row for each record with tabs between."""

    explain: bool = False
    json: bool = False
    annotate: str | None = None
    """The key under which the figures are added to each record."""
    entropy: bool = True
    """Whether a table of tokens has that column."""
    encoding: str = "utf-8"
    """That of the input, which an annotated CSV file keeps."""
    form: str | None = None
    """The format that the output's name asks for."""
    promised: str | None = None
    """The format that annotated records must have, to suit that name."""

    def __post_init__(self) -> None:
        if self.annotate is not None and not self.annotate.isprintable():
            raise UsageError(f"--annotate needs a printable key, not {self.annotate!a}")

    @property
    def table(self) -> str | None:
        """That format, if it is a table's."""
        return self.form if self.form in _TABLES else None

    def named(self, output: PathLike | None, sources: Sequence[Source]) -> "Report":
        """Return the form that the options and the output's name ask for. They must agree."""
        form = named_format(output)
        report = replace(self, form=form, promised=promised_format(output, sources))
        if form not in _TABLES:
            return replace(report, json=self.json or (form is not None and self.annotate is None))
        if self.json:
            raise UsageError(
                f"{os.fspath(output or '')}: this name asks for {form.upper()}; "
                "leave out --json, or write to a file that ends in .jsonl"
            )
        return report

    def write(self, scorer: Scorer, sources: Sequence[Source], file: IO[bytes]) -> None:
        """Write the scores of all the sources as one stream."""
        self._write(scorer.map(self._render, sources), scorer, file)

    def write_folder(self, scorer: Scorer, folder: Folder) -> None:
        """Write the scores of each of a folder's inputs to its own output."""
        pairs = zip(folder.outputs, folder.sources, strict=True)
        reports = [self.named(output, [source]) for output, source in pairs]
        settings = {
            "command": "score",
            "model": fingerprint(scorer.model),
            "--explain": bool(self.explain),
            "--json": bool(self.json),
            "--annotate": self.annotate,
            "--no-entropy": not self.entropy,
            "--no-start": not scorer.framing.start,
            "--no-end": not scorer.framing.end,
        }
        write_shards(scorer, folder.checked(settings), Report._write_shard, None, reports)

    def _render(self, scored: Scored) -> "Piece | _Tokens | Iterable[bytes]":
        """Do as much of a batch's work as can be done on the thread or worker that scored it."""
        batch = scored.batch
        if self.annotate is not None and (self.table or batch.kind in _TABLES):
            if self.explain:
                raise UsageError("a table of tokens is not the input; leave out --annotate")
            if self.json:
                raise UsageError(
                    "--annotate adds columns to a table, and does not turn it into JSON; "
                    "leave out --json, or leave out --annotate for the figures alone"
                )
            return annotated(batch, self.annotate, record_columns(scored, FIGURES))
        if self.table is None:
            is_json = self.json or self.annotate is not None
            text = listing(scored, self.explain, is_json, self.annotate)
            if self.annotate is not None and batch.kind == self.form == "json":  # Keep the array.
                return Piece("json", b"".join(text).decode().split("\n")[:-1], "", batch.wrapper)
            return text
        if self.explain:
            return _Tokens(token_columns(scored, self.entropy), batch, self.table)
        return tabulated(record_columns(scored), self.table, batch)

    @staticmethod
    def _write_shard(shard: Shard, file: IO[bytes], _: None, report: "Report") -> None:
        report._write(shard.map(report._render), shard.scorer, file)

    def _write(self, rendered: Iterator[Any], scorer: Scorer, file: IO[bytes]) -> None:
        first = next(rendered, None)
        if first is None:
            if self.table is None or self.annotate is not None:
                return
            first = self._render(score_nothing(scorer.model))  # It has the header.
        parts = _alike(first, rendered)
        if not isinstance(first, Piece | _Tokens):
            for text in chain.from_iterable(parts):
                file.write(text)
            return
        is_input = self.annotate is not None and isinstance(first, Piece) and first.kind != "json"
        encoding, promised = (self.encoding, self.promised) if is_input else ("utf-8", None)
        with RecordWriter(file, encoding, promised) as writer:
            for piece in _token_pieces(parts) if isinstance(first, _Tokens) else parts:
                writer.write(piece)


@dataclass(frozen=True)
class _Tokens:
    """A batch's table of tokens, which waits to be told the number of its first record."""

    columns: Columns
    batch: Batch
    form: str


def _token_pieces(tables: Iterable[_Tokens]) -> Iterator[Piece]:
    done = 0
    for table in tables:
        records = table.columns["record"]
        yield tabulated(
            table.columns | {"record": records + done}, table.form, table.batch, records
        )
        done += table.batch.size


def _alike(first: Any, rest: Iterable[Any]) -> Iterator[Any]:
    """Yield all the parts of an output, but refuse annotated tables among annotated JSON."""
    for part in chain([first], rest):
        if isinstance(part, Piece) != isinstance(first, Piece):
            raise DataError(f"the files are in different formats; {ONE_EACH}")
        yield part
