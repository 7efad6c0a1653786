"""Build wheels of a copy of the project that has been cut down to one kernel."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT, require

KERNEL = """
from tallygram.runtime.kernels import kernel

@kernel
def double(number: int) -> int:
    return 2 * number
"""
NESTED = """
def make():
    @kernel
    def lost(number: int) -> int:
        return number
"""
NO_LAYOUT = """
from tallygram.runtime.kernels import compiled_methods

@compiled_methods
class Shape:
    def measure_area(self): ...

@kernel
def lost(shape: Shape) -> int:
    return shape.measure_area()
"""


class Project:
    def __init__(self, folder):
        self.folder, package = folder, folder / "src" / "tallygram"
        for name in "build_tool", "src/tallygram/runtime":
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pyc*"))
        (package / "api").mkdir()
        for name in "pyproject.toml", "README.md", "LICENSE", "src/tallygram/api/compiling.py":
            shutil.copy(ROOT / name, folder / name)
        (package / "__init__.py").write_text('__version__ = "1.0"')
        self.kernels = package / "example.py"
        self.kernels.write_text(KERNEL)

    def depend_on_numba(self, is_so):
        """Make this platform one that compiles on first use, or one that does not."""
        settings = self.folder / "pyproject.toml"
        marker = f"python_version {'>' if is_so else '<'} '3'"
        text = re.sub(r'("numba>=.*?; ).*"', rf'\1{marker}"', settings.read_text("utf-8"))
        settings.write_text(text, "utf-8")

    def call(self, hook, **settings):
        command = [sys.executable, "-c", f"import backend; print(backend.{hook})"]
        environment = os.environ | {"PYTHONPATH": "build_tool"} | settings
        return subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )

    def build(self, hook="build_wheel", **settings):
        """Return the wheel's name, the folder that it unpacks to, and its lines about Numba."""
        done = self.call(f"{hook}('dist')", **settings)
        assert done.returncode == 0, done.stderr
        name = done.stdout.strip()
        with zipfile.ZipFile(self.folder / "dist" / name) as wheel:
            wheel.extractall(site := self.folder / "site")
        metadata = (site / "tallygram-1.0.dist-info" / "METADATA").read_text("utf-8")
        return name, site, re.findall(r"Requires-Dist: (numba.*)", metadata)

    def refusal(self):
        done = self.call("build_wheel('dist')")
        assert (done.returncode, list(self.folder.glob("dist/*"))) == (1, [])
        return done.stderr


@pytest.fixture
def project(tmp_path):
    require(importlib.util.find_spec("hatchling"), "needs hatchling")
    return Project(tmp_path)


@pytest.fixture
def compiled(project):
    pytest.importorskip("numba", reason="needs Numba, to compile a kernel that the test defines")
    if "numba" not in project.call("get_requires_for_build_wheel()").stdout:
        pytest.skip("wheels are not compiled on this platform")
    if "ziglang" in project.call("get_requires_for_build_wheel()").stdout:
        require(importlib.util.find_spec("ziglang"), "needs a linker, or ziglang")
    return project


def test_a_wheel_runs_its_kernels_and_no_others_without_numba(compiled):
    name, site, _ = compiled.build(NUMBA_DISABLE_JIT="1", NUMBA_CPU_NAME="no such processor")
    is_free_threaded = "t" in getattr(sys, "abiflags", "")
    assert ("-cp311-abi3-" in name) != is_free_threaded
    script = (
        "import sys; sys.modules.update(numba=None, llvmlite=None)\n"
        f"from tallygram.example import double; print(double(21))\n{KERNEL}\ndouble(1)"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "42\n"
    assert "__main__.double is not compiled" in done.stderr


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (NESTED, "The kernel tallygram.example.lost is missing"),
        (NO_LAYOUT, "The kernel tallygram.example.lost is missing"),
        ("import an_extra", "No module named 'an_extra'"),
        ("open(__file__, 'a').write('\\n')", "example.py changed while the kernels were compiled"),
    ],
    ids=["nested", "no layout", "needs an extra", "stale"],
)
def test_a_missing_or_stale_kernel_fails_the_build(source, reason, compiled):
    compiled.kernels.write_text(KERNEL + source)
    assert reason in compiled.refusal()


def test_a_platform_that_depends_on_numba_builds_with_nothing_more(project):
    project.depend_on_numba(True)
    project.kernels.write_text("raise ImportError")
    assert project.call("get_requires_for_build_wheel()").stdout == "[]\n"
    name, site, requirements = project.build()
    assert not name.endswith("-any.whl")
    assert not list(site.rglob("kernels.compiled.*"))
    assert all(";" in each for each in requirements)


def test_an_editable_install_compiles_nothing_and_depends_on_numba(project):
    project.depend_on_numba(False)
    assert "numba" not in project.call("get_requires_for_build_editable()").stdout
    _, site, requirements = project.build("build_editable")
    assert not list(site.rglob("kernels.compiled.*"))
    assert sum(";" not in each for each in requirements) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux uses a linker of its own")
def test_a_linker_is_installed_only_where_there_is_none(project, tmp_path):
    project.depend_on_numba(False)
    ask = "get_requires_for_build_wheel()"
    assert "ziglang" in project.call(ask, PATH=str(tmp_path)).stdout
    (tmp_path / "ld").touch(0o755)
    assert "ziglang" not in (needed := project.call(ask, PATH=str(tmp_path)).stdout)
    assert "numba" in needed
