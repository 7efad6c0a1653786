"""`tallygram compile`. The whole of it takes a minute, so these tests compare names of entries."""

import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT
from test_kenlm_binaries import GAPPY

from tallygram.api import compiling
from tallygram.runtime import kernels, library
from tallygram.runtime.jit import cache as kernel_cache
from tallygram.runtime.kernels import kernel

# Kernels are asked for by name: from the library in a wheel, and from the cache in a checkout.
LOOKUP = """
import sys
from tallygram.runtime import kernels, library
from tallygram.runtime.jit import cache

owner, method = (library, "find") if library.FILE.exists() else (cache, "load")
look_up = getattr(owner, method)
"""
# Prints the entry that `compile` would make for each kernel, and compiles none.
AHEAD = """
import contextlib
from tallygram.api.compiling import compile_all

def only_name(*variant, compile_for=kernels.compile_for):
    with contextlib.suppress(ZeroDivisionError):
        compile_for(*variant)

kernels.compile_for = only_name
setattr(owner, method, lambda name: print(name) or 1 / 0)
compile_all()
"""
# Prints each entry that some work asks for, having imported only what that work needs.
ASKED = """
import tallygram as tg

setattr(owner, method, lambda name: print(name) or look_up(name))
for path in sys.argv[1:]:
    model = tg.load(path)
    model.score("a"), model.score_many(["a b"]), model.advance(model.start(), "a")
"""


def entries(script, *arguments):
    command = [sys.executable, "-c", LOOKUP + script, *arguments]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


@pytest.fixture(scope="module")
def ahead():
    return entries(AHEAD)


def test_it_leaves_nothing_for_our_own_models_to_compile(ahead):
    script = ASKED + "tg.train(['ab', 'ac']).sample(3, seed=0)"
    asked = entries(script, *sorted((ROOT / "tests" / "stored").glob("v[1-5]*.tally")))
    assert sum("score_batch_of_ids-" in name for name in asked) == 2  # Plain and compact.
    assert asked <= ahead


def test_it_leaves_nothing_for_kenlm_binaries_to_compile(ahead, kenlm_bin, write, tmp_path):
    arpa = write("m.arpa", GAPPY)
    for kind, options in ("probing", ["-p", "4"]), ("trie", ["-S", "10M"]):
        command = [kenlm_bin / "build_binary", *options, kind, arpa, tmp_path / kind]
        subprocess.run(command, capture_output=True, check=True)
    asked = entries(ASKED, tmp_path / "probing", tmp_path / "trie")
    assert sum("score_batch_of_ids-" in name for name in asked) == 2
    assert asked <= ahead


def test_it_finds_every_kernel(ahead):
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    declared = set(re.findall(r"^@kernel\ndef (\w+)", source, re.MULTILINE))
    assert {name.partition("-")[0].split(".")[-1] for name in ahead} == declared


def test_kernels_are_found_with_only_what_a_build_installs():
    script = """if True:
        from tallygram.api.compiling import all_variants
        all_variants()
        print(*{name.split(".")[0] for name in sys.modules})
    """
    extras = {"distributed", "matplotlib", "pyarrow", "sentencepiece", "starlette", "tokenizers"}
    imported = entries(script)
    assert "numpy" in imported
    assert not imported & {"llvmlite", "numba", "rich", "scipy", *extras}


@pytest.fixture
def one_kernel(tmp_path, monkeypatch):
    """Give the command an empty cache and one kernel to compile."""
    compiling.all_variants()
    monkeypatch.setattr(kernels, "KERNELS", [])
    monkeypatch.setattr(library, "FILE", tmp_path / "absent")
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
