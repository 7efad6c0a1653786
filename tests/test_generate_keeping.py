"""`Generator`: saving, feeding and weighing it, asking it for one sample at a time, and verse."""

import json
import multiprocessing
import pickle
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import ROOT, require

import tallygram as tg

STORY, NAMES = ROOT / "examples" / "story.txt", ROOT / "examples" / "names.txt"
LIST = NAMES.read_text("utf-8").split()
CHAT = [
    f"5/7/21, 6:12 AM - {who}: {start} my {thing} is {place} right {end}"
    for who, start, end in [("Ana", "maybe", "now"), ("Bo", "surely", "again")]
    for thing, place in zip(
        ["cake", "key", "cat", "map"], ["car", "hall", "bag", "van"], strict=True
    )
]


@pytest.mark.parametrize(
    ("corpus", "options", "rules"),
    [
        (NAMES, {}, [{"prefix": "Zq"}, {"pattern": ".*a"}, {"exclude": ["a"], "top_k": 9}]),
        (NAMES, {"order": 3, "max_overlap": 4}, [{"novel": False, "unique": False}]),
        (STORY, {"lowercase": True}, [{"suffix": "sea"}, {"pattern": "the .{20,50}"}]),
        (STORY, {"punctuation": True}, [{"contains": "cat"}, {"max_chars": 50}]),
        ([NAMES, NAMES], {"weights": [3, 1]}, []),
    ],
)
def test_a_kept_generator_gives_what_its_corpus_gives(tmp_path, corpus, options, rules):
    maker = tg.Generator(corpus, **options)
    maker.save(path := tmp_path / "a.tally")
    opened = tg.Generator(path)
    for rule in [{}, *rules]:
        expected = tg.generate(corpus, 3, seed=4, **options, **rule)
        for each in maker, opened, pickle.loads(pickle.dumps(opened)):
            made = each.generate(3, seed=4, **rule)
            assert (made, made.options) == (expected, expected.options)
        assert opened.generate(3, **rule | expected.options) == expected
    opened.save(again := tmp_path / "b.tally")
    assert again.read_bytes() == path.read_bytes()


def test_a_tokenizer_is_kept(tmp_path):
    from test_subwords import byte_level  # It skips without the library.

    (path := tmp_path / "tokenizer.json").write_text(json.dumps(byte_level()))
    expected = tg.generate(STORY, 3, seed=1, prefix="The", tokenizer=path, output=tmp_path / "a")
    path.unlink()
    assert tg.generate(tmp_path / "a", 3, seed=1, prefix="The") == expected


def test_a_stored_generator_opens_and_can_be_fed():
    path = ROOT / "tests" / "stored" / "v6-generator.tally"
    assert sorted(tg.generate(path, 2).texts) == ["aby", "xbc"]
    assert " ".join(sorted(tg.generate([path, ["ZBZ"]], 6).texts)) == "aby abz xbc xbz zbc zby"


@pytest.mark.parametrize(
    ("first", "second"),
    [(LIST[:30], LIST[30:900]), (["The end.", "A cat."], STORY.read_text("utf-8").split("\n"))],
    ids=["names", "a list that becomes prose"],
)
def test_feeding_is_reading_all_at_once(cli, write, tmp_path, first, second):
    write("a.txt", "\n".join(first))
    write("b.txt", "\n".join(second))
    assert cli("generate", "a.txt", "-o", "fed.tally").out == ""
    cli("generate", "fed.tally", "b.txt", "-o", "fed.tally")
    whole = cli("generate", "a.txt", "b.txt", "-o", "all.tally", "-n", 5, "--seed", 1)
    assert (tmp_path / "fed.tally").read_bytes() == (tmp_path / "all.tally").read_bytes()
    assert cli("generate", "fed.tally", "-n", 5, "--seed", 1).out == whole.out != ""


def test_a_generator_goes_on_with_its_speaker():
    maker = tg.Generator(CHAT[2:6], speaker="Ana")
    fed = tg.Generator([tg.Generator([maker, CHAT[:2]]), CHAT[6:]], speaker="Ana")
    assert fed.generate(4, seed=1) == tg.generate(CHAT[:4], 4, seed=1)
    with pytest.raises(tg.UsageError, match="keeps no speakers"):
        tg.Generator(maker, speaker="Bo")


@pytest.mark.parametrize(("weights", "share"), [([1, 1], 0.5), ([1, 3], 0.75), ([1, 0], 0)])
def test_weights_are_shares_of_the_samples_whatever_the_sizes(weights, share):
    greek = str.maketrans("abcdefghijklmnopqrstuvwxyz", "αβγδεζηθικλμνξοπρστυφχψωϊϋ")
    short = [name.translate(greek) for name in LIST[::60]]
    texts = tg.generate([LIST, short], 1000, seed=1, weights=weights, unique=False).texts
    assert sum(not text.isascii() for text in texts) / 1000 == pytest.approx(share, abs=0.07)


def test_weights_combine_in_steps_and_are_checked(cli):
    a, b, c = LIST[:300], LIST[2000:2100], LIST[-200:]
    pair = tg.Generator([a, b], weights=[3, 1])
    assert tg.generate([pair, c], seed=1, weights=[4, 1]) == tg.generate(
        [a, b, c], seed=1, weights=[3, 1, 1]
    )
    with pytest.raises(tg.UsageError, match="give some for it and the rest"):
        tg.Generator([pair, c])
    with pytest.raises(tg.DataError, match="no text"):
        tg.Generator([a, [" "]], weights=[1, 1])
    for weights, message in ("1", "1 for 2 corpora"), ("1,x", "such as 3,1"), ("0,0", "all zero"):
        assert message in cli("generate", NAMES, NAMES, "--weights", weights, status=2).err


def test_other_commands_say_what_the_file_is_and_nothing_is_lost(cli, write, tmp_path):
    write("a.txt", "\n".join(LIST[::50]))
    cli("generate", "a.txt", "-o", "g.tally")
    cli("train", "a.txt", "-o", "m.tally")
    for command in (
        "sample g.tally", "info g.tally", "train g.tally -o x.tally", "eval m.tally g.tally",
        "mix m.tally g.tally -o x.tally", "tune g.tally -o x.tally",
    ):  # fmt: skip
        assert "g.tally is a generator" in cli(*command.split(), status=1).err
    assert "holds a generator" in cli("train", "a.txt", "-o", "g.tally", status=2).err
    for name in "a.txt", "m.tally", "g.arpa", "g.tally.gz":
        cli("generate", "a.txt", "-o", name, status=2)
    data = (tmp_path / "g.tally").read_bytes()
    (tmp_path / "g.tally").write_bytes(data.replace(LIST[50].encode(), LIST[50].upper().encode()))
    assert "damaged" in cli("generate", "g.tally", status=1).err


def test_sample_points_to_generate_only_for_novel_samples_of_a_smoothed_model(cli):
    cli("train", NAMES, "-o", "m.tally")
    tg.train(NAMES, order=3, smoothing=tg.Additive(0)).save("plain.tally")
    assert "`generate`" in cli("sample", "m.tally", "--novel").err
    assert (
        "generate" not in cli("sample", "m.tally").err + cli("sample", "plain.tally", "--novel").err
    )


@pytest.mark.parametrize("seed", range(4))
def test_calls_for_one_name_are_varied(seed):
    maker = tg.Generator(entries := random.Random(seed).sample(LIST, 40))
    for seeds in range(100), [None] * 200:
        names = {maker.generate(1, seed=each).texts[0] for each in seeds}
        assert len(names) >= 50
        assert not any(name in "\n".join(entries) for name in names)


def test_threads_share_a_generator():
    def ask(seed, maker=tg.Generator(LIST[::9])):  # noqa: B008
        assert maker.generate(1, suffix="a").texts[0].endswith("a")
        return maker.generate(2, seed=seed, prefix="abc"[seed % 3]).texts

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(60))) == [ask(seed) for seed in range(60)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_repeat_its_parent():
    require("fork" in multiprocessing.get_all_start_methods(), "needs fork")
    maker, context = tg.Generator(NAMES), multiprocessing.get_context("fork")

    def names():
        return [maker.generate(1).texts for _ in range(8)]

    names()
    queue = context.SimpleQueue()
    (child := context.Process(target=lambda: queue.put(names()))).start()
    assert queue.get() != names()
    child.join()


def test_two_characters_keep_their_places():
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        tg.generate(["王伟", "李娜", "林王"], 99, seed=1)
    assert set(raised.value.samples.texts) == {"王娜", "王王", "李伟", "李王", "林伟", "林娜"}
    assert sorted(tg.generate(["太郎", "花子", "ゆい", "まお"], 4).texts) == [
        "まい",
        "ゆお",
        "太子",
        "花郎",
    ]


@pytest.fixture(scope="module")
def couplets():
    """Lines of five or of seven characters to the half, drawn at random."""
    draw = random.Random(0).choices
    halves = [
        "".join(draw("山水风月花云江天春秋夜雨人家白日", k=5 + i // 80 * 2)) for i in range(160)
    ]
    return [f"{a}，{b}。" for a, b in zip(halves[::2], halves[1::2], strict=True)]


@pytest.mark.parametrize("a_line", [1, 2])
def test_verse_keeps_its_metre_and_takes_an_acrostic(couplets, a_line):
    lines = ["".join(couplets[i : i + a_line]) for i in range(0, 80, a_line)]
    maker = tg.Generator(["《春》", "作者：无名", "雪花飞，夏日长，冬夜不知寒。", "%", *lines])
    for text in maker.generate(50, seed=1).texts:
        assert re.fullmatch(
            rf"(\w{{5}}，\w{{5}}。){{{a_line}}}|(\w{{7}}，\w{{7}}。){{{a_line}}}", text
        )
        assert not any(half in "".join(lines) for half in re.findall(r"\w+", text))
    for text in maker.generate(5, seed=1, pattern="春.{4}，夏.{4}。秋.{4}，冬.{4}。").texts:
        assert [half[0] + str(len(half)) for half in re.findall(r"\w+", text)] == [
            "春5", "夏5", "秋5", "冬5"
        ]  # fmt: skip
    assert maker.generate(1, suffix="月").texts[0].endswith("月。")
    with pytest.raises(tg.NotEnoughSamplesError, match="the metre of the verse"):
        maker.generate(1, max_length=8)
