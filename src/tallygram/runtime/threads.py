"""Run kernels on several cores. Pools last for one call, so a forked process inherits none."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from tallygram.runtime import host
from tallygram.runtime.limits import MAX_THREADS, whole_number

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def thread_count(threads: int | None) -> int:
    """Check a requested number of threads; None means the cores that this process may use."""
    if threads is not None:
        return whole_number("--threads", threads, 1, MAX_THREADS)
    return host.cores()


def each(work: Callable[[_Task], _Result], tasks: Sequence[_Task], threads: int) -> list[_Result]:
    """Do every task and return the results in order.

    Tasks start in order and a started task always runs, so one may wait for an earlier one.
    """
    threads = min(threads, len(tasks))
    if threads <= 1:
        return [work(task) for task in tasks]
    waiting = iter(range(len(tasks)))
    taking, stopped = threading.Lock(), threading.Event()
    results: dict[int, _Result] = {}

    def drain() -> None:
        try:
            while not stopped.is_set():
                with taking:
                    index = next(waiting, None)
                if index is None:
                    return
                results[index] = work(tasks[index])
        finally:
            stopped.set()

    with ThreadPoolExecutor(threads) as pool:
        try:
            for worker in [pool.submit(drain) for _ in range(threads)]:
                worker.result()
        finally:
            stopped.set()
    return [results[index] for index in range(len(tasks))]


def stream(
    work: Callable[[_Task], _Result],
    tasks: Iterable[_Task],
    threads: int,
    ended: threading.Event | None = None,
) -> Iterator[_Result]:
    """Yield each task's result in order, reading only a few tasks ahead.

    `ended` is set when no more results are wanted, as after Ctrl-C, so that long tasks can give up.
    """
    tasks = iter(tasks)
    first = list(islice(tasks, min(threads, 2)))
    if len(first) < 2:
        yield from map(work, chain(first, tasks))
        return
    running: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for task in chain(first, tasks):
                running.append(pool.submit(work, task))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            if ended is not None:
                ended.set()
