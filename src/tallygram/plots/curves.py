"""Training and validation loss against a setting."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from tallygram import Candidate, Tuning
from tallygram.plots import canvas
from tallygram.runtime.errors import UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_COLOURS = canvas.BLUE, canvas.ORANGE, "#1b7837", "#762a83", canvas.RED
_RING: dict[str, Any] = {"marker": "o", "ls": "", "color": "black", "fillstyle": "none", "ms": 12}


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
