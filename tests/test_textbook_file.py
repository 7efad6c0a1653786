"""examples/textbook.py, held equal to the engine."""

import ast
import math
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT

import tallygram as tg

PATH = ROOT / "examples" / "textbook.py"
textbook = SimpleNamespace(**runpy.run_path(str(PATH)))
LETTERS = "abcdefghijklmnopqrstuvwxyz"


def bigram(corpus, alpha):
    return tg.train(corpus, order=2, smoothing=tg.Additive(alpha))


def printed(path):
    command = sys.executable, "-X", "utf8", "-W", "error", PATH, path
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_it_is_short_and_needs_only_numpy():
    source = PATH.read_text("utf-8")
    nodes = list(ast.walk(ast.parse(source)))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert modules - sys.stdlib_module_names == {"numpy"}
    assert len(source.splitlines()) <= 100


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_its_table_and_losses_are_the_engine_s(names, alpha):
    train, valid, _ = tg.split(names)
    counts, model = textbook.count(train, LETTERS), bigram(train, alpha)
    table = textbook.normalise(counts, alpha)
    assert counts.tolist() == tg.count(train, order=2).matrix().tolist()
    assert table == pytest.approx(model.matrix(), abs=1e-6)
    for part in train, valid:  # At alpha 0, both validation losses are infinite.
        loss = textbook.loss(table, textbook.count(part, LETTERS))
        assert loss == pytest.approx(model.evaluate(part).loss, abs=1e-6)


def test_the_check_catches_dividing_the_columns():
    counts = textbook.count(["aba", "ada"], "abd")
    with pytest.raises(ValueError, match="sum to 1"):
        textbook.check(counts / counts.sum(axis=1))


def test_samples_follow_the_table_and_only_those_cut_off_are_marked():
    table, generator = np.array([[0, 1], [0.5, 0.5]]), np.random.default_rng(0)
    samples = [textbook.sample(table, "a", generator, limit=2) for _ in range(4000)]
    shares = {text: samples.count(text) / 4000 for text in set(samples)}
    assert shares == pytest.approx({"a": 0.5, "aa": 0.25, "aa [truncated]": 0.25}, abs=0.03)


def test_it_prints_the_engine_s_losses_and_repeats_its_samples(names):
    output = printed(names)
    assert output == printed(names)
    assert f"uniform: training loss {math.log(27):.6f}" in output
    assert f"alpha 1: training loss {bigram(names, 1).evaluate(names).loss:.6f}" in output


def test_validation_chooses_alpha_as_the_engine_would(names, capsys):
    words = names.read_text().split()
    textbook.choose_alpha(words, np.random.default_rng(1))
    shuffled = np.random.default_rng(1).permutation(words).tolist()
    train, valid, test = shuffled[:4130], shuffled[4130:4646], shuffled[4646:]
    best = min(textbook.ALPHAS, key=lambda alpha: bigram(train, alpha).evaluate(valid).loss)
    _, test_loss = capsys.readouterr().out.split(f"chooses alpha {best}. Test loss:")
    assert float(test_loss) == pytest.approx(bigram(train, best).evaluate(test).loss, abs=2e-6)


def test_a_small_file_as_windows_saves_it(tmp_path):
    (tmp_path / "words.txt").write_bytes("\ufeff.王.\r\n\r\n.d. \r\n".encode())
    output = printed(tmp_path / "words.txt")
    assert "alpha 1: training loss 0.994140" in output  # That of aba and ada.
    assert "too few words" in output
