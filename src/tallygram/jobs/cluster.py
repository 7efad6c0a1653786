"""Run a job's own functions on a Dask cluster, over files and parts of files."""

import contextlib
import dataclasses
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from tallygram.records.batches import BATCH_SIZE, Batch
from tallygram.records.decoding import TextFile
from tallygram.records.sources import FileSource, Source, read
from tallygram.runtime import progress
from tallygram.runtime.errors import DataError, MissingExtraError
from tallygram.runtime.resources import Resources

try:
    import distributed
except ImportError as error:
    raise MissingExtraError.of("--scheduler", "dask") from error

_Result = TypeVar("_Result")
_Task: TypeAlias = tuple[FileSource, int] | list[Batch]  # A file and its size, or text.
_PATIENCE = 10  # Seconds to wait for a scheduler, and for its first worker.
_RESTART_PATIENCE = 60  # Seconds to wait for a worker once all have been lost.
_MAX_LOSSES = 4  # Workers lost with no result between. By then, the job must be killing them.
_SMALLEST_PART = 1 << 16
_SHIPPED = 1 << 23  # Characters in a task that carries its text.


def map_on_cluster(
    work: Callable[[Iterable[Batch], Any], _Result],
    shared: object,
    sources: Sequence[Source],
    scheduler: Any,
    largest_part: int,
    *,
    whole_files: bool,
) -> Iterator[_Result]:
    """Yield work(batches, shared) for consecutive parts of the sources, in order.

    Workers read plain files themselves, in parts of up to `largest_part` bytes. A file that cannot
    be cut, such as a compressed one, goes whole to one worker if it is no larger than that, or if
    `whole_files` is set. All other text is read in this process and sent to the workers.
    """
    with _connected(scheduler) as client, progress.task("On the cluster", None) as advance:
        slots = _slots(client, _PATIENCE)
        total = sum(s.file.size or 0 for s in sources if isinstance(s, FileSource))
        step = min(max(total // (2 * slots), _SMALLEST_PART), largest_part)
        tasks = _tasks(sources, step, largest_part, whole_files=whole_files)
        unfinished: deque[_Task] = deque()
        losses = 0
        while True:
            try:
                for result in _attempt(client, work, shared, tasks, unfinished):
                    losses = 0
                    yield result
                    advance(1)
                return
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                losses += 1
                gave_up = isinstance(error, distributed.KilledWorker) or client.status != "running"
                if gave_up or losses == _MAX_LOSSES:
                    raise DataError(
                        f"the cluster lost this job ({error}); check the workers' logs and memory"
                    ) from error


def _attempt(
    client: Any,
    work: Callable[[Iterable[Batch], Any], _Result],
    shared: object,
    tasks: Iterator[_Task],
    unfinished: deque[_Task],
) -> Iterator[_Result]:
    """Send `shared`, and yield the results of the unfinished tasks and then of the rest.

    Dask drops spare copies of what was sent, and cancels the tasks if the last copy is lost with
    its worker. They are then still in `unfinished`, for the next attempt.
    """
    slots = _slots(client, _RESTART_PATIENCE)
    try:
        (copy,) = client.scatter([_Opaque(shared)], broadcast=True, hash=False)
    except OSError as error:  # A worker died as its copy was on the way.
        raise distributed.CancelledError(error) from error
    running: deque[Any] = deque()
    try:
        while True:
            for task in islice(unfinished, len(running), None):
                running.append(client.submit(_run, work, _Opaque(task), copy, pure=False))
            if len(running) <= 2 * slots and (following := next(tasks, None)) is not None:
                unfinished.append(following)
            elif running:
                yield running[0].result()
                running.popleft()
                unfinished.popleft()
            else:
                return
    finally:
        if client.status == "running":
            client.cancel([*running, copy])


def _slots(client: Any, patience: float) -> int:
    """Wait for a worker, and return how many tasks the cluster can run at once."""
    try:
        client.wait_for_workers(1, patience)
    except TimeoutError:
        raise DataError("the cluster has no workers; start some with `dask worker`") from None
    return max(int(sum(client.nthreads().values())), 1)


def worker_resources(memory: int | str | None) -> Resources:
    """Return one task's share of the worker that runs it."""
    worker = distributed.get_worker()
    if memory is None and (limit := worker.memory_manager.memory_limit):
        memory = limit // (2 * worker.state.nthreads)
    resources = Resources(1, memory, worker.local_directory)
    resources.how_to_move_scratch = "`dask worker --local-directory`"
    return resources


@dataclasses.dataclass(frozen=True, eq=False)
class _Opaque:
    """Keeps Dask from looking inside a value for tasks and keys."""

    value: Any


def _run(
    work: Callable[[Iterable[Batch], Any], _Result], task: _Opaque, shared: _Opaque
) -> _Result:
    if isinstance(task.value, list):
        return work(task.value, shared.value)
    source, size = task.value
    if not os.path.isfile(path := source.file.path) or os.path.getsize(path) != size:
        raise DataError(
            f"a worker cannot see {path}, or sees a file of another size; "
            "put it on storage that every worker has at that path, and leave it unchanged"
        )
    return work(source.batches(), shared.value)


def _tasks(
    sources: Sequence[Source], step: int, largest: int, *, whole_files: bool
) -> Iterator[_Task]:
    for source in sources:
        if isinstance(source, FileSource) and _workers_can_open(source.file):
            file = dataclasses.replace(source.file, path=str(Path(source.file.path).absolute()))
            pieces, size = FileSource(file, source.reading).parts(step), os.path.getsize(file.path)
            if len(pieces) > 1 or whole_files or size <= largest:
                yield from ((piece, size) for piece in pieces)
                continue
        batches = read([source])
        while shipped := list(islice(batches, _SHIPPED // BATCH_SIZE)):
            yield shipped


def _workers_can_open(file: TextFile) -> bool:
    """Tell a file from a pipe, and from /dev/stdin or /dev/fd/3, which differ in each process."""
    if not file.is_regular:
        return False
    path = Path(file.path).absolute()
    while not any(path.is_relative_to(folder) for folder in ("/dev/fd", "/proc")):
        if (located := path.parent.resolve() / path.name) != path:
            path = located
        elif path.is_symlink():
            path = path.parent / path.readlink()
        else:
            return True
    return False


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
