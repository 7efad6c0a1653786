"""`max_chars` and `exclude` in word and subword models, against a list of every sequence."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from test_rules_exact import method  # noqa: F401
from test_sampling import assert_fits

import tallygram as tg
from tallygram.sampling import collection, rules
from tallygram.text.spans import START

LINES = ['a cat, "a dog"', "cat sat (a dog).", "a 猫狗 catalog.", "dog sat", "sat, a café"]


def every_text(model, prefix, longest):
    """Return the probability of each text of a bigram model, up to `longest` tokens."""
    preparation, inner = model._model.preparation, model._model
    given = preparation.tokens(prefix)
    texts, growing = Counter(), [(given, 1.0)]
    for tokens, probability in growing:
        row = inner.next_probs(np.array([START, *inner.vocabulary.ids(tokens)], np.int32))
        for label, share in zip(inner.vocabulary.labels, row.tolist(), strict=True):
            if share and label is tg.END:
                texts[preparation.join(tokens)] += probability * share
            elif share and len(tokens) < longest:
                growing.append(([*tokens, label], probability * share))
    return texts


def check(model, seed):
    chance = random.Random(seed)
    prefix, most = chance.choice(["", "", "a", "cat"]), chance.randint(3, 22)
    exclude = chance.sample(["at", "a d", "og", "t s", ",", "é", "the", "e r", "ho"], seed % 3)
    kept = {
        text: probability
        for text, probability in every_text(model, prefix, 6).items()
        if len(text) <= most and not any(banned in text for banned in exclude)
    }
    options = {"prefix": prefix, "max_chars": most, "exclude": exclude, "max_length": 6}
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        model.sample(len(kept) + 1, seed=seed, unique=True, **options)
    assert sorted(raised.value.samples.texts) == sorted(kept)
    if kept:
        drawn = Counter(model.sample(3000, seed=seed, **options).texts)
        assert_fits(drawn, {text: p / sum(kept.values()) for text, p in kept.items()})


@pytest.mark.parametrize("punctuation", [False, True])
@pytest.mark.parametrize("seed", range(9))
@pytest.mark.usefixtures("method")
def test_words(seed, punctuation):
    check(tg.train(LINES, unit="word", punctuation=punctuation, order=2, alpha=0), seed)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.usefixtures("method")
def test_subwords(seed, write):
    from test_subwords import LINES as MORE
    from test_subwords import byte_level

    tokenizer = write("tokenizer.json", json.dumps(byte_level()))
    lines = [*(" ".join(line.split()[:2]) for line in MORE), "a é", "cat", "a red", "the"]
    check(tg.train(lines, tokenizer=tokenizer, order=2, alpha=0), seed)


@pytest.mark.parametrize("seed", range(4))
def test_rules_too_large_for_an_automaton_hold_all_the_same(seed, monkeypatch):
    monkeypatch.setattr(rules, "_MOST_ROOM", 0)
    monkeypatch.setattr(rules, "_MOST_EXCLUDED", 0)
    check(tg.train(LINES, unit="word", order=2, alpha=0), seed)


def test_a_rule_that_nearly_every_text_breaks_is_given_up(monkeypatch):
    monkeypatch.setattr(collection, "_MOST_REFUSED", 100)
    model = tg.train(["x y a b a a b b"], unit="word", order=2, alpha=0)
    with pytest.raises(tg.LimitError, match="in a row"):
        model.sample(1, exclude="x y")


def test_the_flags(cli, names):
    cli("train", names, "-o", "m.tally", "--order", 2, "--lowercase")
    flags = "--exclude", "A", "--exclude", "el", "--max-chars", 5
    texts = cli("sample", "m.tally", "-n", 300, *flags).out.splitlines()
    assert max(map(len, texts)) == 5
    assert not any("a" in text or "el" in text for text in texts)
    error = cli("sample", "m.tally", "--suffix", "ela", *flags, status=1).err
    assert "--suffix 'ela' and --exclude 'A', 'el'" in error
    assert "6 characters" in cli("sample", "m.tally", "--prefix", "bobbob", *flags, status=1).err
    assert "empty" in cli("sample", "m.tally", "--exclude", "", status=2).err
