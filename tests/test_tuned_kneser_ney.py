"""Kneser-Ney with fitted parameters: still a proper model, and better on unseen text."""

import dataclasses
import math
import random
import re
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.estimate.fitting import _DRAWS, Fitter
from tallygram.estimate.kneser_ney import PerMass
from tallygram.runtime.resources import Resources
from tallygram.tuning.held_out import sample_held_out


@pytest.fixture(scope="module")
def lines(names):
    return random.Random(0).sample(names.read_text().split(), 5000)


@pytest.fixture(scope="module")
def verses(kjv):
    return kjv["train"].read_text().splitlines()


def fitter_of(counts, valid):
    held_out = sample_held_out(counts._counts, [valid], 1)
    return Fitter(counts._counts, held_out.ids, Resources(1)), held_out


def test_zero_weights_are_the_closed_form(lines):
    counts = tg.count(lines[:500], order=4)
    fitter, held_out = fitter_of(counts, lines[500:600])
    nothing = tg.KneserNey(fit=fitter.fit(0 * held_out.weights))
    scores = tg.train(counts, smoothing=nothing).score_many(lines)
    assert np.array_equal(scores, tg.train(counts).score_many(lines))


def test_factors_by_hand():
    counts = tg.count(["aab"], order=1)
    fitter, held_out = fitter_of(counts, ["b"])
    fit = dataclasses.replace(
        fitter.fit(held_out.weights),
        kept_weights=((math.log(3), *[0] * 8),),  # Triple what singletons keep.
        escape_weights=((math.log(2),),),
        unknown_boost=1.0,
    )
    # With the fixed discounts, a keeps 1; b and the end 0.5 * 3; the escape is 2 * 2, or 1 for each
    # of the four tokens; the unknown class keeps 1. That is 9 in all.
    found = tg.train(counts, smoothing=tg.KneserNey(fit=fit)).predict("")
    expected = {"a": 2 / 9, "b": 2.5 / 9, tg.END: 2.5 / 9, tg.UNKNOWN: 2 / 9}
    assert dict(found) == pytest.approx(expected)


@pytest.mark.parametrize(("draws", "tolerance"), [(10**6, 1e-4), (_DRAWS, 0.01)])
def test_the_fit_sees_the_model_that_is_saved(verses, monkeypatch, draws, tolerance):
    monkeypatch.setattr("tallygram.estimate.fitting._DRAWS", np.int64(draws))
    counts = tg.count(verses[:4000], order=4, unit="word")  # Several blocks in each level.
    fitter, held_out = fitter_of(counts, verses[4000:4200])
    fit = dataclasses.replace(fitter.fit(held_out.weights), unknown_boost=0.0)
    model = tg.train(counts, smoothing=tg.KneserNey(fit=fit))
    errors = model._model.score_ids(held_out.ids).log_probs - fitter.log_probs(fit)
    assert np.abs(errors[held_out.ids > 0]).mean() < tolerance


def test_gradient_matches_differences(lines):
    fitter, held_out = fitter_of(tg.count(lines[:800], order=4), lines[800:1000])
    shares, rng = held_out.weights / held_out.weights.sum(), np.random.default_rng(0)
    point = [rng.normal(0, 0.01, len(f)) for level in fitter._levels for f in level.features]

    def loss(flat):
        return fitter._loss(list(map(PerMass, flat[::2], flat[1::2])), shares)

    for index, slope in enumerate(loss(point)[1]):
        step = rng.normal(0, 1e-4, len(slope))
        up, down = (
            loss([w + sign * step if i == index else w for i, w in enumerate(point)])[0]
            for sign in (1, -1)
        )
        assert (up - down) / 2 == pytest.approx(slope @ step, rel=0.01, abs=2e-8)


TEXT = st.lists(st.text("abc", min_size=1, max_size=6), min_size=1, max_size=12)


@settings(max_examples=40)
@given(TEXT, TEXT, st.integers(1, 9), st.sampled_from([None, ["a", "b"], list("abcd")]))
def test_any_text_gives_a_proper_model(train, valid, order, vocab):
    model = tg.train(train, valid=[*valid, "zz"], order=order, vocab=vocab)
    assert model.check()
    assert np.isfinite(model.score_many(valid)).all()


@pytest.mark.parametrize("order", [2, 5])
@pytest.mark.parametrize(("size", "held"), [(200, 1), (200, 25), (200, 200), (2000, 250)])
def test_little_text_is_never_much_worse_than_the_closed_form(lines, order, size, held):
    for seed in range(3):
        text = random.Random(seed).sample(lines, len(lines))
        counts, test = tg.count(text[:size], order=order), text[size + held :]
        tuned = tg.train(counts, valid=text[size : size + held]).evaluate(test)
        assert tuned.perplexity < 1.002 * tg.train(counts).evaluate(test).perplexity


def test_the_gain_is_not_taken_from_unknown_words(verses):
    text = random.Random(0).sample(verses, 1400)
    counts = tg.count(text[:200], order=3, unit="word")
    closed, tuned = (tg.train(counts, valid=v).evaluate(text[400:]) for v in (None, text[200:400]))
    assert tuned.unknown > 0.1 * tuned.predictions
    assert tuned.perplexity_known < 0.97 * closed.perplexity_known
    assert tuned.perplexity < 0.97 * closed.perplexity


def test_tune_judges_a_fit_on_text_that_it_did_not_see(lines):
    train, valid = lines[:3000], lines[3000:]
    result = tg.tune(train, valid=valid, order=5, smoothing="kneser-ney")
    closed, tuned = result.candidates
    assert result.valid_loss + 0.002 < tuned.valid_loss < closed.valid_loss
    assert result.model.info() == tg.train(train, valid=valid, order=5).info()


def test_training_text_cannot_tune(lines, caplog):
    model = tg.train(lines, valid=lines[:500])
    assert model.info() == tg.train(lines).info()
    assert "100% of the sequences" in caplog.text


def test_same_parameters_whatever_the_threads_and_line_order(verses, saved):
    one, other = (
        tg.train(verses[:9000][::step], valid=verses[9000:9300][::step], unit="word", threads=n)
        for step, n in ((1, 1), (-1, 3))
    )
    assert one.info() == other.info()
    assert saved(one) == saved(other)


def test_beats_lmplz(kjv, kenlm_bin, tmp_path):
    def run(program, *arguments, text):
        with text.open("rb") as file:
            command = [kenlm_bin / program, *arguments]
            return subprocess.run(command, stdin=file, capture_output=True, check=True).stdout

    arpa = tmp_path / "peer.arpa"
    run("lmplz", "-o", "3", "-S", "100M", "-T", tmp_path, "--arpa", arpa, text=kjv["train"])
    summary = run("query", "-v", "summary", arpa, text=kjv["test"])
    peer = float(re.findall(rb"excluding OOVs:\s*(\S+)", summary)[0])
    model = tg.train(kjv["train"], valid=kjv["valid"], unit="word", order=3)
    assert model.evaluate(kjv["test"]).perplexity_known < 0.988 * peer
