"""Where a file is cut into chunks must not matter, for good rows or for damaged ones."""

import csv
import io
import json
import math
import random

import pytest

import tallygram as tg
from tallygram.records import decoding, tables
from tallygram.records.sources import Reading, originals
from tallygram.runtime.errors import DataError

PIECES = ["a", "bc ", " ", "é", "中", "😀", "\n", "\r\n", "\r", "\t", '"', "\\", ",", "/", "\u3000"]
DAMAGE = [*'"\\,:{}[]\n\r\t 0-.eE', "\\ud800", "\\u12", "null", "NaN", "\x01", "\ufeff", ""]


def text(draw):
    return "".join(draw.choices(PIECES, k=draw.randrange(12)))


def value(draw, depth=0):
    kind = draw.randrange(5 if depth < 3 else 3)
    if kind < 3:
        return [
            text(draw),
            draw.choice([None, True, False]),
            draw.choice([0, -12, 1.5e-9, math.nan]),
        ][kind]
    items = [value(draw, depth + 1) for _ in range(draw.randrange(3))]
    return items if kind == 3 else {draw.choice(["文", "a", "x"]): item for item in items}


def json_rows(draw, field):
    for _ in range(6):
        record = draw.choice([None, text(draw), text(draw)])
        for name in reversed(field.split(".")):
            record = {"x": value(draw), name: record, "y": value(draw)}
        separators = draw.choice([(",", ":"), (" , ", ":\t")])
        row = json.dumps(record, ensure_ascii=draw.random() < 0.5, separators=separators)
        yield row + draw.choice(["\n", "\r\n", " \n\n"])


def table_rows(draw, separator):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator)
    rows = [[text(draw), text(draw), draw.choice(["1", "", "n"])] for _ in range(6)]
    writer.writerows([["id", "text", "n"], *rows, *[["id", "text", "n"]] * draw.randrange(2)])
    return out.getvalue()


def outcome(path, **options):
    source = Reading(**options).file(str(path))
    try:
        batches = list(source.batches())
    except DataError as error:
        return str(error)
    records = [pair for b in batches for pair in zip(b.texts(), originals(b), strict=True)]
    return records, "".join(b.preamble for b in batches), source.skipped.places


@pytest.mark.parametrize(
    ("name", "field"),
    [("a.jsonl", "文"), ("a.jsonl", "a.文"), ("a.csv", "text"), ("a.tsv", "text")],
)
def test_small_chunks_give_what_one_gives(tmp_path, monkeypatch, name, field):
    """JSON is decoded in bulk only where a chunk has no odd row, so this compares the two ways."""
    path, draw, is_json, whole = tmp_path / name, random.Random(1), name == "a.jsonl", 0
    monkeypatch.setattr(tables, "LOOK_AHEAD", 3)
    for _ in range(400):
        separator = "," if name == "a.csv" else "\t"
        content = "".join(json_rows(draw, field)) if is_json else table_rows(draw, separator)
        for _ in range(draw.randrange(3)):
            at = draw.randrange(12, len(content))
            content = content[:at] + draw.choice(DAMAGE) + content[at + draw.randrange(2) :]
        path.write_bytes(content.encode())
        options = {"field": field, "skip_bad": draw.random() < 0.5}
        monkeypatch.setattr(decoding, "BATCH_SIZE", 1 << 20)
        expected = outcome(path, **options)
        monkeypatch.setattr(decoding, "BATCH_SIZE", draw.choice([5, 20, 100]))
        assert outcome(path, **options) == expected, content
        whole += not isinstance(expected, str)
    assert whole > 100


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ('{"a": {"b": "first", "b": "last"}}', "last"),
        ('{"a": {"b": "nested"}, "a.b": "whole name"}', "whole name"),
        ('{"a": {"b": "first"}, "\\u0061": {"b": "last"}}', "last"),
        ('{"a": null}', ""),
        ('{"x": ' + "[" * 70 + "]" * 70 + ', "a": {"b": "deep"}}', "deep"),
    ],
)
def test_rows_that_could_be_misread_in_bulk(tmp_path, row, expected):
    (tmp_path / "a.jsonl").write_text(row)
    assert outcome(tmp_path / "a.jsonl", field="a.b")[0] == [(expected, row)]


def test_weights(write, saved):
    options = {"field": "t", "weight_field": "n"}
    counts = tg.count(write("a.csv", 't,n\na,2\n\nb,"1.0"\nc,0\n'), **options)
    assert saved(counts) == saved(tg.count(["a", "a", "b"]))
    with pytest.raises(DataError, match="line 3: the weight 'x'"):
        tg.count(write("a.csv", "t,n\na,2\nb,x\n"), **options)
