"""Work through a level of a trie in runs: whole contexts, few enough to fit a core's cache."""

from collections.abc import Callable
from dataclasses import dataclass

from tallygram.counts.trie import Trie, owners, sum_by
from tallygram.runtime.arrays import F64, I32, group_blocks
from tallygram.runtime.threads import each


@dataclass(frozen=True)
class Run:
    """Consecutive contexts of one length, with all the n-grams that extend them.

    A run of the contexts a and b, with the n-grams ab, ac and ba, has the owners [0, 0, 1].
    """

    level: int
    """The n-grams' level, which is also the length of the contexts."""
    contexts: slice
    """The contexts' nodes in the level below."""
    nodes: slice
    owners: I32
    """Each n-gram's context, counted from the first of these."""

    @property
    def size(self) -> int:
        """The number of contexts."""
        return int(self.contexts.stop - self.contexts.start)

    def sum(self, values: F64) -> F64:
        """Add up a value of each n-gram by context."""
        return sum_by(self.owners, values, self.size)


def each_run(work: Callable[[Run], None], trie: Trie, level: int, threads: int) -> None:
    """Call `work` on every run of a level. The runs do not depend on the thread count."""
    rows = trie.rows(level)

    def start(block: tuple[int, int]) -> None:
        offsets = rows[block[0] : block[1] + 1]
        work(Run(level, slice(*block), slice(*offsets[[0, -1]].tolist()), owners(offsets)))

    each(start, group_blocks(rows), threads)
