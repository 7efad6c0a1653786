"""KenLM and pyctcdecode use our files, and we use KenLM's."""

import json
import math
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import CACHE, ROOT, peer, require

import tallygram as tg

LN_10 = math.log(10)

DECODE = """
import json, sys
import numpy as np
from pyctcdecode import build_ctcdecoder
from pyctcdecode.language_model import load_unigram_set_from_arpa

path, labels, frames = json.load(sys.stdin)
texts = [build_ctcdecoder(labels, lm).decode(np.log(frames)) for lm in (None, path)]
print(json.dumps([*texts, sorted(load_unigram_set_from_arpa(path))]))
"""


def lines_of(path, size=None):
    return path.read_text("utf-8").splitlines()[:size]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def lmplz(kenlm_bin, text, arpa, order, *options):
    files = "-T", arpa.parent, "--text", text, "--arpa", arpa
    run(kenlm_bin / "lmplz", "-o", order, "-S", "100M", *files, *options)
    return arpa


def assert_agree(model, path, lines, spell=str):
    """Require KenLM's log probability of every token within 1e-4 of ours, in nats."""
    client = peer("kenlm").Model(str(path))
    theirs = [score for line in lines for score, _, _ in client.full_scores(spell(line))]
    ours = [-token.loss for line in lines for token in model.explain(line)]
    assert client.order == model.order
    np.testing.assert_allclose(np.array(theirs) * LN_10, ours, rtol=0, atol=1e-4)


@pytest.fixture(scope="module")
def models(kjv):
    """Every way to come by a model."""
    lines = lines_of(kjv["train"])
    early, late, valid = lines[:1500], lines[-1000:], lines_of(kjv["valid"], 300)

    def train(text=early, **options):
        return tg.train(text, unit="word", **options)

    mixed = tg.mix([train(order=4), train(late, order=3, smoothing="witten-bell")], valid=valid)
    return {
        **{f"order {order}": train(order=order) for order in (2, 3, 5, 6)},
        **{name: train(order=3, smoothing=name) for name in ("witten-bell", "additive", "uniform")},
        "open additive": train(order=2, smoothing="additive", open_vocabulary=True),
        "fitted": train(order=4, valid=valid),
        "tuned": tg.tune(early, valid=valid, unit="word", order=[2, 3]).model,
        "mixed": mixed,
        "pruned": tg.prune(train(), size=12_000),
        "mixed and pruned": tg.prune(mixed, threshold=1e-5),
        "pruned to few": tg.prune(train(), threshold=1e-2),
    }


@pytest.mark.parametrize("structure", [None, "probing", "trie"])
def test_kenlm_scores_our_files_as_we_do(structure, models, kjv, kenlm_bin, tmp_path, subtests):
    unseen, seen = lines_of(kjv["test"], 60), lines_of(kjv["train"], 30)
    for name, model in models.items():
        with subtests.test(name):
            path = tmp_path / "m.arpa"
            model.save(path)
            if structure:
                built = run(kenlm_bin / "build_binary", structure, path, tmp_path / "m.bin")
                assert "missing" not in built.stderr
                path = tmp_path / "m.bin"
            # KenLM has no zero for a closed model to give an unknown word.
            lines = [line for line in [*unseen, *seen, ""] if model.score(line) > -math.inf]
            assert len(lines) > len(seen) + 1
            assert_agree(model, path, lines)


def test_kenlm_reads_escapes_and_compression(tmp_path):
    lines = ["st. john", "a b", "a_b"]
    model = tg.train(lines, order=3)
    model.save(tmp_path / "m.arpa")
    assert_agree(
        model, tmp_path / "m.arpa", lines, lambda s: " ".join(s).replace("   ", " <U+0020> ")
    )
    model = tg.train(["x <s> <UNK> y", "y </s> x"], order=2, unit="word")
    model.save(tmp_path / "m.arpa.gz")
    lines = ["x <s> <UNK> zz y", "y </s> x"]
    assert_agree(model, tmp_path / "m.arpa.gz", lines, lambda s: s.replace("<", "<U+003C>"))


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_kneser_ney_is_lmplzs(order, kjv, kenlm_bin, tmp_path):
    arpa = lmplz(kenlm_bin, kjv["train"], tmp_path / "k.arpa", order)
    ours, imported = tg.train(kjv["train"], order=order, unit="word"), tg.load(arpa)
    with kjv["test"].open() as text:
        report = run(kenlm_bin / "query", "-v", "summary", arpa, stdin=text).stdout
    theirs = [float(value) for value in re.findall(r"Perplexity \w+ OOVs:\s(\S+)", report)]
    for model in ours, imported:
        found = model.evaluate(kjv["test"])
        assert [found.perplexity, found.perplexity_known] == pytest.approx(theirs, rel=1e-4)
    assert imported.info().ngrams == ours.info().ngrams
    assert imported.check()


@pytest.mark.parametrize(
    "pruning", [[], ["0", "0", "1"], ["0", "1", "1"], ["1", "1", "2"]], ids=str
)
def test_we_score_lmplzs_files_as_kenlm_does(pruning, kjv, kenlm_bin, tmp_path):
    options = ["--prune", *pruning] if pruning else []
    arpa = lmplz(kenlm_bin, kjv["valid"], tmp_path / "k.arpa", 5, *options)
    assert_agree(tg.load(arpa), arpa, lines_of(kjv["test"], 300))


def test_kenlm_reads_other_dialects_once_converted(data, tmp_path):
    for source in sorted((data / "arpa").iterdir()):
        if (model := tg.load(source)).order > 1:
            model.save(tmp_path / "m.arpa")
            assert_agree(model, tmp_path / "m.arpa", model.sample(30, seed=0, truncate_at=9).texts)


@pytest.mark.parametrize("name", ["order 3", "mixed and pruned"])
def test_pyctcdecode_decodes_with_our_file(name, models, tmp_path):
    python = CACHE / "pyctcdecode" / "bin" / "python"
    require(python.exists(), "needs pyctcdecode: run benchmarks/peers.sh")
    models[name].save(tmp_path / "m.arpa")
    # The sound alone favours "land" and "sad"; only the words around them say otherwise.
    heard, meant = "and the land god sa-d unto", "and the lord god said unto"
    labels = ["", *" abcdefghijklmnopqrstuvwxyz"]
    frames = np.full((len(heard), len(labels)), 1e-6)
    for frame, likelier, right in zip(frames, heard, meant, strict=True):
        frame[labels.index(likelier.strip("-"))] += 0.55
        frame[labels.index(right)] += 0.45
    request = [str(tmp_path / "m.arpa"), labels, frames.tolist()]
    alone, helped, words = json.loads(run(python, "-c", DECODE, input=json.dumps(request)).stdout)
    assert (alone, helped) == (heard.replace("-", ""), meant)
    assert set(words) == {"<s>", *map(str, models[name].vocabulary)}


def test_the_recipe_for_pyctcdecode_runs_as_printed(cli, write):
    peer("pyctcdecode")
    page = (ROOT / "docs/speech.md").read_text("utf-8").partition("## CTC models")[2]
    command, recipe = re.findall(r"(?s)```(?:sh|py)\n(.*?)```", page)
    write("sentences.txt", "red fox\nold hen\nred hen\n")
    cli(*command.split()[1:])
    # The sound alone favours "fix".
    sound = """
import numpy as np
labels = ["", *" abcdefghijklmnopqrstuvwxyz"]
logits = 12.0 * np.eye(len(labels))[[labels.index(letter) for letter in "red fix"]]
logits[5, labels.index("o")] = 11.5
"""
    assert run(sys.executable, "-c", sound + recipe + "print(text)").stdout == "red fox\n"
