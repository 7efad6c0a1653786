"""A process may fork at any moment of another thread's work."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

PRELUDE = """
import logging, os, signal, sys, threading, time
import tallygram as tg

logging.disable()

def fork(work):
    if not (child := os.fork()):
        signal.alarm(120)
        print(work(), flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
# Forks when a thread enters a function, which is made slow so that the thread is still inside.
WHILE_INSIDE = """
def work():
    model = tg.train(sys.argv[1], unit="word", order=2)
    table = model.token_table(["anna qqq"], entropy=True)
    return list(table["entropy"]), list(model.score_table(["qqq"])["log_prob_spelled"])

def pause(frame, event, _):
    if f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}".endswith(sys.argv[2]):
        sys.setprofile(None)
        inside.set()
        time.sleep(0.3)

inside, results = threading.Event(), []
thread = threading.Thread(target=lambda: (sys.setprofile(pause), results.append(work())))
thread.start()
assert inside.wait(120)
fork(work)
thread.join()
print(*results)
"""
AT_ANY_TIME = """
work = lambda: eval(sys.argv[2])
(thread := threading.Thread(target=work)).start()
for _ in range(5):
    time.sleep(0.01)
    fork(work)
thread.join()
print(work())
"""


def results_of(script, *arguments):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    "place",
    [
        "numpy.<module>",
        "predicting.entropy.<module>",
        "library.as_function",
        "backoff.model.addresses",
        "predicting.entropy._tables",
    ],
)
def test_a_child_finishes_what_a_thread_was_in_the_middle_of(place, names):
    child, parent = results_of(WHILE_INSIDE, names, place)
    assert child == parent


@pytest.mark.parametrize(
    "call",
    [
        "tg.train(sys.argv[1]).score_many(sys.argv[1]).sum()",
        "[*tg.train(sys.argv[1]).sample(3, suffix='qa', seed=1)]",
        "tg.tune(sys.argv[1], order=2).test_loss",
    ],
)
def test_children_forked_during_a_first_call_give_its_result(call, names):
    results = results_of(AT_ANY_TIME, names, call)
    assert results == results[-1:] * 6


def test_a_fork_does_not_wait_for_an_import_that_is_not_ours(write):
    """A whole program can run inside an import, and wait there for a thread that forks."""
    module = write(
        "tallygram_user.py",
        "from __main__ import *\n"
        "(thread := threading.Thread(target=fork, args=[lambda: 'child'])).start()\n"
        "thread.join(30)\n"
        "print(thread.is_alive())",
    )
    script = "sys.path.append(sys.argv[1]); import tallygram_user"
    assert results_of(script, module.parent) == ["child", "False"]
