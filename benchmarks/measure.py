"""Measure commands as whole processes, and Python calls in this one."""

import inspect
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Linux counts a parent's memory in its child's peak, so this small process starts each command.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class CommandError(Exception):
    """A command ended with a failing status."""


@dataclass(frozen=True)
class Usage:
    """What a run cost, and its standard output. Adding two puts one after the other."""

    seconds: float
    megabytes: float = 0
    output: str = ""

    def __add__(self, later: "Usage") -> "Usage":
        peak = max(self.megabytes, later.megabytes)
        return Usage(self.seconds + later.seconds, peak, later.output)

    def json(self) -> Any:
        return json.loads(self.output)


def run(*command: object, stdin: Path | str = os.devnull, stdout: Path | None = None) -> Usage:
    """Run one whole process. Large output should go to a `stdout` file, which is not read."""
    words = [str(word) for word in command]
    with (
        open(stdin) as source,
        open(stdout, "wb") if stdout else tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        launch = sys.executable, "-IS", "-c", LAUNCHER, *words
        status = subprocess.call(launch, stdin=source, stdout=out, stderr=err)
        err.seek(0)
        notes = err.read().decode(errors="replace")
        if status:
            raise CommandError(f"status {status} from {shlex.join(words)}\n{notes[-2000:]}")
        out.seek(0)
        output = "" if stdout else out.read().decode()
    seconds, kibibytes = map(float, notes.split()[-2:])
    return Usage(seconds, kibibytes * 1024 / 1e6, output)


def script(
    function: Callable[..., object],
    *arguments: object,
    python: Sequence[str] = (sys.executable,),
    stdout: Path | None = None,
) -> Usage:
    """Run a function's source alone, as a whole process, so that it pays only for its own imports.

    The function must import all that it uses. Paths reach it as strings.
    """
    values = tuple(str(value) if isinstance(value, Path) else value for value in arguments)
    source = f"{inspect.getsource(function)}\n{function.__name__}(*{values!r})"
    return run(*python, "-c", source, stdout=stdout)


def timed(work: Callable[..., object], *arguments: object, warm_up: bool = True) -> Usage:
    """Time one call in this process, by default after another that is not timed."""
    if warm_up:
        work(*arguments)
    start = time.perf_counter()
    work(*arguments)
    return Usage(time.perf_counter() - start)
