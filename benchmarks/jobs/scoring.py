"""Speed of scoring, predicting and filtering, with order-5 word models."""

import json
import statistics
import sys

from bench import KENLM, Bench, Rows, job, tallygram
from corpora import USUAL, corpus
from measure import probe, race, run, script
from report import at_most, faster, within


def build_both(bench: Bench, name: str = "gcide") -> None:
    bench.train(name)
    bench.kenlm(name)


def held_out(name: str = "gcide") -> list[str]:
    paths = corpus(name, "valid"), corpus(name, "test")
    return [line for path in paths for line in path.read_text("utf-8").splitlines()]


@job
def score(bench: Bench) -> Rows:
    """Score each usual corpus's held-out text, in bulk, a line at a time, and by command."""
    for name in USUAL:
        build_both(bench, name)
        yield from in_one_call(bench, name)
        yield from one_call_each(bench, name)
        yield from by_command(bench, name)


def in_one_call(bench: Bench, name: str) -> Rows:
    """Score all the strings at once, on one thread and on two."""
    text = bench.scratch / "held-out.txt"
    text.write_text("\n".join(held_out(name)), "utf-8")
    one, two, peer = race(
        lambda: probe("score_many", bench.model, text, 1),
        lambda: probe("score_many", bench.model, text, 2),
        lambda: probe("kenlm_score", bench.binary, text),
        runs=bench.runs,
    )
    label = f"score_many, {name}, {{}}; kenlm score loop"
    yield faster(label.format("1 thread"), one.seconds, peer.seconds, times=3)
    yield faster(label.format("2 threads"), two.seconds, peer.seconds, times=3.5)


def one_call_each(bench: Bench, name: str) -> Rows:
    """Score distinct 8-word lines."""
    lines = dict.fromkeys(
        " ".join(words[start : start + 8])
        for words in map(str.split, held_out(name))
        for start in range(0, len(words) - 7, 8)
    )
    text = bench.scratch / "short.txt"
    text.write_text("\n".join(lines), "utf-8")
    ours, peer = race(
        lambda: probe("score", bench.model, text),
        lambda: probe("kenlm_score", bench.binary, text),
        runs=bench.runs,
    )
    each = ours.seconds / len(lines), peer.seconds / len(lines)
    yield within(f"score, {name}, one 8-word line; kenlm score", *each, "s", times=1)


def by_command(bench: Bench, name: str) -> Rows:
    """Score the held-out text ten times over, which is about as long as the corpus."""
    text, out = bench.scratch / "long.txt", bench.scratch / "scores.txt"
    text.write_text("\n".join([*held_out(name), ""]) * 10, "utf-8")
    ours, peer = race(
        lambda: tallygram("score", bench.model, text, stdout=out),
        lambda: run(KENLM / "query", "-v", "sentence", bench.binary, stdin=text, stdout=out),
        runs=bench.runs,
    )
    yield faster(f"score as a command, {name}; query", ours.seconds, peer.seconds, times=2)


@job
def predict(bench: Bench) -> Rows:
    """The whole next-token distribution over 200 k words."""
    build_both(bench)
    text = corpus("gcide", "test")
    ours, peer = race(
        lambda: probe("predict", bench.model, text),
        lambda: probe("kenlm_predict", bench.binary, text, corpus("gcide")),
        runs=bench.runs,
    )
    yield faster("predict, 200 k words; BaseScore loop", ours.seconds, peer.seconds, times=100)


@job
def filter_jsonl(bench: Bench) -> Rows:
    """Keep the better half of 20 M tokens of JSON Lines, as whole processes."""
    build_both(bench)
    records, lines = bench.scratch / "records.jsonl", held_out() * 20
    with records.open("w") as file:
        file.writelines(json.dumps({"id": n, "text": line}) + "\n" for n, line in enumerate(lines))
    scores = tallygram("score", bench.model, corpus("gcide", "test"), "--json").output
    limit = statistics.median(json.loads(line)["loss"] for line in scores.splitlines())
    command = "filter", bench.model, records, "--field", "text", "--max-loss", limit
    outputs = bench.scratch / "ours.jsonl", bench.scratch / "peer.jsonl"
    ours, peer = race(
        lambda: tallygram(*command, stdout=outputs[0]),
        lambda: script("kenlm_filter", bench.binary, records, limit, stdout=outputs[1]),
        runs=bench.runs,
    )
    tallygram(*command, "--by", "loss", stdout=outputs[0])  # KenLM charges nothing for spelling.
    kept, peer_kept = (int(run("wc", "-l", stdin=path).output) for path in outputs)
    if abs(kept - peer_kept) > len(lines) / 1000:
        raise ValueError(f"we kept {kept} records, but KenLM kept {peer_kept}")
    label = "filter JSON Lines, 20 M tokens; json.loads + kenlm score loop"
    yield faster(label, ours.seconds, peer.seconds, times=2)


@job
def open_large(bench: Bench) -> Rows:
    """Open a 1.4 GB model, verify every byte and score one line, as whole processes."""
    bench.train("kjv", to=(small := bench.scratch / "small.tally"))
    bench.train("linux")
    (text := bench.scratch / "line.txt").write_text(line := "static int count ;", "utf-8")
    program = "import sys, tallygram as tg; tg.load(sys.argv[1]).score(sys.argv[2])"
    python, command, floor = race(
        lambda: run(sys.executable, "-c", program, bench.model, line),
        lambda: tallygram("score", bench.model, text),
        lambda: tallygram("score", small, text),
        runs=bench.runs,
    )
    label = "open a 1.4 GB model and score one line"
    yield at_most(f"{label}, from Python", python.seconds, 0.35, "s")
    label += ", by command; ours with a small model"
    yield at_most(label, command.seconds, 0.35, "s", peer=floor.seconds)
