"""Free sampling: draw from the model as it is.

`sampler` draws token by token, from distributions that `cache` keeps ready. `ranking` applies top-k
and top-p to them.
"""
