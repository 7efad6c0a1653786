"""The kernel cache runs only code built from this source, for this processor."""

import logging
import os
import subprocess
import sys
import time
from typing import NamedTuple, Protocol

import llvmlite
import numba
import numpy as np
import pytest
from numba.core.typing.templates import builtin_registry as registry

from tallygram.runtime import kernel_cache
from tallygram.runtime.arrays import F64, I32, I64, Out
from tallygram.runtime.kernels import compiled_methods, kernel, unchecked

PARTS = """
from typing import NamedTuple
import numpy as np
from numba import types
from numba.extending import intrinsic, overload, overload_method
from tallygram.runtime.kernels import inline

IMPORTED = 1
DOTTED = 10
TABLE = np.array([100])
UNUSED = 7

class Pair(NamedTuple):
    first: int
    second: int

def _constant(context):
    from main import LATE as late
    return context.get_constant(types.int64, 1000 + late)

@intrinsic
def machine(_):
    return types.int64(), lambda context, *_: _constant(context)

def chosen(): ...

@overload(chosen)
def _chosen():
    return lambda: 10000

@overload_method(types.BaseNamedTuple, "bonus")
def _bonus(pair):
    return lambda pair: 100000

@inline
def callee(extra=1000000):
    return TABLE[0] + machine() + chosen() + extra
"""
MAIN = """
import parts
from parts import IMPORTED, Pair, callee
from tallygram.runtime.kernels import kernel

LATE = 0

@kernel
def total(pair: Pair) -> int:
    return IMPORTED + parts.DOTTED + callee() + pair.bonus() + pair.second
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch, caplog):
    """An empty cache folder, and a process that has announced nothing."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.INFO, "tallygram")
    memories = (kernel_cache.writable_folder, kernel_cache._announce)
    for memory in memories:
        memory.cache_clear()
    yield tmp_path / "tallygram"
    monkeypatch.undo()
    numba.config.reload_config()
    for memory in memories:
        memory.cache_clear()


def adding(amount):
    """Return a kernel that this process has not yet loaded."""

    @kernel
    def add(value: int) -> int:
        return value + amount

    return add


def test_every_edit_that_matters_gives_new_code():
    """Numba never forgets an overload, so each version is stamped with its own alone."""
    edits = [
        ("UNUSED = 7", "\n\nUNUSED = 8"),
        ("IMPORTED = 1", "IMPORTED = 2"),
        ("DOTTED = 10", "DOTTED = 20"),
        ("LATE = 0", "LATE = 1"),
        ("[100]", "[200]"),
        ("int64, 1000", "int64, 2000"),
        ("lambda: 10000", "lambda: 20000"),
        ("pair: 100000", "pair: 200000"),
        ("extra=1000000", "extra=2000000"),
        ("first: int\n    second: int", "second: int\n    first: int"),
        ("first: int", "first: float"),
    ]

    class AskedError(Exception):
        pass

    def ask(name):
        raise AskedError(name)

    def name_of(edit):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(AskedError) as asked:
            patch.setattr(kernel_cache, "load", ask)
            for kind in ("functions", "attributes", "globals"):
                patch.setattr(registry, kind, [])
            for name, text in (("parts", PARTS), ("main", MAIN)):
                patch.setitem(sys.modules, name, module := type(sys)(name))
                exec(text.replace(*edit), vars(module))
            module.total()
        return str(asked.value)

    harmless, *others = map(name_of, edits)
    assert harmless == name_of(("", ""))
    assert len({harmless, *others}) == len(edits)


def test_a_new_process_loads_the_code_until_the_source_changes(tmp_path, write):
    write("main.py", MAIN)
    script = (
        "import logging, sys, main; logging.basicConfig(level='INFO'); "
        "print(main.total(main.Pair(0, 20_000_000)), 'numba.np.linalg' in sys.modules)"
    )

    def run(source):
        write("parts.py", source)
        done = subprocess.run(
            [sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return *done.stdout.split(), "compiling" in done.stderr

    assert run(PARTS) == ("21111111", "True", True)
    assert run("\n" + PARTS) == ("21111111", "False", False)
    assert run(PARTS.replace("int64, 1000", "int64, 2000")) == ("21112111", "True", True)


def test_each_compiler_and_processor_has_its_own_entry(cache, monkeypatch):
    codegen = type(numba.njit(lambda: 0).targetctx.codegen())
    changes = [
        (sys, "version", sys.version + "+"),
        (numba, "__version__", "0"),
        (llvmlite, "__version__", "0"),
        (np, "__version__", np.__version__ + "+"),
        (numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK),
        (codegen, "magic_tuple", lambda _: ("another", "processor", "")),
    ]
    assert adding(1)(1) == adding(1)(1) == 2
    for count, change in enumerate(changes, 2):
        with monkeypatch.context() as patch:
            patch.setattr(*change)
            assert adding(1)(1) == 2
        assert len(list(cache.iterdir())) == count


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "another kernel's"])
def test_a_damaged_entry_is_compiled_again(cache, damage):
    adding(2)(0)
    (other,) = cache.iterdir()
    adding(1)(0)
    (file,) = set(cache.iterdir()) - {other}
    whole = file.read_bytes()
    flipped = whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]
    damaged = {"empty": b"", "cut": whole[:-1], "flipped": flipped}
    file.write_bytes(damaged.get(damage, other.read_bytes()))
    assert kernel_cache.load(file.stem) is None
    assert adding(1)(1) == 2
    assert kernel_cache.load(file.stem)


def test_a_failed_write_is_reported_and_leaves_nothing(cache, caplog):
    resource = pytest.importorskip("resource")
    adding(1)(0)
    before, limits = list(cache.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        assert adding(2)(0) == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "compiling will be repeated" in caplog.text
    assert list(cache.iterdir()) == before
    assert adding(2)(0) == 2


def test_entries_unused_for_a_month_are_removed(cache):
    adding(1)(0)
    (used,) = cache.iterdir()
    adding(2)(0)
    (unused,) = set(cache.iterdir()) - {used}
    (foreign := cache / "notes.txt").touch()
    for file in cache.iterdir():
        os.utime(file, (time.time() - 31 * 24 * 3600,) * 2)
    kernel_cache.writable_folder.cache_clear()
    assert (adding(1)(0), adding(3)(0)) == (1, 3)
    assert (used.exists(), foreign.exists(), unused.exists()) == (True, True, False)


class Rows(NamedTuple):
    starts: I64
    stops: I64


class Job(NamedTuple):
    rows: Rows
    ids: I32
    scale: float
    out: Out[F64]


def test_named_tuples_pass_cold_and_cached(cache):
    def work(job: Job, shift: int) -> None:
        for i in range(len(job.out)):
            job.out[i] = (job.rows.stops[i] - job.rows.starts[i] + job.ids[i]) * job.scale + shift

    frozen = np.frombuffer(np.array([4, 9]).tobytes(), np.int64)
    copy = type(work)(work.__code__, globals())
    copy.__annotations__ = work.__annotations__
    for run in (kernel(work), kernel(copy)):
        for stops in (frozen, frozen.copy()):
            job = Job(Rows(np.array([1, 2]), stops), np.array([1, 1], np.int32), 0.5, np.zeros(2))
            run(job, 1)
            assert job.out.tolist() == [3, 5]
        unchecked(run)(job, 2)
        assert job.out.tolist() == [4, 6]
        for wrong in (
            job._replace(ids=np.array([1, 1])),
            job._replace(out=np.frombuffer(bytes(16))),
            job._replace(rows=Rows(np.arange(4)[::2], stops)),
            tuple(job),
        ):
            with pytest.raises(TypeError, match="No matching definition"):
                run(wrong, 1)
    assert len(list(cache.iterdir())) == 1


@compiled_methods
class Shape(Protocol):
    def measure_area(self) -> int: ...


class Square(NamedTuple):
    side: int

    def measure_area(self):
        return self.side * self.side


class Strip(NamedTuple):
    side: int

    def measure_area(self):
        return self.side


def test_a_protocol_is_compiled_once_for_each_class(cache, monkeypatch):
    def fresh():
        @kernel
        def area(shape: Shape) -> int:
            return shape.measure_area()

        return area

    first, second = fresh(), fresh()
    assert (first(Square(3)), first(Strip(3))) == (9, 3)
    assert (second(Strip(4)), unchecked(second, Square(4))(Square(4))) == (4, 16)
    assert len(list(cache.iterdir())) == 2
    monkeypatch.setattr(Strip, "measure_area", lambda self: 2 * self.side)
    with monkeypatch.context() as patch, pytest.raises(LookupError, match="not cached"):
        patch.setattr(kernel_cache, "announce_compiling", lambda: {}["not cached"])
        fresh()(Strip(4))


def test_a_script_of_its_own_passes_named_tuples_to_cached_code(write):
    script = """if True:
        import logging, typing, numpy as np
        from tallygram.runtime.arrays import I64, Out
        from tallygram.runtime.kernels import kernel

        Job = typing.NamedTuple("Job", [("source", I64), ("times", int), ("out", Out[I64])])

        @kernel
        def work(job: Job) -> None:
            job.out[0] = job.source[0] * job.times

        logging.basicConfig(level="INFO")
        work(job := Job(np.array([6]), np.int32(7), np.array([0])))
        print(job.out[0])
    """
    command = [sys.executable, write("script.py", script)]
    for cold in (True, False):
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.stdout, "compiling" in done.stderr) == ("42\n", cold), done.stderr


def test_a_generator_is_refused_before_it_is_compiled():
    @kernel
    def draw(random: np.random.Generator) -> float:
        return random.random()

    with pytest.raises(TypeError, match="a kernel cannot take"):
        draw(np.random.default_rng(0))
