"""Files at a URL: in memory, on a web server and on an S3 server, both on this machine."""

import functools
import gzip
import http.server
import importlib.util
import json
import logging
import os
import subprocess
import sys
import threading
import traceback
import zipfile
from pathlib import Path

import pytest
from conftest import require

import tallygram as tg

fsspec = pytest.importorskip("fsspec")
NAMES = ["anna", "xqzzx", "emma", "maria", "qqq", "安娜"]
ROWS = "".join(json.dumps({"id": i, "text": text}) + "\n" for i, text in enumerate(NAMES)).encode()
FILTER = "filter", "m.tally", "--max-loss", 3


@pytest.fixture
def model(names, tmp_path):
    (model := tg.train(names, order=3)).save(tmp_path / "m.tally")
    return model


@pytest.fixture
def kept(model, write, cli):
    """What `filter` keeps of ROWS on disk."""
    out = cli(*FILTER, write("rows.jsonl", ROWS)).out.encode()
    assert 0 < len(out) < len(ROWS)
    return out


@pytest.fixture(scope="module")
def s3():
    """Serve S3 on loopback, and point every client at it with made-up keys."""
    require(importlib.util.find_spec("moto"), "needs moto: install the dev extra")
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "made-up-key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        (other_client := fsspec.filesystem("s3", skip_instance_cache=True)).mkdir("bucket")
        yield other_client
        server.stop()


@pytest.fixture
def memory():
    return f"memory://{os.urandom(4).hex()}"


@pytest.fixture(params=["s3", "memory", "file"])
def root(request, memory, tmp_path):
    """The URL of an empty folder."""
    if request.param == "s3":
        request.getfixturevalue("s3")
        return memory.replace("memory://", "s3://bucket/")
    (tmp_path / "far").mkdir()
    return memory if request.param == "memory" else (tmp_path / "far").as_uri()


def put(url, data):
    with fsspec.open(url, "wb") as file:
        file.write(data)


def get(url):
    with fsspec.open(url) as file:
        return file.read()


class Site(http.server.SimpleHTTPRequestHandler):
    """It gives no ranges. It cuts `dropped` short, and `ended` too, with no length to show it."""

    def do_GET(self):
        if "denied" in self.path:
            return self.send_error(403)
        if "dropped" not in self.path and "ended" not in self.path:
            return super().do_GET()
        data = Path(self.translate_path(self.path)).read_bytes()
        self.send_response(200)
        if "dropped" in self.path:
            self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return self.wfile.write(data[: len(data) // 2])

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path):
    handler = functools.partial(Site, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None  # A reader may hang up once it has a file's start.
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_models_and_counts_go_there_and_back(root, model, names, saved, cli):
    put(f"{root}/names.txt.gz", gzip.compress(names.read_bytes()))
    cli("count", f"{root}/names.txt.gz", "--order", 3, "-o", f"{root}/a.counts")
    cli("train", f"{root}/a.counts", "-o", f"{root}/a.tally")
    assert get(f"{root}/a.tally") == saved(model) == saved(tg.load(f"{root}/a.tally"))
    model.save(f"{root}/b.arpa.gz")
    arpa = tg.load(f"{root}/b.arpa.gz", unit="char")
    assert arpa.score("anna") == pytest.approx(model.score("anna"))
    with pytest.raises(tg.UsageError, match="exists and holds counts"):
        model.save(f"{root}/a.counts")


def test_folders_and_globs(root, model):
    for name in "a.jsonl", "b c.jsonl", "deep/er/c.jsonl", ".hidden/d.jsonl", "_SUCCESS":
        put(f"{root}/{name}", ROWS)
    once = model.score_many(NAMES).tolist()
    for pattern, files in ("", 3), ("/*.jsonl", 2), ("/?.jsonl", 1), ("/**/*.jsonl", 3), ("/d*", 1):
        assert model.score_many(root + pattern).tolist() == once * files, pattern
    assert model.score_many([Path(f"{root}/a.jsonl"), Path(f"{root}/deep")]).tolist() == once * 2
    with pytest.raises(tg.DataError, match="no such file"):
        model.score_many(f"{root}/*.csv")


def test_shards_resume_and_are_not_read_again(root, kept, cli):
    for name in "a", "more/b":
        put(f"{root}/{name}.jsonl", ROWS)
    command = *FILTER, root, "--output-dir", f"{root}/out", "--resume"
    cli(*command)
    assert get(f"{root}/out/a.jsonl") == get(f"{root}/out/more/b.jsonl") == kept
    assert "2 of 2 outputs" in cli(*command).err
    put(f"{root}/a.jsonl", ROWS * 2)
    assert "1 of 2 outputs" in cli(*command).err
    assert get(f"{root}/out/a.jsonl") == kept * 2
    assert "made with another" in cli(*command, "--invert", status=1).err
    assert "also an input" in cli(*FILTER, root, "-o", f"{root}/a.jsonl", status=2).err
    with pytest.raises(tg.TallygramError, match=r"also an input|no receipt"):
        tg.load("m.tally").write_filtered(f"{root}/a.jsonl", output_dir=root, max_loss=3)


def test_a_change_by_another_client_is_seen(s3, model):
    s3.pipe("bucket/live/a.txt", b"anna\n")
    assert len(model.score_many("s3://bucket/live")) == 1
    s3.pipe({"bucket/live/a.txt": b"anna\nemma\n", "bucket/live/b.txt": b"eva\n"})
    assert len(model.score_many("s3://bucket/live")) == 3


def test_parquet_and_workers(s3, model, kept, cli):
    pd, distributed = pytest.importorskip("pandas"), pytest.importorskip("distributed")
    pd.DataFrame({"id": range(6), "text": NAMES}).to_parquet("a.parquet")
    s3.pipe("bucket/in/a.parquet", Path("a.parquet").read_bytes())
    s3.pipe("bucket/in/b.jsonl", ROWS * 1000)
    with distributed.Client(processes=False, dashboard_address="127.0.0.1:0") as client:
        scores = model.score_many("s3://bucket/in", scheduler=client)
        model.write_filtered(
            "s3://bucket/in", output_dir="s3://bucket/out", max_loss=3, scheduler=client
        )
    assert scores.tolist() == model.score_many(NAMES).tolist() * 1001
    assert get("s3://bucket/out/b.jsonl") == kept * 1000
    cli(*FILTER, "a.parquet", "-o", "b.parquet")
    assert get("s3://bucket/out/a.parquet") == Path("b.parquet").read_bytes()


def test_a_failure_leaves_the_old_output(root, model, write, cli):
    put(f"{root}/out.jsonl", b"old\n")
    cli(*FILTER, write("a.jsonl", ROWS * 9000 + b"{\n"), "-o", f"{root}/out.jsonl", status=1)
    assert get(f"{root}/out.jsonl") == b"old\n"


def test_an_upload_that_breaks_off_is_not_seen(memory, model, monkeypatch):
    def half(self, local, remote):
        self.pipe(remote, b"half")
        raise ConnectionResetError

    monkeypatch.setattr(type(fsspec.filesystem("memory")), "put_file", half)
    with pytest.raises(tg.StorageError, match=r"cannot be written \(ConnectionResetError"):
        model.save(f"{memory}/m.tally")
    assert not fsspec.filesystem("memory").exists(f"{memory}/m.tally")


def test_a_listing_that_fails_is_an_error(memory, model, monkeypatch):
    system = fsspec.filesystem("memory")
    system.pipe({f"{memory}/a/a.txt": b"anna\n", f"{memory}/lost/b.txt": b"emma\n"})

    def ls(path, ls=system.ls, **options):
        if path.endswith("lost"):
            raise ConnectionResetError
        return ls(path, **options)

    monkeypatch.setattr(system, "ls", ls)
    for url in memory, f"{memory}/*/*.txt":
        with pytest.raises(tg.DataError, match="lost: cannot be read"):
            model.score_many(url)


def test_the_web_and_an_archive_on_it(web, kept, cli):
    Path("in").mkdir()
    Path("in/a.jsonl").write_bytes(ROWS)
    for url in f"{web}/rows.jsonl?token=a*c", f"{web}/in", f"{web}/in/*.jsonl":
        assert cli("filter", f"{web}/m.tally", url, "--max-loss", 3).out.encode() == kept
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write("in/a.jsonl")
    assert cli(*FILTER, f"zip://in/*.jsonl::simplecache::{web}/a.zip").out.encode() == kept
    assert "can only be read" in cli(*FILTER, "in", "-o", f"{web}/a.jsonl", status=1).err
    assert "no such file" in cli(*FILTER, f"{web}/b.jsonl", status=1).err
    assert "403" in cli(*FILTER, f"{web}/denied.jsonl", status=1).err


@pytest.mark.parametrize("name", ["dropped.txt", "ended.txt"])
@pytest.mark.parametrize("lines", [2, 100_000])
def test_a_dropped_connection_is_an_error(name, lines, web, model, write):
    write(name, "anna\n" * lines)
    with pytest.raises(tg.DataError, match=r"be read \((ContentLength|ClientPayload|EOF)Error"):
        model.score_many(f"{web}/{name}")


def test_credentials_are_never_shown_or_stored(web, s3, model, kept, write, cli):
    secret, site = "hush", web.replace("//", "//me:hush@")
    write("bad.jsonl", "{\n")
    said = cli(*FILTER, f"{site}/rows.jsonl?sig=hush", "--output-dir", "out").err
    assert Path("out/rows.jsonl").read_bytes() == kept
    said += Path("out/.tallygram/rows.jsonl.receipt").read_text()
    urls = [f"{site}/{name}?a=1&sig=hush" for name in ("bad.jsonl", "denied.txt", "none.txt")]
    for url in [*urls, "s3://key:hush/hush@bucket/a.txt"]:
        said += cli(*FILTER, url, status=1).err
        for call in tg.load, model.score_many, model.save:
            with pytest.raises(tg.TallygramError) as caught:
                call(url)
            said += "".join(traceback.format_exception(caught.value))
    assert f"{web}/bad.jsonl, line 1" in said and secret not in said


def test_a_missing_package_is_named(model, monkeypatch, cli):
    entry = {"class": "absent_fs.System", "err": "Install absent-fs to read this"}
    monkeypatch.setitem(sys.modules["fsspec.registry"].known_implementations, "absent", entry)
    assert "Install absent-fs" in cli(*FILTER, "absent://a/b.txt", status=1).err
    assert "Protocol not known" in cli(*FILTER, "unheard://a/b.txt", status=1).err
    monkeypatch.setitem(sys.modules, "fsspec.core", None)
    with pytest.raises(tg.MissingExtraError, match="'remote' extra"):
        tg.load("memory://m.tally")


def test_local_paths_do_not_import_fsspec(kept, tmp_path):
    code = (
        "import sys; from tallygram.cli.app import run\n"
        "assert run('filter m.tally *.jsonl --max-loss 3 --output-dir out'.split()) == 0\n"
        "assert 'fsspec' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
