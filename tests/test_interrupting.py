"""Ctrl-C and SIGTERM stop work that would go on for minutes, or for ever."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import tallygram as tg
from tallygram.runtime.arrays import I64, Out
from tallygram.runtime.kernels import kernel
from tallygram.runtime.threads import each, stream

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")
PATIENCE = 20  # Seconds, for a busy machine. Each job here would take far longer.


def stop(arguments, number, is_at_work):
    """Run Python, and signal it once it is at work. Return its status and standard error."""
    with subprocess.Popen(
        [sys.executable, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and not is_at_work():
                time.sleep(0.05)
            time.sleep(1)
            process.send_signal(number)
            return process.wait(PATIENCE), process.stderr.read()
        finally:
            process.kill()


@pytest.fixture(scope="module")
def blend(zipf, tmp_path_factory):
    lines, path = zipf.read_text("utf-8").splitlines(), tmp_path_factory.mktemp("blend") / "b.tally"
    tg.train(lines[500:], valid=lines[:500], unit="word", order=2, blend=True).save(path)
    return path


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_command_stops_in_the_middle_of_a_batch(name, blend, zipf, tmp_path):
    command = ["-m", "tallygram", "score", blend, zipf, "--explain", "--threads", "2"]
    command += ["-o", tmp_path / "x.csv"]
    status, errors = stop(command, getattr(signal, name), lambda: any(tmp_path.iterdir()))
    assert (status, "Traceback" in errors, list(tmp_path.iterdir())) == (130, False, [])


def test_a_command_stops_inside_a_library_that_does_not_return(tmp_path):
    script = (
        "import hashlib, tallygram.cli.app as app\n"
        "def run(_):\n"
        f"    with app.outputs.writing({str(tmp_path / 'x.csv')!r}):\n"
        "        hashlib.pbkdf2_hmac('sha512', b'', b'', 2_000_000_000)\n"
        "app.run = run\n"
        "app.main()"
    )
    assert stop(["-c", script], signal.SIGTERM, lambda: any(tmp_path.iterdir())) == (130, "")
    assert list(tmp_path.iterdir()) == []


@kernel
def _count(calls: Out[I64]) -> None:
    calls[0] += 1


@pytest.mark.parametrize("outer", [each, stream])
@pytest.mark.parametrize("inner", [each, stream])
def test_ctrl_c_in_python_ends_the_threads_of_nested_pools(outer, inner):
    calls, threads = np.zeros(1, np.int64), set(threading.enumerate())
    _count(calls)
    deadline, outlasted = time.monotonic() + PATIENCE, []

    def work(task):
        if task == (0, 0):
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        while time.monotonic() < deadline:
            _count(calls)
        outlasted.append(task)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(outer(lambda i: list(inner(work, [(i, 0), (i, 1)], 2)), range(3), 2))
    finally:
        signal.signal(signal.SIGUSR1, before)
    for thread in set(threading.enumerate()) - threads:
        thread.join()
    assert outlasted == []


def test_ctrl_c_is_not_lost_in_a_callback_of_the_compiler(monkeypatch):
    extending = pytest.importorskip("numba.extending", reason="needs Numba, to compile a kernel")
    twice = extending.register_jitable(lambda number: 2 * number)  # Like Numba's own `min`.

    def interrupt(frame, event, _):
        if frame.f_code.co_name == "_raw_object_cache_notify":
            raise KeyboardInterrupt

    @kernel
    def double(number: int) -> int:
        return twice(number)

    monkeypatch.setattr("tallygram.runtime.jit.cache.writable_folder", lambda: None)
    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            double(2)
    finally:
        sys.setprofile(None)
    assert double(2) == 4
