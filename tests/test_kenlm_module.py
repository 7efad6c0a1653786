"""`tallygram.kenlm` against the real module, and under the libraries that import it."""

import copy
import json
import math
import pickle
import sys

import numpy as np
import pytest
from conftest import peer
from test_clients import lines_of, lmplz, run
from test_kenlm_binaries import GAPPY

import tallygram as tg
from tallygram import kenlm

SENTENCES = [
    *("", " ", "and god said", " and\tgod\nsaid\r\n", b"and \xff god", "and god\xa0said zzz"),
    *("and god </s>", "<s> and god", "and <s> god </s> said", "\ufeffand the", "<unk> the <UNK>"),
    "and the lord said unto moses " * 500,
]

# Each script runs with the real module or with ours, as its first argument says.
CHOOSE = """
import json, sys
if sys.argv[1] == "ours":
    sys.modules["kenlm"] = None  # As if it were not installed.
    from tallygram import kenlm
    kenlm.install()
request = json.load(sys.stdin)
"""
DECODE = """
import numpy as np
from pyctcdecode import build_ctcdecoder

labels, random = ["", *" abcdefghijklmnopqrstuvwxyz"], np.random.default_rng(0)
decoders = [build_ctcdecoder(labels, path) for path in (None, *request["models"])]
texts = []
for line in request["lines"]:
    frames = random.normal(0, 1.7, (2 * len(line), len(labels)))
    frames[np.arange(len(frames)), [i for c in line for i in (labels.index(c), 0)]] += 6
    texts.append([decoder.decode(frames, beam_width=20) for decoder in decoders])
print(json.dumps(texts))
"""
PERPLEXITIES = """
from datatrove.utils import perplexity

files = request["files"]
perplexity.cached_asset_path_or_download = lambda url: files[url.rpartition(".")[2]]
model = perplexity.KenlmModel.from_pretrained("wikipedia", "en")
print(json.dumps([model.get_perplexity(document) for document in request["documents"]]))
"""


def with_each_module(script, **request):
    peer("kenlm")
    return [
        json.loads(run(sys.executable, "-c", CHOOSE + script, m, input=json.dumps(request)).stdout)
        for m in ("ours", "theirs")
    ]


@pytest.fixture(scope="module")
def files(kjv, kenlm_bin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("module")
    (folder / "text").write_text(kjv["valid"].read_text("utf-8").lower(), "utf-8")
    arpa = lmplz(kenlm_bin, folder / "text", folder / "m.arpa", 3)
    run(kenlm_bin / "build_binary", arpa, folder / "m.bin")
    tg.load(arpa).save(folder / "m.tally")
    return {name: str(folder / f"m.{name}") for name in ("arpa", "bin", "tally")}


@pytest.mark.parametrize("name", ["arpa", "bin"])
def test_sentences_and_fragments(name, files):
    ours, theirs = kenlm.Model(files[name]), peer("kenlm").Model(files[name])
    for sentence in SENTENCES:
        assert ours.perplexity(sentence) == pytest.approx(theirs.perplexity(sentence), rel=1e-5)
        for ends in (True, True), (True, False), (False, True), (False, False):
            expected = theirs.score(sentence, *ends)
            assert ours.score(sentence, *ends) == pytest.approx(expected, rel=1e-6)
            found, expected = (list(model.full_scores(sentence, *ends)) for model in (ours, theirs))
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["arpa", "bin", "tally"])
def test_states(name, files):
    def walk(module, model, begin):
        states, scores = [module.State()], []
        getattr(model, begin)(states[0])
        for word in ["the", "lord", "zzz", "the", "lord", "said", "<s>", "and", "</s>"]:
            states.append(module.State())
            full = model.BaseFullScore(states[-2], word, module.State())
            score = model.BaseScore(states[-2], word, states[-1])
            scores.append((score, full.log_prob, full.ngram_length, full.oov))
        return scores, [[one == other for one in states] for other in states]

    real = peer("kenlm")
    for begin in "BeginSentenceWrite", "NullContextWrite":
        scores, equal = walk(kenlm, kenlm.Model(files[name]), begin)
        expected, expected_equal = walk(real, real.Model(files["bin"]), begin)
        np.testing.assert_allclose(scores, expected, rtol=0, atol=1e-5)
        assert equal == expected_equal


def test_the_rest_of_the_interface(files):
    real, config = peer("kenlm"), kenlm.Config()
    config.load_method, config.show_progress = kenlm.LoadMethod.LAZY, False
    ours, theirs = kenlm.LanguageModel(files["bin"].encode(), config), real.Model(files["bin"])
    assert (ours.order, ours.path, repr(ours)) == (theirs.order, theirs.path, repr(theirs))
    for word in "god", b"god", "zzz", "", "<s>", "</s>", "<unk>", "and god", b"\xff":
        assert (word in ours) == (word in theirs)
    for name in "LoadMethod", "ARPALoadComplain":
        constants = {k: v for k, v in vars(getattr(real, name)).items() if k.isupper()}
        assert constants.items() <= vars(getattr(kenlm, name)).items()
    assert {name for name in dir(real.Model) if name[0] != "_"} <= set(dir(ours))
    assert len(pickle.dumps(ours)) < 300
    state = kenlm.State()
    ours.BeginSentenceWrite(state)
    kept = copy.copy(state)
    again = pickle.loads(pickle.dumps(ours)).BaseScore(state, "and", state)
    assert again == ours.BaseScore(kept, "and", kenlm.State())
    assert len({state, kept, copy.deepcopy(kept)}) == 2
    with pytest.raises(tg.UsageError, match="did not come from this model"):
        kenlm.Model(files["arpa"]).BaseScore(state, "god", kenlm.State())
    with pytest.raises(OSError, match="Cannot read model 'absent'"):
        kenlm.Model("absent")
    with pytest.raises(TypeError):
        ours.score(["and"])


def test_an_arpa_file_without_unk_gives_unknown_words_minus_100(write):
    model = kenlm.Model(write("gappy.arpa", GAPPY))
    assert model.score("zzz") == pytest.approx(-0.3 - 100 - 0.7)


def test_a_tally_file_prepares_text_as_it_was_trained(tmp_path):
    model = tg.train(["Red fox, run!"], unit="word", lowercase=True, punctuation=True, order=2)
    model.save(tmp_path / "m.tally")
    opened = kenlm.Model(tmp_path / "m.tally")
    assert opened.score("RED fox!") == pytest.approx(model.score("red fox !") / math.log(10))
    assert opened.perplexity(b"RED fox!") == pytest.approx(model.evaluate(["RED fox!"]).perplexity)
    assert opened.score("red </s>", eos=False) == opened.score("red")


def test_a_character_model_is_refused_unless_its_characters_are_words(tmp_path):
    tg.train(["ab"]).save(tmp_path / "characters.tally")
    with pytest.raises(OSError, match=r"characters\.tally.*--unit word"):
        kenlm.Model(tmp_path / "characters.tally")
    (spaced := tg.train(["a b"], unit="word")).save(tmp_path / "spaced.tally")
    found = kenlm.Model(tmp_path / "spaced.tally").score("a b")
    assert found == pytest.approx(spaced.score("a b") / math.log(10))


def test_a_subword_model_steps_by_pieces_and_refuses_words(write, tmp_path):
    peer("tokenizers")
    pieces = [[piece, -2.0] for piece in ["<unk>", "▁fox", "▁hen", "es"]]
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
    unigram = {"type": "Unigram", "unk_id": 0, "vocab": pieces}
    settings = {"version": "1.0", "model": unigram, "pre_tokenizer": spaces, "decoder": spaces}
    tg.train(["foxes"], tokenizer=write("t.json", json.dumps(settings))).save(tmp_path / "m.tally")
    model, state = kenlm.Model(tmp_path / "m.tally"), kenlm.State()
    model.BeginSentenceWrite(state)
    total = sum(model.BaseScore(state, piece, state) for piece in ["▁fox", "es", "▁hen", "</s>"])
    assert total == pytest.approx(model.score("foxes hen"))
    assert "foxes" not in model
    with pytest.raises(tg.UsageError, match=r"'foxes' is not a piece.*--unit word"):
        model.BaseScore(state, "foxes", state)


@pytest.mark.parametrize("hide_kenlm", [True, False])
def test_pyctcdecode_may_be_imported_first_and_loads_what_it_saves(hide_kenlm, tmp_path):
    peer("pyctcdecode")
    tg.train(["ab"] * 5, unit="word", order=2).save(tmp_path / "m.tally")
    (tmp_path / "saved").mkdir()
    script = """
import numpy as np
from pyctcdecode import BeamSearchDecoderCTC, build_ctcdecoder
from tallygram import kenlm

kenlm.install(), kenlm.install()
labels, frames = ["", " ", "a", "b", "c"], np.log([[0, 0, 1, 0, 0], [0, 0, 0, 0.45, 0.55]])
decoder = build_ctcdecoder(labels, "m.tally", unigrams=["ab"])
decoder.save_to_dir("saved")
for each in build_ctcdecoder(labels), decoder, BeamSearchDecoderCTC.load_from_dir("saved"):
    print(each.decode(frames))
"""
    script = "import sys; sys.modules['kenlm'] = None" * hide_kenlm + script
    assert run(sys.executable, "-c", script, cwd=tmp_path).stdout.split() == ["ac", "ab", "ab"]


def test_install_satisfies_libraries_that_ask_what_is_installed():
    script = """
import importlib.metadata, importlib.util
from tallygram import kenlm as ours
ours.install(), ours.install()
import kenlm
assert kenlm is ours and importlib.util.find_spec("kenlm")
for found in importlib.metadata.distributions(), importlib.metadata.distributions(name="kenlm"):
    assert [(d.name, d.version) for d in found].count(("kenlm", "0.3.0+tallygram")) == 1
assert not list(importlib.metadata.distributions(name="absent"))
"""
    run(sys.executable, "-c", script)


def test_pyctcdecode_gives_the_same_transcripts(files, kjv):
    peer("pyctcdecode")
    words = [filter(str.isalpha, line.lower().split()) for line in lines_of(kjv["test"], 8)]
    lines = [" ".join(list(line)[:8]) for line in words]
    ours, theirs = with_each_module(DECODE, models=[files["arpa"], files["bin"]], lines=lines)
    assert ours == theirs
    assert any(alone != helped for alone, helped, _ in ours)


def test_datatrove_and_one_command_give_cc_nets_perplexities(kjv, kenlm_bin, cli, tmp_path):
    peer("datatrove")
    sentencepiece, text = peer("sentencepiece"), kjv["valid"].read_text("utf-8").lower().split("\n")
    files = {"model": str(tmp_path / "en.sp.model"), "bin": str(tmp_path / "en.arpa.bin")}
    with open(files["model"], "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(text), model_writer=file, vocab_size=600, minloglevel=2
        )
    pieces = sentencepiece.SentencePieceProcessor(files["model"]).encode(text, out_type=str)
    (tmp_path / "pieces").write_text("\n".join(map(" ".join, pieces)), "utf-8")
    arpa = lmplz(kenlm_bin, tmp_path / "pieces", tmp_path / "m.arpa", 5, "--discount_fallback")
    run(kenlm_bin / "build_binary", arpa, files["bin"])
    lines = lines_of(kjv["test"], 200)
    documents = [*lines[:5], "\n".join(lines), "Café «Noël» — 7 fois…\n\n中文，好。"]
    ours, theirs = with_each_module(PERPLEXITIES, files=files, documents=documents)
    assert ours == theirs

    records = "".join(json.dumps({"text": document}) + "\n" for document in documents)
    (tmp_path / "documents.jsonl").write_text(records)
    assert "Give its .model file with --tokenizer" in cli("eval", files["bin"], kjv["test"]).err
    options = "--tokenizer", files["model"], "--normalise", "ccnet", "--split", "none", "--json"
    scores = cli("score", files["bin"], "documents.jsonl", "--field", "text", *options).out
    found = [math.exp(json.loads(line)["loss"]) for line in scores.splitlines()]
    assert found == pytest.approx(theirs, abs=0.06, rel=1e-4)  # datatrove rounds to one place.
