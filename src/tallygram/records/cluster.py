"""Run a job's own functions on a Dask cluster, over files and parts of files."""

import contextlib
import dataclasses
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from tallygram.records.bad_rows import BadRows
from tallygram.records.batches import BATCH_SIZE, Batch
from tallygram.records.decoding import TextFile
from tallygram.records.sources import FileSource, Source, read, report_skipped
from tallygram.runtime import progress
from tallygram.runtime.errors import OPTION, DataError, MissingExtraError, inform
from tallygram.runtime.files import is_file, located
from tallygram.runtime.outputs import descriptor_of
from tallygram.runtime.remote import Url
from tallygram.runtime.resources import Resources

try:
    import distributed
except ImportError as error:
    raise MissingExtraError.of(OPTION.scheduler, "dask") from error

_Result = TypeVar("_Result")
_Task: TypeAlias = tuple[FileSource, int] | list[Batch]  # A file and its size, or text.
_PATIENCE = 10  # Seconds to wait for a scheduler, and for its first worker.
_RESTART_PATIENCE = 60  # Seconds to wait for a worker once all have been lost.
_MAX_LOSSES = 4  # Workers lost with no result between. By then, the job must be killing them.
_SMALLEST_PART = 1 << 16
_SHIPPED = 1 << 23  # Characters in a task that carries its text.


def map_on_cluster(
    work: Callable[[Iterable[Batch]], _Result],
    sources: Sequence[Source],
    scheduler: Any,
    largest_part: int,
    *,
    whole_files: bool,
) -> Iterator[_Result]:
    """Yield work(batches) for consecutive parts of the sources, in order.

    Workers read plain files themselves, in parts of up to `largest_part` bytes. A file that cannot
    be cut, such as a compressed one, goes whole to one worker if it is no larger than that, or if
    `whole_files` is set. All other text is read in this process and sent to the workers.
    """
    with _connected(scheduler) as client, progress.task("On the cluster", None) as advance:
        slots = _slots(client, _PATIENCE)
        total = sum(s.file.size or 0 for s in sources if isinstance(s, FileSource))
        step = min(max(total // (2 * slots), _SMALLEST_PART), largest_part)
        owners: deque[Source] = deque()  # The source of each task whose result is still to come.

        def tasks() -> Iterator[_Task]:
            for source in sources:
                for task in _tasks(source, step, largest_part, whole_files=whole_files):
                    owners.append(source)
                    yield task

        for result, skipped in _results(client, functools.partial(_on_batches, work), tasks()):
            if isinstance(owner := owners.popleft(), FileSource):
                owner.skipped.add(skipped)
            yield result
            advance(1)
    report_skipped(sources)


def map_files_on_cluster(
    work: Callable[[FileSource, Any], _Result],
    tasks: Sequence[tuple[FileSource, Any]],
    scheduler: Any,
) -> Iterator[_Result]:
    """Yield work(source, argument) for each task, which is a whole file and an argument."""
    for source, _ in tasks:
        if not _workers_can_open(source.file):
            raise DataError(f"workers cannot open {source.name}; give the file's own path")
    sent = ((_for_workers(s), located(s.file.path).stat().st_size, own) for s, own in tasks)
    with _connected(scheduler) as client:
        _slots(client, _PATIENCE)
        yield from _results(client, functools.partial(_on_file, work), sent)


def _results(client: Any, work: Callable[..., _Result], tasks: Iterator[Any]) -> Iterator[_Result]:
    """Yield work(task) for each task in order, even if workers are lost on the way."""
    unfinished: deque[Any] = deque()
    losses = 0
    while True:
        try:
            for result in _attempt(client, work, tasks, unfinished):
                losses = 0
                yield result
            return
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            losses += 1
            gave_up = isinstance(error, distributed.KilledWorker) or client.status != "running"
            if gave_up or losses == _MAX_LOSSES:
                raise DataError(
                    f"the cluster lost this job ({error}); check the workers' logs and memory"
                ) from error


def _attempt(
    client: Any, work: Callable[..., _Result], tasks: Iterator[Any], unfinished: deque[Any]
) -> Iterator[_Result]:
    """Send `work` to every worker, and yield the results of the unfinished tasks, then the rest.

    Dask drops spare copies of what was sent, and cancels the tasks if the last copy is lost with
    its worker. They are then still in `unfinished`, for the next attempt.
    """
    slots = _slots(client, _RESTART_PATIENCE)
    try:
        (copy,) = client.scatter([_Opaque(work)], broadcast=True, hash=False)
    except OSError as error:  # A worker died as its copy was on the way.
        raise distributed.CancelledError(error) from error
    running: deque[Any] = deque()
    try:
        while True:
            for task in islice(unfinished, len(running), None):
                running.append(client.submit(_run, copy, _Opaque(task), pure=False))
            if len(running) <= 2 * slots and (following := next(tasks, None)) is not None:
                unfinished.append(following)
            elif running:
                yield running[0].result()
                running.popleft()
                unfinished.popleft()
                slots = _threads(client)  # Workers may have joined.
            else:
                return
    finally:
        if client.status == "running":
            client.cancel([*running, copy])


def _slots(client: Any, patience: float) -> int:
    """Wait for a worker, and return how many tasks the cluster can run at once."""
    while True:
        with contextlib.suppress(TimeoutError):
            client.wait_for_workers(1, patience)
            return _threads(client)
        if not getattr(client.cluster, "plan", None):  # Workers that it has asked for.
            raise DataError("the cluster has no workers; start some with `dask worker`")
        inform("waiting for the cluster to start a worker")


def _threads(client: Any) -> int:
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


def _run(work: _Opaque, task: _Opaque) -> Any:
    return work.value(task.value)


def _on_batches(work: Callable[..., _Result], task: _Task) -> tuple[_Result, BadRows]:
    if isinstance(task, list):
        return work(task), BadRows()
    source = _checked(*task)
    return work(source.batches()), source.skipped


def _on_file(work: Callable[..., _Result], task: tuple[FileSource, int, Any]) -> _Result:
    source, size, argument = task
    return work(_checked(source, size), argument)


def _for_workers(source: FileSource) -> FileSource:
    """Give a file its absolute path, since a worker may be in another folder."""
    at = located(source.file.path)  # A new `Url` makes the worker ask about the file for itself.
    path = Url(at.address) if isinstance(at, Url) else str(at.absolute())
    file = dataclasses.replace(source.file, path=path)
    return dataclasses.replace(source, file=file, skipped=BadRows())


def _checked(source: FileSource, size: int) -> FileSource:
    """On a worker, refuse a file that is not the one that the client saw."""
    if not is_file(path := source.file.path) or located(path).stat().st_size != size:
        raise DataError(
            f"a worker cannot see {path}, or sees a file of another size; "
            "put it on storage that every worker has at that path, and leave it unchanged"
        )
    return source


def _tasks(source: Source, step: int, largest: int, *, whole_files: bool) -> Iterator[_Task]:
    if isinstance(source, FileSource) and _workers_can_open(source.file):
        parts, size = _for_workers(source).parts(step), located(source.file.path).stat().st_size
        if len(parts) > 1 or whole_files or size <= largest:
            source.skipped.clear()
            yield from ((part, size) for part in parts)
            return
    batches = read([source])
    while shipped := list(islice(batches, _SHIPPED // BATCH_SIZE)):
        yield shipped


def _workers_can_open(file: TextFile) -> bool:
    """Tell a file from a pipe, and from /dev/stdin or /dev/fd/3, which differ in each process."""
    is_own = os.path.abspath(file.path).startswith(("/dev/fd/", "/proc/"))
    return file.is_regular and not is_own and descriptor_of(file.path) is None


@contextlib.contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        if not isinstance(client := scheduler, distributed.Client):
            try:
                client = distributed.Client(scheduler, timeout=_PATIENCE, set_as_default=False)
            except (OSError, ValueError, TypeError) as error:
                raise DataError(
                    f"no Dask scheduler answers at {scheduler}; start one with `dask scheduler`, "
                    f"or leave out {OPTION.scheduler}"
                ) from error
            stack.enter_context(client)
        # An adaptive cluster has a worker only while a task waits. No worker can run this one.
        stack.callback(client.submit(int, pure=False, resources={"keep-a-worker": 1}).release)
        yield client
