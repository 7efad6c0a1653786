"""Compile every kernel ahead of its first use."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from tallygram.runtime import kernels, progress
from tallygram.runtime.errors import UsageError
from tallygram.runtime.jit import cache


def compile_all() -> tuple[int, Path]:
    """Fill the cache of machine code. Return how many kernels that takes, and its folder."""
    if (folder := cache.writable_folder()) is None:
        raise UsageError("set NUMBA_CACHE_DIR to a folder that can be written, to keep the code")
    members = [member for module in _engine_modules() for member in vars(module).values()]
    tuples = [each for each in members if isinstance(each, type) and issubclass(each, tuple)]
    variants = list(kernels.variants(list(dict.fromkeys(tuples))))
    with cache.filling(), progress.task("Compiling", len(variants)) as advance:
        for variant in variants:
            kernels.compile_for(*variant)
            advance(1)
    return len(variants), folder


def _engine_modules() -> Iterator[ModuleType]:
    package = Path(__file__).parents[1]
    for file in sorted(package.glob("*/**/*.py")):
        parts = file.relative_to(package.parent).with_suffix("").parts
        if parts[1] not in ("cli", "plots", "web"):
            with contextlib.suppress(ImportError):  # It serves an extra that is not installed.
                yield importlib.import_module(".".join(parts).removesuffix(".__init__"))
