"""The `tallygram` command: its subcommands, and what becomes of errors."""

import atexit
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tallygram
from tallygram.cli import bars
from tallygram.cli.options import with_groups
from tallygram.cli.output import note
from tallygram.runtime import progress
from tallygram.runtime.errors import TallygramError, UsageError

# Each is `run` in the module of its name: a function, or a Typer with commands of its own.
_COMMANDS = (
    "train", "tune", "eval", "score", "predict", "sample", "info",
    "count", "convert", "mix", "prune", "filter", "plot", "explore",
)  # fmt: skip


def build() -> typer.Typer:
    """Assemble the commands."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_top)
    for name in _COMMANDS:
        command = importlib.import_module(f"tallygram.cli.commands.{name}").run
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, no_args_is_help=True)(with_groups(command))
    return app


def _version(asked: bool) -> None:
    if asked:
        print(f"tallygram {tallygram.__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Count-based language models. Start with: tallygram train names.txt -o names.tally"""


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"{'warning' if record.levelno > logging.INFO else 'note'}: {record.getMessage()}")


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    logger, handler = logging.getLogger("tallygram"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with bars.shown() as listener, progress.reported_to(listener):
            build()(args=list(arguments), prog_name="tallygram")
    except SystemExit as stop:
        return int(stop.code or 0)
    except TallygramError as error:
        note(f"error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        note("error: out of memory; when counting, set a lower --memory")
        return 1
    except OSError as error:
        note(f"error: {error.filename or 'standard output'}: {error.strerror or error}")
        return 1
    finally:
        logger.removeHandler(handler)
    return 0


def main() -> None:
    """Run as a process."""
    # Each OpenBLAS thread reserves 83 MB, and nothing here is large enough to use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing Numba makes many objects and no garbage; searching them costs a tenth of a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as for Ctrl-C.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
