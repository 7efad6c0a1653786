"""Reading compressed files and writing to streams: every byte arrives, or there is an error."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import tarfile
import threading
import zipfile

import pytest
from xopen import xopen

import tallygram as tg
from tallygram.runtime import files, outputs

posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell, pipes and devices")
FIRST, SECOND = b"anna\n" * 30_000, b"maria\n" * 3


def packed(compression, content):
    buffer = io.BytesIO()
    with xopen(buffer, "wb", threads=0, format=compression) as file:
        file.write(content)
    return buffer.getvalue()


@pytest.fixture
def read(write):
    def contents(stored, name="file"):
        with files.reading(write(name, stored)) as file:
            return file.read()

    return contents


@pytest.fixture
def shell(tmp_path):
    """Run a shell line beside m.tally and n.txt. `tg` in it is the command."""
    tg.train(["anna", "maria"], order=2).save(tmp_path / "m.tally")
    (tmp_path / "n.txt").write_text("anna\nmaria\n")

    def run(line):
        script = f'tg() {{ "{sys.executable}" -m tallygram "$@"; }}; {line}'
        done = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr and "Exception" not in done.stderr
        return done

    return run


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zst"])
def test_later_streams_are_read_or_refused_but_never_dropped(compression, read):
    first, second = packed(compression, FIRST), packed(compression, SECOND)
    assert read(packed(compression, b"") + first + second) == FIRST + SECOND
    for at in range(len(second)):
        changed = second[:at] + bytes([second[at] ^ 0x41]) + second[at + 1 :]
        try:  # Some bytes, such as a gzip file's date, mean nothing.
            whole = read(first + changed)
        except tg.DataError as error:
            assert "cut short or damaged" in str(error)
        else:  # Zstandard has no checksum unless one is asked for.
            assert whole == FIRST + SECOND or (compression == "zst" and at >= 4)
        with pytest.raises(tg.DataError, match="cut short or damaged"):
            read(first + (second[:at] or b"x"))


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
@pytest.mark.parametrize("zeros", [4, 200_000])
def test_padding_between_streams_is_skipped(compression, zeros, read):
    streams = [packed(compression, FIRST), packed(compression, SECOND), b""]
    assert read(bytes(zeros).join(streams)) == FIRST + SECOND


def test_zstandard_may_begin_with_a_skippable_frame(read):
    assert read(b"\x50\x2a\x4d\x18\x04\0\0\0abcd" + packed("zst", SECOND)) == SECOND


@pytest.mark.parametrize("name", ["a.txt", "a.gz", "a.XZ"])
def test_compression_is_known_from_the_first_bytes(name, read, tmp_path):
    for text in (
        b"BZh\n",
        b"BZh9 is a name\n",
        b"PAR1\n",
        b"PK\n",
        b"a" * 600,
        b"a" * 257 + b"ustar\n",
    ):
        assert read(text, name) == text
        assert not files.holds_compressed(tmp_path / name)
    assert read(bz2.compress(SECOND), name) == SECOND
    assert files.holds_compressed(tmp_path / name)


def test_a_pipe_that_gives_one_byte_at_a_time_is_decompressed(monkeypatch):
    class Slow(io.BytesIO):
        def readinto(self, buffer):
            return super().readinto(buffer[:1])

    pipe = io.BufferedReader(Slow(lzma.compress(SECOND)))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    with files.reading("-") as file:
        assert file.read() == SECOND


def test_archives_and_binary_tables_are_refused_by_name(write, names, tmp_path):
    for name, mode, form in (
        ("c.tar.gz", "w:gz", tarfile.PAX_FORMAT),
        ("c", "w", tarfile.GNU_FORMAT),
    ):
        with tarfile.open(tmp_path / name, mode, format=form) as archive:
            archive.add(names, "names.txt")
    for name, member in ("c.zip", "names.txt"), ("c.xlsx", "[Content_Types].xml"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.write(names, member)
    write("c.parquet.gz", gzip.compress(b"PAR1\x15\x04\x15\x20"))
    write("c.gz.gz", gzip.compress(gzip.compress(SECOND)))
    causes = {
        "c.tar.gz": "a tar archive",
        "c": "a tar archive",
        "c.zip": "a zip archive",
        "c.xlsx": "a spreadsheet",
        "c.parquet.gz": "a Parquet file",
        "c.gz.gz": "compressed twice",
    }
    for name, cause in causes.items():
        for call in tg.train, tg.load:
            with pytest.raises(tg.DataError, match=f"{name} is {cause}"):
                call(tmp_path / name)


@posix
@pytest.mark.parametrize(
    "command", ["filter m.tally big.txt --max-loss 9", "sample m.tally -n 9999"]
)
def test_output_that_is_cut_short_is_an_error(command, shell, write):
    write("big.txt", FIRST)
    settings = "PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1"  # Python would cut a .pyc short too.
    done = shell(f"export {settings}; ulimit -f 8; tg {command} > out.txt")
    assert (done.returncode, "error: standard output: " in done.stderr) == (1, True)


@posix
def test_closed_output_is_an_error_only_if_there_are_results(shell):
    done = shell("tg info m.tally >&- || tg score m.tally n.txt >&- || tg count n.txt -o c >&-")
    assert (done.returncode, done.stderr.count("standard output is closed")) == (0, 2)


def test_ctrl_c_is_not_mistaken_for_a_closed_file(tmp_path):
    class Compressor(io.RawIOBase):
        def writable(self):
            return True

        @property
        def closed(self):
            if presses:
                raise presses.pop()
            return False

    presses = []
    buffered = io.BufferedWriter(Compressor())
    presses.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt), outputs.writing(tmp_path / "a.gz"):
        buffered.write(b"text")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["score --annotate figures", "filter --keep 0.5"])
def test_an_empty_json_array_is_written_back_as_one(command, cli, write, tmp_path):
    tg.train(["anna", "maria"], order=2).save(model := tmp_path / "m.tally")
    cli(*command.split(), model, write("in.json", "[]"), "-o", tmp_path / "out.json")
    assert (tmp_path / "out.json").read_text() == "[]\n"


@posix
def test_notes_do_not_join_the_results_when_standard_error_is_closed(shell):
    done = shell("tg filter m.tally n.txt --max-loss 9 2>&-")
    assert (done.returncode, done.stdout) == (0, "anna\nmaria\n")


@posix
def test_a_descriptor_is_appended_to(shell, write):
    log, command = write("log", "old\n"), "tg filter m.tally n.txt --max-loss 9"
    done = shell(f"{command} -o /dev/stdout >> log && {command} -o /dev/fd/3 3>> log")
    assert (done.returncode, log.read_text()) == (0, "old\n" + "anna\nmaria\n" * 2)


@posix
@pytest.mark.parametrize(
    "line",
    [
        "train - -o n.txt < n.txt",
        "filter m.tally - --max-loss 9 -o n.txt < n.txt",
        "score m.tally - -o n.txt < n.txt",
        "score m.tally n.txt -o /dev/stdout >> n.txt",
        "filter m.tally n.txt --max-loss 9 >> n.txt",
    ],
)
def test_an_input_is_never_written_to(line, shell, tmp_path):
    done = shell(f"tg {line}")
    assert (done.returncode, "is also an input" in done.stderr) == (2, True)
    assert (tmp_path / "n.txt").read_text() == "anna\nmaria\n"


@posix
def test_the_null_device_and_named_pipes_take_results_and_models(cli, write, tmp_path):
    write("n.txt", "anna\n")
    cli("train", "n.txt", "-o", "m.tally")
    os.mkfifo(pipe := tmp_path / "pipe")
    for command, expected in [
        (["train", "n.txt"], (tmp_path / "m.tally").read_bytes()),
        (["filter", "m.tally", "n.txt", "--max-loss", 9], b"anna\n"),
    ]:
        cli(*command, "-o", os.devnull)
        got = []
        reader = threading.Thread(target=lambda to=got: to.append(pipe.read_bytes()), daemon=True)
        reader.start()
        cli(*command, "-o", pipe)
        reader.join(30)
        assert (got, pipe.is_fifo()) == ([expected], True)
