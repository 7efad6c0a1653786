"""Choosing a model: the split, the comparison, the report, and that nothing leaks."""

import json
import math
import pickle
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import END, Reference

import tallygram as tg
from tallygram.formats import container
from tallygram.records.batches import Batch
from tallygram.records.sources import read
from tallygram.runtime.resources import Resources
from tallygram.tuning import splitting
from tallygram.tuning.held_out import sample_held_out

QUICK = {"order": [2, 3], "smoothing": "kneser-ney"}


@pytest.fixture(scope="module")
def lines(names):
    return random.Random(0).sample(names.read_text().split(), 1500)


@pytest.fixture
def saved(tmp_path):
    def as_bytes(model):
        model.save(tmp_path / "saved.tally")
        return (tmp_path / "saved.tally").read_bytes()

    return as_bytes


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def name_parts(data):
    train, valid, test = (data / f"names-{part}.txt" for part in ("train", "valid", "test"))
    return train, "--valid", valid, "--test", test


def test_alpha_grid_reference(cli, data):
    grid = "--order", 2, "--smoothing", "additive", "--alpha", "0.001,0.01,0.1,0.3,1,3,10"
    result = json.loads(cli("tune", *name_parts(data), *grid, "-o", "m.tally", "--json").out)
    assert [result["best"][key] for key in ("order", "smoothing", "alpha")] == [2, "additive", 0.3]
    losses = [result[f"{part}_loss"] for part in ("train", "valid", "test")]
    assert losses == pytest.approx([2.454289, 2.452973, 2.457959], abs=1e-6)
    assert len(result["candidates"]) == 7
    assert result["at_edge"] == []


def test_names_beat_kenlm(cli, data):
    result = json.loads(cli("tune", *name_parts(data), "-o", "m.tally", "--json").out)
    assert result["test_loss"] <= 1.972
    assert result["best"]["tuned"]
    assert 0.11 < result["test"]["overlap"] < 0.13


def test_chinese_names_have_unknown_characters_and_finite_losses(data):
    result = tg.tune((data / "chinese-names.txt").read_text("utf-8").split()[::10])
    assert result.valid.unknown and result.test.unknown
    assert all(math.isfinite(candidate.valid_loss) for candidate in result.candidates)
    assert result.test_loss < result.uniform_loss - 2
    assert result.test_loss == pytest.approx(result.valid_loss, abs=0.1)


def test_losses_are_those_of_the_plain_formulas_over_known_tokens():
    train, valid = ["abca", "abd", "cab", "abd", "dd"], ["abzc", "ca", "ca", "zb"]
    smoothers = ["kneser-ney", "witten-bell", "additive", "uniform"]
    result = tg.tune(train, valid=valid, order=[1, 2, 4], smoothing=smoothers, alpha=[0.5, 2])
    assert len(result.candidates) == 3 * 6
    for candidate in (c for c in result.candidates if not c.tuned):
        model = Reference(train, candidate.order, candidate.smoothing, candidate.alpha)
        for text, loss in (train, candidate.train_loss), (valid, candidate.valid_loss):
            probs = [
                model.probability(token, line[:i])
                for line in text
                for i, token in enumerate([*line, END])
                if token != "z"
            ]
            assert loss == pytest.approx(-np.log(probs).mean(), abs=1e-6)
    assert result.best.valid_loss == min(c.valid_loss for c in result.candidates)
    assert (result.valid.unknown, result.test_loss, result.test) == (2, None, None)


def test_the_figures_describe_the_model(lines):
    result = tg.tune(lines, seed=3)
    losses = [result.model.evaluate(part).loss_known for part in tg.split(lines, seed=3)]
    assert losses == pytest.approx([result.train_loss, result.valid_loss, result.test_loss])
    assert result.model.order == result.best["order"] == result.best.order
    assert max(c.order for c in result.candidates) == result.best.order + 2
    assert result.uniform_loss == pytest.approx(math.log(len(result.model.vocabulary)))
    assert pickle.loads(pickle.dumps(result)).best == result.best
    assert "validation loss" in result._repr_html_()


def test_the_test_text_changes_neither_the_choice_nor_the_model(lines, saved):
    one, other = (
        tg.tune(lines[:1000], valid=lines[1000:1300], test=test, **QUICK)
        for test in (lines[1300:], ["QQQQ", "é"])
    )
    assert one.candidates == other.candidates
    assert saved(one.model) == saved(other.model)
    assert one.test_loss != other.test_loss


def test_held_out_sequences_reach_neither_the_counts_nor_the_vocabulary(saved, tmp_path):
    corpus = [f"the word{i} ends" for i in range(300)]
    train, valid, test = tg.split(corpus, unit="word")
    result = tg.tune(corpus, unit="word", order=3, smoothing="witten-bell")
    plain, whole = tmp_path / "plain.tally", tmp_path / "whole.tally"
    tg.train(train, unit="word", order=3, smoothing="witten-bell").save(plain)
    tg.train(corpus, unit="word").save(whole)
    # Only the hashes that `novel` reads cover the whole corpus.
    (header, arrays), hashes = container.read(plain), container.read(whole)[1]["sequence_hashes"]
    container.write(plain, header, arrays | {"sequence_hashes": hashes})
    assert saved(result.model) == plain.read_bytes()
    tuned = tg.tune(corpus, unit="word").model
    assert not {line.split()[1] for line in valid + test} & set(tuned.vocabulary)
    assert (result.valid.unknown, result.test.unknown) == (len(valid), len(test))


@given(st.lists(st.text("abAB é", max_size=4), max_size=60), st.integers(0, 2**70))
def test_split_keeps_copies_together_and_ignores_order(corpus, seed):
    parts = tg.split(corpus, seed=seed, lowercase=True)
    assert Counter(line for part in parts for line in part) == Counter(filter(str.strip, corpus))
    prepared = [{line.strip().lower() for line in part} for part in parts]
    assert sum(map(len, prepared)) == len(set().union(*prepared))
    backwards = tg.split(corpus[::-1], seed=seed, lowercase=True)
    assert [part[::-1] for part in backwards] == list(parts)


def test_split_is_80_10_10_and_follows_the_seed():
    corpus = list(map(str, range(20_000)))
    parts = tg.split(corpus)
    assert [len(part) / 20_000 for part in parts] == pytest.approx([0.8, 0.1, 0.1], abs=0.01)
    assert len(set(parts[2]) & set(tg.split(corpus, seed=1)[2])) < 300
    assert tg.split(corpus, seed=np.random.default_rng(1)) == tg.split(corpus, seed=1)


def test_same_bytes_however_the_text_arrives(lines, saved, cli, tmp_path):
    expected = saved(tg.tune(lines, threads=1, **QUICK).model)
    for corpus in iter(lines[::-1]), [line + "\n" for line in lines]:
        assert saved(tg.tune(corpus, threads=3, **QUICK).model) == expected
    options = "--order", "2,3", "--smoothing", "kneser-ney", "-o", "m.tally"
    cli("tune", "-", *options, stdin="\n".join(lines).encode())
    assert (tmp_path / "m.tally").read_bytes() == expected


def test_weights_are_copies(lines, saved, tmp_path):
    weights = [i % 4 for i in range(len(lines))]
    rows = ["name,n", *(f"{line},{n}" for line, n in zip(lines, weights, strict=True))]
    path, fields = write(tmp_path / "t.csv", rows), {"field": "name", "weight_field": "n"}
    copies = np.repeat(lines, weights).tolist()
    weighted, plain = tg.tune(path, **fields, **QUICK), tg.tune(copies, **QUICK)
    assert weighted.candidates == plain.candidates
    assert saved(weighted.model) == saved(plain.model)
    assert weighted.test == plain.test
    assert tg.split(path, **fields) == tg.split(copies)


def test_refit_counts_all_the_text_and_keeps_the_figures(lines, saved, cli, tmp_path):
    options = {"order": [2, 3], "smoothing": "witten-bell"}
    before, after = tg.tune(lines, **options), tg.tune(iter(lines), refit=True, **options)
    assert after.test_loss == before.test_loss
    whole = tg.train(lines, order=after.best.order, smoothing="witten-bell")
    assert saved(after.model) == saved(whole)
    out = cli("tune", write(tmp_path / "t.txt", lines), "--refit", "--order", 4, "-o", "m").out
    assert "figures are from before" in out
    assert tg.load(tmp_path / "m").info().settings["tuned"]


def test_test_alone_leaves_nine_tenths_to_train(lines):
    train, valid, test = tg.split(lines)
    result = tg.tune(lines, test=[test[0], "QQ"], order=2)
    assert (result.train_sequences, result.valid.sequences) == (len(train + test), len(valid))
    assert result.test.overlap == 0.5


def test_counts_as_the_corpus(lines):
    counts = tg.count(lines[:1000], order=3)
    from_text = tg.tune(lines[:1000], valid=lines[1000:], **QUICK)
    assert tg.tune(counts, valid=lines[1000:], **QUICK).candidates == from_text.candidates
    assert max(c.order for c in tg.tune(counts, valid=lines[1000:]).candidates) == 3
    with pytest.raises(tg.UsageError, match="`valid`"):
        tg.tune(counts)


def test_vocab_fixes_the_tokens():
    result = tg.tune(["abx", "ba"], valid=["cab", "x"], vocab=["a", "b", "c"], refit=True)
    assert result.model.vocabulary == (tg.END, "a", "b", "c", tg.UNKNOWN)
    assert result.valid.unknown == 1
    with pytest.raises(tg.DataError, match="outside the closed vocabulary"):
        tg.tune(["abx"], valid=["a"], vocab=["a", "b"], alpha=1)


def test_edges_and_infinite_losses_are_reported(cli, lines, tmp_path):
    path = write(tmp_path / "t.txt", lines)
    done = cli("tune", path, "--order", "1,2", "--alpha", "5,10", "-o", "m", "--json")
    assert json.loads(done.out)["at_edge"] == ["order", "alpha"]
    assert "a higher --order" in done.err
    assert "a lower --alpha" in done.err
    done = cli("tune", path, "--order", 4, "--alpha", "0,0.1,9", "-o", "m", "--json")
    assert json.loads(done.out)["candidates"][0]["valid_loss"] is None
    assert "edge" not in done.err


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [
        ("a\nb\nc\n", [], 1, "too few different lines"),
        ("a\n" * 500, [], 1, "--valid"),
        ("\n \n", [], 1, "no text"),
        ("a\n", ["--valid", "blank.txt"], 1, "blank.txt has no text"),
        ("a\n", ["--valid", "t.txt", "--test", "absent.txt"], 1, "absent.txt"),
        ("a\n", ["--order", "2,x"], 2, "--order takes a list"),
        ("a\n", ["--order", "0"], 2, "--order must"),
        ("a\n", ["--alpha", "nan"], 2, "--alpha must"),
        ("a\n", ["--alpha", "1", "--smoothing", "witten-bell"], 2, "only to additive"),
        ("a\n", ["--smoothing", "katz"], 2, "one of"),
        ("a\n", ["--seed", "-1"], 2, "--seed"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input(cli, tmp_path, text, options, status, message):
    (tmp_path / "t.txt").write_text(text)
    (tmp_path / "blank.txt").write_text("\n")
    assert message in cli("tune", "t.txt", "-o", "m.tally", *options, status=status).err
    assert not (tmp_path / "m.tally").exists()


def test_a_long_text_is_sampled_whatever_its_order(lines):
    table, text = tg.count(lines[:100], order=2)._counts, lines * 2
    whole = sample_held_out(table, [text], 1)
    for ordering in text, sorted(text):
        sample = sample_held_out(table, [ordering], 2, most=300)
        assert np.array_equal(sample.ids, whole.ids[:300])
        assert set(sample.weights) == {2}
        assert sample.overlap == pytest.approx(100 / 1500)
        assert whole.is_whole and not sample.is_whole


def test_held_out_text_spills_past_the_budget(monkeypatch):
    monkeypatch.setattr(splitting, "_LEAST_SPILL", 0)
    spool = splitting.Spool("text", Resources(memory="1M"))
    texts = [f"é{i}\n" * 5000 for i in range(5)]
    for i, text in enumerate(texts):
        spool.add(Batch(text, weights=np.full(5000, i)))
    assert not spool._held
    for _ in range(2):
        found = [(batch.text, batch.weights[0]) for batch in read([spool.source])]
        assert found == list(zip(texts, range(5), strict=True))


def test_novel_samples_avoid_the_held_out_parts_too(names):
    listed = names.read_text().split()
    texts = tg.tune(names, order=4).model.sample(1000, seed=0, novel=True).texts
    assert not set(texts) & set(listed)


def test_a_document_stays_whole():
    documents = ["\n".join(f"{i} {j}" for j in range(25)) for i in range(100)]
    parts = tg.split(documents)
    owners = [{line.split()[0] for line in part} for part in parts]
    assert [len(part) for part in parts] == [25 * len(each) for each in owners]
    assert tg.tune(documents, order=1).test.sequences == len(parts[2]) > 0


def test_a_line_goes_to_one_part_with_or_without_blank_lines():
    lines = [f"line {i}" for i in range(100)]
    assert tg.split([f"\n{line}\n" for line in lines]) == tg.split(lines)


@pytest.mark.parametrize("option", ["order", "alpha"])
def test_an_array_of_no_dimensions_is_its_value(option, names):
    tuned = (tg.tune(names, **{option: value}) for value in (np.array(2), 2))
    assert next(tuned).model.info() == next(tuned).model.info()


def test_an_array_that_holds_no_choice_is_refused_by_name(names):
    with pytest.raises(tg.UsageError, match="`smoothing` must be"):
        tg.tune(names, smoothing=np.array(2))
