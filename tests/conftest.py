"""Fixtures. Those for outside data and peers skip without them, except in CI, where they fail."""

import importlib
import io
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from tallygram.cli.app import run

ROOT = Path(__file__).parent.parent
CACHE = Path(os.environ.get("TALLYGRAM_CACHE", Path.home() / ".cache" / "tallygram-dev"))

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def require(present, reason):
    """Skip a test that needs something from outside the project."""
    if not present:
        (pytest.fail if os.environ.get("TALLYGRAM_REQUIRE_ALL") else pytest.skip)(reason)


def peer(name):
    """Import a peer's module."""
    require(importlib.util.find_spec(name), f"needs {name}: run benchmarks/peers.sh")
    return importlib.import_module(name)


@pytest.fixture(scope="session")
def data():
    """The folder of outside data: name lists and other toolkits' ARPA files."""
    folder = ROOT.parent / "shared" / "data"
    require(folder.is_dir(), "needs the outside data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def kenlm_bin():
    """The folder with lmplz, build_binary and query."""
    folder = CACHE / "kenlm" / "bin"
    require((folder / "lmplz").exists(), "needs KenLM's programs: run benchmarks/peers.sh")
    return folder


@pytest.fixture(scope="session")
def kjv():
    """The King James Bible as words: a path for each of train, valid and test."""
    paths = {part: CACHE / "corpora" / f"kjv-{part}.txt" for part in ("train", "valid", "test")}
    require(paths["test"].exists(), "needs a word corpus: run benchmarks/corpora.py kjv")
    return paths


@pytest.fixture(scope="session")
def names():
    """The example list."""
    return ROOT / "examples" / "names.txt"


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command in this process, with tmp_path as the working folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        result = Result(run([str(argument) for argument in arguments]), *capsys.readouterr())
        assert result.status == status, result
        return result

    return call
