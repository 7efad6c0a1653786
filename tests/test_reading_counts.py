"""Looking n-grams up in counts, listing them, and making counts from the textbook's table."""

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

LABELS = {reference.START: tg.START, reference.END: tg.END}
BOOK = ["aba", "ada"]
# The boundary, then a to e.
N = np.zeros((6, 6), np.int32)
N[0, 1], N[1, 0], N[1, 2], N[1, 4], N[2, 1], N[4, 1] = 2, 2, 1, 1, 1, 1


@given(
    lines=st.lists(st.text("abc", min_size=1, max_size=6), min_size=1, max_size=12),
    order=st.integers(1, 4),
    query=st.text("abcz", min_size=1, max_size=4),
    n=st.integers(0, 5),
)
def test_counts_equal_a_counter(lines, order, query, n):
    counts, query = tg.count(lines, order=order), query[:order]
    expected = {
        tuple(LABELS.get(token, token) for token in ngram): count
        for ngram, count in reference.count(lines, order).items()
    }
    assert dict(counts.items()) == expected
    assert {ngram: counts[ngram] for ngram in counts} == expected
    assert counts[query] == expected.get(tuple(query), 0)
    assert (query in counts) == (tuple(query) in expected)
    for context in ((), tuple(query[:-1])):
        listed = [(g, c) for g, c in counts.items(order) if g[: len(context)] == context]
        listed.sort(key=lambda item: -item[1])
        assert counts.most_common(n, order=order, after=context) == listed[:n]
        assert counts.most_common(order=order, after=context) == listed


def test_words_are_prepared_as_the_text_was():
    counts = tg.count(["Of the people", "of the"], unit="word", lowercase=True, order=3)
    assert counts["OF", "The"] == counts["Of  the"] == counts[tg.START, "of"] == 2
    assert counts[tg.END, "of"] == counts[tg.END] == counts[tg.START] == 2
    assert counts["of", "nothing"] == counts[tg.UNKNOWN] == 0
    assert counts.most_common(after="the") == [(("the", tg.END), 1), (("the", "people"), 1)]
    assert counts.most_common(1) == [((tg.START, "of", "the"), 2)]
    with pytest.raises(tg.UsageError, match=r"4 tokens.*`order=4`"):
        counts["of the people too"]
    with pytest.raises(tg.UsageError, match="tuple of tokens"):
        counts[0]


def test_a_prediction_prepares_the_token_that_is_looked_up():
    prediction = tg.train(["the door", "café"], unit="word", lowercase=True).predict("The")
    assert prediction["Door"] == prediction["door"] > prediction["CAFE\u0301"] > 0
    assert "Window" not in prediction
    assert tg.START not in prediction


@pytest.mark.parametrize(
    "tokens",
    [
        "abcde",
        ".abcde",
        [tg.END, *"abcde"],
        dict(enumerate(".abcde")),
        {".": 0, "e": 5, "a": 1, "b": 2, "c": 3, "d": 4},
    ],
)
def test_the_textbooks_table_gives_the_textbooks_model(tokens):
    counts = tg.Counts.from_matrix(N.tolist(), tokens)
    assert (counts.matrix() == N).all()
    model = tg.train(counts, alpha=1)
    assert model.predict("a")[tg.END] == pytest.approx(0.3)
    np.testing.assert_allclose(model.matrix(), (N + 1) / (N + 1).sum(1, keepdims=True), 1e-6)
    assert tg.train(counts, alpha=0).evaluate(BOOK).loss == pytest.approx(0.519860, abs=1e-6)


def test_a_table_in_any_order_trains_as_its_text_does(tmp_path):
    rows = [0, 4, 1, 2]
    tg.Counts.from_matrix(N[np.ix_(rows, rows)].astype(np.float32), "dab").save(tmp_path / "n")
    model = tg.train(tmp_path / "n")
    assert (model.matrix() == tg.train(BOOK, order=2).matrix()).all()
    assert model.sample(3, seed=0).seen is None
    with pytest.raises(tg.DataError, match="novel"):
        tg.train([tg.count(BOOK, order=2), tg.count(tmp_path / "n")]).sample(novel=True)


def test_a_tensor_with_gradients_is_taken():
    class Tensor:  # As in PyTorch, NumPy cannot read it, but `tolist` works.
        requires_grad = True

        def __array__(self, *_, **__):
            raise RuntimeError

        def tolist(self):
            return [[0.0, 1.0], [2.0, 0.0]]

    assert tg.Counts.from_matrix(Tensor(), "a").totals().tolist() == [1, 2]
    with pytest.raises(tg.DataError, match="row 1 sums to 2"):
        tg.check_matrix(Tensor())


def test_totals_are_those_of_the_rows():
    assert tg.Counts.from_matrix([[0, 5], [2, 1]], "a").totals().tolist() == [5, 3]


@pytest.mark.parametrize(
    ("matrix", "tokens", "message"),
    [
        (N[:5], "abcde", r"shape \(5, 6\)"),
        (N[0], "abcde", "square"),
        ([[1, 2], [3]], "a", "square table of numbers"),
        ([["1", "2"], ["3", "4"]], "a", "square table of numbers"),
        (-N, "abcde", "row 0, column 1 is -2"),
        (N / 4, "abcde", "row 0, column 1 is 0.5.*not the probabilities"),
        ([[1, np.nan], [1, 1]], "a", "is nan"),
        (0 * N, "abcde", "no sequence ends"),
        (N, "abc", "needs 5 tokens"),
        (N, "abcdd", "different"),
        (N, set("abcde"), "no order"),
    ],
)
def test_a_bad_table_is_refused(matrix, tokens, message):
    with pytest.raises(tg.DataError, match=message):
        tg.Counts.from_matrix(matrix, tokens)


def test_a_full_stop_in_the_vocabulary_is_explained(caplog):
    tg.train(["a.b"], order=2, alpha=1, vocab=list(".abcde"))
    assert not caplog.text
    tg.train(BOOK, order=2, alpha=1, vocab=list(".abcde"))
    assert "V is 7. Leave it out for V = 6" in caplog.text


@pytest.mark.parametrize("context", [".", ".ab"])
def test_a_full_stop_for_the_start_is_explained(context, caplog):
    model = tg.train(BOOK, order=2, alpha=1)
    model.predict(context)
    assert "not the boundary" in caplog.text
    with pytest.raises(KeyError, match=r"the end is tg\.END"):
        model.predict("a")["."]
