"""A job, and the ways to time one. A timer is a function that returns seconds."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from measure import Usage

LOOP_SECONDS = 0.03
Timer = Callable[[], float]


class Job(NamedTuple):
    ours: Timer
    peer_name: str = ""
    peer: Timer | None = None

    def beside(self, name: str, peer: Timer, *, when: bool = True) -> "Job":
        return Job(self.ours, name, peer) if when else self


Jobs = dict[str, Job]


def seconds(function: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def call(function: Callable[..., object], *arguments: object, **options: object) -> Timer:
    """Time one call."""
    return partial(seconds, function, *arguments, **options)


def process(function: Callable[..., Usage], *arguments: object, **options: object) -> Timer:
    """Time a whole process, which `function` runs."""
    return lambda: function(*arguments, **options).seconds


@dataclass(frozen=True)
class Loop:
    """Time a call on one item after another, and give the mean. Slow calls get fewer items."""

    function: Callable[..., object]
    items: Sequence[object]

    def __call__(self) -> float:
        done, spent = 0, 0.0
        while done < len(self.items) and spent < LOOP_SECONDS:
            batch = self.items[done : 2 * done + 1]
            spent += seconds(deque, map(self.function, batch), 0)
            done += len(batch)
        return spent / done


@dataclass(frozen=True)
class Walk:
    """Time a loop in which each call needs the one before, and give the mean for a call."""

    function: Callable[[], object]
    calls: int

    def __call__(self) -> float:
        return seconds(self.function) / self.calls
