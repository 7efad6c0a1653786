"""An installed wheel needs no compiler, writes nothing, and runs on any processor."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, require

import tallygram as tg
from tallygram.counts.table import sum_by
from tallygram.runtime import library

pytestmark = pytest.mark.skipif(not library.FILE.exists(), reason="needs a compiled wheel")
on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"
)

LEVEL = "from tallygram.runtime import library; print(library.level())\n"
# Prints a digest of each model's file, some scores and some samples.
WORK = """
import hashlib, logging, sys
import tallygram as tg

logging.disable()
for name, unit in ("names.txt", "char"), ("story.txt", "word"):
    text = f"{sys.argv[1]}/{name}"
    model = tg.train(text, unit=unit)
    for path in "model.tally", "model.arpa":
        model.save(path)
        with open(path, "rb") as file:
            print(hashlib.sha256(file.read()).hexdigest())
        print(round(tg.load(path).score_many(text).sum(), 4))
    model.save("compact.tally", compact=True)
    print(round(tg.load("compact.tally").score_many(text).mean(), 2))
    print(ascii([*model.sample(5, seed=1), *model.sample(2, seed=1, suffix="a")]))
"""


def output_of(script, folder, *before, **settings):
    command = [*before, sys.executable, "-c", script, ROOT / "examples"]
    settings = {name: str(value) for name, value in settings.items()}
    done = subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return output_of(WORK, tmp_path_factory.mktemp("usual"))


@pytest.fixture
def qemu():
    require(shutil.which("qemu-x86_64"), "needs qemu-x86_64, from Debian's qemu-user")
    # That variable would make NumPy use instructions that the emulated processor lacks.
    return "qemu-x86_64", "-U", "OPENBLAS_CORETYPE", "-cpu"


def test_it_imports_no_compiler_and_writes_no_cache(usual, tmp_path):
    def files():
        return {file for file in Path(tg.__file__).parent.rglob("*.*") if file.suffix != ".pyc"}

    (home := tmp_path / "home").mkdir(0o555)
    before, places = files(), dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], home)
    script = WORK + "assert not {'numba', 'llvmlite'} & sys.modules.keys()"
    assert output_of(script, tmp_path, **places) == usual
    assert (list(home.iterdir()), files()) == ([], before)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's PR_SET_MDWE")
def test_it_runs_where_no_new_code_may(usual, tmp_path):
    forbid = "import ctypes; refused = ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)\n"
    refused, *output = output_of(forbid + "print(refused)" + WORK, tmp_path)
    if refused != "0":
        pytest.skip("needs Linux 6.3 or later")
    assert output == usual


@on_x86_linux
def test_the_lowest_level_gives_the_same_bytes(usual, qemu, tmp_path):
    # From version 2.4, NumPy needs x86-64-v2. Before that, it ran on processors with only SSE3.
    processor = "Nehalem" if np.lib.NumpyVersion(np.__version__) >= "2.4.0" else "qemu64"
    assert output_of(LEVEL + WORK, tmp_path, *qemu, processor) == ["x86-64", *usual]


@on_x86_linux
@pytest.mark.parametrize("lacks", ["", "avx2", "bmi2", "fma", "movbe", "abm", "xsave"])
def test_avx2_is_used_only_with_all_that_goes_with_it(lacks, qemu, tmp_path):
    script = (
        f"import ctypes; ask = ctypes.CDLL({str(library.FILE)!r}).best_level\n"
        "ask.restype = ctypes.c_char_p; print(ask().decode())"
    )
    processor = f"Haswell,-{lacks}" if lacks else "Haswell"
    assert output_of(script, tmp_path, *qemu, processor) == ["x86-64" if lacks else "x86-64-v3"]


def test_a_wrong_argument_is_named_and_never_read():
    with pytest.raises(TypeError, match="add_by needs a flat, contiguous array of int32"):
        sum_by(np.zeros(1, np.int8), np.ones(1), 1)


def test_compile_has_nothing_to_do_and_needs_no_folder(write, tmp_path):
    script = (
        "import sys, tallygram.cli.app as app; sys.stderr = sys.stdout; exit(app.run(['compile']))"
    )
    (said,) = output_of(script, tmp_path, NUMBA_CACHE_DIR=write("file", "") / "cache")
    assert said.endswith(f" kernels are compiled, in {library.FILE}")
