"""How often a model uses each n-gram when it generates text without end.

The model is a Markov chain. Its state is the longest stored context that the history ends with,
and the end of a sequence leads to the start of the next. The chain rule is no substitute: it
would multiply lower-order probabilities, and those of Kneser-Ney are not frequencies.
"""

from collections.abc import Sequence

import numpy as np

from tallygram.adapt.normalising import NOISE, Draft
from tallygram.backoff.sums import exp
from tallygram.counts.runs import Run, each_run
from tallygram.runtime import progress
from tallygram.runtime.arrays import F32, F64, I32, Out
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.text.spans import END, START

_SETTLING = 3  # Rounds after the first guess has left the longest context. More gain nothing.


def expected_counts(probs: Draft, backoffs: Sequence[F32], resources: Resources) -> Draft:
    """Return a model's expected counts in one prediction, from the stationary distribution.

    The mass of hw is the probability that the history ends with h and that w follows. The escape
    of h is the probability that it ends with h and that a token follows which h does not store.
    """
    chain = _Chain(probs, backoffs, resources)
    rounds = probs.trie.order + _SETTLING
    with progress.task("Weighing contexts", rounds) as advance:
        for _ in range(rounds):
            chain.step()
            advance(1)
    return chain.counts()


class _Chain:
    """Power iteration. It starts with every state alike, since a model of alpha 0 can cycle."""

    def __init__(self, probs: Draft, backoffs: Sequence[F32], resources: Resources) -> None:
        trie = probs.trie
        self._probs, self._top = probs, trie.order - 1
        self._contexts = [resources.empty(size, np.int32) for size in trie.sizes]
        self._weights = [resources.empty(len(level), np.float64) for level in backoffs]
        self._flows = [resources.zeros(size, np.float64) for size in trie.sizes]
        self._states = [resources.empty(len(level), np.float64) for level in probs.escapes]

        def prepare(run: Run) -> None:
            self._contexts[level][run.nodes] = run.owners + run.contexts.start
            # A context that stores every token can have any weight; a huge one would drown others.
            weights = np.minimum(exp(backoffs[level - 1][run.contexts]), 1 / NOISE)
            self._weights[level - 1][run.contexts] = weights
            self._states[level][run.contexts] = 1

        self._states[0].fill(1)
        for level in range(1, trie.order):
            each_run(prepare, trie, level, resources.threads)

    def step(self) -> None:
        """Move on by one token."""
        flows, states, top = self._flows, self._states, self._top
        flows[0][START] = self._predict(END)
        _add_to(flows[top - 1], self._probs.links[top], flows[top])
        states[1:], flows[:top] = flows[:top], states[1:]
        for used in states[0], *flows:
            used.fill(0)

    def counts(self) -> Draft:
        """Predict once more, and credit each n-gram's flow to its suffixes too. This ends it."""
        probs, flows, states = self._probs, self._flows, self._states
        total = sum(level.sum() for level in states) or 1
        for level in states:
            level /= total
        self._predict(START)
        for n in range(self._top, 0, -1):
            _add_to(flows[n - 1], probs.links[n], flows[n])
        for arriving, escapes in zip(states, probs.escapes, strict=True):
            arriving *= escapes
        return Draft(probs.trie, probs.links, flows, states)

    def _predict(self, ending: int) -> float:
        """Turn states into arrivals and fill in the flows. Take out the flow of `ending`.

        arriving(h) = state(h) + the sum of backoff(xh) arriving(xh) over x
        flow(hw) = p(w|h) (arriving(h) - the same sum, over the xh that store w)
        """
        probs, flows, states = self._probs, self._flows, self._states
        ended = 0.0
        for level in range(self._top, 0, -1):
            passed = self._weights[level - 1]
            ngrams = self._contexts[level], probs.trie.tokens[level], probs.links[level]
            ended += _flow(
                *ngrams, probs.masses[level], states[level], passed, ending,
                flows[level], flows[level - 1],
            )  # fmt: skip
            _pass_down(states[level - 1], probs.links[level - 1], states[level], passed)
        flows[0][:] = probs.masses[0] * np.maximum(states[0] - flows[0], 0)
        ended += float(flows[0][ending])
        flows[0][ending] = 0
        return ended


@kernel
def _add_to(totals: Out[F64], links: I32, values: F64) -> None:
    """Add each value to the total that its link names."""
    for i in range(len(links)):
        prefetch(totals, ahead(links, i))
        totals[links[i]] += values[i]


@kernel
def _pass_down(shorter: Out[F64], links: I32, arriving: F64, weights: F64) -> None:
    for i in range(len(links)):
        prefetch(shorter, ahead(links, i))
        shorter[links[i]] += arriving[i] * weights[i]


@kernel
def _flow(
    contexts: I32, tokens: I32, links: I32, probs: F64, arriving: F64, weights: F64, ending: int,
    flows: Out[F64], shorter: Out[F64],
) -> float:  # fmt: skip
    """`flows` comes in as the arrivals that cannot use each n-gram, and `shorter` leaves so."""
    ended = 0.0
    for i in range(len(links)):
        prefetch(shorter, ahead(links, i))
        mass = arriving[contexts[i]]
        shorter[links[i]] += mass * weights[contexts[i]]
        flow = probs[i] * max(mass - flows[i], 0.0)
        ended += flow * (tokens[i] == ending)
        flows[i] = flow * (tokens[i] != ending)
    return ended
