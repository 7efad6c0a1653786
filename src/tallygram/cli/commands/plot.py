"""`tallygram plot`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tallygram as tg
from tallygram.api.options import CountingOptions, Help, LoadingOptions, ScoringOptions
from tallygram.cli import options
from tallygram.cli.output import check_output, note
from tallygram.cli.parameters import Argument, Command, Group

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Picture = Annotated[
    Path, Help("A .png, .svg or .pdf file to write.", "PICTURE", flags=("--output", "-o"))
]
Valid = Annotated[
    Path | None, Help("The validation text.  [default: a tenth of the corpus]", "FILE")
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


def _draw_tuning(
    against: str, corpus: list[Path], valid: Valid, output: Path, counting: Any, **grid: Any
) -> None:
    _prepare(output, [*corpus, valid])
    report = tg.tune(corpus, valid=valid, **grid, **options.scratch_beside(output, counting))
    _write(tg.plots.tuning(report, against=against), output)


def table(
    path: Annotated[
        Path,
        Argument(metavar="MODEL", help="A .tally or ARPA file; or a counts file, for the counts."),
    ],
    *,
    output: Picture,
    top: Annotated[int, Help("Of a larger vocabulary, show the N most frequent.", "N")] = 30,
    numbers: Annotated[
        bool | None,
        Help(
            "Write values in the cells.  [default: if they fit]", flags=("--numbers/--no-numbers",)
        ),
    ] = None,
    loading: options.LoadingUnsplit,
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
        str, Help("Values to try.  [default: 0.001 to 100]", "X,X")
    ] = "0.001,0.003,0.01,0.03,0.1,0.3,1,3,10,30,100",
    order: Annotated[int, Help("Tokens in an n-gram.", "N")] = 2,
    valid: Valid = None,
    seed: options.Seed = 0,
    counting: CountingOptions,
) -> None:
    """Draw the training and validation loss against alpha."""
    alphas = options.listed("--alpha", alpha, float, "0.1,0.3,1")
    _draw_tuning("alpha", corpus, valid, output, counting, seed=seed, order=order, alpha=alphas)


def order(
    corpus: options.Corpora,
    *,
    output: Picture,
    order: Annotated[str | None, Help("Orders to try.  [default: as for tune]", "N,N")] = None,
    smoothing: Annotated[
        str, Help("Any of kneser-ney, witten-bell, additive and uniform.", "A,B")
    ] = "kneser-ney,additive",
    valid: Valid = None,
    seed: options.Seed = 0,
    counting: CountingOptions,
) -> None:
    """Draw the training and validation loss against order."""
    orders = options.listed("--order", order, int, "2,3,4")
    names = options.listed("--smoothing", smoothing, str.strip, "kneser-ney,additive")
    _draw_tuning("order", corpus, valid, output, counting, seed=seed, order=orders, smoothing=names)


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


_PLOTS = {plot.__name__: Command(plot) for plot in (table, alpha, order, tokens, losses)}
run = Group(
    "Draw a model's table, or its losses, as a picture.", {"Commands": _PLOTS}, _PLOTS.__getitem__
)
