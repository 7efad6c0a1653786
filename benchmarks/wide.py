"""Time every command and public call beside its peer, to find the worst gaps.

A row is one job on one text and one kind of model. Models are of order 5, and score held-out text.
The large size is ten times the usual one. "(each)" marks the mean time of a call in a loop.
KenLM's programs and markovify get text that is already split into tokens; kenlm's module does not.
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import tallygram
from corpora import CACHE
from report import machine
from wide_jobs import asking, commands, making
from wide_jobs.cases import KINDS, SIZES, TEXTS, Case
from wide_jobs.results import Result, heading, summarise
from wide_jobs.timing import Job, Jobs

# For each way in: the tables for any kind of model, those for the plain kind, and those that are
# run on the first text only.
TABLES = {
    "python": (
        (asking.in_bulk, asking.in_a_loop, asking.as_kenlm, asking.predicting, asking.whole_model),
        (making.training, making.counting),
        (making.plotting,),
    ),
    "cli": ((commands.asking,), (commands.from_text, commands.with_files), (commands.looking,)),
}
REPEAT_UNDER = {"python": 1.0, "cli": 0.0}
"""In seconds. A second run in this process is warmer; a second process is not."""


def tables(way: str, kind: str, is_first: bool) -> Iterator[Callable[[Case], Jobs]]:
    for_any, for_plain, for_first = TABLES[way]
    if kind == "plain":
        yield from for_plain + (for_first if is_first else ())
    yield from (partial(table, kind=kind) for table in for_any)


def time_text(text: str, home: Path, given: argparse.Namespace) -> Iterator[Result]:
    cases, is_first = [Case(text, size, home) for size in given.sizes], text == given.texts[0]
    tokens = ", ".join(f"{case.counts.predictions:,}" for case in cases)
    for way in given.ways:
        heading(f"{way}, {text}: {TEXTS[text]}; trained on {tokens} tokens", given.sizes)
        for kind in given.kinds or (KINDS if is_first else ["plain"]):
            for table in tables(way, kind, is_first):
                by_size = {case.size: table(case) for case in cases}
                for name in by_size[given.sizes[0]]:
                    if name.startswith(tuple(given.only)):
                        label = f"tallygram {name}" if way == "cli" else name
                        jobs = {size: every[name] for size, every in by_size.items()}
                        if kind == "blend":  # No peer has such a model.
                            jobs = {size: Job(job.ours) for size, job in jobs.items()}
                        yield Result.of(label, f"{text}, {kind}", jobs, REPEAT_UNDER[way])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = partial(parser.add_argument, nargs="+")
    add("--ways", choices=TABLES, default=list(TABLES))
    add("--sizes", choices=SIZES, default=SIZES)
    add("--texts", choices=TEXTS, default=list(TEXTS))
    add("--kinds", choices=KINDS, help="default: all on the first text, and plain on the others")
    add("--only", default=[""], metavar="JOB", help="the jobs whose names start like this")
    given = parser.parse_args()
    given.sizes = [size for size in SIZES if size in given.sizes]
    return given


def main() -> int:
    given, rows = parse_arguments(), []
    logging.getLogger("tallygram").setLevel(logging.ERROR)
    print(machine(), flush=True)
    tallygram("compile")  # Otherwise a cell that is run once might time the compiler.
    for text in given.texts:
        with tempfile.TemporaryDirectory(dir=CACHE, prefix="scratch-") as home:
            for row in time_text(text, Path(home), given):
                print(row, flush=True)
                rows.append(row)
    summarise(rows, given.sizes)
    return int(any(note.startswith("FAILED") for row in rows for note in row.notes))


if __name__ == "__main__":
    sys.exit(main())
