"""Free sampling: `sampler` draws token by token, from distributions that `cache` keeps ready."""
