"""Compile every kernel for each level of processor, and link them into one library.

    PYTHONPATH=src python make_library.py LINKER...

It writes to the working folder. `tallygram/runtime/library.py` loads the result.
"""

import ast
import ctypes
import functools
import gc
import re
import struct
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

from tallygram.api.compiling import all_variants
from tallygram.runtime import kernels, library, resources
from tallygram.runtime.jit import compiler

SOURCE = Path(__file__).resolve().parents[1] / "src"
LEVELS = ("x86-64", "x86-64-v3")  # LLVM's names for any x86-64 processor, and for one with AVX2.
# What x86-64-v3 requires: an instruction, its input, the register of its answer, and the bits that
# must be set there. Each check is valid only on a processor that has passed those before it.
AVX2_CHECKS = (
    # SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, XSAVE, OSXSAVE, AVX and F16C.
    ("cpuid", 1, "c", (0, 9, 12, 13, 19, 20, 22, 23, 26, 27, 28, 29)),
    ("xgetbv", 0, "a", (1, 2)),  # The system saves the vector registers.
    ("cpuid", 7, "b", (3, 5, 8)),  # BMI1, AVX2 and BMI2.
    ("cpuid", 0x80000001, "c", (0, 5)),  # LAHF and LZCNT.
)
WORKER_MEMORY = 400 << 20

variants = functools.cache(all_variants)


def main(linker: list[str]) -> None:
    """Write the library, or exit with the reason."""
    check_none_is_missing()
    Path("best_level.o").write_bytes(machine_for(LEVELS[0]).emit_object(level_chooser()))
    # Kernels of one layout, or else of one folder, call the same functions. A process that has
    # them all translates those once. The layouts take longest, so they go first.
    groups: dict[object, list[int]] = {}
    for index, (function, first_class) in enumerate(variants()):
        groups.setdefault(first_class or function.__module__.split(".")[1], []).append(index)
    tasks = [groups[key] for key in sorted(groups, key=lambda key: isinstance(key, str))]
    workers = max(
        1, min(resources.cores(), len(tasks), resources.available_memory() // WORKER_MEMORY)
    )
    with ProcessPoolExecutor(workers) as pool:
        list(pool.map(compile_variants, tasks))
    objects = sorted(file.name for file in Path().glob("*.o"))
    (link_for_windows if sys.platform == "win32" else link_for_linux)(linker, objects)
    check_library()


def check_none_is_missing() -> None:
    """Compare the kernels that importing found with those that are written in the source."""
    found = {library.name_of(function) for function, _ in variants()}
    for file in SOURCE.rglob("*.py"):
        module = ".".join(file.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(file.read_bytes())):
            marks = [ast.unparse(mark) for mark in getattr(node, "decorator_list", [])]
            is_kernel = any(mark.split(".")[-1] == "kernel" for mark in marks)
            if is_kernel and (name := f"{module}.{node.name}") not in found:  # type: ignore[attr-defined]
                sys.exit(
                    f"The kernel {name} is missing. It must be at the top level of its module "
                    "and, if it takes a protocol, some NamedTuple must have all of the methods."
                )


def compile_variants(indexes: list[int]) -> None:
    """Write an object file for each level of some kernels. Numba translates each only once."""
    gc.set_threshold(200_000)  # Numba makes many objects, and little garbage.
    for index in indexes:
        name = library.name_of(*variants()[index])
        module = kernels.llvm_module(*variants()[index], name)
        entry_point = module.get_function(name)
        entry_point.storage_class = "dllexport"
        for level in LEVELS:
            entry_point.name = f"{level}.{name}"
            Path(f"{index}-{level}.o").write_bytes(compiler.object_of(module, machine_for(level)))


def level_chooser() -> Any:
    """Return an LLVM module with `best_level()`, which names the last level that can run here."""
    module, word = ir.Module(), ir.IntType(32)
    function = ir.Function(module, ir.FunctionType(ir.PointerType(), []), "best_level")
    builder = ir.IRBuilder(function.append_basic_block())
    lowest, highest = (cgutils.global_constant(module, level, c_string(level)) for level in LEVELS)
    for instruction, leaf, register, bits in AVX2_CHECKS:
        shape = ir.FunctionType(ir.LiteralStructType([word] * 4), [word, word])
        registers = "={ax},={bx},={cx},={dx},{ax},{cx}"
        answer = builder.asm(shape, instruction, registers, [word(leaf), word(0)], True)
        mask = word(sum(1 << bit for bit in bits))
        present = builder.and_(builder.extract_value(answer, "abcd".index(register)), mask)
        with builder.if_then(builder.icmp_unsigned("!=", present, mask)):
            builder.ret(lowest)
    builder.ret(highest)
    if sys.platform == "win32":  # Code that uses floats refers to this, which C's start-up defines.
        ir.GlobalVariable(module, word, "_fltused").initializer = word(0)
    parsed = binding.parse_assembly(str(module))
    parsed.get_function(function.name).storage_class = "dllexport"
    return parsed


def c_string(text: str) -> Any:
    """Return LLVM's constant for some text and the zero that ends it."""
    return cgutils.make_bytearray(text.encode() + b"\0")


@functools.cache
def machine_for(level: str) -> Any:
    """Return LLVM's writer of position-independent code for a level of processor."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    # Kernels avoid branches on purpose. Putting them back slows a compact model's scoring by 7%.
    binding.set_option("", "-x86-cmov-converter=false")
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(level, opt=3, reloc="pic", codemodel="default")


def link_for_linux(linker: list[str], objects: list[str]) -> None:
    """Link with the C libraries that this process has, which need no development package."""
    mapped = Path("/proc/self/maps").read_text("utf-8")
    c_libraries = set(re.findall(r"/\S*/lib[cm](?:\.so\.6|-[\d.]+\.so)$", mapped, re.MULTILINE))
    options = ["-shared", "--strip-all", "-z", "noexecstack", "-z", "text", "-z", "relro"]
    command = [*linker, *options, "-o", library.FILE.name, *objects, *sorted(c_libraries)]
    subprocess.run(command, check=True)


def link_for_windows(linker: list[str], objects: list[str]) -> None:
    """Link with no Windows SDK, by making an import library for each DLL that the objects call."""
    is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
    python = f"python3{sys.version_info.minor}t" if is_free_threaded else "python3"
    wanted = {name for file in objects for name in undefined_in(Path(file).read_bytes())}
    command = [*linker, "/machine:x64"]
    for dll in (dlls := [python, "ucrtbase", "ntdll"]):
        loaded = ctypes.CDLL(f"{dll}.dll")
        offered = sorted(name for name in wanted - {"_fltused"} if hasattr(loaded, name))
        wanted -= set(offered)
        Path(f"{dll}.def").write_text("\n".join([f"LIBRARY {dll}.dll", "EXPORTS", *offered]))
        subprocess.run([*command, f"/def:{dll}.def", f"/out:{dll}.lib"], check=True)
    options = ["/dll", "/noentry", "/nodefaultlib", "/noimplib", f"/out:{library.FILE.name}"]
    subprocess.run([*command, *options, *objects, *(f"{dll}.lib" for dll in dlls)], check=True)


def undefined_in(coff: bytes) -> Iterator[str]:
    """Yield the symbols that a Windows object file uses and does not define."""
    start, count = struct.unpack_from("<II", coff, 8)
    end = start + 18 * count
    for name, section, storage_class in struct.iter_unpack("<8s4xh2xBx", coff[start:end]):
        if (section, storage_class) == (0, 2):  # It is in no section, and is external.
            if name.startswith(bytes(4)):  # A long name is given by its place after the table.
                name = coff[end + int.from_bytes(name[4:], "little") :]
            yield name.partition(b"\0")[0].decode()


def check_library() -> None:
    """Find each kernel in the library. Loading it fails if a function that it calls is absent."""
    loaded = ctypes.CDLL(str(Path(library.FILE.name).resolve()))
    for level in LEVELS:
        for variant in variants():
            getattr(loaded, f"{level}.{library.name_of(*variant)}")


if __name__ == "__main__":
    main(sys.argv[1:])
