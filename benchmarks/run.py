"""Run Tallygram and its peers in turn, and print a Markdown table of the results.

The exit status is 1 if a job failed. A missed target is a result, and shows in the table.
"""

import argparse
import compileall
import multiprocessing
import sys
import tempfile
from pathlib import Path

import jobs  # noqa: F401
from bench import JOBS, Bench, MissingDataError, Rows
from corpora import CACHE
from measure import CommandError, run
from report import HEADER, Row, machine

HERE = Path(__file__).resolve().parent
ON_REQUEST = {"compact-large", "lmplz-memory"}


def attempt(name: str, data: Path, runs: int) -> Rows:
    """Yield a job's rows, and one more with the reason if it cannot finish."""
    try:
        with tempfile.TemporaryDirectory(dir=CACHE, prefix="scratch-") as scratch:
            yield from JOBS[name](Bench(Path(scratch), data, runs))
    except MissingDataError as error:
        yield Row(name, result=f"skipped: {error}")
    except Exception as error:
        print(f"{name}: {type(error).__name__}: {error}", file=sys.stderr)
        yield Row(name, result="**failed**")


def show(name: str, data: Path, runs: int) -> None:
    """Print a job's rows, and exit with status 1 if it fails."""
    for row in attempt(name, data, runs):
        print(row, flush=True)
        if row.result == "**failed**":
            sys.exit(1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"default: all but {', '.join(sorted(ON_REQUEST))}")
    add("--list", action="store_true", help="describe the jobs and stop")
    add("--runs", type=int, default=3, help="rounds to take the best of; 1 is cold (default: 3)")
    data = HERE.parent.parent / "shared/data"
    add("--data", type=Path, default=data, metavar="DIR", help="the folder of names*.txt")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"no job named {', '.join(unknown)}; see --list")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        for name, function in JOBS.items():
            print(f"{name:24}{function.__doc__}")
        return 0
    print("checking the peers; the first time builds KenLM", file=sys.stderr)
    try:
        run("bash", HERE / "peers.sh", sys.executable)
    except CommandError as error:
        print(f"cannot install the peers: {error}", file=sys.stderr)
        return 1
    # pip does this for the peers, but not for a checkout. Otherwise each command might parse ours.
    compileall.compile_dir(HERE.parent / "src", quiet=1)
    print(f"{machine()}\nThe peer is named after the semicolon.\n\n{HEADER}", flush=True)
    failed = False
    for name in arguments.jobs or [name for name in JOBS if name not in ON_REQUEST]:
        # A command's peak memory counts that of the process that starts it, so no job may leave
        # this one large for the next.
        process = multiprocessing.Process(target=show, args=(name, arguments.data, arguments.runs))
        process.start()
        process.join()
        failed |= process.exitcode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
