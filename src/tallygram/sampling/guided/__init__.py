"""Sampling under rules that free sampling seldom meets, such as a rare ending.

`graph.py` turns the model and the rules into two graphs. From them, `lookahead.py` works out the
probability that a half-drawn sample will go on to obey the rules. `sampler.py` multiplies each next
token's probability by that.
"""
