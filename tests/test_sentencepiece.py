"""SentencePiece models as tokenizers."""

import io
import math
import random

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from test_normalising import like_ccnet

import tallygram as tg
from tallygram.formats import container
from tallygram.scoring.scored import labels
from tallygram.text.preparation import Preparation

sentencepiece = pytest.importorskip("sentencepiece")
WORDS = "the red fox foxes old hen hens ran walked home 00 , .".split()  # noqa: SIM905
LINES = [" ".join(random.Random(n).choices(WORDS, k=6)) for n in range(200)]


@pytest.fixture(scope="module", params=[("unigram", []), ("unigram", ["☃!"]), ("bpe", [])])
def path(request, tmp_path_factory):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES), model_writer=(out := io.BytesIO()), vocab_size=34,
        model_type=request.param[0], user_defined_symbols=request.param[1], minloglevel=2,
        num_threads=1, hard_vocab_limit=False,
    )  # fmt: skip
    (path := tmp_path_factory.mktemp("pieces") / "sp.model").write_bytes(out.getvalue())
    return path


@example(lines=["☃!狐", "狸", "狐 r"])
@given(lines=st.lists(st.text("red fox狐狸☃!ﬁZ\t", max_size=12).map(str.strip), max_size=4))
def test_tokens_are_the_librarys_pieces(path, lines):
    spans = Preparation("subword", tokenizer=path.read_bytes()).split("\n".join([*lines, ""]))
    processor = sentencepiece.SentencePieceProcessor(str(path))
    for line, start, stop in zip(lines, spans.lines[:-1], spans.lines[1:], strict=True):
        assert labels(spans, slice(start, stop))[1:-1] == processor.encode_as_pieces(line)


def test_the_model_stores_it_and_samples_text(path, tmp_path):
    options = {"tokenizer": path, "order": 8, "smoothing": "additive", "alpha": 0}
    tg.train(["the red foxes ran"], **options).save(tmp_path / "m.tally")
    assert container.read(tmp_path / "m.tally")[0]["version"] == 2
    model = tg.load(tmp_path / "m.tally")
    for prefix in "", "the", "the red ":
        assert model.sample(1, prefix=prefix).texts == ["the red foxes ran"]


def test_unknown_text_pays_for_its_spelling(path):
    scores = next(tg.train(LINES, tokenizer=path).score_batches(["red 狐", "red 狐狸狐"]))
    assert scores["log_prob"][0] == scores["log_prob"][1] > scores["log_prob_spelled"][0]
    assert scores["log_prob_spelled"][1] < scores["log_prob_spelled"][0] - 20


def test_a_document_gets_the_perplexity_of_cc_net(path, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    processor = sentencepiece.SentencePieceProcessor(str(path))

    def pieces(text):
        return " ".join(processor.encode_as_pieces(like_ccnet(text)))

    arpa = tmp_path / "m.arpa"
    tg.train(map(pieces, [*LINES, "red 狐狸"]), unit="word", order=3).save(arpa)
    theirs = kenlm.Model(str(arpa))
    ours = tg.load(arpa, tokenizer=path, normalise="ccnet", split="none")
    documents = ["The RÉD fox\r\nran 42—home。\n\nOld hens", " red 狐狸 ☃ ", "hen"]
    losses = next(ours.score_batches(documents))["loss"]
    for line, loss in zip(map(pieces, documents), losses, strict=True):
        expected = 10 ** (-theirs.score(line) / (len(line.split()) + 1))
        assert math.exp(loss) == pytest.approx(expected, rel=1e-4)


def test_a_cut_file_is_refused(path, tmp_path):
    (tmp_path / "cut.model").write_bytes(path.read_bytes()[:100])
    with pytest.raises(tg.DataError, match=r"cut\.model is not a tokenizer"):
        tg.train(LINES, tokenizer=tmp_path / "cut.model")
