"""The batch of next-token distributions that decoders ask for."""

import numpy as np
import pytest
from arpa_reference import T
from reference import END, UNKNOWN, Reference

import tallygram as tg

LINES = ["red fox runs", "red hen sits", "old fox sits"]
CONTEXTS = ["", "red", "red fox", "old hen", "zz", "old red zz fox", "red"]


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("smoothing", ["kneser-ney", "witten-bell", "additive"])
def test_rows_follow_the_contexts_and_columns_the_vocabulary(smoothing, order):
    model = tg.train(LINES, order=order, unit="word", smoothing=smoothing)
    reference = Reference([line.split() for line in LINES], order, smoothing)
    tokens = [{tg.END: END, tg.UNKNOWN: UNKNOWN}.get(token, token) for token in model.vocabulary]
    expected = [[reference.probability(t, context.split()) for t in tokens] for context in CONTEXTS]
    rows = model.next_log_probs(iter(CONTEXTS))
    assert rows.dtype == np.float32
    assert rows.flags.c_contiguous
    np.testing.assert_allclose(rows, np.log(expected), atol=1e-5)


def test_an_imported_model_is_renormalised(tmp_path):
    (tmp_path / "t.arpa").write_text(T.replace("-0.187087", "-0.823909"))  # p(b|a) is 0.15.
    rows = tg.load(tmp_path / "t.arpa").next_log_probs(["a"])
    np.testing.assert_allclose(np.exp(rows), [[0.2, 0.4, 0.3, 0.1]], atol=1e-5)


def test_zero_is_minus_infinity_and_an_unseen_row_is_an_error():
    model = tg.train(["ab"], order=2, smoothing=tg.Additive(0))
    assert model.next_log_probs(["a"]).tolist() == [[-np.inf, -np.inf, 0]]
    with pytest.raises(tg.DataError, match="never saw"):
        model.next_log_probs(["a", "z"])


def test_a_batch_of_many_blocks_is_the_same_on_any_number_of_threads():
    model = tg.train([f"w{i} w{i * 7 % 30_000}" for i in range(30_000)], order=2, unit="word")
    contexts = [f"w{i}" for i in range(200)]
    rows = model.next_log_probs(contexts, threads=3)
    assert np.array_equal(rows, model.next_log_probs(contexts, threads=1))
    np.testing.assert_allclose(np.exp(rows[-1]), model.predict("w199").probabilities, rtol=1e-5)


def test_an_empty_batch_and_what_is_no_batch():
    model = tg.train(LINES)
    assert model.next_log_probs([]).shape == (0, len(model.vocabulary))
    for wrong in "red", [["red"]]:
        with pytest.raises(tg.UsageError):
            model.next_log_probs(wrong)


def test_a_context_may_end_in_a_final_sigma():
    model = tg.train(["ΚΩΣΤΑΣ"], order=7, smoothing=tg.Additive(0), lowercase=True)
    assert model.predict("ΚΩΣΤΑΣ")[tg.END] == model.predict("ΚΩΣ")["τ"] == 1


@pytest.mark.parametrize("compact", [False, True])
def test_a_state_is_a_context(compact, tmp_path):
    tg.train(LINES, order=3, unit="word").save(tmp_path / "m.tally", compact=compact)
    model, states = tg.load(tmp_path / "m.tally"), []
    for context in CONTEXTS:
        state = model.start()
        for word in context.split():
            state = model.advance(state, word)[1]
        states.append(state)
    np.testing.assert_allclose(model.next_log_probs(states), model.next_log_probs(CONTEXTS), 1e-6)


def test_the_empty_state_has_no_context():
    model = tg.train(LINES, order=3, unit="word")
    expected = [model.advance(model.empty_state(), token)[0] for token in model.vocabulary[:-1]]
    np.testing.assert_allclose(model.next_log_probs([model.empty_state()])[0, :-1], expected, 1e-5)


def test_a_foreign_state_and_ids_with_no_tokenizer_are_refused():
    model = tg.train(LINES, unit="word")
    with pytest.raises(tg.UsageError, match="did not come from this model"):
        model.next_log_probs([tg.train(["other"]).start()])
    with pytest.raises(tg.UsageError, match="no tokenizer"):
        model.next_log_probs([[1, 2]])
    with pytest.raises(tg.UsageError, match="no tokenizer"):
        model.next_log_probs(["red"], columns="tokenizer")
    with pytest.raises(tg.UsageError, match="vocabulary or tokenizer"):
        model.next_log_probs(["red"], columns="ids")
