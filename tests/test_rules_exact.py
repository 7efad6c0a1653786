"""Samples under rules against an enumeration of every sequence, with plain dictionaries."""

import math
import random
import re
import string
from collections import Counter
from itertools import permutations

import pytest
from test_sampling import SMOOTHERS, assert_fits, step

import tallygram as tg
from tallygram.sampling import drawing
from tallygram.sampling.distribution import DistributionMaker
from tallygram.sampling.guided import graph, lookahead
from tallygram.sampling.guided.graph import stages_of
from tallygram.sampling.guided.lookahead import look_ahead
from tallygram.sampling.request import Request
from tallygram.sampling.rules import Rules

PATTERNS = ["a.*", "(ab|c)+", "[^a]*a[^a]*", ".?b{1,2}c?", "(..)*", "a*b*c*", ".*(ab|ba).*"]


@pytest.fixture(params=["chosen", "counted", "uncounted", "large", "bounded"])
def method(request, monkeypatch):
    """Let the sampler choose its method, or force each kind of look-ahead."""
    if request.param != "chosen":
        monkeypatch.setattr(drawing, "_draw_freely", lambda *_: None)
    if request.param == "large":
        monkeypatch.setattr(graph, "_SMALL_GRAPH", 0)
    if request.param in ("uncounted", "large"):
        monkeypatch.setattr(lookahead, "_NEAR", -1)
        settle = lookahead.look_ahead
        monkeypatch.setattr(
            lookahead, "look_ahead", lambda graph, s, _, *rest: settle(graph, s, 500, *rest)
        )
    if request.param == "bounded":
        monkeypatch.setattr(lookahead, "_LARGE_VOCABULARY", 0)


def enumerated(model, lines, *, truncate_at, prefix="", novel=False, **options):
    """Return the probability of each (text, truncated) that obeys the rules, given that it does."""
    shaping = {key: options.pop(key) for key in ("temperature", "top_k", "top_p") if key in options}
    outcomes, growing = {}, [(prefix, 1.0)]
    for text, probability in growing:
        for token, share in step(model, text, **shaping).items():
            if token is tg.END or len(text) >= truncate_at:
                key = text, token is not tg.END
                outcomes[key] = outcomes.get(key, 0) + probability * share
            else:
                growing.append((text + token, probability * share))

    def obeys(text, truncated):
        return (
            not (truncated and options)
            and not (novel and text in lines)
            and text.endswith(options.get("suffix", ""))
            and options.get("contains", "") in text
            and re.fullmatch(options.get("pattern", ".*"), text)
            and len(text) <= options.get("max_chars", math.inf)
            and not any(banned in text for banned in options.get("exclude", ()))
            and options.get("min_length", 0) <= len(text) <= options.get("max_length", math.inf)
        )

    kept = {key: p for key, p in outcomes.items() if obeys(*key)}
    return {key: p / sum(kept.values()) for key, p in kept.items()}


def random_case(seed):
    chance = random.Random(seed)

    def word(most):
        return "".join(chance.choices("abc", [4, 2, 1], k=chance.randint(1, most)))

    lines = ["abc", *(word(4) for _ in range(chance.randint(2, 12)))]
    smoother = chance.choice([*SMOOTHERS, tg.KneserNey()])
    model = tg.train(lines, order=chance.randint(1, 4), smoothing=smoother)
    choices = {
        "temperature": chance.choice([0.3, 0.7, 2.5]),
        "top_k": chance.randint(2, 3),
        "top_p": chance.choice([0.62, 0.83, 0.94]),
        "prefix": chance.choice(lines)[:2],
        "suffix": word(2),
        "contains": word(2),
        "pattern": chance.choice(PATTERNS),
        "min_length": chance.randint(1, 4),
        "max_length": chance.randint(2, 5),
        "novel": True,
        "max_chars": chance.randint(1, 4),
        "exclude": [word(3) for _ in range(chance.randint(1, 3))],
    }
    options = {key: value for key, value in choices.items() if chance.random() < 0.3}
    return model, lines, {"truncate_at": chance.randint(3, 5), **options}


@pytest.mark.parametrize("seed", range(60))
def test_frequencies_match_the_conditioned_model(seed, method):
    model, lines, options = random_case(seed)
    expected = enumerated(model, lines, **options)
    if expected:
        samples = model.sample(4000, seed=seed, **options)
        assert_fits(Counter(zip(samples.texts, samples.truncated.tolist(), strict=True)), expected)
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        model.sample(1000, seed=seed, unique=bool(expected), **options)
    assert sorted(raised.value.samples.texts) == sorted({text for text, _ in expected})


@pytest.mark.parametrize("shaping", [{}, {"top_p": 0.8}], ids=str)
def test_unique_samples_are_drawn_without_replacement(method, shaping):
    lines = ["ab", "ab", "ab", "b", "ba", "aab", "cb", "bcab"]
    model = tg.train(lines, order=2)
    options = {"truncate_at": 3, "suffix": "b", "novel": True, **shaping}
    single = {text: p for (text, _), p in enumerated(model, lines, **options).items()}
    pairs = {(a, b): single[a] * single[b] / (1 - single[a]) for a, b in permutations(single, 2)}
    runs = 400
    drawn = [model.sample(2, seed=seed, unique=True, **options).texts for seed in range(runs)]
    assert_fits(Counter(map(tuple, drawn)), pairs)


@pytest.mark.parametrize("shaping", [{}, {"top_p": 0.9}], ids=str)
def test_a_rule_with_no_longest_length(method, shaping):
    # After `a`: end 1/2, a 1/4, b 1/4. Every `b` is followed by `a`.
    model = tg.train(["aa", "aba"], order=2, smoothing=tg.Additive(0))
    texts = model.sample(20_000, seed=0, contains="b", **shaping).texts
    # Once at `a`, a `b` comes before the end with probability 1/3.
    expected = {count: (1 / 3) ** (count - 1) * 2 / 3 for count in range(1, 40)}
    assert_fits(Counter(text.count("b") for text in texts), expected)
    # With one `b`, each of the two runs of `a` goes on with probability 1/4.
    expected = {3 + more: (more + 1) / 4**more * 9 / 16 for more in range(40)}
    assert_fits(Counter(len(text) for text in texts if text.count("b") == 1), expected)


@pytest.mark.parametrize("rule", [{"suffix": "b"}, {"contains": "ba"}], ids=str)
def test_values_that_are_far_from_settled_still_give_exact_samples(monkeypatch, rule):
    lines = ["aaaa", "ab", "aaba", "b", "bba", "aaab"]
    model, options = tg.train(lines, order=3), {"truncate_at": 5, **rule}
    monkeypatch.setattr(drawing, "_draw_freely", lambda *_: None)

    def roughly(planner, rules):
        yield look_ahead(planner._graph, stages_of(rules, counted=False), 500, slack=0.5)

    monkeypatch.setattr(lookahead.Planner, "_attempts", roughly)
    expected = enumerated(model, lines, **options)
    samples = model.sample(50_000, seed=0, **options)
    assert_fits(Counter((text, False) for text in samples.texts), expected)


@pytest.mark.parametrize("rule", [{"suffix": "b"}, {"suffix": "-b"}, {"contains": "-b"}], ids=str)
def test_a_model_with_sticky_states_settles_in_few_sweeps_to_the_same_values(monkeypatch, rule):
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=5)) for _ in range(1000)]
    model = tg.train([*words, "a" + "-=" * 300, "-b"], order=4)._model
    request = Request(**rule)
    edges = graph.backed_off(model, DistributionMaker.of(model, request))
    stages = stages_of(Rules.of(model, request), counted=False)
    assert look_ahead(edges, stages, 100) is None
    slowly = look_ahead(edges, stages, 100_000)
    monkeypatch.setattr(graph, "_SMALL_GRAPH", 0)
    assert look_ahead(edges, stages, 100).values == pytest.approx(slowly.values, rel=1e-4, abs=0)


@pytest.mark.parametrize("temperature", [1, 0.5, 0.01])
def test_an_imported_model_that_is_not_normalised(tmp_path, method, temperature):
    """Its contexts override likely tokens with zero, and one backs off with a weight above 1."""
    unigrams = ["-1 <unk>", "-99 <s> 0.4", "-0.9 </s>", "-0.01 a -0.1", "-1.2 b 0.7", "-2 c"]
    bigrams = ["-0.3 <s> b", "-99 a a", "-1.3 a c", "-2 b a", "-0.5 b </s>"]
    header = ["\\data\\", "ngram 1=6", "ngram 2=5"]
    path = tmp_path / "m.arpa"
    path.write_text(
        "\n".join([*header, "\\1-grams:", *unigrams, "\\2-grams:", *bigrams, "\\end\\\n"])
    )
    model = tg.load(path, unit="char")
    options = {"truncate_at": 4, "min_length": 3, "contains": "a", "temperature": temperature}
    if temperature < 0.1:
        options["min_length"] = 2
    samples = model.sample(4000 if temperature > 0.1 else 20, seed=0, **options)
    assert_fits(Counter((s.text, s.truncated) for s in samples), enumerated(model, [], **options))
