"""Speed of writing and reading ARPA, mixing and pruning."""

from bench import Bench, Rows, fresh, job, tallygram
from corpora import corpus
from report import faster, within


@job("gcide")
def arpa(bench: Bench) -> Rows:
    """Text to an ARPA file, and KenLM's ARPA file to a queryable one."""
    ours, peer = bench.race(lambda: bench.train(to=bench.scratch / "ours.arpa"), bench.lmplz)
    yield faster("text to ARPA; lmplz", ours.seconds, peer.seconds, times=2)
    ours, peer = bench.race(
        lambda: tallygram("convert", bench.arpa, "-o", fresh(bench.model)), bench.build_binary
    )
    yield faster("convert ARPA; build_binary", ours.seconds, peer.seconds, times=2)


@job("gcide")
def mix_and_prune(bench: Bench) -> Rows:
    """Mix a model with the Bible's, fitting the weights, and prune it to a fifth of its n-grams."""
    domain, result = bench.scratch / "domain.tally", bench.scratch / "result.tally"
    bench.train(text=corpus("kjv"), to=domain)
    bench.train()
    size, valid = bench.ngrams() // 5, corpus("kjv", "valid")
    training, mixing, pruning = bench.race(
        bench.train,
        lambda: tallygram("mix", bench.model, domain, "--valid", valid, "-o", fresh(result)),
        lambda: tallygram("prune", bench.model, "--size", size, "-o", fresh(result)),
    )
    yield within("mix; our training", mixing.seconds, training.seconds, "s", times=5)
    yield within("prune; our training", pruning.seconds, training.seconds, "s", times=5)
