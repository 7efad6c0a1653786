"""Every smoother against hand-worked values and the dictionary version of its formula."""

import math
import string

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

SMOOTHINGS = ["kneser-ney", "witten-bell", "additive", "uniform"]
corpora = st.lists(st.text("abcé字", min_size=1, max_size=9), min_size=1, max_size=25)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
@given(
    corpus=corpora,
    texts=st.lists(st.text("abcé字z", max_size=9), min_size=1, max_size=4),
    order=st.integers(1, 6),
    alpha=st.sampled_from([0, 0.1, 1, 7]),
    is_open=st.booleans(),
)
def test_scores_and_predictions_follow_the_formula(smoothing, corpus, texts, order, alpha, is_open):
    smoother = tg.Additive(alpha) if smoothing == "additive" else smoothing
    model = tg.train(corpus, order=order, smoothing=smoother, open_vocabulary=is_open)
    plain = reference.Reference(corpus, order, smoothing, alpha, is_open)
    assert model.check()
    expected = [plain.log_prob(text) for text in texts]
    assert model.score_many(texts) == pytest.approx(expected, abs=1e-5)
    assert [model.score(text) for text in texts] == model.score_many(texts).tolist()

    spelled = {tg.END: reference.END, tg.UNKNOWN: reference.UNKNOWN}
    row = [plain.probability(spelled.get(token, token), texts[0]) for token in model.vocabulary]
    if sum(row) == 0:
        with pytest.raises(tg.DataError, match="0/0"):
            model.predict(texts[0])
    else:
        assert model.predict(texts[0]).probabilities == pytest.approx(row, abs=1e-6)
        assert np.exp(model.next_log_probs(texts[:1])[0]) == pytest.approx(row, abs=1e-6)


def test_witten_bell_by_hand():
    model = tg.train(["aba", "ada"], order=2, smoothing=tg.WittenBell())
    unigram = (1 + 4 * 1 / 5) / (8 + 4)  # b once in 8 predictions of 4 kinds; V = 5.
    assert model.predict("a")["b"] == pytest.approx((1 + 3 * unigram) / (4 + 3))


def test_kneser_ney_by_hand_in_either_line_order():
    lines = ["p q", "q p", "p z", "p z"]
    for corpus in (lines, lines[::-1]):
        model = tg.train(corpus, order=2, unit="word")
        # a(z) = 1 of 8; t = 1, 2, 1, 0, so D = 0.2, 1.7, 3; V = 5.
        assert model.predict("unseen")["z"] == pytest.approx((1 - 0.2) / 8 + (6.6 / 8) / 5)
        assert model.predict("unseen")["z"] == pytest.approx(0.265)


@pytest.mark.parametrize(
    ("corpus", "unit"),
    [(["red fox runs", "red hen sits"], "word"), (["ab", "ba", "aa", "bb"], "char"), ("x", "char")],
)
def test_tiny_corpora_train_with_fixed_discounts(corpus, unit):
    model = tg.train(list(corpus), order=3, unit=unit)
    settings = model.info().settings
    assert model.check()
    assert 3 in settings["fixed_discount_orders"]
    assert settings["discounts"][2] == [0.5, 1, 1.5]


@pytest.mark.parametrize("order", [1, 12, 30, 64])
def test_orders_longer_than_the_text(order, tmp_path):
    tg.train([string.ascii_lowercase], order=order).save(tmp_path / "m.tally")
    model = tg.load(tmp_path / "m.tally")
    plain = reference.Reference([string.ascii_lowercase], order, "kneser-ney")
    text = string.ascii_lowercase * 50  # Longer than one window of the scorer.
    assert model.check()
    assert model.score(text) == pytest.approx(plain.log_prob(text), rel=1e-6)


def test_order_six_on_names(data):
    model = tg.train(data / "names-train.txt", order=6)
    assert model.evaluate(data / "names-test.txt").loss == pytest.approx(1.97785, abs=1e-4)


def test_unknown_tokens_are_in_the_loss_and_out_of_the_known_loss():
    model = tg.train(["a b"], order=2, unit="word", smoothing="additive", open_vocabulary=True)
    result = model.evaluate(["a zz"])
    a, unknown, end = 2 / 5, 1 / 5, 1 / 4  # V = 4, and the unknown class's row is uniform.
    assert result.loss == pytest.approx(-math.log(a * unknown * end) / 3)
    assert result.loss_known == pytest.approx(-math.log(a * end) / 2)
    assert (result.unknown, result.impossible) == (1, 0)
    assert model.vocabulary == (tg.END, "a", "b", tg.UNKNOWN)


def test_a_literal_unk_opens_the_vocabulary():
    model = tg.train(["the <unk> sat"], order=2, unit="word", smoothing=tg.Additive(0))
    result = model.evaluate(["the dog sat", "the <unk> sat"])
    assert (result.loss, result.predictions, result.unknown) == (0, 8, 2)
    assert model.predict("the")[tg.UNKNOWN] == 1


@given(
    corpus=corpora, order=st.integers(1, 4), vocab=st.sets(st.sampled_from("abcé字q"), min_size=1)
)
def test_a_fixed_vocabulary_counts_the_rest_as_unknown(corpus, order, vocab):
    model = tg.train(corpus, order=order, vocab=vocab)
    mapped = [[c if c in vocab else reference.UNKNOWN for c in line] for line in corpus]
    plain = reference.Reference(mapped, order, "kneser-ney")
    plain.tokens |= vocab
    assert model.vocabulary == (tg.END, *sorted(vocab), tg.UNKNOWN)
    texts = [*corpus, "qab"]
    assert model.score_many(texts) == pytest.approx(list(map(plain.log_prob, texts)), abs=1e-5)


def test_a_closed_vocabulary_must_cover_the_text():
    with pytest.raises(tg.DataError, match=r"'d'.*`open_vocabulary`"):
        tg.train(["aba", "ada"], smoothing="additive", vocab=["a", "b"])


def test_wide_rows_and_long_texts_follow_the_formula(zipf):
    lines = zipf.read_text("utf-8").splitlines()
    model = tg.train(lines[:4000], order=4, unit="word")
    plain = reference.Reference([line.split() for line in lines[:4000]], 4, "kneser-ney")
    texts = lines[3960:4040]
    expected = [plain.log_prob(text.split()) for text in texts]
    assert model.score_many(texts) == pytest.approx(expected, rel=1e-6)
    assert [model.score(text) for text in texts] == pytest.approx(expected, rel=1e-6)
    # Every stored n-gram is found.
    for line in lines[:4000:10]:
        assert [s.context for s in model.explain(line)][2:] == [3] * (len(line.split()) - 1)
