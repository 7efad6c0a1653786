"""Top-k and top-p over wide rows, beside a row that is sorted and cut by brute force."""

import functools
import random
from collections import Counter

import pytest
from test_sampling import SMOOTHERS, assert_fits, step, word_lines

import tallygram as tg

CUTS = [
    {"top_p": 0.9},
    {"top_p": 0.5},
    {"top_p": 0.03},
    {"top_k": 5},
    {"top_k": 20},
    {"top_k": 170},
    {"top_k": 100, "top_p": 0.7},
    {"top_p": 0.8, "temperature": 0.5},
    {"top_p": 0.3, "temperature": 4},
    {"top_k": 30, "temperature": 4},
    {"top_p": 0.6, "temperature": 1e-3},
    {"top_p": 0.6, "temperature": 1e-20},
]


def assert_exact(model, prefix, cut):
    """The next word has the right frequencies, and the cut falls at the right word."""
    n, given, expected = 20_000, len(prefix.split()), step(model, prefix, **cut)
    texts = model.sample(n, seed=0, prefix=prefix, truncate_at=given + 1, **cut).texts
    counts = Counter([*text.split(), tg.END][given] for text in texts)
    assert_fits(counts, expected)
    assert all(counts[token] for token, p in expected.items() if n * p > 15)


@functools.cache
def trained(smoother):
    return tg.train(word_lines(400), unit="word", order=3, smoothing=SMOOTHERS[smoother])


@pytest.mark.parametrize("cut", CUTS, ids=str)
@pytest.mark.parametrize("smoother", range(len(SMOOTHERS)), ids=lambda i: repr(SMOOTHERS[i]))
def test_trained_rows(smoother, cut):
    assert_exact(trained(smoother), "w0", cut)


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    """A model full of ties across orders, whose contexts may lower a token as well as raise it."""
    chance, words = random.Random(1), [f"w{i}" for i in range(300)]

    def rows(context, tokens):
        return [f"{chance.choice([-2, -2, -2.5, -3, -4])} {context}{token}" for token in tokens]

    others = words[2:]
    unigrams = ["-99 <s> 0", "-2 </s>", "-1 <unk>", "-2 w0 0", "-2 w1 0", *rows("", others)]
    bigrams = ["-2 w0 w1 0", "-1 w1 <unk>", *rows("w1 ", others[::2])]
    trigrams = rows("w0 w1 ", others[::4])
    levels = list(enumerate([unigrams, bigrams, trigrams], 1))
    lines = ["\\data\\", *(f"ngram {n}={len(level)}" for n, level in levels)]
    for n, level in levels:
        lines += [f"\\{n}-grams:", *level]
    path = tmp_path_factory.mktemp("tied") / "m.arpa"
    path.write_text("\n".join([*lines, "\\end\\\n"]))
    return tg.load(path)


@pytest.mark.parametrize("cut", CUTS, ids=str)
@pytest.mark.parametrize("prefix", ["w0 w1", "w1", "w7"])
def test_ties_across_orders_go_to_the_lower_id(tied, prefix, cut):
    assert_exact(tied, prefix, cut)


@pytest.mark.parametrize("cut", [{"top_p": 0.5}, {"top_k": 3}, {"top_k": 50}], ids=str)
def test_a_context_that_overrides_nearly_all_of_its_back_off(tmp_path, cut):
    rare = [f"-19 w{i}" for i in range(200)]
    lines = ["\\data\\", "ngram 1=203", "ngram 2=1", "\\1-grams:", "-99 <s> 0", "-18 </s>", "0 a"]
    path = tmp_path / "m.arpa"
    path.write_text("\n".join([*lines, *rare, "\\2-grams:", "-18 <s> a", "\\end\\\n"]))
    assert_exact(tg.load(path), "", cut)
