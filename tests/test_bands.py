"""Filtering by a band of losses, and against a general model."""

import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

MODEL = tg.train(["aba", "ada", "abba"], order=2)
GENERAL = tg.train(["dd", "bdb", "ad"], order=2)
TEXTS = st.lists(st.text("abdz", max_size=3), max_size=30)


def losses(model, texts):
    return model.score_table(texts)["loss_spelled"]


@given(texts=TEXTS, cuts=st.sets(st.floats(0, 1), min_size=2, max_size=4), against=st.booleans())
def test_a_band_is_a_slice_of_a_stable_sort(texts, cuts, against):
    cuts, options = sorted(cuts), {"against": GENERAL if against else None}
    figures = MODEL.score_table(texts, **options)["loss_spelled"]
    ranked = sorted((i for i, text in enumerate(texts) if text), key=lambda i: figures[i])
    for band in pairwise(cuts):
        inside = sorted(ranked[slice(*(round(share * len(ranked)) for share in band))])
        assert list(MODEL.filter(texts, keep=band, **options)) == [texts[i] for i in inside]


def test_blank_lines_do_not_change_what_is_kept(write):
    assert list(MODEL.filter(write("a.txt", "aba\n\nzz\n\n"), keep=0.5)) == ["aba\n"]


def test_ties_are_split_exactly_among_many_records(monkeypatch):
    monkeypatch.setattr("tallygram.filtering.ranking._STEP", 7)
    texts = ["aba" + " " * n for n in range(100)]
    assert list(MODEL.filter(texts, keep=(0.3, 0.6))) == texts[30:60]


def test_min_loss_and_max_loss_partition_the_records():
    texts = ["aba", "ada", "dd", "zz"]
    limit = losses(MODEL, ["dd"])[0]
    assert list(MODEL.filter(texts, max_loss_spelled=limit)) == ["aba", "ada", "dd"]
    assert list(MODEL.filter(texts, min_loss_spelled=limit)) == ["zz"]
    assert list(MODEL.filter(texts, min_loss=limit - 1e-9, max_loss=limit)) == ["dd"]


@pytest.mark.parametrize("band", ["0.3", "0.3,0.6", "0.6,1"])
@pytest.mark.parametrize("against", [[], ["--against", "general.tally"]])
def test_the_printed_cut_offs_choose_the_same_records(band, against, cli, names):
    lines = names.read_text().split()
    tg.train(lines[::2]).save("m.tally")
    tg.train(lines[1::4]).save("general.tally")
    text = "\n".join(lines[1::50]).encode()
    ranked = cli("filter", "m.tally", "-", "--keep", band, *against, stdin=text)
    flags = re.search(r"give (.*)", ranked.err)[1].split()
    assert cli("filter", "m.tally", "-", *flags, *against, stdin=text).out == ranked.out != ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": (0.6, 0.3)}, "lower first"),
        ({"keep": (0.1, 0.2, 0.3)}, "band of two"),
        ({"keep": (0.3, 60)}, "from 0 to 1"),
        ({"keep": 0.3, "min_loss": 1}, "give a band"),
        ({"min_loss": 2, "max_loss": 1}, "nothing would be kept"),
        ({"keep": 0.3, "max_perplexity": 9}, "exactly one"),
        ({"max_repeated": 0.3}, "exactly one"),
        ({"keep": 0.3, "max_repeated": 50}, "from 0 to 1"),
        ({"max_perplexity": "9"}, "must be a number"),
        ({"max_loss": 3, "allowance": 1}, "goes with"),
        ({"keep": 0.3, "against": 7}, "a model or its path"),
    ],
)
def test_bad_criteria(options, cause):
    with pytest.raises(tg.UsageError, match=cause):
        MODEL.filter(["aba"], **options)


def test_against_passes_over_text_that_any_model_finds_easy():
    easy = ["the the"] * 30
    domain = tg.train([*easy, *["gene cell"] * 5], unit="word", order=2)
    general = tg.train([*easy, *["bank loan"] * 5], unit="word", order=2)
    texts = ["the the", "gene cell", "bank loan"]
    assert list(domain.filter(texts, keep=0.34)) == ["the the"]
    assert list(domain.filter(texts, keep=0.34, against=general)) == ["gene cell"]


def test_against_subtracts_spelled_losses():
    difference = (losses(MODEL, ["abaaba"]) - losses(GENERAL, ["abaaba"]))[0]
    table = MODEL.score_table(["abaaba"], against=GENERAL)
    assert [*table["loss"], *table["loss_spelled"]] == pytest.approx([difference] * 2)
    band = {"min_loss": difference - 1e-9, "max_loss": difference + 1e-9}
    assert list(MODEL.filter(["aba", "abaaba"], against=GENERAL, **band)) == ["abaaba"]


@pytest.mark.parametrize("unit", ["word", "char"])
def test_against_does_not_pick_what_neither_model_knows(unit):
    domain = tg.train(["a gene in a cell", "a cell has a gene", "x1 q7"], unit=unit, order=3)
    general = tg.train(["a bank has a loan", "a gene in a bank"] * 50, unit=unit, order=3)
    texts = ["q1x7q7x1qq17xx71" * 4, "a gene in a cell"]
    noise, wanted = losses(domain, texts) - losses(general, texts)
    assert noise < wanted
    assert list(domain.filter(texts, keep=0.5, against=general, max_repeated=1)) == texts[1:]


def test_a_filter_asks_for_the_model_without_its_cache(monkeypatch):
    monkeypatch.setattr(type(MODEL._model), "without_cache", lambda _: GENERAL._model)
    assert list(MODEL.filter(["aba", "dd"], keep=0.5)) == ["dd"]
