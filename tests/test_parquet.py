"""Parquet in and out, and columns of Arrow, pandas, Polars and `datasets`."""

import csv
import subprocess
import sys

import numpy as np
import pytest

import tallygram as tg
from tallygram.records import arrow, parquet_rows
from tallygram.records.sources import Reading

pa, pq = arrow.pa, arrow.pq
TEXTS = ["anna", None, "xqzzx", "émma\r\nmia", "", "olivia"]
BLANKED = [text or "" for text in TEXTS]


@pytest.fixture(scope="module")
def model(names):
    return tg.train(names, order=3)


@pytest.fixture
def table(tmp_path):
    table = pa.table(
        {
            "id": pa.array(range(6), pa.int16()),
            "Text": TEXTS,
            "meta": [text and {"title": text, "n": 2} for text in [*TEXTS[:4], None, "olivia"]],
            "tags": [["a"], [], None, ["=b", "c"], [], []],
            "kind": pa.array(list("ababab")).dictionary_encode(),
            "at": pa.array(range(6), pa.timestamp("ns", "UTC")),
        },
        metadata={"made": "today"},
    )
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=2, compression="zstd")
    return pq.read_table(tmp_path / "a.parquet")


@pytest.mark.parametrize("field", ["Text", "text", 2, "meta.title", "META.Title"])
def test_parquet_gives_the_same_as_strings(model, table, tmp_path, saved, field):
    path = (tmp_path / "a.parquet").rename(tmp_path / "part-0")
    assert model.score_many(path, field=field).tolist() == model.score_many(BLANKED).tolist()
    assert saved(tg.count(path, field=field)) == saved(tg.count(BLANKED))


def test_a_file_of_one_column_needs_no_field(tmp_path, saved):
    pq.write_table(pa.table({"t": ["ab", "c"], "__index_level_0__": [3, 7]}), tmp_path / "a")
    assert saved(tg.count(tmp_path / "a")) == saved(tg.count(["ab", "c"]))


def test_weights(tmp_path, saved):
    pq.write_table(pa.table({"t": ["ab", "c", "d"], "n": [2, 0, None]}), path := tmp_path / "w")
    with pytest.raises(tg.DataError, match=r"w, row 3: the weight None .*skip_bad"):
        tg.count(path, field="t", weight_field="n")
    counts = tg.count(path, field="t", weight_field="n", skip_bad=True)
    assert saved(counts) == saved(tg.count(["ab", "ab"]))


@pytest.mark.parametrize("rule", [{"max_loss": 3.5}, {"keep": 0.5}, {"max_loss": 0}])
def test_filter_keeps_the_schema_and_every_column(model, table, tmp_path, monkeypatch, rule):
    monkeypatch.setattr(parquet_rows, "_ROW_GROUP", 1)
    model.write_filtered(tmp_path / "a.parquet", out := tmp_path / "o.parquet", field=2, **rule)
    expected = table.take(pa.array(map(TEXTS.index, model.filter(BLANKED, **rule)), pa.int64()))
    assert pq.read_table(out).to_pylist() == expected.to_pylist()
    assert pq.read_schema(out).equals(table.schema, check_metadata=True)
    assert list(model.filter(tmp_path / "a.parquet", field=2, **rule)) == expected.to_pylist()
    if len(expected):
        assert pq.read_metadata(out).row_group(0).column(0).compression == "ZSTD"


def test_a_file_with_no_rows_keeps_its_schema(model, table, tmp_path):
    pq.write_table(table[:0], tmp_path / "e.parquet")
    model.write_filtered(tmp_path / "e.parquet", tmp_path / "o.parquet", field="text", keep=0.5)
    assert pq.read_table(tmp_path / "o.parquet").equals(table[:0])


def test_parts_hold_each_row_once(table, tmp_path):
    parts = Reading(field="text").file(str(tmp_path / "a.parquet")).parts(700)
    ids = [[i for b in part.batches() for i in b.table["id"].to_pylist()] for part in parts]
    assert [i for part in ids for i in part] == list(range(6))
    assert sum(map(bool, ids)) > 1


def test_annotate_adds_columns(model, table, tmp_path):
    model.write_scores(tmp_path / "a.parquet", tmp_path / "o.parquet", field="text", annotate="lm")
    found = pq.read_table(tmp_path / "o.parquet")
    assert found.select(table.column_names).to_pylist() == table.to_pylist()
    assert found["lm_log_prob"].to_pylist() == model.score_many(BLANKED).tolist()
    with pytest.raises(tg.DataError, match="already a column 'lm_lo"):
        model.write_scores(tmp_path / "o.parquet", tmp_path / "p.parquet", field=2, annotate="lm")


def test_a_table_of_scores_carries_the_other_columns(model, table, tmp_path):
    model.write_scores(tmp_path / "a.parquet", tmp_path / "o.csv", field="text", explain=True)
    with open(tmp_path / "o.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows[:7]] == list("0000012")
    assert (rows[0]["tags"], rows[0]["kind"]) == ('["a"]', "a")
    assert "Text" not in rows[0]


def test_a_date_that_python_cannot_hold_is_explained(model, tmp_path):
    table = pa.table({"text": ["anna"], "day": pa.array([3_000_000], pa.date32())})
    pq.write_table(table, path := tmp_path / "a.parquet")
    with pytest.raises(tg.DataError, match=r"Python cannot hold.*\.parquet file"):
        model.write_scores(path, tmp_path / "o.csv", field="text")
    with pytest.raises(tg.DataError, match="Python cannot hold"):
        list(model.filter(path, field="text", max_loss=9))
    model.write_filtered(path, tmp_path / "o.parquet", field="text", max_loss=9)
    assert pq.read_table(tmp_path / "o.parquet").equals(table)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval m.tally c.parquet", "'meta.title', "),
        ("eval m.tally a.parquet --field body", "no one field 'body' among 'id'"),
        ("eval m.tally a.parquet --field id", "the field 'id' holds int16, not strings"),
        ("eval m.tally cut.parquet --field text --skip-bad", "cut.parquet is cut short"),
        ("eval m.tally text.parquet --field text", "text.parquet is not Parquet"),
        ("eval m.tally - --field text", "standard input is a Parquet file or an Arrow"),
        ("filter m.tally a.parquet --field text --keep 1 -o o.txt", "end it in .parquet"),
        ("filter m.tally a.parquet --field text --keep 1 -o o.parquet.gz", "compressed inside"),
        ("filter m.tally a.parquet b.parquet --field text --keep 1 -o o.parquet", "different col"),
        ("filter m.tally text.parquet --format text --keep 1 -o m.tally", "also an input"),
    ],
)
def test_refusals(model, table, cli, write, tmp_path, command, message):
    model.save("m.tally")
    whole = (tmp_path / "a.parquet").read_bytes()
    write("cut.parquet", whole[:-9]), write("text.parquet", "anna\n")
    pq.write_table(table.drop_columns("id"), "b.parquet")
    pq.write_table(table.drop_columns("Text"), "c.parquet")
    status = 2 if any(word in message for word in ("end it", "inside", "also")) else 1
    assert message in " ".join(cli(*command.split(), stdin=whole, status=status).err.split())
    assert not list(tmp_path.glob("*o.*"))


def test_a_bad_byte_in_parquet(model, tmp_path, caplog):
    texts = pa.array([b"anna", b"\xff", b"mia"]).view(pa.string())
    pq.write_table(pa.table({"text": texts, "id": [1, 2, 3]}), path := tmp_path / "a.parquet")
    with pytest.raises(tg.DataError, match="row 2: the text is not utf-8"):
        model.score_many(path, field="text")
    assert [row["id"] for row in model.filter(path, field="text", keep=1, skip_bad=True)] == [1, 3]
    assert caplog.text.count("skipped 1 bad row") == 1


def test_a_file_from_polars(model, tmp_path):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"text": TEXTS, "in": [{"a": [text]} for text in TEXTS]})
    frame = frame.with_columns(kind=pl.col("text").cast(pl.Categorical))
    frame.write_parquet(tmp_path / "a.parquet")
    model.write_filtered(tmp_path / "a.parquet", tmp_path / "o.parquet", field="kind", max_loss=99)
    assert pl.read_parquet(tmp_path / "o.parquet").equals(frame[[0, 2, 3, 5]])


def test_string_views_inside_other_columns():
    tags = pa.array([["a"], ["b"]], pa.list_(pa.string_view()))
    table = pa.table({"text": ["xqzzx", "anna"], "tags": tags})
    assert arrow.take_rows(table, np.array([1, 1])).to_pylist() == table.to_pylist()[1:] * 2


def columns():
    yield from (pa.array(TEXTS, t) for t in (pa.string(), pa.large_string(), pa.string_view()))
    yield pa.array(["x", *TEXTS])[1:]
    yield pa.chunked_array([TEXTS[:2], [], TEXTS[2:]], pa.string())
    yield pa.array(TEXTS).dictionary_encode()
    yield TEXTS
    pd = pytest.importorskip("pandas")
    kinds = None, object, "category", "string[python]", "string[pyarrow]", pd.ArrowDtype(pa.utf8())
    yield from (pd.Series(TEXTS, dtype=kind, index=range(9, 3, -1)) for kind in kinds)
    yield pd.Index(TEXTS)
    yield pytest.importorskip("polars").Series(TEXTS)
    rows = [{"text": text, "in": {"text": text}} for text in reversed(TEXTS)]
    data = pytest.importorskip("datasets").Dataset.from_list(rows).select(range(5, -1, -1))
    yield from (data["text"], data["in"]["text"], data.to_iterable_dataset()["text"])


def test_columns_give_the_same_as_strings(model, monkeypatch, saved):
    monkeypatch.setattr(arrow, "BATCH_SIZE", 8)
    for column in columns():
        assert model.score_many(column).tolist() == model.score_many(BLANKED).tolist(), column
        assert list(model.filter(column, keep=0.5)) == list(model.filter(BLANKED, keep=0.5))
        assert saved(tg.count(column)) == saved(tg.count(BLANKED))


def test_columns_that_are_not_text(model):
    assert model.score_many(pa.array([np.nan], from_pandas=True)).tolist() == [model.score("")]
    with pytest.raises(tg.DataError, match="holds int64, not strings"):
        model.score_many(pa.array([1]))
    with pytest.raises(tg.UsageError, match="pick out one column"):
        model.score_many({"text": TEXTS})


def test_filtering_parquet_does_not_wait_for_pandas(model, table, tmp_path):
    model.save(tmp_path / "m.tally")
    script = (
        "import sys, tallygram as tg; "
        "tg.load('m.tally').write_filtered('a.parquet', 'o.parquet', field='text', max_loss=4); "
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_datasets_map_with_two_processes(model, names, tmp_path):
    datasets = pytest.importorskip("datasets")
    texts = [*names.read_text("utf-8").split(), None]
    model.save(tmp_path / "m.tally")
    loaded = tg.load(tmp_path / "m.tally")
    expected = loaded.score_many(texts).tolist()
    data = datasets.Dataset.from_dict({"text": texts}).map(
        lambda rows: {"log_prob": loaded.score_many(rows["text"])}, batched=True, num_proc=2
    )
    assert list(data["log_prob"]) == expected
