"""What each rule means, and what is said when a request cannot be met."""

import json
import pickle
import re
from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_sampling import assert_fits

import tallygram as tg
from tallygram.runtime.errors import Option, worded
from tallygram.sampling import automata, request


def unsmoothed(text, unit="word"):
    return tg.train(text.split(" / "), unit=unit, order=2, smoothing=tg.Additive(0))


def everything(model, **options):
    """Return all the samples that exist."""
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        model.sample(5000, seed=0, unique=True, **options)
    return sorted(raised.value.samples.texts)


@pytest.fixture(scope="module")
def model(names):
    return tg.train(names, lowercase=True)


def test_the_last_step_is_not_forced():
    texts = unsmoothed("a x / a x / a y / b y").sample(4000, seed=0, suffix="y").texts
    assert_fits(Counter(texts), {"a y": 0.5, "b y": 0.5})


def test_a_prefix_with_an_unknown_word_is_kept_as_typed():
    model = tg.train(["owls hunt mice", "cats hunt birds"], unit="word", order=2, lowercase=True)
    texts = model.sample(4000, seed=0, prefix="Foxes  hunt").texts
    assert all(re.fullmatch(r"Foxes  hunt( \w+)*", text) for text in texts)
    third = Counter(word for text in texts for word in text.split()[2:3])
    assert_fits(Counter({w: third[w] for w in ("mice", "birds")}), {"mice": 0.5, "birds": 0.5})
    assert model.sample(1, prefix="owls ", top_k=1, max_length=3)[0].text == "owls hunt birds"


def test_rules_read_the_prefix_too(model):
    texts = model.sample(20, seed=0, prefix="Zé", contains="éx", pattern="Z.{3}").texts
    assert all(re.fullmatch("Zéx.", text) for text in texts)
    assert model.sample(1, prefix="7a", suffix="7a")[0].text == "7a"


def test_a_prefix_past_the_limit_is_kept_whole(model):
    (sample,) = model.sample(1, seed=0, prefix="ab" * 2000 + "j", top_k=1)
    assert (sample.text, sample.truncated) == ("ab" * 2000 + "j", True)


def test_the_only_novel_pair():
    model = unsmoothed("red fox / red hen / old fox / old cat / big cat / red big hen")
    assert set(model.sample(50, min_length=2, max_length=2, novel=True).texts) == {"big hen"}


def test_word_rules_match_whole_tokens():
    model = unsmoothed("a cat / a bobcat / cat nap")
    assert everything(model, suffix="cat") == ["a cat", "cat"]
    assert everything(model, contains="a  cat") == ["a cat", "a cat nap"]


def test_when_fewer_exist_they_are_given(cli):
    model = unsmoothed("ab / bc", "char")
    model.save("m.tally")
    result = cli("sample", "m.tally", "-n", 3, "--unique", "--novel", status=1)
    assert sorted(result.out.split()) == ["abc", "b"]
    assert "only 2 unique novel samples exist, and no more" in result.err
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        model.sample(3, unique=True, novel=True)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), sorted(copy.samples.texts)) == (str(raised.value), ["abc", "b"])
    assert len(model.sample(2, unique=True, novel=True)) == 2


def test_a_model_that_can_only_copy(names):
    with pytest.raises(tg.NotEnoughSamplesError, match="all are training sequences"):
        tg.train(names, order=20, smoothing=tg.Additive(0)).sample(1, novel=True)


def test_nearly_all_the_mass_is_on_copies():
    model = tg.train(["ab", "ba"], order=4, smoothing=tg.Additive(1e-30))
    assert not any(model.sample(500, seed=0, novel=True).seen)
    assert len(set(model.sample(500, seed=0, unique=True).texts)) == 500


def test_every_sample_is_found_however_unlikely(model):
    assert everything(model, pattern="q+", truncate_at=400) == ["q" * n for n in range(1, 401)]
    assert len(everything(model, max_length=2)) == 1 + 26 + 26**2


def test_rare_requests(model):
    options = {"prefix": "x", "suffix": "q", "min_length": 9, "max_length": 9}
    samples = model.sample(100, seed=0, unique=True, novel=True, **options)
    assert len({text for text in samples.texts if re.fullmatch("x.{7}q", text)}) == 100
    assert all(re.fullmatch(".*jjw.*qz", s.text) for s in model.sample(contains="jjw", suffix="qz"))
    assert len(model.sample(1, min_length=1000)[0].text) == 1000


@pytest.mark.parametrize("shaping", [{}, {"top_p": 0.9}], ids=str)
def test_a_sentence_with_a_given_ending(kjv, shaping):
    model = tg.train(kjv["train"], unit="word", order=3)
    for text in model.sample(
        5, suffix="jerusalem .", min_length=12, max_length=12, **shaping
    ).texts:
        assert text.split()[10:] == ["jerusalem", "."]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suffix": "é", "contains": "a"}, "obey --suffix 'é': the model does not know 'é'"),
        ({"min_length": 5, "max_length": 4, "suffix": "a"}, "--min-length 5 and --max-length 4;"),
        ({"prefix": "abc", "max_length": 2}, "--prefix 'abc' and --max-length 2"),
        ({"pattern": ".*a", "suffix": "b", "max_length": 7}, "--suffix 'b' and --pattern '.*a';"),
        ({"pattern": "(..)*", "min_length": 999, "max_length": 999}, "--pattern '(..)*', --min"),
        ({"min_length": 10**12}, "--truncate-at 1000"),
        ({"suffix": "qqq", "top_k": 2, "min_length": 1}, "--suffix 'qqq': the model gives that no"),
    ],
    ids=str,
)
def test_an_impossible_rule_is_named(model, options, message):
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        model.sample(**options)
    assert message in worded(raised.value.unworded, Option.as_flag)
    assert not raised.value.samples


@pytest.mark.parametrize(
    ("options", "reason", "rules", "unknown"),
    [
        ({"suffix": "éa", "contains": "a"}, "unknown_tokens", ["suffix"], ["é"]),
        ({"min_length": 5, "max_length": 4}, "conflict", ["min_length", "max_length"], []),
        ({"prefix": "abc", "max_length": 2}, "prefix_too_long", ["prefix", "max_length"], []),
        ({"pattern": "7"}, "pattern_cannot_match", ["pattern"], []),
        ({"prefix": "a", "suffix": "é"}, "unknown_tokens", ["suffix"], ["é"]),
        (
            {"prefix": "a", "min_length": 5, "max_length": 4},
            "conflict",
            ["min_length", "max_length"],
            [],
        ),
        (
            {"prefix": "a", "suffix": "b", "max_length": 1},
            "conflict",
            ["prefix", "suffix", "max_length"],
            [],
        ),
        ({"prefix": "a", "suffix": "qqq", "top_k": 2}, "no_probability", ["suffix"], []),
        ({"suffix": "qqq", "top_k": 2}, "no_probability", ["suffix"], []),
    ],
    ids=str,
)
def test_impossible_rules_are_given_as_fields(model, options, reason, rules, unknown):
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        model.sample(**options)
    fields = raised.value.fields
    assert (raised.value.code, fields["reason"]) == ("impossible_rules", reason)
    assert (fields["rules"], fields["unknown"]) == ({k: options[k] for k in rules}, unknown)


@pytest.mark.parametrize("cuts", [{}, {"top_k": 2}])
def test_a_prefix_is_blamed_if_the_model_can_obey_without_it(cuts):
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        unsmoothed("ab / cd", "char").sample(prefix="a", suffix="d", **cuts)
    assert raised.value.fields["rules"] == {"prefix": "a", "suffix": "d"}


def test_a_shortfall_is_given_as_fields():
    with pytest.raises(tg.NotEnoughSamplesError) as raised:
        unsmoothed("ab / bc", "char").sample(9, unique=True, suffix="c", top_k=2)
    expected = {"found": 2, "wanted": 9, "rules": {"suffix": "c"}, "cuts": {"top_k": 2}}
    assert raised.value.code == "too_few_samples"
    assert {name: raised.value.fields[name] for name in expected} == expected


def test_tables_past_the_limit_are_refused(model, monkeypatch):
    monkeypatch.setattr(request, "MAX_TABLES", 8 << 20)
    monkeypatch.setattr("tallygram.sampling.drawing._LAST_TRIAL", 1 << 16)
    with pytest.raises(tg.LimitError, match="lower `min_length`"):
        model.sample(min_length=500)
    monkeypatch.setattr(request, "MAX_TABLES", 0)
    assert len(model.sample(100, seed=0, suffix="x")) == 100  # Rejection needs no tables.


def test_an_imported_model_cannot_know_what_is_novel(cli):
    unsmoothed("a b").save("m.arpa")
    assert "cannot know" in cli("sample", "m.arpa", "--novel", status=1).err
    assert json.loads(cli("sample", "m.arpa", "-n", 1, "--json").out)["seen"] is None


def test_subwords_are_judged_by_their_text(tmp_path):
    pytest.importorskip("tokenizers")
    pieces = {piece: i for i, piece in enumerate(["a", "b", "Ġ", "ab", "Ġa"])}
    spaces = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": spaces,
        "decoder": spaces,
        "model": {"type": "BPE", "vocab": pieces, "merges": [["a", "b"], ["Ġ", "a"]]},
    }
    (tmp_path / "t.json").write_text(json.dumps(definition))
    model = tg.train(["ab", "b a", "a"], tokenizer=tmp_path / "t.json")
    assert everything(model, prefix="a", max_length=2, novel=True) == ["a a", "aa", "aab"]
    assert everything(model, max_length=2).count("ab") == 1


LETTERS = "aB-é7"
ATOMS = ["a", "B", "b", "é", ".", r"\w", r"\W", r"\d", r"\-", r"\x61", r"\u00e9", r"\141", "{", "]"]
CLASSES = ["[a-c]", "[^a]", "[]a]", r"[^\W\d]", "[a-]", "[.|]", ""]
REPEATS = ["*", "+", "?", "*?", "{2}", "{,2}", "{1,}", "{0}", "{1,2}?", "{,}"]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS + CLASSES),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("({}|{})".format, inner, inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(REPEATS)),
    ),
    max_leaves=6,
)


@given(
    st.sampled_from(["{}", "^{}$", "(?i){}", "(?x) (^{}$)", r"(?a)\A{}\Z|^7", "(?P<n>{})a?"]),
    EXPRESSIONS,
)
def test_patterns_agree_with_re(frame, expression):
    pattern = frame.format(expression)
    model = tg.train([LETTERS], order=1, smoothing=tg.Uniform())
    texts = ["".join(letters) for n in range(5) for letters in product(LETTERS, repeat=n)]
    expected = sorted(text for text in texts if re.fullmatch(pattern, text))
    assert everything(model, pattern=pattern, max_length=4) == expected


@pytest.mark.parametrize(
    ("pattern", "feature"),
    [
        (r"(a)\1", "back-reference"),
        ("(?P<x>a)(?P=x)", "back-reference"),
        ("(?!a).*", "look-ahead"),
        (".*(?<=a)", "look-behind"),
        (r"a\b", "word boundary"),
        ("a*+a", "possessive"),
        ("(?>a*)a", "atomic"),
        ("(a)?(?(1)b)", "condition"),
        ("a(^b)", "anchor"),
        ("(?i:a)b", "flag"),
    ],
)
def test_what_no_automaton_expresses_is_refused(model, pattern, feature):
    with pytest.raises(tg.UsageError, match=feature):
        model.sample(pattern=pattern)


def test_a_pattern_that_blows_up_is_refused(model, monkeypatch):
    monkeypatch.setattr(automata, "_MAX_STEPS", 100_000)
    with pytest.raises(tg.LimitError, match="`pattern`"):
        model.sample(pattern=".*a.{30}")


def test_a_huge_repeat_of_nothing_is_refused(model, monkeypatch):
    monkeypatch.setattr(automata, "_MAX_STEPS", 1000)
    with pytest.raises(tg.LimitError, match="too large"):
        model.sample(pattern="(){4000000000}")


def test_states_that_accept_the_same_texts_are_merged():
    vocabulary = unsmoothed("abc", "char")._model.vocabulary
    assert len(automata.matching("(ab|cb)(ab|cb)*", "", vocabulary).accepts) == 3


def test_many_alternatives_after_a_counted_repeat(model):
    pattern = "[a-z]{2,8}(burg|dorf|hausen|heim|stadt|bach|berg|feld|ingen|stein|walde|hofen|rode)"
    texts = model.sample(20, pattern=pattern, seed=0).texts
    assert len([text for text in texts if re.fullmatch(pattern, text)]) == 20


def test_a_prefix_that_breaks_the_pattern_is_refused(model):
    with pytest.raises(tg.NotEnoughSamplesError):
        model.sample(prefix="zb", pattern="ab*")


def test_posix_classes_are_refused(model):
    with pytest.raises(tg.UsageError, match="Python's syntax"):
        model.sample(pattern="[[:upper:]]a")


@pytest.mark.parametrize("pattern", [r"a(?#x\)y)b", r"a(?#\\)b", "a(?#[(|)b", r"a(?#\))+b(?#)"])
def test_a_comment_ends_where_re_ends_it(model, pattern):
    assert everything(model, pattern=pattern, max_length=2) == ["ab"]


@pytest.mark.parametrize("pattern", ["(?a)(?u)a", "a{" + "9" * 5000 + "}"], ids=len)
def test_every_complaint_of_re_is_a_usage_error(model, pattern):
    with pytest.raises(tg.UsageError, match="not a regular expression"):
        model.sample(pattern=pattern)


def test_patterns_are_for_characters():
    with pytest.raises(tg.UsageError, match="character models"):
        unsmoothed("a b").sample(pattern="a")


@pytest.mark.parametrize("pattern", ["^a$|^a$", "(^a$)|(^a$)", "^a$|^a$|^aB$"])
def test_anchored_alternatives_that_are_the_same(pattern):
    model = tg.train([LETTERS], order=1)
    assert everything(model, pattern=pattern, max_length=1) == ["a"]
