"""The kernel cache runs only code built from this source, for this processor."""

import importlib
import logging
import math
import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np
import pytest

from tallygram.runtime import kernels, library
from tallygram.runtime.arrays import F64, I32, I64, Out
from tallygram.runtime.jit import cache as kernel_cache
from tallygram.runtime.kernels import compiled_methods, direct, kernel

pytest.importorskip("numba", reason="needs Numba, to compile kernels that the tests define")
llvmlite, binding, stamps = map(
    importlib.import_module, ["llvmlite", "llvmlite.binding", "tallygram.runtime.jit.stamps"]
)

PARTS = """
from typing import NamedTuple, Protocol
import numpy as np
from tallygram.runtime.kernels import compiled_methods, inline, intrinsic

IMPORTED = 1
DOTTED = 10
TABLE = np.array([100])
UNUSED = 7

@compiled_methods
class Generous(Protocol):
    def give_bonus(self) -> int: ...

class Pair(NamedTuple):
    first: int
    second: int

    def give_bonus(self):
        return 100000

@intrinsic
def machine(_):
    from numba import types
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 1000)

@inline
def innermost():
    return 10000

@inline
def callee(extra=1000000):
    return TABLE[0] + machine() + innermost() + extra
"""
MAIN = """
import parts
from parts import IMPORTED, Pair, callee
from tallygram.runtime.kernels import kernel

@kernel
def total(pair: Pair) -> int:
    return IMPORTED + parts.DOTTED + callee() + pair.give_bonus() + pair.second
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch, caplog):
    """An empty cache folder, and a process that has announced nothing."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.INFO, "tallygram")
    memories = (kernel_cache.writable_folder, kernel_cache._announce, stamps._processor)
    for memory in memories:
        memory.cache_clear()
    yield tmp_path / "tallygram"
    monkeypatch.undo()
    for memory in memories:
        memory.cache_clear()


def adding(amount):
    """Return a kernel that this process has not yet loaded."""

    @kernel
    def add(value: int) -> int:
        return value + amount

    return add


def test_every_edit_that_matters_gives_new_code():
    edits = [
        ("UNUSED = 7", "\n\nUNUSED = 8"),
        ("IMPORTED = 1", "IMPORTED = 2"),
        ("DOTTED = 10", "DOTTED = 20"),
        ("[100]", "[200]"),
        ("int64, 1000", "int64, 2000"),
        ("return 10000\n", "return 20000\n"),
        ("return 100000", "return 200000"),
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
            patch.setattr(kernels, "_PROTOCOLS", set())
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
        "print(main.total(main.Pair(0, 20_000_000)), 'numba' in sys.modules)"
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


def test_each_compiler_and_processor_has_its_own_entry(monkeypatch, tmp_path):
    def name(*changes):
        with monkeypatch.context() as patch:
            for change in changes:
                patch.setattr(*change) if len(change) == 3 else patch.setenv(*change)
            stamps._processor.cache_clear()
            return stamps.stamp(adding, [])

    another_processor = binding, "get_host_cpu_name", lambda: "another"
    other_features = binding, "get_host_cpu_features", lambda: binding.FeatureMap(sse2=True)
    changes = [
        (sys, "version", sys.version + "+"),
        (llvmlite, "__version__", "0"),
        (np, "__version__", np.__version__ + "+"),
        (stamps, "_compiler", lambda: "edited"),
        ("NUMBA_BOUNDSCHECK", "2"),
        another_processor,
        other_features,
    ]
    assert len({name(), name(), *map(name, changes)}) == 1 + len(changes)
    assert name(("NUMBA_NUM_THREADS", "1")) == name()
    monkeypatch.chdir(tmp_path)
    usual = name()
    (tmp_path / ".numba_config.yaml").write_text("boundscheck: 1")
    assert name() != usual
    # An image that is built for a named processor serves on any machine.
    named = ("NUMBA_CPU_NAME", "x86-64-v3"), ("NUMBA_CPU_FEATURES", "")
    for settings in named, [("NUMBA_CPU_NAME", "generic")]:
        assert name(*settings) == name(*settings, another_processor, other_features) != name()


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
        direct(run)(job, 2)
        assert job.out.tolist() == [4, 6]
        for wrong in (
            job._replace(ids=np.array([1, 1])),
            job._replace(out=np.frombuffer(bytes(16))),
            job._replace(rows=Rows(np.arange(4)[::2], stops)),
            job[:3],
            list(job),
        ):
            with pytest.raises(TypeError, match=r"work needs a .* as job"):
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
    assert (second(Strip(4)), direct(second, Square(4))(Square(4))) == (4, 16)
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


@pytest.fixture(scope="module")
def describe():
    @kernel
    def describe(ids: I64, text: bytes, n: int, x: float, flag: bool) -> tuple[int, float, bool]:
        return len(ids) + ids[0] + len(text) + text[0] + n, 2 * x, not flag

    return describe


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize(
    "ids",
    [
        np.array([5, 0]),
        np.array([5, 0], np.longlong),
        np.array([5, 0]).view(Subclass),
        np.array([9, 5, 0])[1:],
        pickle.loads(pickle.dumps(np.array([5, 0]))),
        np.frombuffer(b"." + np.array([5, 0]).tobytes(), np.int64, offset=1),
    ],
)
def test_a_kernel_takes_any_flat_array_of_its_type(ids, describe):
    assert describe(ids, b"\x01a\0", -(2**62), 1.5, True) == (2 + 5 + 3 + 1 - 2**62, 3.0, False)
    assert describe(ids, b"\0", np.int32(1), 2, np.False_) == (2 + 5 + 1 + 0 + 1, 4.0, True)


@pytest.mark.parametrize("flag", [None, 0, 2, "", "yes", []])
def test_a_flag_is_true_or_false_as_in_python(flag, describe):
    assert describe(np.arange(2), b"a", 1, 1.0, flag)[2] == (not flag)


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("ids", np.zeros(2, np.int32)),
        ("ids", np.zeros(2, np.uint64)),
        ("ids", np.zeros(2, np.float64)),
        ("ids", np.zeros(2, ">i8")),
        ("ids", np.zeros((2, 2), np.int64)),
        ("ids", np.array(1)),
        ("ids", np.arange(2)[::-1]),
        ("ids", np.int64(1)),
        ("ids", [1]),
        ("ids", None),
        ("text", "a"),
        ("text", bytearray(b"a")),
        ("n", None),
        ("n", "12"),
        ("n", 2**63),
        ("x", []),
        ("flag", np.arange(2)),
    ],
)
def test_a_wrong_argument_is_named_and_never_read(name, wrong, describe):
    arguments = {"ids": np.arange(2), "text": b"a", "n": 1, "x": 1.0, "flag": True} | {name: wrong}
    with pytest.raises(TypeError, match=f"describe needs .* as {name}$"):
        describe(*arguments.values())
    with pytest.raises(TypeError, match="takes 5 arguments"):
        describe(*list(arguments.values())[:4])


def test_a_call_neither_keeps_nor_drops_a_reference(describe):
    @kernel
    def nothing(number: int) -> None:
        pass

    arguments = np.arange(2), bytes(9), int("9" * 12), float("1.5"), True
    describe(*arguments), nothing(1)
    before = [*map(sys.getrefcount, arguments[:4])], sys.getrefcount(None), sys.getallocatedblocks()
    for _ in range(10_000):
        describe(*arguments), nothing(1)
    assert [*map(sys.getrefcount, arguments[:4])] == before[0]
    assert abs(sys.getrefcount(None) - before[1]) < 1000
    assert sys.getallocatedblocks() - before[2] < 1000


def test_other_threads_run_while_a_kernel_does():
    @kernel
    def wait_for(flag: Out[I64]) -> bool:
        flag[0] = 1
        for turn in range(1 << 32):
            flag[2 + turn % 2] = turn
            if flag[1 + (flag[2] < 0)]:  # With this index, the compiler must read it each time.
                return True
        return False

    flag = np.zeros(4, np.int64)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(wait_for, flag)
        while not flag[0] and not waiting.done():
            time.sleep(0.001)
        flag[1] = 1
        assert waiting.result()


def test_an_index_out_of_bounds_is_an_error_when_they_are_checked():
    script = """if True:
        import numpy as np
        from tallygram.runtime.arrays import I64
        from tallygram.runtime.kernels import inline, kernel

        @inline
        def second(values):
            return values[1]

        @kernel
        def read(values: I64) -> int:
            return second(values)

        read(np.arange(1))
    """
    for _ in "compiled", "cached":
        environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
        assert b"IndexError: read used an index out of bounds" in done.stderr


def test_a_kernel_that_needs_numba_to_run_is_refused():
    @kernel
    def gamma(x: float) -> float:
        return math.gamma(x)

    with pytest.raises(TypeError, match="calls numba_gamma"):
        gamma(1.0)


def test_a_program_can_use_numba_for_itself_afterwards(describe):
    import numba

    describe(np.arange(2), b"a", 1, 1.0, True)
    assert numba.njit(lambda values: np.sort(values)[min(len(values), 1)])(np.array([9, 3, 5])) == 5


def test_kernels_compile_though_numba_is_switched_off(tmp_path, write):
    write("main.py", MAIN)
    write("parts.py", PARTS)
    script = "import main, numba; print(main.total(main.Pair(0, 0)), numba.config.DISABLE_JIT)"
    settings = {**os.environ, "NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=settings, capture_output=True, text=True
    )
    assert done.stdout.split() == ["1111111", "1"], done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's PR_SET_MDWE")
@pytest.mark.skipif(library.FILE.exists(), reason="a wheel runs there, as test_wheel.py shows")
def test_a_process_that_may_not_run_new_code_says_so(names, tmp_path):
    script = (
        "import ctypes, tallygram.cli.app as app; "
        "exit(77) if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) else app.main()"
    )
    command = [sys.executable, "-c", script, "train", names, "-o", tmp_path / "m.tally"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("needs Linux 6.3 or later")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "may not run code that it compiles" in done.stderr
