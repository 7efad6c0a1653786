"""The short cuts for one line give exactly what a batch gives."""

import functools
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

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
    assert model.score(text) == model.score_many([text])[0]
    model.write_scores([text], written := io.BytesIO(), json=True, explain=True)
    explained = [score._asdict() | {"token": str(score.token)} for score in model.explain(text)]
    assert explained == json.loads(written.getvalue())["tokens"]
