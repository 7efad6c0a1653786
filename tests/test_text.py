"""Reading files as people save them, and splitting text into tokens."""

import bz2
import functools
import gzip
import lzma
import sys
import tracemalloc
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

import tallygram as tg
from tallygram.records import batches, decoding
from tallygram.text.hashing import hash_lines
from tallygram.text.preparation import Preparation
from tallygram.text.spans import UNKNOWN
from tallygram.text.vocabulary import Vocabulary

SPACES = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
INLINE_SPACES = [space for space in SPACES if space not in "\r\n"]
MODEL = tg.train(["a b"], order=1, unit="word")


def words(corpus, **options):
    return tg.train(corpus, order=3, unit="word", **options)


def tokens(model, text):
    return [score.token for score in model.explain(text)[:-1]]


@pytest.mark.parametrize(
    "text",
    [
        "a b\nc",
        "a b\r\nc\r\n",
        "a b\rc\r",
        "\ufeffa b\nc\n",
        "\n\na b\n \t\n\nc\n\n",
        "  a b \t\n\u3000c\n",
        "<s> a b </s>\n<s> c </s>\n<s> </s>\n",
        "<s> <s> a b </s> </s>\n<s> <s> c </s> </s>\n<s> <s> </s> </s>\n",
    ],
)
def test_untidy_files_give_the_same_model(text, write, saved):
    assert saved(words(write("untidy.txt", text))) == saved(words(["a b", "c"]))


def test_an_open_file_is_an_iterable_of_lines(write, saved):
    with write("a.txt", "\ufeffa b\r\n\r\nc").open(encoding="utf-8", newline="") as file:
        assert saved(words(file)) == saved(words(["a b", "c"]))


@given(
    st.text(
        st.sampled_from([*INLINE_SPACES, *"ab!\x01\x7f\xa1\u200b\u2010\u3001字😀"]), max_size=60
    )
)
def test_splitting_agrees_with_python(text):
    prepared = unicodedata.normalize("NFC", text)
    assert tokens(MODEL, text) == prepared.split()
    assert tokens(tg.train(["a"], order=1), text) == list(prepared.strip())


@pytest.mark.parametrize("space", [" ", "\t", "\xa0", "\u3000"])
def test_words_and_wide_spaces_are_whole_wherever_they_fall_in_a_long_line(space):
    lines = [f"{'x' * n}{space}{'あ' * (n % 50)}{space * (n % 3)}y" for n in range(1, 200)]
    assert [tokens(MODEL, line) for line in lines] == [line.split() for line in lines]
    model = words(lines[::2])
    assert set(model.vocabulary[1:-1]) == set(" ".join(lines[::2]).split())
    assert [model.score(line) for line in lines] == model.score_many(lines).tolist()


def test_a_long_text_is_normalised_like_each_of_its_lines(saved):
    lines = [f"Cafe\u0301 {n} ΟΔΟΣ{' a' * (n % 7)}" for n in range(3000)]
    prepared = [unicodedata.normalize("NFC", line.lower()) for line in lines]
    assert saved(words(lines, lowercase=True)) == saved(words(prepared, lowercase=True))
    assert words(lines, lowercase=True).vocabulary == words(prepared).vocabulary


def test_the_empty_token_is_unknown_unless_it_was_added():
    assert Vocabulary.of(["a"]).ids(["", "a"]).tolist() == [2, 3]
    assert Vocabulary.of(["a", ""]).ids(["", "a"]).tolist() == [3, 4]


def test_every_space_separates_words_and_nothing_else_does():
    others = [chr(code) for code in range(1, 0x3100) if not chr(code).isspace()]
    text = "x".join(["", *INLINE_SPACES, *others, ""])
    assert tokens(MODEL, text) == unicodedata.normalize("NFC", text).split()


@given(st.lists(st.text("ab\0é字", min_size=1, max_size=30), max_size=40))
def test_the_vocabulary_is_in_code_point_order_and_compares_whole_tokens(listed):
    listed += ["abababababababababab" + token for token in listed]
    vocabulary = Vocabulary.of(listed[::2])
    known = sorted(set(listed[::2]))
    assert vocabulary.labels[3:] == known
    assert vocabulary.ids(listed).tolist() == [
        3 + known.index(t) if t in known else 2 for t in listed
    ]


@given(st.integers(0, 1000), st.sampled_from([5, 31, 32, 513, 3000]))
def test_tokens_are_found_as_a_dictionary_finds_them(seed, size):
    """Tokens of every length around 8 and 16 bytes, many of which differ in one byte."""

    def token():
        letters = ["a"] * generator.integers(26)
        for place in generator.integers(len(letters), size=2) if letters else ():
            letters[place] = "b\0é"[generator.integers(3)]
        return "".join(letters)

    generator = np.random.default_rng(seed)
    known, asked = ([token() for _ in range(size)] for _ in range(2))
    expected = {token: i for i, token in enumerate(sorted(set(known)), 3)}
    found = Vocabulary.of(known).ids(asked + known)
    assert found.tolist() == [expected.get(token, UNKNOWN) for token in asked + known]


def test_a_line_hashes_as_stored_files_expect():
    """The formula in plain Python. A model's file holds these hashes, so they must not change."""

    def mix(state, value):
        word = (state ^ value) * 0xD6E8FEB86659FD93 % 2**64
        word = (word ^ word >> 32) * 0xD6E8FEB86659FD93 % 2**64
        return word ^ word >> 32

    def of_token(token):
        parts = (int.from_bytes(token[at : at + 8], "little") for at in range(0, len(token), 8))
        return functools.reduce(mix, parts, len(token) << 56)

    lines = ["a", "", "exactly8 nine-long 中文的分词结果 " + "x" * 40]
    expected = [
        functools.reduce(mix, map(of_token, s.encode().split()), 0x54616C6C79) for s in lines
    ]
    spans = Preparation("word").split("\n".join([*lines, ""]))
    assert hash_lines(spans).view(np.uint64).tolist() == expected


@given(st.lists(st.sampled_from(["a", "", "中 b", "a\nb", "a\r", None]), min_size=1, max_size=30))
def test_strings_are_batched_alike_whichever_has_a_line_end(texts):
    (batch,) = batches.batches_of(iter(texts))
    assert batch.exact_texts() == [text or "" for text in texts] == batch.originals


@pytest.mark.parametrize("line", ["plain", "中文"])
def test_line_ends_of_each_kind_are_counted_in_a_long_text(line):
    assert decoding.count_lines(f"{line}\n{line}\r\n{line}\r" * 2000 + line) == 6000


def test_composed_and_decomposed_are_one_token():
    model = words(["caf\u00e9", "cafe\u0301"])
    assert model.vocabulary == (tg.END, "caf\u00e9", tg.UNKNOWN)
    assert model.score("cafe\u0301") == model.score("caf\u00e9")


def test_boundary_marks_are_ordinary_inside_a_line_and_as_characters():
    model = words(["x <s> y </s> z"])
    assert model.vocabulary == (tg.END, "</s>", "<s>", "x", "y", "z", tg.UNKNOWN)
    assert model.predict("<s> x").top(1)[0][0] == "<s>"
    assert tg.count(["<s>a</s>"]).predictions == 9


def test_lowercase_is_stored_and_applied_later(tmp_path):
    tg.train(["Éva"], lowercase=True).save(tmp_path / "m.tally")
    model = tg.load(tmp_path / "m.tally")
    assert model.score("ÉVA") == tg.train(["éva"]).score("éva")


def test_a_context_is_not_stripped():
    model = tg.train(["a b"], order=2, smoothing=tg.Additive(0))
    assert (model.predict("a")[" "], model.predict("a ")["b"]) == (1, 1)


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "utf-16-le", "utf-32"])
def test_other_encodings_need_the_option(encoding, write, saved):
    path = write("chinese.txt", "abc\n李白\n杜甫\n", encoding)
    with pytest.raises(tg.DataError, match=r"chinese\.txt, line [12].*`encoding`"):
        tg.train(path)
    assert saved(tg.train(path, encoding=encoding)) == saved(tg.train(["abc", "李白", "杜甫"]))


def test_a_bad_byte_far_into_a_file_is_placed(write):
    with pytest.raises(tg.DataError, match="line 400001:"):
        tg.train(write("long.txt", b"ab\r\n" * 400_000 + b"c\xe9\n"))


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_compressed_files_are_read_whole_or_refused(extension, names, tmp_path, saved):
    path = tmp_path / f"names.txt.{extension}"
    with xopen(path, "wb", threads=0) as file:
        file.write(names.read_bytes())
    assert saved(tg.train(path)) == saved(tg.train(names))
    whole = path.read_bytes()
    for damaged in (
        whole[: len(whole) // 2],
        whole[:20] + bytes(50) + whole[70:],
        b"not compressed",
    ):
        path.write_bytes(damaged)
        with pytest.raises(tg.DataError, match=rf"names\.txt\.{extension} is cut short or damaged"):
            tg.train(path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_standard_input(pack, cli, tmp_path, saved):
    cli("train", "-", "-o", "m.tally", stdin=pack(b"ab\ncd\n"))
    assert (tmp_path / "m.tally").read_bytes() == saved(tg.train(["ab", "cd"]))


def test_what_is_not_a_corpus_is_named(tmp_path, write):
    MODEL.save(tmp_path / "m.tally")
    for corpus, cause in [
        (write("empty.txt", ""), r"empty\.txt has no text"),
        (write("blank.txt", "\n \n"), r"blank\.txt has no text"),
        ([], "no text"),
        (tmp_path, r"a\.csv has the fields"),
        (tmp_path / "absent.txt", r"absent\.txt: no such file"),
        (tmp_path / "m.tally", "is a model"),
        (write("a.csv", "id,name\n1,x\n"), "'id', 'name'.*`field`"),
        (write("a.jsonl", '{"id": 1, "body": "x"}\n'), "'id', 'body'.*`field`"),
        (["a", ["b"]], "item 1 is of type list"),
        (["a", "b\ud800"], r"'b\\ud800' holds a lone surrogate"),
        (7, "not int"),
        ({"text": ["a"]}, "not dict; pick out one column"),
        (write("m.txt", "\n\\data\\\nngram 1=3\n"), "is a model"),
    ]:
        with pytest.raises(tg.TallygramError, match=cause):
            tg.train(corpus)
    with pytest.raises(tg.DataError, match="is a model or counts file"):
        MODEL.evaluate(tmp_path / "m.tally")


def test_several_files_in_python(write, tmp_path, caplog):
    paths = [write("a.txt", "ab\n"), write("b.txt", "c\nd\n")]
    assert tg.count(tmp_path.glob("*.txt")).sequences == 3
    assert len(MODEL.score_many(iter(paths))) == 3
    assert not caplog.text
    assert tg.count(list(map(str, paths))).sequences == 2
    assert "pathlib.Path" in caplog.text


@pytest.mark.parametrize("kind", [iter, set, np.array, lambda names: dict.fromkeys(names).keys()])
def test_file_names_as_strings_are_noticed_in_any_iterable(kind, write, caplog):
    names = [str(write("a.txt", "x")), str(write("b.txt", "y"))]
    assert tg.count(kind([*names, "c.txt"])).sequences == 3
    assert not caplog.text
    assert tg.count(kind(names)).sequences == 2
    assert "pathlib.Path" in caplog.text


@pytest.mark.parametrize("text", ["", "a\0b", "the cat", "a b\n" * 100_000], ids=len)
def test_text_in_place_of_a_path_gets_a_short_error(text):
    for call in (
        tg.train,
        tg.tune,
        tg.split,
        MODEL.score_many,
        MODEL.evaluate,
        lambda text: MODEL.filter(["a"], calibrate=text),
        lambda text: tg.train(["a"], valid=text),
        lambda text: tg.train(["a"], vocab=text),
    ):
        with pytest.raises(tg.DataError, match=r"taken as a path.*splitlines") as caught:
            call(text)
        assert len(str(caught.value)) < 300


@pytest.mark.parametrize("option", ["order", "unit", "format", "encoding", "field", "tokenizer"])
def test_a_long_option_is_not_repeated_whole(option, write):
    with pytest.raises(tg.TallygramError) as caught:
        tg.train(write("a.txt", "a,b\n"), **{option: ["x" * 9999] * 99})
    assert len(str(caught.value)) < 700


def test_counts_are_not_made_from_an_array():
    with pytest.raises(tg.UsageError, match=r"ndarray.*tg\.count"):
        tg.Counts(np.ones((2, 2)))


def test_a_table_takes_a_list_of_tokens():
    with pytest.raises(tg.UsageError, match="list of tokens, not int"):
        tg.count(["ab"], order=2).matrix(5)


@pytest.mark.parametrize(
    ("text", "unit", "note"),
    [
        (
            "今 天 天 气 很 好\n我 们 去 公 园\n",
            "char",
            "every second token is a space; use --unit word",
        ),
        ("今天天气很好\n我们去公园\n", "word", "no spaces between its words"),
        (
            "今天天气很好，我们去公园。 你来不来？\n好的，我马上就到。\n",
            "word",
            "no spaces between",
        ),
        ("Alma,Berta,Carla,Delia,Elena", "char", "only one sequence was read"),
        ("Alma,Berta,Carla,Delia,Elena", "word", "not after a ','"),
        ("今 天 天 气 很 好\n我 们 去 公 园\n", "word", ""),
        ("今天 天气 很 好\n我们 去 公园\n", "word", ""),
        ("今天 天气 很 好\n我们 去 公园\n", "char", ""),
        ("I am a cat\nit is a hat\n", "char", ""),
        ("anna\nbob\n", "word", ""),
        ("anna\n", "char", ""),
    ],
)
def test_a_note_names_a_unit_or_lines_that_do_not_suit_the_text(text, unit, note, cli):
    notes = cli("train", "-", "--unit", unit, "-o", "m.tally", stdin=text.encode()).err
    assert note in notes
    assert ("standard input has" in notes) == bool(note)


@given(st.lists(st.sampled_from(["<s>", "</s>", "a", "\ufeff", " ", "\u3000"])).map("".join))
def test_a_context_has_the_words_of_a_line(text):
    assert Preparation("word").tokens(text) == tokens(MODEL, text)


def test_a_capital_sigma_can_go_on_or_end_a_word():
    model = tg.train(["ΚΩΣΤΑΣ"], order=7, smoothing=tg.Additive(0), lowercase=True)
    assert model.predict("ΚΩΣ")["τ"] == 1
    assert model.sample(1, prefix="ΚΩΣ", suffix="Σ").texts == ["ΚΩΣτας"]
    assert model.sample(1, prefix="ΚΩΣΤΑΣ", suffix="ΑΣ").texts == ["ΚΩΣΤΑΣ"]
    assert model.sample(1, contains="ΩΣ").texts == ["κωστας"]
    assert model.score("κωστας") == model.score("ΚΩΣΤΑΣ") == 0


@pytest.mark.parametrize("lead", [0, 1, 999, 1000, 1500])
@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73\u0f75"])
def test_a_run_of_marks_past_the_limit_is_refused(lead, marks):
    text = "a" * lead + marks * 500
    assert MODEL.score(text) < 0
    for call in MODEL.score, MODEL.predict, lambda t: MODEL.sample(prefix=t), lambda t: words([t]):
        with pytest.raises(tg.LimitError, match="over 1,000 combining marks"):
            call(text + marks[0])


def test_a_long_line_is_counted_within_a_small_budget(saved):
    line = ["abc defg hijkl " * 200_000]
    expected = saved(tg.count(line, order=2))
    tracemalloc.start()
    try:
        counts = tg.count(line, order=2, memory="1M", threads=1)
        assert tracemalloc.get_traced_memory()[1] < 8 * len(line[0])
    finally:
        tracemalloc.stop()
    assert saved(counts) == expected


def test_another_models_vocabulary_can_be_fixed():
    assert words(["b c"], vocab=MODEL.vocabulary).vocabulary == MODEL.vocabulary


def test_a_line_past_the_limit_is_refused(write, monkeypatch):
    for module in (batches, decoding):
        monkeypatch.setattr(module, "MAX_LINE", 1 << 20)
    with pytest.raises(tg.LimitError, match=r"line 3 is over 1,048,576"):
        tg.train(write("long.txt", "a\nb\n" + "c" * (3 << 20)))
    with pytest.raises(tg.LimitError):
        tg.train(["c" * (3 << 20)])


def test_a_vocabulary_file(write):
    model = tg.train(
        ["a b"], smoothing="additive", vocab=write("v.txt", "\ufeffb\r\n \r\n\r\nc \r\na")
    )
    assert model.vocabulary == (tg.END, " ", "a", "b", "c")
    listed = write("w.txt", "<s>\n</s>\n<unk>\na\n")
    assert words(["a b"], smoothing="additive", vocab=listed).vocabulary == (
        tg.END,
        "a",
        tg.UNKNOWN,
    )
    with pytest.raises(tg.DataError, match=r"x\.txt, line 2: 'b 7' is more than one token"):
        words(["a"], vocab=write("x.txt", "a\nb 7\n"))
