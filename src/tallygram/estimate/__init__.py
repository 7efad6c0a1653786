"""Turn counts into a model's probability tables.

A smoother divides up the counts, and `interpolation` turns the result into probabilities. Start
with `smoothers`, which has the textbook's additive smoothing, and Witten-Bell. `kneser_ney` is the
default smoother, and `fitting` tunes it on held-out text.
"""
