"""The `tallygram` command: its subcommands, and what becomes of errors."""

import atexit
import errno
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, TextIO

import typer

import tallygram
from tallygram.cli import bars
from tallygram.cli.help_pages import Command, Group
from tallygram.cli.options import with_groups
from tallygram.cli.output import note
from tallygram.runtime import host, progress
from tallygram.runtime.errors import TallygramError, UsageError
from tallygram.runtime.messages import logger

# Each is `run` in the module of its name: a function, or a Typer with commands of its own.
_COMMANDS = {
    "Make a model": ("train", "tune", "count"),
    "Score and filter text": ("eval", "score", "filter", "classify"),
    "Generate and predict": ("generate", "sample", "predict", "complete"),
    "Change a model": ("convert", "mix", "prune"),
    "Look inside a model or a corpus": ("info", "explore", "plot"),
    "Set up": ("compile",),
}


def build(arguments: Sequence[str]) -> typer.Typer:
    """Assemble the commands. To start quickly, only one that `arguments` names gets its flags."""
    app = typer.Typer(
        cls=Group,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_top)
    for heading, names in _COMMANDS.items():
        for name in names:
            command = importlib.import_module(f"tallygram.cli.commands.{name}").run
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, rich_help_panel=heading)
            else:
                add = app.command(
                    name,
                    cls=Command,
                    help=command.__doc__,
                    no_args_is_help=name != "compile",
                    rich_help_panel=heading,
                )
                add(with_groups(command) if name in arguments else lambda: None)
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
    """Count-based language models.

    Start with: tallygram train names.txt -o names.tally
    """


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        kind = "warning" if record.levelno > logging.INFO else "note"
        note(f"{kind}: {vars(record)['with_flags']}")


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    handler = _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with bars.shown() as listener, progress.reported_to(listener):
            status = _status(arguments)
        sys.stdout.flush()
        return status
    except TallygramError as error:
        note(f"error: {error.with_flags}")
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        return 1
    except (MemoryError, OSError) as error:
        note(f"error: {_explained(error)}")
        return 1
    finally:
        logger.removeHandler(handler)


def _status(arguments: Sequence[str]) -> int:
    try:
        build(arguments)(args=list(arguments), prog_name="tallygram")
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def _explained(error: MemoryError | OSError) -> str:
    if isinstance(error, MemoryError) or error.errno == errno.ENOMEM:
        return host.out_of_memory()
    if error.errno == errno.EBADF and not error.filename:
        return "standard output is closed; send it to a file, or to /dev/null"
    return f"{error.filename or 'standard output'}: {error.strerror or error}"


def _open_standard_streams() -> tuple[TextIO, TextIO]:
    """Return a standard output that writes every byte or fails, and a standard error.

    Under PYTHONUNBUFFERED, Python's own output drops whatever the system does not take at once.
    The null device stands in for a closed stream: read-only for results, so that writing fails.
    """
    descriptor = sys.stdout.fileno() if sys.stdout else os.open(os.devnull, os.O_RDONLY)
    return (
        open(descriptor, "w", encoding="utf-8", errors="backslashreplace", closefd=False),
        sys.stderr or open(os.devnull, "w", errors="backslashreplace"),
    )


def main() -> None:
    """Run as a process."""
    # Each OpenBLAS thread reserves 83 MB, and nothing here is large enough to use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing Numba makes many objects and no garbage; searching them costs a tenth of a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for name in "SIGTERM", "SIGHUP":
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(number, signal.default_int_handler)  # Clean up as for Ctrl-C.
    streams = sys.stdout, sys.stderr = _open_standard_streams()
    status = run(sys.argv[1:])
    for stream in streams:
        try:
            stream.flush()
        except OSError:  # Discard what cannot be written, or Python would try again and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
