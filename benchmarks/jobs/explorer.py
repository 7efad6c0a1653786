"""How quickly the explorer answers."""

import json
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from bench import TALLYGRAM, Bench, Rows, job
from measure import CommandError
from report import at_most

MOVES = 20
# What the page asks for when a setting changes: the losses and the table, then the other panels.
# The curves wait until the slider rests.
ANSWERS = "fit", "context", "sample", "steps", "score"


def move(connection: HTTPConnection, alpha: float) -> list[float]:
    """Return the seconds from moving alpha to each answer."""
    settings = {"order": 2, "smoothing": "additive", "alpha": alpha}
    body = json.dumps({**settings, "n": 12, "seed": 0, "text": "emma"}).encode()
    start, seconds = time.perf_counter(), []
    for name in ANSWERS:
        connection.request("POST", f"/api/{name}", body)
        if "error" in (answer := json.load(connection.getresponse())):
            raise CommandError(f"the explorer refused {name}: {answer['error']}")
        seconds.append(time.perf_counter() - start)
    return seconds


@job()
def explore(bench: Bench) -> Rows:
    """Move alpha on 32 k names, over HTTP. Each value is new, so no model is cached."""
    command = TALLYGRAM, "explore", bench.data("names.txt"), "--no-browser"
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            if not (address := server.stdout.readline().decode().strip()):
                raise CommandError("tallygram explore did not start; is its extra installed?")
            with closing(HTTPConnection(urlsplit(address).netloc)) as connection:
                move(connection, 1)  # Opening the page.
                moves = [move(connection, 0.003 * 1.7**step) for step in range(MOVES)]
        finally:
            server.terminate()
    for label, index in ("the losses and the table", 0), ("every panel", -1):
        slowest = max(seconds[index] for seconds in moves)
        yield at_most(f"move alpha, slowest of {MOVES}: {label}", 1000 * slowest, 100, "ms")
