"""Sampling under rules that free sampling seldom meets, such as a rare ending.

`graph` lays out the model and the rules as graphs. From the two, `lookahead` works out the
probability that a sample can still go on to obey the rules, and `sampler` weighs each next token by
that probability.
"""
