"""The character bigram, against values worked by hand and the known figures for 32,033 names."""

import math

import numpy as np
import pytest

import tallygram as tg

CORPUS = ["aba", "ada"]


def bigram(corpus, smoothing, **options):
    return tg.train(corpus, order=2, smoothing=smoothing, **options)


def near(value):
    return pytest.approx(value, abs=1e-6)


def test_counts():
    counts = tg.count(CORPUS, order=2)
    assert counts.vocabulary == (tg.END, "a", "b", "d")
    assert counts.matrix().tolist() == [[0, 2, 0, 0], [2, 0, 1, 1], [0, 1, 0, 0], [0, 1, 0, 0]]
    assert counts.totals().tolist() == [2, 4, 1, 1]
    assert counts.matrix(["b", "a"]).tolist() == [[0, 1], [1, 0]]


def test_relative_frequency():
    model = bigram(CORPUS, tg.Additive(0))
    assert model.predict("a")[tg.END] == near(2 / 4)
    assert model.predict("a")["b"] == near(1 / 4)
    assert model.score("aba") == near(-2.079442)  # ln(1 * 1/4 * 1 * 1/2)
    result = model.evaluate(CORPUS)
    assert (result.loss, result.predictions) == (near(0.519860), 8)


def test_add_one_and_uniform():
    result = bigram(CORPUS, tg.Additive(1)).evaluate(CORPUS)
    assert (result.loss, result.uniform_loss) == (near(0.994140), near(1.386294))
    assert bigram(CORPUS, tg.Uniform()).evaluate(CORPUS).loss == near(math.log(4))


def test_fixed_vocabulary():
    model = bigram(CORPUS, tg.Additive(1), vocab=list("abcde"))
    assert model.info().vocabulary_size == 6
    assert model.predict("a")[tg.END] == near((2 + 1) / (4 + 6))
    assert model.predict("a")["c"] == near((0 + 1) / (4 + 6))
    assert model.matrix()[model.vocabulary.index("c")] == near([1 / 6] * 6)
    assert model.evaluate(CORPUS).uniform_loss == near(1.791759)


def test_names(data):
    counts = tg.count(data / "names.txt", order=2)
    table, index = counts.matrix(), counts.vocabulary.index
    assert table.sum() == counts.predictions == 228_146
    assert (table[index("n"), 0], table[0, index("a")]) == (6_763, 4_410)
    expected = {tg.Additive(0): 2.454014, tg.Additive(1): 2.454577, tg.Uniform(): 3.295837}
    for smoother, loss in expected.items():
        assert bigram(counts, smoother).evaluate(data / "names.txt").loss == near(loss)


def test_the_matrix_is_the_formula_and_numpy_accepts_its_rows(names):
    counts = tg.count(names, order=2)
    table, matrix = counts.matrix() + 0.3, bigram(counts, tg.Additive(0.3)).matrix()
    assert matrix.dtype == np.float64
    assert matrix.flags.c_contiguous
    assert matrix == near(table / table.sum(axis=1, keepdims=True))
    assert all(np.random.default_rng(0).choice(27, p=row) < 27 for row in matrix)


def test_the_check_catches_dividing_the_columns():
    table = tg.count(CORPUS, order=2).matrix()
    tg.check_matrix(table / table.sum(axis=1, keepdims=True))
    slip = table / table.sum(axis=1)
    assert slip.shape == table.shape
    with pytest.raises(tg.DataError, match=r"row 0 sums to 0\.5.*keepdims"):
        tg.check_matrix(slip)


@pytest.mark.parametrize("row", [[np.nan, 1], [np.inf, 0], [-0.5, 1.5]])
def test_the_check_catches_what_is_not_a_probability(row):
    with pytest.raises(tg.DataError, match="row 1, column 0"):
        tg.check_matrix([[0.5, 0.5], row])


def test_an_unseen_transition_is_counted_and_named():
    result = bigram(CORPUS, tg.Additive(0)).evaluate(["abda", "aba"])
    assert (result.loss, result.impossible) == (math.inf, 1)
    assert result.impossible_examples == ("'d' after 'b'",)


def test_an_unseen_row_scores_zero_and_cannot_be_predicted():
    model = bigram(CORPUS, tg.Additive(0), vocab=list("abcd"))
    assert model.score("ca") == -math.inf
    assert model.check().unseen > 0
    for ask in (lambda: model.predict("c"), model.matrix):
        with pytest.raises(tg.DataError, match=r"'c'.*0/0"):
            ask()


def test_training_loss_rises_with_alpha(names):
    losses = [bigram(names, tg.Additive(alpha)).evaluate(names).loss for alpha in (0, 0.1, 1, 10)]
    assert (np.diff(losses) > 0).all()


def test_a_full_stop_is_not_the_boundary():
    model = bigram(["st. john", "a b", "a_b"], tg.Additive(0))
    assert {".", " ", "_"} < set(model.vocabulary)
    assert model.predict("t")["."] == model.predict(".")[" "] == 1


def test_a_prediction_is_a_mapping_likeliest_first():
    prediction = bigram(CORPUS, tg.Additive(1)).predict("a")
    assert list(prediction) == [tg.END, "b", "d", "a"]
    assert dict(prediction) == near({tg.END: 3 / 8, "b": 2 / 8, "d": 2 / 8, "a": 1 / 8})
    assert [token for token, _ in prediction.top(2)] == [tg.END, "b"]
    assert not any(key in prediction for key in ("z", "</s>", tg.UNKNOWN, 1))
