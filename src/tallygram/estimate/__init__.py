"""Turn counts into a model's probability tables.

A smoother says how much of each count is kept, and how much goes to the shorter context. From that,
`interpolation.py` computes probabilities. Read `smoothers.py` first, for additive smoothing and
Witten-Bell. `kneser_ney.py` is the default smoother, and `fitting.py` tunes it on held-out text.
"""
