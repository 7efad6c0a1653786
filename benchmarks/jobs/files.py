"""Speed and memory of reading and filtering Parquet, CSV and JSON Lines, as whole processes."""

import json
import shutil
import statistics
from functools import partial
from pathlib import Path

from bench import Bench, Rows, job, read, tallygram
from measure import Usage, script
from report import faster, within

import tallygram as tg

NO_GUARD = "--max-repeated", 1  # KenLM's loop keeps repetitive records, and both must agree.


def write_table(bench: Bench, name: str, lines: list[str]) -> Path:
    """Save lines of text as rows with an id, in the format that the name says."""
    if name.endswith(".jsonl"):
        return bench.write(name, (json.dumps({"id": n, "text": s}) for n, s in enumerate(lines)))
    from pyarrow import csv, parquet, table

    write = csv.write_csv if name.endswith(".csv") else parquet.write_table
    write(table({"id": range(len(lines)), "text": lines}), bench.scratch / name)
    return bench.scratch / name


def median_loss(bench: Bench) -> float:
    return float(statistics.median(tg.load(bench.model).score_table(bench.text("test"))["loss"]))


def check_kept(ours: int, peer: int) -> None:
    if abs(ours - peer) > peer / 500:
        raise ValueError(f"we kept {ours} records, but KenLM kept {peer}")


@job("gcide")
def train_formats(bench: Bench) -> Rows:
    """Train from plain text, Parquet, CSV and JSON Lines."""
    kinds = "parquet", "csv", "jsonl"
    paths = [write_table(bench, f"corpus.{kind}", read(bench.text())) for kind in kinds]
    plain, *others = bench.race(
        bench.train, *(partial(bench.train, "--field", "text", text=path) for path in paths)
    )
    for kind, usage in zip(kinds, others, strict=True):
        label = f"train from .{kind}; ours from plain text"
        yield within(label, usage.seconds, plain.seconds, "s", times=1.3)


def kenlm_filter_jsonl(path: str, records: str, max_loss: float) -> None:
    import json
    import math
    import sys

    import kenlm

    model, limit = kenlm.Model(path), max_loss / math.log(10)
    with open(records, encoding="utf-8") as file:
        for record in file:
            text = json.loads(record)["text"]
            if -model.score(text) / (text.count(" ") + 2) <= limit:
                sys.stdout.write(record)


@job("gcide")
def filter_jsonl(bench: Bench) -> Rows:
    """Keep the better half of JSON Lines that hold the held-out text 20 times."""
    bench.build_both()
    records, limit = write_table(bench, "records.jsonl", bench.held_out() * 20), median_loss(bench)
    command = "filter", bench.model, records, "--field", "text", "--max-loss", limit, *NO_GUARD
    theirs = bench.scratch / "peer.jsonl"
    ours, peer = bench.race(
        lambda: tallygram(*command, stdout=bench.output),
        lambda: script(kenlm_filter_jsonl, bench.binary, records, limit, stdout=theirs),
    )
    tallygram(*command, "--max-repeated", 1, stdout=bench.output)  # The peer has no such guard.
    check_kept(len(read(bench.output)), len(read(theirs)))
    label = "filter JSON Lines; json.loads + kenlm score loop"
    yield faster(label, ours.seconds, peer.seconds, times=2)


def kenlm_filter_parquet(path: str, folder: str, max_loss: float, output: str) -> None:
    import math
    from pathlib import Path

    import kenlm
    from pyarrow import parquet

    model, limit = kenlm.Model(path), max_loss / math.log(10)
    Path(output).mkdir(exist_ok=True)
    for shard in sorted(Path(folder).glob("*.parquet")):
        table = parquet.read_table(shard)
        texts = table["text"].to_pylist()
        keep = [-model.score(text) / (text.count(" ") + 2) <= limit for text in texts]
        parquet.write_table(table.filter(keep), Path(output, shard.name))


@job("gcide")
def filter_parquet(bench: Bench) -> Rows:
    """The same from 20 Parquet shards, and the peak memory with 5 shards and with 50."""
    from pyarrow import parquet

    bench.build_both()
    shard, limit = write_table(bench, "shard.parquet", bench.held_out()), median_loss(bench)
    outputs = bench.scratch / "ours", bench.scratch / "peer"

    def shards(count: int) -> Path:
        (folder := bench.scratch / f"shards-{count}").mkdir()
        for number in range(count):
            shutil.copy(shard, folder / f"{number}.parquet")
        return folder

    def filter_shards(folder: Path, *options: object) -> Usage:
        shutil.rmtree(outputs[0], ignore_errors=True)
        rule = "--field", "text", "--max-loss", limit, *NO_GUARD, *options
        return tallygram("filter", bench.model, folder, *rule, "--output-dir", outputs[0])

    twenty = shards(20)
    ours, peer = bench.race(
        lambda: filter_shards(twenty, "--max-repeated", 1),
        lambda: script(kenlm_filter_parquet, bench.binary, twenty, limit, outputs[1]),
    )
    check_kept(*(parquet.read_table(list(out.glob("*.parquet"))).num_rows for out in outputs))
    label = "filter 20 Parquet shards; pyarrow + kenlm score loop"
    yield faster(label, ours.seconds, peer.seconds, times=3)
    few, many = (filter_shards(shards(count)).megabytes for count in (5, 50))
    yield within("filter 50 shards: peak memory; ours with 5", many, few, "MB", times=1.1)
