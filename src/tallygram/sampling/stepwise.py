"""Draw from a model that has no plain tables, by asking it for each next token's distribution.

Samples that break a rule are dropped, so those that are left follow the model given the rules. A
rule that is seldom met would take too long, and is refused.
"""

import numpy as np

from tallygram.runtime.arrays import F64
from tallygram.runtime.errors import LimitError
from tallygram.sampling.automata import DEAD
from tallygram.sampling.collection import Collection
from tallygram.sampling.distribution import ROUNDING
from tallygram.sampling.plan import Plan
from tallygram.sampling.randomness import RandomStream
from tallygram.sampling.request import Request
from tallygram.sampling.samples import ENDED, TRUNCATED
from tallygram.text.spans import END, START, UNKNOWN

# Work is counted in ids listed, not in seconds, so that a seed repeats a draw.
_WORK_OF_A_CALL, _WORK_OF_A_STEP = 10_000, 500  # Of asking the model, and of drawing a token.
_PATIENCE = 1 << 30  # The most work between one kept sample and the next: about ten seconds.
_REMEMBERED_IDS, _REMEMBERED_LENGTH = 1 << 22, 8  # Limits on the distributions kept.


def draw_stepwise(plan: Plan, stream: RandomStream, found: Collection) -> None:
    """Draw samples one by one, until enough of them obey the rules."""
    model, request, rules, work = plan.model, plan.request, plan.rules, 0
    (classes, moves, accepts), first = rules.automaton, len(rules.history)
    ids = np.concatenate([rules.history, np.empty(rules.longest + 1, np.int32)])
    remembered: dict[bytes | None, F64] = {}  # The distributions near the start, which recur.
    random = np.random.Generator(stream.bits).random
    while found.missing:
        state = 0
        for length in range(rules.longest + 1):
            work += _WORK_OF_A_STEP
            key = ids[first : first + length].tobytes() if length < _REMEMBERED_LENGTH else None
            if (sums := remembered.get(key)) is None:
                sums = shaped(model.next_probs(ids[: first + length]), request).cumsum()
                work += _WORK_OF_A_CALL + len(sums)
                if key is not None and len(remembered) * (len(sums) + 32) < _REMEMBERED_IDS:
                    remembered[key] = sums
            token = int(sums.searchsorted(random() * sums[-1], side="right"))
            if token == END or length == rules.longest:
                break
            ids[first + length], state = token, moves[state, classes[token]]
            if state == DEAD:
                break
        ids[first + length] = ENDED if token == END else TRUNCATED
        obeys = token == END and length >= rules.shortest and accepts[state]
        if (obeys or not rules.can_reject) and found.add(ids[first : first + length + 1]).any():
            work = 0
        elif work > _PATIENCE:
            raise LimitError(
                f"after {request.n - found.missing:,} of {request.n:,} samples, too few draws obey "
                "the rules, or are new enough; loosen the request. Rare rules need a model's "
                f"n-gram tables, but {model.why_no_tables}",
                code="too_rare",
            )


def shaped(probs: F64, request: Request) -> F64:
    """Return the weights to draw by: as `distribution.py` defines them, but not yet scaled."""
    probs[[START, UNKNOWN]] = 0
    top_k = 1 if request.temperature == 0 else request.top_k
    weights = probs
    if request.temperature not in (0, 1):
        weights = (probs / probs.max()) ** (1 / request.temperature)
    if top_k is None and request.top_p is None:
        return weights
    # Sorting the weights is several times quicker than sorting the ids by them.
    ranked = np.sort(weights)[::-1][:top_k]
    if request.top_p is not None and request.top_p < 1:
        sums = ranked.cumsum()
        ranked = ranked[: sums.searchsorted(sums[-1] * request.top_p * ROUNDING) + 1]
    is_kept = weights > ranked[-1]
    is_kept[np.flatnonzero(weights == ranked[-1])[: len(ranked) - np.count_nonzero(is_kept)]] = True
    return np.where(is_kept, weights, 0)
