"""Records with more columns, and tables that are safe to open in a spreadsheet."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallygram.records.batches import Batch
from tallygram.records.reports import Report
from tallygram.records.sources import Reading


def written(batch, columns, **form):
    report = Report(**form)
    report.write(iter([report.part(batch, columns)]), file := io.BytesIO())
    return file.getvalue().decode()


def batch_of(path, field):
    (batch,) = Reading(field=field).file(str(path)).batches()
    return batch


@pytest.mark.parametrize("form", ["csv", "tsv"])
def test_text_stays_text_and_reads_back_exactly(form):
    texts = ["=1+1", "+a", "-1", "@b", " =c", "\t", "\r", "'", "'tis", '"q', "a,b\n", " ", "", "é"]
    out = written(Batch.of(texts), {"n": -np.arange(len(texts))}, form=form)
    _, *rows = csv.reader(io.StringIO(out, newline=""), "excel" if form == "csv" else "excel-tab")
    assert [text for text, _ in rows] == ["'" + text for text in texts[:9]] + texts[9:]
    assert rows[1][1] == "-1"


def test_other_columns_are_repeated_and_renamed_if_need_be(write):
    batch = batch_of(write("a.csv", "token;text;n\n=x;ab;-5\ny;c\n"), "text")
    out = written(batch, {"record": np.array([0, 0, 1]), "token": list("abc")}, form="csv")
    assert out == "record,token,input_token,n\n0,a,'=x,-5\n0,b,'=x,-5\n1,c,y,\n"


def test_annotating_leaves_the_cells_as_they_were(write):
    path = write("a.csv", '\ufeffTitle\r\n\r\ntext;n\r\n"=a\r\nb";1\r\nc\r\nd;2;;')
    assert written(batch_of(path, "text"), {"loss": np.array([0.5, 1, 2])}, annotate="lm") == (
        '\ufeffTitle\r\n\r\ntext;n;lm_loss\r\n"=a\r\nb";1;0.5\r\nc;;1.0\r\nd;2;2.0\n'
    )


def test_a_file_with_no_header_gets_none(write):
    batch = batch_of(write("a.tsv", "\ufeff1\ta\n"), 2)
    assert written(batch, {"n": np.array([7])}, annotate="lm") == "\ufeff1\ta\t7\n"


def test_any_columns_can_be_listed():
    columns = {"label": ["a\tb", None], "p": np.array([0.25, np.nan]), "n": np.array([3, 0])}
    assert written(Batch.of(["x", "y\nz"]), columns) == ("a\\tb\t0.250000\t3\tx\n\tnan\t0\ty\\nz\n")


@given(st.lists(st.floats(allow_nan=False), max_size=5))
def test_every_number_in_a_csv_file_reads_back_exactly(values):
    column = np.array(values + values)[::2]
    _, *rows = written(Batch.of(["a"] * len(column)), {"x": column}, form="csv").split()
    assert [float(row.removeprefix("a,")) for row in rows] == (values + values)[::2]
