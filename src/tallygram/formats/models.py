"""Read or write a model in the format that its file name asks for."""

from tallygram.backoff.model import BackoffModel
from tallygram.formats import native
from tallygram.runtime.files import PathLike
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation


def read_model(path: PathLike, preparation: Preparation, resources: Resources) -> BackoffModel:
    """Read a model. `preparation` is for a format that does not store its own."""
    return native.read_model(path)


def write_model(model: BackoffModel, path: PathLike, resources: Resources) -> None:
    """Replace `path` with the model."""
    native.write_model(model, path)
