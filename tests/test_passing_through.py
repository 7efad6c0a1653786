"""A record that passes through comes out as it went in, and nothing of a rejected one does."""

import csv
import datetime as dt
import io
import json
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg

GOOD, BAD = "anna", "xqzzx secret"
VERDICTS = st.lists(st.booleans(), min_size=1, max_size=6)
LINE_ENDS = st.sampled_from(["\n", "\r\n"])


@pytest.fixture(scope="module")
def model(names):
    return tg.train(names)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def filtered(model, source, output, **options):
    model.write_filtered(source, output, max_loss=3, **options)
    return Path(output)


def kept(items, verdicts):
    return [item for item, is_good in zip(items, verdicts, strict=True) if is_good]


@given(verdicts=VERDICTS, end=LINE_ENDS, encoding=st.sampled_from(["utf-8", "utf-16", "gb18030"]))
def test_lines(model, write, verdicts, end, encoding):
    lines = [f" {GOOD if is_good else BAD}\t{end}" for is_good in verdicts]
    output = filtered(model, write("a.txt", "".join(lines), encoding), "o.txt", encoding=encoding)
    assert output.read_bytes().decode(encoding) == "".join(kept(lines, verdicts))


@given(
    rows=st.lists(
        st.tuples(st.booleans(), st.text('07=.e ,;"\t\n\r字', max_size=6)), min_size=1, max_size=6
    ),
    separator=st.sampled_from(",;"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_tables(model, write, rows, separator, quoting):
    def typed(cells):
        csv.writer(line := io.StringIO(), delimiter=separator, quoting=quoting).writerow(cells)
        return line.getvalue()

    cells = [["note", "text"], *([note, GOOD if is_good else BAD] for is_good, note in rows)]
    lines, verdicts = list(map(typed, cells)), [True, *(is_good for is_good, _ in rows)]
    path = write("a.csv", "\ufeff" + "".join(lines))
    expected = "\ufeff" + "".join(kept(lines, verdicts))
    assert filtered(model, path, "o.csv").read_bytes().decode() == expected
    model.write_scores(path, "o.csv", annotate="lm")
    with open("o.csv", encoding="utf-8-sig", newline="") as file:
        assert [row[:2] for row in csv.reader(file, delimiter=separator)] == cells


JSON_VALUES = st.recursive(
    st.sampled_from(
        ["1700000000.123456789", "1e400", "-0", "1.0", "1E+2", "9" * 30, "null", "NaN",
         r'"\u00e9\/"', '"字}],"', r'"\ud83d\ude00"']
    ),
    lambda inner: st.lists(inner, max_size=2).map(lambda items: f"[{' , '.join(items)}]")
    | inner.map(lambda value: f'{{"k": {value}, "k":0}}'),
    max_leaves=4,
)  # fmt: skip
JSON_ROWS = st.lists(st.tuples(st.booleans(), JSON_VALUES), min_size=1, max_size=5)


def as_typed(text):
    """Parse JSON, but keep each number's digits, and every key in its order."""
    return json.loads(
        text, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple
    )


def objects(rows, gap=" "):
    return [f'{{"x":{gap}{x},{gap}"name": "{GOOD if good else BAD}"}}' for good, x in rows]


@given(rows=JSON_ROWS, end=LINE_ENDS)
def test_json_lines(model, write, rows, end):
    lines = [line + end for line in objects(rows)]
    path = write("a.jsonl", "".join(lines))
    output = filtered(model, path, "o.jsonl", field="name")
    assert output.read_bytes().decode() == "".join(kept(lines, [good for good, _ in rows]))
    model.write_scores(path, output, field="name", annotate="lm")
    found = output.read_bytes().decode().splitlines()
    assert [as_typed(line)[:-1] for line in found] == list(map(as_typed, lines))


@given(
    rows=JSON_ROWS,
    gap=st.sampled_from(["", " ", "\n  ", "\r\n\t"]),
    around=st.sampled_from(
        [" [%s]", '{"version":2.0,"rows":[%s]}', '{"a": {"rows": [%s], "n": 1e400}, "b": "]"}\n']
    ),
)
def test_json_arrays(model, write, rows, gap, around):
    elements = objects(rows, gap)
    path = write("a.json", around % f",{gap}".join(elements))
    expected = around % ",".join(kept(elements, [good for good, _ in rows]))
    output = filtered(model, path, "o.json", field="name")
    assert as_typed(output.read_bytes()) == as_typed(expected)
    model.write_scores(path, output, field="name", annotate="lm")
    pieces = [piece.split(', "lm": ')[0] for piece in output.read_text("utf-8").split("\n")]
    assert as_typed(pieces[0] + "},".join(pieces[1:-2]) + "}" + pieces[-2]) == as_typed(
        path.read_bytes()
    )


def test_arrays_that_line_up_are_not_filtered_apart(model, write):
    path = write("a.json", json.dumps({"id": [1, 2], "name": [BAD, GOOD]}))
    with pytest.raises(tg.DataError, match="array 'id' as long as that of the texts"):
        filtered(model, path, "o.json", field="name")


def test_files_with_other_values_around_their_arrays_are_not_joined(model, write):
    paths = [write(f"{n}.json", json.dumps({"page": n, "names": [GOOD]})) for n in (1, 2)]
    with pytest.raises(tg.DataError, match="different JSON around their arrays"):
        filtered(model, paths, "o.json")


CATEGORY = pa.dictionary(pa.int32(), pa.string())
# Each makes a row's value from a string that only that row has, and from the row's number.
COLUMNS = {
    "id": (pa.uint64(), lambda mark, n: 2**63 + n),
    "float": (pa.float32(), lambda mark, n: n / 3),
    "money": (pa.decimal128(30, 9), lambda mark, n: Decimal(n) + Decimal("1e-9")),
    "bytes": (pa.binary(), lambda mark, n: b"\xff" + mark.encode()),
    "large": (pa.large_string(), lambda mark, n: mark),
    "view": (pa.string_view(), lambda mark, n: mark),
    "day": (pa.date32(), lambda mark, n: dt.date(9999 - n, 12, 31)),
    "at": (pa.timestamp("ns", "Asia/Tokyo"), lambda mark, n: 1_700_000_000_123_456_789 + n),
    "took": (pa.duration("ms"), lambda mark, n: n),
    "nothing": (pa.null(), lambda mark, n: None),
    "category": (CATEGORY, lambda mark, n: mark),
    "level": (pa.dictionary(pa.int32(), pa.string(), ordered=True), lambda mark, n: mark),
    "list": (pa.list_(pa.string()), lambda mark, n: [mark, None][: n % 3]),
    "pair": (pa.list_(pa.int8(), 2), lambda mark, n: [n, 1]),
    "categories": (pa.large_list(CATEGORY), lambda mark, n: [mark, "both"]),
    "struct": (
        pa.struct([("kind", CATEGORY), ("tags", pa.list_(CATEGORY))]),
        lambda mark, n: {"kind": mark, "tags": [mark]},
    ),
    "map": (pa.map_(pa.string(), CATEGORY), lambda mark, n: [(mark, mark)]),
}


@settings(max_examples=40)
@given(
    verdicts=VERDICTS,
    names=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=5, unique=True),
    missing=st.integers(0, 6),
    text_type=st.sampled_from([pa.string(), CATEGORY]),
)
def test_parquet(model, verdicts, names, missing, text_type):
    pl = pytest.importorskip("polars")
    marks = [f"{'kept' if is_good else 'secret'} {n}" for n, is_good in enumerate(verdicts)]
    columns = {"text": pa.array([GOOD if is_good else BAD for is_good in verdicts], text_type)}
    for name in names:
        kind, make = COLUMNS[name]
        values = [None if n == missing else make(mark, n) for n, mark in enumerate(marks)]
        columns[name] = pa.array(values, kind)
    pq.write_table(pa.table(columns, metadata={"made": "today"}), "a.parquet", compression="none")
    assert b"secret" not in filtered(model, "a.parquet", "o.parquet").read_bytes()
    model.write_scores("a.parquet", "all.parquet", annotate="lm")
    for read in (
        lambda path: (pq.read_table(path).to_pylist(), pq.read_table(path).schema.types),
        lambda path: (pl.read_parquet(path).to_dicts(), pl.read_parquet(path).dtypes),
        lambda path: (pd.read_parquet(path).astype(object).map(repr).to_dict("records"), []),
    ):
        (rows, types), (annotated, more_types) = read("a.parquet"), read("all.parquet")
        assert [{name: row[name] for name in columns} for row in annotated] == rows
        assert more_types[: len(types)] == types
        if types or "id" not in names:  # pandas reads whole numbers beside a gap as floats.
            assert read("o.parquet") == (kept(rows, verdicts), types)
    assert pq.read_schema("o.parquet").equals(pq.read_schema("a.parquet"), check_metadata=True)


def test_the_size_of_a_categorical_column_follows_the_rows(model):
    texts = pd.Categorical([f"{n:x} {n * 7919:o}" for n in range(200_000)])
    pd.DataFrame({"text": texts}).to_parquet("a.parquet")
    model.write_filtered("a.parquet", "o.parquet", keep=0.5)
    assert Path("o.parquet").stat().st_size < 0.7 * Path("a.parquet").stat().st_size


def test_categories_keep_their_order(model):
    sizes = pd.Categorical(["high", "none", "low"], ["none", "low", "high"], ordered=True)
    pd.DataFrame({"text": [GOOD, BAD, GOOD], "size": sizes}).to_parquet("a.parquet")
    found = pd.read_parquet(filtered(model, "a.parquet", "o.parquet"))["size"]
    assert (list(found.cat.categories), found.max()) == (["low", "high"], "high")


@pytest.mark.parametrize(
    ("unit", "times"),
    [
        ("us", [dt.datetime(9999, 12, 31), None, dt.datetime(1, 1, 1, 2, 3, 4, 5)]),
        ("ns", [1_700_000_000_123_456_789, 0, -123_456_789]),
    ],
)
def test_time_stamps_from_spark(model, unit, times):
    at = pa.array(times, pa.timestamp(unit))
    nested = pa.ListArray.from_arrays([0, 1, 2, 3], at)
    table = pa.table({"text": [GOOD, BAD, GOOD], "at": at, "nested": nested})
    spark = {b"org.apache.spark.sql.parquet.row.metadata": b"{}"}
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    with pq.ParquetWriter("a.parquet", table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(spark)
    filtered(model, "a.parquet", "kept.parquet")
    model.write_scores("a.parquet", "all.parquet", annotate="lm")
    model.write_scores("a.parquet", "table.parquet")
    for name, rows in ("kept", [0, 2]), ("all", [0, 1, 2]), ("table", [0, 1, 2]):
        file = pq.ParquetFile(f"{name}.parquet", coerce_int96_timestamp_unit=unit)
        assert file.read().select(table.column_names).equals(table.take(rows))
        assert [column.physical_type for column in file.schema].count("INT96") == 2
        # Spark would not see a column that its own copy of the schema lacks.
        assert (file.metadata.metadata or {}) == (spark if name == "kept" else {})


@pytest.mark.parametrize(
    "index",
    [pd.RangeIndex(1, 5, name="id"), pd.RangeIndex(4, name="text"), pd.RangeIndex(90, 50, -10)],
)
def test_an_index_that_pandas_keeps_in_the_metadata(model, index):
    ids = pd.array([2**62 + 1, None, 3, None], "Int64")
    frame = pd.DataFrame({"text": [BAD, GOOD, BAD, GOOD], "user": ids}, index)
    frame.to_parquet("a.parquet", row_group_size=3)
    found = pd.read_parquet(filtered(model, "a.parquet", "o.parquet"))
    pd.testing.assert_frame_equal(found, frame.iloc[[1, 3]])
    model.write_scores("a.parquet", "o.parquet", annotate="lm")
    pd.testing.assert_frame_equal(pd.read_parquet("o.parquet")[["text", "user"]], frame)
    model.write_scores("a.parquet", "o.parquet")
    scores = pd.read_parquet("o.parquet")
    assert (list(scores.iloc[:, -1]), scores["user"][0]) == (list(index), 2**62 + 1)


def test_slices_of_one_frame_keep_their_rows_numbers(model):
    frame = pd.DataFrame({"text": [BAD, GOOD, BAD, GOOD]})
    Path("in").mkdir()
    frame[:2].to_parquet("in/a.parquet"), frame[2:].to_parquet("in/b.parquet")
    assert list(pd.read_parquet(filtered(model, "in", "o.parquet")).index) == [1, 3]
    model.write_filtered("in", output_dir="out", max_loss=3)
    assert list(pd.read_parquet("out").index) == [1, 3]
    assert pq.read_schema(filtered(model, "in/a.parquet", "o.parquet")).names == ["text"]


def test_columns_that_are_kept_in_the_names_of_folders(model):
    rows = {"text": [GOOD, BAD, GOOD], "lang": ["a/b", "de", None], "year": [7, 7, 2026]}
    rows["code"] = ["007", "1", "1"]
    pq.write_to_dataset(pa.table(rows), "ds", partition_cols=["lang", "year", "code"])
    expected = pa.table(rows).take([2, 0]).to_pylist()
    assert pq.read_table(filtered(model, "ds", "o.parquet")).to_pylist() == expected
    assert list(model.filter(sorted(Path("ds").rglob("*.parquet")), max_loss=3)) == expected
    model.write_scores("ds", "o.csv")
    assert list(pd.read_csv("o.csv")["year"]) == [2026, 7, 7]
    model.write_filtered("ds", output_dir="out", max_loss=3)
    assert {tuple(pq.read_schema(path).names) for path in Path("out").rglob("*.parquet")} == {
        ("text",)
    }


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.nulls(1), pa.array(["x"])),
        (pa.nulls(1, pa.float64()), pa.array(["x"])),
        (pa.array([[]]), pa.array([["x"]])),
        (pa.array([1], pa.int8()), pa.array([1000])),
        (pa.array(["x"]), pa.array(["y"], pa.large_string())),
        (pa.array(["x"], CATEGORY), pa.array(["y"], CATEGORY)),
    ],
)
def test_files_whose_types_differ_become_one(model, first, second):
    pd.DataFrame({"text": [GOOD], "note": first.to_pandas()}).to_parquet("a.parquet")
    pq.write_table(pa.table({"note": second, "text": [GOOD]}), "b.parquet")
    filtered(model, [Path("a.parquet"), Path("b.parquet")], "o.parquet")
    assert pq.read_table("o.parquet")["note"].to_pylist() == first.to_pylist() + second.to_pylist()
    assert len(pd.read_parquet("o.parquet")) == 2


def test_more_categories_than_one_file_could_number(model):
    names = [f"{letter}{n}" for letter in "ab" for n in range(100)]
    for part, path in (names[:100], "a.parquet"), (names[100:], "b.parquet"):
        pd.DataFrame({"text": GOOD, "kind": pd.Categorical(part)}).to_parquet(path)
    filtered(model, [Path("a.parquet"), Path("b.parquet")], "o.parquet")
    assert list(pd.read_parquet("o.parquet")["kind"]) == names


def test_a_path_through_a_list(model):
    chats = [[{"role": "user", "content": "anna"}, {"role": "bot", "content": "bob"}], [], None]
    pq.write_table(pa.table({"id": [1, 2, 3], "messages": chats}), "a.parquet")
    assert model.score_table("a.parquet", field="messages.content")["text"] == ["anna\nbob", "", ""]
