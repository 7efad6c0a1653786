"""Read or write a model in the format that its file name asks for."""

from tallygram.backoff.model import BackoffModel
from tallygram.formats import native
from tallygram.runtime.files import ARPA_EXTENSIONS, PathLike, extension
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation


def is_arpa(path: PathLike) -> bool:
    """Tell whether a name ends in `.arpa` or `.lm`, compressed or not."""
    return extension(path) in ARPA_EXTENSIONS


def read_model(path: PathLike, preparation: Preparation, resources: Resources) -> BackoffModel:
    """Read a model. `preparation` is for a format that does not store its own."""
    if is_arpa(path):
        from tallygram.formats.arpa.reading import read_arpa

        return read_arpa(path, preparation, resources)
    return native.read_model(path)


def write_model(model: BackoffModel, path: PathLike, resources: Resources) -> None:
    """Replace `path` with the model."""
    if is_arpa(path):
        from tallygram.formats.arpa.writing import write_arpa

        write_arpa(model, path, resources)
    else:
        native.write_model(model, path)
