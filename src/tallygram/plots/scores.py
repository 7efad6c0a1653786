"""Plots of losses: against a setting, token by token, and over many texts."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from tallygram import Candidate, Tuning
from tallygram.api.inputs import Text, sources_from
from tallygram.api.labels import token_label
from tallygram.api.model import Model
from tallygram.api.options import ScoringOptions, with_options
from tallygram.plots import canvas
from tallygram.plots.canvas import TickLabels
from tallygram.records.sources import describe
from tallygram.runtime.errors import OPTION, LimitError, UsageError, no_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_COLOURS = canvas.BLUE, canvas.ORANGE, "#1b7837", "#762a83", canvas.RED
_RING: dict[str, Any] = {"marker": "o", "ls": "", "color": "black", "fillstyle": "none", "ms": 12}
_MOST_TOKENS = 200


def tuning(report: Tuning, *, against: str | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw the candidates' training and validation losses, the choice and the uniform baseline.

    Args:
        report: What `tg.tune` returned.
        against: `alpha`, for the additive candidates at their best order; or `order`, for each
            smoother's best candidate at each order, tuned or not.
            By default, order if several were tried.
        ax: Where to draw.
    """
    if against not in (None, "alpha", "order"):
        raise UsageError(f"against must be alpha or order, not {against!r}")
    canvas.require_kind(report, "what tg.tune returns", Tuning)
    candidates = list(report.candidates)
    additive = [each for each in candidates if each.alpha is not None]
    if against is None:
        against = "alpha" if additive and len({c.order for c in candidates}) == 1 else "order"
    if against == "alpha":
        if not additive:
            raise UsageError("no candidate has an alpha; tune with additive smoothing")
        order = _best(additive).order
        candidates = [each for each in additive if each.order == order]
        detail = f"additive smoothing at order {order}"
    else:
        detail = "lower is better; each smoother has its best settings for each order"
    ax = canvas.axes(ax)
    for smoothing, colour in zip(dict.fromkeys(c.smoothing for c in candidates), cycle(_COLOURS)):
        _curves(ax, [each for each in candidates if each.smoothing == smoothing], against, colour)
    best = _best(candidates)
    chosen = best == report.best
    ax.plot(
        getattr(best, against),
        best.valid_loss,
        **_RING,
        label=f"{'chosen' if chosen else 'best here'}: {against} {getattr(best, against):g}, "
        f"loss {best.valid_loss:.4f}",
    )
    canvas.baseline(ax, report.uniform_loss)
    _scale(ax, against, sorted({getattr(each, against) for each in candidates}))
    if against == "alpha":
        _close_up(ax, candidates, report.uniform_loss)
    if any(math.isinf(each.valid_loss) for each in candidates):
        detail += "; infinite losses are not drawn"
    ax.set(xlabel=against, ylabel=canvas.LOSS)
    canvas.heading(ax, f"Loss against {against}", detail)
    canvas.legend(ax)
    return ax


def _best(candidates: Sequence[Candidate]) -> Candidate:
    return min(candidates, key=lambda each: each.valid_loss)


def _curves(ax: "Axes", candidates: Sequence[Candidate], against: str, colour: str) -> None:
    values = sorted({getattr(each, against) for each in candidates})
    points = [_best([c for c in candidates if getattr(c, against) == value]) for value in values]
    name = f"{points[0].smoothing}, " * (against == "order")
    valid, train = [p.valid_loss for p in points], [p.train_loss for p in points]
    ax.plot(values, valid, "o-", color=colour, markersize=4, label=f"{name}validation")
    paired = colour if name else canvas.ORANGE
    ax.plot(values, train, ".:", color=paired, label=f"{name}training")


def _close_up(ax: "Axes", candidates: Sequence[Candidate], uniform: float) -> None:
    """Magnify the validation curve's lowest points, where the baseline leaves them a flat line."""
    ranked = sorted(candidates, key=lambda each: each.valid_loss)
    finite = [c.valid_loss for c in ranked if math.isfinite(c.valid_loss)]
    if len(finite) < 5 or finite[-1] - finite[0] > 0.3 * (uniform - finite[0]):
        return
    near = sorted((each.alpha or 0, each.valid_loss) for each in ranked[: len(finite) * 2 // 3 + 1])
    alphas, losses = zip(*near, strict=True)
    inset = ax.inset_axes((0.2, 0.47, 0.6, 0.35))
    inset.plot(alphas, losses, "o-", color=canvas.BLUE, markersize=3)
    inset.plot(ranked[0].alpha or 0, finite[0], **_RING)
    inset.margins(0.06, 0.2)
    inset.ticklabel_format(axis="y", useOffset=False)
    _scale(inset, "alpha", alphas)
    inset.set_title("validation, close up", fontsize=8, color=canvas.GREY, pad=3)
    inset.tick_params(labelsize=8, colors=canvas.GREY)
    inset.spines[:].set_color("#d9dee5")


def _scale(ax: "Axes", against: str, values: Sequence[float]) -> None:
    if against == "order":
        ax.locator_params("x", integer=True, min_n_ticks=1)
        return
    if values[0] > 0:
        ax.set_xscale("log")
    elif len(values) > 1:
        ax.set_xscale("symlog", linthresh=values[1])
        ax.set_xlim(-0.3 * values[1], 1.8 * values[-1])
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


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
    TickLabels([token_label(score.token) for score in scores]).put(ax.xaxis)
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
    rows = (np.array([b["loss"], b["weight"]])[:, ~b["blank"] & (b["weight"] > 0)] for b in batches)
    loss, weights = np.hstack([np.empty((2, 0)), *rows])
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
