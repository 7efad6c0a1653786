"""Entropy from the stored tokens alone equals a sum over the whole vocabulary."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.predicting import entropy


def ids_of(model, lines):
    return model.vocabulary.find(model.preparation.split("".join(f"{x}\n" for x in lines)))


def brute_force(model, context):
    try:
        return -sum(p * math.log(p) for p in model.predict(context).values() if p)
    except tg.DataError:
        return 0.0


def test_the_entropy_of_a_distribution_worked_by_hand():
    model = tg.train(["aba", "ada"], order=2, alpha=0)
    # Only a follows the start. After a come the end, b and d, with 1/2, 1/4 and 1/4.
    bits = model.token_table(["ab"], entropy=True)["entropy"]
    assert bits == pytest.approx([0, 1.5, 0], abs=1e-6)


@given(
    corpus=st.lists(st.text("abcdefghijkl", min_size=1, max_size=9), min_size=1, max_size=60),
    lines=st.lists(st.text("abcz", min_size=1, max_size=5), min_size=1, max_size=3),
    order=st.integers(1, 4),
    smoothing=st.sampled_from([tg.KneserNey(), tg.WittenBell(), tg.Additive(0.5), tg.Additive(0)]),
)
def test_entropies_equal_brute_force(corpus, lines, order, smoothing):
    model = tg.train(corpus, order=order, smoothing=smoothing)
    expected = [
        brute_force(model, line[:n]) if n >= 0 else 0
        for line in lines
        for n in range(-1, len(line) + 1)
    ]
    ids = ids_of(model._model, lines)
    for _ in range(2):  # The second time, the sums of wide contexts are remembered.
        np.testing.assert_allclose(entropy.entropies(model._model, ids), expected, atol=1e-9)
    # This way serves blends, whose scores have 32 bits.
    summed = entropy._by_distributions(model._model, ids, None)
    np.testing.assert_allclose(summed, expected, atol=1e-6)
