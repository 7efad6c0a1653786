"""The command line: shapes of output, exit statuses and messages."""

import json
import math
import os
import subprocess
import sys

import pytest

import tallygram as tg

BIGRAM = ["--order", 2, "--smoothing", "additive"]


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture
def trained(cli, write):
    write("a.txt", "aba\nada\n")
    assert cli("train", "a.txt", "-o", "one.tally", *BIGRAM).out == ""
    cli("train", "a.txt", "-o", "zero.tally", *BIGRAM, "--alpha", 0)


pytestmark = pytest.mark.usefixtures("trained")


def test_eval(cli):
    shown = cli("eval", "one.tally", "a.txt").out
    for part in ("0.994140", "1.434241", "2.702400", "1.386294", "order 2", "alpha 1"):
        assert part in shown
    result = strict(cli("eval", "one.tally", "a.txt", "a.txt", "--json").out)
    assert result["loss"] == result["loss_known"] == pytest.approx(0.994140, abs=1e-6)
    assert result["perplexity"] == result["perplexity_known"] == pytest.approx(math.exp(0.99414))
    assert result["uniform_loss"] == math.log(4)
    assert [result[key] for key in ("sequences", "predictions", "unknown", "impossible")] == [
        4,
        16,
        0,
        0,
    ]


def test_an_infinite_loss_is_a_result(cli):
    assert "'d' after 'b'" in cli("eval", "zero.tally", "-", stdin=b"abda\n").out
    result = strict(cli("eval", "zero.tally", "-", "--json", stdin=b"abda\n").out)
    assert (result["loss"], result["perplexity"], result["impossible"]) == (None, None, 1)


def test_score_keeps_rows_aligned(cli):
    text = b"aba\n\n z\tz\n"
    rows = [
        strict(line)
        for line in cli("score", "one.tally", "-", "--json", stdin=text).out.splitlines()
    ]
    assert [row["text"] for row in rows] == ["aba", "", " z\tz"]
    assert rows[1]["log_prob"] == -rows[1]["loss"] == pytest.approx(math.log(1 / 6))
    assert [(row["predictions"], row["unknown"]) for row in rows] == [(4, 0), (1, 0), (4, 3)]
    assert rows[2]["log_prob"] is None
    assert (
        cli("score", "one.tally", "-", stdin=text).out.splitlines()[2]
        == "inf\t-inf\t4\t3\tinf\tinf\t0.000000\t z\\tz"
    )


def test_explain_shows_the_context_that_matched(cli):
    cli("train", "a.txt", "-o", "kn.tally", "--order", 3)
    row = strict(cli("score", "kn.tally", "-", "--explain", "--json", stdin=b"abdaz\n").out)
    assert [token["token"] for token in row["tokens"]] == [*"abdaz", "</s>"]
    assert [token["context"] for token in row["tokens"]] == [1, 2, 0, 1, 0, 0]
    assert sum(token["loss"] for token in row["tokens"]) == pytest.approx(-row["log_prob"])
    shown = cli("score", "zero.tally", "-", "--explain", stdin=b"aba\n").out
    assert shown.splitlines()[3].split() == ["b", "0.25", "1.3863", "1"]


def test_predict(cli):
    assert cli("predict", "one.tally", "a", "--top", 2).out == "0.375000  </s>\n0.250000  b\n"
    cli("train", "a.txt", "-o", "open.tally", *BIGRAM, "--open-vocabulary")
    rows = strict(cli("predict", "open.tally", "a", "--top", 0, "--json").out)
    assert [(row["token"], row["kind"]) for row in rows] == [
        ("</s>", "end"), ("b", "token"), ("d", "token"), ("a", "token"), ("<unk>", "unknown"),
    ]  # fmt: skip
    assert [row["probability"] * 9 for row in rows] == pytest.approx([3, 2, 2, 1, 1])


def test_info(cli):
    info = strict(cli("info", "one.tally", "--json", "--check").out)
    assert [info[key] for key in ("order", "unit", "smoothing", "vocabulary_size", "ngrams")] == [
        2, "char", "additive", 4, [6, 6],
    ]  # fmt: skip
    assert info["check"]["ok"]
    cli("train", "a.txt", "-o", "kn.tally", "--order", 3)
    assert "fixed discount orders  1  2  3" in cli("info", "kn.tally").out


@pytest.mark.parametrize(("value", "message"), [(0.0, "'a' sums to"), (math.nan, "not a finite")])
def test_the_check_fails_on_a_wrong_probability(value, message, cli, tmp_path):
    model = tg.train(["aba", "ada"], order=2)
    model._model.log_probs[1][2] = value
    model.save(tmp_path / "wrong.tally")
    assert message in cli("info", "wrong.tally", "--check", status=1).err


@pytest.mark.parametrize(
    ("options", "training", "text", "cause"),
    [
        ([], "aba", "ABA", "letter case"),
        (["--unit", "word"], "a b , c .", "a b, c.", "punctuation"),
        (["--unit", "word"], "床 前 明 月 光", "床前明月光", "--unit char"),
    ],
)
def test_much_unknown_text_is_explained(options, training, text, cause, cli, write):
    cli("train", write("t.txt", training), "-o", "m.tally", *options)
    path = write("u.txt", text)
    for command in (
        ["eval", path],
        ["score", path],
        ["predict", text],
    ):
        assert cause in cli(command[0], "m.tally", *command[1:]).err
    assert "unknown" not in cli("eval", "m.tally", "t.txt").err


def test_counts_merge_on_the_command_line(cli, write, tmp_path):
    write("b.txt", "bad\n")
    cli("count", "a.txt", "-o", "all.counts", "--order", 3)
    cli("count", "all.counts", "b.txt", "-o", "all.counts")
    cli("train", "all.counts", "-o", "merged.tally")
    cli("train", "a.txt", "b.txt", "-o", "whole.tally", "--order", 3)
    assert (tmp_path / "merged.tally").read_bytes() == (tmp_path / "whole.tally").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train a.txt -o m --alpha 1 --smoothing witten-bell", 2, "only to additive"),
        ("train a.txt -o m --smoothing additive --alpha -1", 2, "--alpha"),
        ("train a.txt -o m --smoothing additive --alpha nan", 2, "--alpha"),
        ("train a.txt -o m --smoothing good-turing", 2, "kneser-ney"),
        ("train a.txt -o m --order 0", 2, "from 1 to 64"),
        ("train a.txt -o m --order 65", 2, "from 1 to 64"),
        ("train a.txt -o m --unit byte", 2, "char or word"),
        ("train a.txt -o m --memory lots", 2, "--memory"),
        ("train a.txt -o m --threads 0", 2, "--threads"),
        ("train a.txt -o m --encoding klingon", 2, "--encoding"),
        ("train a.txt -o m --weight-field n", 2, "needs --field"),
        ("train a.txt -o a.txt", 2, "also an input"),
        ("train a.txt -o m.tally.gz", 2, "only text can be compressed"),
        ("train a.txt", 2, "--output"),
        ("train a.txt -o absent/m", 1, "folder does not exist"),
        ("train absent.txt -o m", 1, "absent.txt: no such file"),
        ("eval absent.tally a.txt", 1, "absent.tally: no such file"),
        ("eval a.txt one.tally", 1, "not a Tallygram model"),
        ("eval one.tally -", 1, "standard input has no text"),
        ("eval one.tally a.txt --unit word", 1, "unit char"),
        ("predict zero.tally z", 1, "0/0"),
        ("predict one.tally a --top -1", 2, "--top"),
        ("filter one.tally a.txt", 2, "exactly one"),
        ("filter one.tally a.txt --keep 30", 2, "from 0 to 1"),
        ("filter one.tally - --calibrate -", 2, "cannot be both"),
        ("sample one.tally --suffix a --suffix b", 2, "--suffix once"),
        ("train a.txt -o -", 2, "name a file"),
        ("train a.txt -o m --scratch absent", 1, "absent"),
        ("score one.tally a.txt --annotate k", 2, "JSON Lines"),
    ],
)
def test_refusals(arguments, status, message, cli, tmp_path):
    assert message in cli(*arguments.split(), status=status).err
    assert not (tmp_path / "m").exists()
    assert (tmp_path / "a.txt").read_text() == "aba\nada\n"


def test_help_loads_no_heavy_library():
    code = "import sys; from tallygram.cli.app import run; run(['--help']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "train" in loaded.stdout.split()
    assert not {"numpy", "numba", "scipy"} & set(loaded.stdout.split())


@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
def test_a_closed_pipe_is_quiet(write):
    write("many.txt", "aba\n" * 500_000)
    command = f'"{sys.executable}" -m tallygram score one.tally many.txt | head -n 1'
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.stdout.endswith("aba\n")
    assert not [line for line in done.stderr.splitlines() if "compiling" not in line]


def test_bars_are_drawn_only_on_a_terminal(cli, monkeypatch, zipf):
    monkeypatch.setattr("tallygram.cli.output._PATIENCE", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "Counting" not in cli("train", zipf, "-o", "m.tally", "--unit", "word").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Counting" in cli("train", zipf, "-o", "m.tally", "--unit", "word").err
