"""Read a model in the format that its first bytes show; write it in the one that its name says."""

from collections.abc import Container

from tallygram.backoff.model import BackoffModel, LanguageModel, StorageModel
from tallygram.formats import kinds, native
from tallygram.formats.kinds import is_container
from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import STANDARD_INPUT, PathLike, check_path, require_unchanged
from tallygram.runtime.resources import Resources
from tallygram.text.preparation import Preparation

STATED = "unit", "normalise"
"""The options for which a reader heeds whether they were given."""


def read_model(
    path: PathLike, preparation: Preparation, resources: Resources, given: Container[str] = STATED
) -> LanguageModel:
    """Read a model. `preparation` is for a format that does not store its own.

    `given` names those of its options that are no mere defaults. Without `unit`, a doubtful unit
    gets a warning. Without `normalise`, the file decides whether text is normalised.
    """
    check_path(path)
    if str(path) == STANDARD_INPUT:
        raise UsageError("a model cannot be read from -, which is kept for text; name a file")
    if is_container(path):
        file = native.File(path, "model")
        if file.header.get("compact"):
            from tallygram.formats.compact import read_compact

            return read_compact(file)
        if "blend" in file.header:
            from tallygram.formats.blend import read_blend

            return read_blend(file)
        return native.read_plain(file)
    if kinds.is_kenlm_binary(path):
        from tallygram.formats.kenlm.file import BinaryFile
        from tallygram.formats.kenlm.model import KenlmModel

        if "normalise" not in given:  # KenLM takes text as it is.
            preparation = preparation.with_options({"normalise": "none"})
        binary = KenlmModel(BinaryFile.open(path, resources), preparation)
        binary.preparation = preparation.suited_to(binary.vocabulary)
        return binary
    # ARPA comes last, since any prose may come before its header.
    from tallygram.formats.arpa.reading import read_arpa

    return read_arpa(path, preparation, resources, given)


def write_model(
    model: LanguageModel, path: PathLike, resources: Resources, *, compact: bool = False
) -> None:
    """Write the model to `path`, where it may replace only another model."""
    kinds.check_target(path, "model")
    require_unchanged(model.stored)
    if compact:
        from tallygram.formats.compact import write_compact

        write_compact(model, path, resources.threads)
    elif kinds.names_arpa(path):
        from tallygram.formats.arpa.writing import write_arpa

        write_arpa(_unpacked(model, "saving as ARPA"), path, resources)
    elif isinstance(model, StorageModel):
        native.write_model(_unpacked(model, "saving"), path, {}, {})
    else:
        from tallygram.blend.model import Blend
        from tallygram.formats.blend import write_blend

        assert isinstance(model, Blend)
        write_blend(model, path)


def _unpacked(model: LanguageModel, purpose: str) -> BackoffModel:
    tables = model.plain_tables(purpose)
    require_unchanged(model.stored)
    return tables
