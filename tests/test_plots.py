"""What the plots draw, read back from their axes."""

import math
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import require
from matplotlib import font_manager, pyplot, rc_context

import tallygram as tg
from tallygram import plots
from tallygram.api.labels import token_label

# Matplotlib warns when it draws a box for a character.
pytestmark = pytest.mark.filterwarnings("error:Glyph .* missing")
WORDS = ["aba", "ada"]


@pytest.fixture(autouse=True)
def no_screen():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def bigram(lines=WORDS, alpha=1, **options):
    return tg.train(lines, order=2, smoothing=tg.Additive(alpha), **options)


def labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def cells(ax):
    return ax.images[0].get_array().filled(0)


def undefined_rows(ax):
    return [text.get_position()[1] for text in ax.texts if text.get_text() == "0/0"]


def line(ax, start):
    (found,) = (each for each in ax.lines if each.get_label().startswith(start))
    return [np.asarray(values).tolist() for values in found.get_data()]


def test_the_table_of_counts():
    ax = plots.table(tg.count(WORDS, order=2))
    assert labels(ax.xaxis) == labels(ax.yaxis) == [".", "a", "b", "d"]
    assert cells(ax).tolist() == [[0, 2, 0, 0], [2, 0, 1, 1], [0, 1, 0, 0], [0, 1, 0, 0]]
    assert {text.get_position(): text.get_text() for text in ax.texts}[2, 1] == "1"


def test_the_table_of_probabilities_on_given_axes():
    _, given = pyplot.subplots()
    assert plots.table(bigram(), tokens=["a", tg.END], ax=given) is given
    assert cells(given) == pytest.approx(np.array([[1 / 8, 3 / 8], [3 / 6, 1 / 6]]))


def test_above_order_two_a_row_is_the_beginning_of_a_sequence():
    ax = plots.table(tg.train(WORDS, order=3, smoothing=tg.Additive(0)))
    assert labels(ax.yaxis) == [".", ". a", ". b", ". d"]
    assert cells(ax) == pytest.approx(np.array([[0, 1, 0, 0], [0, 0, 0.5, 0.5], [0] * 4, [0] * 4]))
    assert undefined_rows(ax) == [2, 3]


def test_a_row_of_no_counts_is_drawn_as_undefined():
    model = bigram(alpha=0, vocab=list("abcde"))
    ax = plots.table(model)
    assert cells(ax)[1] == pytest.approx([0.5, 0, 0.25, 0, 0.25, 0])
    assert undefined_rows(ax) == [3, 5]
    # Only a follows b, so its row is empty here, but it is defined.
    assert undefined_rows(plots.table(model, tokens=["b", "c"])) == [1]
    assert undefined_rows(plots.table(bigram(vocab=list("abcde")))) == []


@pytest.mark.parametrize(
    "make",
    [
        lambda lines: tg.count(lines, order=2),
        lambda lines: bigram(lines, 0),
        lambda lines: tg.train(lines, order=1),
        lambda lines: tg.train(lines, order=3),
    ],
)
def test_a_large_vocabulary_shows_its_most_frequent_tokens(make):
    # Only one token ever precedes y, so Kneser-Ney's own unigram ranks it low.
    ax = plots.table(make(["zyz"] * 50 + ["abcdefa", "fedcbaf", "acebdf"]), top=3)
    assert labels(ax.xaxis) == [".", "z", "y"]


def test_no_token_passes_for_another():
    tokens = [tg.END, ".", " ", "␣", "\t", tg.UNKNOWN, "\u0301"]
    assert list(map(token_label, tokens)) == [".", "'.'", "␣", "'␣'", r"'\t'", "<unk>", "◌\u0301"]


def test_markup_and_dollars_stay_text(tmp_path):
    words = ["<script>", "$x^$", r"$\bad$", '"q"', "it's"]
    model = bigram([" ".join(words)], unit="word")
    for ax in plots.table(model), plots.tokens(model, " ".join(words)):
        with rc_context({"svg.fonttype": "none"}):
            plots.save(ax, tmp_path / "a.svg")
        elements = list(ElementTree.parse(tmp_path / "a.svg").iter())
        assert set(words) <= {element.text for element in elements}
        assert not any(element.tag.endswith("script") for element in elements)


@pytest.mark.parametrize("listed", [True, False], ids=["font listed", "font installed since"])
def test_chinese_uses_an_installed_font(listed, tmp_path, caplog, monkeypatch):
    installed = " ".join(font_manager.findSystemFonts())
    require("CJK" in installed or "wqy" in installed, "needs fonts-noto-cjk or fonts-wqy-microhei")
    if not listed:
        bundled = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
        monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    ax = plots.table(tg.count(["王明"], order=2))
    for name in "a.png", "a.svg", "a.pdf":
        plots.save(ax, tmp_path / name)
    assert labels(ax.xaxis) == [".", "明", "王"]
    assert not caplog.messages


def test_without_a_font_there_are_code_points_and_advice(tmp_path, caplog, monkeypatch):
    bundled = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    ax = plots.tokens(bigram(["王a"]), "王a")
    plots.save(ax, tmp_path / "a.png")
    assert labels(ax.xaxis) == [r"\u738b", "a", "."]
    assert "fonts-noto-cjk" in caplog.text


def test_a_long_token_is_shortened():
    ax = tg.plots.tokens(tg.train(["a b"], unit="word"), "x" * 5000)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["x" * 19 + "…", "."]


def test_loss_token_by_token():
    ax = plots.tokens(bigram(alpha=0), "aba")
    assert labels(ax.xaxis) == ["a", "b", "a", "."]
    assert [bar.get_height() for bar in ax.patches] == pytest.approx(np.log([1, 4, 1, 2]))
    assert line(ax, "mean")[1][0] == pytest.approx(0.519860, abs=1e-6)
    assert line(ax, "uniform")[1][0] == pytest.approx(math.log(4))


def test_an_impossible_token_is_marked_and_fills_the_height():
    ax = plots.tokens(bigram(alpha=0), "aa")
    (bar,) = (bar for bar in ax.patches if bar.get_hatch())
    assert bar.get_center()[0] == pytest.approx(1)
    assert bar.get_height() == ax.get_ylim()[1]


def test_the_spread_counts_weights_and_owns_up_to_infinite_losses(tmp_path):
    (tmp_path / "t.csv").write_text("text,n\naba,5\na,2\naa,3\n,9\n")
    ax = plots.losses(bigram(alpha=0), tmp_path / "t.csv", field="text", weight_field="n")
    heights = [bar.get_height() for bar in ax.patches]
    assert (heights[0], heights[-1], sum(heights)) == (2, 5, 7)
    assert line(ax, "median")[0][0] == pytest.approx(0.519860, abs=1e-6)
    assert "10 texts, of which 3 with infinite loss" in ax.texts[0].get_text()


def test_loss_against_alpha(names, tmp_path):
    alphas = [0, 0.01, 0.1, 0.3, 1, 10]
    ax = plots.tuning(tg.tune(names, order=2, alpha=alphas))
    train, valid, _ = tg.split(names)
    expected = [bigram(train, alpha).evaluate(valid).loss for alpha in alphas]
    assert line(ax, "validation") == [alphas, pytest.approx(expected)]
    assert line(ax, "training")[1][-1] == pytest.approx(bigram(train, 10).evaluate(train).loss)
    assert line(ax, "chosen")[0] == [alphas[np.argmin(expected)]]
    assert line(ax, "uniform")[1][0] == pytest.approx(math.log(27))
    plots.save(ax, tmp_path / "a.png")


def test_loss_against_order(names):
    report = tg.tune(names, order=[1, 2, 4], smoothing=["additive", "witten-bell"], alpha=[0.1, 50])
    ax = plots.tuning(report)
    better = [each.valid_loss for each in report.candidates if each.alpha == 0.1]
    assert line(ax, "additive, validation") == [[1, 2, 4], pytest.approx(better, abs=0.01)]
    assert line(ax, "chosen") == [[4], [report.valid_loss]]
    # The choice was not additive, so this plot must not claim it.
    assert line(plots.tuning(report, against="alpha"), "best here")[0] == [0.1]


def test_kneser_ney_has_one_curve_and_the_baseline_gives_its_size(names):
    report = tg.tune(names, order=[2, 3], smoothing="kneser-ney")
    ax = plots.tuning(report)
    best = [min(c.valid_loss for c in report.candidates if c.order == n) for n in (2, 3)]
    assert line(ax, "kneser-ney, validation") == [[2, 3], best]
    assert [each.get_label() for each in ax.lines][3:] == ["uniform baseline: ln 28 = 3.332"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.table("names.txt"), "counts or a model"),
        (lambda: plots.tuning(bigram()), "tg.tune"),
        (lambda: plots.table(bigram(), top=10_000), "`top`"),
        (lambda: plots.table(bigram(), tokens=["z"]), "not in the vocabulary"),
        (lambda: plots.tokens(bigram(), "a" * 500), "give a part"),
        (lambda: plots.losses(bigram(), ["", " "]), "no text"),
    ],
)
def test_bad_requests_leave_no_figure(draw, message):
    with pytest.raises(tg.TallygramError, match=message):
        draw()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("arguments", "name", "start"),
    [
        (["table", "m.tally"], "a.png", b"\x89PNG"),
        (["table", "c.counts", "--top", 3], "a.PDF", b"%PDF"),
        (["tokens", "m.tally", "aba"], "a.svg", b"<?xml"),
        (["losses", "m.tally", "-"], "a.png", b"\x89PNG"),
        (["alpha", "-", "--alpha", "0.1,1"], "a.svg", b"<?xml"),
        (["order", "-", "--order", "1,2"], "a.pdf", b"%PDF"),
    ],
)
def test_each_command_writes_the_format_named(cli, names, tmp_path, arguments, name, start):
    bigram().save("m.tally")
    tg.count(WORDS, order=2).save("c.counts")
    cli("plot", *arguments, "-o", name, stdin=names.read_bytes())
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_bad_name_or_a_missing_extra_is_refused_before_the_work(cli, monkeypatch):
    assert ".png, .svg or .pdf" in cli("plot", "table", "absent", "-o", "a.gif", status=2).err
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert '".[plot]"' in cli("plot", "table", "absent", "-o", "a.png", status=1).err
    with pytest.raises(tg.MissingExtraError):
        plots.tokens(bigram(), "aba")
