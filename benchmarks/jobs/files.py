"""Speed and memory of reading and filtering Parquet, CSV and JSON Lines."""

import shutil
import statistics
import sys
from functools import partial
from pathlib import Path

from bench import Bench, Rows, fresh, job, tallygram
from corpora import corpus
from measure import Usage, race, run
from report import faster, within

PROBES = Path(__file__).parents[1] / "file_probes.py"


def script(*arguments: object) -> Usage:
    return run(sys.executable, PROBES, *arguments)


def shards(bench: Bench, count: int) -> Path:
    """Make a folder of Parquet files, each with the 1 M tokens of held-out text."""
    folder = bench.scratch / f"shards-{count}"
    folder.mkdir()
    script(
        "convert", first := folder / "0.parquet", *(corpus("gcide", p) for p in ("valid", "test"))
    )
    for number in range(1, count):
        shutil.copy(first, folder / f"{number}.parquet")
    return folder


def filter_shards(bench: Bench, folder: Path, *rule: object) -> Usage:
    shutil.rmtree(output := bench.scratch / "ours", ignore_errors=True)
    return tallygram(
        "filter", bench.model, folder, "--field", "text", *rule, "--output-dir", output
    )


@job
def train_formats(bench: Bench) -> Rows:
    """Train on 9 M tokens from plain text, Parquet, CSV and JSON Lines."""
    paths = [bench.scratch / f"corpus.{name}" for name in ("parquet", "csv", "jsonl")]
    for path in paths:
        script("convert", path, corpus("gcide"))

    def train(path: Path) -> Usage:
        return tallygram(
            "train", path, "--field", "text", "--unit", "word", "-o", fresh(bench.model)
        )

    plain, *others = race(
        lambda: bench.train("gcide"), *(partial(train, path) for path in paths), runs=bench.runs
    )
    for name, usage in zip(("Parquet", "CSV", "JSON Lines"), others, strict=True):
        label = f"train from {name}, 9 M tokens; ours from plain text"
        yield within(label, usage.seconds, plain.seconds, "s", times=1.3)


@job
def filter_parquet(bench: Bench) -> Rows:
    """Keep the better half of 20 Parquet shards, as whole processes."""
    bench.train("gcide")
    bench.kenlm("gcide")
    folder, theirs = shards(bench, 20), bench.scratch / "peer"
    rows = tallygram("score", bench.model, corpus("gcide", "test")).output.splitlines()
    limit = statistics.median(float(row.split("\t")[0]) for row in rows)
    ours, peer = race(
        lambda: filter_shards(bench, folder, "--max-loss", limit, "--by", "loss"),
        lambda: script("kenlm_filter", bench.binary, folder, limit, theirs),
        runs=bench.runs,
    )
    kept, peer_kept = (
        int(script("rows", path).output) for path in (bench.scratch / "ours", theirs)
    )
    if abs(kept - peer_kept) > peer_kept / 500:
        raise ValueError(f"we kept {kept} records, but KenLM kept {peer_kept}")
    label = "filter Parquet shards, 20 M tokens; pyarrow + kenlm score loop"
    yield faster(label, ours.seconds, peer.seconds, times=3)


@job
def shard_memory(bench: Bench) -> Rows:
    """Peak memory of filtering 5 Parquet shards, and 50."""
    bench.train("gcide")
    few, many = (filter_shards(bench, shards(bench, n), "--max-loss", 3.4) for n in (5, 50))
    label = "filter 50 Parquet shards: peak memory; ours with 5"
    yield within(label, many.megabytes, few.megabytes, "MB", times=1.1)
