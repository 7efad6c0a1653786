"""Speed of writing and reading ARPA, mixing and pruning, at 9 M tokens."""

from bench import Bench, Rows, fresh, job, tallygram
from corpora import corpus
from measure import race
from report import faster, within


@job
def write_arpa(bench: Bench) -> Rows:
    """Text to an ARPA file."""
    ours, peer = race(
        lambda: bench.train("gcide", to=bench.scratch / "ours.arpa"),
        lambda: bench.lmplz("gcide"),
        runs=bench.runs,
    )
    yield faster("text to ARPA, 9 M tokens; lmplz", ours.seconds, peer.seconds, times=2)


@job
def read_arpa(bench: Bench) -> Rows:
    """KenLM's ARPA file to a queryable one."""
    bench.lmplz("gcide")
    ours, peer = race(
        lambda: tallygram("convert", bench.arpa, "-o", fresh(bench.model)),
        bench.build_binary,
        runs=bench.runs,
    )
    yield faster("convert ARPA, 9 M tokens; build_binary", ours.seconds, peer.seconds, times=2)


@job
def mix(bench: Bench) -> Rows:
    """Mix the models of 9 M and 0.8 M tokens, fitting the weights."""
    domain, mixed = bench.scratch / "domain.tally", bench.scratch / "mixed.tally"
    bench.train("kjv", to=domain)
    command = "mix", bench.model, domain, "--valid", corpus("kjv", "valid")
    training, ours = race(
        lambda: bench.train("gcide"),
        lambda: tallygram(*command, "-o", fresh(mixed)),
        runs=bench.runs,
    )
    yield within("mix, 9 M tokens; our training", ours.seconds, training.seconds, "s", times=5)


@job
def prune(bench: Bench) -> Rows:
    """Prune the model of 9 M tokens to a fifth of its n-grams."""
    bench.train("gcide")
    size, pruned = bench.ngrams() // 5, bench.scratch / "pruned.tally"
    training, ours = race(
        lambda: bench.train("gcide"),
        lambda: tallygram("prune", bench.model, "--size", size, "-o", fresh(pruned)),
        runs=bench.runs,
    )
    yield within("prune, 9 M tokens; our training", ours.seconds, training.seconds, "s", times=5)
