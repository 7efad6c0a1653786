"""The spelled probability, in which an unknown token also pays for its spelling."""

import itertools
import json
import math
import random
from collections import Counter

import pytest

import tallygram as tg

ANY_CHARACTER = -math.log(1_112_064)
BAKERY = ["we bake rye bread", "we sell rye", "they bake oat bread daily"]


@pytest.fixture
def figures(cli, tmp_path):
    """Return the objects of `score --json` for some texts."""

    def score(model, texts):
        model.save(tmp_path / "m.tally")
        lines = "".join(json.dumps({"t": text}) + "\n" for text in texts)
        out = cli("score", "m.tally", "-", "--field", "t", "--json", stdin=lines.encode()).out
        return [json.loads(line) for line in out.split("\n")[:-1]]

    return score


def test_an_unknown_character_is_one_of_all_unicode(figures):
    known, unknown = figures(tg.train(["aba", "ada"], order=2), ["ab", "a中z"])
    assert known["log_prob_spelled"] == known["log_prob"]
    assert unknown["log_prob_spelled"] == pytest.approx(unknown["log_prob"] + 2 * ANY_CHARACTER)
    assert unknown["loss_spelled"] == pytest.approx(-unknown["log_prob_spelled"] / 4)


def test_an_unknown_word_is_spelled_by_a_character_model_of_the_vocabulary(figures):
    speller = tg.train(sorted(set(" ".join(BAKERY).split())), order=4)
    texts = ["we bake", "", "we brake\nrye dal中", "ze"]
    spellings = [0, 0, speller.score("brake") + speller.score("dal中"), speller.score("ze")]
    strangers = [0, 0, 1, 1]
    rows = figures(tg.train(BAKERY, unit="word", order=3), texts)
    for row, spelling, n in zip(rows, spellings, strangers, strict=True):
        expected = row["log_prob"] + spelling + n * ANY_CHARACTER
        assert row["log_prob_spelled"] == pytest.approx(expected)


@pytest.mark.parametrize("unit", ["char", "word"])
def test_spelled_probabilities_sum_to_at_most_one(unit, figures):
    model = tg.train(["a b", "ab a", "b"], unit=unit, order=2)
    strings = ("".join(s) for n in range(5) for s in itertools.product("ab uvwxyz", repeat=n))
    rows = figures(model, [text for text in strings if text == " ".join(text.split())])
    assert sum(math.exp(row["log_prob"]) for row in rows) > 1
    assert 0.4 < sum(math.exp(row["log_prob_spelled"]) for row in rows) <= 1


def test_text_behind_a_tokenizers_unknown_token_is_spelled(figures, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordPiece({"[UNK]": 0, "a": 1, "b": 2, "##a": 3}, unk_token="[UNK]")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "t.json"))
    model = tg.train(["a a", "aa"], tokenizer=tmp_path / "t.json", order=2)
    strings = ("".join(s) for n in range(7) for s in itertools.product("abx ", repeat=n))
    rows = figures(model, [text for text in strings if text == " ".join(text.split())])
    assert sum(math.exp(row["log_prob_spelled"]) for row in rows) <= 1
    short, long = figures(model, ["a x", "a xxxx"])
    assert short["log_prob"] == long["log_prob"]
    assert long["log_prob_spelled"] < short["log_prob_spelled"] + 3 * ANY_CHARACTER


def test_an_imported_model_has_the_same_figure(figures, tmp_path):
    model = tg.train(BAKERY, unit="word", order=3)
    model.save(tmp_path / "m.arpa")
    ((ours,), (imported,)) = (figures(m, ["we brake"]) for m in (model, tg.load("m.arpa")))
    assert imported["log_prob_spelled"] == pytest.approx(ours["log_prob_spelled"], abs=1e-4)


@pytest.mark.parametrize("unit", ["char", "word"])
def test_bits_per_character_count_the_same_characters_in_any_unit(unit, figures):
    model, texts = tg.train(BAKERY, unit=unit), ["  we  brâke ", "", "rye\n中"]
    first, _, last = (row["log_prob_spelled"] for row in figures(model, texts))
    characters = len("we  brâke" + "rye" + "中") + 3
    expected = -(first + last) / characters / math.log(2)
    assert model.evaluate(texts).bits_per_character == pytest.approx(expected)


def test_the_language_with_the_highest_spelled_figure_wins(figures):
    verse = ["床前明月光疑是地上霜"]
    spanish = figures(tg.train(["hola", "que tal"]), verse)[0]
    chinese = figures(tg.train(["".join(map(chr, range(0x4E00, 0x9000)))[::-1]]), verse)[0]
    assert spanish["log_prob"] > chinese["log_prob"]
    assert spanish["log_prob_spelled"] < chinese["log_prob_spelled"]


def test_filter_ranks_by_the_spelled_loss_unless_told_otherwise():
    model = tg.train(BAKERY, unit="word", order=3, vocab=["we", "bake", "bread"])
    texts = ["we bake bread", "zxq vvk wpt"]
    assert list(model.filter(texts, keep=0.5)) == texts[:1]
    assert list(model.filter(texts, max_loss_spelled=5)) == texts[:1]
    assert list(model.filter(texts, max_loss=5)) == texts


def test_a_small_vocabulary_keeps_no_gibberish_and_no_empty_record(kjv):
    words = Counter(kjv["train"].read_text().split())
    model = tg.train(kjv["train"], unit="word", vocab=[w for w, _ in words.most_common(2000)])
    verses, draw = kjv["test"].read_text().splitlines(), random.Random(0)
    junk = [""] * 50 + [
        " ".join("".join(draw.choices("bcdfghjklmnpqrstvwxz", k=5)) for _ in range(12))
        for _ in range(50)
    ]
    kept = list(model.filter(junk + verses[:1000], keep=0.8))
    assert len(kept) == 840  # Of the 1,050 records that have tokens.
    assert not set(kept) & set(junk)
    rule = {"calibrate": kjv["valid"], "false_alarms": 0.02}
    assert not list(model.filter(junk, **rule))
    assert 0.01 < len(list(model.filter(verses, **rule, invert=True))) / len(verses) < 0.03
