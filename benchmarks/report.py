"""Judge figures against their targets, and write them as Markdown."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

PACKAGES = ("tallygram", "numpy", "numba", "kenlm", "nltk", "markovify")


class Row(NamedTuple):
    label: str
    ours: str = ""
    peer: str = ""
    ratio: str = ""
    target: str = ""
    result: str = ""

    def markdown(self, job: str, corpus: str) -> str:
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in (job, corpus, *self)) + " |"


HEADER = Row(*Row._fields).markdown("job", "corpus") + "\n|" + " --- |" * (2 + len(Row._fields))


def show(value: float, unit: str) -> str:
    if unit == "s" and value < 0.1:
        value, unit = (value * 1e3, "ms") if value >= 1e-4 else (value * 1e6, "µs")
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.4g} {unit}"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def faster(label: str, ours: float, peer: float, *, times: float) -> Row:
    """Our seconds should be at least `times` fewer than the peer's."""
    ratio = peer / ours
    figures = show(ours, "s"), show(peer, "s"), f"{ratio:.2f}x faster"
    return Row(label, *figures, f"{times:g}x faster", verdict(ratio >= times))


def beside(label: str, ours: float, peer: float, unit: str) -> Row:
    """Show two figures and their ratio, with no target."""
    return Row(label, show(ours, unit), show(peer, unit), f"{ours / peer:.2f}x as much")


def within(label: str, ours: float, peer: float, unit: str, *, times: float) -> Row:
    """Our figure should be at most `times` the peer's."""
    row = beside(label, ours, peer, unit)
    return row._replace(target=f"at most {times:g}x", result=verdict(ours <= times * peer))


def at_most(label: str, ours: float, limit: float, unit: str, *, peer: float | None = None) -> Row:
    """Our figure should not pass `limit`, whatever the peer's is."""
    row = Row(label, show(ours, unit)) if peer is None else beside(label, ours, peer, unit)
    return row._replace(target=f"at most {limit:g} {unit}", result=verdict(ours <= limit))


def agrees(label: str, ours: float, peer: float, *, percent: float) -> Row:
    """Our figure should differ from the peer's by at most `percent`."""
    change = 100 * (ours / peer - 1)
    figures = f"{ours:.4f}", f"{peer:.4f}", f"{change:+.4f}%"
    return Row(label, *figures, f"within {percent:g}%", verdict(abs(change) <= percent))


def lower(label: str, ours: float, peer: float, *, percent: float) -> Row:
    """Our figure should be at least `percent` below the peer's."""
    change = 100 * (ours / peer - 1)
    figures = f"{ours:.4f}", f"{peer:.4f}", f"{change:+.2f}%"
    return Row(label, *figures, f"{percent:g}% lower", verdict(change <= -percent))


def version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} not installed"


def machine() -> str:
    """Describe the hardware and the versions in use."""
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    return (
        f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GB; {platform.freedesktop_os_release()['PRETTY_NAME']}.\n"
        f"Python {platform.python_version()}, {', '.join(map(version, PACKAGES))}."
    )
