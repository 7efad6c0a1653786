"""Run Tallygram and its peers in turn, and print a Markdown table of the results.

It measures the Tallygram of the Python that runs it, whether that is a checkout or a wheel.
The exit status is 1 if a job failed. A missed target is a result, and shows in the table.
"""

import argparse
import compileall
import importlib
import logging
import multiprocessing
import shlex
import sys
import tempfile
from pathlib import Path

from bench import JOBS, Bench, MissingInputError
from corpora import CACHE, SOURCES
from measure import CommandError, run
from report import HEADER, Row, machine

import tallygram as tg

HERE = Path(__file__).resolve().parent


def show(name: str, corpus: str, given: argparse.Namespace) -> None:
    """Print the rows of one job on one corpus."""
    logging.getLogger("tallygram").setLevel(logging.ERROR)  # Unknown words are expected.
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="scratch-") as scratch:
        bench = Bench(corpus, Path(scratch), given.data, given.runs, given.old, given.native)
        try:
            for row in JOBS[name].function(bench):
                print(row.markdown(name, corpus), flush=True)
        except MissingInputError as error:
            print(Row("", result=f"skipped: {error}").markdown(name, corpus), flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, data = parser.add_argument, HERE.parent.parent / "shared/data"
    add("jobs", nargs="*", metavar="JOB", help="default: all but those that run on request")
    add("--list", action="store_true", help="describe the jobs and stop")
    add("--runs", type=int, default=3, help="rounds to take the best of; 1 is cold (default: 3)")
    add("--corpus", action="append", choices=SOURCES, help="use this in place of a job's corpora")
    add("--data", type=Path, default=data, metavar="DIR", help="the folder of names*.txt")
    python = {"type": shlex.split, "default": [], "metavar": "PYTHON"}
    add("--old", **python, help="the command of a Python that has Tallygram 0.2.0")
    add("--native", **python, help="the same for a checkout, which compiles for this processor")
    given = parser.parse_args()
    if unknown := [name for name in given.jobs if name not in JOBS]:
        parser.error(f"no job named {', '.join(unknown)}; see --list")
    if given.runs < 1:
        parser.error("--runs must be at least 1")
    return given


def main() -> int:
    for path in sorted(HERE.glob("jobs/[!_]*.py")):
        importlib.import_module(f"jobs.{path.stem}")
    given = parse_arguments()
    if given.list:
        for name, (function, corpora, on_request) in JOBS.items():
            notes = ", ".join([*corpora, *["on request"] * on_request])
            print(f"{name:24}{function.__doc__}{f' ({notes})' if notes else ''}")
        return 0
    print("checking the peers; the first time builds KenLM", file=sys.stderr)
    try:
        run("bash", HERE / "peers.sh", sys.executable)
    except CommandError as error:
        print(f"cannot install the peers: {error}", file=sys.stderr)
        return 1
    # pip does this for the peers, but not for a checkout. Otherwise each command might parse ours.
    compileall.compile_dir(package := Path(tg.__file__).parent, quiet=1)
    print(f"measuring {package}", file=sys.stderr)
    print(f"{machine()}\nThe peer is named after the semicolon.\n\n{HEADER}", flush=True)
    failed = False
    for name in given.jobs or [name for name, job in JOBS.items() if not job.on_request]:
        for corpus in (given.corpus or JOBS[name].corpora) if JOBS[name].corpora else [""]:
            # In a process of its own, a job can neither slow nor stop the next.
            context = multiprocessing.get_context("fork")
            process = context.Process(target=show, args=(name, corpus, given))
            process.start()
            process.join()
            if process.exitcode:
                failed = True
                print(Row("", result="**failed**").markdown(name, corpus), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
