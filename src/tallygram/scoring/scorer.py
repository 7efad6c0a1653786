"""Score a stream of records, in order and in flat memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar

from tallygram.backoff.model import LanguageModel
from tallygram.records.batches import Batch
from tallygram.records.sources import Source, read, report_skipped
from tallygram.runtime.files import require_unchanged
from tallygram.runtime.threads import stream
from tallygram.scoring.scored import WHOLE, Framing, score_batch
from tallygram.scoring.unknown import UnknownShare

_Result = TypeVar("_Result")
_Use: TypeAlias = Callable[..., _Result]
_PART = 1 << 24  # Bytes of a file that one task on a cluster scores.


@dataclass(frozen=True)
class Workers:
    """Where a job runs: on some threads, or on a Dask cluster."""

    threads: int
    scheduler: Any

    def for_worker(self) -> Self:
        """Return the same job, as one task on a cluster runs it."""
        return replace(self, threads=1, scheduler=None)


@dataclass(frozen=True)
class Scorer(Workers):
    """A model, and how and where its scoring runs."""

    model: LanguageModel
    framing: Framing = WHOLE
    warns: bool = True
    """Whether to count unknown tokens and warn of many. It takes a twentieth of the time."""

    def map(
        self, use: _Use[_Result], sources: Sequence[Source], *arguments: Any
    ) -> Iterator[_Result]:
        """Yield use(scored, *arguments) for each batch.

        `use` runs on the thread or Dask worker that scored the batch, so it must pickle. At the
        end, log a warning if much of the text was unknown to the model.
        """
        records = self.model.preparation.records(sources)
        if self.scheduler is None:
            results = self.scan(use, read(records, "Scoring"), *arguments)
        else:
            from tallygram.records.cluster import map_on_cluster

            work = partial(self.for_worker()._scan_all, use, arguments)
            parts = map_on_cluster(work, records, self.scheduler, _PART, whole_files=False)
            results = (result for part in parts for result in part)
        share = UnknownShare()
        for result, more in results:
            share += more
            yield result
        report_skipped(sources)
        share.warn(self.model, sources)

    def scan(
        self, use: _Use[_Result], batches: Iterable[Batch], *arguments: Any
    ) -> Iterator[tuple[_Result, UnknownShare]]:
        """Score batches in this process. Yield each one's result, and how much was unknown."""

        def work(batch: Batch) -> tuple[_Result, UnknownShare]:
            scored = score_batch(self.model, batch, self.framing)
            share = UnknownShare.of(scored.spans, scored.ids) if self.warns else UnknownShare()
            result = use(scored, *arguments)
            require_unchanged(self.model.stored)
            return result, share

        def with_indexes() -> Iterator[Batch]:
            for number, batch in enumerate(batches):
                if number == 1:  # Threads start only now, and a lone batch may need no index.
                    self.model.build_indexes()
                yield batch

        return stream(work, with_indexes(), self.threads)

    def _scan_all(self, use: _Use[Any], arguments: Any, batches: Iterable[Batch]) -> list[Any]:
        return list(self.scan(use, batches, *arguments))
