"""The blend: its parts, its distributions, its cache, its samples and its file."""

import math
import pickle
import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.blend import model
from tallygram.blend.gate import Evidence
from tallygram.blend.lookup import Found, Lookup
from tallygram.blend.parts import Part, estimate_part
from tallygram.blend.training import find_classes
from tallygram.blend.views import POSITION, View, counted_windows
from tallygram.formats import container
from tallygram.runtime.resources import Resources
from tallygram.sampling import stepwise
from tallygram.sampling.request import Request
from tallygram.text.spans import END, START, UNKNOWN

TRAIN, VALID, TEST = tg.split(ROOT / "examples" / "names.txt")


def documents(count, seed):
    """Lines of a small grammar. Each document keeps to three of the forty nouns."""
    draw = random.Random(seed)

    def line(nouns):
        verb = f"verb{draw.randrange(20)}"
        return f"{draw.choice(['the', 'a'])} {draw.choice(nouns)} {verb} to {draw.choice(nouns)}"

    topics = [[f"noun{n}" for n in draw.sample(range(40), 3)] for _ in range(count)]
    return ["\n".join(line(nouns) for _ in range(12)) for nouns in topics]


@pytest.fixture(scope="module")
def letters():
    return tg.train(TRAIN, valid=VALID, blend=True)


@pytest.fixture(scope="module")
def cached():
    return tg.train(documents(40, 0), unit="word", valid=documents(15, 1), blend=True, cache=True)


@pytest.fixture(scope="module")
def uncached():
    return tg.train(documents(40, 0), unit="word", valid=documents(15, 1), blend=True)


@pytest.fixture(scope="module", params=["letters", "cached", "uncached", "fixed"])
def engine(request):
    if request.param == "fixed":  # It counts the unknown class, and lists a word that never occurs.
        vocab = ["the", "to", "unseen", *(f"noun{n}" for n in range(30))]
        texts, valid = documents(20, 0), documents(5, 1)
        return tg.train(texts, unit="word", vocab=vocab, valid=valid, blend=True)._model
    return request.getfixturevalue(request.param)._model


@settings(max_examples=25)
@given(st.lists(st.integers(0, 28), max_size=20), st.booleans())
def test_distributions_sum_to_one_and_agree_with_scores_and_steps(engine, drawn, starts):
    ids = np.array([START] * starts + drawn + [END], np.int32)
    scores, state = engine.score_ids(ids), b""
    for at, token in enumerate(ids.tolist()):
        log_prob, matched, state = engine.step(state, token)
        assert (log_prob, matched) == (pytest.approx(scores.log_probs[at]), scores.matched[at])
        probs = engine.next_probs(ids[:at])
        assert probs.sum() == pytest.approx(1, abs=1e-5)
        assert probs[START] == 0
        assert probs[END:].min() > 0
        if token != START:
            assert math.log(probs[token]) == pytest.approx(log_prob, abs=1e-4)


def test_a_long_document_scores_the_same_in_chunks_and_by_steps(cached, monkeypatch):
    monkeypatch.setattr("tallygram.blend.model._CHUNK", 4096)
    engine = cached._model
    ids = engine.vocabulary.find(engine.preparation.split("\n".join(documents(55, 2)) + "\n"))
    assert len(ids) > 2 * model.MEMORY
    scores = engine.score_ids(ids).log_probs
    for at in (*range(2044, 2056), *range(4094, 4102)):
        state = ids[max(at - model.MEMORY, 0) : at].tobytes()
        assert engine.step(state, int(ids[at]))[0] == pytest.approx(scores[at])
        if ids[at] != START:
            assert engine.next_probs(ids[:at])[ids[at]] == pytest.approx(np.exp(scores[at]), 1e-4)


def test_entropy_in_bulk_is_that_of_each_distribution(cached, monkeypatch):
    monkeypatch.setattr("tallygram.blend.model._GATE_BATCH", 50)
    engine, texts, expected = cached._model, documents(3, 2), []
    for text in texts:
        ids = engine.vocabulary.find(engine.preparation.split(text + "\n"))
        for at in np.flatnonzero(ids != START):
            probs = engine.next_probs(ids[:at])
            expected.append(-sum(p * math.log2(p) for p in probs if p))
    assert cached.token_table(texts)["entropy"] == pytest.approx(expected, abs=1e-5)


def test_a_gapped_part_is_kneser_ney_over_its_contexts():
    table, view = tg.count(TRAIN, order=5)._counts, View.of((1, POSITION, 4))
    part = estimate_part(view, {}, table, counted_windows(table), Resources())

    def predictions(name):
        padded = ["^"] * 4 + [*name, "$"]
        for i in range(len(name) + 1):
            yield (padded[i + 3], min(i + 1, 4), padded[i]), padded[i + 4]

    rows = defaultdict(
        Counter
    )  # Raw counts after whole contexts, and adjusted ones after the rest.
    for context, token in (pair for name in TRAIN for pair in predictions(name)):
        for length in 3, 2, 1, 0:
            rows[context[:length]][token] += 1
            if rows[context[:length]][token] > 1:
                break

    def probability(context, token):
        prob = 1 / (len(table.vocabulary) - 1)
        for length, discounts in enumerate(part.tables.settings["discounts"]):
            row = rows.get(context[:length])
            if row and (length < 3 or row.total() > 1):  # Long contexts seen once are dropped.
                taken = {t: discounts[min(n, 3) - 1] for t, n in row.items()}
                prob = (row[token] - taken.get(token, 0) + sum(taken.values()) * prob) / row.total()
        return prob

    base = tg.train(TRAIN, order=5)._model
    lookup = Lookup([Part.ordinary(base), part], {})
    for name in TEST[:60]:
        ids = base.vocabulary.find(base.preparation.split(name + "\n"))
        _, shares, masses = lookup.find(ids).evidence
        assert shares[:5, 1:].sum(axis=0) == pytest.approx(
            np.exp(base.score_ids(ids).log_probs[1:]), rel=1e-4
        )
        from_unigrams = (1 - masses[5:].sum(axis=0)) * part.tables.unigram_probs[ids]
        expected = [probability(*pair) for pair in predictions(name)]
        assert (shares[5:].sum(axis=0) + from_unigrams)[1:] == pytest.approx(expected, rel=1e-3)


def test_exchange_finds_the_parts_of_speech():
    table = tg.count(documents(200, 0), unit="word", order=2)._counts
    members = defaultdict(set)
    for label, found in zip(table.vocabulary.labels[3:], find_classes(table, 4)[3:], strict=True):
        members[found].add(label.rstrip("0123456789"))
    assert sorted(map(sorted, members.values())) == [["a", "the"], ["noun"], ["to"], ["verb"]]


def test_the_cache_weighs_what_followed_the_same_context():
    a, x, y = 3, 4, 5
    ids = np.array([START, a, x, UNKNOWN, a, y, a, y], np.int32)
    nothing = Found(Evidence(*np.empty((3, 0, 1), np.float32)), np.empty((0, 1)), np.zeros(1))
    _, shares, masses = model.with_cache(nothing, ids, np.zeros(1, np.int32), len(ids)).evidence
    weight = {distance: 1 / (31 + distance) for distance in (1, 2, 3, 5, 6)}  # Of known tokens.
    expected = [weight[2] / sum(weight.values()), weight[2] / (weight[2] + weight[5]), 0, 0]
    assert shares[:, 0] == pytest.approx(expected, rel=1e-4)
    assert masses[:, 0].tolist() == [1, 1, 0, 0]


def test_the_cache_remembers_a_record_and_nothing_else(cached, uncached):
    texts = documents(6, 3)
    assert cached.score_many(texts) == pytest.approx([cached.score(text) for text in texts])
    assert cached.evaluate(texts).loss < uncached.evaluate(texts).loss - 0.25
    stripped = tg.Model(cached._model.without_cache())
    assert stripped.score_many(texts).tolist() == uncached.score_many(texts).tolist()


def test_filter_does_not_reward_repetition(cached, uncached):
    repeated = "\n".join(["to verb1 noun2 a the"] * 30)
    texts = [repeated, *documents(3, 4)]
    assert cached.evaluate([repeated]).loss < uncached.evaluate([repeated]).loss / 2
    limit = uncached.evaluate([repeated]).loss - 0.5
    assert list(cached.filter(texts, max_loss_spelled=limit, max_repeated=1)) == texts[1:]
    table = cached.score_table(texts)
    assert table["loss_spelled"].tolist() == uncached.score_table(texts)["loss_spelled"].tolist()
    assert repeated in cached.filter(texts, max_loss=table["loss"][0], max_repeated=1)


@pytest.mark.parametrize("size", [200, len(TRAIN)])
def test_a_blend_beats_tuned_kneser_ney(size):
    train = random.Random(0).sample(TRAIN, size)
    valid = random.Random(0).sample(VALID, size // 9)
    tuned, blend = (tg.train(train, valid=valid, blend=b).evaluate(TEST) for b in (False, True))
    assert blend.loss < tuned.loss - 0.01


def test_unknown_tokens_keep_their_probability(cached):
    texts = ["the zebra", "a noun1 verb2 to zebra"]
    blend, base = (
        [model.predict(text.removesuffix("zebra"))[tg.UNKNOWN] for text in texts]
        for model in (cached, tg.Model(cached._model.base))
    )
    assert all(ours >= 0.99 * plain for ours, plain in zip(blend, base, strict=True))


def test_the_names_reach_their_loss(data):
    train, valid, test = (data / f"names-{part}.txt" for part in ("train", "valid", "test"))
    assert tg.train(train, valid=valid, blend=True).evaluate(test).loss < 1.92


def test_threads_line_order_and_counts_change_nothing(letters, saved):
    again = tg.train(TRAIN[::-1], valid=VALID[::-1], blend=True, threads=1)
    from_counts = tg.train(tg.count(TRAIN, order=8), valid=VALID, blend=True, threads=3)
    assert saved(again) == saved(from_counts) == saved(letters)


@pytest.mark.parametrize(("order", "text"), [(2, "ab"), (3, "a"), (12, "ab")])
def test_tiny_corpora_and_odd_orders(order, text, tmp_path):
    valid = [text * n for n in range(3, 8)]
    tg.train([text, text * 2], order=order, valid=valid, blend=True).save(tmp_path / "m.tally")
    assert tg.load(tmp_path / "m.tally")._model.next_probs(np.array([0, 3], np.int32)).sum() == (
        pytest.approx(1)
    )


def test_a_file_and_a_pickle_hold_the_whole_blend(cached, tmp_path):
    cached.save(tmp_path / "blend.tally")
    assert container.read(tmp_path / "blend.tally")[0]["version"] == 4
    texts = documents(2, 5)
    for copy in tg.load(tmp_path / "blend.tally"), pickle.loads(pickle.dumps(cached)):
        assert copy.info() == cached.info()
        assert copy.score_many(texts).tolist() == cached.score_many(texts).tolist()


def test_a_stored_blend_scores_as_it_did():
    model = tg.load(ROOT / "tests" / "stored" / "v4.tally")
    text = "the noun13 verb0 to noun16\na noun16 zebra to noun16"
    assert model.score(text) == pytest.approx(-20.1998, abs=1e-3)
    assert tg.Model(model._model.without_cache()).score(text) == pytest.approx(-19.7266, abs=1e-3)


def test_a_file_whose_arrays_do_not_fit_is_refused(cached, tmp_path):
    path = tmp_path / "blend.tally"
    cached.save(path)
    header, arrays = container.read(path)
    for name in [name for name in arrays if name.startswith(("part.1.", "classes", "gate"))]:
        wild = arrays[name].copy()
        wild[-1] = np.nan if wild.dtype.kind == "f" else 1 << 30
        for changed in wild, arrays[name][:-1]:
            container.write(path, header, arrays | {name: changed})
            with pytest.raises(tg.DataError):
                tg.load(path)


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 0.5}, {"top_k": 3}, {"top_p": 0.6}, {"temperature": 0}]
)
def test_samples_follow_the_distribution(letters, options):
    known = {t: p for t, p in letters.predict("ma").items() if t is not tg.UNKNOWN}
    temperature = options.get("temperature", 1)
    ranked = sorted(known, key=known.get, reverse=True)[
        : options.get("top_k") if temperature else 1
    ]
    weights = np.array([known[token] for token in ranked]) ** (1 / (temperature or 1))
    weights[weights.cumsum() - weights >= options.get("top_p", 2) * weights.sum()] = 0
    texts = letters.sample(3000, seed=0, prefix="ma", truncate_at=3, **options).texts
    drawn = Counter(text[2:] or tg.END for text in texts)
    assert set(drawn) <= {token for token, weight in zip(ranked, weights, strict=True) if weight}
    assert [drawn[t] / 3000 for t in ranked] == pytest.approx(weights / weights.sum(), abs=0.025)


def test_samples_follow_the_scores_given_the_rules(letters):
    texts = letters.sample(300, seed=0, prefix="mar", pattern="mar(y|ia|ie)").texts
    probs = np.exp(letters.score_many(["mary", "maria", "marie"]))
    shares = [texts.count(name) / 300 for name in ("mary", "maria", "marie")]
    assert sum(shares) == pytest.approx(1)
    assert shares == pytest.approx(probs / probs.sum(), abs=0.08)
    options = {"suffix": "a", "min_length": 5, "max_length": 6, "novel": True, "unique": True}
    texts = letters.sample(20, seed=1, **options).texts
    assert texts == letters.sample(20, seed=1, **options).texts
    assert len(set(texts) - set(TRAIN)) == 20
    assert all(text.endswith("a") and 5 <= len(text) <= 6 for text in texts)


def test_what_needs_one_table_is_refused(letters, tmp_path, monkeypatch):
    monkeypatch.setattr(stepwise, "_PATIENCE", 1 << 20)
    for attempt in (
        lambda: letters.save(tmp_path / "blend.arpa"),
        lambda: tg.mix([letters, letters], weights=[0.5, 0.5]),
        lambda: tg.prune(letters, size=1000),
        lambda: letters.sample(1, seed=0, suffix="qqxz"),
    ):
        with pytest.raises(tg.TallygramError, match="train without `blend`"):
            attempt()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"blend": True}, "held-out"),
        ({"cache": True, "valid": VALID}, "part of a blend"),
        ({"blend": True, "valid": VALID, "order": 1}, "context"),
        ({"blend": True, "valid": VALID, "smoothing": "witten-bell"}, "Kneser-Ney"),
        ({"blend": True, "valid": TRAIN[:50]}, "also occurs in training"),
        ({"blend": True, "valid": ["qq"]}, "too few"),
    ],
)
def test_a_blend_that_cannot_be_made_says_why(options, message):
    with pytest.raises(tg.TallygramError, match=message):
        tg.train(TRAIN, **options)


def test_tune_judges_a_blend_on_text_that_it_was_not_fitted_to(letters, names, saved):
    result = tg.tune(TRAIN, valid=VALID, test=TEST, order=8, smoothing="kneser-ney", blend=True)
    assert result.best.smoothing == "blend"
    assert saved(result.model) == saved(letters)
    assert result.best.valid_loss > result.valid_loss + 0.005
    assert result.train_loss == pytest.approx(letters.evaluate(TRAIN).loss)
    for refit in False, True:
        model = tg.tune(names, order=4, smoothing="kneser-ney", blend=True, refit=refit).model
        assert model.info().smoothing == "blend"
        assert not set(model.sample(200, seed=0, novel=True).texts) & {*TRAIN, *VALID, *TEST}
        assert (model.evaluate(TEST).loss < 1.8) == refit


def test_the_commands_take_a_blend(cli, write, cached, tmp_path):
    write("train.txt", "\n".join(TRAIN))
    write("valid.txt", "\n".join(VALID))
    trained = cli(
        "train", "train.txt", "--valid", "valid.txt", "--blend", "--cache", "-o", "b.tally"
    )
    assert "is one sequence" in trained.err
    assert "mean weight" in cli("info", "b.tally").out
    weights = [part["mean_weight"] for part in tg.load("b.tally").info().settings["parts"]]
    assert sum(weights) == pytest.approx(1, abs=1e-3)
    assert tg.load("b.tally").frequencies().sum() == pytest.approx(1)
    assert cli("complete", "b.tally", "mar", "-n", 2).out.count("mar") == 2
    cached.save(tmp_path / "words.tally")
    write("two.txt", "mary\nthe noun1 verb2 to noun1\n")
    labels = cli(
        "classify", "two.txt", "--model", "b.tally", "--model", "words.tally", "--json"
    ).out
    assert labels.index('"b"') < labels.index('"words"')


def test_a_memory_budget_gets_a_warning_that_it_does_not_bound_the_blend(caplog):
    tg.train(TRAIN, valid=VALID, blend=True, order=3)
    assert not caplog.text
    tg.train(TRAIN, valid=VALID, blend=True, order=3, memory="1G")
    assert "`memory` bounds the counting but not the blend" in caplog.text


def test_a_mix_names_the_blend_that_it_refuses(letters):
    with pytest.raises(tg.UsageError, match="mixing model 2 needs"):
        tg.mix([tg.train(TRAIN), letters])


def test_top_p_allows_for_the_rounding_of_stored_probabilities():
    probs = np.array([0, 0, 0, 0.49999999, 0.3, 0.20000001])
    assert np.flatnonzero(stepwise.shaped(probs, Request(top_p=0.5))).tolist() == [3]
