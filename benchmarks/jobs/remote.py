"""Filtering shards that lie on an S3 server, which is moto's, on this machine."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from bench import Bench, Rows, job, read, tallygram
from report import within

SHARDS, COPIES, LINES = 20, 4, 20
CUT = 1.6  # It keeps about two thirds of the records.


@contextlib.contextmanager
def s3_server() -> Iterator[Any]:
    """Start the server, point this process and its children at it, and give a client."""
    import fsspec

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=(endpoint := f"http://127.0.0.1:{port}"),
        AWS_ACCESS_KEY_ID="made-up-key",
        AWS_SECRET_ACCESS_KEY="made-up-secret",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
    )
    command = sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield fsspec.filesystem("s3", endpoint_url=endpoint)
        finally:
            server.terminate()


@job("kjv")
def filter_remote(bench: Bench) -> Rows:
    """Filter JSON Lines from S3 and from disk, and then a tenth of the shards."""
    bench.train()
    lines = read(bench.text()) * COPIES
    texts = ("\n".join(lines[start : start + LINES]) for start in range(0, len(lines), LINES))
    shard = bench.write("shard.jsonl", (json.dumps({"text": text}) for text in texts))
    (disk := bench.scratch / "in").mkdir()

    def run(source: object, *output: object) -> Any:
        return lambda: tallygram("filter", bench.model, source, "--max-loss", CUT, *output)

    with s3_server() as s3:
        s3.mkdir("bucket")
        for number in range(SHARDS):
            (disk / f"{number:02}.jsonl").hardlink_to(shard)
            s3.put_file(shard, f"bucket/in/{number:02}.jsonl")
        local, remote, both, few = bench.race(
            run(disk, "--output-dir", bench.scratch / "a"),
            run("s3://bucket/in", "--output-dir", bench.scratch / "b"),
            run("s3://bucket/in", "--output-dir", "s3://bucket/out"),
            run("s3://bucket/in/?0.jsonl", "--output-dir", "s3://bucket/few"),
            most_runs=2,
        )
        assert s3.cat("bucket/out/00.jsonl") == (bench.scratch / "a/00.jsonl").read_bytes()
    size = f"{SHARDS} shards of {shard.stat().st_size / 1e6:.0f} MB"
    yield within(
        f"filter, {size}, from S3; from disk", remote.seconds, local.seconds, "s", times=1.5
    )
    yield within("the same, from S3 to S3; on disk", both.seconds, local.seconds, "s", times=1.5)
    yield within("its memory; on a tenth as many", both.megabytes, few.megabytes, "MB", times=1.2)
