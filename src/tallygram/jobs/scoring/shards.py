"""Work through whole files, on threads or on a cluster whose workers read and write them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tallygram.jobs.scoring.receipts import Folder, Receipt
from tallygram.jobs.scoring.scorer import Scorer
from tallygram.jobs.scoring.unknown import UnknownShare
from tallygram.records.bad_rows import BadRows
from tallygram.records.batches import Batch
from tallygram.records.sources import FileSource, Parsed, report_skipped
from tallygram.runtime import progress
from tallygram.runtime.errors import OPTION, DataError, LimitError, inform
from tallygram.runtime.outputs import writing
from tallygram.runtime.threads import stop_if_unwanted, stream

_Result = TypeVar("_Result")


@dataclass
class Shard:
    """One input file, in the process that works on it."""

    scorer: Scorer
    source: FileSource
    unknown: UnknownShare = field(default_factory=UnknownShare)

    def batches(self) -> Iterator[Batch]:
        """Read the records."""
        (source,) = self.scorer.model.preparation.records([self.source])
        assert isinstance(source, FileSource | Parsed)
        for batch in source.batches():
            stop_if_unwanted()
            yield batch

    def map(self, use: Callable[..., _Result], *arguments: Any) -> Iterator[_Result]:
        """Yield use(scored, *arguments) for each batch."""
        for result, more in self.scorer.scan(use, self.batches(), *arguments):
            self.unknown += more
            yield result


def each_shard(
    scorer: Scorer,
    work: Callable[[Shard, Any, Any], _Result],
    shared: object,
    tasks: Sequence[tuple[FileSource, Any]],
    label: str,
) -> Iterator[_Result]:
    """Yield work(shard, shared, own) for each task, which is a file and an argument of its own."""
    results: Iterable[tuple[_Result, UnknownShare, BadRows]]
    if scorer.scheduler is None:
        results = _on_threads(scorer, work, shared, tasks)
    else:
        from tallygram.jobs.cluster import map_files_on_cluster

        job = scorer.for_worker(), work, shared
        results = map_files_on_cluster(_work, job, tasks, scorer.scheduler)
    unknown, sources = UnknownShare(), [source for source, _ in tasks]
    with progress.task(label, len(tasks)) as advance:
        for source, (result, more, skipped) in zip(sources, results, strict=True):
            unknown += more
            if skipped is not source.skipped:  # It is a worker's copy.
                source.skipped.clear()
                source.skipped.add(skipped)
            yield result
            advance(1)
    unknown.warn(scorer.model, sources)


def write_shards(
    scorer: Scorer, folder: Folder, write: Callable[..., Any], shared: object, own: Sequence[Any]
) -> list[Any]:
    """Call write(shard, file, shared, own[i]) for each output that is not finished.

    Return the results for all of them, which must be JSON values, since the receipts keep them.
    """
    results, tasks = [], []
    for source, receipt, argument in zip(folder.sources, folder.receipts(), own, strict=True):
        if folder.resume and (stored := receipt.finished()):
            results.append(stored["result"])
            source.skipped.restore(stored["skipped"], source.file)
        else:
            tasks.append((source, (receipt, argument)))
    if results:
        inform(f"{len(results):,} of {len(own):,} outputs in {folder.path} were already finished")
    if tasks:
        results += each_shard(scorer, _write, (write, shared), tasks, "Writing")
    folder.tidy()
    report_skipped(folder.sources)
    return results


def _on_threads(
    scorer: Scorer,
    work: Callable[..., _Result],
    shared: object,
    tasks: Sequence[tuple[FileSource, Any]],
) -> Iterator[tuple[_Result, UnknownShare, BadRows]]:
    """Give each file a thread, so that reading and writing are spread over the cores too.

    If a few files hold most of the text, fewer are taken at once, and each gets more threads.
    """
    sizes = [os.path.getsize(source.file.path) + 1 for source, _ in tasks]
    at_once = min(scorer.threads, sum(sizes) // max(sizes))
    job = replace(scorer, threads=scorer.threads // at_once), work, shared
    scorer.model.build_indexes()
    return stream(lambda task: _work(task, job), tasks, at_once)


def _work(
    task: tuple[FileSource, Any], job: tuple[Scorer, Callable[..., _Result], Any]
) -> tuple[_Result, UnknownShare, BadRows]:
    (source, own), (scorer, work, shared) = task, job
    shard = Shard(scorer, source)
    try:
        return work(shard, shared, own), shard.unknown, source.skipped
    except LimitError as error:  # Text is prepared with no thought of the file that it came from.
        if source.name in error.unworded:
            raise
        raise LimitError(f"{source.name}: {error.unworded}") from None


def _write(shard: Shard, job: tuple[Callable[..., Any], Any], task: tuple[Receipt, Any]) -> Any:
    (write, shared), (receipt, own) = job, task
    if not receipt.path.parent.is_dir():
        raise DataError(
            f"a worker cannot see {receipt.output.parent}; put {OPTION.output_dir} on storage that "
            "every worker has at that path"
        )
    with writing(receipt.output) as file:
        result = write(shard, file, shared, own)
        receipt.write()
    receipt.finish(result, shard.source.skipped)
    return result
