"""Count a corpus and train a model."""

from collections.abc import Iterable
from typing import Any

from tallygram.api.corpus import Corpus, Listed, Parts
from tallygram.api.counts import Counts
from tallygram.api.inputs import Field, Text, held_out
from tallygram.api.model import Model
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.estimate.smoothers import smoother_of
from tallygram.records.sources import Reading
from tallygram.runtime.errors import UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.resources import Resources


def count(
    corpus: Corpus,
    *,
    order: int | None = None,
    unit: str | None = None,
    lowercase: bool | None = None,
    tokenizer: PathLike | None = None,
    encoding: str = "utf-8",
    field: Field = None,
    weight_field: Field = None,
    format: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    scheduler: Any = None,
) -> Counts:
    """Count the n-grams of a corpus. The options are those of `train`."""
    parts = Parts(corpus, Reading(encoding, field, weight_field, format))
    preparation = parts.preparation(unit, lowercase, tokenizer)
    return Counts(parts.count(preparation, order, Resources(threads, memory, scratch), scheduler))


def train(
    corpus: Corpus,
    *,
    order: int | None = None,
    smoothing: Smoother | str = "kneser-ney",
    alpha: float | None = None,
    vocab: PathLike | Iterable[str] | None = None,
    open_vocabulary: bool = False,
    valid: Text | None = None,
    unit: str | None = None,
    lowercase: bool | None = None,
    tokenizer: PathLike | None = None,
    encoding: str = "utf-8",
    field: Field = None,
    weight_field: Field = None,
    format: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    scratch: PathLike | None = None,
    scheduler: Any = None,
) -> Model:
    """Train a model.

    Args:
        corpus: A path; any iterable of strings, each a sequence; counts; or a list of `Path`
            objects and counts.
        order: Tokens in the longest n-gram. 5, or the order of the counts given.
        smoothing: `tg.KneserNey()`, `tg.WittenBell()`, `tg.Additive(alpha)` or `tg.Uniform()`,
            or its name as on the command line.
        alpha: For `smoothing="additive"`.
        vocab: The tokens to know: a file with one a line, or an iterable.
        open_vocabulary: Keep probability for unknown tokens. Kneser-Ney and Witten-Bell always do.
        valid: Held-out text on which to tune Kneser-Ney.
        unit: `char` (the default) or `word`.
        lowercase: Lower-case this and all later text.
        tokenizer: A Hugging Face `tokenizer.json`, to count its subwords.
        encoding: Of the files.
        field: The text's name or column number, in CSV, TSV, JSON and JSON Lines.
        weight_field: The field that says how many times each record counts.
        format: `text`, `csv`, `tsv`, `tabs`, `json` or `jsonl`, where the file's name does not say.
        threads: By default, the cores available.
        memory: A budget such as `"1G"`. By default, what the machine or container allows.
        scratch: The folder for what does not fit. By default, the system's temporary one.
        scheduler: A Dask `Client`, or a scheduler's address, to count on a cluster.
    """
    smoother = smoother_of(smoothing, alpha)
    if valid is not None and not isinstance(smoother, KneserNey):
        raise UsageError("--valid tunes Kneser-Ney; to choose alpha or a smoother, use tune")
    reading = Reading(encoding, field, weight_field, format)
    resources = Resources(threads, memory, scratch)
    parts = Parts(corpus, reading)
    preparation = parts.preparation(unit, lowercase, tokenizer)
    listed = Listed(vocab, encoding, preparation)
    open_vocabulary = open_vocabulary or listed.has_unknown
    table = parts.count(preparation, order, resources, scheduler)
    table = listed.apply(table, parts.name, resources, open_vocabulary or smoother.always_open)
    if valid is not None:
        from tallygram.jobs.tune.kneser_ney import fit_kneser_ney

        smoother = fit_kneser_ney(table, held_out(valid, reading), resources)
    return Model(estimate(table, smoother, resources, is_open=open_vocabulary))
