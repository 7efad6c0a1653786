"""Saving and loading: nothing is lost, and nothing damaged is trusted."""

import mmap
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
from arpa_reference import T
from conftest import ROOT

import tallygram as tg
from tallygram.formats import container
from tallygram.runtime import library

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
COMMAND = [sys.executable, "-m", "tallygram"]


@pytest.fixture
def model():
    return tg.train(["aba", "ada"], order=3)


def test_a_model_survives_a_round_trip(model, tmp_path, saved):
    model.save(tmp_path / "m.tally")
    loaded = tg.load(tmp_path / "m.tally")
    assert (loaded.score("abd"), loaded.info()) == (model.score("abd"), model.info())
    assert saved(loaded) == saved(model)


@posix
def test_only_a_large_model_is_mapped(model, tmp_path, monkeypatch):
    model.save(path := tmp_path / "m.tally")
    for limit, is_mapped in (path.stat().st_size + 1, False), (path.stat().st_size, True):
        monkeypatch.setattr(container, "MAPPED_FROM", limit)
        loaded = tg.load(path)
        assert isinstance(loaded._model.log_probs[0].base.obj, mmap.mmap) == is_mapped
        tg.load(path).save(path)
        assert loaded.score("aba") == model.score("aba")


def test_a_loaded_model_outlives_its_file_being_overwritten(model, tmp_path):
    model.save(path := tmp_path / "m.tally")
    loaded = tg.load(path)
    path.write_bytes(bytes(path.stat().st_size))  # In place, as cp does.
    assert loaded.score("aba") == model.score("aba")


def test_every_cut_and_every_changed_byte_is_noticed(model, saved, write):
    whole = saved(model)
    for at in range(0, len(whole), 3):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]):
            with pytest.raises(tg.DataError, match=r"bad\.tally"):
                tg.load(write("bad.tally", damaged))


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    container.write(tmp_path / "m.tally", {"version": 99}, {})
    with pytest.raises(tg.DataError, match=r"version 99.*upgrade"):
        tg.load(tmp_path / "m.tally")


def test_counts_and_text_are_not_models(tmp_path, names):
    tg.count(["a"]).save(tmp_path / "a.counts")
    for path, cause in [(tmp_path / "a.counts", "holds counts"), (names, "not a Tallygram model")]:
        with pytest.raises(tg.DataError, match=cause):
            tg.load(path)


def test_files_of_format_version_1_open(saved):
    folder = ROOT / "tests" / "stored"
    model = tg.load(folder / "v1.tally")
    fresh = tg.train(["Red fox", "red hen", "old 狐狸"], order=3, unit="word", lowercase=True)
    assert model.info() == fresh.info()
    assert model.score("RED 狐狸") == pytest.approx(fresh.score("red 狐狸"))
    assert model._model.sequence_hashes.tolist() == fresh._model.sequence_hashes.tolist()
    assert saved(tg.train(folder / "v1.counts")) == saved(fresh)


@pytest.mark.parametrize("name", ["v2.counts", "counts.tsv"])
def test_stored_counts_of_later_formats_open(name):
    options = {"unit": "word", "punctuation": True}
    stored = tg.count(ROOT / "tests" / "stored" / name, **options)
    fresh = tg.count(["Red fox!", "Red hen", "old 狐狸"], order=2, **options)
    for order in 1, 2:
        assert stored.most_common(99, order=order) == fresh.most_common(99, order=order)


@posix
def test_permissions_are_the_usual_ones_or_the_old_files(model, tmp_path):
    (tmp_path / "usual").touch()
    path = tmp_path / "m.tally"
    model.save(path)
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
    path.chmod(0o600)
    model.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_models_pickle_by_value_into_other_processes(method, model, tmp_path):
    model.save(tmp_path / "m.tally")
    loaded = tg.load(tmp_path / "m.tally")
    expected = [loaded.score("aba"), loaded.score("dz")]
    copy = pickle.loads(pickle.dumps(loaded))
    del loaded
    (tmp_path / "m.tally").unlink()
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert list(pool.map(copy.score, ["aba", "dz"])) == expected


@posix
@pytest.mark.parametrize("options", [[], ["--memory", "2M"]], ids=["output", "scratch"])
def test_a_full_disk_leaves_the_old_output_and_nothing_else(options, zipf, write, tmp_path):
    import resource

    old = write("m.tally", T)
    done = subprocess.run(
        [*COMMAND, "train", zipf, "--unit", "word", "-o", old, *options],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "ree some space" in done.stderr
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], T)


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_leaves_the_old_output_whole(name, model, write, tmp_path):
    model.save(tmp_path / "m.tally")
    old = write("kept.txt", "old")
    command = [*COMMAND, "filter", tmp_path / "m.tally", "-", "--max-loss", "9", "-o", old]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: [
            signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGHUP)
        ],
    ) as process:
        process.stdin.write(b"aba\n" * 2_000_000)  # It is writing by the time it has read this.
        process.stdin.flush()
        assert len(list(tmp_path.iterdir())) == 3
        time.sleep(0.2)
        process.send_signal(getattr(signal, name))
        assert process.wait(60) != 0
        assert b"Traceback" not in process.stderr.read()
    assert old.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2 + (name == "SIGKILL")


@posix
def test_it_runs_where_no_cache_can_be_written(tmp_path, write):
    package = tmp_path / "site" / "tallygram"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(tg.__file__).parent, package, ignore=ignore)
    # A file where each cache folder would go stops even the root user.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    blocked = str(write("file", "") / "cache")
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    done = subprocess.run(
        [*COMMAND, "count", write("a.txt", "ab\n"), "--order", "1", "-o", tmp_path / "a.counts"],
        env={**os.environ, **places, "PYTHONPATH": str(package.parent)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("compiling") == (0 if library.FILE.exists() else 1)
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_mapped_model_still_pickles_by_value(model, monkeypatch, tmp_path):
    monkeypatch.setattr(container, "MAPPED_FROM", 0)
    model.save(tmp_path / "m.tally")
    loaded = tg.load(tmp_path / "m.tally")
    stored = pickle.dumps(loaded)
    (tmp_path / "m.tally").unlink()
    for pickled in stored, ForkingPickler.dumps(loaded):
        assert pickle.loads(pickled).score("ab") == model.score("ab")
