"""Time, memory and size of training."""

from dataclasses import replace
from functools import partial

from bench import Bench, Rows, fresh, job, tallygram
from corpora import UNTUNED, USUAL
from measure import script
from report import Row, at_most, beside, faster, show, within

SPEED_TARGETS = {"kjv": 8} | dict.fromkeys(UNTUNED, 10)
"""How many times faster than KenLM training should be. On the other corpora it is 12."""


def train_and_save(text: str, path: str) -> None:
    import tallygram as tg

    tg.train(text, unit="word", order=5).save(path)


def train_on_one_line(count: int) -> None:
    from itertools import repeat

    import tallygram as tg

    tg.train(repeat("the quick brown fox jumps over the lazy dog", count), unit="word")


@job(*USUAL)
def train(bench: Bench) -> Rows:
    """Text to a queryable order-5 word model: time, memory and size."""
    ours, python, peer = bench.race(
        bench.train, lambda: script(train_and_save, bench.text(), fresh(bench.model)), bench.kenlm
    )
    label = f"train on {bench.tokens() / 1e6:.1f} M tokens; lmplz + build_binary"
    yield faster(label, ours.seconds, peer.seconds, times=SPEED_TARGETS.get(bench.corpus, 12))
    yield faster("as a Python script; the same", python.seconds, peer.seconds, times=2)
    times = 1 if bench.corpus == "kjv" else 1.2
    yield within("peak memory; the same", ours.megabytes, peer.megabytes, "MB", times=times)
    size = bench.model.stat().st_size / bench.ngrams()
    peer_size = bench.binary.stat().st_size / bench.arpa_ngrams()
    yield at_most("size of an n-gram; KenLM probing", size, 14, "bytes", peer=peer_size)


@job("linux")
def train_90m(bench: Bench) -> Rows:
    """The same at 90 M tokens, and how the time for each token grows."""
    usual = replace(bench, corpus="gcide")
    small, ours, peer = bench.race(usual.train, bench.train, bench.kenlm, most_runs=2)
    yield faster("train; lmplz + build_binary", ours.seconds, peer.seconds, times=12)
    yield beside("peak memory; the same", ours.megabytes, peer.megabytes, "MB")
    each = ours.seconds / bench.tokens() * 1e9, small.seconds / usual.tokens() * 1e9
    yield within("time a token; ours on gcide", *each, "ns", times=1.5)


@job("linux")
def train_bounded(bench: Bench) -> Rows:
    """Train with --memory 1G, under a hard limit of 1.5 GB of data."""
    ours, peer = bench.race(
        lambda: bench.train("--memory", "1G", under=("prlimit", "--data=1500000000")),
        lambda: bench.kenlm(memory="1G"),
        most_runs=2,
    )
    label = "train --memory 1G; lmplz -S 1G + build_binary"
    yield faster(label, ours.seconds, peer.seconds, times=2)


@job()
def train_repeated(bench: Bench) -> Rows:
    """Memory stays flat on an iterator that repeats one line."""
    script(train_on_one_line, 1000)  # Compiling kernels would add to the peak.
    few, many = (script(train_on_one_line, count).megabytes for count in (1_000_000, 10_000_000))
    yield within("one line 10 M times: peak memory; ours at 1 M", many, few, "MB", times=1.25)


@job("gcide")
def train_tuned(bench: Bench) -> Rows:
    """Tuned Kneser-Ney, against untuned KenLM."""
    ours, peer = bench.race(lambda: bench.train("--valid", bench.text("valid")), bench.kenlm)
    yield faster("train --valid; lmplz + build_binary", ours.seconds, peer.seconds, times=2)


@job()
def tune_names(bench: Bench) -> Rows:
    """The default search on 32 k names."""
    names = bench.data("names.txt")
    (ours,) = bench.race(lambda: tallygram("tune", names, "-o", fresh(bench.model)))
    yield at_most("tune, 32 k names", ours.seconds, 3, "s")


@job("gcide", "linux", on_request=True)
def lmplz_memory(bench: Bench) -> Rows:
    """Time lmplz at each -S, to check the setting that the other jobs give it."""
    sizes = ("1G", "3G", "8G") if bench.corpus == "linux" else ("200M", "400M", "1G", "2G", "4G")
    usages = bench.race(*(partial(bench.lmplz, memory=size) for size in sizes), most_runs=2)
    for size, usage in zip(sizes, usages, strict=True):
        yield Row(f"lmplz -S {size}", peer=show(usage.seconds, "s"))
