"""`tallygram plot`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tallygram as tg
from tallygram.api.options import CountingOptions, LoadingOptions, ScoringOptions
from tallygram.cli import options
from tallygram.cli.output import check_output, note
from tallygram.cli.parameters import Argument, Group, Option, command_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Picture = Annotated[
    Path, Option("--output", "-o", metavar="PICTURE", help="A .png, .svg or .pdf file to write.")
]
Valid = Annotated[
    Path | None,
    Option(metavar="FILE", help="The validation text.  [default: a tenth of the corpus]"),
]


def _prepare(output: Path, inputs: Iterable[Path | None]) -> None:
    """Check the output and Matplotlib before the work starts, and choose to draw off screen."""
    from tallygram.plots import canvas

    canvas.format_of(output)
    check_output(output, inputs, kind=None)
    canvas.require_matplotlib()
    import matplotlib

    matplotlib.use("agg")


def _write(ax: "Axes", output: Path) -> None:
    tg.plots.save(ax, output)
    note(f"wrote {output}")


def table(
    path: Annotated[
        Path,
        Argument(metavar="MODEL", help="A .tally or ARPA file; or a counts file, for the counts."),
    ],
    *,
    output: Picture,
    top: Annotated[
        int, Option(metavar="N", help="Of a larger vocabulary, show the N most frequent.")
    ] = 30,
    numbers: Annotated[
        bool | None,
        Option("--numbers/--no-numbers", help="Write values in the cells.  [default: if they fit]"),
    ] = None,
    loading: LoadingOptions,
) -> None:
    """Draw the table of probabilities or counts as a heat map."""
    from tallygram.api.files import holds_counts

    _prepare(output, [path])
    source = tg.count(path, **loading) if holds_counts(path) else tg.load(path, **loading)
    _write(tg.plots.table(source, top=top, numbers=numbers), output)


def alpha(
    corpus: options.Corpora,
    *,
    output: Picture,
    alpha: Annotated[
        str,
        Option(metavar="X,X", help="Values to try.  [default: 0.001 to 100]"),
    ] = "0.001,0.003,0.01,0.03,0.1,0.3,1,3,10,30,100",
    order: Annotated[int, Option(metavar="N", help="Tokens in an n-gram.")] = 2,
    valid: Valid = None,
    seed: options.Seed = 0,
    counting: CountingOptions,
) -> None:
    """Draw the training and validation loss against alpha."""
    _prepare(output, [*corpus, valid])
    report = tg.tune(
        corpus,
        valid=valid,
        seed=seed,
        order=order,
        alpha=options.listed("--alpha", alpha, float, "0.1,0.3,1"),
        **options.scratch_beside(output, counting),
    )
    _write(tg.plots.tuning(report, against="alpha"), output)


def order(
    corpus: options.Corpora,
    *,
    output: Picture,
    order: Annotated[
        str | None,
        Option(metavar="N,N", help="Orders to try.  [default: as for tune]"),
    ] = None,
    smoothing: Annotated[
        str, Option(metavar="A,B", help="Any of kneser-ney, witten-bell, additive and uniform.")
    ] = "kneser-ney,additive",
    valid: Valid = None,
    seed: options.Seed = 0,
    counting: CountingOptions,
) -> None:
    """Draw the training and validation loss against order."""
    _prepare(output, [*corpus, valid])
    report = tg.tune(
        corpus,
        valid=valid,
        seed=seed,
        order=options.listed("--order", order, int, "2,3,4"),
        smoothing=options.listed("--smoothing", smoothing, str.strip, "kneser-ney,additive"),
        **options.scratch_beside(output, counting),
    )
    _write(tg.plots.tuning(report, against="order"), output)


def tokens(
    path: options.ModelPath,
    text: Annotated[str, Argument(metavar="TEXT", help="The sequence itself, not a file.")],
    *,
    output: Picture,
    loading: LoadingOptions,
) -> None:
    """Draw a text's loss, token by token."""
    _prepare(output, [path])
    _write(tg.plots.tokens(tg.load(path, **loading), text), output)


def losses(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    output: Picture,
    scoring: ScoringOptions,
    loading: LoadingOptions,
) -> None:
    """Draw a histogram of the losses of a file's lines or records."""
    _prepare(output, [path, *texts])
    model = tg.load(path, **loading)
    _write(tg.plots.losses(model, texts, **scoring), output)


_PLOTS: dict[str, Callable[..., None]] = {
    "table": table,
    "alpha": alpha,
    "order": order,
    "tokens": tokens,
    "losses": losses,
}
run = Group(
    "Draw a model's table, or its losses, as a picture.",
    {"Commands": list(_PLOTS)},
    lambda name: command_of(_PLOTS[name]),
)
