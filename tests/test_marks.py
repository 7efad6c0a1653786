"""Quotes, emoji and faces, in tokens and in sentences; and the rules that stored files keep."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.formats import container
from tallygram.text.sentences import sentences_of

STORED = Path(__file__).parent / "stored"
MARKS = {"unit": "word", "punctuation": True}
PROSE = MARKS | {"split": "sentences", "order": 3}
STRAIGHT, CURLY = "I don't know \"the 'old' dogs' names\".", "I don’t know “the ‘old’ dogs’ names”."
EMOJI = ["👩‍🚀", "👨‍👩‍👧‍👦", "👩🏽‍❤️‍💋‍👨🏿", "🇫🇷", "🇩🇪", "#️⃣", "👍🏽", "🙂‍↔️", "🏳️‍🌈", "🩷", "❤️‍🩹", "ｶﾞ"]


@pytest.mark.parametrize("options", [{}, {"lowercase": True}, {"normalise": "none"}])
def test_straight_and_curly_marks_are_one_token(options):
    mixed = tg.train([STRAIGHT, CURLY], **MARKS, **options)
    straight = tg.train([STRAIGHT] * 2, **MARKS, **options)
    assert mixed.vocabulary == straight.vocabulary
    assert mixed.score(CURLY) == mixed.score(STRAIGHT) == straight.score(CURLY)
    assert mixed.score_many([CURLY])[0] == pytest.approx(mixed.score(STRAIGHT))
    assert "don’t" in straight
    assert straight.predict("I")["don’t"] == straight.predict("I")["don't"]


@pytest.mark.parametrize(("line", "other"), [(STRAIGHT, CURLY), (CURLY, STRAIGHT)])
def test_rules_take_either_mark_and_results_have_the_commoner(line, other):
    model = tg.train([other, line, line, "We go."], order=6, alpha=0, **MARKS)
    typed = other.split()[1]
    assert model.sample(1, contains=typed).texts == [line]
    assert model.sample(1, suffix=other[-7:]).texts == [line]
    assert set(model.sample(20, exclude=typed, seed=1).texts) == {"We go."}
    assert model.sample(1, prefix=f"I {typed}").texts == [other[:7] + line[7:]]
    assert model.complete("I do", n=1)[0].text == line[:7]
    assert model.complete(other[:6], n=1)[0].text == other[:7]
    assert model.complete(other[:8], n=1, tokens=3)[0].text == other[:8] + line[8:17]


def test_a_quote_that_is_typed_after_a_stop_opens():
    model = tg.train(["He left. “Go on.”"], alpha=0, **MARKS)
    assert model.complete("He left. ", n=1)[0].text == "He left. “"
    assert model.complete("He left. “", n=1)[0].text == "He left. “Go"


@pytest.mark.parametrize(
    "line",
    ["well done 👩‍🚀", "hi @bob :)", "note: hi :) and #tag ;-) ok :D", "wow😂😂 nice 🇫🇷🇩🇪 1️⃣",
     "see https://example.org/a?b=1, or (http://x.y/z). Why? Mail bob@example.org, @bob!",
     "I <3 C++ and C# ^_^ -_- ¯\\_(ツ)_/¯ >:( =)", "Bonjour ! Ça va ? « Oui » : 5 €, 50 %",
     "‘Now’ give ’em the dogs’ bowls, give ’em", "„Nein“, sagte er. Geht’s?", "„Nie”, rzekł.",
     "他说：“你好，Tom。”我用 Python 写", 'it is -5, a / b, meet @ 5, a 5" nail', "wait--a b - c",
     "and so it ended.”"],
)  # fmt: skip
def test_samples_give_the_line_as_it_was(line, tmp_path):
    tg.train([line], order=8, alpha=0, **MARKS).save(tmp_path / "m.tally")
    samples = tg.load(tmp_path / "m.tally").sample(1)
    assert samples.texts == [line]
    assert samples.seen[0]


@given(st.lists(st.sampled_from([*EMOJI, "字", "!"]), max_size=6))
def test_an_emoji_is_one_token_whatever_is_beside_it(tokens):
    model = tg.load(STORED / "v5.tally")
    assert model.tokenize("".join(["a", *tokens])) == ["a", *tokens]


def test_mentions_faces_and_addresses_leave_the_sentence_its_marks():
    tokens = tg.train(["a"], **MARKS).tokenize("@bob: :-), #tag! (ftp://a.b/c). (so;) :and")
    assert " ".join(tokens) == "@bob : :-) , #tag ! ( ftp://a.b/c ) . ( so ; ) : and"


def test_the_style_is_that_of_all_the_text_however_it_is_counted(saved, tmp_path):
    parts = [[STRAIGHT] * 30 + ["a !"], [CURLY] * 20 + ["b!"], [CURLY] * 20 + ["c !"] * 9]
    lines = [line for part in parts for line in part]
    first, second, third = (tg.count(part, **MARKS) for part in parts)
    whole = tg.count(lines, **MARKS)
    assert saved(first + second + third) == saved(whole) == saved(tg.count(lines[::-1], **MARKS))
    model = tg.train(whole)
    model.save(tmp_path / "compact.tally", compact=True)
    for kind in model, tg.load(tmp_path / "compact.tally"):
        assert kind.detokenize(["don't", "!"]) == "don’t !"


def test_generate_keeps_the_style_and_takes_a_language():
    lines = [f"“I don’t {a} the {b},” said {c} am 3. Mai."
             for a, b, c in zip("abcd" * 5, "efghi" * 4, "jkl" * 7, strict=False)]  # fmt: skip
    for prefix in "", "“I don’t", "“You don’t":
        for text in tg.generate(lines, 3, seed=1, prefix=prefix, language="de", **PROSE).texts:
            assert "don’t" in text
            assert ",” said" in text
            assert text.endswith("am 3. Mai.")


@pytest.mark.parametrize(
    "marked",
    ["Give 'em the key. |They are cold. |They walked far. |The dogs' bowls are empty.",
     "Give ‘em the key. |They are cold. |The dogs’ bowls are empty.",
     "'Tis cold. |We left. |We were walkin'. |Then home.",
     "It was the '90s. |We left. |The boys' bikes stayed.",
     "Get 'er done. |It is late. |She said 'no.' |We left.",
     "'s Avonds is het koud. |Wij gaan. |Hans' huis is leeg.",
     "He said, 'Go. Give 'em the dogs' bowls. Now.' |She went.",
     "‘I’m late. I’ve run!’ she said. |It read ‘W. FOX’ there.",
     'It was 5" long. |We cut it. |It was 6" wide.',
     "Sad :( It rained. |We left. |Fine :) Bye.", "If x < 3 we stop. |Else go. |If y > 2 we end.",
     "母は「もう寝なさい。」と言った。|私は寝た。", "『行こう。』と彼は言った。|えっ！？と思った。",
     "「はい。」|とても寒い。|「行く？」って聞いた。", "“快走！”的喊声响起。|他走了。|“的确如此。”",
     '그는 "가자."라고 말했다. |"가자." 하고 말했다.',
     "«Иди!» — сказал он. |— Нет! — сказала она."],
)  # fmt: skip
def test_sentences(marked):
    text = marked.replace("|", "")
    assert sentences_of(text) == marked.split("|")
    assert tg.count([text], split="sentences").sequences == marked.count("|") + 1


@given(st.text("aA s'‘’\".!。と」「『』(:<5", max_size=40))
def test_sentences_lose_no_text(text):
    assert "".join(sentences_of(text)) == text


def test_the_model_stores_its_language(cli, write):
    text = write("de.txt", "Er kam am 3. Mai nach Hause. Wir gingen.\n")
    cli("train", text, "--split", "sentences", "--language", "de-AT", "-o", "m.tally")
    model = tg.load("m.tally")
    assert (model.info().language, model.evaluate(text).sequences) == ("de", 2)
    assert "--language de" in cli("convert", "m.tally", "-o", "m.arpa").err
    assert "--split sentences" in cli("count", text, "--language", "de", "-o", "c", status=2).err
    for code in "xx", "german", "":
        with pytest.raises(tg.UsageError, match="two-letter"):
            tg.count(text, split="sentences", language=code)
    with pytest.raises(tg.DataError, match="language de"):
        tg.count(text, split="sentences") + tg.count(text, split="sentences", language="de")


OLD_TEXT = [
    "I don’t know. “Give ’em the key,” said @bob :) He left.",
    "Give 'em the key. They are cold. The dogs' bowls are empty.",
    "母は「もう寝なさい。」と言った。 well done 👩‍🚀",
]
OLD_SCORES = [-11.480165, -9.378796, -13.093683]  # As release 0.2.0 gave them.


def test_files_of_release_0_2_0_keep_their_rules(saved):
    model, counts = tg.load(STORED / "v2-prose.tally"), STORED / "v2-prose.counts"
    for old in model, tg.train(counts), tg.mix([model, model], weights=[1, 1]):
        assert old.score_many(OLD_TEXT) == pytest.approx(OLD_SCORES, abs=1e-4)
        assert old.score("I don't know.") == pytest.approx(-13.417827, abs=1e-4)
    assert saved(model) == (STORED / "v2-prose.tally").read_bytes()
    assert saved(tg.count(counts)) == counts.read_bytes()


def test_text_joins_old_counts_by_their_rules_and_new_counts_do_not(write, saved):
    counts, text = STORED / "v2-prose.counts", write("more.txt", "\n\n".join(OLD_TEXT))
    assert saved(tg.count([counts, text], **PROSE)) == saved(tg.count([counts, counts]))
    with pytest.raises(tg.DataError, match="newer rules"):
        tg.count(counts) + tg.count(text, **PROSE)
    with pytest.raises(tg.DataError, match=r"v2-prose\.tally splits text by older rules"):
        tg.mix([tg.train(text, **PROSE), STORED / "v2-prose.tally"], weights=[1, 1])


def test_imported_curly_tokens_stay_within_reach(tmp_path):
    tg.load(STORED / "v2-prose.tally").save(tmp_path / "old.arpa")
    tg.count(STORED / "v2-prose.counts").save(tmp_path / "old.tsv")
    arpa = tg.load(tmp_path / "old.arpa", split="sentences", **MARKS)
    for old in arpa, tg.train(tmp_path / "old.tsv", **PROSE):
        assert old.score_many(OLD_TEXT) == pytest.approx(OLD_SCORES, abs=1e-4)
    (new := tg.train(OLD_TEXT, **PROSE)).save(tmp_path / "new.arpa")
    arpa = tg.load(tmp_path / "new.arpa", split="sentences", **MARKS)
    assert arpa.score_many(OLD_TEXT) == pytest.approx(new.score_many(OLD_TEXT), abs=1e-4)


@pytest.mark.parametrize("options", [MARKS, {"split": "sentences"}])
@pytest.mark.parametrize("compact", [False, True])
def test_todays_rules_need_format_version_5(options, compact, tmp_path):
    tg.train(["a"], **options).save(tmp_path / "m.tally", compact=compact)
    assert container.read(tmp_path / "m.tally")[0]["version"] == 5


def test_files_of_format_version_5_open():
    line = "„Wie geht’s ?“ fragte @bob :) Er kam am 3. Mai."
    for model in tg.load(STORED / "v5.tally"), tg.train(STORED / "v5.counts"):
        assert model.score(line) == pytest.approx(-5.279399)
        assert model.sample(1, top_k=1).texts == [line]
