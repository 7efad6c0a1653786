"""Free sampling: `sampler` draws token by token, from distributions that `cache` keeps ready.

`layers` makes those distributions. `cutters` applies top-k and top-p, to wide ones by `ranking`.
"""
