"""Reading ARPA: hand-worked values, the dialects of other toolkits, and faulty files."""

import bz2
import gzip
import json
import lzma
import math
import random
import re

import numpy as np
import pytest
from arpa_reference import T, log_prob, read_rows, text_of
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.formats.arpa import parsing

LN_10 = math.log(10)


@pytest.fixture
def load(tmp_path):
    def read(content, name="t.arpa", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tg.load(tmp_path / name, **options)

    return read


@pytest.fixture
def saved(tmp_path):
    def content(model):
        model.save(tmp_path / "saved.tally")
        return (tmp_path / "saved.tally").read_bytes()

    return content


def near(value):
    return pytest.approx(value, abs=1e-4)


def with_unigrams(*rows):
    more = "".join(f"{row}\n" for row in rows)
    return T.replace("1=5", f"1={5 + len(rows)}").replace("\n\\2-grams", f"{more}\n\\2-grams")


def test_scores_of_t(load):
    model = load(T)
    assert model.score("a b") / LN_10 == near(-0.563838)
    assert model.evaluate(["a b"]).perplexity == near(1.5415)
    found = model.evaluate(["a zz b"])
    assert (found.perplexity, found.perplexity_known, found.unknown) == near((3.5495, 1.9947, 1))
    assert model.evaluate(["a b", "a zz b"]).perplexity == near(2.4827)
    assert dict(model.predict("a")) == near({"b": 0.65, "a": 0.2, tg.END: 0.1, tg.UNKNOWN: 0.05})
    assert model.check()


def test_commands_take_arpa(load, cli):
    load(T)
    facts = json.loads(cli("info", "t.arpa", "--json", "--check").out)
    assert (facts["smoothing"], facts["unit"], facts["ngrams"]) == ("imported", "word", [5, 3])
    found = json.loads(cli("eval", "t.arpa", "-", "--json", "--lowercase", stdin=b"A B").out)
    assert found["perplexity"] == near(1.5415)
    found = json.loads(cli("eval", "t.arpa", "-", "--json", "--unit", "char", stdin=b"ab").out)
    assert found["perplexity"] == near(1.5415)
    assert json.loads(cli("sample", "t.arpa", "-n", 1, "--json").out)["seen"] is None


DIALECTS = {
    "spaces for tabs": T.replace("\t", "   "),
    "tabs for spaces": T.replace("a b", "a\tb"),
    "CRLF": T.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + T,
    "prose": "By us.\nThe mark: \\data\\\nngram 1=nr\n\\1-grams:\np_1 wd_1\n\\end\\\n\n" + T,
    "padded counts": T.replace("ngram 1=5", "ngram  1 =      5 "),
    "no blank lines": T.replace("\n\n", "\n"),
    "blank lines throughout": T.replace("\n", "\n \n"),
    "padded lines": T.replace("\n", " \t\n  "),
    "unsorted": text_of(
        {
            ("b", "</s>"): (-0.221849, 0),
            ("b",): (-0.522879, -0.30103),
            ("a", "b"): (-0.187087, 0),
            ("</s>",): (-0.69897, 0),
            ("a",): (-0.39794, -0.30103),
            ("<s>", "a"): (-0.154902, 0),
            ("<unk>",): (-1, 0),
            ("<s>",): (-99, -0.30103),
        },
        2,
    ),
    "exponents": T.replace("-0.30103", "-3.0103e-01").replace("-1\t", "-.01E+2\t"),
    "long and short numbers": T.replace("-0.69897", "-00.698970000000000000001").replace(
        "-1\t<unk>", "-1.\t<unk>\t+0"
    ),
    "start at 0": T.replace("-99", "0.0000"),
    "start above 0": T.replace("-99", "7"),
    "start at minus infinity": T.replace("-99", "-Infinity"),
    "capitals": T.replace("<unk>", "<UNK>").replace("s>", "S>"),
    "a weight at the top": T.replace("a b", "a b\t-0.5"),
    "a row given twice": T.replace("2=3", "2=4").replace("<s> a\n", "<s> a\n-0.187087 a b\n"),
    "a 1-gram given twice": with_unigrams("-1 <unk> 0"),
    "no last line feed": T.rstrip(),
    "notes after the end": T + "made on Tuesday\n",
}


@pytest.mark.parametrize("chunk", [1, 30, 1 << 20])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects_give_the_same_model(dialect, chunk, load, saved, monkeypatch):
    expected = saved(load(T))
    monkeypatch.setattr(parsing, "_CHUNK", chunk)
    assert saved(load(DIALECTS[dialect])) == expected


@pytest.mark.parametrize(
    ("name", "compress"),
    [("t.arpa.gz", gzip.compress), ("T.LM.bz2", bz2.compress), ("t.lm.xz", lzma.compress)],
)
def test_compressed_files(name, compress, load, saved):
    content = compress(T.encode())
    assert saved(load(content, name)) == saved(load(T))
    with pytest.raises(tg.DataError, match="cut short"):
        load(content[:-3], name)


def test_without_unk_the_model_is_closed(load):
    model = load(T.replace("-1\t<unk>\n", "").replace("1=5", "1=4"))
    found = model.evaluate(["a zz"])
    assert (found.unknown, found.loss, model.info().open_vocabulary) == (1, math.inf, False)
    assert found.loss_known == near((0.154902 + 0.69897) / 2 * LN_10)


def test_minus_99_or_less_is_zero(load):
    for value in "-99", "-99.5", "-1e300", "-inf":
        assert load(T.replace("-0.187087", value)).score("a b") == -math.inf
        assert load(T.replace("a\t-0.30103", f"a\t{value}")).score("a") == -math.inf
    assert load(T.replace("-0.187087", "-98.9")).score("a b") > -math.inf


def test_a_rounded_probability_of_one_is_one(load):
    assert load(T.replace("-0.187087", "2e-7")).explain("a b")[1].probability == 1


def test_tokens_that_look_like_numbers_or_marks(load):
    model = load(T.replace("\ta", "\t-0.5").replace(" a", " -0.5").replace("b", "\\end\\"))
    assert model.score("-0.5 \\end\\") / LN_10 == near(-0.563838)


def test_empty_sections_may_be_left_out(load):
    model = load(
        T.replace("2=3", "2=3\nngram 3=0\nngram 4=0").replace("\\end", "\\4-grams:\n\\end")
    )
    assert model.info().ngrams == [5, 3, 0, 0]
    assert model.score("a b") / LN_10 == near(-0.563838)


def test_tokens_are_normalised_as_text_is(load, caplog):
    model = load(T.replace("b", "cafe\u0301"))
    assert model.score("a café") == model.score("a cafe\u0301") == near(-0.563838 * LN_10)
    assert not caplog.text


def test_unusual_words_are_kept_and_turn_normalising_off(load, caplog):
    rows = "-2 café", "-3 cafe\u0301", "-2 10\u00a0000", "-2 \u3000", "-2 x\vy", "-2 <UNK>", "-2 ?"
    model = load(with_unigrams(*rows).encode().replace(b"?", b"\xff"))
    assert {row[3:] for row in rows[:-1]} < set(model.vocabulary)
    assert model.score("café") / LN_10 == near(-0.30103 - 2 - 0.69897)
    assert model.score("zz") / LN_10 == near(-0.30103 - 1 - 0.69897)
    assert not caplog.text
    assert model.info().normalise == "none"


@pytest.mark.parametrize("chunk", [1, 1 << 20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_unigrams("-2 a -1", "-3 a"), "line 11: the n-gram of line 9 again"),
        (T.replace("2=3", "2=4").replace("b </s>", "b </s>\n-2 a b"), "line 16: .* line 14 again"),
    ],
    ids=["1-gram", "2-gram"],
)
def test_of_rows_that_differ_the_first_is_used(
    content, message, chunk, load, saved, caplog, monkeypatch
):
    monkeypatch.setattr(parsing, "_CHUNK", chunk)
    assert saved(load(content, unit="word")) == saved(load(T, unit="word"))
    (warning,) = caplog.messages
    assert re.search(rf"t\.arpa, {message}", warning)


def test_a_word_model_is_not_read_as_characters(load):
    with pytest.raises(tg.DataError, match="holds words, such as 'fox'"):
        load(T.replace("b", "fox").replace("\ta", "\tred").replace(" a", " red"), unit="char")


FAULTS = [
    (T.replace("1=5", "1=6"), r"line 12: .* 5 lines, but the header says 6"),
    (T.replace("2=3", "2=2"), r"line 17: .* 3 lines, but the header says 2"),
    (T.replace("2=3", "2=2000000000"), "line 17: .* header says 2,000,000,000"),
    (T.replace("1=5", "1=99999999999999"), "line 2: past the limit"),
    (T.replace("1=5", "1=-5"), "line 2: expected `ngram 1=COUNT`"),
    (T.replace("2=3", "3=3"), "line 3: expected `ngram 2=COUNT`"),
    (T.replace("ngram 2=3\n", ""), r"line 11: expected `\\end"),
    (T.replace("2=3", "2=3\nngram 3=1"), r"line 18: expected `\\3-grams:"),
    (T[: T.index("-0.221849")], "line 14: the file is cut short"),
    (T.replace("-0.187087", "nan"), "line 14: expected a log probability"),
    (T.replace("-0.187087", "-0,187087"), "line 14: -0,187087 has a decimal comma"),
    (T.replace("-0.187087", "-1e"), "line 14: expected a log probability"),
    (T.replace("-0.187087", "0.65"), "line 14: the log probability 0.65 is above 0"),
    (T.replace("-0.187087", "inf"), "line 14: the log probability inf is above 0"),
    (T.replace("b\t-0.30103", "b\tNaN"), "line 10: expected"),
    (T.replace("b\t-0.30103", "b\t1e40"), "line 10: expected"),
    (T.replace("a b", "a"), "line 14: expected .* 2 token"),
    (T.replace("a b", "a b a"), "line 14: expected .* 2 token"),
    (T.replace("a b", "a <unk>s"), "line 14: '<unk>s' is not among the 1-grams"),
    (T.replace("</s>", "c"), "line 5: the 1-grams have no </s>"),
    (T.replace("b", "é").encode("latin-1"), "not UTF-8.*iconv"),
    (T.encode("utf-16"), "UTF-16"),
    (T.replace("\n", "\r"), "old Mac line ends"),
    ("\niARPA\n" + T, "iARPA"),
    ("qARPA 2 256 256\n" + T, "qARPA"),
    (gzip.compress(b"mmap lm http://kheafield.com/code format version 5\n\0"), "KenLM binary"),
    ("", "line 1: .*not an ARPA file"),
    (b"x" * (1 << 21), "line 1: .*not an ARPA file"),
]


@pytest.mark.parametrize("chunk", [1, 1 << 20])
@pytest.mark.parametrize(("content", "message"), FAULTS, ids=range(len(FAULTS)))
def test_faults_are_named_with_their_line(content, message, chunk, load, monkeypatch):
    monkeypatch.setattr(parsing, "_CHUNK", chunk)
    with pytest.raises(tg.TallygramError, match=rf"t\.arpa.*{message}"):
        load(content)


def test_a_file_cut_anywhere_is_refused(load):
    for size in range(len(T) - 1):
        with pytest.raises(tg.DataError, match=r"line \d+: .*cut short"):
            load(T[:size])


def test_a_model_named_as_arpa_is_recognised(load, saved):
    assert saved(load(saved(load(T)), "model.lm")) == saved(load(T))


@given(st.decimals(-98, 0), st.sampled_from(["", ".3f", ".12f", ".20e", "E"]))
def test_numbers_are_read_as_python_reads_them(load, value, form):
    number = format(value, form)
    model = load(f"\\data\\\nngram 1=1\n\\1-grams:\n{number} </s>\n\\end\\\n")
    assert model.score("") == pytest.approx(float(number) * LN_10, rel=2e-7, abs=1e-37)


@pytest.mark.parametrize("seed", range(25))
def test_absent_contexts_and_suffixes_change_no_score(seed, load, tmp_path):
    draw = random.Random(seed)
    order, words = draw.randint(2, 6), ["a", "b", "c", "<unk>"][: draw.randint(2, 4)]
    texts = [draw.choices(words, k=draw.randrange(8)) for _ in range(40)]
    grams = [(word,) for word in ("<s>", "</s>", *words)]
    for framed in (("<s>", *text, "</s>") for text in texts):
        start = draw.randrange(len(framed))
        grams.append(framed[start : start + draw.randint(2, order)])
    draw.shuffle(grams)
    rows = {gram: (-3 * draw.random() - 1, 1.2 * draw.random() - 1) for gram in grams}
    model = load(text_of(rows, order))
    expected = [log_prob(rows, order, text) * LN_10 for text in texts]
    assert model.score_many(map(" ".join, texts)) == near(expected)
    model.save(tmp_path / "whole.arpa")
    whole = read_rows(tmp_path / "whole.arpa")
    assert all(gram[1:] in whole and gram[:-1] in whole for gram in whole if len(gram) > 1)
    assert [log_prob(whole, order, text) * LN_10 for text in texts] == near(expected)


def test_a_large_shuffled_file_with_gaps(load, saved, tmp_path):
    """Many chunks and blocks, and one context with more rows than a block holds."""
    draw = np.random.default_rng(0)
    words = [f"w{i}" for i in range(70_000)]
    texts = [[words[i] for i in row] for row in draw.zipf(1.3, (20_000, 4)) % len(words)]
    grams = [("<s>",), ("</s>",), *zip(words), *(("w1", word) for word in words)]
    grams += [tuple(text[: 2 + i % 3]) for i, text in enumerate(texts)]
    values = (-1 - draw.random((len(grams), 2))).round(4).tolist()
    rows = {grams[i]: values[i] for i in draw.permutation(len(grams))}
    model = load(gzip.compress(text_of(rows, 4).encode(), 1), "large.arpa.gz", threads=3)
    expected = [log_prob(rows, 4, text) * LN_10 for text in texts[::5]]
    assert model.score_many(map(" ".join, texts[::5])) == near(expected)
    assert saved(tg.load(tmp_path / "large.arpa.gz", threads=1)) == saved(model)


def test_values_that_kaldi_and_kenlm_give(data):
    kaldi = tg.load(data / "arpa" / "kaldi-input.arpa")
    assert kaldi.score_many(["a b", "b b b a"]) == near([-4.36082, -59.26477])
    kenlm = tg.load(data / "arpa" / "kenlm-test.arpa")
    texts = ["looking on a little more loin", "also would consider higher looking"]
    assert kenlm.score_many(texts) / LN_10 == near([-1.56798, -17.60946])


def test_every_sample_file_scores_as_written(data, cli, tmp_path):
    paths = sorted((data / "arpa").iterdir())
    assert len(paths) >= 8
    for path in paths:
        rows, draw = read_rows(path), random.Random(0)
        grams = [[word for word in gram if word not in ("<s>", "</s>")] for gram in rows]
        texts = [*grams, *(draw.choice(grams) + draw.choice(grams) for _ in range(200))]
        cli("convert", path, "-o", "m.tally")
        cli("convert", "m.tally", "-o", "m.arpa")
        for model in map(tg.load, (path, "m.tally", "m.arpa")):
            expected = [log_prob(rows, model.order, text) * LN_10 for text in texts]
            assert model.score_many(map(" ".join, texts)) == near(expected), path.name
            assert sum(model.predict("").values()) == pytest.approx(1)
            assert len(model.sample(3, seed=0, truncate_at=20)) == 3


def test_check_reports_a_file_that_is_not_normalised(data, cli):
    failed = cli("info", data / "arpa" / "kaldi-input.arpa", "--check", status=1)
    assert "do not sum to 1" in failed.err
