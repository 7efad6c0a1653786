"""Finding texts in a corpus."""

import csv
import gzip
import json
import random
import re
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram import overlapping

VERSE = "The keeper lived at the end of the island with a grey cat and a great many clocks"


def brute_force(texts, corpus, least):
    """Compare every place of every text with every place of every record."""
    rows = []
    for text in (text.split() for text in texts):
        longest, covered, examples = 0, set(), []
        for number, record in enumerate(record.split() for record in corpus):
            runs = []
            for i in range(len(text)):
                for j in range(len(record)):
                    n = 0
                    while text[i + n :][:1] == record[j + n :][:1] != []:
                        n += 1
                    if n >= min(least, len(text)):
                        runs.append(" ".join(record[j : j + n]))
                        longest = max(longest, n)
                        covered.update(range(i, i + n))
            examples += [{"file": None, "record": number, "text": run} for run in runs[:1]]
        share = len(covered) / max(len(text), 1)
        rows.append((len(text), longest, share, len(examples), examples[:3]))
    return rows


def rows_of(found):
    names = "tokens", "longest", "share", "documents", "examples"
    return list(zip(*(found[name] for name in names), strict=True))


def records(words):
    return st.lists(st.lists(st.sampled_from(words), max_size=24).map(" ".join), max_size=8)


def both_sides(words):
    return st.tuples(records(words), records(words + "z"))


@settings(max_examples=200)
@given(st.sampled_from(["a", "ab", "aaab", "abc"]).flatmap(both_sides), st.integers(1, 9))
def test_it_agrees_with_brute_force(sides, least):
    texts, corpus = sides
    found = tg.overlap(texts, corpus, min_length=least)
    assert found["text"] == texts
    assert rows_of(found) == brute_force(texts, corpus, least)
    for text, match, longest in zip(texts, found["match"], found["longest"], strict=True):
        assert len(match.split()) == longest
        assert match in text
        assert not match or any(match in record for record in corpus)


@pytest.mark.parametrize("least", [1, 3, 7])
def test_batches_files_and_threads_change_nothing(least, write, tmp_path):
    draw = random.Random(least)
    texts, corpus = (
        [" ".join(draw.choices("abc", k=draw.randrange(30))) for _ in range(n)] for n in (20, 45)
    )
    files = [write(f"{i}.txt", "\n".join([*corpus[i * 3 :][:3], ""])) for i in range(15)]
    expected = brute_force(texts, corpus, least)
    for example in (example for row in expected for example in row[-1]):
        file, record = divmod(example["record"], 3)
        example.update(file=str(files[file]), record=record)
    for options in {"threads": 1}, {"threads": 3}, {"output_dir": tmp_path / "out"}:
        assert rows_of(tg.overlap(texts, files, min_length=least, **options)) == expected


def test_records_are_numbered_across_batches(write):
    corpus = write("c.txt", f"{'filler ' * 20}\n" * 9000 + f"\n{VERSE}\n")
    assert tg.overlap([VERSE], corpus)["examples"][0][0]["record"] == 9001


def test_a_match_is_13_words_and_stays_in_one_record():
    words = VERSE.split()
    twelve, thirteen, rest = (" ".join(part) for part in (words[:12], words[:13], words[12:]))
    assert tg.overlap([VERSE], [twelve, rest])["longest"].tolist() == [0]
    assert tg.overlap([twelve + " x", rest], [VERSE])["longest"].tolist() == [0, 6]
    assert tg.overlap([VERSE], [thirteen])["share"].tolist() == [13 / 18]
    assert tg.overlap([VERSE], [f"{twelve}\n\n{rest}"])["longest"].tolist() == [18]


@pytest.mark.parametrize(
    ("text", "before", "match", "tokens"),
    [
        ("don't stop, well-known 3.5", "“So: ", "DON’T  stop\r\n— well known 3,5", 7),
        ("Straße café ΟΔΟΣ", "İİİ ﬁ ", "STRASSE cafe\u0301 οδος", 3),
        ("满纸荒唐言，一把辛酸泪", "诗云：", "满纸荒唐言。\n一把 辛酸泪", 10),
        ("ジョン・スミスはPython3が好き", "私と", "ジョン スミスは python3 が好き", 11),
        ("नमस्ते दुनिया", "x =\u0338 ", "नमस्ते, दुनिया", 2),
        ("<s> the <unk> cat", "é ", "s> the <unk> _cat", 4),
    ],
)
def test_the_match_is_shown_as_the_corpus_has_it(text, before, match, tokens):
    found = tg.overlap([text], [f"{before}{match}!” More."])
    assert rows_of(found) == [(tokens, tokens, 1, 1, [{"file": None, "record": 0, "text": match}])]


def test_folding_a_character_never_moves_a_match():
    characters = map(chr, range(0x20000))
    changed = [c for c in characters if unicodedata.normalize("NFD", c.casefold()) != c]
    forms = [
        form for c in [*changed[::7], "\u0345"] for form in (c, unicodedata.normalize("NFD", c))
    ]
    corpus = [f"{c} a{c} .{c}a 好{c} the red hen" for c in forms]
    found = tg.overlap(["the red hen"], [" ".join(corpus).replace("hen", "fox") + " The red hen."])
    assert found["examples"][0][0]["text"] == "The red hen"


def test_words_match_only_whole():
    assert not tg.overlap(["cat", "café", "", "!?"], ["cats cafe", "", "!?"])["longest"].any()


def test_text_that_repeats_itself():
    """Visiting each pair would take billions of steps."""
    found = tg.overlap(["a " * 200_000], ["a " * 150_000, "a " * 13])
    assert rows_of(found)[0][:4] == (200_000, 150_000, 1, 2)
    texts = [f"first{i} {VERSE} last{i}" for i in range(10_000)]
    found = tg.overlap(texts, [*texts[::2], *[VERSE] * 10_000])
    assert found["longest"].tolist() == [20, 18] * 5000
    assert set(found["documents"]) == {15_000}


@pytest.mark.parametrize("kind", ["byte_level", "word_piece", "unigram"])
def test_a_tokenizer_decides_the_tokens(kind, tmp_path):
    pytest.importorskip("tokenizers")
    import test_subwords as subwords

    path = subwords.write(tmp_path / "tokenizer.json", getattr(subwords, kind)())
    text = "the red fox hunts the old hens"
    size = len(subwords.pieces(path, text))
    corpus = ["", "the red fox\nhunts the old hens at home", text.upper()]
    found = tg.overlap(["", text], corpus, tokenizer=path, min_length=50)
    assert rows_of(found)[1] == (size, size, 1, 1, [{"file": None, "record": 1, "text": text}])


@pytest.fixture
def shards(write):
    """Two files of JSON Lines, and texts of which one is only two words."""
    rows = [f'{{"body":  "{body}", "n": 1.50}}\r\n' for body in ("of the", f"So: {VERSE}.", "no")]
    write("a.jsonl", "".join(rows))
    write("b.jsonl.gz", gzip.compress("".join(rows[::-1] * 2).encode()))
    write("texts.txt", f"nothing like it\n{VERSE}\nOf the\n")
    return rows, ("overlap", "texts.txt", "a.jsonl", "b.jsonl.gz", "--field", "body", "--json")


def test_the_corpus_is_written_without_the_matches(cli, shards, tmp_path):
    rows, command = shards
    done = cli(*command, "--output-dir", "out")
    kept = (rows[0] + rows[2]).encode()
    assert (tmp_path / "out/a.jsonl").read_bytes() == kept
    assert gzip.decompress((tmp_path / "out/b.jsonl.gz").read_bytes()).count(b"of the") == 2
    assert [json.loads(row)["documents"] for row in done.out.splitlines()] == [0, 3, 6]
    assert "found 2 of 3 texts (66.7%); removed 3 of 9 records (33.3%); 1 " in done.err
    assert "only a word or two" in done.err
    assert cli(*command).out == done.out
    assert "removed 6 of 9" in cli(*command, "--output-dir", "all", "--min-length", 2).err


def test_two_chinese_words_remove_nothing(cli, write, tmp_path):
    write("texts.txt", "我们知道\n满纸荒唐言\nI don't\n")
    write("c.txt", "我们知道了\n满纸荒唐言，\nI don't know\n")
    cli("overlap", "texts.txt", "c.txt", "--output-dir", "out")
    assert (tmp_path / "out/c.txt").read_text("utf-8") == "我们知道了\nI don't know\n"


def test_a_resumed_run_gives_the_whole_report(cli, shards, write, tmp_path):
    command = *shards[1], "--output-dir", "out", "--resume"
    first, kept = cli(*command), tmp_path / "out/b.jsonl.gz"
    date = kept.stat().st_mtime_ns
    (tmp_path / "out/a.jsonl").unlink()
    again = cli(*command)
    assert (again.out, kept.stat().st_mtime_ns) == (first.out, date)
    assert "1 of 2 outputs" in again.err
    assert "removed 3 of 9" in again.err
    assert "another set of texts or options" in cli(*command, "--min-length", 5, status=1).err
    write("texts.txt", "other texts")
    assert "another set of texts or options" in cli(*command, status=1).err


def test_a_cluster_gives_the_same(cli, shards, tmp_path):
    from test_cluster import cluster_of

    alone = cli(*shards[1], "--output-dir", "alone").out
    with cluster_of(1) as client:
        command = *shards[1], "--scheduler", client.scheduler.address
        assert cli(*command).out == cli(*command, "--output-dir", "out").out == alone
    assert (tmp_path / "out/a.jsonl").read_bytes() == (tmp_path / "alone/a.jsonl").read_bytes()


def test_each_side_has_its_field_and_the_report_its_format(cli, shards, write, tmp_path):
    write("q.csv", f"id,question\n7,={VERSE}\n")
    fields = "--field", "question", "--corpus-field", "body"
    cli("overlap", "q.csv", "a.jsonl", *fields, "-o", "report.csv")
    (row,) = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    assert (row["text"], row["longest"], row["match"]) == (f"'={VERSE}", "18", VERSE)
    assert json.loads(row["examples"]) == [{"file": "a.jsonl", "record": 1, "text": VERSE}]


def test_parquet_keeps_its_other_columns(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table({"id": [1, 2], "text": [VERSE, "no"]}), tmp_path / "c.parquet")
    tg.overlap([VERSE], tmp_path / "c.parquet", output_dir=tmp_path / "out")
    assert pq.read_table(tmp_path / "out/c.parquet").to_pylist() == [{"id": 2, "text": "no"}]


def test_a_terminal_gets_the_longest_first_and_marked(cli, write, monkeypatch):
    write("texts.txt", f"grey cat\nnone\nLook, {VERSE.upper()} \x1b[2J\n")
    write("c.txt", VERSE)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = cli("overlap", "texts.txt", "c.txt").out
    assert re.findall(r"\x1b\[7m(.*?)\x1b\[0m", shown) == [VERSE.upper(), "grey cat"]
    assert "\x1b[2J" not in shown


def test_refusals(cli, shards, monkeypatch):
    command = shards[1]
    assert "--min-length must be" in cli(*command, "--min-length", 0, status=2).err
    assert "goes with --output-dir" in cli(*command, "--resume", status=2).err
    assert "also an input" in cli(*command, "-o", "texts.txt", status=2).err
    assert "also an input" in cli(*command, "--output-dir", ".", status=2).err
    monkeypatch.setattr(overlapping, "MAX_TOKENS", 22)
    assert "over 22 tokens" in cli(*command, status=1).err


def test_the_report_may_not_replace_an_output(cli, shards, tmp_path):
    command, out = (*shards[1], "--output-dir", "out"), tmp_path / "out"
    for name in "out/a.jsonl", out / "a.jsonl", "out/A.jsonl":
        out.mkdir(exist_ok=True)
        assert "also an output of --output-dir" in cli(*command, "-o", name, status=2).err
        assert not any(out.iterdir())
    cli(*command, "-o", "out/report.jsonl")
    assert len((out / "report.jsonl").read_text().splitlines()) == 3
    kept = (out / "a.jsonl").read_bytes()
    without_a = [part for part in command if part != "a.jsonl"]
    assert "also an output" in cli(*without_a, "-o", "out/a.jsonl", status=2).err
    assert (out / "a.jsonl").read_bytes() == kept
