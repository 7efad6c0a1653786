"""Sentences, paragraphs and punctuation."""

import io
import json
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.formats import container
from tallygram.records.batches import Batch
from tallygram.text.preparation import Preparation
from tallygram.text.sentences import as_paragraphs, paragraphs_of, sentences_of

MARKS = Preparation("word", punctuation=True)
PROSE = {"unit": "word", "split": "sentences", "punctuation": True, "order": 3}
PARAGRAPHS = [
    ["The morning was cold and the road to the village lay under snow when Mr. Fox set out.",
     "Nobody saw him go.", "Would he be back before the lamps were lit in the long street?"],
    ["“Never,” said the hen."],
    ["She had been wrong before (twice, in fact), and she was wrong again that winter.",
     "He came at six!"],
]  # fmt: skip
SENTENCES = [sentence for paragraph in PARAGRAPHS for sentence in paragraph]
WHOLE = [" ".join(paragraph) for paragraph in PARAGRAPHS]


def wrapped(width, end="\n"):
    return "".join(textwrap.fill(text, width) + "\n\n" for text in WHOLE).replace("\n", end)


@pytest.mark.parametrize(
    "text",
    [wrapped(72), wrapped(30, "\r\n"), "\ufeff\n" + wrapped(60, "\r"), "\n".join(WHOLE),
     "\n".join(SENTENCES)],
)  # fmt: skip
def test_every_layout_gives_the_same_sentences(text, tmp_path, saved):
    (path := tmp_path / "novel.txt").write_bytes(text.encode())
    model = tg.train(path, **PROSE)
    by_line = tg.train(SENTENCES, **PROSE | {"split": "lines"})
    assert model.evaluate(path).sequences == 6
    assert model.score(text) == pytest.approx(by_line.score_many(SENTENCES).sum())
    assert saved(model) == saved(tg.train([text.lstrip("\ufeff")], **PROSE))


def test_no_width_breaks_a_paragraph():
    for width in range(24, 100):
        assert paragraphs_of(wrapped(width)) == WHOLE


def test_headings_and_chinese():
    assert paragraphs_of("CHAPTER I\n" + wrapped(72)) == ["CHAPTER I", *WHOLE]
    (paragraph,) = paragraphs_of("　　他说：“你好。走\n吧！”我们走了。真\n的吗？是！")
    assert sentences_of(paragraph) == ["他说：“你好。走吧！”", "我们走了。", "真的吗？", "是！"]
    assert sentences_of("好。" * 9000) == ["好。"] * 9000


@given(st.lists(st.sampled_from(["\n", " \r\n", "A b c d\n", "e f.\r\n", "G.\n"])), st.data())
def test_batches_do_not_cut_paragraphs(lines, data):
    cut = data.draw(st.integers(0, len(lines)))
    parts = ["".join(part) for part in (lines[:cut], lines[cut:]) if part]
    batches = list(as_paragraphs(Batch("", originals=part) for part in parts))
    text = "".join(lines)
    assert [p for batch in batches for p in batch.texts()] == paragraphs_of(text)
    if text.strip():
        assert "".join(p for batch in batches for p in batch.originals) == text


def test_a_paragraph_is_a_record_and_is_written_untouched(tmp_path):
    (path := tmp_path / "novel.txt").write_bytes(wrapped(40, "\r\n").encode())
    model = tg.train(path, **PROSE)
    model.write_scores(path, rows := io.BytesIO(), json=True)
    assert [json.loads(row)["text"] for row in rows.getvalue().splitlines()] == WHOLE
    assert "".join(model.filter(path, max_loss=99)).split() == " ".join(WHOLE).split()


def test_split_none_makes_a_record_one_sequence():
    model = tg.train(["a b\nc", "b\r\n\r\nc"], unit="word", split="none", order=2)
    lines = tg.train(["a b c", "b c"], unit="word", order=2)
    assert model.score("a\nc") == lines.score("a c") != lines.score("a\nc")
    assert next(model.score_batches(["a\nc"]))["text"] == ["a\nc"]


@pytest.mark.parametrize("split", ["sentences", "none"])
def test_tuning_keeps_wrapped_lines_together(split):
    records = [f"The fox number {n}\nran away." for n in range(80)]
    options = {"unit": "word", "split": split, "order": 2}
    flat = [record.replace("\n", " ") for record in records]
    assert tg.split(records, unit="word", split=split) == tg.split(flat, unit="word")
    one, other = (tg.tune(text, valid=text[:9], **options).model for text in (records, flat))
    assert one.score(flat[0]) == other.score(flat[0])


@given(st.text("ab1 .,:'’-_\"(%好の。\u0331", max_size=30))
def test_punctuation_agrees_with_a_regular_expression(text):
    text = re.sub("(?<![a好])\u0331", "", text)  # An accent that NFC leaves apart.
    word = "[ab1](?:[ab1\u0331]|(?<=1)[,:](?=1)|['’._-](?=[ab1]))*"
    assert replace(MARKS, is_legacy=True).tokens(text) == re.findall(rf"{word}|\S\u0331*", text)
    if not re.search("(?<![^ ]):", text):  # That could begin a face.
        assert MARKS.tokens(text) == re.findall(rf"{word}|\S\u0331*", text.replace("’", "'"))


@pytest.mark.parametrize(
    "text",
    ["\"Don't,\" she said (twice); \"it's 3.5%, or $1,000!\"", "‘Well—I’m “here”...’ he said.",
     "He says 'no' to the dogs' owner", "wait--a well-known and/or _odd_ one - yes",
     "他说：“你好，Tom。”《红楼梦》", "„Nein“, sagte er. ¿Qué?"],
)  # fmt: skip
def test_spacing_comes_back(text):
    legacy = replace(MARKS, is_legacy=True)
    assert legacy.join(legacy.tokens(text)) == text
    model = tg.train([text], unit="word", punctuation=True)
    assert model.detokenize(model.tokenize(text)) == text


def test_samples_have_natural_spacing():
    line = '"Yes, sir," said he (twice).'
    model = tg.train([line], unit="word", punctuation=True, order=4, smoothing="additive", alpha=0)
    for prefix in "", '"', '"Yes', '"Yes, ', '"Yes, sir,', '"Yes, sir," said he (':
        assert model.sample(1, prefix=prefix).texts == [line]
    assert model.score(line) == model.score('" Yes , sir , " said he ( twice ) .') == 0


def test_options_are_checked():
    with pytest.raises(tg.UsageError, match="word"):
        tg.train(["a"], punctuation=True)
    with pytest.raises(tg.UsageError, match="lines, sentences or none"):
        tg.train(["a"], split="words")
    with pytest.raises(tg.DataError, match="more than one token"):
        tg.train(["a"], unit="word", punctuation=True, vocab=["a", "a,"])
    with pytest.raises(tg.DataError, match="split sentences"):
        tg.count(["a"]) + tg.count(["a"], split="sentences")


def test_only_a_new_preparation_needs_format_version_2(tmp_path):
    for options, version in ({}, 1), ({"split": "lines"}, 1), ({"split": "none"}, 2):
        tg.train(["a"], **options).save(tmp_path / "m.tally")
        assert container.read(tmp_path / "m.tally")[0]["version"] == version
    stored = tg.load(Path(__file__).parent / "stored/v2.tally")
    # That file keeps “ and ” apart, so two other marks stand in for them.
    fresh = tg.train([text.replace("“", "«").replace("”", "»") for text in WHOLE], **PROSE)
    assert stored.info() == fresh.info()
    assert stored.score(WHOLE[0]) == pytest.approx(fresh.score(WHOLE[0]))


def test_a_long_text_is_the_same_for_any_batches_and_threads(tmp_path, saved):
    text = wrapped(50) * 3200  # Three batches.
    (path := tmp_path / "novel.txt").write_text(text, "utf-8")
    one, two = (tg.train(path, threads=threads, **PROSE) for threads in (1, 2))
    assert saved(one) == saved(two) == saved(tg.train(WHOLE * 3200, **PROSE))


def test_a_share_of_the_paragraphs_is_kept(tmp_path):
    (path := tmp_path / "novel.txt").write_text(wrapped(40), "utf-8", newline="")
    tg.train(WHOLE[:1], **PROSE).write_filtered(path, kept := io.BytesIO(), keep=0.34)
    assert kept.getvalue().decode() == textwrap.fill(WHOLE[0], 40) + "\n\n"
