"""Test perplexity, against the models that lmplz estimates."""

import logging
import math
import random
import re
from itertools import product
from pathlib import Path

from bench import KENLM, Bench, Rows, fresh, job, tallygram
from corpora import corpus
from measure import run
from report import agrees, at_most, lower

import tallygram as tg


def perplexity(model: Path, name: str, *, known: bool) -> float:
    figures = tallygram("eval", model, corpus(name, "test"), "--json").json()
    return figures["perplexity_known" if known else "perplexity"]


def kenlm_perplexity(model: Path, name: str, *, known: bool) -> float:
    summary = run(KENLM / "query", "-v", "summary", model, stdin=corpus(name, "test")).output
    label = "excluding" if known else "including"
    return float(re.findall(rf"Perplexity {label} OOVs:\s*(\S+)", summary)[0])


def compare_tuned(bench: Bench, name: str) -> Rows:
    bench.train(name, "--valid", corpus(name, "valid"))
    bench.lmplz(name)
    ours = perplexity(bench.model, name, known=True)
    peer = kenlm_perplexity(bench.arpa, name, known=True)
    yield lower(f"tuned perplexity, known words, {name}; lmplz", ours, peer, percent=1.2)


@job
def perplexity_closed_form(bench: Bench) -> Rows:
    """Kneser-Ney agrees with lmplz at orders 2 to 5."""
    for name in "kjv", "gcide":
        for order in range(2, 6):
            bench.train(name, order=order)
            bench.lmplz(name, order=order)
            ours = perplexity(bench.model, name, known=False)
            peer = kenlm_perplexity(bench.arpa, name, known=False)
            yield agrees(f"perplexity, {name}, order {order}; lmplz", ours, peer, percent=0.01)


@job
def perplexity_tuned(bench: Bench) -> Rows:
    """Tuned Kneser-Ney beats lmplz at order 5, on 0.8 M to 9 M tokens."""
    for name in "kjv", "fortunes", "manuals", "gcide":
        yield from compare_tuned(bench, name)


@job
def perplexity_tuned_90m(bench: Bench) -> Rows:
    """The same on 90 M tokens."""
    yield from compare_tuned(bench, "linux")


@job
def perplexity_tuned_small(bench: Bench) -> Rows:
    """With 200 or 2,000 training lines, tuning is at worst a little behind the closed form."""
    logging.getLogger("tallygram").setLevel(logging.ERROR)  # Unknown words are expected.
    texts = {"char": bench.data("names.txt"), "word": corpus("kjv")}
    for (unit, path), size in product(texts.items(), (200, 2000)):
        lines, changes = path.read_text().splitlines(), []
        for seed, order in product(range(5), (2, 3, 5)):
            drawn = random.Random(seed).sample(lines, size + size // 8 + 3000)
            counts = tg.count(drawn[:size], order=order, unit=unit)
            closed, tuned = (
                tg.train(counts, valid=valid).evaluate(drawn[-3000:])
                for valid in (None, drawn[size:-3000])
            )
            changes += tuned.loss - closed.loss, tuned.loss_known - closed.loss_known
        label = f"tuned over closed-form perplexity, {size:,} lines of {path.stem}: worst of 15"
        yield at_most(label, 100 * math.expm1(max(changes)), 0.2, "%")


@job
def perplexity_pruned(bench: Bench) -> Rows:
    """Pruning beats lmplz --prune at the same number of n-grams."""
    pruned = bench.scratch / "pruned.tally"
    for name in "kjv", "gcide":
        bench.train(name)
        for thresholds in "0 0 1", "0 1 1":
            bench.lmplz(name, "--prune", *thresholds.split())
            size = bench.arpa_ngrams()
            tallygram("prune", bench.model, "--size", size, "-o", fresh(pruned))
            if (kept := bench.ngrams(pruned)) > size:
                raise ValueError(f"pruning to {size} n-grams left {kept}")
            ours = perplexity(pruned, name, known=False)
            peer = kenlm_perplexity(bench.arpa, name, known=False)
            label = f"pruned perplexity, {name}, {size:,} n-grams; lmplz --prune {thresholds}"
            yield lower(label, ours, peer, percent=1)


@job
def loss_names(bench: Bench) -> Rows:
    """The test loss of the model that tune chooses for the names."""
    train, valid, test = (bench.data(f"names-{part}.txt") for part in ("train", "valid", "test"))
    tuned = tallygram("tune", train, "--valid", valid, "--test", test, "-o", bench.model, "--json")
    yield at_most("tune, names: test loss", tuned.json()["test_loss"], 1.972, "nats")
