"""The jobs, a module for each group. Importing a module registers its jobs."""

from . import (
    accuracy,
    asking,
    binaries,
    blending,
    compact,
    curating,
    exchange,
    explorer,
    files,
    generating,
    preparing,
    sampling,
    scoring,
    training,
)

__all__ = [
    "accuracy",
    "asking",
    "binaries",
    "blending",
    "compact",
    "curating",
    "exchange",
    "explorer",
    "files",
    "generating",
    "preparing",
    "sampling",
    "scoring",
    "training",
]
