"""One back-off rule serves any layout, in batches, in fragments and a step at a time."""

import functools
import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.backoff.children import MISSING
from tallygram.backoff.model import NO_ROWS, StorageModel
from tallygram.counts.table import ngram_ids
from tallygram.predicting import entropy
from tallygram.runtime.arrays import F32, I64
from tallygram.runtime.errors import UsageError
from tallygram.text.spans import END, START, UNKNOWN

A, B, C = 3, 4, 5
SLOTS = 257
LINES = ["abcab", "abab", "cab", "bbc", "a", "ccab", "abc"]
SETTINGS = [
    {"order": 1},
    {"order": 2, "alpha": 0},
    {"order": 3, "smoothing": "witten-bell"},
    {"order": 5, "smoothing": "kneser-ney"},
]


class HashStorage(NamedTuple):
    """Like KenLM's hash tables, it goes from a suffix backwards and cannot list children."""

    levels: int
    keys: I64
    log_probs: F32
    backoffs: F32

    def count_levels(self):
        return self.levels

    def find_longer(self, level, ids, lanes, count):
        for i in range(count):
            position = lanes.positions[i]
            key = lanes.suffixes[position] * 8 + ids[position - level]
            slot = key % SLOTS
            while self.keys[level * SLOTS + slot] not in (key, -99):
                slot = (slot + 1) % SLOTS
            lanes.nodes[i] = slot if self.keys[level * SLOTS + slot] == key else MISSING

    def prefetch_log_prob(self, level, node):
        pass

    def read_log_prob(self, level, node):
        return self.log_probs[level * SLOTS + node]

    def read_backoff(self, level, node):
        return self.backoffs[level * SLOTS + node]

    def has_children(self, level, node):
        return True


class HashModel(StorageModel):
    why_no_tables = "a hash table cannot list its n-grams"

    def __init__(self, plain):
        self.preparation, self.vocabulary = plain.preparation, plain.vocabulary
        self.sizes, self.is_open, self.settings = plain.sizes, plain.is_open, plain.settings
        self.sequence_hashes = None
        keys = np.full((plain.order, SLOTS), -99)
        log_probs, backoffs = np.zeros((2, plain.order, SLOTS), np.float32)
        slots = {}
        for level, size in enumerate(plain.sizes):
            for node, ngram in enumerate(ngram_ids(plain.trie, level, slice(0, size)).T.tolist()):
                key = slots.get(tuple(ngram[1:]), 0) * 8 + ngram[0]
                slot = key % SLOTS
                while keys[level, slot] != -99:
                    slot = (slot + 1) % SLOTS
                slots[tuple(ngram)], keys[level, slot] = slot, key
                log_probs[level, slot] = plain.log_probs[level][node]
                if level < plain.order - 1:
                    backoffs[level, slot] = plain.backoffs[level][node]
        self.storage = HashStorage(plain.order, keys.ravel(), log_probs.ravel(), backoffs.ravel())


@functools.cache
def both(setting):
    plain = tg.train(LINES, **SETTINGS[setting])._model
    return plain, HashModel(plain)


def scores(model, ids):
    log_probs, matched = model.score_ids(np.array(ids, np.int32))
    return list(zip(log_probs.tolist(), matched.tolist(), strict=True))


def walk(model, ids):
    state, steps = b"", []
    for token in ids:
        log_prob, matched, state = model.step(state, token)
        steps.append((log_prob, matched))
    return steps, state


models = st.integers(0, len(SETTINGS) - 1).map(both)
texts = st.lists(st.sampled_from([START, END, UNKNOWN, *[A, B, C] * 4]), max_size=30)


@given(models, texts)
def test_layouts_and_steps_agree_exactly(pair, ids):
    plain, hashed = pair
    expected = scores(plain, ids * 40)  # Long enough to need several windows.
    assert scores(hashed, ids * 40) == expected
    assert walk(plain, ids)[0] == walk(hashed, ids)[0] == expected[: len(ids)]


@given(models, st.text("abcz", max_size=8))
def test_a_layout_that_cannot_list_children_predicts_and_scores_a_line(pair, text):
    plain, hashed = pair
    history = plain.vocabulary.find(plain.preparation.begin(text))
    assert hashed.next_probs(history) == pytest.approx(plain.next_probs(history), rel=1e-12, abs=0)
    whole = sum(log_prob for log_prob, _ in scores(plain, [*history, A, END]))
    assert hashed.line_scorer()(text + "a", True, True, NO_ROWS) == pytest.approx(whole)


@given(models, texts)
def test_children_found_by_looking_up_give_the_entropy_of_the_plain_tables(pair, ids):
    plain, hashed = pair
    ids = np.array(ids, np.int32)
    expected = entropy.entropies(plain, ids)
    for model in pair:
        np.testing.assert_allclose(entropy._by_listings(model, ids), expected, atol=1e-9)
    np.testing.assert_allclose(entropy.entropies(hashed, ids), expected, atol=1e-9)


@given(models, texts, texts)
def test_no_context_reaches_back_past_a_start(pair, first, second):
    plain, _ = pair
    apart = scores(plain, first) + scores(plain, [START, *second])
    assert scores(plain, [*first, START, *second]) == apart


def test_a_state_keeps_only_what_can_matter():
    model = tg.train(["abc", "abc", "cb"], order=3, smoothing="witten-bell")._model

    def kept(*ids):
        return np.frombuffer(walk(model, ids)[1], "<i4").tolist()

    assert kept(START) == [START]
    assert kept(START, A, B) == [A, B]
    assert kept(START, C, A) == [A]  # `c a` never occurred.
    assert kept(START, A, UNKNOWN) == []  # Nothing ever followed an unknown token.
    assert kept(START, A, B, C, END) == []


def test_a_step_gives_the_textbook_bigram():
    model = tg.train(["ab", "ab", "ac"], order=2, alpha=0)._model
    assert walk(model, [START, A, B])[0][-1] == (pytest.approx(math.log(2 / 3)), 1)


def test_the_public_model_asks_any_layout_and_refuses_what_needs_tables():
    plain, hashed = map(tg.Model, both(2))
    texts = ["abc", "", "zab"]
    assert hashed.score_many(texts).tolist() == plain.score_many(texts).tolist()
    assert hashed.evaluate(texts) == plain.evaluate(texts)
    assert hashed.explain("cab") == plain.explain("cab")
    assert hashed.predict("a")["b"] == pytest.approx(plain.predict("a")["b"])
    with pytest.raises(UsageError, match=r"sampling needs .* but a hash table cannot list"):
        hashed.sample()
