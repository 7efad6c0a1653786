"""Find every kernel, to compile them all for a wheel or for the cache."""

import importlib
import re
from pathlib import Path

from tallygram.runtime import kernels, library, progress
from tallygram.runtime.errors import UsageError
from tallygram.runtime.jit import cache

_PACKAGE = Path(__file__).parents[1]


def compile_all() -> tuple[int, Path]:
    """Compile the kernels that are not compiled yet. Return how many there are, and their place."""
    if (place := library.FILE if library.FILE.exists() else cache.writable_folder()) is None:
        raise UsageError("set NUMBA_CACHE_DIR to a folder that can be written, to keep the code")
    variants = all_variants()
    with cache.filling(), progress.task("Compiling", len(variants)) as advance:
        for variant in variants:
            kernels.compile_for(*variant)
            advance(1)
    return len(variants), place


def all_variants() -> list[kernels.Variant]:
    """Return each kernel. One that takes a protocol comes once for each class that follows it."""
    _import_files_with(r"runtime(\.| import .*)kernels")
    variants: list[kernels.Variant] = []
    for function in kernels.KERNELS:
        if (protocol := kernels.protocol_of(function)) is None:
            variants.append((function, None))
            continue
        methods = kernels.methods_of(protocol).keys()
        members = _import_files_with(*(rf"def {name}\(" for name in methods))
        tuples = [each for each in members if isinstance(each, type) and issubclass(each, tuple)]
        variants += [(function, each) for each in tuples if methods <= vars(each).keys()]
    return list(dict.fromkeys(variants))


def _import_files_with(*patterns: str) -> list[object]:
    """Import the modules whose source has all of some patterns, and return what they hold."""
    members: list[object] = []
    for file in sorted(_PACKAGE.rglob("*.py")):
        source = file.read_text("utf-8")
        if all(re.search(pattern, source) for pattern in patterns):
            name = ".".join(file.relative_to(_PACKAGE.parent).with_suffix("").parts)
            members += vars(importlib.import_module(name.removesuffix(".__init__"))).values()
    return members
