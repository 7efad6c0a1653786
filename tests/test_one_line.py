"""The short cuts for one line give exactly what a batch gives."""

import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.scoring.scored import WHOLE

LINES = ["a b, a.", "b a b", "A é!", "a. B a"]
OPTIONS = [
    {"punctuation": True},
    {"punctuation": True, "normalise": "ccnet", "split": "none"},
    {"split": "sentences"},
    {"normalise": "none"},
    {"unit": "char", "lowercase": True},
]
TEXTS = st.lists(st.sampled_from([*"abAz  .,\n\r\t\ufeff\u0301", "<s>", "</s>"])).map("".join)


@functools.cache
def trained(choice):
    return tg.train(LINES, order=3, **{"unit": "word"} | OPTIONS[choice])


@pytest.mark.parametrize("choice", range(len(OPTIONS)))
@given(TEXTS)
def test_score_and_explain_equal_a_batch(choice, text):
    model = trained(choice)
    scored = model._scored(text, WHOLE)
    assert model.score(text) == scored.records.log_prob[0]
    assert model.explain(text) == [t for piece in scored.explanation().chunks(0) for t in piece]
