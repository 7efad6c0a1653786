"""The two ways to apply top-k and top-p. The sampler is compiled once for each, when first used."""

from typing import NamedTuple, Protocol

from tallygram.runtime.arrays import I32
from tallygram.runtime.kernels import compiled_methods
from tallygram.sampling.distribution import SMALL_VOCABULARY, RowMaker, fill_row
from tallygram.sampling.free import ranking
from tallygram.sampling.free.cache import Cache

_SHORT_LIST = 8  # To list so few tokens is quicker than to draw and reject.


@compiled_methods
class Cutter(Protocol):
    """What the sampler asks of either way. Each also has the field `is_listed`."""

    def finish_layer(
        self, cache: Cache, maker: RowMaker, layer: int, nodes: I32, level: int
    ) -> None:
        """Add what is needed to a new layer, whose context is nodes[:level]."""

    def keeps_cell(self, cache: Cache, maker: RowMaker, top: int, source: int, cell: int) -> bool:
        """Tell whether the row of the layer `top` keeps a cell of the layer `source`."""

    def list_row(
        self, cache: Cache, maker: RowMaker, layer: int, nodes: I32, depth: int
    ) -> tuple[int, int]:
        """Do as `fill_row` does. `layer` is that of the contexts, if the cache has rankings."""


class Plain(NamedTuple):
    """Rows are either not cut, or listed in full and then cut."""

    is_listed: bool
    """Whether every token is drawn from a list, and none through layers."""

    def finish_layer(
        self, cache: Cache, maker: RowMaker, layer: int, nodes: I32, level: int
    ) -> None:
        """Add nothing."""

    def keeps_cell(self, cache: Cache, maker: RowMaker, top: int, source: int, cell: int) -> bool:
        """Keep every cell, since only rows that are not cut are drawn through layers."""
        return True

    def list_row(
        self, cache: Cache, maker: RowMaker, layer: int, nodes: I32, depth: int
    ) -> tuple[int, int]:
        """List the whole row, and cut it."""
        return fill_row(maker, nodes, depth)


class Ranked(NamedTuple):
    """Wide rows are cut as `ranking` describes."""

    is_listed: bool

    def finish_layer(
        self, cache: Cache, maker: RowMaker, layer: int, nodes: I32, level: int
    ) -> None:
        """Add the layer's rankings."""
        ranking.add_rankings(cache, maker, layer, nodes, level)

    def keeps_cell(self, cache: Cache, maker: RowMaker, top: int, source: int, cell: int) -> bool:
        """Count what ranks before the cell."""
        return ranking.is_kept(cache, maker, top, source, cell)

    def list_row(
        self, cache: Cache, maker: RowMaker, layer: int, nodes: I32, depth: int
    ) -> tuple[int, int]:
        """List only as far as the cut, if the rankings are precise enough."""
        if ranking.can_list(cache, layer):
            return ranking.fill_cut_row(cache, maker, layer)
        return fill_row(maker, nodes, depth)


def cutter_for(maker: RowMaker) -> Plain | Ranked:
    """Choose the quicker way for a maker's rows."""
    size = maker.vocabulary_size
    if not maker.is_cut or size <= SMALL_VOCABULARY or maker.power > ranking.HIGHEST_POWER:
        return Plain(maker.is_sorted)
    # With both cuts, top-p needs the mass of the top k, which takes a list.
    return Ranked(maker.top_k <= _SHORT_LIST or (maker.top_k < size and maker.top_p < 1))
