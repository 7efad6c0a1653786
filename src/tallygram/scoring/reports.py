"""Write a job's results for every record, as one stream or as one output for each input."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import IO, Any, Protocol

from tallygram.backoff.model import LanguageModel
from tallygram.records.reports import Part, Report
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.scoring.scored import Scored, score_nothing
from tallygram.scoring.scorer import Scorer
from tallygram.scoring.shards import Folder, Shard, fingerprint, write_shards
from tallygram.scoring.tables import FIGURES, record_columns, token_columns

_LISTED = "loss", "log_prob", "predictions", "unknown", "loss_spelled", "perplexity", "repeated"


class Results(Protocol):
    """What a command works out from scores. It pickles, and runs where the batch was scored."""

    def part(self, scored: Scored, report: Report) -> Part:
        """Return a batch's part of the output."""

    def settings(self) -> Mapping[str, Any]:
        """Return all that decides the results, besides the scorer and the report."""


@dataclass(frozen=True)
class Scores:
    """The results of `score`."""

    explain: bool = False
    entropy: bool = True
    """Whether a table of tokens has that column."""
    against: LanguageModel | None = None
    per: str = "token"

    def __post_init__(self) -> None:
        if self.explain and self.against is not None:
            raise UsageError(f"{OPTION.against} compares whole records; leave out {OPTION.explain}")

    def part(self, scored: Scored, report: Report) -> Part:
        """Return a batch's part of the output."""
        batch, shape = scored.batch, report.shape(scored.batch)
        if self.per != "token" and (shape == "json" or not self.explain):
            raise UsageError(f"{OPTION.per} is for a table; give it {OPTION.explain}, and no JSON")
        if not self.explain:
            names = _LISTED if shape == "listing" else FIGURES
            return report.part(batch, record_columns(scored, names, self.against))
        if shape == "table" or self.per != "token":
            columns = token_columns(scored, self.entropy, self.per)
            return replace(report, form=report.form or "tsv").part(batch, columns)
        if shape == "json":
            columns = record_columns(scored, FIGURES) | {"tokens": scored.explanation()}
            return report.part(batch, columns)
        from tallygram.scoring.explaining import TokensAsText

        return TokensAsText(record_columns(scored), scored.explanation())

    def settings(self) -> Mapping[str, Any]:
        """Return the options, by their names in messages."""
        return {
            "command": "score",
            OPTION.against: self.against and fingerprint(self.against),
            OPTION.explain: bool(self.explain),
            OPTION.no_entropy: not self.entropy,
            OPTION.per: self.per,
        }


def write_folder(scorer: Scorer, results: Results, report: Report, folder: Folder) -> None:
    """Write the results for each of a folder's inputs to its own output."""
    pairs = zip(folder.outputs, folder.sources, strict=True)
    reports = [report.named(output, [source]) for output, source in pairs]
    settings = {
        **results.settings(),
        "model": fingerprint(scorer.model),
        OPTION.json: bool(report.json),
        OPTION.annotate: report.annotate,
        OPTION.no_start: not scorer.framing.start,
        OPTION.no_end: not scorer.framing.end,
    }
    receipts = folder.receipts(settings)
    list(write_shards(scorer, folder, receipts, partial(_write_shard, results), reports))


def _write_shard(results: Results, shard: Shard, file: IO[bytes], report: Report) -> None:
    write_parts(shard.map(results.part, report), shard.scorer, results, report, file)


def write_parts(
    parts: Iterator[Part], scorer: Scorer, results: Results, report: Report, file: IO[bytes]
) -> None:
    """Join the parts of one output."""
    if (first := next(parts, None)) is None:
        if report.annotate is not None:
            return
        first = results.part(score_nothing(scorer.model), report)  # A table still has a header.
    report.write(chain([first], parts), file)
