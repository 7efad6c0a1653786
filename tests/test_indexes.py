"""A few lines are scored without indexes, and get the very scores that they get with them."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.api.model import base
from tallygram.backoff.model import NO_ROWS
from tallygram.text import vocabulary

LINES = ["wörd1 wörd2 wörd1", "wörd49999 wörd wörd10x", "! <unk> a <s> </s> 中", "", "wörd1\0 wörd"]


@pytest.fixture(scope="module")
def path(zipf, tmp_path_factory):
    path = tmp_path_factory.mktemp("indexes") / "zipf.tally"
    tg.train(zipf, unit="word", order=3).save(path)
    return path


def indexes_of(model):
    return "storage" in vars(model._model), "lexicon" in vars(model._model.vocabulary)


def test_a_small_job_builds_no_index_and_a_large_one_builds_both(path, zipf):
    model = tg.load(path)
    first = model.score_many(LINES[:1])
    assert indexes_of(model) == (False, False)
    model.score_many(zipf)
    assert indexes_of(model) == (True, True)
    assert model.score_many(LINES[:1]) == first


def test_bisection_finds_what_the_hash_table_finds(path, monkeypatch):
    monkeypatch.setattr(vocabulary, "_ENTRIES_PER_BISECTION", 1)
    words = tg.load(path)._model.vocabulary
    tokens = [*words.labels[3::50], words.labels[-1], "", *" ".join(LINES).split()]
    bisected = words.ids(tokens)
    assert "lexicon" not in vars(words)
    words.build_index()
    assert np.array_equal(bisected, words.ids(tokens))


def test_a_loop_over_a_huge_model_moves_to_the_quick_path(path, monkeypatch):
    monkeypatch.setattr(base, "_NGRAMS_PER_SLOW_LINE", sum(tg.load(path).info().ngrams))
    model = tg.load(path)
    first = model.score(LINES[0])
    assert indexes_of(model) == (False, False)
    assert model.score(LINES[0]) == first
    assert indexes_of(model) == (True, True)


@pytest.mark.parametrize(("start", "end"), [(True, True), (True, False), (False, 1), (0, None)])
def test_the_quick_path_scores_fragments_as_a_batch_does(path, start, end):
    model, lines = tg.load(path), [*LINES, "wörd1", "the cat"]
    expected = model.score_many(lines, start=start, end=end).tolist()
    assert [model.score(line, start=start, end=end) for line in lines] == expected
    assert model._score_line(lines[0], start, end, NO_ROWS) == expected[0]


@functools.cache
def small_model(unit, split, normalise):
    return tg.train(["a b", "ab ba", "é a"], order=3, unit=unit, split=split, normalise=normalise)


@settings(max_examples=500)
@given(
    st.text("ab é\t\u3000\ufeff\r\n", max_size=5),
    st.sampled_from(["char", "word"]),
    st.sampled_from(["lines", "none"]),
    st.sampled_from(["nfc", "none", "ccnet"]),
    st.booleans(),
    st.booleans(),
)
def test_one_text_scores_as_in_a_batch_whatever_its_edges(text, unit, split, normalise, start, end):
    model = small_model(unit, split, normalise)
    expected = model.score_many([text], start=start, end=end)[0]
    assert model.score(text, start=start, end=end) == expected


def test_a_line_from_a_file_takes_the_quick_path():
    model = small_model("word", "lines", "nfc")
    assert model.score("a b") == model._score_line("a b\n", True, True, NO_ROWS)
