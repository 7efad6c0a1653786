"""Write and read the `.tally` file of a compact model."""

import os

import numpy as np

from tallygram.backoff.compact.model import (
    CompactModel,
    PackedHashes,
    deflate,
    deflate_numbers,
    inflate,
    inflate_numbers,
)
from tallygram.backoff.compact.storage import CompactStorage
from tallygram.backoff.model import LanguageModel
from tallygram.backoff.normalising import quantising_errors
from tallygram.formats import container, kinds, native
from tallygram.runtime.arrays import Array, offsets_of
from tallygram.runtime.errors import OPTION, DataError, UsageError, inform
from tallygram.runtime.files import PathLike, require_unchanged
from tallygram.text.hashing import SHORT_BITS


def write_compact(given: LanguageModel, path: PathLike, threads: int) -> None:
    """Make a model compact, unless it is already, and write it. Report the size and the error."""
    from tallygram.backoff.compact.packing import compact

    if kinds.names_arpa(path):
        raise UsageError(
            f"{os.fspath(path)}: ARPA cannot be compact; end the name in .tally, or drop "
            f"{OPTION.compact}"
        )
    if not isinstance(model := given, CompactModel):
        model = compact(given.plain_tables("a compact file"), threads)
    layout, data, values = model.storage
    arrays: dict[str, Array] = {"columns": data, "values": values}
    arrays["vocabulary.text"] = deflate(model.vocabulary.text)
    arrays["vocabulary.lengths"] = deflate_numbers(np.diff(model.vocabulary.offsets))
    header = native.model_header(model)
    header |= {"compact": layout.tolist(), "version": native.COMPACT_VERSION}
    if model.hashes is not None:
        header["hash_bits"], arrays["hash_gaps"] = model.hashes
    require_unchanged(given.stored)
    native.write(path, model.preparation, header, arrays)
    errors, note = quantising_errors(model), "every value is stored exactly"
    if top := errors.get("largest_error"):
        mean = errors.get("mean_error", top)
        note = f"quantising moved its logarithms by {mean:.2g} on average, and by {top:.2g} at most"
    if os.path.isfile(path):  # A pipe has no size.
        size = os.path.getsize(path)
        each = size / sum(model.sizes)
        note = f"the compact file takes {size:,} bytes, {each:.2f} an n-gram; {note}"
    inform(note)


def read_compact(file: native.File) -> CompactModel:
    """Read a compact model, checking all that its kernels rely on."""
    layout = file.header["compact"]
    file.require(isinstance(layout, list) and all(type(number) is int for number in layout))
    storage = CompactStorage(
        np.array(layout, np.int64),
        file.array("columns", np.uint8),
        file.array("values", np.float32),
    )
    file.require_logs([storage.values])
    try:
        text = inflate(file.array("vocabulary.text", np.uint8))
        lengths = inflate_numbers(file.array("vocabulary.lengths", np.uint8))
    except DataError as error:
        raise container.damaged(file.path) from error
    hashes = None
    if (bits := file.header.get("hash_bits")) is not None:
        file.require(type(bits) is int and bits in SHORT_BITS)
        hashes = PackedHashes(bits, file.array("hash_gaps", np.uint8))
    model = CompactModel(
        file.preparation,
        file.vocabulary_of(text, offsets_of(lengths)),
        storage,
        bool(file.header.get("open")),
        file.settings(),
        hashes,
    )
    vars(model)["stored"] = storage.data  # Its vocabulary is a copy.
    file.require(model.is_safe() and model.order == file.order)
    return model
