"""KenLM's binaries of every kind, against KenLM's own module."""

import json
import math
import os
import pickle
import re
import shutil
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import safetensors.numpy
from conftest import peer
from test_clients import lines_of, lmplz, run

import tallygram as tg
from tallygram import kenlm
from tallygram.backoff import listing

LN_10 = math.log(10)
KINDS = {
    "probing": ["probing"],
    "crowded probing": ["-p", "1.05", "probing"],
    "trie": ["trie"],
    "quantised": ["-q", "8", "-b", "5", "trie"],
    "compressed": ["-a", "22", "trie"],
    "both": ["-q", "11", "-b", "9", "-a", "3", "trie"],
}
ODD = ["", " ", "zzz", "And\tGod  said", "a\xa0b and\u2003the", "<unk> and <UNK>", "é e\u0301 中文"]

# It has no <unk>, and `a b c` and `<s> a b c` lack their suffixes, as after pruning by SRILM.
GAPPY = """\\data\\
ngram 1=5
ngram 2=2
ngram 3=2
ngram 4=1

\\1-grams:
-0.6\ta\t-0.1
-0.7\t</s>
-0.8\tb\t-0.2
-99\t<s>\t-0.3
-0.9\tc\t-0.15

\\2-grams:
-0.3\t<s> a\t-0.05
-0.4\ta b\t-0.25

\\3-grams:
-0.2\t<s> a b\t-0.12
-0.35\ta b a

\\4-grams:
-0.1\t<s> a b c

\\end\\
"""


@pytest.fixture(scope="module")
def build(kenlm_bin):
    def to_binary(arpa, *options):
        binary = arpa.with_name(f"{arpa.stem}{''.join(options)}.bin")
        sorting = ["-S", "10M"] * ("trie" in options)
        run(kenlm_bin / "build_binary", *sorting, *options, arpa, binary)
        return binary

    return to_binary


@pytest.fixture(scope="module")
def arpa(kjv, kenlm_bin, tmp_path_factory):
    return lmplz(kenlm_bin, kjv["valid"], tmp_path_factory.mktemp("binaries") / "m.arpa", 4)


@pytest.fixture(scope="module")
def lines(kjv):
    return [*lines_of(kjv["test"], 60), *lines_of(kjv["valid"], 20), *ODD]


def assert_same_as_kenlm(path, lines):
    theirs, ours, model = peer("kenlm").Model(str(path)), kenlm.Model(path), tg.load(path)
    expected = np.array([score for line in lines for score in theirs.full_scores(line)])
    found = np.array([score for line in lines for score in ours.full_scores(line)])
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5)  # Lengths and flags too.
    totals = [sum(score for score, _, _ in theirs.full_scores(line)) * LN_10 for line in lines]
    np.testing.assert_allclose(model.score_many(lines), totals, rtol=1e-6)
    np.testing.assert_allclose([model.score(line) for line in lines], totals, rtol=1e-6)
    state, stepped = kenlm.State(), []
    for line in lines:
        ours.BeginSentenceWrite(state)
        stepped += [ours.BaseFullScore(state, w, state) for w in [*line.encode().split(), "</s>"]]
    np.testing.assert_allclose(stepped, expected, rtol=0, atol=2e-5)
    return expected


@pytest.mark.parametrize("pruning", [[], ["--prune", "0", "1"]], ids=["whole", "pruned"])
@pytest.mark.parametrize("order", [2, 3, 4, 5, 6])
def test_every_kind_scores_as_in_kenlm(order, pruning, kjv, kenlm_bin, build, lines, tmp_path):
    arpa = lmplz(kenlm_bin, kjv["valid"], tmp_path / "m.arpa", order, *pruning)
    for options in KINDS.values():
        _, lengths, unknown = assert_same_as_kenlm(build(arpa, *options), lines).T
        assert set(lengths) == set(range(1, order + 1))
        assert unknown.any()


@pytest.mark.parametrize("kind", ["probing", "trie", "both"])
def test_missing_suffixes_and_no_unknown_word(kind, build, write):
    binary = build(write("gappy.arpa", GAPPY), "-p", "4", *KINDS[kind])
    lines = ["a b c", "a b a b c", "b c x", "c a b a", "b a"]
    assert_same_as_kenlm(binary, lines)
    # <s> a, <s> a b, <s> a b c, and then the back-off of c with the 1-gram </s>.
    assert tg.load(binary).score("a b c") / LN_10 == pytest.approx(-0.3 - 0.2 - 0.1 - 0.15 - 0.7)
    ours, theirs = kenlm.Model(binary), peer("kenlm").Model(str(binary))
    assert ours.score("a <s> a b") == pytest.approx(theirs.score("a <s> a b"))
    if kind != "probing":
        tg.load(binary).save(binary.with_suffix(".tally"))
        converted = tg.load(binary.with_suffix(".tally")).score_many(lines)
        np.testing.assert_allclose(converted, tg.load(binary).score_many(lines), rtol=1e-6)


def with_rows_repeated(arpa, order, repeat):
    """Follow each row of an order with those that `repeat` makes from its fields."""
    head, *sections = re.split(r"(?=\n\\)", arpa.read_text("utf-8"))
    heading, *old = sections[order - 1].strip("\n").split("\n")
    new = [text for row in old for text in [row, *map("\t".join, repeat(*row.split("\t")))]]
    sections[order - 1] = "\n".join(["", heading, *new, ""])
    head = head.replace(f"ngram {order}={len(old)}", f"ngram {order}={len(new)}")
    arpa.write_text(head + "".join(sections), "utf-8")


def second_end(log_prob, word, backoff):
    """As a recipe for wav2vec2 does, copy the row of `<s>` as one of `</s>`."""
    return [(log_prob, "</s>", backoff)] * (word == "<s>")


def many_words(log_prob, word, backoff):
    times = 1 if word in ("<s>", "</s>", "<unk>") else len(word) % 3
    return [(f"-{1 + n}.5", word, "-0.25") for n in range(times)]


@pytest.mark.parametrize("repeat", [second_end, many_words])
@pytest.mark.parametrize("size", range(100, 700, 100))
def test_words_listed_twice(size, repeat, kjv, kenlm_bin, build, lines, write, tmp_path):
    text = lines_of(kjv["train"], size)
    arpa = lmplz(kenlm_bin, write("text", "\n".join([*text, ""])), tmp_path / "m.arpa", 3)
    vocabulary, lines = set(tg.load(arpa).vocabulary), [*lines[:20], *text[:20], "zzz"]
    with_rows_repeated(arpa, 1, repeat)
    assert_same_as_kenlm(arpa, lines)
    for kind in "probing", "trie", "both":
        assert_same_as_kenlm(binary := build(arpa, *KINDS[kind]), lines)
        model = tg.load(binary)
        assert sorted(map(str, model.vocabulary)) == sorted(map(str, vocabulary))
        probs = np.exp([model.advance(model.start(), token)[0] for token in model.vocabulary])
        np.testing.assert_allclose(model.predict("").probabilities, probs / probs.sum())
    model.save(tmp_path / "m.tally")
    converted = tg.load(tmp_path / "m.tally").score_many(lines)
    np.testing.assert_allclose(converted, model.score_many(lines), rtol=1e-6)


@pytest.mark.parametrize("order", [2, 3])
def test_longer_ngrams_listed_twice(order, kjv, kenlm_bin, build, lines, cli, tmp_path):
    arpa = lmplz(kenlm_bin, kjv["valid"], tmp_path / "m.arpa", 3)
    with_rows_repeated(arpa, order, lambda _, *rest: [("-1.5", *rest)] * (len(rest[0]) % 3))
    for path in arpa, *(build(arpa, *options) for options in KINDS.values()):
        assert_same_as_kenlm(path, lines[: -len(ODD)])
    assert "repeats an n-gram" in cli("convert", path, "-o", "m.tally", status=1).err


def test_rest_costs_are_skipped(kjv, kenlm_bin, arpa, lines, tmp_path):
    lower = [str(lmplz(kenlm_bin, kjv["valid"], tmp_path / f"{n}.arpa", n)) for n in (1, 2, 3)]
    run(kenlm_bin / "build_binary", "-r", " ".join(lower), "probing", arpa, tmp_path / "rest.bin")
    assert "rest costs" in tg.load(tmp_path / "rest.bin").info().settings["format"]
    assert_same_as_kenlm(tmp_path / "rest.bin", lines)


@pytest.mark.parametrize("kind", ["trie", "compressed"])
def test_a_trie_converts_to_the_model_that_it_was_built_from(kind, arpa, build, cli, saved):
    cli("convert", build(arpa, *KINDS[kind]), "-o", "unpacked.arpa")
    cli("convert", arpa, "-o", "direct.arpa")
    unpacked, direct = (
        safetensors.numpy.load(saved(tg.load(name))) for name in ("unpacked.arpa", "direct.arpa")
    )
    assert unpacked.keys() == direct.keys()
    for name, expected in direct.items():
        if name.startswith(("log_probs", "backoffs")):
            np.testing.assert_allclose(unpacked[name], expected, atol=1e-5)
        else:
            np.testing.assert_array_equal(unpacked[name], expected)


def test_a_trie_is_sampled_pruned_mixed_and_checked(arpa, build, lines):
    binary = build(arpa, "trie")
    model, plain = tg.load(binary), tg.load(arpa, normalise="none")
    assert model.check()
    assert model.sample(5, seed=1).texts == plain.sample(5, seed=1).texts
    assert sum(tg.prune(model, size=9000).info().ngrams) <= 9000
    mixed = tg.mix([binary, plain]).score_many(lines)
    np.testing.assert_allclose(mixed, plain.score_many(lines), rtol=1e-4)


def test_a_loaded_trie_mixes_with_a_trained_model_as_its_path_does(build, write):
    trained, texts = tg.train(["a b", "b \xe9"], unit="word"), ["a b c", "b e\u0301"]
    binary = build(write("gappy.arpa", GAPPY), "-p", "4", "trie")
    expected = tg.mix([binary, trained]).score_many(texts)
    np.testing.assert_allclose(tg.mix([tg.load(binary), trained]).score_many(texts), expected)
    binary = build(write("accent.arpa", GAPPY.replace("c", "e\u0301")), "-p", "4", "trie")
    with pytest.raises(tg.DataError, match="give the path of its ARPA file or KenLM binary"):
        tg.mix([tg.load(binary), trained])
    assert "\xe9" in tg.mix([binary, tg.train(["a b"], unit="word")])


@pytest.mark.parametrize("kind", ["probing", "both"])
def test_predictions_and_entropy_equal_scoring_each_word(kind, arpa, build, lines, monkeypatch):
    monkeypatch.setattr(listing, "_REMEMBERED", 5)
    model = tg.load(build(arpa, *KINDS[kind]))
    for line in lines[0], lines[60], "zzz and the":
        words, state = line.split()[:6], model.start()
        entropies = model.token_table([" ".join(words)])["entropy"]
        for at, word in enumerate(words):
            probs = np.exp([model.advance(state, token)[0] for token in model.vocabulary])
            probs /= probs.sum()
            np.testing.assert_allclose(model.predict(" ".join(words[:at])).probabilities, probs)
            assert entropies[at] == pytest.approx(-probs @ np.log2(probs), abs=1e-9)
            state = model.advance(state, word)[1]


@pytest.mark.parametrize("kind", ["probing", "compressed"])
def test_commands_agree_with_the_arpa_file(kind, arpa, build, kjv, cli, tmp_path):
    binary, text = shutil.copy(build(arpa, *KINDS[kind]), tmp_path / "any name"), kjv["test"]

    def both(command, *arguments):
        return [cli(command, model, *arguments).out for model in (binary, arpa)]

    found, expected = map(json.loads, both("eval", text, "--json"))
    for figure in "perplexity", "perplexity_known", "unknown", "bits_per_character":
        assert found[figure] == pytest.approx(expected[figure], rel=1e-5)
    found, expected = map(json.loads, both("info", "--json"))
    assert (found["ngrams"], found["normalise"]) == (expected["ngrams"], "none")
    for found, expected in both("filter", text, "--max-loss", 4.5), both("predict", "and the"):
        assert found == expected != ""
    assert set(tg.load(binary).vocabulary) == set(tg.load(arpa).vocabulary)


def test_a_probing_file_cannot_be_listed_or_replaced(arpa, build, cli):
    binary = build(arpa, "probing")
    for command in ["convert", binary, "-o", "m.tally"], ["sample", binary]:
        assert "keeps only a hash of each n-gram" in cli(*command, status=2).err
    assert "is a KenLM binary" in cli("convert", arpa, "-o", binary, status=2).err


@pytest.mark.parametrize("kind", ["probing", "trie"])
def test_a_file_without_words_scores_but_names_none(kind, arpa, build, lines, kjv, cli):
    binary = build(arpa, "-v", kind)
    assert_same_as_kenlm(binary, lines)
    assert "the" in tg.load(binary)
    for command in ["eval"], ["score", "--json", "--explain"], ["filter", "--max-loss", 5]:
        assert cli(command[0], binary, kjv["test"], *command[1:]).out
    assert "unknown" in cli("eval", binary, "-", stdin=b"zz yy xx\n").err
    assert cli("info", binary).out
    assert "leaves out the words" in cli("predict", binary, "and the", status=2).err


def test_a_binary_of_our_character_model_keeps_its_spaces(build, tmp_path):
    model = tg.train(["st john", "a b", "a_b"], order=3)
    model.save(tmp_path / "m.arpa")
    binary = tg.load(build(tmp_path / "m.arpa", "trie"), unit="char")
    assert binary.score("st b") == pytest.approx(model.score("st b"), abs=1e-4)
    assert " " in binary
    binary.save(tmp_path / "m.tally")
    assert tg.load(tmp_path / "m.tally").vocabulary == model.vocabulary


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b"version 5", b"version 4"), "header in KenLM's version 4"),
        (lambda data: data.replace(b"format version 5", b"incomplete\n\0\0\0\0\0"), "not finish"),
        (lambda data: data[:60] + data[60:64][::-1] + data[64:], "big-endian"),
        (lambda data: data[:96] + b"\x09" + data[97:], "unknown kind"),
        (lambda data: data[:104] + b"\x07" + data[105:], "n-grams in KenLM's version 7"),
        (lambda data: data[:50], "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-1], "cut short"),
    ],
)
def test_refusals_name_the_file_and_the_reason(damage, message, arpa, build, write):
    path = write("bad.bin", damage(build(arpa, "probing").read_bytes()))
    with pytest.raises(tg.DataError, match=message) as refusal:
        tg.load(path)
    assert "bad.bin" in str(refusal.value)


@pytest.mark.parametrize("name", ["m.bin", "m.tally"])
def test_a_mapped_model_pickles_as_its_path(name, arpa, build, monkeypatch, tmp_path):
    shutil.copy(build(arpa, "probing"), tmp_path / "m.bin")
    tg.load(arpa).save(tmp_path / "m.tally")
    copied = pickle.dumps(tg.load(tmp_path / name))
    monkeypatch.setattr("tallygram.formats.container.MAPPED_FROM", 0)
    model = tg.load(tmp_path / name)
    by_path = ForkingPickler.dumps(model)
    assert len(by_path) < 1000 < len(copied)
    assert pickle.loads(by_path).score("and the") == model.score("and the")
    (tmp_path / name).unlink()
    assert pickle.loads(copied).score("and the") == model.score("and the")
    with pytest.raises(tg.DataError, match="missing here or has changed"):
        pickle.loads(by_path)


def test_a_loaded_binary_outlives_its_file_being_overwritten(arpa, build, lines, tmp_path):
    path = shutil.copy(build(arpa, "-p", "12", "probing"), tmp_path / "m.bin")  # Several MB.
    model = tg.load(path)
    expected = model.score_many(lines)
    path.write_bytes(bytes(path.stat().st_size))  # In place, as cp does.
    np.testing.assert_array_equal(model.score_many(lines), expected)


def test_a_mapped_binary_that_is_overwritten_is_noticed(arpa, build, monkeypatch, tmp_path):
    monkeypatch.setattr("tallygram.formats.container.MAPPED_FROM", 0)
    path = shutil.copy(build(arpa, "trie"), tmp_path / "m.bin")
    os.utime(path, (0, 0))
    model = tg.load(path)
    path.write_bytes(path.read_bytes())
    for job in (
        lambda: model.evaluate(["a"]),
        lambda: model.save(tmp_path / "m.tally"),
        model.sample,
    ):
        with pytest.raises(tg.DataError, match=r"m\.bin was overwritten"):
            job()


def test_a_binary_given_as_text_is_named(tmp_path):
    (tmp_path / "m.bin").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0\x80")
    with pytest.raises(tg.DataError, match="is a KenLM binary; it can only be given as a model"):
        tg.train(tmp_path / "m.bin")
