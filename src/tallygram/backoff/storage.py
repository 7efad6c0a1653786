"""How the back-off rule reads n-grams, whatever their layout in memory.

A layout is a NamedTuple of arrays and numbers that has the methods of `Storage`. Numba compiles
them into the scoring kernels, so they follow the rules of `@inline`. `TrieStorage` is one layout,
and tests/test_storage.py has a hash table.

Level n holds the n-grams of n + 1 tokens. A *node* is a 32-bit number, not negative, by which a
layout names an n-gram in its level. In level 0, the node is the token's id. The prefix and the
suffix of every stored n-gram must be stored too. `MISSING` and `LANES` come from `search.py`.
"""

from typing import NamedTuple, Protocol

from tallygram.runtime.arrays import I32
from tallygram.runtime.kernels import compiled_methods


class Lanes(NamedTuple):
    """Searches for n-grams of one length. Here, lane i looks for `a b c`."""

    positions: I32
    """ids[positions[i]] is `c`, and `a b` are the ids before it."""
    contexts: I32
    """contexts[i] is the node of `a b`. Our trie starts from it."""
    suffixes: I32
    """suffixes[positions[i]] is the node of `b c`, or MISSING. KenLM's layouts start from it."""
    nodes: I32
    """nodes[i] receives the node of `a b c`, or MISSING, as it must be wherever the suffix is."""
    notes: I32
    """notes[positions[i]] is the layout's own: what it wrote there when it found `b c`."""


@compiled_methods
class Storage(Protocol):
    """The methods of a layout. Logarithms are natural."""

    def count_levels(self) -> int:
        """Return the number of levels."""

    def find_longer(self, level: int, ids: I32, lanes: Lanes, count: int) -> None:
        """Fill lanes.nodes[:count] with nodes of `level`, which is 1 or more.

        The caller then reads the back-off of the context of each n-gram that was not found. So this
        is the place to prefetch those.
        """

    def prefetch_log_prob(self, level: int, node: int) -> None:
        """Start to load what `read_log_prob` will read, unless `find_longer` has loaded it."""

    def read_log_prob(self, level: int, node: int) -> float:
        """Return the log probability of an n-gram's last token, given the others."""

    def read_backoff(self, level: int, node: int) -> float:
        """Return the log back-off weight of an n-gram below the top level."""

    def has_children(self, level: int, node: int) -> bool:
        """Tell whether a longer n-gram begins with this one, which is below the top level.

        It serves only to keep states short, so True is always a safe answer.
        """
