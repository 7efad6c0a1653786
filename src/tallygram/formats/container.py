"""Named arrays and one JSON header in a safetensors file, with a checksum."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from tallygram.runtime.arrays import Array, spans
from tallygram.runtime.errors import DataError
from tallygram.runtime.files import FileVersion, MappedFile, PathLike, located, require_unchanged
from tallygram.runtime.outputs import replacing
from tallygram.runtime.resources import thread_count
from tallygram.runtime.threads import each
from tallygram.text.spans import Allocate

_Result = TypeVar("_Result")

VERSION = 6
"""The highest that we read. A file has the lowest version that can hold what it stores."""
MAPPED_FROM = 1 << 28
"""Bytes. A smaller file is copied into memory, where overwriting the file cannot harm it."""
_SHARED_FROM = 1 << 24  # Bytes. Fewer are not worth a second thread.
_MALFORMED = ValueError, LookupError, OverflowError, TypeError, RecursionError
_KEY = "tallygram"
_DTYPES = {"U8": np.uint8, "I32": np.int32, "I64": np.int64, "F32": np.float32}


def write(path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Replace `path`. The same header and arrays always give the same bytes."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    header = {"version": 1, **header}
    # One key, because safetensors writes several in random order.
    metadata = {_KEY: _json({**header, "checksum": _checksum(header, arrays)})}
    with replacing(path) as temporary:
        try:
            safetensors.numpy.save_file(arrays, temporary, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error
        require_unchanged(*arrays.values())


def read(path: PathLike, empty: Allocate = np.empty) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and read-only views of the arrays, having verified every byte of them."""
    try:
        # Windows cannot replace a file that is mapped, so none is there.
        contents = contents_of(path := located(path), empty, may_map=os.name != "nt")
        if isinstance(path, Path):  # The library checks the layout, but only of a local file.
            safetensors.safe_open(path, "numpy")
        base = 8 + int.from_bytes(contents[:8], "little")
        layout = json.loads(bytes(contents[8:base]))
        header = json.loads(layout.pop("__metadata__")[_KEY], parse_int=_integer)
        if header["version"] > VERSION:
            raise DataError(
                f"{os.fspath(path)} has format version {header['version']}, and this release "
                f"reads up to {VERSION}; upgrade Tallygram"
            )
        arrays = _views(contents[base:], layout)
        intact = header.pop("checksum") == _checksum(header, arrays)
    except DataError:
        raise
    except (safetensors.SafetensorError, *_MALFORMED) as error:
        raise damaged(path) from error
    if not intact:
        raise damaged(path)
    return header, arrays


def damaged(path: PathLike) -> DataError:
    """Say that a file cannot be trusted."""
    return DataError(f"{os.fspath(path)} is cut short or damaged; copy it again or make it again")


def contents_of(path: PathLike, empty: Allocate, *, may_map: bool = True) -> memoryview:
    """Return a file's bytes: mapped if it is large, and otherwise copied to an `empty` array."""
    version = FileVersion.of(at := located(path))
    if may_map and isinstance(at, Path) and version.size >= MAPPED_FROM:
        return memoryview(MappedFile.open(at))
    copy = empty(version.size, np.uint8).data  # Arrays are in huge pages, which fill faster.

    def fill(part: slice) -> None:
        with at.open("rb") as file:
            if part.start:
                file.seek(part.start)
            if file.readinto(copy[part]) < part.stop - part.start:
                raise damaged(path)

    step = _SHARED_FROM if isinstance(at, Path) else version.size + 1  # The web may not seek.
    each(fill, spans(version.size, step), thread_count(None))
    if isinstance(at, Path) and not version.is_unchanged():
        raise DataError(f"{os.fspath(path)} changed while it was being read; try again")
    return copy.toreadonly()


def _views(data: memoryview, layout: Mapping[str, Any]) -> dict[str, Array]:
    """Find the arrays in place. The library would copy each."""
    views = {
        name: np.frombuffer(data, _DTYPES[at["dtype"]], at["shape"][0], at["data_offsets"][0])
        for name, at in layout.items()
    }
    if not all(view.flags.aligned for view in views.values()):
        raise ValueError("an array is not aligned")
    return views


def _integer(digits: str) -> int:
    """Refuse an integer over 64 bits, which `--json` could not show."""
    return int(np.int64(digits))


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def each_array(work: Callable[[Array], _Result], arrays: Sequence[Array]) -> list[_Result]:
    """Return `work` of each array, using threads if they are large."""
    is_large = sum(array.nbytes for array in arrays) > _SHARED_FROM
    return each(work, arrays, thread_count(None) if is_large else 1)


def _checksum(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    names = sorted(arrays, key=lambda name: -arrays[name].nbytes)  # Threads share this order well.
    digests = each_array(lambda a: xxhash.xxh3_64_hexdigest(a.data), [arrays[n] for n in names])
    types = [arrays[name].dtype.name for name in names]
    described = sorted(zip(names, types, digests, strict=True))
    return xxhash.xxh3_64_hexdigest(_json([header, described]).encode())
