"""Records with more columns, and tables that are safe to open in a spreadsheet."""

import csv
import io

import numpy as np
import pytest

from tallygram.records.pieces import annotated, tabulated
from tallygram.records.sources import Reading
from tallygram.records.writing import RecordWriter


def written(piece):
    with RecordWriter(file := io.BytesIO(), "utf-8", None) as writer:
        writer.write(piece)
    return file.getvalue().decode()


def batch_of(path, field):
    (batch,) = Reading(field=field).file(str(path)).batches()
    return batch


@pytest.mark.parametrize("form", ["csv", "tsv"])
def test_text_stays_text_and_reads_back_exactly(form):
    texts = ["=1+1", "+a", "-1", "@b", " =c", "\t", "\r", "'", "'tis", '"q', "a,b\n", " ", "", "é"]
    out = written(tabulated({"text": texts, "n": -np.arange(len(texts))}, form))
    _, *rows = csv.reader(io.StringIO(out, newline=""), "excel" if form == "csv" else "excel-tab")
    assert [text for text, _ in rows] == ["'" + text for text in texts[:9]] + texts[9:]
    assert rows[1][1] == "-1"


def test_other_columns_are_repeated_and_renamed_if_need_be(write):
    batch = batch_of(write("a.csv", "token;text;n\n=x;ab;-5\ny;c\n"), "text")
    piece = tabulated({"token": list("abc")}, "csv", batch, np.array([0, 0, 1]))
    assert written(piece) == "token,input_token,n\na,'=x,-5\nb,'=x,-5\nc,y,\n"


def test_annotating_leaves_the_cells_as_they_were(write):
    path = write("a.csv", '\ufeffTitle\r\n\r\ntext;n\r\n"=a\r\nb";1\r\nc\r\nd;2;;')
    piece = annotated(batch_of(path, "text"), "lm", {"loss": np.array([0.5, 1, 2])})
    assert written(piece) == (
        '\ufeffTitle\r\n\r\ntext;n;lm_loss\r\n"=a\r\nb";1;0.5\r\nc;;1.0\r\nd;2;2.0\n'
    )


def test_a_file_with_no_header_gets_none(write):
    piece = annotated(batch_of(write("a.tsv", "\ufeff1\ta\n"), 2), "lm", {"n": np.array([7])})
    assert written(piece) == "\ufeff1\ta\t7\n"
