"""Run fuzz.py in a process of its own, where the kernels of a checkout check every index."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("kind", "cases", "least_results"),
    [
        ("arpa", 600, 60),
        ("gzip", 200, 10),
        ("bytes", 400, 20),
        ("model", 250, 50),
        ("compact", 250, 50),
        ("counts", 250, 20),
        ("kenlm", 300, 100),
    ],
)
def test_damaged_files_give_a_result_or_a_clear_error(kind, cases, least_results, request):
    if kind == "kenlm":
        request.getfixturevalue("kenlm_bin")
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("fuzz.py"), kind, "0", str(cases)],
        env={**os.environ, "NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    assert outcomes["refused"] > cases // 10
    assert outcomes.get("results", 0) >= least_results
