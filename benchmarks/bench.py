'''What jobs share: their registry, their files, and the ways to run Tallygram and KenLM.

To add a job, put a file like this one in `jobs/`. Use only Tallygram's public interface. Import
a peer inside the function that uses it, since jobs are listed before the peers are installed.

    @job("kjv", "gcide")
    def evaluate(bench: Bench) -> Rows:
        """One loss for the held-out text."""
        bench.build_both()
        lines = bench.held_out()
        ours, peer = bench.race(
            with_ours(bench.model, lambda model: model.evaluate(lines)),
            with_kenlm(bench.binary, lambda model: sum(map(model.score, lines))),
        )
        yield faster("evaluate; kenlm score loop", ours.seconds, peer.seconds, times=2)
'''

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from corpora import CACHE, corpus
from measure import Usage, run, timed
from report import Row

import tallygram as tg

TALLYGRAM = Path(sys.executable).with_name("tallygram")
KENLM = CACHE / "kenlm/bin"
TRIE = "-q", 8, "-b", 8, "trie"
"""The options of build_binary for a trie that is quantised to 8 bits."""

Rows = Iterator[Row]
Contender = Callable[[], Usage]


class Job(NamedTuple):
    function: Callable[["Bench"], Rows]
    corpora: tuple[str, ...]
    on_request: bool


JOBS: dict[str, Job] = {}


def job(*corpora: str, on_request: bool = False) -> Callable[[Callable], Callable]:
    """Register a job, which runs once on each of the corpora, or just once if it names none."""

    def register(function: Callable) -> Callable:
        if (name := function.__name__.replace("_", "-")) in JOBS:
            raise ValueError(f"two jobs are named {name}")
        JOBS[name] = Job(function, corpora, on_request)
        return function

    return register


class MissingInputError(Exception):
    """A job is skipped, because it needs something that was not given."""


def read(*paths: Path) -> list[str]:
    return [line for path in paths for line in path.read_text("utf-8").splitlines()]


def first_tokens(lines: Iterable[str], count: int) -> Iterator[str]:
    """Yield whole lines until they hold `count` tokens."""
    for line in lines:
        yield line
        if (count := count - len(line.split())) <= 0:
            return


def fresh(path: Path) -> Path:
    """Remove an earlier run's output, so that freeing its blocks is not timed."""
    path.unlink(missing_ok=True)
    return path


def tallygram(*arguments: object, stdout: Path | None = None) -> Usage:
    return run(TALLYGRAM, *arguments, stdout=stdout)


def load_kenlm(path: Path) -> Any:
    import kenlm

    return kenlm.Model(str(path))


def with_ours(path: Path, work: Callable[[Any], object]) -> Contender:
    """Time `work(model)`. Each round opens the model anew, and the opening is not timed."""
    return lambda: timed(work, tg.load(path))


def with_kenlm(path: Path, work: Callable[[Any], object]) -> Contender:
    """The same, with a model of KenLM's module."""
    return lambda: timed(work, load_kenlm(path))


@dataclass(frozen=True)
class Bench:
    """One run of a job: its corpus, its scratch folder, and the options of `run.py`."""

    corpus: str
    scratch: Path
    data_folder: Path
    runs: int
    old: list[str]
    native: list[str]

    def race(self, *contenders: Contender, most_runs: int | None = None) -> list[Usage]:
        """Run the contenders in turn, for some rounds, and return the fastest run of each.

        Taking turns spreads the machine's noise over all of them. Taking the fastest leaves out
        the cold first run, which reads files from disk and may compile kernels.
        """
        rounds = range(min(self.runs, most_runs or self.runs))
        usages = [[contender() for contender in contenders] for _ in rounds]
        return [min(each, key=lambda usage: usage.seconds) for each in zip(*usages, strict=True)]

    @property
    def model(self) -> Path:
        return self.scratch / "model.tally"

    @property
    def arpa(self) -> Path:
        return self.scratch / "kenlm.arpa"

    @property
    def binary(self) -> Path:
        return self.scratch / "kenlm.bin"

    @property
    def output(self) -> Path:
        return self.scratch / "output.txt"

    def data(self, name: str) -> Path:
        path = self.data_folder / name
        if not path.is_file():
            raise MissingInputError(f"no {name} in the data folder; give --data DIR")
        return path

    def text(self, part: str = "train") -> Path:
        return corpus(self.corpus, part)

    def held_out(self) -> list[str]:
        return read(self.text("valid"), self.text("test"))

    def tokens(self) -> int:
        with self.text().open("rb") as file:
            return sum(line.count(b" ") + 1 for line in file)

    def write(self, name: str, lines: Iterable[str]) -> Path:
        """Write lines to a file in the scratch folder."""
        with (path := self.scratch / name).open("w", encoding="utf-8") as file:
            file.writelines(line + "\n" for line in lines)
        return path

    def train(
        self,
        *options: object,
        text: Path | None = None,
        order: int = 5,
        to: Path | None = None,
        under: tuple[str, ...] = (),
    ) -> Usage:
        """Train a word model into `self.model`, or `to`, perhaps `under` another command."""
        settings = "--unit", "word", "--order", order, "-o", fresh(to or self.model)
        return run(*under, TALLYGRAM, "train", text or self.text(), *settings, *options)

    def lmplz(
        self, *options: object, text: Path | None = None, order: int = 5, memory: str = ""
    ) -> Usage:
        """Estimate `self.arpa`, by default with the -S at which the `lmplz-memory` job is best."""
        memory = memory or ("200M" if self.corpus == "kjv" else "1G")
        files = "-T", self.scratch, "--text", text or self.text(), "--arpa", fresh(self.arpa)
        return run(KENLM / "lmplz", "-o", order, "-S", memory, *files, *options)

    def build_binary(self, *options: object, to: Path | None = None) -> Usage:
        """Turn `self.arpa` into `self.binary`, or `to`. With no options, it is a probing file."""
        sorting = "-S", "1G", "-T", f"{self.scratch}/"
        return run(KENLM / "build_binary", *sorting, *options, self.arpa, fresh(to or self.binary))

    def kenlm(self, *options: object, **settings: Any) -> Usage:
        """Go from text to KenLM's probing file, with these options of lmplz."""
        return self.lmplz(*options, **settings) + self.build_binary()

    def build_both(self) -> None:
        self.train()
        self.kenlm()

    def query(self, detail: str, text: Path) -> Usage:
        """Have KenLM write to `self.output` a `summary`, or the score of each sentence or word."""
        return run(KENLM / "query", "-v", detail, self.binary, stdin=text, stdout=self.output)

    def arpa_ngrams(self) -> int:
        with self.arpa.open("rb") as file:
            return sum(map(int, re.findall(rb"(?m)^ngram \d+=(\d+)$", file.read(1000))))

    def ngrams(self, model: Path | None = None) -> int:
        return sum(tallygram("info", model or self.model, "--json").json()["ngrams"])
