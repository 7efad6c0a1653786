"""Weigh the components, from features of their contexts. The token to come plays no part.

    factors = exp(output @ relu(hidden @ features))
    p(w|h) = the sum of factor * share(w) / the sum of factor * mass

A component's mass is the sum of its shares over all tokens, so p sums to 1 under any factors.

Arrays have a column for each prediction. The products are a kernel's and not NumPy's, so that they
use one thread, and a token's score does not depend on what is scored beside it.
"""

from typing import NamedTuple

import numpy as np

from tallygram.estimate.fitting import effective_size
from tallygram.runtime.arrays import F32, F64, Array, Out, spans
from tallygram.runtime.kernels import kernel

_UNITS = 24
_LARGEST_LOGIT = 10  # Keeps every factor finite and above zero.
_BATCH = 256
_EPOCHS, _FEWEST_STEPS = 10, 300
_RATE = 0.01
_DECAY, _MOST_DECAY = 10_000.0, 10.0  # The weight decay is the first over the size of the text.


class Evidence(NamedTuple):
    """What the gate reads and weighs, for some predictions."""

    features: F32
    """A row for each feature. The last is all ones."""
    shares: F32
    """A row for each component: the probability that it gives to the token."""
    masses: F32
    """A row for each component: the probability that it gives to all tokens together."""

    def take(self, columns: Array | slice) -> "Evidence":
        """Keep some of the predictions."""
        return Evidence._make(array[:, columns] for array in self)

    def probs(self, factors: F32) -> F64:
        """Return each token's probability, given a factor on each component."""
        shares: F64 = np.add.reduce(factors * self.shares, axis=0, dtype=np.float64)
        masses: F64 = np.add.reduce(factors * self.masses, axis=0, dtype=np.float64)
        return shares / masses


class Gate(NamedTuple):
    """A network with one hidden layer. Each array has a row for each unit that it feeds."""

    hidden: F32
    output: F32
    """Its last column is the bias."""

    def factors(self, features: F32) -> F32:
        """Return the factor on each component."""
        return self._forward(features)[1]

    def _forward(self, features: F32) -> tuple[F32, F32]:
        units = np.empty((len(self.hidden) + 1, features.shape[1]), np.float32)
        np.maximum(_product(self.hidden, features), 0, out=units[:-1])
        units[-1] = 1
        logits = _product(self.output, units)
        np.minimum(np.maximum(logits, -_LARGEST_LOGIT, out=logits), _LARGEST_LOGIT, out=logits)
        return units, np.exp(logits, out=logits)

    def _gradient(self, evidence: Evidence, counts: F32) -> "Gate":
        """Return the gradient of the loss, in which each prediction has a count."""
        units, factors = self._forward(evidence.features)
        masses, shares = factors * evidence.masses, factors * evidence.shares + 1e-30
        by_logit = masses * (counts / masses.sum(axis=0)) - shares * (counts / shares.sum(axis=0))
        by_unit = _product(self.output.T[:-1], by_logit) * (units[:-1] > 0)
        return Gate(_product(by_unit, evidence.features.T), _product(by_logit, units.T))


def fit_gate(evidence: Evidence, counts: F64, prior: F64) -> Gate:
    """Minimise the loss by Adam, from a gate whose factors are always `prior`.

    Weight decay pulls it back towards that gate, the harder the less text there is.
    """
    size, random = len(counts), np.random.default_rng(0)
    # Standard features make the steps even. The scaling is folded into the weights at the end.
    mean, spread = evidence.features.mean(axis=1), evidence.features.std(axis=1) + 0.1
    mean[-1], spread[-1] = 0, 1
    standard = (evidence.features - mean[:, None]) / spread[:, None]
    evidence = Evidence._make(map(np.ascontiguousarray, (standard, *evidence[1:])))
    # `point` holds all the weights in one array, and the gate's two matrices are views of it.
    cut = _UNITS * len(mean)
    point, velocity, scale = np.zeros((3, cut + len(prior) * (_UNITS + 1)), np.float32)
    gate = Gate(point[:cut].reshape(_UNITS, -1), point[cut:].reshape(len(prior), -1))
    gate.output[:, -1] = np.log(prior)
    anchor = point.copy()
    gate.hidden[:] = random.normal(0, 0.5 / np.sqrt(len(mean)), gate.hidden.shape)

    decay = min(_DECAY / effective_size(counts), _MOST_DECAY)
    scaled, order = (counts / counts.mean() / _BATCH).astype(np.float32), random.permutation(size)
    batches = [
        (Evidence._make(rows.take(order[part], axis=1) for rows in evidence), scaled[order[part]])
        for part in spans(size, _BATCH)
    ]
    steps = max(_EPOCHS * len(batches), _FEWEST_STEPS)
    for step in range(steps):
        slope = np.concatenate(gate._gradient(*batches[step % len(batches)]), axis=None)
        velocity += 0.1 * (slope - velocity)
        scale += max(0.01, 1 / (step + 1)) * (slope * slope - scale)
        rate = _RATE * (1 - step / steps)
        point -= rate * (velocity / (np.sqrt(scale) + 1e-6) + decay * (point - anchor))
    gate.hidden[:] /= spread
    gate.hidden[:, -1] -= (gate.hidden * mean).sum(axis=1)
    return gate


def _product(left: F32, right: F32) -> F32:
    product = np.zeros((len(left), right.shape[1]), np.float32)
    _multiply(left.ravel(), right.ravel(), len(right), product.ravel())
    return product


@kernel
def _multiply(left: F32, right: F32, inner: int, product: Out[F32]) -> None:
    """Add left @ right to `product`. Four rows of `right` at a time save loads and stores."""
    width = len(right) // inner
    for start in range(0, width, 256):
        for row in range(len(left) // inner):
            sums, k = product[row * width + start : row * width + min(start + 256, width)], 0
            while k < inner:
                w, a = left[row * inner + k :], right[k * width + start :]
                if k + 4 <= inner:
                    b, c, d = a[width:], a[2 * width :], a[3 * width :]
                    w0, w1, w2, w3 = w[0], w[1], w[2], w[3]
                    for i in range(len(sums)):
                        sums[i] += (w0 * a[i] + w1 * b[i]) + (w2 * c[i] + w3 * d[i])
                    k += 4
                else:
                    w0 = w[0]
                    for i in range(len(sums)):
                        sums[i] += w0 * a[i]
                    k += 1
