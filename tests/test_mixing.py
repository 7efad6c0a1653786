"""Mixing, against hand-worked values and against the parts themselves."""

import gzip
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import START, count

import tallygram as tg

SMOOTHERS = [
    {"smoothing": "kneser-ney"},
    {"smoothing": "witten-bell"},
    {"smoothing": "additive", "alpha": 0.1},
    {"smoothing": "additive", "alpha": 1e-9, "open_vocabulary": True},
    {"smoothing": "uniform"},
]
UNSMOOTHED = {"smoothing": "additive", "alpha": 0}


def corpora(letters):
    return st.lists(st.text(letters, min_size=1, max_size=6), min_size=1, max_size=6)


def recipes(smoothers):
    texts = st.sampled_from(["ab", "abc", "bcd", "xy"]).flatmap(corpora)
    return st.tuples(texts, st.integers(1, 4), st.sampled_from(smoothers))


def unigrams(lines, **options):
    return tg.train(lines, order=1, **UNSMOOTHED, **options)


@pytest.fixture(scope="module")
def halves(names):
    """Two models of different kinds of names, and held-out names of both."""
    lines = names.read_text().split()
    held, rest = lines[::5], [line for n, line in enumerate(lines) if n % 5]
    vowel = tg.train([line for line in rest if line[-1] in "aeiy"], order=4)
    other = tg.train([line for line in rest if line[-1] not in "aeiy"], order=3)
    return vowel, other, held[::2], held[1::2]


def test_hand_worked_bigrams():
    first = tg.train(["ab"], order=2, smoothing=tg.Additive(1))  # V = 3
    second = tg.train(["ac", "aa"], order=2, smoothing=tg.Additive(1))  # V = 3
    mixed = tg.mix([first, second], weights=[0.75, 0.25])
    after_a = mixed.predict("a")
    assert mixed.vocabulary == (tg.END, "a", "b", "c")
    assert after_a["b"] == pytest.approx(0.75 * 2 / 4)
    assert after_a["c"] == pytest.approx(0.25 * 2 / 6)
    assert after_a[tg.END] == pytest.approx(0.75 * 1 / 4 + 0.25 * 2 / 6)
    assert mixed.score("az") == -math.inf


@given(st.lists(recipes(SMOOTHERS), min_size=1, max_size=3), st.data())
def test_stored_ngrams_are_exact(parts, data):
    weights = [data.draw(st.floats(0.01, 1)) for _ in parts]
    models = [tg.train(lines, order=order, **options) for lines, order, options in parts]
    mixed = tg.mix(models, weights=weights)
    assert mixed.check()
    grams = {gram for lines, order, _ in parts for gram in count(lines, order)}
    sizes = [sum(len(gram) == n for gram in grams) for n in range(1, mixed.order + 1)]
    assert mixed.info().ngrams == [sizes[0] + 2, *sizes[1:]]
    common = dict.fromkeys(mixed.vocabulary, 0.0)
    for model in models:
        for token in model.vocabulary:
            common[token] += math.exp(model.advance(model.empty_state(), token)[0])

    def probability(model, token, context):
        row = model.predict(context)
        if token in model.vocabulary:
            return row[token]
        foreign = set(common) - {*model.vocabulary, tg.UNKNOWN}
        unknown = row[tg.UNKNOWN] if tg.UNKNOWN in model.vocabulary else 0
        return unknown / 2 * common[token] / sum(common[t] for t in foreign)

    for gram in grams:
        if gram[0] == START or len(gram) == mixed.order:
            context = "".join(token for token in gram[:-1] if token != START)
            token = gram[-1] if isinstance(gram[-1], str) else tg.END
            expected = np.average([probability(m, token, context) for m in models], weights=weights)
            assert mixed.predict(context)[token] == pytest.approx(expected, rel=1e-5)


@given(st.lists(recipes([*SMOOTHERS, UNSMOOTHED, UNSMOOTHED]), min_size=2, max_size=3))
def test_any_parts_fit_to_a_distribution(parts):
    models = [tg.train(lines, order=order, **options) for lines, order, options in parts]
    text = [line for lines, _, _ in parts for line in lines]
    mixed = tg.mix(models, valid=text)
    assert mixed.check()
    assert sum(mixed.info().settings["weights"]) == pytest.approx(1)
    assert mixed.info().settings["valid_loss"] == pytest.approx(mixed.evaluate(text).loss)
    assert mixed.evaluate(text).impossible == 0


def test_a_model_mixed_with_itself_is_itself(halves):
    model, _, valid, _ = halves
    mixed = tg.mix([model, model], weights=[0.2, 0.8])
    text = [*valid, "zzqx", "a?b"]
    np.testing.assert_allclose(mixed.score_many(text), model.score_many(text), rtol=1e-6)


def test_a_weight_of_zero_leaves_a_model_out():
    first, second = tg.train(["ab", "ba"], order=2), tg.train(["xyz"], order=3)
    mixed = tg.mix([first, second], weights=[5, 0])
    assert mixed.info().settings["weights"] == [1, 0]
    assert (mixed.order, mixed.vocabulary) == (2, first.vocabulary)
    assert mixed.score("abx") == pytest.approx(first.score("abx"))


def test_unknown_mass_is_shared_and_foreign_contexts_are_unknown():
    first = tg.train(["<unk> a", "<unk> a", "a"], order=2, unit="word", smoothing=tg.Additive(1))
    second = tg.train(["b a"], order=2, unit="word", smoothing=tg.Additive(1))
    mixed = tg.mix([first, second], weights=[1, 1])
    # The first gives <unk> 3/6 at the start, and b takes half. It gives a 3/5 after <unk>.
    assert mixed.predict("")["b"] == pytest.approx((1 / 4 + 2 / 4) / 2)
    assert mixed.predict("")[tg.UNKNOWN] == pytest.approx(1 / 4 / 2)
    assert mixed.predict("b")["a"] == pytest.approx((3 / 5 + 2 / 4) / 2)


def test_an_unsmoothed_part_has_no_say_where_it_saw_nothing():
    first, second = (tg.train([line], order=2, **UNSMOOTHED) for line in ("ab", "ac"))
    mixed = tg.mix([first, second], weights=[0.7, 0.3])
    assert mixed.score("ab") == pytest.approx(math.log(0.7))
    assert mixed.score("ac") == pytest.approx(math.log(0.3))
    assert mixed.score("aa") == -math.inf


def test_rounding_does_not_make_rare_tokens_impossible():
    sharp = tg.Additive(1e-12)
    parts = [
        tg.train(["aab", "bba"], order=n, smoothing=sharp, open_vocabulary=True) for n in (2, 3)
    ]
    mixed = tg.mix(parts, weights=[1, 1])
    assert mixed.check()
    assert mixed.evaluate(["a?", "aa?", "b?b", "bab"]).impossible == 0


def test_fitted_weights_are_the_likeliest():
    # Both end with 1/2, so the weights are the shares of a and of b.
    mixed = tg.mix([unigrams(["a"]), unigrams(["b"])], valid=iter(["a", "a", "", "a", "b"]))
    settings = mixed.info().settings
    assert settings["weights"] == pytest.approx([0.75, 0.25], abs=1e-4)
    assert settings["part_losses"] == [None, None]


def test_valid_records_are_weighted(tmp_path):
    (tmp_path / "valid.csv").write_text("text,n\na,9\nb,1\nc,0\n")
    options = {"valid": tmp_path / "valid.csv", "field": "text", "weight_field": "n"}
    mixed = tg.mix([unigrams(["a"]), unigrams(["b"])], **options)
    assert mixed.info().settings["weights"] == pytest.approx([0.9, 0.1], abs=1e-4)


def test_impossible_predictions_are_left_out_of_the_fit(caplog):
    mixed = tg.mix([unigrams(["a"]), unigrams(["b"])], valid=["az", "a", "b"])
    assert mixed.info().settings["weights"] == pytest.approx([2 / 3, 1 / 3], abs=1e-4)
    assert "1 prediction(s)" in caplog.text


def test_a_fitted_mix_beats_each_part(halves):
    *parts, valid, test = halves
    mixed = tg.mix(parts, valid=valid)
    assert mixed.evaluate(test).loss < min(part.evaluate(test).loss for part in parts) - 0.02
    losses = [part.evaluate(valid).loss for part in parts]
    assert mixed.info().settings["part_losses"] == pytest.approx(losses)


def test_words_of_different_vocabularies(kjv, tmp_path):
    lines = kjv["train"].read_text().splitlines()
    general = tg.train(lines[:8000], unit="word", order=4)
    domain = tg.train(lines[-3000::2], unit="word", order=3)
    valid, test = lines[-2999::4], lines[-2997::4]
    for threads in 1, 3:
        mixed = tg.mix([general, domain], valid=valid, threads=threads)
        mixed.save(tmp_path / f"{threads}.tally")
    assert (tmp_path / "1.tally").read_bytes() == (tmp_path / "3.tally").read_bytes()
    assert mixed.check()
    assert mixed.evaluate(test).loss < min(m.evaluate(test).loss for m in (general, domain))


def test_the_mix_knows_every_parts_training_sequences():
    parts = [tg.train([line], order=2, **UNSMOOTHED) for line in ("ab", "bc")]
    samples = tg.mix(parts, weights=[1, 1]).sample(200, seed=0)
    seen = {sample.text: sample.seen for sample in samples}
    assert seen == {"ab": True, "bc": True, "abc": False, "b": False}


@pytest.mark.parametrize("name", ["kaldi-input.arpa", "kenlm-test.arpa", "kenlm-test_nounk.arpa"])
def test_unnormalised_imports_count_as_they_predict(data, name):
    imported = tg.load(data / "arpa" / name)
    alone = tg.mix([imported], weights=[1])
    assert not imported.check()
    assert alone.check()
    for context in "", "a", "looking on a", "a b":
        assert dict(alone.predict(context)) == pytest.approx(dict(imported.predict(context)), 1e-5)
    assert tg.mix([imported, tg.train(["a b c"], unit="word")], valid=["a b", "a c"]).check()


def test_an_import_takes_on_the_others_preparation(tmp_path):
    arpa = tmp_path / "spaces.arpa"
    spaced, ours = tg.train(["a b"], order=2), tg.train(["AB"], order=3, lowercase=True)
    spaced.save(arpa)
    mixed = tg.mix([arpa, ours], weights=[1, 1])
    assert (mixed.info().unit, mixed.info().lowercase) == ("char", True)
    assert mixed.vocabulary == (tg.END, " ", "a", "b", tg.UNKNOWN)
    assert mixed.sample(1, seed=0)[0].seen is None
    with pytest.raises(tg.DataError, match=r"model 1 was imported as words"):
        tg.mix([tg.load(arpa), ours], weights=[1, 1])
    ours.save(arpa)
    assert tg.mix([tg.load(arpa), ours], weights=[1, 1]).score("Ab") == pytest.approx(
        ours.score("ab"), abs=1e-5
    )
    assert tg.mix([arpa, arpa], weights=[1, 1], unit="char").info().unit == "char"


def test_an_import_in_capitals_is_not_put_out_of_reach(tmp_path):
    tg.train(["RED FOX"], unit="word").save(arpa := tmp_path / "capitals.arpa")
    ours = tg.train(["Red hen"], unit="word", lowercase=True)
    for imported in arpa, tg.load(arpa):
        with pytest.raises(tg.DataError, match="has words with capitals"):
            tg.mix([imported, ours])
    assert "hen" in tg.mix([arpa, ours], lowercase=True)


@pytest.mark.parametrize("options", [{"unit": "word"}, {"lowercase": True}])
def test_another_preparation_is_refused(options):
    with pytest.raises(tg.DataError, match="model 2 was made with"):
        tg.mix([tg.train(["a"]), tg.train(["a"], **options)], weights=[1, 1])


@pytest.mark.parametrize("models", [[], "a.tally", [3], None])
def test_models_must_be_a_list(models):
    with pytest.raises(tg.UsageError, match="list of the models"):
        tg.mix(models, weights=[1])


def test_weights_are_never_dropped_or_shuffled():
    a, b = unigrams(["a"]), unigrams(["b"])
    with pytest.raises(tg.UsageError, match="in the same order"):
        tg.mix({a: 0.9, b: 0.1})
    with pytest.raises(tg.UsageError, match="in the same order"):
        tg.mix({a, b}, weights=[0.9, 0.1])
    for weights in {0.9, 0.1}, {1: 0.9, 2: 0.1}:
        with pytest.raises(tg.UsageError, match="list of numbers"):
            tg.mix([a, b], weights=weights)


@pytest.fixture
def files(tmp_path):
    unigrams(["a"]).save(tmp_path / "a.tally")
    unigrams(["b"]).save(tmp_path / "b.tally")
    (tmp_path / "valid.txt.gz").write_bytes(gzip.compress(b"a\na\na\nb\n"))
    (tmp_path / "blank.txt").write_text("\n \n")
    return "mix", "a.tally", "b.tally"


def test_command(cli, files):
    shown = cli(*files, "--weights", "0.7,0.3", "-o", "m.tally").out
    assert shown.split() == ["model", "weight", "a.tally", "0.700000", "b.tally", "0.300000"]
    assert tg.load("m.tally").predict()["a"] == pytest.approx(0.35)
    assert "inf" in cli(*files, "--valid", "valid.txt.gz", "-o", "m.tally").out
    assert "order 1, smoothing" in cli("info", "m.tally", "--check").out
    fitted = json.loads(cli(*files, "--valid", "-", "-o", "m.tally", "--json", stdin=b"a\nb").out)
    assert fitted["weights"] == pytest.approx([0.5, 0.5])
    assert fitted["valid_loss"] == pytest.approx((math.log(4) + math.log(2)) / 2)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--weights", "1,1", "--valid", "blank.txt"], 2, "one of --weights"),
        (["--weights", "1"], 2, "one for each"),
        (["--weights", "0,0"], 2, "all zero"),
        (["--weights", "1.5,-0.5"], 2, "not -0.5"),
        (["--weights", "1,nan"], 2, "not nan"),
        (["--weights", "1;1"], 2, "commas"),
        (["--valid", "blank.txt"], 1, "blank.txt has no text"),
        (["--valid", "absent.txt"], 1, "absent.txt: no such file"),
        (["absent.tally", "--weights", "1,1,1"], 1, "absent.tally"),
        (["--weights", "1,1", "--unit", "word"], 1, "a.tally was made with"),
    ],
)
def test_command_refuses(cli, files, tmp_path, options, status, message):
    assert message in cli(*files, *options, "-o", "m.tally", status=status).err
    assert not (tmp_path / "m.tally").exists()


def test_no_weights_means_equal_weights(cli, files, tmp_path):
    cli(*files, "-o", "default.tally")
    cli(*files, "--weights", "1,1", "-o", "equal.tally")
    assert (tmp_path / "default.tally").read_bytes() == (tmp_path / "equal.tally").read_bytes()
    # Each model gives its one letter 1/2 and the end 1/2, so a letter gets 1/2 * 1/3.
    mixed = tg.mix([tg.train([letter], order=1, **UNSMOOTHED) for letter in "abc"])
    assert mixed.info().settings["weights"] == pytest.approx([1 / 3] * 3)
    assert mixed.predict("")["a"] == pytest.approx(1 / 6)


def test_parts_in_different_cases_get_a_warning(caplog):
    lower, upper, more = (tg.train([text], unit="word") for text in ("a b", "A B", "a b c"))
    tg.mix([lower, more], weights=[1, 1])
    assert not caplog.text
    tg.mix([lower, upper], weights=[1, 1])
    assert "letter case" in caplog.text
