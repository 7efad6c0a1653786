"""`tallygram plot`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import tallygram as tg
from tallygram.cli import options
from tallygram.cli.output import note

if TYPE_CHECKING:
    from matplotlib.axes import Axes

run = Typer(help="Draw the table, or losses, as a picture.", no_args_is_help=True)

Picture = Annotated[
    Path, Option("--output", "-o", metavar="PICTURE", help="A .png, .svg or .pdf file to write.")
]
Valid = Annotated[
    Path | None,
    Option(metavar="FILE", help="The validation text.  [default: a tenth of the corpus]"),
]
Seed = Annotated[int, Option(metavar="S", help="Of the split, as for tune.")]


def _command(function: Callable[..., None]) -> None:
    run.command(function.__name__, no_args_is_help=True)(options.with_groups(function))


def _prepare(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse before the work, and draw without a screen."""
    from tallygram.plots import canvas

    canvas.format_of(output)
    options.check_output(output, inputs, kind=None)
    canvas.require_matplotlib()
    import matplotlib

    matplotlib.use("agg")


def _write(ax: "Axes", output: Path) -> None:
    tg.plots.save(ax, output)
    note(f"wrote {output}")


@_command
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
    loading: options.Loading,
) -> None:
    """The table of probabilities or counts, as a heat map."""
    from tallygram.formats.kinds import kind_of

    _prepare(output, [path])
    is_counts = kind_of(path) == "counts"
    source = tg.count(path, **loading) if is_counts else tg.load(path, **loading)
    _write(tg.plots.table(source, top=top, numbers=numbers), output)


@_command
def alpha(
    corpus: options.Corpora,
    *,
    output: Picture,
    alpha: Annotated[
        str,
        Option(metavar="X,X", help="Values to try.  [default: 0.001 to 100]", show_default=False),
    ] = "0.001,0.003,0.01,0.03,0.1,0.3,1,3,10,30,100",
    order: Annotated[int, Option(metavar="N", help="Tokens in an n-gram.")] = 2,
    valid: Valid = None,
    seed: Seed = 0,
    preparing: options.Preparing,
    reading: options.Reading,
    running: options.Running,
) -> None:
    """Training and validation loss against alpha."""
    _prepare(output, [*corpus, valid])
    report = tg.tune(
        corpus,
        valid=valid,
        seed=seed,
        order=order,
        alpha=options.listed("--alpha", alpha, float, "0.1,0.3,1"),
        **preparing,
        **reading,
        **running,
    )
    _write(tg.plots.tuning(report, against="alpha"), output)


@_command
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
    seed: Seed = 0,
    preparing: options.Preparing,
    reading: options.Reading,
    running: options.Running,
) -> None:
    """Training and validation loss against order."""
    _prepare(output, [*corpus, valid])
    report = tg.tune(
        corpus,
        valid=valid,
        seed=seed,
        order=options.listed("--order", order, int, "2,3,4"),
        smoothing=options.listed("--smoothing", smoothing, str.strip, "kneser-ney,additive"),
        **preparing,
        **reading,
        **running,
    )
    _write(tg.plots.tuning(report, against="order"), output)


@_command
def tokens(
    path: options.ModelPath,
    text: Annotated[str, Argument(help="The sequence itself, not a file.")],
    *,
    output: Picture,
    loading: options.Loading,
) -> None:
    """A text's loss, token by token."""
    _prepare(output, [path])
    _write(tg.plots.tokens(tg.load(path, **loading), text), output)


@_command
def losses(
    path: options.ModelPath,
    texts: options.Texts,
    *,
    output: Picture,
    reading: options.Reading,
    running: options.Running,
    loading: options.Loading,
) -> None:
    """The spread of losses over the lines or records of a file."""
    _prepare(output, [path, *texts])
    model = tg.load(path, threads=running.get("threads"), **loading)
    _write(tg.plots.losses(model, texts, **reading, **running), output)
