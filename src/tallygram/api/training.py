"""Count a corpus and train a model."""

from collections.abc import Iterable
from typing import Unpack

from tallygram.api.corpus import Corpus, CorpusParts, FixedVocabulary
from tallygram.api.counts import Counts
from tallygram.api.inputs import Text, held_out, reading_from, resources_from
from tallygram.api.model import Model
from tallygram.api.options import CountingOptions, with_options
from tallygram.estimate.additive import Additive
from tallygram.estimate.interpolation import Smoother, estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.estimate.smoothers import smoother_of
from tallygram.jobs.tune.trials import BLEND_ORDER
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.files import PathLike


@with_options
def count(
    corpus: Corpus,
    *,
    order: int | None = None,
    **options: Unpack[CountingOptions],
) -> Counts:
    """Count the n-grams of a corpus. `corpus` and `order` are as for `train`."""
    resources = resources_from(options)
    parts = CorpusParts(corpus, reading_from(options), resources)
    preparation = parts.preparation_from(options)
    return Counts(parts.count(preparation, order, resources, options.get("scheduler")))


@with_options
def train(
    corpus: Corpus,
    *,
    order: int | None = None,
    smoothing: Smoother | str | None = None,
    alpha: float | None = None,
    vocab: PathLike | Iterable[str] | None = None,
    open_vocabulary: bool = False,
    valid: Text | None = None,
    blend: bool = False,
    cache: bool = False,
    **options: Unpack[CountingOptions],
) -> Model:
    """Train a model.

    Args:
        corpus: A path; any iterable of strings, each a sequence; counts; or a list of `Path`
            objects and counts.
        order: Tokens in the longest n-gram. 5, or the order of the counts given.
        smoothing: `tg.KneserNey()`, `tg.WittenBell()`, `tg.Additive(alpha)` or `tg.Uniform()`,
            or its name as on the command line. By default, Kneser-Ney.
        alpha: What additive smoothing adds to each count. Giving it implies that smoothing.
        vocab: Fix the vocabulary to these tokens: a file with one a line, or an iterable.
        open_vocabulary: Keep probability for unknown tokens. Kneser-Ney and Witten-Bell always do.
        valid: Held-out text on which to tune Kneser-Ney.
        blend: Blend it with models of word classes and gapped contexts, weighed on `valid`. For
            characters, the order is then 8 by default.
        cache: Let the blend remember the document so far. A document is one record.
    """
    if smoothing is None:
        smoothing = KneserNey.name if alpha is None else Additive.name
    smoother = smoother_of(smoothing, alpha)
    if valid is not None and not isinstance(smoother, KneserNey):
        raise UsageError(
            f"{OPTION.valid} tunes Kneser-Ney; to choose alpha or a smoother, use tune"
        )
    if cache and not blend:
        raise UsageError(
            f"{OPTION.cache} is a part of a blend; add {OPTION.blend} and {OPTION.valid}"
        )
    if blend and valid is None:
        raise UsageError(
            f"{OPTION.blend} fits its weights to held-out text; name some with {OPTION.valid}, or "
            f"let tune {OPTION.blend} split the corpus"
        )
    reading = reading_from(options)
    resources = resources_from(options)
    parts = CorpusParts(corpus, reading, resources)
    preparation = parts.preparation_from(options)
    listed = FixedVocabulary(vocab, reading.encoding, preparation)
    open_vocabulary = open_vocabulary or listed.has_unknown
    if blend and order is None and not parts.tables:
        order = BLEND_ORDER[preparation.unit]
    table = parts.count(preparation, order, resources, options.get("scheduler"))
    table = listed.apply(table, parts.name, resources, open_vocabulary or smoother.always_open)
    if valid is not None and blend:
        from tallygram.jobs.tune.blend import fit_blend

        return Model(fit_blend(table, held_out(valid, reading), resources, cache=cache))
    if valid is not None:
        from tallygram.jobs.tune.kneser_ney import fit_kneser_ney

        smoother = fit_kneser_ney(table, held_out(valid, reading), resources)
    # The caller may still hold counts that were given, and a fitted smoother reads every level.
    overwrite = not parts.tables and getattr(smoother, "fit", None) is None
    return Model(estimate(table, smoother, resources, is_open=open_vocabulary, overwrite=overwrite))
