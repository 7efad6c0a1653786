"""`tallygram compile`. The whole of it takes minutes, so these tests compare names of entries."""

import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT
from test_kenlm_binaries import GAPPY

from tallygram.api import compiling
from tallygram.runtime import kernels
from tallygram.runtime.jit import cache as kernel_cache
from tallygram.runtime.kernels import kernel

# Prints the entry that `compile` would make for each kernel, and compiles none.
AHEAD = """
import contextlib
from tallygram.api.compiling import compile_all
from tallygram.runtime import kernels
from tallygram.runtime.jit import cache as kernel_cache

def only_name(*variant, compile_for=kernels.compile_for):
    with contextlib.suppress(ZeroDivisionError):
        compile_for(*variant)

kernels.compile_for, kernel_cache.load = only_name, lambda name: print(name) or 1 / 0
compile_all()
"""
# Prints each entry that some work asks for, having imported only what that work needs.
ASKED = """
import sys
import tallygram as tg
from tallygram.runtime.jit import cache as kernel_cache

kernel_cache.load = lambda name, load=kernel_cache.load: print(name) or load(name)
for path in sys.argv[1:]:
    model = tg.load(path)
    model.score("a"), model.score_many(["a b"]), model.advance(model.start(), "a")
"""


def entries(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


@pytest.fixture(scope="module")
def ahead():
    return entries(AHEAD)


def test_it_leaves_nothing_for_our_own_models_to_compile(ahead):
    script = ASKED + "tg.train(['ab', 'ac']).sample(3, seed=0)"
    asked = entries(script, *sorted((ROOT / "tests" / "stored").glob("*.tally")))
    assert sum(name.startswith("score_batch_of_ids-") for name in asked) == 2  # Plain and compact.
    assert asked <= ahead


def test_it_leaves_nothing_for_kenlm_binaries_to_compile(ahead, kenlm_bin, write, tmp_path):
    arpa = write("m.arpa", GAPPY)
    for kind, options in ("probing", ["-p", "4"]), ("trie", ["-S", "10M"]):
        command = [kenlm_bin / "build_binary", *options, kind, arpa, tmp_path / kind]
        subprocess.run(command, capture_output=True, check=True)
    asked = entries(ASKED, tmp_path / "probing", tmp_path / "trie")
    assert sum(name.startswith("score_batch_of_ids-") for name in asked) == 2
    assert asked <= ahead


def test_it_finds_every_kernel(ahead):
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    declared = set(re.findall(r"^@kernel\ndef (\w+)", source, re.MULTILINE))
    assert {name.partition("-")[0] for name in ahead} == declared


@pytest.fixture
def one_kernel(tmp_path, monkeypatch):
    """Give the command an empty cache and one kernel to compile."""
    list(compiling._engine_modules())
    monkeypatch.setattr(kernels, "_KERNELS", [])
    (folder := tmp_path / "cache").mkdir()
    monkeypatch.setattr(kernel_cache, "_folders", lambda: [folder])
    monkeypatch.setattr(kernel_cache, "writable_folder", lambda: folder)

    @kernel
    def double(number: int) -> int:
        return 2 * number

    return folder


def test_it_fills_the_cache_and_says_where(one_kernel, cli):
    assert cli("compile").err == f"all 1 kernels are compiled, in {one_kernel}\n"
    assert [file.name.partition("-")[0] for file in one_kernel.iterdir()] == ["double"]


def test_it_fails_if_the_code_cannot_be_kept(one_kernel, cli, monkeypatch):
    shutil.rmtree(one_kernel)
    assert "cannot keep the result" in cli("compile", status=1).err
    monkeypatch.setattr(kernel_cache, "writable_folder", lambda: None)
    assert "set NUMBA_CACHE_DIR" in cli("compile", status=2).err
