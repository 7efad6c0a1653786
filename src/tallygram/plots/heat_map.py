"""The table of counts or probabilities."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tallygram.api.counts import Counts
from tallygram.api.labels import BOUNDARY, END, TABLE_SIZE, most_frequent, token_label
from tallygram.api.model import Model
from tallygram.plots import canvas
from tallygram.plots.canvas import TickLabels
from tallygram.runtime.arrays import F64, I64
from tallygram.runtime.errors import OPTION
from tallygram.runtime.limits import whole_number
from tallygram.text.vocabulary import Label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TOKENS = 150
_MOST_NUMBERED = 32


def table(
    source: Counts | Model,
    *,
    top: int = TABLE_SIZE,
    tokens: Sequence[Label] | None = None,
    numbers: bool | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw how often, or how probably, each column's token follows each row's.

    Args:
        source: Counts, or a model. Above order 2 a model has no single table, so each row is the
            sequence that begins with the row's token.
        top: Of a larger vocabulary, show this many: the boundary and the most frequent tokens.
        tokens: Show these instead, in this order. `tg.END` is the boundary.
        numbers: Write each cell's value in it. By default, in a small table on a new figure.
        ax: Where to draw.
    """
    canvas.require_kind(source, "counts or a model", Counts, Model)
    canvas.require_matplotlib()
    vocabulary = source.vocabulary
    detail = f"“{BOUNDARY}” is the start as a row and the end as a column"
    if tokens is not None:
        whole_number("the number of tokens", len(tokens), 1, _MOST_TOKENS)
    elif len(vocabulary) > whole_number(OPTION.top, top, 2, _MOST_TOKENS):
        frequencies = source.totals() if isinstance(source, Counts) else source.frequencies()
        tokens = most_frequent(vocabulary, frequencies, top)
        detail += f"\nthe {top} most frequent tokens of {len(vocabulary):,}"
    else:
        tokens = vocabulary
    ticks = TickLabels([token_label(token) for token in tokens])
    rows = columns = ticks.labels
    values: I64 | F64
    if isinstance(source, Counts):
        title, values = "Counts of pairs", source.matrix(tokens)
    else:
        title, detail = "Probability of the next token", f"{source.summary}\n{detail}"
        # Up to order 2, the beginning of a sequence has the same rows as the rest.
        values = source.opening_matrix(tokens)
        if source.order > 2:
            pairs = zip(tokens, columns, strict=True)
            rows = [label if token is END else f"{BOUNDARY} {label}" for token, label in pairs]
            title += ", at the beginning of a sequence"
    undefined = np.flatnonzero(np.isnan(values[:, 0])).tolist()
    values[undefined] = 0
    if numbers is None:
        numbers = ax is None and len(tokens) <= _MOST_NUMBERED
    side = max(3.2, len(tokens) * (0.31 if numbers else 0.2)) + 0.08 * ticks.width
    ax = canvas.axes(ax, side + 1.5, side + 1.3)
    _shade(ax, values, is_counts=isinstance(source, Counts))
    if undefined:
        _hatch(ax, undefined, len(tokens))
        detail += "\nhatched rows are undefined: with no counts and no smoothing, they are 0/0"
    if numbers:
        _number(ax, values)
    ticks.put(ax.xaxis)
    ticks.put(ax.yaxis, rows)
    ax.set(xlabel="next token", ylabel="context")
    canvas.heading(ax, title, detail)
    return ax


def _hatch(ax: "Axes", rows: Sequence[int], size: int) -> None:
    label = {"facecolor": "white", "linewidth": 0, "pad": 1}
    for row in rows:
        ax.axhspan(row - 0.5, row + 0.5, fill=False, hatch="///", color="#aab3bf", linewidth=0)
        ax.text((size - 1) / 2, row, "0/0", ha="center", va="center", size=9, bbox=label)


def _shade(ax: "Axes", values: I64 | F64, *, is_counts: bool) -> None:
    from matplotlib import colormaps, colors, ticker

    # A few cells dwarf the rest, so the colour follows the square root. Only zero is white.
    blues = colors.ListedColormap(colormaps["Blues"](np.linspace(0.04, 1, 256)))
    image = ax.imshow(
        np.ma.masked_equal(values, 0),
        cmap=blues,
        norm=colors.PowerNorm(0.5, 0, float(values.max()) or 1),
        interpolation="none",
    )
    ax.grid(False)
    between = np.arange(len(values) - 1) + 0.5
    for draw in (ax.hlines, ax.vlines) if len(values) <= _MOST_NUMBERED else ():
        draw(between, -0.5, len(values) - 0.5, colors="white", linewidth=0.6)
    ax.spines[:].set(visible=True, color="#d9dee5")
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.025, 1)))
    bar.locator = ticker.MaxNLocator(6, integer=is_counts, steps=[1, 2, 5, 10])
    bar.set_label("count" if is_counts else "probability")
    bar.outline.set_visible(False)


def _number(ax: "Axes", values: I64 | F64) -> None:
    size = 10 if len(values) <= 8 else 6.5
    most = values.max()
    decimals = 2 if most > 0.3 and len(values) > 8 else 3
    for (row, column), value in np.ndenumerate(values):
        if value >= 0.5 / 10**decimals:
            colour = "white" if value > 0.36 * most else "#1c2330"
            text = _short(value.item(), decimals)
            style = {"ha": "center", "va": "center", "size": size, "in_layout": False}
            ax.text(column, row, text, color=colour, **style)  # type: ignore[arg-type]


def _short(value: float, decimals: int) -> str:
    """Write a value in four characters, or five."""
    if isinstance(value, float):
        return f"{value:.{decimals}f}".removeprefix("0")
    for suffix in ("", "k", "M", "G"):
        if value < 9999.5:
            return f"{value:.0f}{suffix}"
        value /= 1000
    return f"{value:.0f}T"
