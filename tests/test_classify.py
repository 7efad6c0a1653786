"""Choosing the likeliest of several models."""

import json
import math

import numpy as np
import pytest

import tallygram as tg

ENGLISH = tg.train(["the cat sat on the mat", "the dog sat", "a cat and a dog"], unit="word")
CHINESE = tg.train(["床前明月光", "疑是地上霜", "举头望明月"])
MODELS = {"en": ENGLISH, "zh": CHINESE}


def test_the_posterior_is_from_spelled_probabilities():
    texts = ["the cat", "明月", "cats", "o"]
    found = tg.classify(MODELS, texts)
    both = np.exp([model.score_table(texts)["log_prob_spelled"] for model in MODELS.values()])
    assert found["text"] == texts
    assert found["label"] == ["en", "zh", "en", "en"]
    assert found["probability"] == pytest.approx(both.max(axis=0) / both.sum(axis=0))
    # By its plain probability, a word model would claim any text that has no spaces.
    assert ENGLISH.score("明月光明月") > CHINESE.score("明月光明月")
    assert tg.classify(MODELS, ["明月光明月"])["label"] == ["zh"]


def test_records_that_have_no_answer():
    closed = {n: tg.train([text], smoothing="additive") for n, text in enumerate(["a", "b"])}
    found = tg.classify(closed, ["a", " ", "z"])
    assert found["label"] == [0, None, None]
    assert found["probability"][0] == 1
    assert math.isnan(found["probability"][2])
    assert tg.classify(closed, [])["label"] == []


def test_the_command(cli):
    ENGLISH.save("en.arpa.gz")
    CHINESE.save("zh.tally")
    models, text = ["--model", "en.arpa.gz", "--model", "zh.tally"], "a\tdog\n\n明月\n".encode()
    result = cli("classify", "-", *models, stdin=text)
    assert result.out == "en\t1.000000\ta\\tdog\n\tnan\t\nzh\t1.000000\t明月\n"
    assert "warning" not in result.err
    _, blank, last = map(
        json.loads, cli("classify", "-", *models, "--json", stdin=text).out.splitlines()
    )
    assert blank == {"text": "", "label": None, "probability": None}
    assert last["label"] == "zh"
    assert "two or more" in cli("classify", "-", *models[:2], status=2).err
    assert "same stem" in cli("classify", "-", *models, "--model", "x/zh.arpa", status=2).err


def test_the_name_of_the_output_chooses_its_format(cli, write, tmp_path):
    ENGLISH.save("en.tally")
    CHINESE.save("zh.tally")
    (tmp_path / "in").mkdir()
    write("in/a.csv", "id,t\n1,= the cat\n2,\n3,明月\n")
    command = "classify", "in", "--field", "t", "--model", "en.tally", "--model", "zh.tally"
    for name in "o.csv", "o.jsonl", "o.txt":
        assert cli(*command, "-o", name).out == ""
    rows = [line.split(",") for line in (tmp_path / "o.csv").read_text("utf-8").splitlines()]
    assert [(text, label, number) for text, label, _, number in rows] == [
        ("text", "label", "id"),
        ("'= the cat", "en", "1"),
        ("", "", "2"),
        ("明月", "zh", "3"),
    ]
    assert (tmp_path / "o.jsonl").read_text("utf-8") == cli(*command, "--json").out
    assert (tmp_path / "o.txt").read_text("utf-8") == cli(*command).out
    assert "also an input" in cli(*command, "-o", "in/a.csv", status=2).err
    tg.write_classified(MODELS, [], "none.tsv")
    assert (tmp_path / "none.tsv").read_text() == "text\tlabel\tprobability\n"


def test_options_for_an_arpa_file_leave_a_tally_file_beside_it_alone(cli):
    CHINESE.save("zh.arpa")
    for name in "en.tally", "other.tally":
        ENGLISH.save(name)
    text, reading = "the cat\n明月光\n".encode(), ["-", "--unit", "char"]
    result = cli("classify", *reading, "--model", "en.tally", "--model", "zh.arpa", stdin=text)
    assert [row.split("\t")[0] for row in result.out.splitlines()] == ["en", "zh"]
    command = "filter", "en.tally", *reading, "--keep", 0.5, "--against"
    assert cli(*command, "zh.arpa", stdin=text).out == "the cat\n"
    assert "made with unit word" in cli(*command, "other.tally", stdin=text, status=1).err


BOOKS = {
    "en": ["Where is the old house?", "This is the station.", "We went there with the dog.",
           "HE SAID SO, AND WAS HOME BY SIX"],
    "de": ["Wo ist das alte Haus?", "Das ist der Bahnhof.", "Wir gingen mit dem Hund über Land."],
}  # fmt: skip


@pytest.mark.parametrize("options", [{}, {"unit": "word"}, {"unit": "word", "punctuation": True}])
@pytest.mark.parametrize("recase", [str, str.lower, str.upper])
def test_capitals_do_not_change_the_label(options, recase):
    models = {name: tg.train(map(recase, lines), **options) for name, lines in BOOKS.items()}
    texts = ["Where is the station", "Das ist der Hund", "Wir gingen\nüber Land", "", "12"]
    shouted = tg.classify(models, [text.upper() for text in texts])
    assert shouted["label"][:4] == ["en", "de", "de", None]
    assert shouted["text"][0] == "WHERE IS THE STATION"
    for casing in str.title, str.swapcase:
        found = tg.classify(models, list(map(casing, texts)))
        assert found["label"] == shouted["label"]
        assert found["probability"] == pytest.approx(shouted["probability"], nan_ok=True)


def test_each_model_scores_the_casing_that_it_likes_best():
    models = {"loud": tg.train(["AB BA", "BB"]), "quiet": tg.train(["Ab ab", "Ba"])}
    casings = ["ab ba", "Ab ba", "Ab Ba", "AB BA"]
    best = [max(model.score_table(casings)["log_prob_spelled"]) for model in models.values()]
    expected = np.exp(max(best)) / np.exp(best).sum()
    assert tg.classify(models, casings[2:])["probability"] == pytest.approx([expected] * 2)


@pytest.mark.parametrize("unit", ["char", "word"])
def test_no_label_where_no_model_fits(unit):
    models = {name: tg.train(lines, unit=unit) for name, lines in BOOKS.items()} | {"zh": CHINESE}
    foreign = [
        "안녕하세요",
        "역은 어디에 있습니까?",
        "Где вокзал?",
        "Πού είναι ο σταθμός;",
        "zxqvkj" * 5,
    ]
    found = tg.classify(models, [*foreign, "This is the dog.", "Wo ist der Hund?", "明月在地上"])
    assert found["label"] == [None] * 5 + ["en", "de", "zh"]
    assert np.isnan(found["probability"][:5]).all()


def test_records_keep_their_ids_in_shards_that_resume(cli, write, tmp_path):
    ENGLISH.save("en.tally")
    CHINESE.save("zh.tally")
    (tmp_path / "in").mkdir()
    write("in/a.jsonl", '{"id": 7, "text": "the cat"}\n{"id": 8, "text": "안녕하세요"}\n')
    write("in/b.csv", "id,text\n9,明月光\n")
    command = "classify", "in", "--annotate", "lang", "--output-dir", "out", "--model", "en.tally"
    cli(*command, "--model", "zh.tally")
    first, second = map(json.loads, (tmp_path / "out/a.jsonl").read_text("utf-8").splitlines())
    assert (first["id"], first["lang"]["label"]) == (7, "en")
    assert second == {"id": 8, "text": "안녕하세요", "lang": {"label": None, "probability": None}}
    table = (tmp_path / "out/b.csv").read_text("utf-8")
    assert table.startswith("id,text,lang_label,lang_probability\n9,明月光,zh,")
    (tmp_path / "out/b.csv").unlink()
    assert "1 of 2 outputs" in cli(*command, "--model", "zh.tally", "--resume").err
    assert (tmp_path / "out/b.csv").read_text("utf-8") == table
    tg.train(["月光"]).save("zh.tally")
    told = cli(*command, "--model", "zh.tally", "--resume", status=1).err
    assert "another set of models" in told
