"""A line or a word at a time, as a decoder asks, and KenLM's Python interface."""

import multiprocessing
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import ModuleType

from bench import TRIE, Bench, Rows, job, read, with_kenlm, with_ours
from measure import Usage, script, timed
from report import faster, within

import tallygram as tg

WORKERS = 8


def kinds(bench: Bench) -> Iterator[tuple[str, Path, Path]]:
    """Yield each kind of model, with its file and the file that KenLM would use in its place."""
    compact, trie = bench.scratch / "compact.tally", bench.scratch / "trie.bin"
    bench.build_both()
    bench.build_binary(*TRIE, to=trie)
    tg.load(bench.model).save(compact, compact=True)
    yield "plain", bench.model, bench.binary
    yield "compact", compact, trie
    yield "probing", bench.binary, bench.binary
    yield "trie", trie, trie


@job("kjv", "gcide")
def explain(bench: Bench) -> Rows:
    """The tokens' scores for one line a call, by `explain` and by our own `full_scores`."""
    from tallygram import kenlm as our_kenlm

    lines = bench.held_out()[:2000]

    def full_scores(model) -> None:
        for line in lines:
            list(model.full_scores(line))

    def explain_lines(model: tg.Model) -> None:
        for line in lines:
            model.explain(line)

    for kind, path, peer_path in kinds(bench):
        usages = bench.race(
            with_ours(path, explain_lines),
            partial(timed, full_scores, our_kenlm.Model(str(path))),
            with_kenlm(peer_path, full_scores),
        )
        explained, ours, peer = (usage.seconds / len(lines) for usage in usages)
        yield within(f"explain, {kind}; kenlm full_scores", explained, peer, "s", times=2)
        yield within(f"our full_scores, {kind}; the same", ours, peer, "s", times=1.5)


@job("gcide")
def kenlm_step(bench: Bench) -> Rows:
    """Walk through held-out text one word a call, by `advance` and by our own `BaseScore`."""
    import kenlm

    from tallygram import kenlm as our_kenlm

    words = bench.text("test").read_text("utf-8").split()

    def base_scores(module: ModuleType, model) -> None:
        state, following = module.State(), module.State()
        model.BeginSentenceWrite(state)
        for word in words:
            model.BaseScore(state, word, following)
            state, following = following, state

    def advance(model: tg.Model) -> None:
        state = model.start()
        for word in words:
            _, state = model.advance(state, word)

    for kind, path, peer_path in kinds(bench):
        usages = bench.race(
            with_ours(path, advance),
            partial(timed, base_scores, our_kenlm, our_kenlm.Model(str(path))),
            with_kenlm(peer_path, partial(base_scores, kenlm)),
        )
        advanced, ours, peer = (usage.seconds / len(words) for usage in usages)
        yield within(f"advance, {kind}; kenlm BaseScore", advanced, peer, "s", times=1.5)
        yield within(f"our BaseScore, {kind}; the same", ours, peer, "s", times=1.5)


def time_decoding(path: str, lines: list[str], use_ours: bool) -> None:
    """Print the seconds for noisy frames that spell the last ten lines. The first ten warm up."""
    from time import perf_counter

    import numpy as np

    if use_ours:
        from tallygram import kenlm

        kenlm.install()
    from pyctcdecode import build_ctcdecoder

    labels, random = ["", *" abcdefghijklmnopqrstuvwxyz"], np.random.default_rng(0)
    decoder = build_ctcdecoder(labels, path)
    for part in lines[:10], lines[-10:]:
        start = perf_counter()
        for line in part:
            wanted = [i for c in line if c in labels for i in (labels.index(c), 0)]
            frames = random.normal(0, 1.7, (len(wanted), len(labels)))
            frames[np.arange(len(wanted)), wanted] += 6
            decoder.decode(frames)
    print(perf_counter() - start)


@job("gcide")
def kenlm_decoder(bench: Bench) -> Rows:
    """Decode noisy frames of held-out text with pyctcdecode, over each module."""
    bench.kenlm()
    lines = [line for line in read(bench.text("test")) if len(line) > 40][:20]
    ours, peer = bench.race(
        lambda: Usage(script(time_decoding, bench.binary, lines, True).json()),
        lambda: Usage(script(time_decoding, bench.binary, lines, False).json()),
    )
    yield faster("pyctcdecode with our module; with kenlm", ours.seconds, peer.seconds, times=1)


def score_and_wait(model: tg.Model, lines: list[str], barrier) -> None:
    model.score_many(lines, threads=1)
    barrier.wait()  # Every worker has scored.
    barrier.wait()  # The memory has been measured.


@job("gcide")
def kenlm_workers(bench: Bench) -> Rows:
    """Send one model of 2 GB to new processes, each of which scores enough to touch all of it."""
    bench.lmplz()
    bench.build_binary("-p", 10, "probing")  # Emptier hash tables make the file that large.
    tg.load(bench.binary).score_many(bench.held_out(), threads=1)  # No worker should compile.
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(WORKERS + 1, timeout=300)
    arguments = tg.load(bench.binary), bench.held_out(), barrier
    workers = [context.Process(target=score_and_wait, args=arguments) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    barrier.wait()
    lines = read(*(Path(f"/proc/{worker.pid}/smaps_rollup") for worker in workers))
    barrier.wait()
    # Pss divides each shared page among the processes that hold it.
    held = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6
    label = f"memory of {WORKERS} workers in all, Python's own included; the model's file"
    yield within(label, held, bench.binary.stat().st_size / 1e6, "MB", times=1.5)
