"""`generate`: what it makes of each kind of corpus, judged by plain versions of its promises."""

import json
import pickle
import random
import re
import shlex
import textwrap
from itertools import pairwise

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.generating.checks import Copies, is_balanced
from tallygram.generating.reading import Omissions, one_a_line

STORY = ROOT / "examples" / "story.txt"
CHAT = [
    f"{start} {middle} {end}"
    for start, middle, end in zip(
        ["i think", "maybe", "lol ok so", "did you know", "sorry but", "wait"] * 2,
        ["the build is down", "the cake is in", "we are all in", "my keys are in"] * 3,
        ["the kitchen again", "the office today :)", "the car"] * 4,
        strict=True,
    )
]


def longest_copy(tokens, source):
    """Return the longest run of `tokens` in `source`, a string with a space around each token."""
    longest = 0
    for start in range(len(tokens)):
        while start + longest < len(tokens):
            if f" {' '.join(tokens[start : start + longest + 1])} " not in source:
                break
            longest += 1
    return longest


def assert_like_the_list(texts, entries):
    pairs, whole = {pair for entry in entries for pair in pairwise(entry)}, "\n".join(entries)
    assert len(set(texts)) == len(texts) == 20
    for text in texts:
        assert pairs.issuperset(pairwise(text))
        assert text.lower() not in whole.lower()
        assert min(map(len, entries)) <= len(text) <= max(map(len, entries))


@pytest.mark.parametrize(("size", "order"), [(30, 2), (150, 3), (1000, 4)])
def test_lists(names, size, order):
    entries = random.Random(0).sample(names.read_text().split(), size)
    made = tg.generate(entries, 20, seed=1)
    assert_like_the_list(made.texts, entries)
    assert (made.options["unit"], made.options["order"]) == ("char", order)


def test_json_with_several_lists_is_read_whole(write, names, cli):
    entries = names.read_text().split()[::20]
    value = {"about": "Names.", "sources": {"a": "b"}, "x": entries[:99], "y": entries[99:]}
    path = write("names.json", json.dumps(value, indent=1))
    assert tg.generate(path, seed=1) == tg.generate(entries, seed=1)
    assert f"read {len(entries)} list" in cli("generate", path).err


@pytest.mark.parametrize(
    "typed",
    [
        ", ".join,
        "、".join,
        " ".join,
        str,
        lambda entries: json.dumps(entries, indent=1),
        lambda entries: "\n".join(f"{entry}\t{i}" for i, entry in enumerate(entries)),
        lambda entries: textwrap.fill("; ".join(entries)) + ".",
        lambda entries: "My names\n\n" + "\n".join(f"{i}. {e}" for i, e in enumerate(entries, 1)),
        lambda entries: "# Names\n" + "\n".join(f"- {entry}" for entry in entries),
    ],
)
def test_a_list_is_the_same_however_it_is_typed(write, names, typed):
    entries = names.read_text().split()[::50]
    assert tg.generate(write("a.txt", typed(entries)), seed=1) == tg.generate(entries, seed=1)


def test_wrapping_does_not_cut_an_entry():
    entries = [f"Old {letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    lines = textwrap.wrap(", ".join(entries), 45)
    made = tg.generate(lines, 26, seed=1, order=5, novel=False)
    assert sorted(made.texts) == entries


@pytest.mark.parametrize(
    "lines",
    [
        ["Smith, John", "Jones, Ann"],
        [f"name{i},elf,mage,north,good" for i in range(20)],
        ["He came, he saw, he sat down, he ate. Then he slept, snored, woke, and left."],
        [
            "春眠不觉晓，处处闻啼鸟。夜来风雨声，花落知多少。白日依山尽，黄河入海流，更上一层楼，千里目。"
        ],
    ],
)
def test_commas_alone_do_not_make_a_list(lines):
    assert one_a_line(lines, lines, Omissions()) == lines


def test_titles_are_recombined_by_the_word():
    titles = ["Sword of the Old King", "Ring of the Red Moon", "Bow of the Old Moon"]
    made = tg.generate(titles, 6, seed=1)
    ends = "Old King", "Red Moon", "Old Moon"
    every = {f"{thing} of the {end}" for thing in ("Sword", "Ring", "Bow") for end in ends}
    assert set(made.texts) == every - set(titles)


def test_a_surname_that_one_entry_has_takes_other_given_names():
    made = tg.generate(["王语嫣", "李逍遥", "林月如"], 2, seed=1, prefix="王")
    assert sorted(made.texts) == ["王月如", "王逍遥"]


def test_short_wrapped_paragraphs_are_prose_and_verse_is_not():
    sentences = re.findall(r'(?<=\. )[A-Z][^."]{60,}\.', " ".join(STORY.read_text("utf-8").split()))
    sayings = [textwrap.fill(text, 70) + "\n\t-- The Keeper" for text in sentences]
    made = tg.generate(["\n%\n".join(sayings)], 3, seed=1)
    assert made.options["split"] == "sentences"
    assert not re.search("%|--", "".join(made.texts))
    verse = [line[0].upper() + line[1:] for line in textwrap.wrap(STORY.read_text("utf-8"), 45)]
    assert tg.generate(verse, seed=1).options["split"] == "lines"


def test_real_lists(data):
    towns = json.loads((data / "lists/english_towns_cities.json").read_text("utf-8"))
    made = tg.generate(data / "lists/english_towns_cities.json", 20, seed=1)
    assert_like_the_list(made.texts, towns["towns"] + towns["cities"])
    chinese = (data / "chinese-names.txt").read_text("utf-8").split()[::200]
    made = tg.generate(chinese, 100, seed=1).texts
    assert {2, 3} <= set(map(len, made))
    assert not set(made) & set(chinese)
    for at in 0, -1:
        assert {name[at] for name in made} <= {name[at] for name in chinese}


@pytest.mark.parametrize("n", [100, 200])
def test_an_english_novel(data, n):
    path = data / "prose/alice.txt"
    source = f" {' '.join(path.read_text('utf-8').split())} "
    for text in tg.generate(path, n, seed=1, max_chars=120).texts:
        assert re.search(r"[.!?][’”)]*$", text)
        assert text.count("‘") == len(re.findall(r"’(?!\w)", text))
        assert (text.count("“"), text.count("(")) == (text.count("”"), text.count(")"))
        assert longest_copy(text.split(), source) <= min(15, 0.5 * len(text.split()))
        assert len(text) <= 120
        assert not re.search("Gutenberg|CHAPTER|electronic|donation", text)


def test_a_chinese_novel(data):
    path = data / "prose/hongloumeng.txt"
    source = path.read_text("utf-8")
    for text in tg.generate(path, 50, seed=1).texts:
        assert re.search("[。！？…][”’]*$", text)
        assert text.count("“") == text.count("”")
        assert not any(text[at : at + 21] in source for at in range(len(text) - 20))


def test_a_licence_headings_and_line_ends_change_nothing(write):
    story = STORY.read_text("utf-8")
    bare = re.sub(r"(?m)^(Chapter \d|THE LIGHT).*", "", story)
    licence = "The keeper of this file may copy it for the whole village.\n" * 30
    marks = [f"*** {end} OF THE PROJECT GUTENBERG EBOOK X ***\n" for end in ("START", "END")]
    book = "\ufeff" + (licence + marks[0] + story + marks[1] + licence).replace("\n", "\r\n")
    expected = tg.generate([bare], 30, seed=1)
    assert expected.options["split"] == "sentences"
    for corpus in write("book.txt", book), story.splitlines(), story.splitlines(True), STORY:
        assert tg.generate(corpus, 30, seed=1) == expected


@pytest.mark.parametrize("stamp", ["[12:03] ", "2024-01-31 12:03:59 ", "1/31/24, 9:03 PM - "])
def test_a_chat_log_loses_its_time_stamps_and_notices(stamp):
    lines = [f"{'ann' if i % 2 else 'bo'}: {text}" for i, text in enumerate(CHAT)]
    expected = tg.generate(lines, 5, seed=1)
    assert (expected.options["unit"], expected.options["split"]) == ("word", "lines")
    log = [stamp + line for line in [*lines, "bo has joined the office today"]]
    assert tg.generate(log, 5, seed=1) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        ["names.txt"],
        ["names.txt", "--max-length", 4],
        ["names.txt", "--min-length", 10, "--prefix", "ma"],
        ["names.txt", "--pattern", ".*a"],
        ["chat.txt"],
        [STORY, "-n", 300],
        [STORY, "--suffix", "sea", "-n", 3],
        [STORY, "--max-chars", 40, "--unit", "char"],
    ],
    ids=str,
)
def test_the_note_gives_options_that_repeat_the_samples(cli, write, names, arguments):
    write("names.txt", "\n".join(names.read_text().split()[::30]))
    write("chat.txt", "\n".join(CHAT))
    first = cli("generate", *arguments, "--seed", 5)
    (note,) = first.err.splitlines()
    assert cli("generate", *arguments, *shlex.split(note.partition("chose ")[2])) == first


def test_a_draw_with_no_seed_can_be_repeated(names):
    for seed in None, np.random.default_rng(0):
        made = tg.generate(names, seed=seed)
        assert tg.generate(names, **made.options) == made != tg.generate(names, seed=seed)


def test_rules(names):
    assert all(t.startswith("Zqel") for t in tg.generate(names, seed=1, prefix="Zqel").texts)
    assert all(t.startswith("Ω") for t in tg.generate(names, seed=1, prefix="Ω").texts)
    assert {len(text) for text in tg.generate(names, seed=1, pattern=".{12}").texts} == {12}
    texts = tg.generate(STORY, 5, seed=1, prefix="Zorba", suffix="sea", exclude="goat").texts
    assert all(re.fullmatch(r"Zorba\b.* sea\.", text) and "goat" not in text for text in texts)
    source = f" {' '.join(STORY.read_text('utf-8').split())} "
    texts = tg.generate(STORY, seed=1, max_overlap=5).texts
    assert max(longest_copy(text.split(), source) for text in texts) <= 5


def test_an_unknown_word_takes_the_place_of_a_whole_name():
    entries = ["Mrs Croft sat down.", "Anne sat up."]
    options = {"unit": "word", "order": 3, "min_length": 1, "novel": False}
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        tg.generate(entries, 2, seed=1, prefix="Zorba", **options)
    assert raised.value.samples.texts == ["Zorba sat up."]


def test_a_refrain_does_not_loop():
    verses = ["We row and row and row and row home.", "They sing and row and row away."]
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        tg.generate(verses, 50, seed=1, novel=False, min_length=1, max_length=20)
    assert max(text.count("row") for text in raised.value.samples.texts) == 2


def test_corpora_combine_and_weights_count(write):
    first, second = write("a.txt", "abc\n"), write("b.txt", "xby\n")
    assert sorted(tg.generate([first, second], 2, seed=1).texts) == ["aby", "xbc"]
    table = write("t.csv", "name,n\nabc,99\nxby,1\nzbz,0\n")
    options = {"field": "name", "weight_field": "n", "unique": False, "novel": False, "order": 3}
    made = tg.generate(table, 1000, seed=1, **options)
    assert 970 < made.texts.count("abc") == 1000 - made.texts.count("xby") < 1000
    assert made.seen.all()


def test_each_corpus_is_judged_by_its_own_layout(cli, write, names):
    paragraphs = [" ".join(part.split()) for part in STORY.read_text("utf-8").split("\n\n")]
    assert "--split sentences" in cli("generate", STORY, write("a.txt", "\n".join(paragraphs))).err
    assert "differ in kind" in cli("generate", STORY, names).err


def test_the_choices_survive_pickling():
    made = tg.generate(["ab", "bc", "cd"], 1, order=2, novel=False)
    copy = pickle.loads(pickle.dumps(made))
    assert (copy, copy.options) == (made, made.options)


def test_a_hopeless_corpus_says_so(cli, write):
    result = cli("generate", write("two.txt", "abc\nxby\n"), status=1)
    assert sorted(result.out.split()) == ["aby", "xbc"]
    assert "only 2 of the 10" in result.err
    assert "none of the 10" in cli("generate", "-", stdin=b"abc\n", status=1).err
    assert "line of its own" in cli("generate", "-", stdin=b"ann, bo, cy\n", status=1).err
    assert "has no text" in cli("generate", write("empty.txt", "\n \n"), status=1).err
    assert "end with 'b', as none" in cli("generate", "two.txt", "--suffix", "b", status=1).err
    assert "lower --order" in cli("generate", "two.txt", "--order", 3, status=1).err
    cli("train", "two.txt", "-o", "m.tally")
    assert "`sample`" in cli("generate", "m.tally", status=1).err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("‘I don’t,’ said he (“twice”).", True),
        ("\"It's 'odd',\" she said :)", True),
        ("他道：“是‘爱’字。”", True),
        ("„Ja“, sagte er.", True),
        ("I don’t,’ said he.", False),
        ("‘Oh, ‘no,’ he said.’", False),
        ('No," he said, "never.', False),
        ('"No, he said, "never.', False),
        ("(“a)”", False),
        ("他道：“是‘爱字。”", False),
    ],
)
def test_balance(text, expected):
    assert is_balanced(text) == expected


WORDS = st.lists(st.sampled_from("abc"), max_size=12)


@given(WORDS, st.lists(WORDS.filter(len)))
def test_copies_agree_with_a_plain_search(source, samples):
    copies = Copies(" ".join(source), in_words=True)
    runs, lengths = copies.runs_in([" ".join(words).upper() + "!" for words in samples])
    assert runs.tolist() == [longest_copy(words, f" {' '.join(source)} ") for words in samples]
    assert lengths.tolist() == list(map(len, samples))


@pytest.mark.parametrize(("last", "may_end"), [("Kelton and Marley", False), ("Kelton and", True)])
def test_a_name_ends_with_a_small_word_only_if_an_entry_does(last, may_end):
    starts = ["Kel", "Mar", "Bex", "Ash", "Har", "Wel"]
    towns = [start + end for start in starts for end in ("ton", "ley", "land")]
    names = tg.generate([*towns, "Ashley and Harton", last], 25, seed=1, order=3, max_length=20)
    assert any(" and " in name for name in names.texts)
    assert any(name.endswith(" and") for name in names.texts) == may_end
