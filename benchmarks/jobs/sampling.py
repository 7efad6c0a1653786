"""Speed of sampling, free and under rules."""

from functools import partial

from bench import Bench, Rows, job, tallygram
from measure import probe, race, script
from report import at_most, faster


@job
def sample(bench: Bench) -> Rows:
    """A million names as strings, at orders 2 and 5."""
    names = bench.data("names.txt")
    for order in 2, 5:
        contenders = [
            partial(probe, name, names, order, 1_000_000) for name in ("sample", "markovify_sample")
        ]
        ours, peer = race(*contenders, runs=bench.runs)
        label = f"sample 1 M names, order {order}; compiled markovify"
        yield faster(label, ours.seconds, peer.seconds, times=5)


@job
def sample_rare_names(bench: Bench) -> Rows:
    """100 unique novel names of 9 letters from x to q, beside markovify with retries."""
    names = bench.data("names.txt")
    tallygram("train", names, "--order", 5, "-o", bench.model)
    rules = "--prefix", "x", "--suffix", "q", "--min-length", 9, "--max-length", 9
    command = "sample", bench.model, "-n", 100, "--seed", 0, "--unique", "--novel", *rules
    (ours,) = race(lambda: tallygram(*command), runs=bench.runs)
    found = script("markovify_retry", names, 5, "x.{7}q", 10).json()
    row = at_most("100 new 9-letter names, x to q; markovify retries", ours.seconds, 2, "s")
    yield row._replace(peer=f"{found} found in 10 s")


@job
def sample_sentence(bench: Bench) -> Rows:
    """A sentence of a given length and last word, from the model of 0.8 M tokens."""
    bench.train("kjv")
    rules = "--suffix", "jerusalem", "--min-length", 12, "--max-length", 12
    command = "sample", bench.model, "-n", 1, "--seed", 0, *rules
    (ours,) = race(lambda: tallygram(*command), runs=bench.runs)
    yield at_most("a 12-word sentence with a given last word", ours.seconds, 10, "s")
