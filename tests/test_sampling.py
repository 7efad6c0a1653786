"""Sampling without rules."""

import json
import pickle
import random
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

import tallygram as tg
from tallygram.sampling.free import cache

SMOOTHERS = [tg.KneserNey(), tg.WittenBell(), tg.Additive(0.3), tg.Additive(0), tg.Uniform()]


def step(model, context, temperature=1, top_k=None, top_p=None):
    """One step of sampling, worked out from what `predict` shows."""
    shown = [(t, p) for t, p in model.predict(context).items() if p and t is not tg.UNKNOWN]
    row = [(token, (p / shown[0][1]) ** (1 / temperature)) for token, p in shown][:top_k]
    total, kept = sum(p for _, p in row), {}
    for token, p in row:
        if p and (top_p is None or sum(kept.values()) < top_p * total * (1 - 1e-6)):
            kept[token] = p
    total = sum(kept.values())
    return {token: p / total for token, p in kept.items()}


def fit(counts, probabilities):
    """Return the p-value of a chi-squared test, with rare outcomes pooled."""
    assert set(counts) <= set(probabilities)
    total, observed, expected = sum(counts.values()), [0], [0.0]
    for outcome, probability in sorted(probabilities.items(), key=lambda item: -item[1]):
        if expected[-1] >= 10:
            observed.append(0), expected.append(0.0)
        observed[-1] += counts[outcome]
        expected[-1] += probability * total
    if len(expected) > 1 and expected[-1] < 10:
        observed[-2:], expected[-2:] = [sum(observed[-2:])], [sum(expected[-2:])]
    return chisquare(observed, expected).pvalue if len(expected) > 1 else 1


def assert_fits(counts, probabilities):
    assert fit(counts, probabilities) > 1e-4


def word_lines(size):
    chance, words = random.Random(0), [f"w{i}" for i in range(size)]
    zipf = [1 / (rank + 1) for rank in range(size)]
    return [" ".join(chance.choices(words, zipf, k=chance.randint(1, 6))) for _ in range(1500)]


def two_steps(model, prefix, n, **shaping):
    """Return the counts and the probabilities of the next two words, the end included."""
    given = len(prefix.split())
    samples = model.sample(n, seed=1, prefix=prefix, truncate_at=given + 2, **shaping)
    expected = {}
    for first, p in step(model, prefix, **shaping).items():
        if first is tg.END:
            expected[()] = p
            continue
        for second, q in step(model, f"{prefix} {first}", **shaping).items():
            expected[(first,) if second is tg.END else (first, second)] = p * q
    return Counter(tuple(text.split()[given:]) for text in samples.texts), expected


@pytest.mark.parametrize("size", [8, 150], ids=["listed", "layered"])
@pytest.mark.parametrize("smoother", SMOOTHERS, ids=repr)
@pytest.mark.parametrize("order", [1, 2, 4])
def test_frequencies_match_predict(order, smoother, size):
    model = tg.train(word_lines(size), unit="word", order=order, smoothing=smoother)
    assert_fits(*two_steps(model, "w0", 60_000))


@pytest.mark.parametrize(
    "shaping",
    [
        {"temperature": 0.4},
        {"temperature": 3},
        {"top_k": 60},
        {"top_p": 0.9},
        {"temperature": 1.5, "top_k": 40, "top_p": 0.8},
    ],
    ids=str,
)
def test_shaping_applies_to_each_step(shaping):
    model = tg.train(word_lines(150), unit="word", order=3)
    assert_fits(*two_steps(model, "w1 unheard", 60_000, **shaping))


def test_the_fit_notices_a_slightly_wrong_distribution():
    model = tg.train(word_lines(8), unit="word", order=2)
    counts, _ = two_steps(model, "w0", 60_000, temperature=1.05)
    assert fit(counts, two_steps(model, "w0", 1)[1]) < 1e-6


def test_a_context_that_overrides_nearly_all_of_its_back_off(tmp_path):
    rare = [f"-9 w{i}" for i in range(200)]
    lines = ["\\data\\", "ngram 1=203", "ngram 2=2", "\\1-grams:", "-99 <s> 0", "-7 </s>", "0 a"]
    path = tmp_path / "m.arpa"
    path.write_text("\n".join([*lines, *rare, "\\2-grams:", "-7 <s> a", "0 a </s>", "\\end\\\n"]))
    assert_fits(*two_steps(tg.load(path), "", 5000))


@pytest.mark.parametrize("shaping", [{}, {"top_p": 0.95}, {"top_k": 3}], ids=str)
def test_a_full_cache_changes_nothing(monkeypatch, shaping):
    model = tg.train(word_lines(150), unit="word", order=4)
    roomy = model.sample(300, seed=3, **shaping)
    monkeypatch.setattr(cache, "_MOST_CELLS", 0)
    model = pickle.loads(pickle.dumps(model))  # A copy has no cache yet.
    assert model.sample(300, seed=3, **shaping) == roomy
    assert_fits(*two_steps(model, "w0", 5000, **shaping))


def test_the_textbook_bigram():
    model = tg.train(["aba", "ada"], order=2, smoothing=tg.Additive(0))
    counts = Counter(len(text) for text in model.sample(20_000, seed=0).texts)
    assert_fits(counts, {2 * loops + 1: 0.5 ** (loops + 1) for loops in range(40)})


def test_one_generator_is_consumed_from_draw_to_draw(names):
    model = tg.train(names)
    before = np.random.get_state()[1].tolist(), random.getstate()
    whole, generator = model.sample(20, seed=7).texts, np.random.default_rng(7)
    assert [model.sample(1, seed=generator)[0].text for _ in whole] == whole
    assert len(set(whole)) > 15
    assert model.sample(20, seed=8).texts != whole != model.sample(20).texts
    assert (np.random.get_state()[1].tolist(), random.getstate()) == before


@pytest.mark.parametrize("options", [{}, {"suffix": "qq", "unique": True, "novel": True}], ids=str)
def test_a_seed_ignores_line_order_and_saving(names, tmp_path, options):
    lines = names.read_text().lower().split()
    tg.train(lines[::-1]).save(tmp_path / "m.tally")
    again = tg.load(tmp_path / "m.tally").sample(30, seed=5, **options)
    assert list(tg.train(lines).sample(30, seed=5, **options)) == list(again)


@pytest.mark.parametrize("order", [1, 12, 30, 64])
def test_any_order(order):
    alphabet = "abcdefghijklmnopqrstuvwxyz"
    assert len(tg.train([alphabet], order=order).sample(5, seed=0)) == 5
    exact = tg.train([alphabet * 4], order=order, smoothing=tg.Additive(0))
    assert len(exact.sample(1, seed=0, min_length=104, max_length=104)[0].text) == 104


def test_truncation_is_marked_wherever_it_is_shown(cli):
    model = tg.train(["abc"], order=2, smoothing=tg.Additive(0))
    assert model.sample(1, truncate_at=3)[0] == tg.Sample("abc", truncated=False, seen=True)
    cut = model.sample(1, truncate_at=2, prefix="a")
    assert cut[0] == tg.Sample("ab", truncated=True, seen=False)
    assert all("[truncated]" in shown for shown in (repr(cut), str(cut[0]), cut._repr_html_()))
    model.save("m.tally")
    result = cli("sample", "m.tally", "-n", 1, "--truncate-at", 2)
    assert result.out == "ab [truncated]\n"
    assert "1 of 1 samples were truncated" in result.err
    result = cli("sample", "m.tally", "-n", 1, "--truncate-at", 2, "--json")
    assert json.loads(result.out) == {"text": "ab", "truncated": True, "seen": False}


def test_a_run_that_never_ends_is_truncated():
    model = tg.train(["aaaa"], order=2, smoothing=tg.Additive(0))
    assert model.sample(1, temperature=0)[0] == tg.Sample("a" * 1000, True, False)


def test_an_empty_sample_is_an_outcome():
    samples = tg.train(["a"], order=2, smoothing=tg.Uniform()).sample(50, seed=0)
    assert tg.Sample("", truncated=False, seen=False) in samples


def test_top_p_keeps_a_token_that_reaches_it_exactly():
    model = tg.train(["a"] * 7 + ["b"] * 3, order=2, smoothing=tg.Additive(0))
    assert set(model.sample(200, seed=0, top_p=0.7).texts) == {"a"}
    assert set(model.sample(200, seed=0, top_p=0.71).texts) == {"a", "b"}


def test_rows_with_nothing_to_draw():
    closed = tg.train(["ab"], order=2, smoothing=tg.Additive(0))
    with pytest.raises(tg.DataError, match="0/0"):
        closed.sample(prefix="z")
    masked = tg.train(["the <unk> sat", "a cat"], unit="word", order=2, smoothing=tg.Additive(0))
    with pytest.raises(tg.DataError, match="only the unknown class"):
        masked.sample(50, seed=0)
    assert set(masked.sample(50, seed=0, max_length=9).texts) == {"a cat"}


def test_samples_are_a_sequence_and_pickle(names):
    samples = tg.train(names).sample(200, seed=0)
    known = set(names.read_text().split())
    assert [sample.seen for sample in samples] == [text in known for text in samples.texts]
    assert 0 < samples.seen.sum() < 200
    assert samples[-1] == list(samples)[199] == samples[150:][49]
    assert list(pickle.loads(pickle.dumps(samples))) == list(samples)
    assert tg.train(names).sample(0).texts == []


def test_the_command_counts_copies_and_warns_of_an_unknown_prefix(cli, names):
    model = tg.train(names.read_text().lower().split())
    model.save("m.tally")
    samples, result = model.sample(100, seed=2), cli("sample", "m.tally", "-n", 100, "--seed", 2)
    assert result.out.splitlines() == samples.texts
    assert f"{samples.seen.sum()} of 100 samples" in result.err
    assert "letter case" in cli("sample", "m.tally", "--prefix", "MAR").err


@pytest.mark.parametrize(
    "option",
    [
        ("-n", -1),
        ("--seed", -1),
        ("--truncate-at", 0),
        ("--temperature", -1),
        ("--temperature", "nan"),
        ("--top-k", 0),
        ("--top-p", 0),
        ("--top-p", 1.5),
        ("--min-length", -1),
        ("--prefix", "a\nb"),
        ("--prefix", "\udcff"),
        ("--pattern", "("),
    ],
    ids=ascii,
)
def test_bad_options_are_named(cli, option):
    tg.train(["ab"]).save("m.tally")
    assert option[0] in cli("sample", "m.tally", *option, status=2).err
