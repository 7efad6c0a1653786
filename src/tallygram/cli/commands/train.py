"""`tallygram train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import saved


def run(
    corpus: options.Corpora,
    *,
    output: options.ModelOutput,
    order: options.Order = None,
    smoothing: Annotated[
        str | None,
        Option(metavar="NAME", help="kneser-ney, witten-bell, additive or uniform."),
    ] = None,
    alpha: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Use additive smoothing, adding X to each count.",
        ),
    ] = None,
    vocab: options.Vocab = None,
    open_vocabulary: options.OpenVocabulary = False,
    valid: Annotated[
        Path | None, Option(metavar="FILE", help="Tune Kneser-Ney on this held-out text.")
    ] = None,
    preparing: options.Preparing,
    reading: options.Reading,
    running: options.Running,
    budget: options.Budget,
) -> None:
    """Count a corpus and save a model."""
    options.check_output(output, [*corpus, vocab, valid, preparing.get("tokenizer")], "model")
    model = tg.train(
        corpus,
        order=order,
        smoothing=smoothing,
        alpha=alpha,
        vocab=vocab,
        open_vocabulary=open_vocabulary,
        valid=valid,
        **preparing,
        **reading,
        **running,
        **options.beside(output, budget),
    )
    model.save(output, threads=running.get("threads"))
    saved(output, model)
