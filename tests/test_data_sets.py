"""Tables given with `field`, the Arrow files of `save_to_disk`, and wildcards in Python."""

from pathlib import Path

import pytest

import tallygram as tg

pa, pd = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
TEXTS = ["anna", "xqzzx", None, "emma"]
COLUMNS = {"id": [1, 2, 3, 4], "Name": TEXTS}
TABLES = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS),
    "polars": lambda: pytest.importorskip("polars").DataFrame(COLUMNS),
    "datasets": lambda: pytest.importorskip("datasets").Dataset.from_dict(COLUMNS),
    "streamed": lambda: TABLES["datasets"]().to_iterable_dataset(),
}


@pytest.fixture
def model(names, tmp_path):
    (model := tg.train(names, order=3)).save(tmp_path / "m.tally")
    return model


def stream(table, rows=2):
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, rows)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_with_a_field(kind, model, saved):
    table = TABLES[kind]()
    assert model.score_many(table, field="name").tolist() == model.score_many(TEXTS).tolist()
    assert saved(tg.count(table, field="Name")) == saved(tg.count(TEXTS))
    assert list(model.filter(table, field="name", max_loss=3)) == ["anna", "emma"]
    calibrated = model.filter(table, field="name", calibrate=table, false_alarms=0.4)
    assert list(calibrated) == list(model.filter(TEXTS, calibrate=TEXTS, false_alarms=0.4))
    with pytest.raises(tg.DataError, match="has the fields 'id', 'Name'; choose"):
        model.score_many(table)
    with pytest.raises(tg.DataError, match="no one field 'body' among 'id', 'Name'"):
        model.score_many(table, field="body")
    with pytest.raises(tg.UsageError, match="weights"):
        tg.count(table, field="name", weight_field="id")


def test_what_save_to_disk_writes(model, cli):
    datasets = pytest.importorskip("datasets")
    TABLES["datasets"]().save_to_disk("in", num_shards=2)
    datasets.load_from_disk("in").map(lambda row: {"more": 1})
    assert list(Path("in").glob("cache-*.arrow"))
    assert model.score_many("in", field="name").tolist() == model.score_many(TEXTS).tolist()
    command = "filter", "m.tally", "in", "--field", "name", "--max-loss", 3
    assert "warning" not in cli(*command, "--output-dir", "out").err
    cli(*command, "-o", "kept.arrow")
    cli(*command, "-o", "kept.parquet")
    kept = [{"id": 1, "Name": "anna"}, {"id": 4, "Name": "emma"}]
    shards = [datasets.Dataset.from_file(str(path)) for path in sorted(Path("out").glob("*.arrow"))]
    assert [row for shard in shards for row in shard] == kept
    assert list(datasets.Dataset.from_file("kept.arrow")) == kept
    assert pd.read_parquet("kept.parquet").to_dict("records") == kept
    cli("score", "m.tally", "in", "--field", "name", "--annotate", "lm", "-o", "scored.arrow")
    assert datasets.Dataset.from_file("scored.arrow")[0]["lm_log_prob"] == model.score("anna")


def test_an_arrow_file_that_is_cut_damaged_or_piped(model, write, cli):
    whole = stream(pa.table({"text": TEXTS}))
    assert len(model.score_many(write("a.arrow", whole))) == 4
    assert len(model.score_many(write("a.arrow", stream(pa.table({"text": TEXTS})[:0])))) == 0
    for size in range(8, len(whole), 8):
        with pytest.raises(tg.DataError, match="cut short"):
            model.score_many(write("a.arrow", whole[:size]))
    with pytest.raises(tg.DataError, match="damaged"):
        offsets = b"\4\0\0\0\x09\0\0\0"
        model.score_many(write("a.arrow", whole.replace(offsets, b"\0\0\0\x7f" + offsets[4:])))
    assert "Arrow stream" in cli("score", "m.tally", "-", stdin=whole, status=1).err


def test_wildcards_in_python(write, saved, tmp_path):
    (tmp_path / "deep").mkdir()
    for name, text in ("b.txt", "bob"), ("a[1].txt", "anna"), ("deep/c.txt", "cy"):
        write(name, text)
    assert saved(tg.count(f"{tmp_path}/*.txt")) == saved(tg.count(["anna", "bob"]))
    assert saved(tg.count([tmp_path / "a[1]*"])) == saved(tg.count(["anna"]))
    model = tg.train(tmp_path / "**/*.txt")
    scores = model.score_many(tmp_path / "**/*.txt")
    assert scores.tolist() == model.score_many(["anna", "bob", "cy"]).tolist()
    with pytest.raises(tg.DataError, match="no such file"):
        tg.count(f"{tmp_path}/*.csv")
