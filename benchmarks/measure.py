"""Run commands, and measure their wall time and peak memory.

Linux counts a parent's memory in its child's peak, so this process must stay small: whatever
loads a model belongs in `probes.py`.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any


class CommandError(Exception):
    """A command ended with a failing status."""


@dataclass(frozen=True)
class Usage:
    """What a run cost, and its standard output. Adding two puts one after the other."""

    seconds: float
    megabytes: float
    output: str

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
        start = time.perf_counter()
        with subprocess.Popen(words, stdin=source, stdout=out, stderr=err) as process:
            _, status, resources = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            err.seek(0)
            message = err.read().decode(errors="replace").strip()[-2000:]
            raise CommandError(f"status {process.returncode} from {shlex.join(words)}\n{message}")
        out.seek(0)
        output = "" if stdout else out.read().decode()
    return Usage(seconds, resources.ru_maxrss * 1024 / 1e6, output)


def script(name: str, *arguments: object, stdout: Path | None = None) -> Usage:
    """Run a function of `probes.py` as a whole process."""
    probes = Path(__file__).with_name("probes.py")
    return run(sys.executable, probes, name, *arguments, stdout=stdout)


def probe(name: str, *arguments: object) -> Usage:
    """Run a function of `probes.py` in a fresh process, taking the seconds that it prints."""
    usage = script(name, *arguments)
    return replace(usage, seconds=float(usage.output))


def race(*contenders: Callable[[], Usage], runs: int) -> list[Usage]:
    """Run the contenders in turn, `runs` times over, and return the fastest run of each.

    Taking turns spreads the machine's noise over all of them. Taking the fastest leaves out the
    cold first run, which reads files from disk and compiles kernels.
    """
    rounds = [[contender() for contender in contenders] for _ in range(runs)]
    return [min(usages, key=lambda usage: usage.seconds) for usages in zip(*rounds, strict=True)]
