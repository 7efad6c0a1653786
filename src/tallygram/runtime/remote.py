"""Files at a URL. Only this file imports fsspec, and only when a URL is used."""

import contextlib
import functools
import io
import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tallygram.runtime import errors

HEAD = 512  # So many of a file's first bytes are enough to recognise it.
_PIECE = 1 << 23  # Bytes in one request.
# After a file's path may come a query or, as in zip://a.txt::s3://b/c.zip, the URL of its archive.
_PATH_AND_REST = re.compile(r"(?s)(.*?://.*?)(::.*|\?.*=.*|\Z)")
# Each back end has its own name for a fact that changes with a file. The surest come first.
_STAMPS = "ETag", "etag", "blob_id", "CRC", "mtime", "Last-Modified", "modify", "created", "size"


class Url(str):
    """A URL with some methods of a `Path`. As a string it has no credentials; `address` has them.

    It asks about its file only once, so each job makes its own.
    """

    def __new__(cls, address: str) -> "Url":
        """Make the string that is fit to be shown or stored."""
        return super().__new__(cls, errors.without_secrets(address))

    def __init__(self, address: str) -> None:
        self.address, self.name = address, self.resolve().name
        self.is_web = address.startswith(("http:", "https:"))
        self._path, self._rest = _PATH_AND_REST.split(address, 1)[1:3]

    def __fspath__(self) -> str:
        return self

    def __truediv__(self, name: str | Path) -> "Url":
        return Url(f"{self._path.removesuffix('/')}/{Path(name).as_posix()}{self._rest}")

    def resolve(self) -> Path:
        """Return a path by which to compare URLs. An archive comes before the file in it."""
        return Path("/", *(part for part in reversed(self.split("::")) if "/" in part))

    @contextlib.contextmanager
    def _asking(self, action: str = "read") -> Iterator[tuple[Any, str]]:
        """Give fsspec's file system and path. Any failure but a missing file becomes our error."""
        try:
            from fsspec.core import url_to_fs

            system, path = url_to_fs(self.address)
            if self.is_web:  # By default, aiohttp ends any request after five minutes.
                from aiohttp import ClientTimeout

                system.client_kwargs.setdefault("timeout", ClientTimeout(connect=60, sock_read=60))
            system.invalidate_cache()  # It would otherwise trust a listing for ever.
            yield system, path
        except (errors.TallygramError, MemoryError):
            raise
        except ImportError as error:  # fsspec names a back end's package.
            if (error.name or "").startswith("fsspec"):
                raise errors.MissingExtraError.of(f"{self}: fsspec", "remote") from None
            raise errors.MissingExtraError(f"{self} needs another package: {error}") from None
        except Exception as error:  # Each back end has its own classes.
            # On the web, fsspec calls a file missing whatever went wrong.
            cause = (self.is_web and error.__cause__) or error
            is_missing = isinstance(cause, FileNotFoundError) or getattr(cause, "status", 0) == 404
            if is_missing and action == "read":
                raise FileNotFoundError(2, "no such file", self) from None
            # A back end may quote any part of the address, and so any part of a password.
            reason = type(cause).__name__ + f": {cause}" * (self == self.address)
            raise (errors.DataError if action == "read" else errors.StorageError)(
                f"{self}: cannot be {action} ({reason}); check the URL, credentials and connection"
            ) from None

    @functools.cached_property
    def info(self) -> dict[str, Any]:
        """What fsspec says of the file, if it exists. Its `isfile` would take a failure for no."""
        with contextlib.suppress(FileNotFoundError), self._asking() as (system, path):
            info: dict[str, Any] = system.info(path)
            is_index = info.get("mimetype") == "text/html" and info["url"].endswith("/")
            return {**info, "type": "directory"} if is_index else info
        return {"type": None, "size": 0}

    def stat(self) -> Any:
        """Return the file's size, and in place of its date a number that changes with it."""
        stamp = next(str(self.info[name]).encode() for name in _STAMPS if name in self.info)
        return SimpleNamespace(st_size=self.info["size"] or 0, st_mtime_ns=int.from_bytes(stamp))

    @functools.cached_property
    def head(self) -> bytes:
        """The first bytes, if this is a file."""
        with self.open("rb", 0) if self.info["type"] == "file" else io.BytesIO() as file:
            return file.read(HEAD)

    @contextlib.contextmanager
    def open(self, mode: str, buffering: int = _PIECE) -> Iterator[io.BufferedReader]:
        """Open the file for reading. On the web, it seeks only with a small `buffering`, not 0."""
        is_stream = self.is_web and buffering in (0, _PIECE)  # Not every server gives ranges.
        with self._asking() as (system, path):
            raw = system.open(path, mode, block_size=0 if is_stream else buffering or 2 * HEAD)
            # memory:// gives every reader the same object.
            raw = io.BytesIO(raw.getvalue()) if isinstance(raw, io.BytesIO) else raw

            def checked(buffer: Any, readinto: Any = raw.readinto) -> int:
                if not (size := readinto(buffer[:_PIECE])) and raw.tell() < self.stat().st_size:
                    raise EOFError(f"it ended after {raw.tell():,} bytes")
                return int(size)

            raw.readinto = checked  # type: ignore[method-assign]
            with io.BufferedReader(raw, 2 * HEAD) as file:
                yield file

    def walk(self) -> Iterator[tuple["Url", list[str], list[str]]]:
        """Do as `os.walk` does. fsspec's `walk`, `find` and `glob` skip what they fail to list."""
        folders, files = list[str](), list[str]()
        with contextlib.suppress(FileNotFoundError), self._asking() as (system, path):
            for entry in system.ls(path, detail=True):
                name = entry["name"].removeprefix(path.rstrip("/")).strip("/")
                if name and "/" not in name and not (self.is_web and name[0] in "?#"):
                    (folders if entry["type"] == "directory" else files).append(name)
        yield self, folders, files
        for name in folders:
            yield from (self / name).walk()

    def glob(self, pattern: str) -> Iterator["Url"]:
        """Yield what matches a pattern inside this folder, unless it is hidden."""
        for parent, folders, files in self.walk():
            from fsspec.utils import glob_translate

            inside, is_deep = parent.resolve().relative_to(self.resolve()), "**" in pattern
            for name in files if is_deep else files + folders:
                if name[0] != "." and re.match(glob_translate(pattern), (inside / name).as_posix()):
                    yield parent / name
            goes_on = is_deep or len(inside.parts) < pattern.count("/")
            folders[:] = [name for name in folders if goes_on and name[0] != "."]

    def matches(self) -> list["Url"]:
        """Return what this URL's own wildcards match, if it has any. A password has none."""
        wild = re.search(r"(?<=/)[^/@]*[*?][^@]*$", self._path)
        folder = wild and Url(self._path[: wild.start()] + self._rest)
        return list(folder.glob(wild[0].replace("[", "[[]"))) if wild and folder else []

    def upload(self, file: Path) -> None:
        """Copy a file here from a temporary folder. It gets this name only once it is whole."""
        with self._asking("written") as (system, path):
            if {"s3", "gs", "abfs", "hf"} & {system.protocol, *system.protocol}:
                # These hide an unfinished upload, and rename by copying. s3fs would hold 500 MB.
                parts = {"chunksize": _PIECE + file.stat().st_size // 9999}  # S3 allows 10,000.
                system.put_file(str(file), path, **(parts if "s3" in system.protocol else {}))
            else:
                folder, slash, _ = path.rpartition("/")
                system.makedirs(folder or slash, exist_ok=True)
                system.put_file(str(file), hidden := f"{folder}{slash}.{file.parent.name}")
                system.mv(hidden, path)
        vars(self).pop("info", None)
