"""The tables that notebooks show."""

import math
from xml.etree import ElementTree

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.runtime.display import Tabular

WORDS = ["aba", "ada"]


class Rows(Tabular):
    def __init__(self, *rows, caption="caption"):
        self.caption, self.rows = caption, rows

    def _table(self):
        return self.caption, self.rows


def read(thing):
    """Return the caption and the cells' text. The markup must be well formed."""
    root = ElementTree.fromstring(thing._repr_html_())
    rows = [["".join(cell.itertext()) for cell in row] for row in root.iter("tr")]
    return "".join(root[0].itertext()), rows


def test_counts_and_models_show_their_settings_and_sizes():
    caption, rows = read(tg.count(WORDS, order=2))
    assert "2 sequences" in caption
    assert rows[2] == ["2", "6"]  # .a ab ba a. ad da
    caption, rows = read(tg.train(WORDS, order=2, smoothing=tg.Additive(0.5)))
    assert "alpha 0.5" in caption
    assert rows[2] == ["2", "6"]


def test_an_evaluation_stands_beside_the_baseline():
    model = tg.train(WORDS, order=2, smoothing=tg.Additive(0))
    caption, rows = read(model.evaluate(WORDS))
    assert "8 predictions" in caption
    assert [row[:2] for row in rows[1:]] == [
        ["model", "0.519860"],
        ["uniform baseline", "1.386294"],
    ]
    assert read(model.evaluate(["aa"]))[1][1] == ["model", "∞", "∞", "∞"]


def test_a_tuning_report_ranks_its_candidates(names):
    report = tg.tune(names, order=2, alpha=[100, 0.1])
    caption, rows = read(report)
    assert f"{report.valid_loss:.6f}" in caption
    assert [row[1] for row in rows[1:]] == ["additive, alpha 0.1", "additive, alpha 100"]


def test_a_long_table_is_cut_and_says_so():
    _, rows = read(Rows(["n"], *([n] for n in range(1025))))
    assert rows[-2:] == [["19"], ["and 1,005 more"]]


def test_numbers_are_readable_and_align_with_their_header():
    table = Rows(
        ["a", "b"], *(["x", n] for n in (np.int64(12345), np.float32(0.5), 3e-9, -math.inf))
    )
    assert [row[1] for row in read(table)[1][1:]] == ["12,345", "0.500000", "3.00e-09", "−∞"]
    headers = ElementTree.fromstring(table._repr_html_()).iter("th")
    assert ["right" in cell.get("style") for cell in headers] == [False, True]


@given(st.lists(st.sampled_from(["<script>", "</td>", "&amp;", "$", "$x$", '"', "'", "王", " "])))
def test_text_stays_text(pieces):
    text = "".join(pieces)
    table = Rows([text], [text], caption=text)
    assert read(table) == (text, [[text], [text]])
    nodes = ElementTree.fromstring(table._repr_html_()).itertext()
    assert all(node == "$" for node in nodes if "$" in node)


def test_a_corpus_stays_text_in_predictions_and_samples():
    line = '<script>alert(1)</script> "$x$"'
    model = tg.train([line], unit="word", order=2, smoothing=tg.Additive(0))
    assert read(model.sample(1, seed=0))[1][1][0] == line
    assert "<script>alert(1)</script>" in read(model.predict())[1][1][0]
