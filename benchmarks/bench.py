"""What jobs share: their registry, their files, and the commands of Tallygram and KenLM.

A job is a function under `@job` that takes a `Bench` and yields rows from `report`.
"""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from corpora import CACHE, SOURCES, corpus
from measure import Usage, run
from report import Row

TALLYGRAM = Path(sys.executable).with_name("tallygram")
KENLM = CACHE / "kenlm/bin"
# The -S at which lmplz runs fastest; the `lmplz-memory` job measures the alternatives.
LMPLZ_MEMORY = dict.fromkeys(SOURCES, "1G") | {"kjv": "200M"}

Rows = Iterator[Row]
Job = Callable[["Bench"], Rows]
JOBS: dict[str, Job] = {}


def job(function: Job) -> Job:
    JOBS[function.__name__.replace("_", "-")] = function
    return function


class MissingDataError(Exception):
    """A job needs a file that is not in the data folder."""


def fresh(path: Path) -> Path:
    """Remove an earlier run's output, so that freeing its blocks is not timed."""
    path.unlink(missing_ok=True)
    return path


def tallygram(*arguments: object, stdout: Path | None = None) -> Usage:
    return run(TALLYGRAM, *arguments, stdout=stdout)


@dataclass(frozen=True)
class Bench:
    """One job's settings and its scratch folder. Corpora are given by name."""

    scratch: Path
    data_folder: Path
    runs: int

    @property
    def long_runs(self) -> int:
        """Rounds for jobs that take minutes."""
        return min(self.runs, 2)

    @property
    def model(self) -> Path:
        return self.scratch / "model.tally"

    @property
    def arpa(self) -> Path:
        return self.scratch / "kenlm.arpa"

    @property
    def binary(self) -> Path:
        return self.scratch / "kenlm.bin"

    def data(self, name: str) -> Path:
        path = self.data_folder / name
        if not path.is_file():
            raise MissingDataError(f"no {name} in the data folder; give --data DIR")
        return path

    def train(
        self,
        name: str,
        *options: object,
        order: int = 5,
        to: Path | None = None,
        under: tuple[str, ...] = (),
    ) -> Usage:
        """Train a word model into `self.model`, or `to`, perhaps `under` another command."""
        settings = "--unit", "word", "--order", order, "-o", fresh(to or self.model)
        return run(*under, TALLYGRAM, "train", corpus(name), *settings, *options)

    def lmplz(self, name: str, *options: object, order: int = 5, memory: str = "") -> Usage:
        """Estimate `self.arpa`."""
        settings = "-o", order, "-S", memory or LMPLZ_MEMORY[name], "-T", self.scratch
        files = "--text", corpus(name), "--arpa", fresh(self.arpa)
        return run(KENLM / "lmplz", *settings, *files, *options)

    def build_binary(self) -> Usage:
        """Turn `self.arpa` into `self.binary`."""
        return run(KENLM / "build_binary", "probing", self.arpa, fresh(self.binary))

    def kenlm(self, name: str, *, memory: str = "") -> Usage:
        """Go from text to KenLM's queryable file."""
        return self.lmplz(name, memory=memory) + self.build_binary()

    def arpa_ngrams(self) -> int:
        with self.arpa.open("rb") as file:
            return sum(map(int, re.findall(rb"(?m)^ngram \d+=(\d+)$", file.read(1000))))

    def ngrams(self, model: Path | None = None) -> int:
        return sum(tallygram("info", model or self.model, "--json").json()["ngrams"])
