"""Open the models of a command that takes several."""

from collections.abc import Sequence
from pathlib import Path

import tallygram as tg
from tallygram.api.options import LoadingOptions


def load_all(paths: Sequence[Path], loading: LoadingOptions) -> "list[tg.Model]":
    """Open models. The options for preparing text are for the files that do not store their own.

    If every file does, the options must agree with them, as for a single model.
    """
    from tallygram.api.files import stores_preparation

    stores = [stores_preparation(path) for path in paths]
    return [
        tg.load(path) if has_its_own and not all(stores) else tg.load(path, **loading)
        for path, has_its_own in zip(paths, stores, strict=True)
    ]
