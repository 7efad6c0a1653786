"""Each feature with each kind of model and each way of preparing text, as the manual's table says.

A feature must agree with the model's own `explain`. That, in turn, must find the tokens that are
written out here and, for any model but a blend, the probabilities of the plain formula.
"""

import io
import math
import pickle
import random
import re
from types import SimpleNamespace

import numpy as np
import pytest
import test_subwords
from conftest import ROOT
from reference import Reference
from test_clients import run

import tallygram as tg
from tallygram import kenlm

PHRASES = (
    ["The red", "An old", "the café"],
    ["fox", "hen", "cat"],
    ["runs", "sits"],
    [".", ", 7 狐."],
)
LINES = ["{} {} {}{}".format(*map(random.Random(n).choice, PHRASES)) for n in range(50)]
VALID = [line.replace(" ", " red ", 1) for line in LINES[:9]]
DOCUMENT = "The cafe\u0301 fox sits. An old\nzebra, 7 狐."
TEXTS = [*LINES[:2], DOCUMENT, "hen red old An", ""]

# The options, and the sequences of DOCUMENT with `|` between their tokens.
WORD = {"unit": "word"}
PREPARATIONS = {
    "char": ({"unit": "char"}, ["|".join("The café fox sits. An old"), "|".join("zebra, 7 狐.")]),
    "word": (WORD, ["The|café|fox|sits.|An|old", "zebra,|7|狐."]),
    "punctuation": (WORD | {"punctuation": True}, ["The|café|fox|sits|.|An|old", "zebra|,|7|狐|."]),
    "sentences": (WORD | {"split": "sentences"}, ["The|café|fox|sits.", "An|old|zebra,|7|狐."]),
    "whole": (WORD | {"split": "none"}, ["The|café|fox|sits.|An|old|zebra,|7|狐."]),
    "raw": (WORD | {"normalise": "none"}, ["The|cafe\u0301|fox|sits.|An|old", "zebra,|7|狐."]),
    "ccnet": (WORD | {"normalise": "ccnet"}, ["the|cafe|fox|sits.|an|old", "zebra,|0|狐."]),
    "lowercase": (WORD | {"lowercase": True}, ["the|café|fox|sits.|an|old", "zebra,|7|狐."]),
    "hugging face": None,
    "pieces with spaces": None,
    "sentencepiece": None,
}
# The table's column for each kind, and the arguments of build_binary.
KINDS = {
    "plain": ("plain or ARPA", None),
    "arpa": ("plain or ARPA", None),
    "compact": ("compact", None),
    "trie": ("KenLM trie", "-S 10M trie"),
    "probing": ("KenLM probing", "probing"),
    "wordless trie": ("KenLM with `-v`", "-v -S 10M trie"),
    "wordless probing": ("KenLM with `-v`", "-v probing"),
    "blend": ("blend", None),
    "cached blend": ("blend", None),
}


def subwords(name, folder):
    """Make a tokenizer, and split DOCUMENT with its library alone."""
    if name != "sentencepiece":
        pieces = [
            [piece, -4.0] for piece in ["<unk>", *sorted(set("".join(LINES))), " old", " fox"]
        ]
        spaced = {"model": {"type": "Unigram", "unk_id": 0, "vocab": pieces}}
        spaced |= {"pre_tokenizer": None, "decoder": {"type": "Fuse"}}
        parts = test_subwords.byte_level() if name == "hugging face" else spaced
        path = test_subwords.write(folder / "tokenizer.json", parts)
        split = lambda line: test_subwords.pieces(path, line)  # noqa: E731
    else:
        library, path = pytest.importorskip("sentencepiece"), folder / "pieces.model"
        library.SentencePieceTrainer.train(
            sentence_iterator=iter(LINES), model_writer=(out := io.BytesIO()), vocab_size=40,
            minloglevel=2, num_threads=1, hard_vocab_limit=False,
        )  # fmt: skip
        path.write_bytes(out.getvalue())
        split = library.SentencePieceProcessor(model_proto=out.getvalue()).encode_as_pieces
    lines = DOCUMENT.replace("e\u0301", "é").splitlines()
    return {"tokenizer": path}, ["|".join(split(line)) for line in lines]


@pytest.fixture(scope="module", params=PREPARATIONS)
def prepared(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    options, sequences = PREPARATIONS[request.param] or subwords(request.param, folder)
    plain = tg.train(LINES, order=3, **options)
    reference = Reference([plain.tokenize(line) for line in LINES], 3, "kneser-ney")
    sequences = [sequence.split("|") for sequence in sequences]
    return SimpleNamespace(options=options, sequences=sequences, plain=plain, reference=reference)


@pytest.fixture(params=KINDS)
def case(request, prepared, tmp_path):
    """A model, freshly opened from its file, and what is known about it."""
    kind, options, path = request.param, {}, tmp_path / "model.tally"
    column, building = KINDS[kind]
    if "blend" in kind:
        learning = {"valid": VALID, "blend": True, "cache": "cached" in kind}
        tg.train(LINES, order=3, **learning, **prepared.options).save(path)
    elif building or kind == "arpa":
        options = {"normalise": "nfc", **prepared.options}
        prepared.plain.save(path := tmp_path / "model.arpa")
        if building:
            program = request.getfixturevalue("kenlm_bin") / "build_binary"
            run(program, *building.split(), path, path := tmp_path / "model.bin")
    else:
        prepared.plain.save(path, compact=kind == "compact")
    model = tg.load(path, **options)
    return SimpleNamespace(**vars(prepared), kind=kind, column=column, model=model, path=path)


def close(expected):
    return pytest.approx(expected, abs=2e-4)


def log_prob(model, text, **ends):
    return -sum(score.loss for score in model.explain(text, **ends))


def scoring(model, case):
    tokens = [token for sequence in case.sequences for token in [*sequence, tg.END]]
    assert [score.token for score in model.explain(DOCUMENT)] == tokens
    if "blend" not in case.kind:
        assert model.score(DOCUMENT) == close(sum(map(case.reference.log_prob, case.sequences)))
    expected = [log_prob(model, text) for text in TEXTS]
    assert [model.score(text) for text in TEXTS] == close(expected)
    assert pickle.loads(pickle.dumps(model)).score_many(TEXTS) == close(expected)
    table = model.score_table(TEXTS)
    assert table["log_prob"] == close(expected)
    assert (table["log_prob_spelled"] < table["log_prob"])[table["unknown"] > 0].all()
    assert model.evaluate(TEXTS).loss == close(-sum(expected[:4]) / table["predictions"][:4].sum())
    for ends in {"start": False}, {"end": False}:
        assert model.score_many(TEXTS, **ends) == close([log_prob(model, t, **ends) for t in TEXTS])
    rows, scores = model.token_table(TEXTS), [s for text in TEXTS for s in model.explain(text)]
    assert rows["token"] == [str(score.token) for score in scores]
    assert rows["loss"] == close([score.loss for score in scores])


def filtering(model, case):
    assert list(model.filter(["hen red old An", LINES[0]], keep=0.5)) == LINES[:1]
    other = tg.train(["hen red old An"] * 3, order=3, **case.options)
    assert list(model.filter(["hen red old An", LINES[0]], keep=0.5, against=other)) == LINES[:1]
    labels = tg.classify({"this": model, "other": other}, [LINES[0], "hen red old An"])["label"]
    assert list(labels) == ["this", "other"]


def stepping(model, case):
    for state, start in (model.start(), True), (model.empty_state(), False):
        for score in model.explain(LINES[0], start=start):
            step, state = model.advance(state, score.token)
            assert score.token in model
            assert step == close(-score.loss)
    assert "zebra" not in model
    if case.path.suffix == ".tally" and model.info().unit == "char":
        with pytest.raises(OSError, match="--unit word"):
            kenlm.Model(case.path)
        return
    line = LINES[0] if case.path.suffix == ".tally" else as_in_arpa(model.tokenize(LINES[0]))
    as_kenlm, expected = kenlm.Model(case.path), model.score(LINES[0]) / math.log(10)
    assert as_kenlm.score(line) == close(expected)
    assert sum(score for score, _, _ in as_kenlm.full_scores(line)) == close(expected)


def as_in_arpa(tokens):
    return " ".join(token.replace(" ", "<U+0020>") for token in tokens)


def entropy(model, case):
    row = model.predict("An old").probabilities
    assert model.token_table([*LINES, "An old"])["entropy"][-1] == close(
        -(row * np.log2(row)).sum()
    )


def predicting(model, case):
    prediction, scores = model.predict("An old"), model.explain("An old fox")
    following = scores[len(model.tokenize("An old"))]
    assert set(prediction) == set(model.vocabulary) == set(case.plain.vocabulary)
    assert prediction.probabilities.sum() == close(1)
    assert prediction[following.token] == close(following.probability)
    assert np.exp(model.next_log_probs(["An old"])[0]) == close(prediction.probabilities)


def completing(model, case):
    best = model.complete("An old fox ", 1)[0]
    assert re.fullmatch("[Aa]n old fox [a-z0-9 ,.狐]+", best.text)
    if "blend" not in case.kind:
        assert best.log_prob == close(case.plain.complete("An old fox ", 1)[0].log_prob)


def sampling(model, case):
    samples = model.sample(
        5, seed=1, prefix="An old", contains="hen", exclude=["cat"], max_chars=30
    )
    assert len(samples) == 5
    for text in samples.texts:
        assert re.fullmatch("(?=.*hen)(?!.*cat)[Aa]n old.{,24}", text)
    greedy = model.sample(1, prefix="An old", top_k=1).texts[0]
    following = model.tokenize(greedy)[len(model.tokenize("An old"))]
    prediction = model.predict("An old")
    assert prediction[following] == close(prediction.probabilities.max())


def frequencies(model, case):
    found = dict(zip(model.vocabulary, model.frequencies(), strict=True))
    expected = dict(zip(case.plain.vocabulary, case.plain.frequencies(), strict=True))
    assert found == pytest.approx(expected, abs=0.03 if "blend" in case.kind else 1e-4)


def saving(model, case, name="copy.tally", **options):
    model.save(path := case.path.with_name(name), **options)
    copy = tg.load(path, **(case.options if name.endswith(".arpa") else {}))
    assert copy.score_many(TEXTS) == close(model.score_many(TEXTS))


def mixing(model, case):
    assert tg.mix([model, case.plain]).score_many(TEXTS) == close(model.score_many(TEXTS))


def pruning(model, case):
    pruned = tg.prune(model, threshold=0.003)
    assert sum(pruned.info().ngrams) < sum(model.info().ngrams)
    assert pruned.score_many(TEXTS) == close(
        tg.prune(case.plain, threshold=0.003).score_many(TEXTS)
    )


def checking(model, case):
    assert model.check()


FEATURES = {
    "`eval`, `score`, fragments, surprisal and entropy": [scoring, entropy],
    "`filter`, `classify`": [filtering],
    "`advance`, `token in model`, `tallygram.kenlm`": [stepping],
    "`predict`, `complete`": [predicting, completing],
    "`sample`, `frequencies`": [sampling, frequencies],
    "`convert` to `.tally`": [saving],
    "`convert` to ARPA, or `--compact`": [
        lambda model, case: saving(model, case, "copy.arpa"),
        lambda model, case: saving(model, case, compact=True),
    ],
    "`mix`, `prune`, `info --check`": [mixing, pruning, checking],
}


def manual():
    """Read the table: for each kind of model, whether each feature works."""
    page = (ROOT / "docs" / "models.md").read_text("utf-8")
    table = page.partition("## Kinds of model")[2].partition("\n## ")[0]
    (_, *columns), *rows = (row.split(" | ") for row in re.findall(r"^\| (.*) \|$", table, re.M))
    return {name: {row[0]: row[n] == "yes" for row in rows} for n, name in enumerate(columns, 1)}


def test_each_feature_works_or_is_refused_as_the_manual_says(case, subtests):
    works = manual()[case.column]
    assert list(works) == list(FEATURES)
    for feature, trials in FEATURES.items():
        for trial in trials:
            with subtests.test(trial.__name__):
                if works[feature]:
                    trial(case.model, case)
                else:
                    with pytest.raises(tg.UsageError, match=r"; .*(ARPA|without)"):  # The remedy.
                        trial(case.model, case)
