"""Test perplexity, against the models that lmplz estimates."""

import math
import random
import re
from itertools import product
from pathlib import Path

from bench import KENLM, Bench, Rows, fresh, job, read, tallygram
from corpora import corpus
from measure import run
from report import agrees, at_most, lower

import tallygram as tg


def kenlm_perplexity(model: Path, text: Path, *, known: bool) -> float:
    summary = run(KENLM / "query", "-v", "summary", model, stdin=text).output
    label = "excluding" if known else "including"
    return float(re.findall(rf"Perplexity {label} OOVs:\s*(\S+)", summary)[0])


def perplexities(bench: Bench, model: Path, *, known: bool) -> tuple[float, float]:
    """Return the test perplexity of `model` and of `bench.arpa`, perhaps on known words only."""
    text = bench.text("test")
    ours = tallygram("eval", model, text, "--json").json()["perplexity" + "_known" * known]
    return ours, kenlm_perplexity(bench.arpa, text, known=known)


@job("kjv", "gcide")
def perplexity_closed_form(bench: Bench) -> Rows:
    """Kneser-Ney agrees with lmplz at orders 2 to 5."""
    for order in range(2, 6):
        bench.train(order=order)
        bench.lmplz(order=order)
        both = perplexities(bench, bench.model, known=False)
        yield agrees(f"perplexity, order {order}; lmplz", *both, percent=0.01)


@job("kjv", "fortunes", "manuals", "gcide")
def perplexity_tuned(bench: Bench) -> Rows:
    """Tuned Kneser-Ney beats lmplz at order 5."""
    bench.train("--valid", bench.text("valid"))
    bench.lmplz()
    both = perplexities(bench, bench.model, known=True)
    yield lower("tuned perplexity, known words; lmplz", *both, percent=1.2)


@job("linux")
def perplexity_tuned_90m(bench: Bench) -> Rows:
    """The same on 90 M tokens."""
    return perplexity_tuned(bench)


@job()
def perplexity_tuned_small(bench: Bench) -> Rows:
    """With 200 or 2,000 training lines, tuning is at worst a little behind the closed form."""
    texts = {"char": bench.data("names.txt"), "word": corpus("kjv")}
    for (unit, path), size in product(texts.items(), (200, 2000)):
        lines, changes = read(path), []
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


@job("kjv", "gcide")
def perplexity_pruned(bench: Bench) -> Rows:
    """Pruning beats lmplz --prune at the same number of n-grams."""
    pruned = bench.scratch / "pruned.tally"
    bench.train()
    for thresholds in "0 0 1", "0 1 1":
        bench.lmplz("--prune", *thresholds.split())
        size = bench.arpa_ngrams()
        tallygram("prune", bench.model, "--size", size, "-o", fresh(pruned))
        if (kept := bench.ngrams(pruned)) > size:
            raise ValueError(f"pruning to {size} n-grams left {kept}")
        label = f"pruned perplexity, {size:,} n-grams; lmplz --prune {thresholds}"
        yield lower(label, *perplexities(bench, pruned, known=False), percent=1)


@job()
def loss_names(bench: Bench) -> Rows:
    """The test loss of the model that tune chooses for the names."""
    train, valid, test = (bench.data(f"names-{part}.txt") for part in ("train", "valid", "test"))
    tuned = tallygram("tune", train, "--valid", valid, "--test", test, "-o", bench.model, "--json")
    yield at_most("tune, names: test loss", tuned.json()["test_loss"], 1.972, "nats")
