"""The smoothers, by the names that options give them."""

from tallygram.estimate.additive import Additive
from tallygram.estimate.interpolation import Smoother
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.estimate.uniform import Uniform
from tallygram.estimate.witten_bell import WittenBell
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.limits import shown

SMOOTHERS: dict[str, type[Smoother]] = {
    kind.name: kind for kind in (KneserNey, WittenBell, Additive, Uniform)
}


def smoother_of(smoothing: Smoother | str, alpha: float | None = None) -> Smoother:
    """Return the smoother that the options ask for."""
    if alpha is not None:
        if smoothing != Additive.name:
            raise UsageError(
                f"{OPTION.alpha} applies only to additive smoothing; add "
                f"{OPTION.smoothing('additive')}"
            )
        return Additive(alpha)
    if isinstance(smoothing, Smoother):
        return smoothing
    name = getattr(smoothing, "name", smoothing)  # A smoother's class will do for its default.
    if not isinstance(name, str) or name not in SMOOTHERS:
        raise UsageError(
            f"{OPTION.smoothing} must be one of {', '.join(SMOOTHERS)}, not {shown(smoothing)}"
        )
    return SMOOTHERS[name]()
