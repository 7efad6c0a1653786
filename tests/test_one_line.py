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
    {},
    {"normalise": "ccnet"},
]
TEXTS = st.lists(st.sampled_from([*"abAz  .,\n\r\t\ufeff\u0301\xa0\x1c", "<s>", "</s>"])).map(
    "".join
)


@functools.cache
def trained(choice):
    return tg.train(LINES, order=3, **{"unit": "word"} | OPTIONS[choice])


@pytest.mark.parametrize("choice", range(len(OPTIONS)))
@given(TEXTS, st.booleans(), st.booleans())
def test_score_and_explain_equal_a_batch(choice, text, start, end):
    model, ends = trained(choice), {"start": start, "end": end}
    assert model.score(text, **ends) == model.score_many([text], **ends)[0]
    model.write_scores([text], written := io.BytesIO(), json=True, explain=True, **ends)
    explained = [
        score._asdict() | {"token": str(score.token)} for score in model.explain(text, **ends)
    ]
    assert explained == json.loads(written.getvalue())["tokens"]
