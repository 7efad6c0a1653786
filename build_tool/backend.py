"""The build backend: Hatchling, with a step that puts the compiled kernels into the wheel.

The marker on Numba in pyproject.toml decides where that step is taken. A platform that depends on
Numba gets a wheel with no machine code, and compiles each kernel on first use. So does an editable
install, on any platform.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import Any

from hatchling.build import (  # noqa: F401  These hooks are used as they are.
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_editable,
)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

_HERE = Path(__file__).resolve().parent
_SOURCE = _HERE.parent / "src"
_PROJECT = tomllib.loads((_HERE.parent / "pyproject.toml").read_text("utf-8"))["project"]
_DEPENDENCIES = [Requirement(line) for line in _PROJECT["dependencies"]]
_NUMBA = next(each for each in _DEPENDENCIES if each.name == "numba")
_COMPILER = f"numba{_NUMBA.specifier}"
_COMPILES_AHEAD = _NUMBA.marker is not None and not _NUMBA.marker.evaluate()
_NOT_IMPORTED = {"rich", "scipy"}  # No module of kernels needs these, and they are slow to install.
_LINKERS = ["lld-link"] if sys.platform == "win32" else ["ld", "ld.lld"]  # Zig has the last.
_ZIG = "ziglang>=0.15.1,<0.18"  # It has LLVM's linker, but unpacks to 400 MB.


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    """Ask for what the modules of kernels import, for Numba, and for a linker if there is none."""
    if not _COMPILES_AHEAD:
        return []
    imported = [str(each) for each in _DEPENDENCIES if each.name not in _NOT_IMPORTED]
    return [*imported, _COMPILER, *([] if _system_linker() else [_ZIG])]


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Any = None) -> str:
    """Write the metadata alone, so that pip can choose the dependencies before it compiles."""
    builder = WheelBuilder(str(_HERE.parent))
    folder = Path(metadata_directory, f"{builder.artifact_project_id}.dist-info")
    folder.mkdir(exist_ok=True)
    metadata = builder.config.core_metadata_constructor(builder.metadata)
    (folder / "METADATA").write_text(metadata, "utf-8")
    return folder.name


def _system_linker() -> str | None:
    return next(filter(None, map(shutil.which, _LINKERS)), None)


class CompileKernels(BuildHookInterface):  # type: ignore[misc]
    """Hatchling calls this before and after it writes a wheel."""

    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Compile the library, and say what the wheel holds and where it can be installed."""
        if version == "editable":
            build_data["dependencies"].append(_COMPILER)
            return
        # Even a wheel with no machine code is tied to its platform. Others would not get Numba.
        build_data.update(infer_tag=True, pure_python=False)
        if not _COMPILES_AHEAD:
            return
        if not sysconfig.get_config_var("Py_GIL_DISABLED"):  # Such a Python has no stable ABI.
            platform = sysconfig.get_platform().replace("-", "_")
            build_data["tag"] = f"cp311-abi3-{platform}"
        self._sources = {file: file.read_bytes() for file in _SOURCE.rglob("*.py")}
        self._scratch = tempfile.TemporaryDirectory()
        library = _make_library(Path(self._scratch.name))
        build_data["force_include"][str(library)] = f"tallygram/runtime/{library.name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        """Refuse a wheel whose source is not the source that was compiled."""
        if self._scratch is None:
            return
        self._scratch.cleanup()
        with zipfile.ZipFile(artifact_path) as wheel:
            names = [name for name in wheel.namelist() if name.endswith(".py")]
            stale = [
                name for name in names if wheel.read(name) != self._sources.get(_SOURCE / name)
            ]
        if stale:
            os.remove(artifact_path)
            sys.exit(f"{stale[0]} changed while the kernels were compiled. Build again.")


def _make_library(folder: Path) -> Path:
    """Run make_library.py in an empty folder, where none of the user's settings of Numba apply."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    environment |= {"NUMBA_CPU_NAME": "generic", "NUMBA_DISABLE_INTEL_SVML": "1"}
    paths = [str(_SOURCE), os.environ.get("PYTHONPATH")]  # Ours comes before any other Tallygram.
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    zig = [sys.executable, "-m", "ziglang", _LINKERS[-1]]
    linker = [path] if (path := _system_linker()) else zig
    command = [sys.executable, str(_HERE / "make_library.py"), *linker]
    if subprocess.run(command, cwd=folder, env=environment).returncode:
        sys.exit("The kernels could not be compiled. The reason is above.")
    return next(folder.glob("kernels.compiled.*"))
