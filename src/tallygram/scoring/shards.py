"""Write one output for each input file, on threads or on a cluster, so that it can be resumed.

The receipt for `out/a.jsonl` is `out/.tallygram/a.jsonl.receipt`. It says which input, model and
options made the output. It is written just before the output is renamed into place, and again, as
finished, just after. So a run that is killed never leaves an output with the wrong receipt.
"""

import contextlib
import hashlib
import json
import os
import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from tallygram import __version__
from tallygram.backoff.model import LanguageModel
from tallygram.records.bad_rows import BadRows
from tallygram.records.batches import Batch
from tallygram.records.folders import RECEIPTS, SUFFIX, read_receipt
from tallygram.records.sources import BatchSource, FileSource, Source, report_skipped
from tallygram.runtime import progress
from tallygram.runtime.errors import OPTION, DataError, LimitError, StorageError, UsageError, inform
from tallygram.runtime.files import PathLike, is_file, located
from tallygram.runtime.outputs import remove_temporaries, writing
from tallygram.runtime.remote import Url
from tallygram.runtime.threads import stop_if_unwanted, stream
from tallygram.scoring.scorer import Scorer, Workers
from tallygram.scoring.unknown import UnknownShare

_Result = TypeVar("_Result")
_MOVE = f"move or delete it, or choose another {OPTION.output_dir}"


@dataclass(frozen=True)
class Receipt:
    """The record of how one output is made. It pickles, so that a worker can write it."""

    output: Path | Url
    path: Path | Url
    facts: Mapping[str, Any]

    def write(self, **more: Any) -> None:
        """Store the facts, and some more."""
        with writing(self.path) as file:
            file.write(json.dumps({**self.facts, **more}, indent=1).encode() + b"\n")

    def finished(self) -> dict[str, Any] | None:
        """Return what is stored, if the output is whole and its input has not changed since."""
        stored = read_receipt(self.path)
        size = self.output.stat().st_size if stored and is_file(self.output) else -1
        is_current = all(stored.get(name) == fact for name, fact in self.facts.items())
        return stored if is_current and stored.get("bytes") == size else None


@dataclass(frozen=True)
class Folder:
    """Where each input's output goes, and whether finished outputs are kept."""

    path: Path | Url
    sources: Sequence[FileSource]
    names: Sequence[Path]
    resume: bool

    @staticmethod
    def of(path: PathLike, sources: Sequence[Source], resume: bool) -> "Folder":
        """Name an output for each source."""
        files = [s for s in sources if isinstance(s, FileSource) and s.file.is_regular]
        if len(files) != len(sources):
            raise UsageError(
                f"{OPTION.output_dir} needs files, not a pipe or strings; save the text first"
            )
        if is_file(path := located(path)) or (os.path.lexists(path) and not os.path.isdir(path)):
            raise StorageError(
                f"{os.fspath(path)} is not a folder; give {OPTION.output_dir} another name"
            )
        inside = path.resolve()
        for file in files:  # A folder of outputs is left out when the folder around it is read.
            is_around = file.folder and located(file.folder).resolve() in inside.parents
            if is_around and inside in located(file.file.path).resolve().parents:
                raise UsageError(f"{file.name} is an input, so give another {OPTION.output_dir}")
        return Folder(path, files, _names(files), resume)

    @property
    def outputs(self) -> list[Path | Url]:
        """The path of each output."""
        return [self.path / name for name in self.names]

    def refuse_as_report(self, report: PathLike) -> None:
        """Refuse a path for a report if an output has it, or will. Some disks ignore case."""
        real, root = located(report).resolve(), self.path.resolve()
        taken = {str(output.resolve()).casefold() for output in self.outputs}
        earlier = root in real.parents and is_file(_receipt_path(self.path, real.relative_to(root)))
        if earlier or str(real).casefold() in taken:
            raise UsageError(
                f"{report} is also an output of {OPTION.output_dir}, and would be lost; give "
                f"{OPTION.output} another file"
            )

    def receipts(self, job: Mapping[str, Any]) -> list[Receipt]:
        """Return the receipt that each output will have. Refuse a folder that holds another job.

        `job` is all that decides an output's bytes, besides its input, by its name in messages.
        """
        reading = vars(self.sources[0].reading)
        flags: dict[str, Any] = {OPTION[name]: value for name, value in reading.items()}
        everything = {**job, **flags, "version of Tallygram": __version__}
        settings = json.loads(json.dumps(everything, default=str))
        self._refuse_other_outputs(settings)
        folder = self.path if isinstance(self.path, Url) else self.path.absolute()
        return [
            Receipt(
                folder / name,
                _receipt_path(folder, name),
                {"input": self._locate(file), "state": file_digest([file]), "settings": settings},
            )
            for file, name in zip(self.sources, self.names, strict=True)
        ]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folders that the outputs and their receipts go in, and keep other runs out."""
        from filelock import FileLock, Timeout

        with contextlib.ExitStack() as held:
            try:
                if isinstance(self.path, Path):  # At a URL, a lock would outlive a killed run.
                    for parent in {name.parent for name in self.names}:
                        (self.path / parent).mkdir(parents=True, exist_ok=True)
                        (self.path / RECEIPTS / parent).mkdir(parents=True, exist_ok=True)
                    held.enter_context(FileLock(self.path / RECEIPTS / "lock", timeout=0))
            except Timeout:
                raise StorageError(
                    f"another run is writing to {self.path}; wait until it ends, or choose another "
                    f"{OPTION.output_dir}"
                ) from None
            except OSError as error:
                raise StorageError(
                    f"{error.filename}: cannot be made: {error.strerror}; choose another folder"
                ) from error
            yield

    def _locate(self, source: FileSource) -> str:
        """Give an input's path from the folder, so that the two can be moved together."""
        path = str(located(source.file.path).resolve())
        with contextlib.suppress(ValueError):  # On Windows, they may be on different drives.
            path = os.path.relpath(path, self.path.resolve())
        return path

    def _refuse_other_outputs(self, settings: Mapping[str, Any]) -> None:
        """Look at this run's outputs, and at every other one in the folder that has a receipt."""
        inputs = dict(zip(self.names, map(self._locate, self.sources), strict=True))
        root = self.path / RECEIPTS
        found = (path.resolve() for path in root.glob(f"**/*{SUFFIX}"))
        others = (path.relative_to(root.resolve()).with_suffix("") for path in found)
        for name in sorted({*inputs, *others}):
            if not is_file(output := self.path / name):
                continue
            stored = read_receipt(_receipt_path(self.path, name))
            if not isinstance(theirs := stored.get("settings"), dict):
                raise DataError(f"{output} has no receipt to say how it was made; {_MOVE}")
            if name in inputs and stored.get("input") != inputs[name]:
                made_from = (self.path.resolve() / str(stored.get("input"))).resolve()
                raise DataError(f"{output} was made from another input, {made_from}; {_MOVE}")
            different = [key for key, value in settings.items() if theirs.get(key) != value]
            if different and (self.resume or name not in inputs):
                raise DataError(
                    f"{output} was made with another {different[0]}, and a folder holds one job; "
                    f"choose another {OPTION.output_dir} or, to write every output again, give all "
                    f"the inputs and no {OPTION.resume}"
                )


def _receipt_path(folder: Path | Url, name: Path) -> Path | Url:
    return folder / RECEIPTS / f"{name}{SUFFIX}"


def _names(sources: Sequence[FileSource]) -> list[Path]:
    """Name each output as its input. If two would be alike, all keep their folders' names too."""
    names = [Path(source.relative) for source in sources]
    if len({str(name).casefold() for name in names}) == len(names):
        return names
    places = [located(source.file.path) for source in sources]
    paths = [at.resolve() if isinstance(at, Url) else Path(os.path.abspath(at)) for at in places]
    if len(set(paths)) < len(paths):
        twice = next(path for path in paths if paths.count(path) > 1)
        raise UsageError(f"{twice} is given twice; with {OPTION.output_dir}, give each file once")
    if len({path.drive.casefold() for path in paths}) > 1:
        raise UsageError(
            f"files of one name are on several drives; give each its own {OPTION.output_dir}"
        )
    return [path.relative_to(os.path.commonpath(paths)) for path in paths]


def file_digest(sources: Sequence[FileSource]) -> str:
    """Return a digest that changes if any of some files does, going by its size and its date."""
    found = [located(source.file.path).stat() for source in sources]
    return hashlib.sha256(repr([(f.st_size, f.st_mtime_ns) for f in found]).encode()).hexdigest()


def fingerprint(model: LanguageModel) -> str:
    """Return a digest of a model, which is the same wherever its file is kept.

    Pickling hands over each of its arrays without a copy. A kind of model might pickle as only a
    path, so the digest also covers the score of every token.
    """
    sums: list[int] = []
    pickle.dumps(model, 5, buffer_callback=lambda array: sums.append(zlib.crc32(array.raw())))
    scores = model.score_ids(np.arange(len(model.vocabulary), dtype=np.int32)).log_probs
    facts = model.preparation, model.sizes, sums, zlib.crc32(scores.astype(np.float32).data)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


@dataclass
class Shard:
    """One input file, in the process that works on it."""

    workers: Workers
    source: FileSource
    unknown: UnknownShare = field(default_factory=UnknownShare)

    @property
    def scorer(self) -> Scorer:
        """The workers, in a job that has a model."""
        assert isinstance(self.workers, Scorer)
        return self.workers

    def batches(self) -> Iterator[Batch]:
        """Read the records."""
        (source,) = self.scorer.model.preparation.records([self.source])
        assert isinstance(source, FileSource | BatchSource)
        for batch in source.batches():
            stop_if_unwanted()
            yield batch

    def map(self, use: Callable[..., _Result], *arguments: Any) -> Iterator[_Result]:
        """Yield use(scored, *arguments) for each batch."""
        for result, more in self.scorer.scan(use, self.batches(), *arguments):
            self.unknown += more
            yield result


def each_shard(
    workers: Workers,
    work: Callable[[Shard, Any], _Result],
    tasks: Sequence[tuple[FileSource, Any]],
    label: str,
) -> Iterator[_Result]:
    """Yield work(shard, argument) for each task, which is a file and an argument. `work` pickles.

    Each file gets a thread, so that reading and writing are spread over the cores too. If a few
    files hold most of the text, fewer are taken at once, and each gets more threads.
    """
    if workers.scheduler is None:
        sizes = [located(source.file.path).stat().st_size + 1 for source, _ in tasks]
        at_once = min(workers.threads, sum(sizes) // max(sizes))
        if isinstance(workers, Scorer):
            workers.model.build_indexes()
        for_one = replace(workers, threads=workers.threads // at_once)
        results = stream(lambda task: _work(for_one, work, *task), tasks, at_once)
    else:
        from tallygram.records.cluster import map_files_on_cluster

        on_worker = partial(_work, workers.for_worker(), work)
        results = map_files_on_cluster(on_worker, tasks, workers.scheduler)
    unknown, sources = UnknownShare(), [source for source, _ in tasks]
    with progress.task(label, len(tasks)) as advance:
        for source, (result, more, skipped) in zip(sources, results, strict=True):
            unknown += more
            if skipped is not source.skipped:  # It is a worker's copy.
                source.skipped.clear()
                source.skipped.add(skipped)
            yield result
            advance(1)
    if isinstance(workers, Scorer):
        unknown.warn(workers.model, sources)


def write_shards(
    workers: Workers,
    folder: Folder,
    receipts: Sequence[Receipt],
    write: Callable[[Shard, IO[bytes], Any], Any],
    arguments: Sequence[Any],
) -> Iterator[Any]:
    """Call write(shard, file, arguments[i]) for each output that is not finished.

    Yield the results for all of them, which must be JSON values, since the receipts keep them.
    """
    tasks = []
    for source, receipt, argument in zip(folder.sources, receipts, arguments, strict=True):
        if folder.resume and (stored := receipt.finished()):
            yield stored["result"]
            source.skipped.restore(stored["skipped"], source.file)
        else:
            tasks.append((source, (receipt, argument)))
    if done := len(receipts) - len(tasks):
        inform(f"{done:,} of {len(receipts):,} outputs in {folder.path} were already finished")
    if tasks:
        yield from each_shard(workers, partial(_write, write), tasks, "Writing")
    remove_temporaries(path for receipt in receipts for path in (receipt.output, receipt.path))
    report_skipped(folder.sources)


def _work(
    workers: Workers, work: Callable[[Shard, Any], _Result], source: FileSource, argument: Any
) -> tuple[_Result, UnknownShare, BadRows]:
    shard = Shard(workers, source)
    try:
        return work(shard, argument), shard.unknown, source.skipped
    except LimitError as error:  # The code that prepares text does not know the file's name.
        if source.name in error.unworded:
            raise
        raise LimitError(f"{source.name}: {error.unworded}") from None


def _write(write: Callable[..., Any], shard: Shard, task: tuple[Receipt, Any]) -> Any:
    receipt, argument = task
    if isinstance(receipt.output, Path) and not Path(receipt.path).parent.is_dir():
        raise DataError(
            f"a worker cannot see {receipt.output.parent}; put {OPTION.output_dir} on storage that "
            "every worker has at that path"
        )
    with writing(receipt.output) as file:
        result = write(shard, file, argument)
        receipt.write()
    size = receipt.output.stat().st_size
    receipt.write(bytes=size, result=result, skipped=shard.source.skipped.as_json())
    return result
