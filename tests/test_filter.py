"""Filtering by loss, and writing records back."""

import gzip
import json
import random
import string
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

MODEL = tg.train(["aba", "ada", "abba"], order=2)


def loss(text):
    return -MODEL.score(text) / (len(text) + 1)


@pytest.fixture(autouse=True)
def model_file(tmp_path):
    MODEL.save(tmp_path / "m.tally")


@given(
    texts=st.lists(st.text("abdz", max_size=4), max_size=30),
    limit=st.floats(0, 4),
    share=st.floats(0, 1),
)
def test_rules_match_a_plain_sort(texts, limit, share):
    assert list(MODEL.filter(texts, max_loss=limit)) == [t for t in texts if loss(t) <= limit]
    ranked = sorted(range(len(texts)), key=lambda i: loss(texts[i]))
    best = set(ranked[: round(share * len(texts))])
    for invert in (False, True):
        expected = [text for i, text in enumerate(texts) if (i in best) != invert]
        assert list(MODEL.filter(texts, keep=share, invert=invert)) == expected


def test_the_best_share_is_exact_across_batches(zipf):
    lines = zipf.read_text("utf-8").splitlines(keepends=True)
    model = tg.train(lines[:3000], unit="word", order=2)
    losses = -model.score_many(lines) / [len(line.split()) + 1 for line in lines]
    best = np.sort(np.argsort(losses, kind="stable")[: round(0.3 * len(lines))])
    assert list(model.filter(zipf, keep=0.3)) == [lines[i] for i in best]


def test_weights_count_toward_the_share(write):
    path = write("a.csv", "t,n\nabba,6\naba,1\nzz,3\n")
    assert list(MODEL.filter(path, field="t", weight_field="n", keep=0.6)) == ["abba,6\n"]


@pytest.mark.parametrize(
    ("name", "options", "head", "good", "bad"),
    [
        ("a.txt", [], "\ufeff", " aba \r\n", "zzz\r\n"),
        (
            "a.csv",
            ["--field", "t"],
            "\ufeffTitle\r\n\r\nid;T\r\n",
            '1;"aba\r\nada"\r\n',
            "2;zz\r\n",
        ),
        ("a.jsonl", ["--field", "t"], "", '{ "t":"\\u0061ba", "n":1.50 }\n', '{"t": "zz"}\n'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "gb18030"])
def test_records_are_written_untouched(
    name, options, head, good, bad, encoding, cli, write, tmp_path
):
    write(name, head + bad + good + bad, encoding)
    options = [*options, "--encoding", encoding, "-o", "out.gz"]
    for rule in (["--max-loss", 1.5], ["--keep", 0.34]):
        told = cli("filter", "m.tally", name, name, *rule, *options).err
        assert "kept 2 of 6 records (33.3%), rejected 4" in told
        assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == (head + good * 2).encode(
            encoding
        )
    cli("filter", "m.tally", name, *rule, *options, "--invert")
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == (head + bad * 2).encode(encoding)


def test_files_join_cleanly_or_not_at_all(cli, write):
    write("a.txt", "aba")
    assert cli("filter", "m.tally", "a.txt", "a.txt", "--max-loss", 9).out == "aba\naba"
    tables = write("a.csv", "t,n\naba,1\n"), write("b.csv", "n,t\n1,aba\n")
    told = cli("filter", "m.tally", *tables, "--field", "t", "--max-loss", 9, status=1).err
    assert "different headers" in told


def test_figures_are_added_to_json_records(cli, write):
    write("a.jsonl", '{"t":"aba", "loss": 1.50, "x": {}} \r\n{"t": "ada"}')
    written = cli("score", "m.tally", "a.jsonl", "--field", "t", "--annotate", "lm").out
    assert written.startswith('{"t":"aba", "loss": 1.50, "x": {}, "lm": {')
    rows = [json.loads(line) for line in written.splitlines()]
    assert [row["lm"]["loss"] for row in rows] == [loss("aba"), loss("ada")]
    told = cli("score", "m.tally", "a.jsonl", "--field", "t", "--annotate", "loss", status=1).err
    assert "already has the key 'loss'" in told


def test_calibration_is_even_over_lengths_and_catches_noise(data):
    model = tg.train(data / "names-train.txt")
    names = (data / "names-test.txt").read_text().split()
    options = {"calibrate": data / "names-valid.txt", "false_alarms": 0.01, "invert": True}
    rejected = Counter(map(len, model.filter(names, **options)))
    assert 0 < rejected.total() < 0.02 * len(names)
    assert all(
        rejected[n] < 0.04 * size for n, size in Counter(map(len, names)).items() if size >= 100
    )
    letters = random.Random(0)
    noise = ["".join(letters.choices(string.ascii_lowercase, k=len(name))) for name in names]
    assert len(list(model.filter(noise, **options))) >= 0.92 * len(names)


def test_calibration_needs_enough_text_and_finite_losses():
    with pytest.raises(tg.DataError, match=r"has 2 records.*at least 100"):
        MODEL.filter(["aba"], calibrate=["aba", "ada"])
    closed = tg.train(["aba"], smoothing="additive")
    with pytest.raises(tg.DataError, match="probability zero"):
        closed.filter(["aba"], calibrate=["aba", "z"] * 100)


def test_the_best_share_of_a_pipe(cli):
    assert cli("filter", "m.tally", "-", "--keep", 0.5, stdin=b"zz\naba\r\n").out == "aba\r\n"
    assert list(MODEL.filter(iter(["zz", "aba"]), keep=0.5)) == ["aba"]


def test_a_heavy_record_that_crosses_the_share_is_kept(write):
    path = write("a.csv", "t,n\naba,90\nzz,10\n")
    assert list(MODEL.filter(path, field="t", weight_field="n", keep=0.8)) == ["aba,90\n"]


def test_a_calibrated_word_model_rejects_what_it_does_not_know(zipf, caplog):
    lines = [line for line in zipf.read_text("utf-8").splitlines() if line.count(" ") > 4]
    model = tg.train(lines[:20_000], unit="word", order=2)
    assert not list(
        model.filter(
            ["床前明月光\n疑是地上霜\n" * 4, "foreign words only"], calibrate=lines[-3000:]
        )
    )
    assert "training text, so" not in caplog.text
    model.filter([], calibrate=lines[:3000])
    assert "training text, so" in caplog.text
