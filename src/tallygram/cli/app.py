"""The `tallygram` command: its subcommands, and what becomes of errors."""

import atexit
import contextlib
import errno
import gc
import importlib
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any, TextIO

import click

import tallygram
from tallygram.cli import output
from tallygram.cli.output import note
from tallygram.cli.parameters import Command, Group
from tallygram.runtime import outputs, progress
from tallygram.runtime.errors import Option, TallygramError, UsageError, logger, worded

_HELP = "Count-based language models.\n\nStart with: tallygram train names.txt -o names.tally"
_SETTINGS: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
_INTERRUPTED = 128 + signal.SIGINT
_GRACE = 1  # Seconds that a command has, after Ctrl-C, to stop by itself.
# For each heading of `--help`, the module in `commands` that has each command under it.
_COMMANDS = {
    "Make a model": dict.fromkeys(("train", "tune", "count"), "training"),
    "Score and filter text": dict.fromkeys(("eval", "score", "filter", "classify"), "scoring"),
    "Find texts in a corpus": {"overlap": "overlap"},
    "Generate and predict": dict.fromkeys(
        ("generate", "sample", "predict", "complete"), "generating"
    ),
    "Change a model": dict.fromkeys(("convert", "mix", "prune"), "changing"),
    "Look inside a model or a corpus": {
        "info": "inspecting",
        "explore": "inspecting",
        "plot": "plot",
    },
    "Set up": {"compile": "compile"},
}


def _command(name: str) -> click.Command:
    """Return a command. It is the function `run_NAME`, or `run` in a module of its own."""
    home = next(modules[name] for modules in _COMMANDS.values() if name in modules)
    module = importlib.import_module(f"tallygram.cli.commands.{home}")
    run = module.run if home == name else getattr(module, f"run_{name}")
    return run if isinstance(run, Group) else Command(run)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        kind = "warning" if record.levelno > logging.INFO else "note"
        note(f"{kind}: {worded(vars(record)['unworded'], Option.as_flag)}")


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    handler = _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with output.shown() as listener, progress.reported_to(listener):
            status = _status(arguments)
        sys.stdout.flush()
        return status
    except TallygramError as error:
        note(f"error: {worded(error.unworded, Option.as_flag)}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        return 1
    except (MemoryError, OSError) as error:
        note(f"error: {worded(_explained(error), Option.as_flag)}")
        return 1
    finally:
        logger.removeHandler(handler)


def _status(arguments: Sequence[str]) -> int:
    app = Group(_HELP, _COMMANDS, _command)
    message = "%(prog)s %(version)s"
    click.version_option(tallygram.__version__, message=message, help="Show the version.")(app)
    try:
        with app.make_context("tallygram", list(arguments), **_SETTINGS) as context:
            app.invoke(context)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.exceptions.Exit as stop:
        return stop.exit_code
    return 0


def _explained(error: MemoryError | OSError) -> str:
    if isinstance(error, MemoryError) or error.errno == errno.ENOMEM:
        from tallygram.runtime.resources import out_of_memory

        return out_of_memory()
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


def _stop_on_signals() -> None:
    """Treat SIGTERM and SIGHUP as Ctrl-C, and end the process if it is then slow to stop.

    Python raises KeyboardInterrupt only once a kernel or a library returns, which can take long.
    But it writes to the wake-up socket at once, so another thread can keep the time.
    """
    for name in "SIGTERM", "SIGHUP":
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(number, signal.default_int_handler)
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def end_process() -> None:
        reader.recv(1)
        time.sleep(_GRACE)
        for temporary in outputs.unfinished.copy():
            with contextlib.suppress(OSError):
                temporary.unlink()
        if os.isatty(2):
            os.write(2, b"\x1b[?25h\n")  # Show the cursor, which a progress bar hides.
        os._exit(_INTERRUPTED)

    threading.Thread(target=end_process, daemon=True).start()


def main() -> None:
    """Run as a process."""
    # Each OpenBLAS thread reserves 83 MB, and nothing here is large enough to use them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so searching them would be time lost.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    streams = sys.stdout, sys.stderr = _open_standard_streams()
    with contextlib.suppress(OSError, RuntimeError):  # The system may refuse a socket or a thread.
        _stop_on_signals()
    status = run(sys.argv[1:])
    for stream in streams:
        try:
            stream.flush()
        except OSError:  # Discard what cannot be written, or Python would try again and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
