"""Writing ARPA: the strict form, escapes, and what survives the round trip."""

import logging
import math
import re

import numpy as np
import pytest
import safetensors.numpy
from arpa_reference import T, log_prob, read_rows
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

LINES = ["red fox runs", "red hen sits", "old fox sits", "red fox sits still"]
SMOOTHERS = [tg.KneserNey(), tg.WittenBell(), tg.Additive(0.5), tg.Additive(0), tg.Uniform()]
NUMBER = r"(0|-?(0|[1-9]\d?)(\.\d{0,7}[1-9])?)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.arpa"


def test_t_is_written_as_worked_by_hand(path):
    path.write_text(T)
    tg.load(path).save(path)
    rounded = re.sub(r"-0\.\d+", lambda number: f"{float(number[0]):.6g}", path.read_text())
    first = "-99\t<s>\t-0.30103\n-0.69897\t</s>\t0\n-1\t<unk>\t0\n"
    assert rounded.replace("-0.99999999", "-1").replace("-1.00000001", "-1") == (
        T[: T.index("-1\t")] + first + T[T.index("-0.39794") :]
    )


@pytest.mark.parametrize("order", [1, 2, 3, 8])
@pytest.mark.parametrize("smoothing", SMOOTHERS, ids=repr)
def test_every_smoother_exports_in_the_strict_form(smoothing, order, path):
    model = tg.train(LINES, order=order, unit="word", smoothing=smoothing)
    model.save(path)
    sizes = list(enumerate(model.info().ngrams, 1))
    form = r"\\data\\\n" + "".join(rf"ngram {n}={size}\n" for n, size in sizes)
    for n, size in sizes:
        row = rf"{NUMBER}\t\S+( \S+){{{n - 1}}}" + rf"\t{NUMBER}" * (n < order)
        form += rf"\n\\{n}-grams:\n({row}\n){{{size}}}"
    assert re.fullmatch(form + r"\n\\end\\\n", path.read_bytes().decode())

    rows = read_rows(path)
    assert {("<s>",), ("</s>",), ("<unk>",)} < set(rows)
    assert all(gram[1:] in rows and gram[:-1] in rows for gram in rows if len(gram) > 1)
    expected = [log_prob(rows, order, line.split()) * math.log(10) for line in LINES]
    assert model.score_many(LINES) == pytest.approx(expected, abs=1e-5)

    again, texts = tg.load(path), [*LINES, "", "fox red", "red cat", "old fox runs"]
    assert again.vocabulary == model.vocabulary
    assert again.score_many(texts) == pytest.approx(model.score_many(texts), abs=1e-6)
    assert again.check()


def test_a_tiny_probability_does_not_become_zero(path):
    tg.train(["ab"], order=2, smoothing=tg.Additive(1e-200)).save(path)
    assert -math.inf < tg.load(path, unit="char").score("aab") < -200


def test_an_unsmoothed_model_that_counted_unk_stays_open(path):
    tg.train(["a <unk>"], order=2, unit="word", smoothing=tg.Additive(0)).save(path)
    assert tg.load(path).predict("a")[tg.UNKNOWN] == 1


def test_full_stop_space_and_underscore_stay_distinct(path):
    lines = ["st. john", "a b", "a_b"]
    model = tg.train(lines, order=3)
    model.save(path)
    again = tg.load(path, unit="char")
    assert {("<U+0020>",), (".",), ("_",)} < set(read_rows(path))
    assert {" ", ".", "_"} < set(again.vocabulary)
    assert again.score_many([*lines, "a.b"]) == pytest.approx(model.score_many([*lines, "a.b"]))
    assert again.sample(20, seed=1).texts == model.sample(20, seed=1).texts


def test_words_that_spell_a_special_one_are_escaped_and_no_others(path):
    tg.train(["x <s> </s> <UNK> <U+003C> <U+00E9> <b> a<s> y"], unit="word", order=1).save(path)
    escaped = {"<U+003C>s>", "<U+003C>/s>", "<U+003C>UNK>", "<U+003C>U+003C>"}
    plain = {"<s>", "</s>", "<unk>", "x", "y", "<U+00E9>", "<b>", "a<s>"}
    assert {word for (word,) in read_rows(path)} == escaped | plain


AWKWARD = [*" \t\v\0\x1c\x85\u00a0\u2028\u3000\\-1é漢🙂<>", "<s>", "</s>", "<S>", "<unk>", "<UNK>"]
AWKWARD += ["<U+0020>", "<U+003C>", "<U+0000>", "U+003C>", "\\end\\", "e\u0301", "long" * 9]


@pytest.mark.parametrize("unit", ["char", "word"])
@given(st.lists(st.lists(st.sampled_from(AWKWARD)).map("".join), max_size=5))
def test_any_token_survives_the_round_trip(path, unit, lines):
    model = tg.train([*lines, "x"], order=3, unit=unit)
    model.save(path)
    again = tg.load(path, unit=unit)
    assert again.vocabulary == model.vocabulary
    assert again.score_many(lines) == pytest.approx(model.score_many(lines), abs=1e-5)


def test_a_character_model_read_as_words_is_written_back_unchanged(path, tmp_path):
    tg.train(["a b\tc"], order=2).save(path)
    tg.load(path).save(tmp_path / "again.arpa")
    assert read_rows(tmp_path / "again.arpa") == read_rows(path)


def test_a_large_model_survives_on_any_number_of_threads(kjv, path, tmp_path, saved):
    model = tg.train(kjv["valid"], order=6, unit="word")
    model.save(path, threads=1)
    model.save(tmp_path / "other.arpa", threads=3)
    assert path.read_bytes() == (tmp_path / "other.arpa").read_bytes()
    before, after = (safetensors.numpy.load(saved(m)) for m in (model, tg.load(path)))
    assert after.keys() == before.keys() - {"sequence_hashes"}
    for name in after:
        ours, theirs = before[name], after[name]
        if name.startswith(("log_probs", "backoffs")):
            assert np.array_equal(ours[ours < -0.25], theirs[ours < -0.25])
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-8)
        else:
            assert np.array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("name", "magic"),
    [
        ("m.lm", b"\\data\\"),
        ("m.arpa.gz", b"\x1f\x8b"),
        ("m.arpa.bz2", b"BZh"),
        ("m.lm.xz", b"\xfd7zXZ"),
        ("m.arpa.zst", b"\x28\xb5\x2f\xfd"),
    ],
)
def test_the_name_chooses_the_format(name, magic, cli, names, tmp_path):
    cli("train", names, "--order", 3, "-o", name)
    assert (tmp_path / name).read_bytes().startswith(magic)
    cli("convert", name, "--unit", "char", "-o", "m.tally")
    assert tg.load("m.tally").score("anna") == pytest.approx(tg.train(names, order=3).score("anna"))


def test_export_says_what_the_file_cannot_carry(path, caplog):
    caplog.set_level(logging.INFO, "tallygram")
    tg.train(LINES, lowercase=True, smoothing="additive").save(path)
    told = '`unit="char"` `lowercase`', "--novel", "1e-99"
    assert all(words in caplog.text for words in told)
    caplog.clear()
    path.write_text(T)
    tg.load(path, unit="word").save(path)
    assert not caplog.text


def test_convert_keeps_its_input_and_leaves_nothing_on_failure(cli, path, tmp_path):
    path.write_text(T)
    assert "also an input" in cli("convert", path, "-o", path, status=2).err
    path.write_text(T[:-10])
    assert "line 15" in cli("convert", path, "-o", "m.tally", status=1).err
    assert list(tmp_path.iterdir()) == [path]
