"""The warning that spaced symbols are being modelled letter by letter."""

import random

import pytest

import tallygram as tg

WARNING = "has spaces between symbols"


def lines_of(symbols, lines):
    pick = random.Random(0)
    return [" ".join(pick.choices(symbols.split(), k=pick.randint(4, 9))) for _ in range(lines)]


@pytest.mark.parametrize("order", [1, 5])
@pytest.mark.parametrize(
    "text",
    ["DH AH / T UW / B L IH K", "HH AH0 L OW1 / W ER1 L D", "dh ah / t uw / b l ih k",
     "tʃ ɪ p / ð ə / t uː / h aʊ s", "ni3 hao3 ma5 / wo3 hen3 hao3 / xie4 xie5 ni3",
     "nǐ hǎo ma / wǒ hěn hǎo / zhōng guó rén", "DT NN VBZ JJ / PRP VBD DT NNS",
     "C4 E4 G4 Bb4 / F#3 A3 D4 D4", "Am F C G / Dm7 G7 Cmaj7", "17 204 9 / 33 8 121"],
)  # fmt: skip
def test_symbols_are_known_by_their_shape(text, order, caplog):
    tg.train(text.split(" / "), unit="word", order=order)
    assert not caplog.text
    tg.train(text.split(" / "), order=order)
    assert WARNING in caplog.text
    assert 'unit="word"' in caplog.text


@pytest.mark.parametrize(
    "symbols",
    ["NOUN VERB DET ADJ ADP PRON PUNCT AUX", "do re mi fa sol la ti", "wo ni hao shi de zhong guo"],
)
def test_longer_symbols_are_known_by_how_few_they_are(symbols, caplog):
    tg.train(lines_of(symbols, 100))
    assert WARNING in caplog.text


@pytest.mark.parametrize(
    "text",
    ["MARY ANN / JO LEE / AL DAY / BO ROE", "WHERE IS THE STATION / IT IS OVER THERE BY THE INN",
     "tôi là người việt nam / hôm nay trời đẹp quá", "나는 오늘 학교 에 간다 / 너 는 집 에 있다",
     "the cat sat on the mat / " * 200, "12 High St / 4 Mill Lane / 221 Baker Street"],
)  # fmt: skip
def test_words_get_no_warning(text, caplog):
    tg.train(text.split(" / "))
    assert not caplog.text
