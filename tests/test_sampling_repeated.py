"""Many small calls of `sample` on one model, which keeps its distributions between them."""

import gc
import os
import pickle
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from test_sampling import word_lines

import tallygram as tg
from tallygram.sampling import drawing, repeated
from tallygram.sampling.drawing import draw
from tallygram.sampling.guided import lookahead
from tallygram.sampling.randomness import stream_of
from tallygram.sampling.request import Request

OPTIONS = [
    {},
    {"prefix": "w1"},
    {"prefix": "w2 w0", "truncate_at": 3},
    {"temperature": 0.5},
    {"temperature": 0},
    {"top_p": 0.9},
    {"top_p": 0.1, "prefix": "w0"},
    {"top_k": 12},
    {"max_length": 2, "unique": True},
    {"exclude": ["w0"], "max_chars": 9},
    {"novel": True},
    {"suffix": "w7 w6 w7", "max_length": 5},
]


def afresh(model, n, seed, **options):
    """Draw with nothing kept from before."""
    return draw(drawing.Plan(model._model, Request(n=n, **options)), stream_of(seed))


def calls_of(monkeypatch, owner, name):
    """Return a list that grows with each call of a function."""
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or function(*given))
    return calls


@pytest.fixture(params=[8, 300], ids=["listed", "layered"])
def model(request):
    return tg.train(word_lines(request.param), unit="word", order=3)


def test_a_seed_ignores_earlier_calls_and_other_threads(model):
    calls = [(seed, options) for seed in range(3) for options in OPTIONS]
    expected = [afresh(model, 8, seed, **options) for seed, options in calls]

    def repeats(i):
        model.sample(8, **calls[i][1])
        return model.sample(8, seed=calls[i][0], **calls[i][1]) == expected[i]

    order = random.Random(0).choices(range(len(calls)), k=100)
    assert all(map(repeats, order))
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(repeats, order))


def test_a_call_of_several_rounds(model):
    options = {"seed": 0, "temperature": 3, "prefix": "w1"}
    assert model.sample(1000, **options) == afresh(model, 1000, **options)


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize(("room", "times"), [(1 << 20, 1), (100, 3)])
def test_tables_are_made_once_if_there_is_room(monkeypatch, seed, room, times):
    model = tg.train(["abcdefgh"], order=3)
    monkeypatch.setattr(repeated, "_MOST_PLAN_BYTES", room)
    rules = calls_of(monkeypatch, drawing.Rules, "of")
    tables = calls_of(monkeypatch, lookahead, "look_ahead")
    for _ in range(3):
        samples = model.sample(1, seed=seed, suffix="hgfedcba", max_length=8, exclude=["aa"])
        assert samples.texts == ["hgfedcba"]
    assert (len(rules), len(tables)) == (times, times)


def test_what_is_kept_adds_no_bias(monkeypatch):
    model = tg.train(["ab", "ab", "ab", "cb", *["d"] * 10_000], order=2, alpha=0)
    stream = stream_of(0)
    monkeypatch.setattr(repeated, "stream_of", lambda _: stream)
    monkeypatch.setattr("tallygram.sampling.drawing._TRIAL", 0)
    tables = calls_of(monkeypatch, lookahead, "look_ahead")
    texts = [model.sample(1, suffix="b").texts[0] for _ in range(2000)]
    assert texts.count("ab") == pytest.approx(1500, abs=60)  # Three standard deviations.
    assert len(tables) == 1


def test_a_refusal_is_the_same_the_second_time():
    model = tg.train(["ab", "bc"], order=2, alpha=0)
    for _ in range(2):
        with pytest.raises(tg.NotEnoughSamplesError) as raised:
            model.sample(1, suffix="a", min_length=1)
        assert raised.value.fields["rules"] == {"suffix": "a"}


def test_generators_can_take_turns(model):
    generators = [np.random.default_rng(seed) for seed in (1, 2)]
    drawn = [model.sample(1, seed=each).texts[0] for _ in range(9) for each in generators]
    assert drawn[::2] == model.sample(9, seed=1).texts
    assert drawn[1::2] == model.sample(9, seed=2).texts


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_a_generator_of_any_kind_gives_its_own_numbers(bits):
    model = tg.train(["a", "a", "a", "b"], order=2, alpha=0)
    given, twin = np.random.Generator(bits(0)), np.random.Generator(bits(0))
    # Each sample takes two numbers: one for its letter, and one for its end.
    expected = ["a" if number < 0.75 else "b" for number in twin.random(100)[::2]]
    assert model.sample(50, seed=given).texts == expected
    assert given.random() == twin.random()


def test_long_words_are_written_whole():
    line = f"{'é' * 40} b {'c' * 500}"
    assert tg.train([line], unit="word", order=2, alpha=0).sample(3).texts == [line] * 3


def test_what_is_kept_is_not_pickled_and_goes_with_the_model():
    model = tg.train(word_lines(300), unit="word")
    size, samples = len(pickle.dumps(model)), model.sample(5, seed=0, top_p=0.9).texts
    assert len(pickle.dumps(model)) == size
    assert pickle.loads(pickle.dumps(model)).sample(5, seed=0, top_p=0.9).texts == samples
    tables = weakref.ref(model._model)
    del model
    gc.collect()
    assert tables() is None


def test_a_bad_option_is_refused_after_an_equal_good_one(model):
    model.sample(1, top_k=2)
    for n, options in (1.0, {"top_k": 2}), (1, {"top_k": 2.0}), (1, {"prefix": ["w1"]}):
        with pytest.raises(tg.UsageError):
            model.sample(n, **options)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_draws_other_samples(model):
    model.sample(1)
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, repr(model.sample(30).texts).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        assert pipe.read() not in ("", repr(model.sample(30).texts))
    os.waitpid(child, 0)
