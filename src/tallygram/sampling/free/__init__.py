"""Free sampling: draw from the model as it is, and drop the samples that break a rule.

`sampler.py` draws token by token. `cache.py` keeps the distribution of each context that it has
met, and `ranking.py` applies top-k and top-p to those distributions.
"""
