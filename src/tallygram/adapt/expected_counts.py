"""How often a model uses each n-gram when it generates text without end.

The model is a Markov chain. Its state is the longest stored context that the history ends with:
after "saw the old", a trigram model is in the state "the old", or in "old" if it lacks that. The
end of a sequence leads to the start of the next. Repeating the chain's step (power iteration)
gives the share of time spent in each state.

Multiplying p(the) p(old|the) would be simpler but wrong, since Kneser-Ney's lower-order
probabilities are not frequencies.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.adapt.normalising import NOISE, Draft
from tallygram.backoff.sums import exp
from tallygram.counts.runs import Run, each_run
from tallygram.counts.trie import add_by
from tallygram.runtime import progress
from tallygram.runtime.arrays import F32, F64, I32, Out
from tallygram.runtime.intrinsics import ahead, prefetch
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.text.spans import END, START

_EXTRA_ROUNDS = 3  # Steps beyond the model's order. More gain nothing.


def expected_counts(probs: Draft, backoffs: Sequence[F32], resources: Resources) -> Draft:
    """Return a model's expected counts in one prediction, from the stationary distribution.

    The mass of hw is the probability that the history ends with h and that w follows. The escape
    of h is the probability that it ends with h and that a token follows which h does not store.
    """
    chain = _Chain(probs, backoffs, resources)
    rounds = probs.trie.order + _EXTRA_ROUNDS
    with progress.task("Weighing contexts", rounds) as advance:
        for _ in range(rounds):
            chain.step()
            advance(1)
    return chain.counts()


class _Ngrams(NamedTuple):
    """One level of a model. Each array has an entry for each n-gram hw."""

    contexts: I32
    """The node of h, in the level below."""
    tokens: I32
    suffixes: I32
    """The node of h'w, in the level below."""
    probs: F64


class _Chain:
    """The distribution over a model's states. It starts even, since a model of alpha 0 can cycle.

    _states[n][context] is the probability of being in a context of n tokens. _flows[n][node] is
    the probability that an n-gram of level n is the one that predicts the next token.
    """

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
        """Move on by one token. The n-gram that predicted it becomes the next state."""
        flows, states, top = self._flows, self._states, self._top
        flows[0][START] = self._predict(END)
        # An n-gram of the top level is too long to be a context, so its suffix is the state.
        add_by(flows[top - 1], self._probs.suffixes[top], flows[top])
        states[1:], flows[:top] = flows[:top], states[1:]
        for used in states[0], *flows:
            used.fill(0)

    def counts(self) -> Draft:
        """Predict once more, and add each n-gram's flow to its suffixes, which also occur there.

        The result reuses the chain's arrays, so no step can follow.
        """
        probs, flows, states = self._probs, self._flows, self._states
        total = sum(level.sum() for level in states) or 1
        for level in states:
            level /= total
        self._predict(START)
        for n in range(self._top, 0, -1):
            add_by(flows[n - 1], probs.suffixes[n], flows[n])
        for arriving, escapes in zip(states, probs.escapes, strict=True):
            arriving *= escapes
        return Draft(probs.trie, probs.suffixes, flows, states)

    def _predict(self, ending: int) -> float:
        """Fill in the flows. Those of the token `ending` are left at zero, and their sum returned.

        A prediction arrives at h if it starts there, or backs off to it from a longer context.
        Each entry of `_states` is replaced by those arrivals:

            arriving(h) = state(h) + the sum of backoff(xh) arriving(xh) over x
            flow(hw) = p(w|h) (arriving(h) - the same sum, over only the xh that store w)
        """
        probs, flows, states = self._probs, self._flows, self._states
        ended = 0.0
        for level in range(self._top, 0, -1):
            weights = self._weights[level - 1]
            ngrams = _Ngrams(
                self._contexts[level], probs.trie.tokens[level], probs.suffixes[level],
                probs.masses[level],
            )  # fmt: skip
            ended += _flow(ngrams, states[level], weights, ending, flows[level], flows[level - 1])
            _back_off(states[level - 1], probs.suffixes[level - 1], states[level], weights)
        flows[0][:] = probs.masses[0] * np.maximum(states[0] - flows[0], 0)
        ended += float(flows[0][ending])
        flows[0][ending] = 0
        return ended


@kernel
def _back_off(suffix_arriving: Out[F64], suffixes: I32, arriving: F64, weights: F64) -> None:
    """Add each context's arrivals, times its back-off weight, to those of its suffix."""
    for i in range(len(suffixes)):
        prefetch(suffix_arriving, ahead(suffixes, i))
        suffix_arriving[suffixes[i]] += arriving[i] * weights[i]


@kernel
def _flow(
    ngrams: _Ngrams, arriving: F64, weights: F64, ending: int, flows: Out[F64], below: Out[F64]
) -> float:
    """Compute one level's flows, and return the total that predicts `ending`.

    `arriving` and `weights` hold each context's arrivals and back-off weight. Before the call,
    flows[hw] holds the arrivals at h that cannot predict w, because they backed off from a context
    that stores w. After it, flows[hw] is the flow of hw, and `below` holds those blocked arrivals
    for the n-grams of the level below.
    """
    contexts, tokens, suffixes, probs = ngrams
    ended = 0.0
    for i in range(len(suffixes)):
        prefetch(below, ahead(suffixes, i))
        mass = arriving[contexts[i]]
        below[suffixes[i]] += mass * weights[contexts[i]]
        flow = probs[i] * max(mass - flows[i], 0.0)
        ended += flow * (tokens[i] == ending)
        flows[i] = flow * (tokens[i] != ending)
    return ended
