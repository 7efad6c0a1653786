"""Run a job's own functions on a Dask cluster, over files and parts of files."""

import contextlib
import dataclasses
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from tallygram.records.batches import BATCH_SIZE, Batch
from tallygram.records.sources import FileSource, Source, read
from tallygram.runtime import progress
from tallygram.runtime.errors import DataError, MissingExtraError
from tallygram.runtime.resources import Resources

try:
    import distributed
except ImportError as error:
    raise MissingExtraError.of("--scheduler", "dask") from error

_Result = TypeVar("_Result")
_Task: TypeAlias = FileSource | list[Batch]
_PATIENCE = 10  # Seconds to wait for a scheduler, and for its first worker.
_SMALLEST_PART = 1 << 16
_SHIPPED = 1 << 23  # Characters in a task that carries its text.


def spread(
    work: Callable[[Iterable[Batch], Any], _Result],
    shared: object,
    sources: Sequence[Source],
    scheduler: Any,
    largest_part: int,
    *,
    whole_files: bool,
) -> Iterator[_Result]:
    """Yield work(batches, shared) for consecutive parts of the sources, in order.

    Workers read plain files themselves, in parts of up to `largest_part` bytes. They read a file
    that cannot be cut if it is no larger, or if `whole_files`. The rest is read here and sent.
    """
    with _connected(scheduler) as client, progress.task("On the cluster", None) as advance:
        try:
            client.wait_for_workers(1, _PATIENCE)
        except TimeoutError:
            raise DataError("the cluster has no workers; start some with `dask worker`") from None
        slots = max(sum(client.nthreads().values()), 1)
        total = sum(s.file.size or 0 for s in sources if isinstance(s, FileSource))
        step = min(max(total // (2 * slots), _SMALLEST_PART), largest_part)
        # Every worker gets a copy, so the job outlives any one of them.
        (copy,) = client.scatter([_Opaque(shared)], broadcast=True, hash=False)
        running: deque[Any] = deque()
        try:
            for task in _tasks(sources, step, largest_part, whole_files=whole_files):
                running.append(client.submit(_run, work, _Opaque(task), copy, pure=False))
                if len(running) > 2 * slots:
                    yield running.popleft().result()
                    advance(1)
            while running:
                yield running.popleft().result()
                advance(1)
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise DataError(
                f"the cluster lost this job ({error}); check the workers' logs and memory"
            ) from error
        finally:
            client.cancel([*running, copy])


def worker_resources(memory: int | str | None) -> Resources:
    """Return one task's share of the worker that runs it."""
    worker = distributed.get_worker()
    if memory is None and (limit := worker.memory_manager.memory_limit):
        memory = limit // (2 * worker.state.nthreads)
    return Resources(1, memory, worker.local_directory)


@dataclasses.dataclass(frozen=True, eq=False)
class _Opaque:
    """Keeps Dask from looking inside a value for tasks and keys."""

    value: Any


def _run(
    work: Callable[[Iterable[Batch], Any], _Result], task: _Opaque, shared: _Opaque
) -> _Result:
    if not isinstance(task.value, FileSource):
        return work(task.value, shared.value)
    if not os.path.exists(task.value.file.path):
        raise DataError(
            f"a worker cannot see {task.value.file.path}; "
            "put it on storage that every worker has at that path"
        )
    return work(task.value.batches(), shared.value)


def _tasks(
    sources: Sequence[Source], step: int, largest: int, *, whole_files: bool
) -> Iterator[_Task]:
    for source in sources:
        parts: Sequence[Source] = [source]
        if isinstance(source, FileSource) and source.file.is_regular:
            file = dataclasses.replace(source.file, path=os.path.abspath(source.file.path))
            parts = FileSource(file, source.reading).parts(step)
            if len(parts) > 1 or whole_files or os.path.getsize(file.path) <= largest:
                yield from parts
                continue
        batches = read(parts)
        while shipped := list(islice(batches, _SHIPPED // BATCH_SIZE)):
            yield shipped


@contextlib.contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise DataError(
            f"no Dask scheduler answers at {scheduler}; start one with `dask scheduler`, "
            "or leave out --scheduler"
        ) from error
    with client:
        yield client
