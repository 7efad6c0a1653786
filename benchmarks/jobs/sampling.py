"""Speed of sampling, free and under rules."""

import json
from functools import partial

from bench import Bench, Rows, job, tallygram
from measure import probe, race, script
from report import at_most, faster, within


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
def sample_cut(bench: Bench) -> Rows:
    """200 sentences from the model of 9 M tokens, under top-p and top-k, beside plain sampling."""
    bench.train("gcide")
    cuts = {"plain": {}, "top-p 0.9": {"top_p": 0.9}, "top-k 40": {"top_k": 40}}
    contenders = [
        partial(probe, "sample_sentences", bench.model, json.dumps(cut)) for cut in cuts.values()
    ]
    plain, *others = race(*contenders, runs=bench.runs)
    for name, ours in zip(list(cuts)[1:], others, strict=True):
        label = f"200 sentences, {name}; our plain sampling"
        yield within(label, ours.seconds, plain.seconds, "s", times=5)


@job
def sample_singly(bench: Bench) -> Rows:
    """One name, and one sentence from the model of 9 M tokens, for each call."""

    def microseconds(calls: int) -> float:
        """Take the slower of no seed and a generator."""
        seedings = "none", "generator"
        contenders = [partial(probe, "sample_singly", bench.model, calls, s) for s in seedings]
        return 1e6 * max(usage.seconds for usage in race(*contenders, runs=bench.runs))

    names = bench.data("names.txt")
    tallygram("train", names, "--order", 5, "-o", bench.model)
    peer = 1e6 * probe("markovify_sample", names, 5, 20_000).seconds / 20_000
    yield at_most(
        "sample(1), a name; compiled markovify", microseconds(20_000), 15, "µs", peer=peer
    )
    bench.train("gcide")
    yield at_most("sample(1), a sentence", microseconds(1000), 500, "µs")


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
