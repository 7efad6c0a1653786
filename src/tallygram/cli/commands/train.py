"""`tallygram train`."""

from pathlib import Path
from typing import Annotated

import tallygram as tg
from tallygram.api.options import CountingOptions
from tallygram.cli import options
from tallygram.cli.output import check_output, saved
from tallygram.cli.parameters import Option


def run(
    corpus: options.Corpora,
    *,
    output: options.ModelOutput,
    order: options.Order = None,
    smoothing: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="kneser-ney, witten-bell, additive or uniform.  [default: kneser-ney]",
        ),
    ] = None,
    alpha: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Use additive smoothing, adding X to each count.  [default: 1, for additive]",
        ),
    ] = None,
    vocab: options.Vocab = None,
    open_vocabulary: options.OpenVocabulary = False,
    valid: Annotated[
        Path | None, Option(metavar="FILE", help="Tune Kneser-Ney on this held-out text.")
    ] = None,
    blend: Annotated[
        bool,
        Option(
            "--blend",
            help="Blend several count models, weighed on --valid: more accurate, but larger.",
        ),
    ] = False,
    cache: Annotated[
        bool, Option("--cache", help="Let the blend remember the document so far.")
    ] = False,
    counting: CountingOptions,
) -> None:
    """Count a corpus and save a model."""
    check_output(output, [*corpus, vocab, valid, counting.get("tokenizer")], "model")
    model = tg.train(
        corpus,
        order=order,
        smoothing=smoothing,
        alpha=alpha,
        vocab=vocab,
        open_vocabulary=open_vocabulary,
        valid=valid,
        blend=blend,
        cache=cache,
        **options.scratch_beside(output, counting),
    )
    model.save(output, threads=counting.get("threads"))
    saved(output, model)
