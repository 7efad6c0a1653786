"""The likeliest text among alternatives, against scoring every text."""

import math
import random
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_clients import run
from test_kinds_of_model import KINDS, LINES, PREPARATIONS, VALID, subwords

import tallygram as tg

WORDS = ["The", "the", "red", "An old", "café", "fox", "hen", "runs", "sits.", "zebra", "", ""]
LETTERS = ["T", "h", "e", "he", "e r", "ed f", "o", "x", "é", "☃", "", ""]
MODEL = tg.train(["i want to go", "i want to go too", "i wont go", "two go"], unit="word", order=3)


def check(model, positions, n, gap=" "):
    """Compare with brute force. Texts that tie may come in any order."""
    texts = list({gap.join(filter(None, choice)) for choice in product(*positions)})
    scores = dict(zip(texts, model.score_many(texts), strict=True))
    expected = sorted((score for score in scores.values() if score > -math.inf), reverse=True)
    found = model.choose(positions, n)
    assert [each.log_prob for each in found] == pytest.approx(expected[:n], abs=1e-4)
    assert [scores[each.text] for each in found] == pytest.approx(expected[:n], abs=1e-4)
    assert len({each.text for each in found}) == len(found)
    return found


def lattices(alternatives, count, longest=5):
    for chance in map(random.Random, range(count)):
        sizes = [chance.randint(1, 4) for _ in range(chance.randint(0, longest))]
        yield [chance.sample(alternatives, size) for size in sizes], chance.choice([1, 3, 40])


def test_a_hand_worked_bigram():
    model = tg.train(["aba", "ada", "ada"], order=2, smoothing=tg.Additive(0))
    # After `a` come the end 3 times, `d` twice and `b` once. The text `aaa` is impossible.
    assert model.choose(["a", "abd", "a"]) == [
        ("ada", pytest.approx(math.log(2 / 6 * 3 / 6)), True),
        ("aba", pytest.approx(math.log(1 / 6 * 3 / 6)), True),
    ]
    assert model.choose(["a", "z"]) == model.choose(["a"], 0) == []


def test_the_result_is_as_that_of_complete():
    best = MODEL.choose([["i"], ["want", "wont"], ["to", "two", "too"], ["go"]], n=3)
    assert len(best) == 3
    assert best[0] == tg.Completion("i want to go", MODEL.score("i want to go"), True)
    assert MODEL.choose(iter([("i",), {"wont"}, np.array(["go"])]))[0].text == "i wont go"
    assert MODEL.choose([]) == [("", MODEL.score(""), True)]


@pytest.mark.parametrize("kind", [*KINDS, "pruned", "mixed"])
def test_every_kind_of_model(kind, tmp_path, request):
    model = tg.train(LINES, unit="word", order=4)
    if "blend" in kind:
        model = tg.train(LINES, unit="word", order=4, valid=VALID, blend=True, cache="c" in kind)
    elif kind == "pruned":
        model = tg.prune(model, threshold=0.003)
    elif kind == "mixed":
        model = tg.mix([model, tg.train(VALID, unit="word", order=2)])
    elif kind != "plain":
        path = tmp_path / ("m.tally" if kind == "compact" else "m.arpa")
        model.save(path, compact=kind == "compact")
        if building := KINDS[kind][1]:
            program = request.getfixturevalue("kenlm_bin") / "build_binary"
            run(program, *building.split(), path, path := tmp_path / "m.bin")
        model = tg.load(path)
    for positions, n in lattices(WORDS, 15):
        check(model, positions, n)
    if "blend" not in kind:  # There are too many texts here for a short list to hide a fault.
        check(model, [["An", "old", "the", "café", "fox", "runs.", "zebra", ""]] * 5, 20)


@pytest.mark.parametrize("name", [name for name in PREPARATIONS if name != "punctuation"])
def test_every_preparation(name, tmp_path):
    options, _ = PREPARATIONS[name] or subwords(name, tmp_path)
    model = tg.train(LINES, order=4, **options)
    for positions, n in lattices(LETTERS if name == "char" else WORDS, 20):
        check(model, positions, n, "" if name == "char" else " ")


@given(
    lines=st.lists(st.text("abc", min_size=1, max_size=6), min_size=1, max_size=8),
    order=st.integers(1, 6),
    smoothing=st.sampled_from(["kneser-ney", "witten-bell", tg.Additive(0), tg.Additive(0.1)]),
    positions=st.lists(st.lists(st.text("abcz", max_size=3), min_size=1, max_size=3), max_size=6),
    n=st.integers(1, 30),
)
def test_any_model_of_characters(lines, order, smoothing, positions, n):
    check(tg.train(lines, order=order, smoothing=smoothing), positions, n, "")


def test_a_large_lattice_against_viterbi_over_public_states(names):
    model, chance = tg.train(names, order=3), random.Random(0)
    positions = ["".join(chance.sample("abcdefghijklmnopqrstuvwxyz", 12)) for _ in range(30)]
    best = {model.start(): [0.0]}
    for tokens in [*positions, [tg.END]]:
        reached = {}
        for (state, scores), token in product(best.items(), tokens):
            log_prob, after = model.advance(state, token)
            reached.setdefault(after, []).extend(score + log_prob for score in scores)
        best = {state: sorted(scores, reverse=True)[:7] for state, scores in reached.items()}
    (expected,) = best.values()
    assert [each.log_prob for each in model.choose(positions, 7)] == pytest.approx(expected)


@pytest.mark.parametrize("order", [3, 64])
def test_more_alternatives_than_are_looked_up_at_once(order):
    chance, words = random.Random(0), [str(number) for number in range(400)]
    model = tg.train(
        [" ".join(chance.choices(words, k=2)) for _ in words], unit="word", order=order
    )
    check(model, [words, ["", *words[:20]]], 50)


def test_ties_and_repeated_texts_do_not_multiply_the_work():
    assert len({each.text for each in MODEL.choose([["x", "y", "z"]] * 2000, 10)}) == 10
    assert len(MODEL.choose([["go", "", "go go"]] * 60, 500)) == 121


def test_marks_are_spaced_as_in_the_corpus_and_words_stay_as_typed():
    model = tg.train(["Yes, they’re here."] * 9, unit="word", punctuation=True, lowercase=True)
    positions = [["YES"], ["", ","], ["their", "they're"], ["here"], ["?", "."]]
    text = "YES, they're here."
    assert model.choose(positions, 1) == [(text, model.score(text), True)]
    assert model.choose([["a"], ["@"], ["b"]])[0].text == "a @ b"  # `a@b` would be one token.


def test_a_model_of_sentences_can_end_one_inside_the_text():
    model = tg.train(["It ran. It sat. It ran it."] * 5, unit="word", split="sentences")
    (best,) = check(model, [["It"], ["sat.", "ran"], ["It", "it"], ["ran.", "it."]], 1)
    assert best.text == "It sat. It ran."


def test_a_blend_of_many_texts_is_scored_by_the_blend():
    blend = tg.train(LINES, unit="word", order=3, valid=VALID, blend=True)
    found = blend.choose([WORDS] * 6, 3)
    assert [each.log_prob for each in found] == pytest.approx([blend.score(f.text) for f in found])
    assert found[0].log_prob >= found[1].log_prob >= found[2].log_prob


@pytest.mark.parametrize("positions", [["i", "go"], [[]], [[1]], [None], [["a\nb"]], "i go", None])
def test_bad_positions_are_refused(positions):
    with pytest.raises(tg.UsageError, match="give each position as a list"):
        MODEL.choose(positions)
