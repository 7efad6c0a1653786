"""Time a job at each size, and say which results need a look."""

import signal
import time
from dataclasses import dataclass, field

from measure import CommandError
from report import show

import tallygram as tg

from .timing import Job, Loop, Timer, Walk

LONGEST = 6
"""A cell is skipped if it should take more seconds than this, and stopped after twice as many."""
Cell = float | str  # Seconds, or a word that says why there are none.


class Stopped(BaseException):
    """A cell ran out of time. As with Ctrl-C, the code being timed should not catch this."""


def stop(*_: object) -> None:
    raise Stopped


def series(timers: dict[str, Timer], repeat_under: float, notes: set[str]) -> dict[str, Cell]:
    """Time each size, from the smallest. A quick cell is the better of two runs."""
    cells: dict[str, Cell] = {}
    spent: list[float] = []
    signal.signal(signal.SIGALRM, stop)
    for size, timer in timers.items():
        # The tiny size shows the fixed cost, and the rest grows tenfold.
        fixed = spent[0] if spent and "tiny" in timers else 0
        if spent and fixed + 10 * (spent[-1] - fixed) > LONGEST:
            cells[size] = "skipped"
            continue
        try:
            signal.alarm(2 * LONGEST)
            start = time.perf_counter()
            cells[size] = timer()
            if time.perf_counter() - start < repeat_under:
                start = time.perf_counter()
                cells[size] = min(cells[size], timer())
            spent.append(time.perf_counter() - start)
        except Stopped:
            cells[size] = "stopped"
            spent.append(2 * LONGEST)
        except Exception as error:
            is_refusal = isinstance(error, tg.TallygramError | CommandError)
            cells[size] = "refused" if is_refusal and "Traceback" not in str(error) else "FAILED"
            notes.add(f"{cells[size]}: {(str(error).strip() or repr(error)).splitlines()[-1]}")
        finally:
            signal.alarm(0)
    return cells


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}x"


def comparison(ours: float, peer: float) -> str:
    return f"{times(peer / ours)} faster" if ours <= peer else f"**{times(ours / peer)} slower**"


@dataclass
class Result:
    """One row: a job on one text and one kind of model, at each size."""

    name: str
    where: str
    peer_name: str
    is_loop: bool
    ours: dict[str, Cell] = field(default_factory=dict)
    peer: dict[str, Cell] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, name: str, where: str, jobs: dict[str, Job], repeat_under: float) -> "Result":
        first = next(iter(jobs.values()))
        is_loop = isinstance(first.ours, Loop | Walk)
        row = cls(f"{name} (each)" if is_loop else name, where, first.peer_name, is_loop)
        row.ours = series({size: job.ours for size, job in jobs.items()}, repeat_under, row.notes)
        timed = [size for size, cell in row.ours.items() if first.peer and isinstance(cell, float)]
        row.peer = series({size: jobs[size].peer for size in timed}, repeat_under, row.notes)
        return row

    def ratios(self) -> dict[str, float]:
        """Our time over the peer's, at the sizes that have both."""
        return {s: self.ours[s] / peer for s, peer in self.peer.items() if isinstance(peer, float)}

    def growth(self) -> float:
        usual, large = self.ours.get("usual"), self.ours.get("large")
        return large / usual if isinstance(usual, float) and isinstance(large, float) else 0

    def cell(self, size: str) -> str:
        ours, peer = self.ours[size], self.peer.get(size)
        if isinstance(ours, str):
            return ours
        if peer is None:
            return show(ours, "s")
        beside = f"peer {peer}" if isinstance(peer, str) else comparison(ours, peer)
        return f"{show(ours, 's')}, {beside}"

    def __str__(self) -> str:
        return line(self.name, self.where, *map(self.cell, self.ours), self.peer_name)


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def heading(title: str, sizes: list[str]) -> None:
    columns = "job", "on", *sizes, "peer"
    print(f"\n## {title}\n", line(*columns), line(*["---"] * len(columns)), sep="\n", flush=True)


def summarise(rows: list[Result], sizes: list[str]) -> None:
    print("\n## Refused or failed\n")
    for row in rows:
        for note in sorted(row.notes)[:1]:
            print(f"- {row.name}, {row.where}, {note}")

    heading("Too slow to time at some size", sizes)
    print(*(row for row in rows if {"skipped", "stopped"} & set(row.ours.values())), sep="\n")

    # Fixed costs decide every ratio on a tiny input, so each size has its own list.
    for size in sizes:
        heading(f"The worst ratios at the {size} size, with each job's worst row", sizes)
        behind = [row for row in rows if row.ratios().get(size, 0) > 0.5]
        worst: dict[str, Result] = {}
        for row in sorted(behind, key=lambda row: -row.ratios()[size]):
            worst.setdefault(row.name, row)
        print(*worst.values(), sep="\n")

    if {"usual", "large"} <= set(sizes):
        heading("On ten times the text: over 15 times as long, or 3 times for one item", sizes)
        for row in sorted(rows, key=Result.growth, reverse=True):
            if row.growth() > (3 if row.is_loop else 15):
                print(row)
