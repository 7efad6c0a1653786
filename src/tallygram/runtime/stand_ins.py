"""Let our module `kenlm` pass for the package, in libraries that check what pip has installed."""

import functools
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

_METADATA = "Metadata-Version: 2.1\nName: kenlm\nVersion: 0.3.0+tallygram\n"


class _StandIn(metadata.Distribution, metadata.DistributionFinder):
    """A package with a name, a version and no files. It is also the finder that lists it."""

    def read_text(self, filename: str) -> str | None:
        return _METADATA if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(path)

    def find_spec(self, *_: Any, **__: Any) -> None:
        """Leave every import to the other finders."""

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        if getattr(context, "name", None) in (None, self.name):
            yield self


@functools.cache
def list_as_installed() -> None:
    """Make `importlib.metadata` list `kenlm`, in this process only."""
    sys.meta_path.append(_StandIn())
