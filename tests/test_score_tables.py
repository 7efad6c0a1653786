"""Scores as tables: a row for each record, or for each token."""

import csv
import json
import math

import numpy as np
import pytest
from conftest import peer
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

MODEL = tg.train(["a b a", "a d a", "a b b a", "d"], unit="word", order=3)
TEXTS = st.lists(st.text("abz \n", max_size=9), max_size=6)
TOKEN_COLUMNS = [
    "record",
    "position",
    "token",
    "probability",
    "loss",
    "bits",
    "entropy",
    "context",
    "unknown",
    "word",
]


@pytest.fixture(autouse=True)
def model_file(tmp_path):
    MODEL.save(tmp_path / "m.tally")


def rows_of(path, delimiter=","):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def test_the_score_table_has_the_figures_of_json(cli):
    out = cli("score", "m.tally", "-", "--json", stdin=b"a b\n\nzz a\n").out
    frame = peer("pandas").DataFrame(MODEL.score_table(["a b", "", "zz a"]))
    assert frame.to_dict("records") == [json.loads(line) for line in out.splitlines()]


def test_a_table_of_nothing_has_its_columns(cli, write):
    assert list(MODEL.score_table([])) == list(MODEL.score_table(["a"]))
    assert list(MODEL.token_table([])) == TOKEN_COLUMNS
    cli("score", "m.tally", write("a.txt", ""), "--explain", "-o", "out.csv")
    with open("out.csv") as file:
        assert next(csv.reader(file)) == TOKEN_COLUMNS


@given(texts=TEXTS, start=st.booleans(), end=st.booleans())
def test_the_token_table_agrees_with_explain(texts, start, end):
    table = MODEL.token_table(texts, start=start, end=end)
    expected = [
        (record, position, str(token.token), token.loss, token.context, token.kind == "unknown")
        for record, text in enumerate(texts)
        for position, token in enumerate(MODEL.explain(text, start=start, end=end))
    ]
    names = "record", "position", "token", "loss", "context", "unknown"
    assert list(zip(*(table[name] for name in names), strict=True)) == expected
    assert table["probability"] == pytest.approx(2 ** -table["bits"])
    assert len(table["entropy"]) == len(expected)


def test_entropy_is_of_the_distribution_before_each_token():
    def entropy(context):
        return -sum(p * math.log2(p) for p in MODEL.predict(context).probabilities)

    expected = [entropy(context) for context in ("", "a", "a b", "", "", "d")]
    assert MODEL.token_table(["a b", "", "d"])["entropy"] == pytest.approx(expected, abs=1e-5)
    fragments = MODEL.token_table(["d", "a b b"], start=False, end=False)["entropy"]
    assert fragments[[0, 1, 3]] == pytest.approx(
        [entropy("z"), entropy("z"), entropy("a b")], abs=1e-5
    )
    assert "entropy" not in MODEL.token_table(["a"], entropy=False)


def test_records_are_numbered_across_batches(tmp_path):
    texts = ["a " + "z" * 3000] * 500
    assert np.array_equal(MODEL.token_table(texts)["record"], np.repeat(range(500), 3))
    MODEL.write_scores(texts, tmp_path / "out.csv", explain=True)
    assert [int(row["record"]) for row in rows_of(tmp_path / "out.csv")[::3]] == list(range(500))


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_other_columns_are_carried_along(name, delimiter, cli, write):
    write("a.csv", 'item,condition,sentence\n01,"x, y",a b\n02,z,=d\n')
    cli("score", "m.tally", "a.csv", "--field", "sentence", "--explain", "-o", name)
    rows = rows_of(name, delimiter)
    assert [(row["item"], row["condition"], row["token"]) for row in rows] == [
        *(("01", "x, y", token) for token in ("a", "b", "</s>")),
        *(("02", "z", token) for token in ("'=d", "</s>")),
    ]
    assert {row["unknown"] for row in rows} == {"TRUE", "FALSE"}  # As R reads them.
    assert [float(row["bits"]) for row in rows] == list(MODEL.token_table(["a b", "=d"])["bits"])
    cli("score", "m.tally", "a.csv", "--field", "sentence", "-o", name)
    first, _ = rows_of(name, delimiter)
    assert (first["item"], first["text"], float(first["log_prob"])) == (
        "01",
        "a b",
        MODEL.score("a b"),
    )


def test_tables_as_parquet(cli, write):
    parquet = peer("pyarrow.parquet")
    write("a.txt", "a b\n=d\n")
    cli("score", "m.tally", "a.txt", "--explain", "--no-entropy", "-o", "out.parquet")
    expected = MODEL.token_table(["a b", "=d"], entropy=False)
    assert parquet.read_table("out.parquet").to_pydict() == {
        k: list(v) for k, v in expected.items()
    }


@pytest.mark.parametrize("copies", [1, 5000])  # Long files are read by the scanners.
@pytest.mark.parametrize("name", ["in.parquet", "in.jsonl", "in.csv"])
def test_a_table_keeps_the_line_ends_of_its_texts(name, copies, tmp_path):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    texts, path = ["a\r\nb", "d", "b\ra\n"] * copies, tmp_path / name
    frame = pd.DataFrame({"id": 1, "text": texts})
    if name == "in.parquet":
        frame.to_parquet(path)
    elif name == "in.jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.to_csv(path, index=False, lineterminator="\r\n")
    MODEL.write_scores(path, tmp_path / "out.parquet", field="text")
    assert pd.read_parquet(tmp_path / "out.parquet")["text"].tolist() == texts
    assert MODEL.score_table(texts)["text"] == texts


def test_annotated_json_lines_are_refused_the_name_of_a_table(cli, write):
    MODEL.save("m.tally")
    write("in.jsonl", '{"t": "a b"}\n')
    command = "score", "m.tally", "in.jsonl", "--field", "t", "--annotate", "lm", "-o", "out.csv"
    assert "end the output's name in .jsonl" in cli(*command, status=2).err


def test_an_annotated_table_cannot_be_json(cli, write):
    MODEL.save("m.tally")
    write("in.csv", "id,t\n1,a b\n")
    command = "score", "m.tally", "in.csv", "--field", "t", "--annotate", "lm"
    assert "leave out --json" in cli(*command, "--json", status=2).err
    assert cli(*command).out.startswith("id,t,lm_")


@pytest.mark.parametrize(
    "name, text", [("a.jsonl", '{}\n{"t": "a"}'), ("a.json", '[{}, {"t": 1}]')]
)
def test_an_empty_first_object_asks_for_the_field(name, text, write):
    with pytest.raises(tg.DataError, match="begins with an empty object; choose the text"):
        MODEL.score_table(write(name, text))


@pytest.mark.parametrize("output", [["-o", "out/a.json"], ["--output-dir", "out"]])
def test_an_annotated_json_array_is_still_an_array(output, cli, write, tmp_path):
    (tmp_path / "out").mkdir()
    write("a.json", json.dumps([{"id": 1, "t": "a\nb"}, {"id": 2, "t": "d\u2028"}], indent=1))
    cli("score", "m.tally", "a.json", "--field", "t", "--annotate", "lm", *output)
    rows = json.loads((tmp_path / "out" / "a.json").read_bytes())
    assert [(row["id"], row["lm"]["predictions"]) for row in rows] == [(1, 4), (2, 2)]
