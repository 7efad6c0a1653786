"""Meet a request."""

import numpy as np

from tallygram.backoff.model import BackoffModel
from tallygram.generate.chance import Chance
from tallygram.generate.collection import Collection
from tallygram.generate.free import FreeSampler
from tallygram.generate.request import Request
from tallygram.generate.rows import Rows
from tallygram.generate.rules import Rules
from tallygram.generate.samples import Samples
from tallygram.runtime import progress


def draw(model: BackoffModel, request: Request, seed: int | np.random.Generator | None) -> Samples:
    """Draw from the model, conditioned on the request's rules."""
    chance, rules, rows = Chance(seed), Rules.of(model, request), Rows.of(model, request)
    with progress.task("Sampling", request.n) as advance:
        found = Collection(model, request, rules.history, advance)
        free = FreeSampler(rows, model.order, rules, chance, request.n)
        while found.missing:
            found.add(free.draw(found.missing, 1 << 18))
    return found.samples()
