"""One output for each input, and resuming."""

import gzip
import json
import os
import signal
import subprocess
import sys
from itertools import chain, cycle
from pathlib import Path

import pytest
from conftest import peer

import tallygram as tg
from tallygram.records.sources import FileSource

FILTER = "filter", "m.tally", "in", "--field", "t"
# Runs the command line, and kills its own process just before or after the nth renaming of a file.
KILLED = """
import os, pathlib, signal, sys
from tallygram.cli.app import run
left, replace = int(sys.argv[1]), pathlib.Path.replace
def counted(self, target):
    global left
    left -= "out" in pathlib.Path(target).parts
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(self, target)
pathlib.Path.replace = counted
run(sys.argv[2:])
"""


@pytest.fixture(autouse=True)
def shards(tmp_path, names, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = names.read_text().split()
    tg.train(lines[::2], order=3).save("m.tally")
    Path("in").mkdir()
    for n in range(4):
        records = "".join(json.dumps({"t": line}) + "\n" for line in lines[n * 300 :][:300])
        Path(f"in/{n}.jsonl").write_text(records)


def contents(folder):
    """Every file in a folder, hidden or not, but for the lock."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != "lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def outputs(folder):
    return {name: data for name, data in sorted(contents(folder).items()) if name[0] != "."}


def dates(folder):
    return {name: os.stat(f"{folder}/{name}").st_mtime_ns for name in outputs(folder)}


@pytest.mark.parametrize(
    "command",
    [
        [*FILTER, "--keep", "0.3,0.6"],
        [*FILTER, "--max-loss", 2, "--invert"],
        ["score", *FILTER[1:]],
        ["score", *FILTER[1:], "--annotate", "lm"],
    ],
)
def test_the_outputs_together_are_the_one_stream(command, cli):
    stream = cli(*command, "-o", "all.jsonl")
    assert cli(*command, "--output-dir", "out").err == stream.err
    assert list(outputs("out")) == [f"{n}.jsonl" for n in range(4)]
    assert b"".join(outputs("out").values()) == Path("all.jsonl").read_bytes()


def test_each_output_has_its_inputs_format(cli, write):
    arrow, parquet = peer("pyarrow"), peer("pyarrow.parquet")
    parquet.write_table(arrow.table({"t": ["xqzx", "anna"], "n": [1, 2]}), "a.parquet")
    files = "a.parquet", write("b.csv.gz", gzip.compress(b"t,n\nqqq,1\n")), write("c.jsonl", "")
    cli("filter", "m.tally", *files, "--field", "t", "--keep", 0.34, "--output-dir", "out")
    assert parquet.read_table("out/a.parquet").to_pylist() == [{"t": "anna", "n": 2}]
    assert gzip.decompress(Path("out/b.csv.gz").read_bytes()) == b"t,n\n"
    assert Path("out/c.jsonl").read_bytes() == b""


def test_inputs_of_one_name_keep_their_folders(write):
    for folder, text in ("a", "anna\n"), ("b", "emma\n"):
        Path(folder).mkdir()
        write(f"{folder}/x.txt", text)
    paths = [Path("a/x.txt"), Path("b/x.txt")]
    summary = tg.load("m.tally").write_filtered(paths, output_dir="out", max_loss=9)
    assert outputs("out") == {"a/x.txt": b"anna\n", "b/x.txt": b"emma\n"}
    assert summary[:3] == (2, 2, 0)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("command", "renaming"),
    [([*FILTER, "--keep", "0.5"], 8), (["score", *FILTER[1:]], 9)],
    ids=["before an output is in place", "before its receipt says so"],
)
def test_a_killed_run_resumes_to_the_same_bytes(command, renaming, cli):
    whole = cli(*command, "--output-dir", "whole")
    arguments = [*command, "--output-dir", "out", "--resume"]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, str(renaming), *arguments, "--threads", "1"]
    )
    assert killed.returncode == -signal.SIGKILL
    before = dates("out")
    told = cli(*arguments).err
    assert "2 of 4 outputs in out were already finished" in told
    assert told.endswith(whole.err)
    assert contents("out") == contents("whole")
    assert [name for name in before if before[name] == dates("out")[name]] == ["0.jsonl", "1.jsonl"]


def test_resuming_writes_what_is_missing_damaged_or_out_of_date(cli):
    command = *FILTER, "--max-loss", 9, "--output-dir", "out", "--resume"
    cli(*command)
    Path("out/0.jsonl").unlink()
    Path("out/1.jsonl").write_text("cut")
    Path("in/2.jsonl").write_text('{"t": "anna"}\n')
    Path("in/4.jsonl").write_text('{"t": "emma"}\n')
    assert "1 of 5 outputs" in cli(*command).err
    assert outputs("out") == outputs("in")


def test_outputs_inside_the_folder_of_inputs_are_not_taken_for_inputs(cli):
    command = *FILTER, "--keep", 0.5, "--output-dir", "in/clean", "--resume"
    cli(*command)
    assert "4 of 4 outputs" in cli(*command).err


def test_bands_inside_the_folder_of_inputs_do_not_feed_each_other(cli):
    for name, band in ("head", "0,0.5"), ("tail", "0.5,1"):
        assert "kept 600 of 1,200" in cli(*FILTER, "--keep", band, "--output-dir", f"in/{name}").err
    model = tg.load("m.tally")
    assert len(model.score_many("in", field="t")) == 1200
    assert len(model.score_many("in/head", field="t")) == 600
    for original in Path("in").glob("*.jsonl"):
        original.unlink()
    assert len(model.score_many("in", field="t")) == 1200  # Now the bands are all that there is.


def test_a_resumed_run_reports_the_bad_rows_of_finished_outputs(cli, write):
    for name in "in/0.jsonl", "in/2.jsonl":
        write(name, "{oops\n" + Path(name).read_text())
    command = *FILTER, "--max-loss", 3, "--skip-bad", "--output-dir", "out", "--resume"
    places = f"{Path('in/0.jsonl')}, line 1; {Path('in/2.jsonl')}, line 1"
    warning = f"skipped 2 bad rows: 2 with broken JSON ({places})"
    assert warning in cli(*command).err
    os.remove("out/2.jsonl")
    assert warning in cli(*command).err


def test_resuming_does_not_hide_that_no_row_could_be_read(write):
    write("in/0.jsonl", "{oops\n" + Path("in/0.jsonl").read_text())
    options = {"field": "typo", "skip_bad": True, "output_dir": "out", "resume": True}
    for _ in range(2):
        with pytest.raises(tg.DataError, match=r"no row could be read.*line 2: .*no field 'typo'"):
            tg.load("m.tally").write_filtered("in", max_loss=3, **options)


def test_a_text_past_a_limit_is_reported_with_its_shard(cli, write):
    write("in/2.jsonl", json.dumps({"t": "a" + "\u0301" * 5000}) + "\n")
    result = cli(*FILTER, "--max-loss", 3, "--output-dir", "out", status=1)
    assert "in/2.jsonl: the text" in result.err.replace("in\\", "in/")


def test_a_bad_shard_stops_the_others(write, monkeypatch):
    write("in/0.jsonl", Path("in/0.jsonl").read_text() + "{oops\n")
    batches = FileSource.batches

    def endless_but_for_the_first(source):
        return batches(source) if source.relative == "0.jsonl" else cycle(batches(source))

    monkeypatch.setattr(FileSource, "batches", endless_but_for_the_first)
    with pytest.raises(tg.DataError, match="line 301"):
        tg.load("m.tally").write_filtered("in", field="t", max_loss=0, output_dir="out", threads=2)
    assert not contents("out")


def test_a_model_is_the_same_in_memory_and_in_its_file(names):
    model = tg.train(names)
    model.save("copy.tally")
    model.write_scores("in", field="t", output_dir="out")
    before = dates("out")
    tg.load("copy.tally").write_scores("in", field="t", output_dir="out", resume=True)
    assert dates("out") == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ([*FILTER, "--keep", 0.4], "another --keep"),
        ([*FILTER, "--keep", 0.5, "--max-repeated", 1], "another --max-repeated"),
        ([*FILTER, "--keep", 0.5, "--allowance", -9], "another --allowance"),
        ([*FILTER, "--keep", 0.5, "--skip-bad"], "another --skip-bad"),
        ([*FILTER, "--keep", 0.5, "--against", "other.tally"], "another --against"),
        (["filter", "other.tally", *FILTER[2:], "--keep", 0.5], "another model"),
        (["filter", "m.tally", "in/0.jsonl", "--field", "t", "--keep", 0.5], "set of inputs"),
        (["score", "m.tally", "other.txt"], "another command"),
    ],
)
def test_resuming_refuses_to_mix_runs(command, cause, cli, write):
    tg.train(write("other.txt", "anna\n")).save("other.tally")
    cli(*FILTER, "--keep", 0.5, "--output-dir", "out")
    before = contents("out")
    assert cause in cli(*command, "--output-dir", "out", "--resume", status=1).err
    assert contents("out") == before


def test_resuming_keeps_a_file_that_it_did_not_make(cli, write):
    command = (
        "filter",
        "m.tally",
        "--field",
        "t",
        "--max-loss",
        9,
        "--output-dir",
        "out",
        "--resume",
    )
    cli(*command, "in/0.jsonl")
    assert "another input" in cli(*command, write("0.jsonl", '{"t": "a"}\n'), status=1).err
    write("out/1.jsonl", "mine")
    assert "no receipt" in cli(*command, "in", status=1).err


def test_an_output_replaces_only_an_earlier_output_of_the_same_input(cli, write):
    for language, text in ("en", "anna\n"), ("de", "emma\n"):
        Path(language).mkdir()
        write(f"{language}/train.txt", text)
    command = "filter", "m.tally", "--max-loss", 9, "--output-dir", "out"
    cli(*command, "en")
    assert f"another input, {Path('en/train.txt').resolve()}" in cli(*command, "de", status=1).err
    write("out/mine.txt", "my notes")
    assert "no receipt" in cli(*command, write("mine.txt", "anna\n"), status=1).err
    assert outputs("out") == {"mine.txt": b"my notes", "train.txt": b"anna\n"}


def test_a_folder_never_mixes_two_jobs(cli):
    cli(*FILTER, "--max-loss", 2, "--output-dir", "out")
    before, some = contents("out"), ("filter", "m.tally", "in/0.jsonl", "--output-dir", "out")
    told = cli(*some, "--max-loss", 9, status=1).err
    assert f"{Path('out/1.jsonl')} was made with another cut-off" in told
    cli(*some, "--field", "t", "--max-loss", 2)
    assert contents("out") == before
    cli(*FILTER, "--max-loss", 9, "--output-dir", "out")
    assert outputs("out") == outputs("in")


def test_a_second_run_on_one_folder_is_refused_at_once(names):
    def good_text():
        command = [sys.executable, "-m", "tallygram", "score", *FILTER[1:], "--output-dir", "out"]
        second.append(subprocess.run(command, capture_output=True, text=True, timeout=120))
        yield from names.read_text().split()[1::2]

    second = []
    model, lazily = tg.load("m.tally"), chain(["anna"], good_text())
    summary = model.write_filtered("in", field="t", calibrate=lazily, output_dir="out")
    assert (second[0].returncode, "another run is writing to out" in second[0].stderr) == (1, True)
    assert b"".join(outputs("out").values()).count(b"\n") == summary.kept


@pytest.mark.parametrize(
    "command",
    [
        [*FILTER, "--max-loss", 3, "-o", "in/kept.jsonl"],
        [*FILTER, "--max-loss", 3, "-o", "in/kept.jsonl.gz"],
        ["score", *FILTER[1:], "-o", "in/scores"],
        ["count", "in", "-o", "in/counts.tsv"],
    ],
)
def test_an_output_may_not_land_where_the_same_command_would_read_it(command, cli):
    before = contents("in")
    assert "the next run would read it too" in cli(*command, status=2).err
    assert contents("in") == before
    cli(*command[:-1], command[-1].replace("/", "/_"))


def test_the_same_holds_in_python():
    with pytest.raises(tg.UsageError, match="the next run would read it too"):
        tg.load("m.tally").write_filtered("in", "in/kept.jsonl", max_loss=3)
    Path("in/more").mkdir()
    Path("in/0.jsonl").rename("in/more/4.jsonl")
    with pytest.raises(tg.UsageError, match=r"4\.jsonl is an input"):
        tg.load("m.tally").write_filtered("in", output_dir="in/more", max_loss=3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in", "--output-dir", "in"], "also an input"),
        (["in", "--output-dir", "out", "-o", "x"], "not both"),
        (["in", "--resume"], "goes with --output-dir"),
        (["-", "--output-dir", "out"], "needs files"),
        (["in/0.jsonl", "in/0.jsonl", "--output-dir", "out"], "given twice"),
    ],
)
def test_bad_usage(arguments, cause, cli):
    assert cause in cli("score", "m.tally", "--field", "t", *arguments, status=2).err


@pytest.mark.parametrize("rule", [["--keep", 1], ["--max-loss", 9]])
def test_bad_rows_are_reported_once(rule, cli, write):
    for n in 0, 1:
        write(f"in/{n}.jsonl", '{"t": "anna"}\n{oops\n')
    told = cli(*FILTER, *rule, "--skip-bad", "--output-dir", "out").err
    assert told == cli(*FILTER, *rule, "--skip-bad").err
    assert told.count("0.jsonl") == 1
