"""`--skip-bad`, folders and nested fields."""

import gzip
import json

import pytest

import tallygram as tg
from tallygram.records import decoding
from tallygram.records.sources import Reading, read

ROWS = (
    b'{"text": "anna"}\n{"text": \n{"id": 1}\n\n{"text": "x", "y": "\xff"}\n{"text": "\\ud800"}\n'
    b'{"text": 5}\n[]\n{"text": "mia"}\n'
)


def texts(path, **options):
    return [text for batch in read(Reading(**options).files(str(path))) for text in batch.texts()]


@pytest.mark.parametrize("batch_size", [5, 1000])
def test_the_count_by_cause_and_the_first_places(cli, write, monkeypatch, names, batch_size):
    tg.train(names, order=2).save("m.tally")
    monkeypatch.setattr(decoding, "BATCH_SIZE", batch_size)
    write("a.jsonl", ROWS), write("b.jsonl", "{\n{\n")
    command = "filter m.tally a.jsonl b.jsonl --field text --keep 1"
    assert "--skip-bad" in cli(*command.split(), status=1).err
    result = cli(*command.split(), "--skip-bad")
    assert result.out == '{"text": "anna"}\n{"text": "mia"}\n'
    assert result.err.count("skipped") == 1
    assert (
        "skipped 8 bad rows: 4 with broken JSON (a.jsonl, line 2; a.jsonl, line 8; "
        "b.jsonl, line 1; ...), 1 with the field missing (a.jsonl, line 3), "
        "1 with bytes that are not utf-8 (a.jsonl, line 5), 1 with a lone surrogate "
        "(a.jsonl, line 6), 1 with a text that is not a string (a.jsonl, line 7)"
    ) in result.err


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.txt", b"anna\r\n\xffb\r\nmia", "line 2"),
        ("a.csv", b"id,text\n1,anna\n\xff,b\n3,mia\n", "line 3"),
        ("a.csv", b"id,text\n1,anna\n2\n3,mia\n", "line 3"),
        ("a.csv", b"id,text\n1,anna\n2,b,c\n3,mia\n", "line 3"),
        ("a.csv", b'id,text\n1,"stray\n2,anna\n3,"mia"\n', "line 2"),
        ("a.json", b'[{"text": "anna"}, {}, {"text": "mia"}]', "item 2"),
    ],
)
def test_every_format_skips_only_the_bad_row(write, caplog, name, content, place):
    path, field = write(name, content), None if name == "a.txt" else "text"
    with pytest.raises(tg.DataError, match=f"{place}: .*skip_bad"):
        texts(path, field=field)
    assert texts(path, field=field, skip_bad=True) == ["anna", "mia"]
    assert f"{name}, {place})" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", b'{"text": "anna"}\n{"text": "mi'),
        ("a.jsonl.gz", gzip.compress(ROWS * 100)[:-12]),
        ("a.csv", b'id,text\n1,anna\n2,"mia\nand'),
        ("a.csv", b"id,text\n1,anna\n2"),
        ("a.txt", "anna\n中".encode()[:-1]),
    ],
    ids=range(5),
)
def test_a_file_that_is_cut_short_is_never_skipped(write, name, content):
    with pytest.raises(tg.DataError, match="cut short"):
        texts(write(name, content), field=None if name == "a.txt" else "text", skip_bad=True)


@pytest.mark.parametrize("kind", ["txt", "csv", "jsonl", "json", "parquet"])
def test_a_row_with_too_many_marks(write, caplog, saved, kind):
    rows = ["anna", "z" + "\u0301" * 1001, "mia"]
    objects, lines = [{"text": row} for row in rows], "\n".join(rows)
    as_json = {"json": json.dumps(objects), "jsonl": "\n".join(map(json.dumps, objects))}
    path = write(f"a.{kind}", {"csv": f"text\n{lines}", **as_json}.get(kind, lines))
    if kind == "parquet":
        pytest.importorskip("pyarrow.parquet").write_table(
            pytest.importorskip("pyarrow").table({"text": rows}), path
        )
    options = {"field": None if kind == "txt" else "text"}
    model = tg.train(["anna", "mia"])
    for job in tg.count, tg.generate, model.evaluate:
        with pytest.raises(tg.LimitError, match=rf"a\.{kind}: .*combining marks.*skip_bad"):
            job(path, **options)
    options["skip_bad"] = True
    assert saved(tg.count(path, **options)) == saved(tg.count(["anna", "mia"]))
    assert "1 with too many combining marks" in caplog.text
    assert model.evaluate(path, **options).sequences == 2
    whole = tg.count(rows, normalise="none")
    assert saved(tg.count(path, normalise="none", **options)) == saved(whole)


def test_a_misspelt_field_is_not_skipped(write):
    with pytest.raises(tg.DataError, match=r"no row could be read.*no field 'txet' among 'text'"):
        texts(write("a.jsonl", ROWS), field="txet", skip_bad=True)


def test_skipped_lines_of_prose_are_reported(write, caplog):
    path = write("a.txt", b"It is.\n\xff\nIt was.\n")
    tg.count(path, split="sentences", unit="word", skip_bad=True)
    assert caplog.text.count("skipped 1 bad row") == 1


def test_skipping_on_a_cluster(write, caplog, saved):
    distributed = pytest.importorskip("distributed")
    good = b'{"text": "anna"}\n' * 9000
    path, options = write("a.jsonl", good + b"\xff\n" + good + b"{\n"), {"field": "text"}
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        counts = tg.count(path, skip_bad=True, scheduler=client, **options)
    assert saved(counts) == saved(tg.count(["anna"] * 18000))
    assert caplog.text.count("skipped 2 bad rows") == 1
    assert "line 9001)" in caplog.text
    assert "line 18002)" in caplog.text


def test_nested_fields(write):
    rows = [{"a": {"b": {"c": "one"}}}, {"a.b": {"c": "two"}}, {"a": None}, {"A": {"b.c": "four"}}]
    for path in write("a.jsonl", "\n".join(map(json.dumps, rows))), write("a", json.dumps(rows)):
        assert texts(path, field="a.b.c") == ["one", "two", "", "four"]
        with pytest.raises(tg.DataError, match=r"no field 'a\.x' among 'a\.b\.c'"):
            texts(path, field="a.x")


def test_a_folder_stands_for_its_data_files(write, tmp_path, caplog, saved):
    for folder in "d/sub", "d/.hidden", "parts", "empty":
        (tmp_path / folder).mkdir(parents=True)
    for name in "b.txt", "sub/a.txt", ".hidden/c.txt", "README.txt", "_SUCCESS", "run.py":
        write(f"d/{name}", name)
    write("d/a.txt.gz", gzip.compress(b"first")), write("parts/wiki_00", "bare")
    expected = ["first", "b.txt", "sub/a.txt"]
    assert texts(tmp_path / "d") == expected
    assert "left out 1 file(s) not named like data, such as 'run.py'" in caplog.text
    assert saved(tg.count([tmp_path / "d", tmp_path / "parts"])) == saved(
        tg.count([*expected, "bare"])
    )
    with pytest.raises(tg.DataError, match=r"empty is a folder with no \.txt"):
        tg.count(tmp_path / "empty")


def test_the_fence_that_closes_a_table_in_markdown_is_not_a_record(write):
    assert texts(write("a.csv", "```csv\nname,n\nanna,1\n```\n"), field="name") == ["anna"]
    assert texts(write("a.csv", "name,n\nanna,1\n```\n"), field="name") == ["anna", "```"]
