"""Counts as text, out and in."""

import csv
import gzip
import json
import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

# As `ngram-count -order 2 -write` lays out the lines `a cat` and `a`.
SRILM = "<s>\t2\n<s> a\t2\na\t2\na cat\t1\na </s>\t1\ncat\t1\ncat </s>\t1\n</s>\t2\n"


def test_the_rows_are_tokens_a_tab_and_a_count(cli, write, tmp_path):
    cli("count", write("a.txt", "a cat\na\n"), "--unit", "word", "--order", 2, "-o", "w.tsv.gz")
    rows = gzip.decompress((tmp_path / "w.tsv.gz").read_bytes()).decode().splitlines()
    assert sorted(rows) == sorted(SRILM.splitlines())


def test_no_row_begins_as_a_formula_or_a_quoted_cell(tmp_path):
    tg.count(['=1+1 +a -b @c "d e='], unit="word", order=1).save(tmp_path / "c.tsv")
    cells = {row.partition("\t")[0] for row in (tmp_path / "c.tsv").read_text().splitlines()}
    assert cells == {"<s>", "</s>", " =1+1", " +a", " -b", " @c", ' "d', "e="}


@given(
    lines=st.lists(
        st.lists(
            st.sampled_from(["a", "é", " ", "\t", "<s>", "<unk>", "=", "12", "<U+0020>"]),
            max_size=6,
        ),
        max_size=12,
    ),
    unit=st.sampled_from(["char", "word"]),
    order=st.integers(1, 4),
)
def test_a_file_that_we_wrote_trains_the_same_model(lines, unit, order, tmp_path):
    texts = ["xy", *map("".join, lines)] * 12
    counts, path = tg.count(texts, unit=unit, order=order), tmp_path / "c.tsv"
    counts.save(path)
    assert dict(tg.count(path).items()) == dict(counts.items())
    ours, again = tg.train(counts), tg.train(path, format="counts")
    np.testing.assert_array_equal(again.score_many(texts), ours.score_many(texts))


@pytest.mark.parametrize(
    "variant",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace("\t", "  ").rstrip(),
        lambda text: "".join(random.Random(0).sample(text.splitlines(True), 8)) + "dog\t0\n",
    ],
)
def test_rows_may_come_in_any_order_and_layout(variant, write):
    counts = tg.count(write("c", variant(SRILM)), format="counts")
    assert dict(counts.items()) == dict(tg.count(["a cat", "a"], unit="word", order=2).items())


@pytest.mark.parametrize(
    ("encoding", "is_sorted", "style"),
    [
        ("utf-8", False, {}),
        ("utf-8-sig", False, {"quoting": csv.QUOTE_ALL}),
        ("utf-8", True, {"lineterminator": "\r"}),
        ("utf-16", True, {}),
    ],
)
def test_a_file_that_a_spreadsheet_saved_again(encoding, is_sorted, style, tmp_path):
    counts = tg.count(['she said " no " , "yes" = 1,000', "no café"], unit="word", order=3)
    counts.save(tmp_path / "c.tsv")
    rows = [[*row.split("\t"), ""] for row in (tmp_path / "c.tsv").read_text("utf-8").splitlines()]
    with open(tmp_path / "c.txt", "w", encoding=encoding, newline="") as file:
        csv.writer(file, "excel-tab", **style).writerows(sorted(rows) if is_sorted else rows)
    again = tg.count(tmp_path / "c.txt", encoding=encoding.removesuffix("-sig"))
    assert dict(again.items()) == dict(counts.items())


def test_quotation_marks_in_srilms_tokens_are_kept(write):
    assert tg.count(write("c.txt", SRILM.replace("cat", '"cat"')))["a", '"cat"'] == 1


def test_counts_with_commas_for_tabs_are_not_taken_for_text(write):
    with pytest.raises(tg.DataError, match=r"line 1: .*a tab"):
        tg.count(write("c.txt", SRILM.replace("\t", ",")))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's data")
@pytest.mark.parametrize("names", [["c.tsv"], ["c.counts"] * 3], ids=["text", "stored"])
def test_large_files_are_read_within_a_limit_on_memory(names, zipf, tmp_path):
    counts = tg.count(zipf, unit="word", order=9)  # Its rows alone take 100 MB.
    counts.save(tmp_path / names[0])
    script = """
import pathlib, resource, sys, tallygram as tg
tg.count(["a b"], unit="word").save("small.tsv")
tg.count("small.tsv") + tg.count("small.tsv")
used = int(open("/proc/self/status").read().partition("VmData:")[2].split()[0]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + (120 << 20),) * 2)
print(tg.count([*map(pathlib.Path, sys.argv[1:])], memory="20M", threads=1).ngrams)
"""
    done = subprocess.run(
        [sys.executable, "-c", script, *names], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == f"{counts.ngrams}\n", done.stderr


def test_joined_files_and_letter_cases_are_added_up(write):
    counts = tg.count(write("c.txt", SRILM + SRILM.replace("cat", "Cat")), lowercase=True)
    assert (counts["a cat"], counts.sequences) == (2, 4)


def test_counts_as_text_merge_with_other_counts_and_can_be_tuned(cli, write):
    write("valid", "a cat a\n")
    tg.count(["a dog"], unit="word", order=2).save("b.counts")
    options = "--format", "counts", "--valid", "valid", "-o", "m.tally"
    cli("train", write("c.tsv", SRILM), "b.counts", *options)
    assert tg.load("m.tally").vocabulary[1:-1] == ("a", "cat", "dog")
    assert (
        "counts, not text" in cli("score", "m.tally", "c.tsv", "--format", "counts", status=2).err
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SRILM.replace("a cat\t1\n", ""), "counts 'a' 2 times.*add up to 1.*minimum count"),
        (SRILM.replace("cat\t1\ncat", "cat"), "counts 'cat' 0 times"),
        ("<s> a\t2\na </s>\t2\n", "2-grams but no 1-grams"),
        (SRILM + "a a a\t1\n", "no row for 'a a'"),
        (SRILM + "</s> <s>\t1\n", "boundary inside"),
        ("the\t10\nof\t7\n", "no row for </s>.*weight_field"),
        (SRILM + "a\t1.5\n", r"line 9: .*whole number, not 'a\\t1.5'"),
        (SRILM + "\n7\n", "line 10"),
        ("\n", "holds no counts"),
    ],
)
def test_a_file_with_gaps_is_refused_with_the_cause(text, cause, write):
    with pytest.raises(tg.DataError, match=rf"c\.tsv.*{cause}"):
        tg.train(write("c.tsv", text), format="counts")


def test_counts_replace_only_counts(cli, write):
    corpus, table = write("a.txt", "ab\n"), write("t.tsv", "name\tage\n")
    assert "not replaced" in cli("count", corpus, "-o", table, status=2).err
    for _ in range(2):
        cli("count", corpus, "-o", "c.tsv")


@pytest.mark.parametrize("name", ["c.counts", "c.tsv"])
def test_info_describes_counts(name, cli):
    tg.count(["a cat", "a"], unit="word", order=2).save(name)
    facts = json.loads(cli("info", name, "--top", 1, "--json").out)
    assert (facts["order"], facts["unit"], facts["sequences"]) == (2, "word", 2)
    assert facts["top"] == [
        [{"tokens": ["</s>"], "count": 2}],
        [{"tokens": ["<s>", "a"], "count": 2}],
    ]
    assert "2  <s> a\n" in cli("info", name).out
