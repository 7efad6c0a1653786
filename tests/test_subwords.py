"""Subword models, with a tokenizer of each common kind learnt here from a little text."""

import json
import math
import pickle
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from reference import Reference

import tallygram as tg
from tallygram.formats import container

tokenizers = pytest.importorskip("tokenizers")

LINES = [
    "the red fox runs home",
    "the red hen sits at home",
    "an old fox hunts the hens",
    "the old cat runs and hunts",
    "red cats sit in the café",
]
WORDS = Counter(" ".join(LINES).split())
LETTERS = sorted(set("".join(WORDS)))
COMMON = [word for word, _ in WORDS.most_common(6)]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}


def numbered(tokens):
    return {token: index for index, token in enumerate(dict.fromkeys(tokens))}


def byte_level():
    """BPE over GPT-2's alphabet of bytes, with the twenty commonest merges."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    letter = {b: chr(b) for b in printable} | {b: chr(256 + i) for i, b in enumerate(others)}
    words = [" ".join(letter[byte] for byte in f" {word}".encode()) for word in WORDS.elements()]
    merges = []
    for _ in range(20):
        ((pair, _),) = Counter(p for word in words for p in pairwise(word.split())).most_common(1)
        merges.append(list(pair))
        old, new = f" {' '.join(pair)} ", f" {''.join(pair)} "
        words = [f" {word} ".replace(old, new).strip() for word in words]
    vocab = numbered([*letter.values(), *map("".join, merges)])
    model = {"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": None, "dropout": None}
    return {"model": model, "pre_tokenizer": BYTE_LEVEL, "decoder": BYTE_LEVEL}


def word_piece():
    model = {
        "type": "WordPiece",
        "vocab": numbered(["[UNK]", *COMMON, *LETTERS, *(f"##{letter}" for letter in LETTERS)]),
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    decoder = {"type": "WordPiece", "prefix": "##", "cleanup": False}
    return {"model": model, "pre_tokenizer": {"type": "BertPreTokenizer"}, "decoder": decoder}


def unigram():
    pieces = ["[?]", "▁", *LETTERS, *(f"▁{word}" for word in COMMON)]
    model = {"type": "Unigram", "unk_id": 0, "vocab": [[piece, -4.0] for piece in pieces]}
    return {"model": model, "pre_tokenizer": METASPACE, "decoder": METASPACE}


def write(path, parts, **dump):
    empty = dict.fromkeys(["truncation", "padding", "normalizer", "post_processor"])
    settings = {"version": "1.0", "added_tokens": [], **empty, **parts}
    path.write_text(json.dumps(settings, **dump), "utf-8")
    return path


def library(path):
    """Return the library's own object, ready to encode."""
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def pieces(path, text):
    """Split with the library alone."""
    tokenizer = library(path)
    return list(map(tokenizer.id_to_token, tokenizer.encode(text, add_special_tokens=False).ids))


@pytest.fixture(params=[byte_level, word_piece, unigram])
def tokenizer(request, tmp_path):
    return write(tmp_path / "tokenizer.json", request.param())


def test_scores_are_those_of_the_pieces(tokenizer):
    model = tg.train(["", *LINES, "  "], order=3, tokenizer=tokenizer)
    reference = Reference([pieces(tokenizer, line) for line in LINES], 3, "kneser-ney")
    texts = ["the old hen runs", "", "cats hunt ☃ at home", "café"]
    expected = [reference.log_prob(pieces(tokenizer, text)) for text in texts]
    assert model.info().unit == "subword"
    assert model.score_many(texts) == pytest.approx(expected, abs=1e-4)
    assert [model.score(f" {text}\t") for text in texts] == pytest.approx(expected, abs=1e-4)
    assert model.score("cafe\u0301") == model.score("café")
    assert model.check()


def test_prediction_continues_the_pieces_of_the_context(tokenizer):
    model = tg.train(LINES, order=3, tokenizer=tokenizer)
    reference = Reference([pieces(tokenizer, line) for line in LINES], 3, "kneser-ney")
    *context, following = pieces(tokenizer, "the red")
    expected = reference.probability(following, context)
    assert model.predict("the")[following] == pytest.approx(expected, abs=1e-6)
    row = model.next_log_probs(["the"])[0]
    assert row[model.vocabulary.index(following)] == pytest.approx(math.log(expected), abs=1e-5)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", {"the": 3 / 5, "an": 1 / 5, "red": 1 / 5}),
        ("the ", {"the red": 2 / 3, "the old": 1 / 3}),
        ("the r", {"the red": 2 / 3}),
        ("the red", {"the red": 2 / 3}),
        ("the red ", {"the red fox": 1 / 2, "the red hen": 1 / 2}),
        ("an old fox hu", {"an old fox hunts": 1}),
        ("red cats sit in the caf", {"red cats sit in the café": 1}),
        ("the red fox runs home ", {"the red fox runs home ": 1}),
        ("the z", {}),
    ],
)
def test_completing_gives_whole_words(tokenizer, typed, expected):
    model = tg.train(LINES, order=30, smoothing=tg.Additive(0), tokenizer=tokenizer)
    found = model.complete(typed)
    assert {c.text: math.exp(c.log_prob) for c in found} == pytest.approx(expected)
    assert all(c.ended == typed.endswith("home ") for c in found)


def test_a_typed_space_begins_the_next_subword(tokenizer):
    model = tg.train(LINES, order=30, smoothing=tg.Additive(0), tokenizer=tokenizer)
    size = len(pieces(tokenizer, "the red")) - len(pieces(tokenizer, "the"))
    assert model.complete("the ", 1, tokens=size)[0].text == "the red"
    assert model.complete("the ", 1, tokens=size, after=" hen")[0].text == "the red hen"


def test_completed_words_are_the_likeliest_of_all(tokenizer):
    model = tg.train(LINES, order=3, tokenizer=tokenizer)
    found = {c.text: c.log_prob for c in model.complete("the ", 40)}
    assert len(found) == 40
    assert list(found.values()) == sorted(found.values(), reverse=True)
    skipped = len(pieces(tokenizer, "the"))
    for text in (f"the {word}" for word in WORDS if word.isascii()):
        is_over = sum(
            p
            for token, p in model.predict(text).items()
            if token is tg.END
            or (isinstance(token, str) and model.detokenize(["a", token]).startswith("a "))
        )
        log_prob = math.log(is_over) - sum(s.loss for s in model.explain(text)[skipped:-1])
        assert found.get(text, min(found.values())) >= log_prob - 1e-5


def test_samples_are_decoded_text(tokenizer):
    model = tg.train(LINES, order=30, smoothing=tg.Additive(0), tokenizer=tokenizer)
    samples = model.sample(80, seed=1)
    assert set(samples.texts) == set(LINES)
    assert all(sample.seen for sample in samples)
    assert set(model.sample(30, seed=1, prefix="the red").texts) == set(LINES[:2])


def test_a_prefix_that_ends_in_a_space_goes_on_with_a_new_word(tokenizer):
    model = tg.train(LINES, order=30, smoothing=tg.Additive(0), tokenizer=tokenizer)
    assert set(model.sample(30, seed=1, prefix="the red ").texts) == set(LINES[:2])
    model = tg.train(
        ["the hen sits", "the hens sit"],
        order=30,
        alpha=0,
        smoothing="additive",
        tokenizer=tokenizer,
    )
    assert set(model.sample(30, seed=1, prefix="the hen ").texts) == {"the hen sits"}


def test_the_text_behind_a_tokenizers_unknown_token_is_found(tmp_path):
    model = tg.train(LINES, tokenizer=write(tmp_path / "tokenizer.json", word_piece()))
    hidden = model._model.preparation.hidden_by_tokenizer(" café ☃x the\nred\n\nZ\n")
    assert hidden == ["☃x", "Z"]


def test_the_model_carries_its_tokenizer(tokenizer, cli, tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(LINES), "utf-8")
    cli("train", "text.txt", "--tokenizer", tokenizer, "--lowercase", "-o", "m.tally")
    expected = tg.train(LINES, tokenizer=tokenizer).score("the old hen")
    tokenizer.unlink()
    scored = cli("score", "m.tally", "-", "--json", stdin=b"The OLD hen\n")
    assert json.loads(scored.out)["log_prob"] == pytest.approx(expected)
    assert pickle.loads(pickle.dumps(tg.load("m.tally"))).score("the old hen") == expected


def test_arpa_needs_the_tokenizer_again(tokenizer, cli):
    model = tg.train(LINES, order=3, tokenizer=tokenizer)
    model.save("m.tally")
    assert "--tokenizer" in cli("convert", "m.tally", "-o", "m.arpa").err
    again = tg.load("m.arpa", tokenizer=tokenizer)
    assert again.vocabulary == model.vocabulary
    assert again.score_many(LINES) == pytest.approx(model.score_many(LINES), abs=1e-5)


@pytest.mark.parametrize("kind", [word_piece, unigram])
def test_the_tokenizers_unknown_is_ours(kind, tmp_path):
    model = tg.train([*LINES, "the ☃"], tokenizer=write(tmp_path / "t.json", kind()))
    assert not {"[UNK]", "[?]", "<unk>"} & set(model.vocabulary)
    assert model.evaluate(["red ☃"]).unknown == 1


def test_pieces_that_spell_a_boundary_or_hold_spaces_are_ordinary(tmp_path):
    parts = unigram()
    parts["model"]["vocab"] += [["</s>", -1.0], ["\t", -1.0], ["e\u0301", -1.0]]
    parts["normalizer"] = {"type": "NFD"}
    path = write(tmp_path / "t.json", parts)
    model = tg.train(["red</s>the\tcafé"], tokenizer=path)
    model.save(tmp_path / "m.arpa")
    assert {"</s>", "\t", "e\u0301"} < set(model.vocabulary)
    assert tg.load(tmp_path / "m.arpa", tokenizer=path).vocabulary == model.vocabulary


def test_layout_padding_truncation_and_dropout_change_nothing(tmp_path):
    parts = byte_level()
    plain = write(tmp_path / "plain.json", parts)
    parts["model"]["dropout"] = 0.5
    parts["truncation"] = {"max_length": 2, "strategy": "LongestFirst", "stride": 0}
    parts["padding"] = {"strategy": {"Fixed": 40}, "pad_id": 0, "pad_type_id": 0, "pad_token": "!"}
    busy = write(tmp_path / "busy.json", parts, indent=2, sort_keys=True)
    for path in plain, busy:
        tg.train(LINES, tokenizer=path).save(path.with_suffix(".tally"))
    assert (tmp_path / "plain.tally").read_bytes() == (tmp_path / "busy.tally").read_bytes()


def test_counts_of_different_tokenizers_do_not_merge(tmp_path):
    first, second = (write(tmp_path / f"{k.__name__}.json", k()) for k in (unigram, word_piece))
    counts = tg.count(LINES, tokenizer=first)
    with pytest.raises(tg.DataError, match="another tokenizer"):
        tg.train([counts, tg.count(LINES, tokenizer=second)])
    assert tg.train(counts).score("red") == tg.train(LINES, tokenizer=first).score("red")


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"{}", b'{"model": 3}', b'{"model": {"type": "X"}}', b"\n\x0e\xff\x00"]
)
def test_a_file_that_is_no_tokenizer_is_named(content, cli, tmp_path):
    (tmp_path / "t.json").write_bytes(content)
    failed = cli("train", "-", "--tokenizer", "t.json", "-o", "m.tally", stdin=b"a\n", status=1)
    assert "t.json is not a tokenizer" in failed.err


def test_a_stored_tokenizer_that_does_not_load_is_an_error(tmp_path):
    path = tmp_path / "m.tally"
    tg.train(LINES, tokenizer=write(tmp_path / "t.json", unigram())).save(path)
    header, arrays = container.read(path)
    container.write(path, header, arrays | {"tokenizer": np.frombuffer(b"{", np.uint8)})
    with pytest.raises(tg.DataError, match="tokenizer does not load"):
        tg.load(path).score("red")


def test_a_tokenizer_sees_the_spaces_at_the_open_sides_of_a_fragment(tokenizer):
    model = tg.train(["the cat sat", "the dog"], tokenizer=tokenizer, order=2)
    steps = model.explain(" the cat ", start=False, end=False)
    assert [step.token for step in steps] == model.tokenize(" the cat ")
    assert model.score_table([" the 猫 "], start=False, end=False)["log_prob_spelled"] < 0


def test_contexts_and_columns_can_be_the_tokenizers_ids(tokenizer):
    model, splitter = tg.train(LINES, order=3, tokenizer=tokenizer), library(tokenizer)
    texts = ["", "the", "the red hen", "cats hunt ☃"]
    ids = [splitter.encode(text, add_special_tokens=False).ids for text in texts]
    rows = model.next_log_probs(texts)
    for form in list, tuple, np.array:
        assert np.array_equal(model.next_log_probs(map(form, ids)), rows)
    tokens = [*map(splitter.id_to_token, range(len(splitter.get_vocab()))), tg.END]
    places = [model.vocabulary.index(token if token in model else tg.UNKNOWN) for token in tokens]
    assert np.array_equal(model.next_log_probs(ids, columns="tokenizer"), rows[:, places])


@pytest.mark.parametrize("wrong", [[-1], [10_000], [1.5], ["the"], [[1]], 7], ids=str)
def test_what_is_no_list_of_ids_is_refused(wrong, tmp_path):
    model = tg.train(LINES, tokenizer=write(tmp_path / "t.json", byte_level()))
    with pytest.raises(tg.UsageError):
        model.next_log_probs([wrong])


def test_a_tokenizer_object_gives_the_model_that_its_file_does(tokenizer):
    given = tokenizers.Tokenizer.from_file(str(tokenizer))
    expected = tg.train(LINES, tokenizer=tokenizer).score_many(LINES)
    for wrapped in given, SimpleNamespace(backend_tokenizer=given):  # As transformers holds it.
        assert np.array_equal(tg.train(LINES, tokenizer=wrapped).score_many(LINES), expected)
    with pytest.raises(tg.UsageError, match="fast Hugging Face tokenizer"):
        tg.train(LINES, tokenizer=object())


def test_a_leading_space_is_counted_stored_and_left_out_of_samples(cli, tmp_path):
    path = write(tmp_path / "t.json", byte_level())
    (tmp_path / "lines.txt").write_text("\n".join(["", *LINES, " "]), "utf-8")
    cli("train", "lines.txt", "--order", 3, "--tokenizer", path, "--leading-space", "-o", "m.tally")
    model = tg.load("m.tally")
    reference = Reference([pieces(path, f" {line}") for line in LINES], 3, "kneser-ney")
    expected = reference.log_prob(pieces(path, " the old hen"))
    assert model.score_many(["the old hen", " the old hen"]) == pytest.approx([expected] * 2, 1e-5)
    rows = model.next_log_probs(["the", " the", library(path).encode(" the").ids])
    assert (rows == rows[0]).all()
    assert model.evaluate(["the old hen"]).bits_per_character == pytest.approx(
        -expected / math.log(2) / len("the old hen."), 1e-5
    )
    assert model.info().leading_space
    assert container.read("m.tally")[0]["version"] == 5  # Earlier releases must refuse it.

    exact = tg.train(LINES, order=30, smoothing=tg.Additive(0), tokenizer=path, leading_space=True)
    assert set(exact.sample(50, seed=0).texts) == set(LINES)
    assert exact.sample(1, prefix="an old").texts == [LINES[2]]
    assert [found.text for found in exact.complete("an ")] == ["an old"]
    assert {found.text for found in exact.complete("")} == {"the", "an", "red"}


def test_a_leading_space_needs_subwords_and_must_match(tmp_path):
    path = write(tmp_path / "t.json", byte_level())
    with pytest.raises(tg.UsageError, match="is for subwords"):
        tg.train(LINES, leading_space=True)
    spaced = tg.count(LINES, tokenizer=path, leading_space=True)
    with pytest.raises(tg.DataError, match="leading_space"):
        tg.train([spaced, tg.count(LINES, tokenizer=path)])
