"""Speed of sampling, free and under rules."""

import re
import time
from collections import Counter
from functools import partial

import numpy as np
from bench import Bench, Contender, Rows, first_tokens, job, read, tallygram, with_ours
from corpora import corpus
from measure import Usage, timed
from report import at_most, faster, within

import tallygram as tg


def names_chain(bench: Bench, order: int):
    """Train `bench.model` on the names, and return markovify's chain of the same order."""
    import markovify

    names = read(bench.data("names.txt"))
    tg.train(names, order=order).save(bench.model)
    return markovify.Chain([list(name) for name in names], order - 1).compile()


def walks(chain, count: int) -> Contender:
    return partial(timed, lambda: ["".join(chain.walk()) for _ in range(count)])


def just_opened(bench: Bench, **options: float) -> Usage:
    """Time 200 sentences from a model that has kept nothing from earlier calls."""
    tg.load(bench.model).sample(1, **options)  # This loads the kernels.
    model = tg.load(bench.model)
    return timed(lambda: model.sample(200, seed=0, **options), warm_up=False)


def one_a_call(bench: Bench, calls: int) -> list[Contender]:
    """Draw with no seed, and with a generator. No seed is repeated, so new contexts keep coming."""

    def draw(seed: np.random.Generator | None, model: tg.Model) -> object:
        return [model.sample(1, seed=seed).texts for _ in range(calls)]

    return [with_ours(bench.model, partial(draw, s)) for s in (None, np.random.default_rng(0))]


@job()
def sample(bench: Bench) -> Rows:
    """A million names as strings, at orders 2 and 5, and one name a call."""
    for order in 2, 5:
        chain = names_chain(bench, order)
        ours, peer = bench.race(
            with_ours(bench.model, lambda model: model.sample(1_000_000, seed=0).texts),
            walks(chain, 1_000_000),
        )
        label = f"sample 1 M names, order {order}; compiled markovify"
        yield faster(label, ours.seconds, peer.seconds, times=5)
    usages = bench.race(*one_a_call(bench, 20_000), walks(chain, 20_000))
    *ours, peer = (1e6 * usage.seconds / 20_000 for usage in usages)
    yield at_most("sample(1), a name; compiled markovify", max(ours), 15, "µs", peer=peer)


@job("gcide")
def sample_sentences(bench: Bench) -> Rows:
    """200 sentences in one call, against 200 calls, top-p and top-k."""
    bench.train()
    # The run that warms up has the same seeds, so what differs here is the cost of a call.
    singly, at_once = bench.race(
        with_ours(bench.model, lambda model: [model.sample(1, seed=i).texts for i in range(200)]),
        with_ours(bench.model, lambda model: model.sample(200, seed=0).texts),
    )
    label = "200 calls of sample(1, seed=i); one call for 200"
    yield within(label, singly.seconds, at_once.seconds, "s", times=4)
    draw = partial(just_opened, bench)
    plain, *cut = bench.race(draw, partial(draw, top_p=0.9), partial(draw, top_k=40))
    for name, ours in zip(("top-p 0.9", "top-k 40"), cut, strict=True):
        label = f"200 sentences, {name}; our plain sampling"
        yield within(label, ours.seconds, plain.seconds, "s", times=5)
    slower = max(usage.seconds for usage in bench.race(*one_a_call(bench, 1000)))
    yield at_most("sample(1), a sentence", 1e6 * slower / 1000, 500, "µs")


@job()
def sample_rare_names(bench: Bench) -> Rows:
    """100 unique novel names of 9 letters from x to q, beside markovify with retries."""
    chain = names_chain(bench, 5)
    rules = "--prefix", "x", "--suffix", "q", "--min-length", 9, "--max-length", 9
    command = "sample", bench.model, "-n", 100, "--seed", 0, "--unique", "--novel", *rules
    (ours,) = bench.race(lambda: tallygram(*command))
    found, matches, deadline = set(), re.compile("x.{7}q").fullmatch, time.perf_counter() + 10
    while time.perf_counter() < deadline:
        if matches(name := "".join(chain.walk())):
            found.add(name)
    new = found - set(read(bench.data("names.txt")))
    row = at_most("100 new 9-letter names, x to q; markovify retries", ours.seconds, 2, "s")
    yield row._replace(peer=f"{len(new)} found in 10 s")


@job("kjv", "manuals")
def sample_rare_ending(bench: Bench) -> Rows:
    """Sentences that end in a word seen once, and never last, from the first million tokens."""
    lines = list(first_tokens(read(bench.text()), 1_000_000))
    bench.train(text=bench.write("train.txt", lines))
    counts = Counter(word for line in lines for word in line.split())
    inner_words = (word for line in lines for word in line.split()[:-1])
    word = next(word for word in inner_words if counts[word] == 1 and word.isalpha())
    command = "sample", bench.model, "-n", 2, "--seed", 0, "--suffix", word
    (ours,) = bench.race(lambda: tallygram(*command), most_runs=2)
    yield at_most(f"2 sentences that end in '{word}'", ours.seconds, 2, "s")


@job()
def sample_verse(bench: Bench) -> Rows:
    """A sentence of a given length and last word, from the Bible."""
    bench.train(text=corpus("kjv"))
    rules = "--suffix", "jerusalem", "--min-length", 12, "--max-length", 12
    (ours,) = bench.race(lambda: tallygram("sample", bench.model, "-n", 1, "--seed", 0, *rules))
    yield at_most("a 12-word sentence with a given last word", ours.seconds, 10, "s")
