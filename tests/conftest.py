"""Fixtures. Those for outside data and peers skip without them, except in CI, where they fail."""

import importlib.util
import io
import os
import sys
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tallygram.cli.app import run
from tallygram.runtime import library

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


@pytest.fixture(scope="session", autouse=True)
def _skip_what_only_numba_could_compile():
    """Skip a test when it calls a kernel or a layout of its own, if there is no Numba."""

    def find(name, find=library.find):
        if not all(part.startswith("tallygram.") for part in name.split("-")):
            pytest.skip("needs Numba, to compile a kernel or a layout that the test defines")
        return find(name)

    with pytest.MonkeyPatch.context() as patch:
        if not importlib.util.find_spec("numba"):
            patch.setattr(library, "find", find)
        yield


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


@pytest.fixture
def saved(tmp_path):
    """Return the bytes that a model or counts are saved as."""

    def to_bytes(thing):
        (tmp_path / "saved.bin").unlink(missing_ok=True)
        thing.save(tmp_path / "saved.bin")
        return (tmp_path / "saved.bin").read_bytes()

    return to_bytes


@pytest.fixture
def write(tmp_path):
    """Write text, exactly as given, to a file in tmp_path."""

    def to_file(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return tmp_path / name

    return to_file


@pytest.fixture(scope="session")
def zipf(tmp_path_factory):
    """A seeded corpus of 0.6 M words, large enough for many batches, blocks and pieces."""
    random = np.random.default_rng(0)
    words = np.char.add("wörd", (random.zipf(1.3, 600_000) % 50_000).astype(str)).tolist()
    cuts = np.unique(random.integers(0, len(words), 60_000)).tolist()
    path = tmp_path_factory.mktemp("zipf") / "zipf.txt"
    path.write_bytes("".join(" ".join(words[a:b]) + "\n" for a, b in pairwise(cuts)).encode())
    return path
