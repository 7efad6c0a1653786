"""Size, error and speed of compact models, beside KenLM's 8-bit trie and its probing model."""

import numpy as np
from bench import TRIE, Bench, Rows, fresh, job, load_kenlm, tallygram
from corpora import corpus
from report import agrees, faster, within

import tallygram as tg

from .scoring import score_loop, score_many


def compare(bench: Bench, unit: str, order: int) -> Rows:
    """Make all three files from one model, so that they start from the same probabilities."""
    small, trie = bench.scratch / "small.tally", bench.scratch / "trie.bin"
    tallygram("train", bench.text(), "--unit", unit, "--order", order, "-o", bench.model)
    tallygram("convert", bench.model, "-o", bench.arpa)
    bench.build_binary()
    made, built = bench.race(
        lambda: tallygram("convert", bench.model, "-o", fresh(small), "--compact"),
        lambda: bench.build_binary("-a", 255, *TRIE, to=trie),
        most_runs=1 if bench.corpus == "linux" else 2,
    )
    yield faster(f"{unit}: make the file; build_binary trie", made.seconds, built.seconds, times=4)

    sizes = [path.stat().st_size / bench.ngrams() for path in (small, trie)]
    yield within(f"{unit}: bytes an n-gram; 8-bit trie", *sizes, "B", times=0.75)

    lines = spaced = bench.held_out()
    if unit == "char":
        spaced = [" ".join(c.replace(" ", "<U+0020>") for c in line) for line in lines]
    # Pruning first makes each context sum to 1, and at its own size it then removes nothing.
    models = tg.load(bench.model), tg.load(small), tg.prune(tg.load(small), size=bench.ngrams())
    losses = [model.token_table(lines, entropy=False)["loss"] for model in models]
    plain, rounded, renormalised = np.exp(np.mean(losses, axis=1))
    yield agrees(f"{unit}: perplexity; plain", rounded, plain, percent=0.2)
    yield agrees(f"{unit}: the same renormalised; plain", renormalised, plain, percent=0.2)
    exact, quantised = (
        np.log(10) * np.array([score[0] for line in spaced for score in model.full_scores(line)])
        for model in map(load_kenlm, (bench.binary, trie))
    )
    errors = np.abs(losses[1] - losses[0]).mean(), np.abs(quantised - exact).mean()
    yield within(f"{unit}: a token's mean error; 8-bit trie", *errors, "nats", times=1)

    ours, peer = bench.race(score_many(small, lines), score_loop(bench.binary, spaced))
    yield faster(f"{unit}: score_many; probing", ours.seconds, peer.seconds, times=1.2)

    text, tiny = bench.write("held-out.txt", lines), bench.scratch / "tiny.tally"
    tallygram("train", corpus("kjv", "test"), "--order", 1, "-o", tiny)
    used, bare = (tallygram("eval", model, text, "--threads", 1) for model in (small, tiny))
    allowed = bare.megabytes + small.stat().st_size / 1e6
    label = f"{unit}: memory to score; its file and a run with a tiny model"
    yield within(label, used.megabytes, allowed, "MB", times=1)


@job("kjv")
def compact_small(bench: Bench) -> Rows:
    """Words at order 5, and characters at order 6, the most that KenLM takes."""
    yield from compare(bench, "word", 5)
    yield from compare(bench, "char", 6)


@job("gcide")
def compact(bench: Bench) -> Rows:
    """The word model of 9 M tokens."""
    return compare(bench, "word", 5)


@job("fortunes", "manuals")
def compact_untuned(bench: Bench) -> Rows:
    """The word models of the two corpora that played no part in the design."""
    return compare(bench, "word", 5)


@job("linux", on_request=True)
def compact_large(bench: Bench) -> Rows:
    """The word model of 90 M tokens. KenLM's two files take minutes to build."""
    return compare(bench, "word", 5)
