"""A real Dask cluster of two worker processes on loopback gives what one machine gives."""

import contextlib
import gzip
import json
import os
import signal
import socket
import time

import numpy as np
import pytest
from conftest import require

import tallygram as tg
from tallygram.records.batches import BATCH_SIZE
from tallygram.runtime import progress

try:
    import distributed
except ImportError:
    distributed = None


@contextlib.contextmanager
def cluster_of(workers):
    require(distributed, "needs the dask extra")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=workers, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def client():
    with cluster_of(2) as connected:
        yield connected


@pytest.fixture
def own_client(workers):
    """A cluster for one test to damage. Dask closes a worker some seconds after it was lost."""
    with cluster_of(workers) as connected:
        yield connected


@pytest.fixture(scope="module")
def model(zipf):
    return tg.train(zipf, unit="word")


def tasks_run(client):
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_parts_of_a_file_are_counted_on_both_workers(client, zipf, model, cli, tmp_path, saved):
    before = tasks_run(client)
    cli("train", zipf, "--unit", "word", "-o", "m.tally", "--scheduler", client.scheduler.address)
    assert (tmp_path / "m.tally").read_bytes() == saved(model)
    assert (np.subtract(tasks_run(client), before) > 0).all()


def test_compressed_files_tables_and_strings(client, zipf, model, write, saved):
    packed = write("zipf.txt.gz", gzip.compress(zipf.read_bytes(), 1))
    lines = iter(zipf.read_text("utf-8").splitlines())
    for corpus in (packed, lines):
        assert saved(tg.train(corpus, unit="word", scheduler=client)) == saved(model)
    table = write("a.csv", "t,n\nab,3\n")
    assert tg.count(table, field="t", weight_field="n", scheduler=client).sequences == 3
    with pytest.raises(tg.DataError, match="no text"):
        tg.count([], scheduler=client)


def test_scoring_and_filtering_keep_their_order(client, zipf, model, write, cli):
    assert np.array_equal(model.score_many(zipf, scheduler=client), model.score_many(zipf))
    assert model.evaluate(zipf, scheduler=client).loss == pytest.approx(model.evaluate(zipf).loss)
    lines = zipf.read_text("utf-8").splitlines()
    records = write("a.jsonl", "".join(json.dumps({"t": line}) + "\n" for line in lines))
    model.save("m.tally")
    tg.train(lines[:99], unit="word").save("other.tally")
    for command in (
        ["filter", "--max-loss", 3],
        ["filter", "--keep", 0.5],
        ["score", "--annotate", "k", "--against", "m.tally"],
        ["classify", "--annotate", "k", "--model", "other.tally", "--model"],
    ):
        local = cli(*command, "m.tally", records, "--field", "t").out
        remote = cli(
            *command, "m.tally", records, "--field", "t", "--scheduler", client.scheduler.address
        )
        assert (remote.out == local) is True
        assert local.count("\n") > 1000


def test_an_error_in_a_later_part_has_its_line_in_the_file(client, write):
    path = write("a.jsonl", '{"t": "abc"}\n' * 50_000 + "{oops\n")
    with pytest.raises(tg.DataError, match=r"a\.jsonl, line 50001: not valid JSON"):
        tg.count(path, field="t", scheduler=client)


@pytest.mark.parametrize("output", [["-o", "out.jsonl"], ["--output-dir", "out"]])
def test_bad_rows_that_workers_skip_are_reported(output, client, write, cli):
    tg.train(["abc"]).save("m.tally")
    path = write("a.jsonl", ('{"t": "abc"}\n' * 9_000 + "{oops\n") * 2)
    command = "filter", "m.tally", path, "--field", "t", "--keep", 0.5, "--skip-bad", *output
    told = cli(*command, "--scheduler", client.scheduler.address).err
    assert told == cli(*command).err
    assert "skipped 2 bad rows" in told


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_worker_killed_midway_changes_nothing(client, zipf, model, saved):
    alive = list(client.run(os.getpid).values())

    def kill_after_the_first_part(_):
        if len(alive) == 2:
            os.kill(alive.pop(), signal.SIGKILL)

    def listen(label, _):
        on_cluster = label == "On the cluster"
        return contextlib.nullcontext(kill_after_the_first_part if on_cluster else lambda _: None)

    with progress.reported_to(listen):
        trained = tg.train([zipf] * 3, unit="word", scheduler=client)
    assert len(alive) == 1
    assert saved(trained) == saved(tg.train([zipf] * 3, unit="word"))


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_workers_write_shards_though_one_is_killed(
    client, zipf, model, write, tmp_path, monkeypatch
):
    client.wait_for_workers(2, 30)
    lines = zipf.read_text("utf-8").splitlines(keepends=True)
    paths = [write(f"{n}.txt", "".join(lines[n::12])) for n in range(12)]
    rule = {"keep": (0.3, 0.6), "resume": True}
    expected = model.write_filtered(paths, output_dir=tmp_path / "here", **rule)
    model.write_scores(paths, output_dir=tmp_path / "scores-here")
    monkeypatch.setattr("tallygram.records.sources.FileSource.batches", None)  # The client's only.
    alive, written = list(client.run(os.getpid).values()), []

    def kill_a_worker_and_later_stop(_):
        written.append(True)
        if len(written) == 1:
            os.kill(alive.pop(), signal.SIGKILL)
        if len(written) == 4:
            raise KeyboardInterrupt

    def listen(label, _):
        is_writing = label == "Writing"
        return contextlib.nullcontext(
            kill_a_worker_and_later_stop if is_writing else lambda _: None
        )

    rule |= {"output_dir": tmp_path / "there", "scheduler": client}
    with progress.reported_to(listen), pytest.raises(KeyboardInterrupt):
        model.write_filtered(paths, **rule)
    assert not (tmp_path / "there" / "11.txt").exists()
    assert model.write_filtered(paths, **rule) == expected
    model.write_scores(paths, output_dir=tmp_path / "scores-there", scheduler=client)

    def contents(folder):
        files = (path for path in (tmp_path / folder).rglob("*") if path.is_file())
        return {path.relative_to(tmp_path / folder): path.read_bytes() for path in files}

    assert (contents("there") == contents("here")) is True
    assert (contents("scores-there") == contents("scores-here")) is True


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize("workers", [2, 1])
def test_the_job_outlives_the_last_copy_of_its_model(own_client, zipf, model, workers, monkeypatch):
    monkeypatch.setattr("tallygram.records.cluster._SHIPPED", BATCH_SIZE)
    client, killed = own_client, []

    def holders(dask_scheduler):
        (copy,) = (task for key, task in dask_scheduler.tasks.items() if "_Opaque" in key)
        return [worker.address for worker in copy.who_has]

    def lines():
        for part in range(3):
            yield from zipf.read_text("utf-8").splitlines()
            if part == 1:
                while len(holding()) > 1:
                    client.amm.run_once()  # As Dask does every two seconds.
                killed.extend(client.run(os.getpid, workers=holding()).values())
                os.kill(killed[0], signal.SIGKILL)

    def holding():
        return client.run_on_scheduler(holders)

    scores = model.score_many(lines(), scheduler=client)
    assert len(killed) == 1
    assert np.array_equal(scores, np.tile(model.score_many(zipf), 3))


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_name_for_an_open_file_is_read_here(client, names, tmp_path):
    model = tg.train(names)
    (tmp_path / "descriptors").symlink_to("/dev/fd")
    for folder in ("/dev/fd", tmp_path / "descriptors", None):
        with open(names) as file:
            path = f"{folder or '/dev/fd'}/{file.fileno()}"
            if folder is None:  # A link to a descriptor, as /dev/stdin is.
                os.symlink(path, path := tmp_path / "stdin")
            assert np.array_equal(model.score_many(path, scheduler=client), model.score_many(names))


def test_a_worker_refuses_another_file_of_the_same_name(client, names, monkeypatch):
    def stat(path, **options):  # Here, and not on the workers.
        return os.stat(__file__ if path == names else path, **options)

    monkeypatch.setattr(type(names), "stat", stat)
    with pytest.raises(tg.DataError, match="sees a file of another size"):
        tg.count(names, scheduler=client)


def test_no_scheduler_is_a_clear_error(monkeypatch):
    require(distributed, "needs the dask extra")
    monkeypatch.setattr("tallygram.records.cluster._PATIENCE", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(tg.DataError, match="no Dask scheduler answers"):
            tg.count(["a"], scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}")


def test_no_part_of_a_file_cuts_a_paragraph(client, tmp_path, saved):
    (path := tmp_path / "novel.txt").write_text("The red fox ran\nhome. It was\nlate.\n\n" * 9000)
    model = tg.train(path, split="sentences")
    assert saved(tg.train(path, split="sentences", scheduler=client)) == saved(model)
    assert np.array_equal(model.score_many(path, scheduler=client), model.score_many(path))


@pytest.mark.parametrize("given", ["address", "client"])
def test_an_adaptive_cluster_starts_workers_for_the_job(given, model, zipf, monkeypatch):
    with cluster_of(0) as connected:
        connected.cluster.adapt(minimum=0, maximum=1, interval="20ms")
        if given == "client":  # The worker takes longer than this to start.
            monkeypatch.setattr("tallygram.records.cluster._PATIENCE", 0.3)
        scheduler = connected if given == "client" else connected.scheduler.address
        assert np.array_equal(model.score_many(zipf, scheduler=scheduler), model.score_many(zipf))
        deadline = time.monotonic() + 60
        while connected.nthreads() and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not connected.nthreads()  # Nothing of the job keeps a worker.


def test_a_cluster_that_will_have_no_workers_is_a_clear_error(monkeypatch):
    monkeypatch.setattr("tallygram.records.cluster._PATIENCE", 0.3)
    with cluster_of(0) as connected, pytest.raises(tg.DataError, match="has no workers"):
        tg.count(["a"], scheduler=connected)
