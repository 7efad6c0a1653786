"""Sampling under rules that free sampling seldom meets, such as a rare ending.

`graph` lays the model out as states and edges, and `stages` does the same for the rules. From the
two, `lookahead` works out the probability that a sample can still go on to obey the rules, and
`sampler` weighs each next token by it. `ruts` hastens the look-ahead of a large model, and
`planner` chooses which look-aheads to try. `excluded` holds the samples that `unique` and
`novel` forbid to draw again.
"""
