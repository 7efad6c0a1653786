"""The steps by which kernels add up Z = sum of p and S = sum of p ln p. See `entropy.py`."""

import math

import numpy as np

from tallygram.runtime.kernels import inline


@inline
def entropy_terms(log_prob: float) -> tuple[float, float]:
    """Return p and p ln p, which is 0 where p is."""
    p = math.exp(np.float64(log_prob))
    return p, p * log_prob if p > 0 else 0.0


@inline
def backed_off(z: float, s: float, log_backoff: float) -> tuple[float, float]:
    """Return Z and S for some tokens, once each p is multiplied by a back-off weight."""
    weight, weight_term = entropy_terms(log_backoff if z > 0 else -np.inf)
    return weight * z, weight * s + weight_term * z
