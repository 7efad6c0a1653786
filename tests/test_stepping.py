"""Scoring a token at a time from a state."""

import math
import pickle
import weakref

import pytest

import tallygram as tg
from tallygram.api.model import base


def walk(model, state, tokens):
    log_probs = []
    for token in tokens:
        log_prob, state = model.advance(state, token)
        log_probs.append(log_prob)
    return log_probs, state


def test_steps_of_the_textbook_bigram():
    model = tg.train(["aba", "ada"], order=2, smoothing=tg.Additive(alpha=1))
    log_probs, _ = walk(model, model.start(), ["a", "b", tg.END])
    assert list(map(math.exp, log_probs)) == pytest.approx([3 / 6, 2 / 8, 1 / 5])


@pytest.mark.parametrize("order", [1, 2, 5])
def test_steps_are_the_scores_of_the_whole(order, names):
    model = tg.train(names, order=order, lowercase=True)
    for text in "emma", "Christopher", "x中q":
        log_probs, _ = walk(model, model.start(), [*text, tg.END])
        assert log_probs == [-token.loss for token in model.explain(text)]
        fragment, _ = walk(model, model.empty_state(), text)
        assert sum(fragment) == pytest.approx(model.score(text, start=False, end=False))


def test_states_are_equal_when_nothing_can_tell_them_apart(names):
    model = tg.train(names, order=3)
    one, other, third = (walk(model, model.start(), text)[1] for text in ("joan", "dan", "don"))
    assert len({one, other, third}) == 2
    assert one == other


def test_membership():
    model = tg.train(["red fox"], unit="word", lowercase=True)
    assert all(token in model for token in ("fox", "Fox", tg.END, tg.UNKNOWN))
    assert not any(
        token in model for token in ("hen", "", "red fox", "</s>", "\udc80", 3, None, [])
    )


def test_a_state_belongs_to_its_model_and_to_pickled_copies(names):
    model, other = tg.train(names, order=3), tg.train(["ab"], order=2)
    state = walk(model, model.start(), "zy")[1]
    for foreign in state, None, b"\xff" * 400, "ab":
        with pytest.raises(tg.UsageError, match="did not come from this model"):
            other.advance(foreign, "a")
    copy, copied_state = pickle.loads(pickle.dumps((model, state)))
    assert copy.advance(copied_state, "a") == model.advance(state, "a")


@pytest.mark.parametrize(("token", "message"), [("ab", "not one token"), (3, "give a token")])
def test_what_is_not_one_token_is_refused(token, message):
    model = tg.train(["ab"], order=2)
    with pytest.raises(tg.UsageError, match=message):
        model.advance(model.start(), token)


def test_unknown_tokens_are_not_remembered_for_ever(monkeypatch):
    class Token(str):
        """A string to which a weak reference can point."""

    monkeypatch.setattr(base, "_REMEMBERED", 10)
    model = tg.train(["red fox"], unit="word")
    before = model.advance(model.start(), tg.END)
    tokens = [Token(n) for n in range(100)]
    walk(model, model.start(), tokens)
    remembered = weakref.WeakSet(tokens)
    del tokens
    assert 0 < len(remembered) <= 10
    assert model.advance(model.start(), tg.END) == before


def test_the_end_as_kenlm_spells_it_is_not_scored_as_an_unknown_word():
    model = tg.train(["red fox"], unit="word")
    with pytest.raises(tg.UsageError, match=r"advance by tg\.END"):
        model.advance(model.start(), "</s>")
