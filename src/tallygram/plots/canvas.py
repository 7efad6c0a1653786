"""What all the plots share: a figure, colours, the baseline, and a file."""

import math
import os
from typing import TYPE_CHECKING

from tallygram.runtime.errors import MissingExtraError, UsageError
from tallygram.runtime.files import PathLike
from tallygram.runtime.outputs import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, RED, GREY = "#2166ac", "#d9730d", "#b2182b", "#5f6670"
LOSS = "loss (nats)"
# With no date in it, a picture is the same from run to run.
_METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


def require_matplotlib() -> None:
    """Say how to install Matplotlib if it is missing."""
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise MissingExtraError.of("plotting", "plot") from error


def require_kind(value: object, wanted: str, *kinds: type) -> None:
    """Refuse to plot the wrong thing."""
    if not isinstance(value, kinds):
        raise UsageError(f"this plot takes {wanted}, not {type(value).__name__}")


def axes(ax: "Axes | None", width: float = 8.5, height: float = 4.2) -> "Axes":
    """Return `ax`, or the axes of a new figure of this size in inches."""
    if ax is None:
        require_matplotlib()
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def heading(ax: "Axes", title: str, detail: str) -> None:
    """Put a title over the plot, and under it the settings that its figures depend on."""
    lines = detail.count("\n") + 1
    ax.set_title(title, loc="left", fontsize=12, fontweight="bold", pad=11 + 12 * lines)
    above = {"xycoords": "axes fraction", "xytext": (0, 8), "textcoords": "offset points"}
    ax.annotate(detail, (0, 1), va="bottom", fontsize=9, color=GREY, **above)  # type: ignore[arg-type]


def baseline(ax: "Axes", loss: float, *, upright: bool = False) -> None:
    """Mark the uniform model's loss, which is ln V."""
    line = ax.axvline if upright else ax.axhline
    label = f"uniform baseline: ln {round(math.exp(loss)):,} = {loss:.3f}"
    line(loss, color="#30363f", linestyle="--", linewidth=1, label=label)


def legend(ax: "Axes") -> None:
    """Put the legend beside the plot, where it covers no data."""
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9)


def format_of(path: PathLike) -> str:
    """Return the picture format that a file's name asks for."""
    format = os.path.splitext(path)[1].lower().removeprefix(".")
    if format not in _METADATA:
        raise UsageError(f"{os.fspath(path)}: a picture's name must end in .png, .svg or .pdf")
    return format


def save(ax: "Axes", path: PathLike) -> None:
    """Write the figure that holds `ax` as PNG, SVG or PDF, by the name's extension."""
    format = format_of(path)
    from matplotlib import rc_context

    with replacing(path) as temporary, rc_context({"svg.hashsalt": "tallygram"}):
        ax.figure.figure.savefig(
            temporary, format=format, dpi=150, bbox_inches="tight", metadata=_METADATA[format]
        )
