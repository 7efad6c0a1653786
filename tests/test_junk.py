"""Junk never ranks first, and the table of `score` explains what `filter` keeps."""

import json
import math
import random
import re

import numpy as np
import pytest
from conftest import ROOT, peer
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

STORY = (ROOT / "examples" / "story.txt").read_text("utf-8")
SENTENCES = sorted(set(re.findall(r"[A-Z][^.]*\.", " ".join(STORY.split()))))
TRUSTED = SENTENCES[::2] + ["Yes.", "The end.", "click here"] * 20
DOCUMENTS = [" ".join(random.Random(n).sample(SENTENCES[1::2], 8)) for n in range(30)]
SPAM = ["click here " * 200, (SENTENCES[0] + "\n") * 100, "Yes. " * 12]
CRAWL = ["Yes.", "The end.", "", *SPAM, *DOCUMENTS, "zxq vvk wpt " + DOCUMENTS[0], "床前明月光"]
WORDS = tg.train(TRUSTED, unit="word", order=3)
CHARACTERS = tg.train(TRUSTED)


def repeated(texts, model=CHARACTERS):
    return model.score_table(texts)["repeated"].tolist()


def plain_repeated(text):
    words = re.findall(r"[a-zé]+[ ,\n]*|中[ ,\n]*|^[ ,\n]+", text)
    size = min(max(len(words) // 8, 4), 8)
    runs = [tuple(words[i : i + size]) for i in range(len(words) - size + 1)]
    return (len(runs) - len(set(runs))) / max(len(words), 1)


@pytest.fixture
def crawl(cli, write):
    WORDS.save("m.tally")
    tg.train(SENTENCES[1::4], unit="word").save("general.tally")
    write("good.txt", "\n".join(DOCUMENTS + SENTENCES[1::2]))
    rows = (json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(CRAWL))
    return write("crawl.jsonl", "".join(rows))


def test_repeated_by_hand():
    # The first run of `a b c d`, and those that straddle the first two copies, are new.
    assert repeated(["a b c d " * 4, "一二三四" * 4, "a b c d e", "", " " * 99]) == [
        *[9 / 16] * 2,
        *[0] * 3,
    ]


PHRASES = st.lists(st.sampled_from(["a ", "été ", "a, ", "中", "b\n", " ", "b"]), max_size=9)


@given(st.lists(st.tuples(PHRASES, st.integers(1, 30), PHRASES), max_size=4))
def test_repeated_matches_a_set_of_runs(parts):
    texts = ["".join([*phrase, "x "] * times + tail) for phrase, times, tail in parts]
    assert repeated(texts) == repeated(texts, WORDS) == list(map(plain_repeated, texts))


@pytest.mark.parametrize(
    "text",
    ["点击这里" * 50, "купить сейчас " * 20, "ha" * 50, "!" * 99, "😀" * 30, "Hi " + "-=" * 900],
)
def test_repetition_needs_no_spaces_or_letters(text):
    assert repeated([text], WORDS)[0] > 0.7


def test_layout_and_a_refrain_are_not_junk():
    rule, draw = "+" + "-" * 70 + "+\n", random.Random(0)
    texts = [
        "".join(f"{rule}| {n:<30} | {n * n:<35} |\n" for n in range(30)),
        "".join(f"{'─' * 40}\n│ {n} │ yes │\n" for n in range(30)),
        "".join(f"{line}\nSing hey, sing ho, the wind and the rain.\n" for line in SENTENCES[:9]),
        DOCUMENTS[0] + " " * 5000 + "=" * 300 + DOCUMENTS[1][:20] + "\n" * 900 + SENTENCES[0] * 2,
        "anna" + " " * 60,
        "".join(draw.choices("ACGT", k=50_000)),
    ]
    assert max(repeated(texts)) <= 0.5


@pytest.mark.parametrize(
    "rule",
    [
        {"keep": 0.99},
        {"max_loss": 99},
        {"max_loss_spelled": 999},
        {"max_perplexity": 1e30},
        {"min_loss": 0},
        {"max_loss": 999, "against": CHARACTERS},
        {"calibrate": DOCUMENTS, "false_alarms": 0.1},
    ],
)
def test_spam_is_rejected_under_every_cut_off(rule, tmp_path):
    summary = WORDS.write_filtered(CRAWL, tmp_path / "kept.txt", **rule)
    assert (summary.read, summary.blank, summary.repeated) == (len(CRAWL), 1, len(SPAM))
    assert set(SPAM) <= set(WORDS.filter(CRAWL, invert=True, **rule))
    assert set(SPAM) <= set(WORDS.filter(CRAWL, max_repeated=1, **rule))
    again = WORDS.filter(CRAWL, against=rule.get("against"), **summary.cutoff._asdict())
    assert list(again) == list(WORDS.filter(CRAWL, **rule))


@pytest.mark.parametrize("unit", ["word", "char", "subword"])
def test_real_documents_rank_first(unit, tmp_path):
    options = {"unit": unit}
    if unit == "subword":
        peer("sentencepiece").SentencePieceTrainer.train(
            sentence_iterator=iter(TRUSTED), model_prefix=tmp_path / "pieces", vocab_size=100
        )
        options = {"tokenizer": tmp_path / "pieces.model"}
    model = tg.train(TRUSTED, **options)
    assert {"Yes.", SPAM[1]} <= set(model.filter(CRAWL, keep=0.3, max_repeated=1, allowance=0))
    kept = list(model.filter(CRAWL, keep=0.5))
    assert len(kept) == 17
    assert set(kept) <= set(DOCUMENTS)


@pytest.mark.parametrize("name", ["names-test.txt", "chinese-names.txt"])
def test_a_list_is_ranked_by_its_spelled_loss_alone(name, data):
    names = (data / name).read_text("utf-8").split()[:3000]
    model, texts = tg.train(names[::2]), [*names[1::2], DOCUMENTS[0]]
    order = np.argsort(model.score_table(texts)["loss_spelled"], kind="stable")
    assert list(model.filter(texts, keep=0.3)) == [texts[i] for i in sorted(order[:450])]


@pytest.mark.parametrize("against", [[], ["--against", "general.tally"]])
@pytest.mark.parametrize(
    "rule",
    [
        "--keep 0.3",
        "--keep 0.3,0.6",
        "--max-loss 4",
        "--max-loss-spelled 4 --max-repeated 0.9",
        "--max-perplexity 40 --min-loss 0.5",
        "--calibrate good.txt --false-alarms 0.3",
    ],
)
def test_the_printed_cut_off_selects_the_same_rows_in_polars(rule, against, crawl, cli):
    polars = peer("polars")
    cli("score", "m.tally", crawl, *against, "-o", "scores.csv")
    result = cli("filter", "m.tally", crawl, *rule.split(), *against)
    cutoff = re.search(r"the cut-off was (.*)", result.err)[1]
    rows = polars.read_csv("scores.csv").with_row_index().filter(polars.sql_expr(cutoff))
    assert rows["index"].to_list() == [json.loads(row)["id"] for row in result.out.splitlines()]
    assert 0 < len(rows) < len(CRAWL)
    if "--max" not in rule:
        flags = re.search(r"give (.*)", result.err)[1].split()
        assert cli("filter", "m.tally", crawl, *flags, *against).out == result.out


def test_each_limit_is_on_the_column_of_its_name():
    texts = ["The end.", "zxqvk zxqvj", SENTENCES[1]]
    table = WORDS.score_table(texts)
    assert table["perplexity"] == pytest.approx([math.exp(loss) for loss in table["loss"]])
    for name in "loss", "loss_spelled", "perplexity":
        for limit in table[name]:
            kept = [text for text, value in zip(texts, table[name], strict=True) if value <= limit]
            assert list(WORDS.filter(texts, **{f"max_{name}": limit})) == kept


@pytest.mark.parametrize("output", [[], ["--output-dir", "out", "--resume"]])
@pytest.mark.parametrize("rule", [["--keep", 0.5], ["--max-loss", 3]])
def test_the_summary_gives_each_reason_and_no_warning(rule, output, crawl, cli, write):
    write("foreign.jsonl", "".join(f'{{"text": "x{n} y{n} z{n}"}}\n' for n in range(500)))
    for _ in range(2):
        told = cli("filter", "m.tally", crawl, "foreign.jsonl", *rule, *output).err
        reasons = r"rejected (\d+), of which 1 had no tokens, 3 repeated themselves, (\d+) missed"
        total, missed = map(int, re.search(reasons, told).groups())
        assert total == missed + 4
        assert "unknown" not in told
    assert "unknown to the model" in cli("score", "m.tally", "foreign.jsonl").err


def test_scores_against_another_model_are_another_job(crawl, cli):
    command = "score", "m.tally", crawl, "--output-dir", "out", "--resume"
    cli(*command)
    assert "another --against" in cli(*command, "--against", "general.tally", status=1).err
    assert "leave out --explain" in cli(*command, "--against", "m.tally", "--explain", status=2).err
