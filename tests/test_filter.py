"""Filtering by loss, and writing records back."""

import csv
import gzip
import json
import math
import random
import string
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

MODEL = tg.train(["aba", "ada", "abba"], order=2)


def loss(text):
    """The spelled loss: z is unknown, and so one of all the characters in Unicode."""
    return -(MODEL.score(text) - text.count("z") * math.log(1_112_064)) / (len(text) + 1)


@pytest.fixture(autouse=True)
def model_file(tmp_path):
    MODEL.save(tmp_path / "m.tally")


@given(
    texts=st.lists(st.text("abdz", max_size=4), max_size=30),
    limit=st.floats(0, 4),
    share=st.floats(0, 1),
)
def test_rules_match_a_plain_sort(texts, limit, share):
    under = [text for text in texts if text and loss(text) <= limit]
    assert list(MODEL.filter(texts, max_loss_spelled=limit)) == under
    ranked = sorted((i for i, text in enumerate(texts) if text), key=lambda i: loss(texts[i]))
    best = ranked[: round(share * len(ranked))]
    for invert in (False, True):
        expected = [text for i, text in enumerate(texts) if (i in best) != invert]
        assert list(MODEL.filter(texts, keep=share, invert=invert)) == expected


def test_the_best_share_is_exact_across_batches(zipf):
    lines = zipf.read_text("utf-8").splitlines(keepends=True)
    model = tg.train(lines[:3000], unit="word", order=2)
    losses = model.score_table(lines)["loss_spelled"]
    best = np.sort(np.argsort(losses, kind="stable")[: round(0.3 * len(lines))])
    kept = model.filter(zipf, keep=0.3, allowance=0, max_repeated=1)
    assert list(kept) == [lines[i] for i in best]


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


@pytest.mark.parametrize("rule", [["--keep", 1], ["--max-loss", 99], ["--calibrate", "good.txt"]])
def test_a_record_with_no_tokens_is_always_rejected_and_counted(rule, cli, write):
    write("good.txt", "aba\nada\n" * 100)
    result = cli("filter", "m.tally", "-", *rule, stdin=b"\naba\n \n")
    assert result.out == "aba\n"
    assert "rejected 2, of which 2 had no tokens" in result.err
    assert cli("filter", "m.tally", "-", *rule, "--invert", stdin=b"\naba\n \n").out == "\n \n"


@pytest.mark.parametrize("order", [1, -1])
def test_formats_are_not_mixed_in_one_stream(order, cli, write):
    files = [write("a.csv", "t\naba\n"), write("a.jsonl", '{"t": "aba"}\n')][::order]
    told = cli("filter", "m.tally", *files, "--field", "t", "--max-loss", 9, status=1).err
    assert "different formats" in told


def test_headers_that_differ_above_a_line_break_are_not_joined(cli, write):
    files = write("a.csv", '"x\nn",t\n1,aba\n'), write("b.csv", '"y\nn",t\n1,aba\n')
    told = cli("filter", "m.tally", *files, "--field", "t", "--max-loss", 9, status=1).err
    assert "different headers" in told


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (["filter", "--keep", 1], "out.xlsx"),
        (["filter", "--keep", 1], "out.CSV.gz"),
        (["score", "--json"], "out.tsv"),
        (["score"], "out.tally"),
    ],
)
def test_an_output_is_never_written_under_another_formats_name(
    command, output, cli, write, tmp_path
):
    write("a.jsonl", '{"t": "aba"}\n')
    cli(*command, "m.tally", "a.jsonl", "--field", "t", "-o", output, status=2)
    assert not (tmp_path / output).exists()


def test_scores_are_json_if_the_name_says_so(cli, tmp_path):
    cli("score", "m.tally", "-", "-o", "out.jsonl", stdin=b"aba\n")
    assert json.loads((tmp_path / "out.jsonl").read_text())["loss"] == loss("aba")


def test_a_long_explanation_is_written_as_it_is_made(cli, write, tmp_path):
    command = "score", "m.tally", "a.txt", "--explain", "--json", "-o", "out.jsonl"
    write("a.txt", "ab")
    cli(*command)
    write("a.txt", "ab" * 100_000)
    tracemalloc.start()
    cli(*command)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # All 200,000 predictions as objects would take 100 MB.
    tokens = json.loads((tmp_path / "out.jsonl").read_text())["tokens"]
    assert "".join(token["token"] for token in tokens) == "ab" * 100_000 + "</s>"


def test_every_text_can_be_read_back_from_the_rows(cli, write):
    texts = ['"a', "a\tb", "a\\tb", "a\nb", 'b"', "中\\", "\x1b[0m\u2028é"]
    write("a.jsonl", "".join(json.dumps({"t": text}) + "\n" for text in texts))
    out = cli("score", "m.tally", "a.jsonl", "--field", "t").out
    cells = [row[-1] for row in csv.reader(out.splitlines(), delimiter="\t")]
    assert [
        c.encode("latin-1", "backslashreplace").decode("unicode_escape") for c in cells
    ] == texts


@pytest.mark.parametrize("limit", [0, 1.5, 99])
def test_a_json_array_is_filtered_into_an_array(limit, cli, write):
    texts = ["aba", "zz", "ada"]
    write("a.json", json.dumps({"names": texts}, indent=2))
    out = cli("filter", "m.tally", "a.json", "a.json", "--max-loss", limit).out
    assert json.loads(out) == {"names": [text for text in texts * 2 if loss(text) <= limit]}


def test_calibrating_on_paragraphs_lets_no_scrap_of_gibberish_pass(zipf):
    lines = zipf.read_text("utf-8").splitlines()
    model = tg.train(lines[:5000], unit="word", order=2)
    # The shorter paragraphs have strange words, which a large allowance would excuse.
    good = [" ".join(lines[5000 + i : 5010 + i]) + " qzx" * 12 for i in range(0, 1500, 10)]
    good += [" ".join(lines[7000 + i : 7100 + i]) for i in range(0, 5000, 100)]
    assert list(model.filter(["zxq vvk wpt", good[-1]], calibrate=good)) == [good[-1]]
