"""What it costs to start: a first run, commands on tiny files, and opening a model."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from bench import TALLYGRAM, Bench, MissingInputError, Rows, fresh, job, load_kenlm, read, tallygram
from corpora import corpus
from measure import Usage, run, script, timed
from report import at_most, beside, faster, within

import tallygram as tg


def nltk_bigram(names: str) -> None:
    """Train the add-one bigram, and print its entropy on the same names."""
    from nltk.lm import Laplace
    from nltk.lm.preprocessing import pad_both_ends, padded_everygram_pipeline
    from nltk.util import bigrams

    with open(names, encoding="utf-8") as file:
        model, lines = Laplace(2), file.read().splitlines()
    model.fit(*padded_everygram_pipeline(2, lines))
    print(model.entropy([pair for line in lines for pair in bigrams(pad_both_ends(line, n=2))]))


def train_and_score(training: str, held_out: str) -> None:
    """Print the seconds of the second round, which leaves out starting and compiling."""
    from time import perf_counter

    import tallygram as tg

    for _ in range(2):
        start = perf_counter()
        model = tg.train(training, unit="word", order=5)
        trained = perf_counter()
        model.score_many(held_out, threads=1)
        seconds = [trained - start, perf_counter() - trained]
    print(seconds)


def score_line(path: str, line: str) -> None:
    import tallygram as tg

    tg.load(path).score(line)


@job()
def train_names(bench: Bench) -> Rows:
    """Train and evaluate the add-one bigram on 32 k names, warm and with an empty cache."""
    names = bench.data("names.txt")

    def bigram(*command: object) -> Usage:
        settings = "--order", 2, "--smoothing", "additive", "--alpha", 1, "-o", fresh(bench.model)
        return run(*command, "train", names, *settings) + run(*command, "eval", bench.model, names)

    warm, first, peer = bench.race(
        lambda: bigram(TALLYGRAM),
        lambda: bigram("env", f"NUMBA_CACHE_DIR={tempfile.mkdtemp(dir=bench.scratch)}", TALLYGRAM),
        lambda: script(nltk_bigram, names),
    )
    yield faster("train + eval; NLTK Laplace", warm.seconds, peer.seconds, times=2)
    yield faster("the first run ever; the same", first.seconds, peer.seconds, times=4)
    yield at_most("its peak memory; the same", first.megabytes, 45, "MB", peer=peer.megabytes)


@job("kjv")
def tiny_files(bench: Bench) -> Rows:
    """Commands that train on 200 lines and score 60, and --help."""
    text = bench.write("train.txt", read(bench.text())[:200])
    test = bench.write("test.txt", bench.held_out()[:60])
    ours, peer = bench.race(
        lambda: bench.train(text=text), lambda: bench.kenlm("--discount_fallback", text=text)
    )
    yield beside("train; lmplz + build_binary", ours.seconds, peer.seconds, "s")
    for command, detail in ("eval", "summary"), ("score", "sentence"), ("score --explain", "word"):
        ours, peer = bench.race(
            partial(tallygram, *command.split(), bench.model, test, stdout=bench.output),
            partial(bench.query, detail, test),
        )
        yield beside(f"{command}; query", ours.seconds, peer.seconds, "s")
    (ours,) = bench.race(lambda: tallygram("--help"))
    yield at_most("--help", ours.seconds, 0.2, "s")


@job("kjv", "gcide")
def load_and_score(bench: Bench) -> Rows:
    """Open a model and score one line, in a Python that has already started."""
    bench.build_both()
    line = bench.held_out()[0]
    plain, probing, peer = bench.race(
        partial(timed, lambda: tg.load(bench.model).score(line)),
        partial(timed, lambda: tg.load(bench.binary).score(line)),
        partial(timed, lambda: load_kenlm(bench.binary).score(line)),
    )
    yield beside("load and one score, plain; kenlm", plain.seconds, peer.seconds, "s")
    yield beside("load and one score, probing; kenlm", probing.seconds, peer.seconds, "s")


@job("linux")
def open_large(bench: Bench) -> Rows:
    """Open a 1.4 GB model, verify every byte and score one line, as whole processes."""
    bench.train(text=corpus("kjv"), to=(small := bench.scratch / "small.tally"))
    bench.train()
    text = bench.write("line.txt", [line := "static int count ;"])
    python, command, floor = bench.race(
        lambda: script(score_line, bench.model, line),
        lambda: tallygram("score", bench.model, text),
        lambda: tallygram("score", small, text),
    )
    yield at_most("open and score one line, from Python", python.seconds, 0.35, "s")
    label = "the same by command; ours with a small model"
    yield at_most(label, command.seconds, 0.35, "s", peer=floor.seconds)


@job("gcide")
def native(bench: Bench) -> Rows:
    """Train and score in bulk, against kernels compiled for this very processor. Needs --native."""
    if not bench.native:
        raise MissingInputError("give --native PYTHON")
    given = train_and_score, bench.text(), bench.write("long.txt", bench.held_out() * 10)
    rounds = [
        (script(*given).json(), script(*given, python=bench.native).json())
        for _ in range(bench.runs)
    ]
    for label, best in zip(("train", "score_many"), np.min(rounds, axis=0).T, strict=True):
        yield within(f"{label}; native kernels", *best, "s", times=1.05)


@job(on_request=True)
def demo(bench: Bench) -> Rows:
    """`make demo` in a fresh clone, which installs from the package index."""
    run("git", "clone", Path(__file__).parents[2], clone := bench.scratch / "clone")
    used = run("env", "-u", "PYTHONPATH", "-u", "NUMBA_CACHE_DIR", "make", "-C", clone, "demo")
    yield at_most("make demo, in twice what 0.2.0 took on Zen 3", used.seconds, 106, "s")
