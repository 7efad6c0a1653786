"""What all the plots share: a figure, colours, the baseline, labels in any script, and a file."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tallygram.runtime.errors import MissingExtraError, UsageError, warn
from tallygram.runtime.files import PathLike
from tallygram.runtime.layout import width_of
from tallygram.runtime.outputs import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis


BLUE, ORANGE, RED, GREY = "#2166ac", "#d9730d", "#b2182b", "#5f6670"
LOSS = "loss (nats)"
# With no date in it, a picture is the same from run to run.
_METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_LONGEST = 20
# Tried first, in this order. Any other installed font may serve after them.
_PREFERRED = (
    "Noto Sans CJK SC", "Source Han Sans SC", "Noto Sans SC", "PingFang SC", "Hiragino Sans GB",
    "Microsoft YaHei", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "SimHei",
)  # fmt: skip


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


class TickLabels:
    """Labels made ready to draw. A character that no font has is written as its code point."""

    def __init__(self, labels: Sequence[str]) -> None:
        labels = [text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…" for text in labels]
        self._families, missing = _fonts_for({ord(c) for text in labels for c in text})
        if missing:
            some = " ".join(map(chr, sorted(missing)[:5])) + " ..." * (len(missing) > 5)
            warn(
                f"no installed font has {some}, so code points are shown instead. Install Noto "
                "Sans CJK for Chinese, Japanese or Korean (Debian and Ubuntu: apt install "
                "fonts-noto-cjk), or the Noto font of another script"
            )
        spelled = {
            code: f"\\u{code:04x}" if code < 1 << 16 else f"\\U{code:08x}" for code in missing
        }
        self.labels = [text.translate(spelled) for text in labels]
        self.width = max(map(width_of, self.labels))
        """The width of the longest label, in Latin letters."""

    def put(self, axis: "Axis", changed: Sequence[str] = ()) -> None:
        """Label the positions 0, 1, 2 and so on. Long labels stand upright on an x axis."""
        labels, positions = changed or self.labels, range(len(self.labels))
        axis.set_ticks(positions, labels, family=self._families, parse_math=False, usetex=False)
        axis.set_tick_params(length=0)
        if axis is axis.axes.xaxis:
            wide = sum(width_of(text) > 3 for text in self.labels)
            for label in axis.get_ticklabels():
                text = label.get_text()
                is_word = wide > 1 and len(text) > 1 and text.isalnum()
                label.set_rotation(90 if is_word or width_of(text) > 3 else 0)


def _fonts_for(characters: set[int]) -> tuple[list[str], set[int]]:
    """Return font families that between them have the characters, and those that none has."""
    from matplotlib import font_manager, rcParams

    families = list(rcParams["font.family"])
    missing = characters - _characters_of(font_manager.findfont(font_manager.FontProperties()))
    for family, path in _installed() if missing else ():
        if found := missing & _characters_of(path):
            families.append(family)
            missing -= found
            if not missing:
                break
    return families, missing


def _installed() -> Iterator[tuple[str, str]]:
    """Yield each upright, regular font family with its file, the preferred ones first."""
    from matplotlib import font_manager

    # Matplotlib lists the fonts once and keeps the list, so it misses those installed since.
    manager = font_manager.fontManager
    for path in sorted(set(font_manager.findSystemFonts()) - {f.fname for f in manager.ttflist}):
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            manager.addfont(path)
    names = {f.name for f in manager.ttflist if f.style == "normal" and f.weight in (400, "normal")}
    for name in [*(name for name in _PREFERRED if name in names), *sorted(names)]:
        # Last Resort claims every character and draws boxes; TeX's fonts have their own encodings.
        if not name.replace(" ", "").lstrip(".").startswith(("LastResort", "cm", "STIXNonUni")):
            yield name, manager.findfont(font_manager.FontProperties(family=[name]))


@functools.lru_cache(maxsize=8)
def _characters_of(path: str) -> frozenset[int]:
    from matplotlib import font_manager

    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):
        return frozenset()
