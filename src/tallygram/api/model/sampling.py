"""The methods of `Model` that generate text."""

import functools
from typing import TYPE_CHECKING, Unpack

import numpy as np

from tallygram.api.model.base import ModelBase
from tallygram.api.options import SamplingOptions, with_options

if TYPE_CHECKING:
    from tallygram.sampling.repeated import Samplers
    from tallygram.sampling.samples import Samples


class Sampling(ModelBase):
    """Generate text."""

    @with_options
    def sample(
        self,
        n: int = 10,
        *,
        seed: "int | np.random.Generator | None" = None,
        **options: Unpack[SamplingOptions],
    ) -> "Samples":
        """Draw `n` sequences from the model, conditioned exactly on any rules, such as `suffix`.

        If fewer than `n` exist, this raises NotEnoughSamplesError, whose `samples` holds them.

        Args:
            n: How many samples to draw.
            seed: An integer or a NumPy generator. One seed repeats a draw within a release.
        """
        return self._samplers.draw(n, options, seed)

    @functools.cached_property
    def _samplers(self) -> "Samplers":
        from tallygram.sampling.repeated import Samplers

        check = self._context_check
        return Samplers(self._model, lambda prefix: check.warn_if_unknown(prefix, "the prefix"))
