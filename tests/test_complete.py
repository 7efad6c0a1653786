"""Completions are exactly the likeliest, as trying every filling shows."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.predicting import best_first
from tallygram.predicting.best_first import highest_log_prob

WORDS = ["a", "ab", "abc", "b", "ba", "é"]
SMOOTHERS = st.sampled_from([tg.KneserNey(), tg.WittenBell(), tg.Additive(0.3), tg.Additive(0)])
DOUBT = ["I have no doubt", "I have no doubt", "I have no door", "we have no idea at all"]


def log_prob(model, joiner, given, added, ended):
    """Add up what `explain` gives for the tokens added, and for the end if it is one of them."""
    losses = [score.loss for score in model.explain(joiner.join(given + added))]
    return -sum(losses[len(given) : len(given) + len(added) + ended])


def assert_best(found, expected, n):
    """`expected` maps each possible (text, ended) to its log probability."""
    best = sorted((p for p in expected.values() if p > -math.inf), reverse=True)[:n]
    assert [c.log_prob for c in found] == pytest.approx(best, abs=1e-9)
    assert [expected[c.text.strip(), c.ended] for c in found] == pytest.approx(best, abs=1e-9)
    assert len({(c.text, c.ended) for c in found}) == len(found)


@given(
    corpus=st.lists(
        st.lists(st.sampled_from(WORDS), min_size=1, max_size=5), min_size=1, max_size=9
    ),
    order=st.integers(1, 4),
    smoothing=SMOOTHERS,
    typed=st.lists(st.sampled_from(WORDS), max_size=2),
    begun=st.sampled_from(["", "", "a", "ab", "z"]),
    tokens=st.integers(1, 3),
    after=st.lists(st.sampled_from(WORDS), max_size=3),
    n=st.integers(0, 12),
)
def test_words_equal_brute_force(corpus, order, smoothing, typed, begun, tokens, after, n):
    model = tg.train(map(" ".join, corpus), unit="word", order=order, smoothing=smoothing)
    known, expected = [word for word in model.vocabulary if isinstance(word, str)], {}
    for length in range(tokens if after else bool(begun), tokens + 1):
        for fill in map(list, itertools.product(known, repeat=length)):
            if not fill or fill[0].startswith(begun):
                key = " ".join(typed + fill + after), length < tokens
                expected[key] = log_prob(model, " ", typed, fill + after, length < tokens)
    text = "".join(word + " " for word in typed) + begun
    assert_best(model.complete(text, n, tokens=tokens, after=" ".join(after)), expected, n)


@given(
    corpus=st.lists(st.text("ab", min_size=1, max_size=3), min_size=2, max_size=9),
    order=st.integers(1, 3),
    typed=st.text("ab", max_size=2),
    after=st.text("ab", max_size=3),
)
def test_characters_to_the_end_equal_brute_force(corpus, order, typed, after):
    model = tg.train(corpus, order=order, alpha=1, vocab=["a", "b"])
    fills = ("".join(s) for k in range(bool(after), 7) for s in itertools.product("ab", repeat=k))
    expected = {
        (typed + fill + after, True): log_prob(model, "", [*typed], [*fill, *after], True)
        for fill in fills
    }
    assert_best(model.complete(typed, 3, after=after), expected, 3)


@given(
    corpus=st.lists(st.text("abc", min_size=1, max_size=6), min_size=1, max_size=9),
    order=st.integers(2, 4),
    smoothing=SMOOTHERS,
    after=st.text("abc", min_size=1, max_size=3),
)
def test_no_history_beats_the_bound(corpus, order, smoothing, after):
    model = tg.train([*corpus, "abc"], order=order, smoothing=smoothing)
    histories = (list(h) for k in range(4) for h in itertools.product("abc", repeat=k))
    best = max(log_prob(model, "", history, [*after], False) for history in histories)
    ids = np.array(model._model.vocabulary.ids([*after]))
    assert best <= highest_log_prob(model._model, ids) + 1e-9


def test_an_unlikely_text_after_the_blank_does_not_prolong_the_search(monkeypatch):
    story = Path(__file__).parents[1] / "examples" / "story.txt"
    model = tg.train(story, order=7, split="sentences")
    monkeypatch.setattr(best_first, "_MOST_WORK", 1 << 21)
    assert len(model.complete("The ", after=" and the")) == 5
    monkeypatch.setattr(best_first, "highest_log_prob", lambda *_: 0)
    with pytest.raises(tg.LimitError):
        model.complete("The ", after=" and the")


@pytest.mark.parametrize("text", ["", "wörd1 ", "wörd1 wörd2", "wörd7 wörd3 wörd1 ", "zzz wörd4"])
def test_wide_rows_agree_with_predict(text, zipf):
    model = tg.train(zipf.read_text("utf-8").splitlines()[:9000], unit="word", order=3)
    context, _, begun = text.rpartition(" ")
    probs = [
        p
        for token, p in model.predict(context).items()
        if (token is tg.END and not begun) or (isinstance(token, str) and token.startswith(begun))
    ]
    for n in (5, 100, 300):
        found = [math.exp(completion.log_prob) for completion in model.complete(text, n)]
        assert found == pytest.approx(probs[:n], rel=1e-5)


def test_the_text_is_kept_as_it_was_typed():
    model = tg.train(DOUBT, unit="word", lowercase=True)
    assert [c.text for c in model.complete("I  have no Do")] == [
        "I  have no Doubt",
        "I  have no Door",
    ]
    assert model.complete("We have no", 1, tokens=3)[0].text == "We have no idea at"
    assert model.complete("have no ", 1, after="At all")[0].text == "have no idea At all"


def test_a_punctuation_mark_is_finished_already():
    model = tg.train(["Well, yes, sir.", "我们去。"], unit="word", punctuation=True)
    assert model.complete("Well,", 1)[0].text == "Well, yes"
    assert model.complete("Well, ", 1, after=", sir")[0].text == "Well, yes, sir"
    assert model.complete("我", 1, tokens=3)[0].text == "我们去。"


def test_the_command(cli):
    tg.train(DOUBT, unit="word").save("m.tally")
    found = json.loads(cli("complete", "m.tally", "I have no dou", "--json").out)
    assert [(c["text"], c["ended"]) for c in found] == [("I have no doubt", False)]
    assert "no doubt </s>" in cli("complete", "m.tally", "I have no doubt ").out
    assert "no way to complete" in cli("complete", "m.tally", "I have no xy").err
    assert "--tokens must be" in cli("complete", "m.tally", "I", "--tokens", 0, status=2).err


def test_a_search_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(best_first, "_MOST_WORK", 10_000)
    with pytest.raises(tg.LimitError, match="small `tokens`"):
        tg.train(["abcdefgh"], smoothing="uniform").complete("a", 500, tokens=9)


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize("typed", ["", "Sh", "She met Mr. "])
def test_a_model_of_sentences_completes_the_last_one(unit, typed):
    model = tg.train(["She met Mr. Fox. It is done. She left."], unit=unit, split="sentences")
    expected = [c._replace(text="It is done. " + c.text) for c in model.complete(typed, tokens=2)]
    assert model.complete("It is done. " + typed, tokens=2) == expected


def test_a_full_stop_ends_the_word_that_is_typed():
    model = tg.train(["I met Mr. Fox"], unit="word", punctuation=True)
    assert model.complete("I met Mr.", 1)[0].text == "I met Mr. Fox"
