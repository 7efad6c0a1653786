"""The commands that make a model: `train`, `tune` and `count`."""

from pathlib import Path
from typing import Annotated

import tallygram as tg
from tallygram.api.options import CountingOptions, Help
from tallygram.cli import options
from tallygram.cli.output import check_output, print_json, saved
from tallygram.runtime.layout import table


def run_train(
    corpus: options.Corpora,
    *,
    output: options.ModelOutput,
    order: options.Order = None,
    smoothing: Annotated[
        str | None,
        Help("kneser-ney, witten-bell, additive or uniform.  [default: kneser-ney]", "NAME"),
    ] = None,
    alpha: Annotated[
        float | None,
        Help("Use additive smoothing, adding X to each count.  [default: 1, for additive]", "X"),
    ] = None,
    vocab: options.Vocab = None,
    open_vocabulary: options.OpenVocabulary = False,
    valid: Annotated[Path | None, Help("Tune Kneser-Ney on this held-out text.", "FILE")] = None,
    blend: Annotated[
        bool, Help("Blend several count models, weighed on --valid: more accurate, but larger.")
    ] = False,
    cache: Annotated[bool, Help("Let the blend remember the document so far.")] = False,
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


def run_tune(
    corpus: options.Corpora,
    *,
    output: options.ModelOutput,
    valid: Annotated[
        Path | None, Help("Held-out text on which to choose.  [default: a tenth of CORPUS]", "FILE")
    ] = None,
    test: Annotated[
        Path | None,
        Help("Text to score after choosing.  [default: a tenth, if no --valid]", "FILE"),
    ] = None,
    seed: options.Seed = 0,
    order: Annotated[
        str | None, Help("Orders to try.  [default: up to 10; for words, up to 5]", "N,N")
    ] = None,
    smoothing: Annotated[
        str | None, Help("Any of kneser-ney, witten-bell, additive and uniform.", "A,B")
    ] = None,
    alpha: Annotated[
        str | None, Help("Values to try for additive smoothing.  [default: 0.001 to 10]", "X,X")
    ] = None,
    blend: Annotated[bool, Help("Also try a blend of several count models.")] = False,
    refit: Annotated[bool, Help("Then train the chosen settings on all the text.")] = False,
    vocab: options.Vocab = None,
    open_vocabulary: options.OpenVocabulary = False,
    json: options.Json = False,
    counting: CountingOptions,
) -> None:
    """Try several orders and smoothers, and save the best model."""
    check_output(output, [*corpus, vocab, valid, test, counting.get("tokenizer")], "model")
    result = tg.tune(
        corpus,
        valid=valid,
        test=test,
        seed=seed,
        order=options.listed("--order", order, int, "2,3,4"),
        smoothing=options.listed("--smoothing", smoothing, str.strip, "kneser-ney,additive"),
        alpha=options.listed("--alpha", alpha, float, "0.1,0.3,1"),
        blend=blend,
        refit=refit,
        vocab=vocab,
        open_vocabulary=open_vocabulary,
        **options.scratch_beside(output, counting),
    )
    result.model.save(output, threads=counting.get("threads"))
    if json:
        print_json({key: value for key, value in vars(result).items() if key != "model"})
    else:
        print(_candidates(result), _choice(result), sep="\n\n", flush=True)
    saved(output, result.model)


def _candidates(result: "tg.Tuning") -> str:
    uniform = f"{result.uniform_loss:.6f}"
    rows = [["order", "smoothing", "training", "validation", ""]]
    rows += [
        [str(c.order), c.method, f"{c.train_loss:.6f}", f"{c.valid_loss:.6f}", mark]
        for c in result.candidates
        for mark in ["<- best" if c is result.best else ""]
    ]
    rows.append(["", "uniform baseline", uniform, uniform, ""])
    legend = "\n\nLosses are in nats, over known tokens."
    if any(candidate.tuned for candidate in result.candidates):
        legend += (
            " In a tuned row, each half of the validation text\n"
            "is scored with a fit to the other half; the model itself is fitted to both."
        )
    return table(rows, "><>><") + legend


def _choice(result: "tg.Tuning") -> str:
    rows = [
        ["", "loss", "sequences", "unknown tokens", "also in training"],
        ["training", f"{result.train_loss:.6f}", f"{result.train_sequences:,}", "", ""],
    ]
    parts = ("validation", result.valid_loss, result.valid), ("test", result.test_loss, result.test)
    rows += [
        [name, f"{loss:.6f}", f"{part.sequences:,}", f"{part.unknown:,}", f"{part.overlap:.1%}"]
        for name, loss, part in parts
        if part is not None
    ]
    text = f"chosen: order {result.best.order}, {result.best.method}\n{table(rows, '<>>>>')}"
    if result.refit:
        text += "\n\nThe saved model was refitted on all the text. These figures are from before."
    return text


def run_count(
    corpus: options.Corpora,
    *,
    output: Annotated[
        Path,
        Help("The file to write: text if it ends in .tsv.", "COUNTS", flags=("--output", "-o")),
    ],
    order: options.Order = None,
    counting: CountingOptions,
) -> None:
    """Count a corpus, or merge counts, to train on later."""
    from tallygram.api.files import holds_counts

    texts = [path for path in corpus if not holds_counts(path)]  # Counts may be added to in place.
    check_output(output, [counting.get("tokenizer"), *texts], "counts")
    counts = tg.count(corpus, order=order, **options.scratch_beside(output, counting))
    counts.save(output)
    saved(output, counts)
