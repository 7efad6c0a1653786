"""`--normalise none` and `--normalise ccnet`."""

import re
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.text.preparation import Preparation

CCNET = Preparation(normalisation="ccnet")
TOKEN_IDS = [chr(index + 100) for index in range(1024)]  # As NeMo spells them.
MARKS = str.maketrans(
    "，。、„”“«»」「《》´∶：？！（）；–～’━〈〉【】％►", ',.,"""""""""\'::?!();-~\'-<>[]%-'
) | str.maketrans({"—": " - ", "．": ". ", "…": "..."})


def like_ccnet(text):
    """Each step as a pass of its own over the text."""
    text = unicodedata.normalize("NFD", text.strip().lower())
    text = "".join(c for c in text if unicodedata.category(c) != "Mn")
    return re.sub("[\0-\x1f\x7f-\x9f]", "", re.sub(r"\d", "0", text).translate(MARKS))


def test_ccnet_by_hand():
    assert CCNET.normalise("“Café” no. 12—ÉTÉ…\tΟΔΟΣ １。") == '"cafe" no. 00 - ete...οδος 0.'
    model = tg.train(["A 1\nB"], unit="word", normalise="ccnet", split="none")
    assert model.vocabulary[1:-1] == ("0b", "a")


def test_ccnet_on_every_character():
    characters = map(chr, range(11, sys.maxunicode + 1))
    assigned = [c for c in characters if unicodedata.category(c) not in ("Cn", "Co", "Cs")]
    text = "x".join(["", *(c for c in assigned if c < "\U00020000"), ""])
    assert CCNET.normalise(text) == like_ccnet(text)


@given(st.text("aΣé\u0301İ 한٣—…\x85\u00a0\t.", max_size=20))
def test_ccnet_agrees_with_separate_passes(text):
    assert CCNET.normalise(text.strip()) == like_ccnet(text)


@given(st.text("ae\u0301 \t\v\f\x1c\x85\u00a0\u3000\ufeff", max_size=20))
def test_none_splits_where_bytes_do(text):
    expected = [word.decode() for word in text.encode().split()]
    assert Preparation("word", normalisation="none").tokens(text) == expected


def test_token_ids_all_survive(tmp_path, caplog):
    lines = [" ".join(TOKEN_IDS[at : at + 8]) for at in range(1024)]
    model = tg.train(lines, unit="word", normalise="none", order=2, vocab=TOKEN_IDS)
    assert model.vocabulary[1:-1] == tuple(TOKEN_IDS)
    scores = model.score_many(lines)
    assert [model.score(line) for line in lines] == pytest.approx(scores)
    for name in "m.tally", "m.arpa":
        model.save(tmp_path / name)
        caplog.clear()
        again = tg.load(tmp_path / name)
        assert again.info().normalise == "none"
        assert again.score_many(lines) == pytest.approx(scores, abs=1e-4)
        assert not caplog.records
    assert tg.load(tmp_path / "m.arpa", normalise="nfc").info().normalise == "nfc"
    tg.train(["d e f"], unit="word", order=2).save(tmp_path / "plain.arpa")
    assert tg.load(tmp_path / "plain.arpa").info().normalise == "nfc"
    mixed = tg.mix([tmp_path / "plain.arpa", tmp_path / "m.arpa"])
    assert mixed.info().normalise == "none"
