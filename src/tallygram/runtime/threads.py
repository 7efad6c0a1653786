"""Run kernels on several cores. Pools last for one call, so a forked process inherits none.

Ctrl-C reaches only the main thread. Leaving a pool passes it on: the pool's threads, and those of
any pools inside it, give up at their next kernel.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_GRACE = 0.5  # Seconds that Ctrl-C waits for threads. Any still in a kernel are left to finish it.
_pools_ended: ContextVar[tuple[threading.Event, ...]] = ContextVar("pools_ended", default=())


def stop_if_unwanted() -> None:
    """Raise CancelledError if this thread works for a call that has failed or been interrupted."""
    for ended in _pools_ended.get():
        if ended.is_set():
            raise CancelledError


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
                stop_if_unwanted()
                with taking:
                    index = next(waiting, None)
                if index is None:
                    return
                results[index] = work(tasks[index])
        finally:
            stopped.set()

    with _pool(threads) as (pool, running):
        running.extend(pool.submit(drain) for _ in range(threads))
        for worker in running:
            worker.result()
    return [results[index] for index in range(len(tasks))]


def stream(
    work: Callable[[_Task], _Result], tasks: Iterable[_Task], threads: int
) -> Iterator[_Result]:
    """Yield each task's result in order, reading only a few tasks ahead."""
    tasks = iter(tasks)
    first = list(islice(tasks, min(threads, 2)))
    if len(first) < 2:
        yield from map(work, chain(first, tasks))
        return
    with _pool(threads) as (pool, running):
        for task in chain(first, tasks):
            running.append(pool.submit(work, task))
            if len(running) > 2 * threads:
                yield running[0].result()
                running.popleft()
        while running:
            yield running[0].result()
            running.popleft()


@contextlib.contextmanager
def _pool(threads: int) -> Iterator[tuple[ThreadPoolExecutor, deque[Future[Any]]]]:
    """Give a pool, and a queue in which to keep its unfinished tasks."""
    ended = threading.Event()
    pool = ThreadPoolExecutor(threads, "", _pools_ended.set, ((*_pools_ended.get(), ended),))
    running: deque[Future[Any]] = deque()
    is_interrupted = False
    try:
        yield pool, running
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        ended.set()
        pool.shutdown(wait=not is_interrupted, cancel_futures=True)
        wait([task for task in running if not task.done()], _GRACE)
