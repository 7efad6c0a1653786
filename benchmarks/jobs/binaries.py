"""KenLM's own binaries and its Python interface, with order-5 word models of 9 M tokens."""

from pathlib import Path

from bench import KENLM, Bench, Rows, fresh, job
from corpora import corpus
from measure import probe, race, run, script
from report import at_most, faster, within

from .scoring import held_out

WORKERS = 8


def build(bench: Bench, *options: object) -> Path:
    """Make a binary of `bench.arpa`, with these options of build_binary."""
    run(KENLM / "build_binary", "-S", "1G", *options, bench.arpa, fresh(bench.binary))
    return bench.binary


def held_out_file(bench: Bench) -> Path:
    text = bench.scratch / "held-out.txt"
    text.write_text("\n".join(held_out()), "utf-8")
    return text


def score_many(bench: Bench, kind: str, *options: object) -> Rows:
    bench.lmplz("gcide")
    binary, text = build(bench, *options), held_out_file(bench)
    ours, peer = race(
        lambda: probe("score_many", binary, text, 1),
        lambda: probe("kenlm_score", binary, text),
        runs=bench.runs,
    )
    label = f"score_many on {kind}, 1 thread; kenlm score loop"
    yield faster(label, ours.seconds, peer.seconds, times=2)


@job
def kenlm_probing(bench: Bench) -> Rows:
    """Score held-out strings with the same probing file."""
    yield from score_many(bench, "a probing file", "probing")


@job
def kenlm_trie(bench: Bench) -> Rows:
    """Score held-out strings with the same trie, quantised to 8 bits."""
    yield from score_many(bench, "a quantised trie", "-q", 8, "-b", 8, "trie")


@job
def kenlm_step(bench: Bench) -> Rows:
    """Walk through held-out text one call a word, with a probing file."""
    bench.kenlm("gcide")
    text = corpus("gcide", "test")
    base_score, advance, peer = race(
        lambda: probe("base_score", "tallygram.kenlm", bench.binary, text),
        lambda: probe("advance", bench.binary, text),
        lambda: probe("base_score", "kenlm", bench.binary, text),
        runs=bench.runs,
    )
    for name, ours in ("BaseScore", base_score), ("advance", advance):
        label = f"one {name} call; kenlm BaseScore"
        yield at_most(label, ours.seconds * 1e6, 1, "µs", peer=peer.seconds * 1e6)


@job
def kenlm_decoder(bench: Bench) -> Rows:
    """Decode noisy frames of held-out text with pyctcdecode, over each module."""
    bench.kenlm("gcide")
    text = corpus("gcide", "test")
    ours, peer = race(
        lambda: probe("decode", "tallygram", bench.binary, text),
        lambda: probe("decode", "kenlm", bench.binary, text),
        runs=bench.runs,
    )
    yield faster("pyctcdecode with our module; with kenlm", ours.seconds, peer.seconds, times=0.85)


@job
def kenlm_workers(bench: Bench) -> Rows:
    """Send one model of 2 GB to new processes, each of which scores enough to touch all of it."""
    bench.lmplz("gcide")
    binary = build(bench, "-p", 10, "probing")  # Emptier hash tables make the file that large.
    held = float(script("workers_memory", binary, held_out_file(bench), WORKERS).output)
    label = f"memory of {WORKERS} workers in all, Python's own included; the model's file"
    yield within(label, held, binary.stat().st_size / 1e6, "MB", times=1.5)
