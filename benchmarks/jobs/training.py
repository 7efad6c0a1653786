"""Time, memory and size of training."""

import tempfile
from functools import partial

from bench import LMPLZ_MEMORY, TALLYGRAM, Bench, Rows, fresh, job, tallygram
from corpora import UNTUNED, USUAL, corpus
from measure import Usage, race, run, script
from report import Row, at_most, faster, show, within


def tokens(name: str) -> int:
    with corpus(name).open("rb") as file:
        return sum(line.count(b" ") + 1 for line in file)


def train_bigram(bench: Bench, *under: str) -> Usage:
    """Train the add-one bigram on the names, then evaluate it on them."""
    names, command = bench.data("names.txt"), (*under, TALLYGRAM)
    settings = "--order", 2, "--smoothing", "additive", "--alpha", 1, "-o", fresh(bench.model)
    return run(*command, "train", names, *settings) + run(*command, "eval", bench.model, names)


def train_by_script(bench: Bench, name: str) -> Usage:
    return script("train", corpus(name), fresh(bench.model))


@job
def train(bench: Bench) -> Rows:
    """Text to a queryable order-5 word model, on each usual corpus: time, memory and size."""
    for name in USUAL:
        contenders = bench.train, partial(train_by_script, bench), bench.kenlm
        ours, python, peer = race(*(partial(each, name) for each in contenders), runs=bench.runs)
        label = f"train, {name}, {tokens(name) / 1e6:.1f} M tokens"
        times = 9 if name in UNTUNED else 12
        yield faster(f"{label}; lmplz + build_binary", ours.seconds, peer.seconds, times=times)
        yield faster(
            f"{label}, as a Python script; the same", python.seconds, peer.seconds, times=2
        )
        yield within(f"{label}: peak memory", ours.megabytes, peer.megabytes, "MB", times=1.2)
        size = bench.model.stat().st_size / bench.ngrams()
        peer_size = bench.binary.stat().st_size / bench.arpa_ngrams()
        yield at_most(
            f"size of an n-gram, {name}; KenLM probing", size, 14, "bytes", peer=peer_size
        )


@job
def train_90m(bench: Bench) -> Rows:
    """The same at 90 M tokens, and how the time for each token grows."""
    small, ours, peer = race(
        lambda: bench.train("gcide"),
        lambda: bench.train("linux"),
        lambda: bench.kenlm("linux"),
        runs=bench.long_runs,
    )
    yield faster("train, 90 M tokens; lmplz + build_binary", ours.seconds, peer.seconds, times=12)
    memory = show(ours.megabytes, "MB"), show(peer.megabytes, "MB")
    yield Row("train, 90 M tokens: peak memory", *memory)
    each = ours.seconds / tokens("linux") * 1e9, small.seconds / tokens("gcide") * 1e9
    yield within("time a token at 90 M; ours at 9 M", *each, "ns", times=1.5)


@job
def train_bounded(bench: Bench) -> Rows:
    """90 M tokens with --memory 1G, under a hard limit of 1.5 GB of data."""
    ours, peer = race(
        lambda: bench.train("linux", "--memory", "1G", under=("prlimit", "--data=1500000000")),
        lambda: bench.kenlm("linux", memory="1G"),
        runs=bench.long_runs,
    )
    label = "train --memory 1G, 90 M tokens; lmplz -S 1G + build_binary"
    yield faster(label, ours.seconds, peer.seconds, times=2)


@job
def train_repeated(bench: Bench) -> Rows:
    """Memory stays flat on an iterator that repeats one line."""
    script("train_repeated", 1000)  # Compiling kernels would add to the peak.
    few, many = (script("train_repeated", count).json() for count in (1_000_000, 10_000_000))
    yield within("one line 10 M times: peak memory; ours at 1 M", many, few, "MB", times=1.25)


@job
def train_tuned(bench: Bench) -> Rows:
    """Tuned Kneser-Ney at 9 M tokens, against untuned KenLM."""
    ours, peer = race(
        lambda: bench.train("gcide", "--valid", corpus("gcide", "valid")),
        lambda: bench.kenlm("gcide"),
        runs=bench.runs,
    )
    label = "train --valid, 9 M tokens; lmplz + build_binary"
    yield faster(label, ours.seconds, peer.seconds, times=2)


@job
def train_names(bench: Bench) -> Rows:
    """Train and evaluate the bigram on 32 k names, warm and with no compiled kernels."""
    ours, peer = race(
        lambda: train_bigram(bench),
        lambda: script("nltk_bigram", bench.data("names.txt")),
        runs=bench.runs,
    )
    yield faster("train + eval, 32 k names; NLTK Laplace", ours.seconds, peer.seconds, times=2)

    def first_run() -> Usage:
        return train_bigram(bench, "env", f"NUMBA_CACHE_DIR={tempfile.mkdtemp(dir=bench.scratch)}")

    (cold,) = race(first_run, runs=bench.runs)
    yield at_most("train + eval, 32 k names, first run ever", cold.seconds, 10, "s")


@job
def tune_names(bench: Bench) -> Rows:
    """The default search on 32 k names."""
    names = bench.data("names.txt")
    (ours,) = race(lambda: tallygram("tune", names, "-o", fresh(bench.model)), runs=bench.runs)
    yield at_most("tune, 32 k names", ours.seconds, 3, "s")


@job
def start_up(bench: Bench) -> Rows:
    """The time that --help takes."""
    (ours,) = race(lambda: tallygram("--help"), runs=bench.runs)
    yield at_most("--help", ours.seconds, 0.2, "s")


@job
def lmplz_memory(bench: Bench) -> Rows:
    """Time lmplz at each -S, to check the settings that the other jobs give it."""
    choices = {"gcide": ("200M", "400M", "1G", "2G", "4G"), "linux": ("1G", "3G", "8G")}
    for name, sizes in choices.items():
        contenders = [partial(bench.lmplz, name, memory=size) for size in sizes]
        for size, usage in zip(sizes, race(*contenders, runs=bench.long_runs), strict=True):
            note = "in use" if size == LMPLZ_MEMORY[name] else ""
            yield Row(f"lmplz -S {size}, {name}", peer=show(usage.seconds, "s"), result=note)
