"""Plots of scores: of one text, token by token, and of many texts."""

import math
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from tallygram.api.inputs import Text, sources_from
from tallygram.api.model import Model
from tallygram.api.options import ScoringOptions, with_options
from tallygram.api.views import token_label
from tallygram.plots import canvas
from tallygram.plots.lettering import Lettering
from tallygram.records.sources import describe
from tallygram.runtime.arrays import F64
from tallygram.runtime.errors import OPTION, LimitError, no_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TOKENS = 200


def tokens(model: Model, text: str, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the loss of each token of a text, and of its end, as a bar."""
    canvas.require_kind(model, "a model", Model)
    scores = model.explain(text)
    if len(scores) > _MOST_TOKENS:
        raise LimitError(
            f"the text makes {len(scores):,} predictions and a plot holds {_MOST_TOKENS}; give a "
            f"part of it, or list them all with score {OPTION.explain}"
        )
    ax = canvas.axes(ax, max(7.5, 3 + 0.22 * len(scores)))
    loss = np.array([score.loss for score in scores])
    uniform = math.log(model.info().vocabulary_size)
    impossible, unknown = np.isinf(loss), np.array([score.kind == "unknown" for score in scores])
    ceiling = 1.15 * loss[~impossible].max(initial=max(uniform, 0.1))
    for chosen, style in (
        (~impossible & ~unknown, {"color": canvas.BLUE}),
        (~impossible & unknown, {"color": "#aab3bf", "label": "unknown token"}),
        (impossible, {"color": canvas.RED, "hatch": "//", "label": "probability 0: infinite loss"}),
    ):
        if chosen.any():
            heights = np.minimum(loss[chosen], ceiling)
            ax.bar(np.flatnonzero(chosen), heights, edgecolor="white", **style)  # type: ignore[arg-type]
    if not impossible.any():
        ax.axhline(loss.mean(), color=canvas.ORANGE, label=f"mean {loss.mean():.3f}")
    canvas.baseline(ax, uniform)
    Lettering([token_label(score.token) for score in scores]).put(ax.xaxis)
    ax.set(xlabel="token (“.” is the end)", ylabel=canvas.LOSS)
    ax.set(xlim=(-0.7, len(scores) - 0.3), ylim=(0, ceiling))
    canvas.heading(ax, "Loss, token by token", model.summary)
    canvas.legend(ax)
    return ax


@with_options
def losses(
    model: Model, texts: Text, *, ax: "Axes | None" = None, **options: Unpack[ScoringOptions]
) -> "Axes":
    """Draw a histogram of the mean loss of each line or record. Blank ones are skipped."""
    canvas.require_kind(model, "a model", Model)
    canvas.require_matplotlib()
    batches = model.score_batches(texts, columns=("loss", "weight", "blank"), **options)
    loss, weights = np.hstack([np.empty((2, 0)), *map(_weighted_losses, batches)])
    if not len(loss):
        name = describe(sources_from(texts, options))
        raise no_text(name, "plot")
    total, finite = weights.sum(), np.isfinite(loss)
    detail = f"{model.summary}\n{total:,.0f} text{'s' * int(total != 1)}"
    if not finite.all():
        detail += f", of which {weights[~finite].sum():,.0f} with infinite loss cannot be drawn"
    ax = canvas.axes(ax)
    if finite.any():
        bins = int(np.clip(math.sqrt(finite.sum()), 10, 60))
        ax.hist(loss[finite], bins, weights=weights[finite], color=canvas.BLUE, rwidth=0.92)
    median = float(np.quantile(loss, 0.5, weights=weights, method="inverted_cdf"))
    if math.isfinite(median):
        ax.axvline(median, color=canvas.ORANGE, label=f"median {median:.3f}")
    canvas.baseline(ax, math.log(model.info().vocabulary_size), upright=True)
    ax.set(xlabel=f"mean {canvas.LOSS} of a text", ylabel="texts")
    ax.set_ylim(0, None if finite.any() else 1)
    ax.locator_params("y", integer=True)
    canvas.heading(ax, "The spread of losses", detail)
    canvas.legend(ax)
    return ax


def _weighted_losses(batch: dict[str, Any]) -> F64:
    return np.array([batch["loss"], batch["weight"]])[:, ~batch["blank"] & (batch["weight"] > 0)]
