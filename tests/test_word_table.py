"""Surprisal for each word as it was typed."""

import csv
import io
import math
import re

import numpy as np
import pytest
import test_subwords
from hypothesis import given, settings
from hypothesis import strategies as st
from test_kinds_of_model import LINES, subwords

import tallygram as tg

UNITS = ["word", "punctuation", "char", "hugging face", "sentencepiece", "word_piece", "unigram"]
PREPARATIONS = [
    {},
    {"lowercase": True},
    {"normalise": "none"},
    {"normalise": "ccnet"},
    {"split": "none"},
    {"split": "sentences", "lowercase": True},
    {"split": "sentences", "normalise": "ccnet"},
]
WORDS = [
    "The",
    "red",
    '"No,"',
    "cafe\u0301",
    "İN",
    "fox—hen",
    "—",
    "7",
    "狐。猫",
    "☃",
    "sits.",
    "An",
]
ODD = ["\n", "\r\n", "\n\n", "\t", "\xa0", "\u3000", "\ufeff", "\x07", "\u0301", "<s>", "</s>", "Σ"]
TEXTS = st.lists(st.lists(st.sampled_from([*WORDS, *ODD, *" " * 12]), max_size=9).map("".join))
MODEL = tg.train(['"No," she said.', "No, he said."], unit="word", punctuation=True, lowercase=True)


@pytest.fixture(scope="module", params=UNITS)
def models(request, tmp_path_factory):
    """A model of one unit for each preparation."""
    unit, folder = request.param, tmp_path_factory.mktemp("words")
    if unit in ("word_piece", "unigram"):
        path = test_subwords.write(folder / "t.json", getattr(test_subwords, unit)())
        options = {"tokenizer": path}
    elif unit in ("hugging face", "sentencepiece"):
        options = subwords(unit, folder)[0]
    else:
        options = {"unit": "char" if unit == "char" else "word", "punctuation": unit[0] == "p"}
    return [tg.train(LINES, order=3, **options, **more) for more in PREPARATIONS]


@settings(max_examples=25)
@given(texts=TEXTS, start=st.booleans(), end=st.booleans())
def test_the_rows_of_a_record_add_up_to_its_score(models, texts, start, end):
    for model, preparation in zip(models, PREPARATIONS, strict=True):
        options = {"start": start, "end": end, "entropy": False}
        words = model.token_table(texts, per="word", **options)
        sums = np.bincount(words["record"], words["loss"], len(texts))
        assert sums == pytest.approx(-model.score_many(texts, start=start, end=end))
        for record, text in enumerate(texts):
            shown = [w for w, r in zip(words["token"], words["record"], strict=True) if r == record]
            if (
                preparation.get("split") == "sentences" and "\n" in text
            ):  # Chinese lines are joined.
                assert "".join(shown) == "".join(text.split()) + "</s>" * end
            else:
                assert [word for word in shown if word] == text.split() + ["</s>"] * end
        tokens, expected = model.token_table(texts, **options), dict.fromkeys(keys_of(words), 0)
        for key, bits in zip(keys_of(tokens), tokens["bits"], strict=True):
            expected[key] += bits
        assert list(words["bits"]) == pytest.approx(list(expected.values()))


def keys_of(table):
    return list(zip(table["record"], table["word"], strict=True))


@settings(max_examples=15)
@given(words=st.lists(st.sampled_from(WORDS), min_size=1, max_size=7), gap=st.sampled_from([1, 2]))
def test_a_word_costs_what_it_adds_to_the_text_before_it(models, words, gap):
    """So the spaces before a word are charged to it, and the end to no word."""
    for model, preparation in zip(models, PREPARATIONS, strict=True):
        typed = words
        if preparation.get("normalise") == "ccnet":  # It puts spaces after a dash.
            typed = [word for word in typed if word != "—"]
        if preparation.get("split") == "sentences":  # A fragment keeps the space after a sentence.
            typed = [word for word in typed if word != "sits."]
        texts = [(" " * gap).join(typed[:size]) for size in range(len(typed) + 1)]
        so_far = [-model.score(text, end=False) for text in texts]
        table = model.token_table(["An old", texts[-1]], per="word", entropy=False)
        assert table["loss"][3:-1] == pytest.approx(np.diff(so_far))


def test_the_first_word_of_a_sentence_costs_what_it_does_alone(models):
    for model in models[-2:]:
        both = model.token_table(["The hen sits.  An old 狐。猫 runs"], per="word")["loss"]
        each = model.token_table(["The hen sits.", "An old 狐。", "猫 runs"], per="word")["loss"]
        joined = [*each[:3], *each[4:6], each[6] + each[8], each[9], each[[3, 7, 10]].sum()]
        assert both == pytest.approx(joined)


def test_a_word_with_its_marks():
    text = "“No,”  SHE  mused."
    tokens, words = MODEL.token_table([text]), MODEL.token_table([text], per="word")
    assert tokens["token"] == ['"', "no", ",", '"', "she", "mused", ".", "</s>"]
    assert list(tokens["word"]) == [0, 0, 0, 0, 1, 2, 2, 3]
    assert list(words) == list(tokens)
    assert words["token"] == ["“No,”", "SHE", "mused.", "</s>"]
    assert list(words["position"]) == list(words["word"]) == [0, 1, 2, 3]
    assert list(words["unknown"]) == [False, False, True, False]
    assert words["probability"][0] == pytest.approx(math.prod(tokens["probability"][:4]))
    for name in "entropy", "context":
        assert list(words[name]) == list(tokens[name][[0, 4, 5, 7]])


def test_the_ends_of_all_sentences_share_the_last_row():
    model = tg.train(["He left. She left."], unit="word", split="sentences")
    tokens, words = (
        model.token_table(["He left. She left."], per=per) for per in ("token", "word")
    )
    assert list(tokens["word"]) == [0, 1, 4, 2, 3, 4]
    assert words["loss"][4] == pytest.approx(tokens["loss"][[2, 5]].sum())


def test_a_token_that_spans_a_space_is_charged_to_its_first_word(tmp_path):
    pieces = [[piece, -4.0] for piece in ["<unk>", *"abc ", " b c"]]
    parts = {"model": {"type": "Unigram", "unk_id": 0, "vocab": pieces}, "pre_tokenizer": None}
    path = test_subwords.write(tmp_path / "t.json", parts | {"decoder": {"type": "Fuse"}})
    model = tg.train(["a b c a"], tokenizer=path)
    assert list(model.token_table(["a b c a"])["word"]) == [0, 1, 3, 3, 4]
    assert model.token_table(["a b c a"], per="word")["loss"][2] == 0


def test_an_impossible_word_leaves_the_others_finite():
    model = tg.train(["a b"], unit="word", order=1, smoothing=tg.Additive(0))
    losses = model.token_table(["a z b"], per="word")["loss"]
    assert losses == pytest.approx([math.log(3), math.inf, math.log(3), math.log(3)])


def test_the_command_writes_the_table_beside_the_other_columns(cli, write, tmp_path):
    MODEL.save("m.tally")
    write("in.csv", 'item,text\n1,"""No,"" she said."\n2,\n3,=he\n')
    command = "score", "m.tally", "in.csv", "--explain", "--per", "word"
    cli(*command, "-o", "out.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8"))))
    expected = MODEL.token_table(['"No," she said.', "", "=he"], per="word")
    assert [row["token"].removeprefix("'") for row in rows] == expected["token"]
    assert [float(row["bits"]) for row in rows] == list(expected["bits"])
    assert "".join(row["item"] for row in rows) == "1111233"
    printed = csv.DictReader(io.StringIO(cli(*command).out), delimiter="\t")
    assert [row["bits"] for row in printed] == [row["bits"] for row in rows]
    assert "no JSON" in cli(*command, "--json", status=2).err
    assert "--explain" in cli(*command[:3], "--per", "word", status=2).err
    assert re.search("--per must be token or word", cli(*command[:5], "line", status=2).err)


def test_records_are_numbered_across_batches_and_nothing_has_its_columns():
    table = MODEL.token_table(["no, " + "z" * 3000] * 500, per="word")
    assert np.array_equal(table["record"], np.repeat(range(500), 3))
    assert list(MODEL.token_table([], per="word")) == list(table)
    assert MODEL.token_table([""], per="word", end=False)["bits"].dtype == np.float64
