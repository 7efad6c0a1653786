"""A file is known by its contents, keeps its name's promise, and replaces only its own kind."""

import gzip
import io
import lzma
import os
from pathlib import Path

import pytest
from arpa_reference import T

import tallygram as tg


@pytest.fixture
def model():
    return tg.train(["anna", "maria"], order=2)


@pytest.mark.parametrize("name", ["lm.gz", "task.arpabo", "base.arps", "model", "m.tally"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_arpa_is_read_under_any_name(name, pack, write, saved):
    path = write(name, pack(b"Made on a Tuesday.\n" * 500 + T.encode()))
    assert saved(tg.load(path)) == saved(tg.load(write("t.arpa", T)))


def test_a_compressed_model_is_refused_with_the_cause(model, saved, write):
    with pytest.raises(tg.DataError, match="Tallygram file that is compressed"):
        tg.load(write("m.tally.gz", gzip.compress(saved(model))))


def test_capitals_in_a_name_mean_the_same(model, tmp_path):
    model.save(tmp_path / "M.ARPA.GZ")
    model.save(tmp_path / "m.arpa")
    text = gzip.decompress((tmp_path / "M.ARPA.GZ").read_bytes())
    assert text == (tmp_path / "m.arpa").read_bytes()


@pytest.mark.parametrize("name", ["old", "old.arpa"])
def test_a_file_replaces_only_its_own_kind_or_an_empty_file(name, model, saved, write):
    counts = tg.count(["ab"])
    contents = [
        (b"", [model, counts]),
        (b"a corpus that mentions\n\\data\\\nin passing\n", []),
        (saved(model), [model]),
        (saved(model)[:300], [model]),
        (gzip.compress(b"A preamble.\n" + T.encode()), [model]),
        (saved(counts), [counts]),
    ]
    for old, allowed in contents:
        for thing in [model] if name == "old.arpa" else [model, counts]:
            path = write(name, old)
            if any(thing is one for one in allowed):
                thing.save(path)
                assert path.stat().st_size > 0
            else:
                with pytest.raises(tg.UsageError, match="is not replaced"):
                    thing.save(path)
                assert path.read_bytes() == old


def test_commands_refuse_to_replace_another_kind_before_they_read(cli, model, write, tmp_path):
    write("a.txt", "anna\n")
    model.save(tmp_path / "stored")
    for command in "train", "tune", "count", "convert", "mix":
        assert "a.txt exists and does not" in cli(command, "missing", "-o", "a.txt", status=2).err
    assert "holds a model" in cli("score", "missing", "a.txt", "-o", "stored", status=2).err


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("count", "w.csv"),
        ("count", "w.arpa"),
        ("count", "w.tally"),
        ("train", "m.parquet"),
        ("train", "m.JSON"),
        ("train", "m.counts"),
        ("train", "m.arpa.zip"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(command, name, cli, tmp_path):
    assert "cannot write" in cli(command, "missing.txt", "-o", name, status=2).err
    with pytest.raises(tg.UsageError, match="cannot write"):
        getattr(tg, command)(["ab"]).save(tmp_path / name)
    assert not list(tmp_path.iterdir())


SURROGATE = pytest.param(
    "\ud800", marks=pytest.mark.skipif(os.name == "nt", reason="Windows allows it in a name")
)


@pytest.mark.parametrize(
    "path", [io.BytesIO(), None, 0, b"m.tally", "", "a\0b", SURROGATE, "a" * 9999]
)
def test_what_cannot_be_a_path_gets_a_short_error(path, model):
    for call in tg.load, model.save, tg.count(["a"]).save:
        with pytest.raises(tg.UsageError, match=r"^.{10,200}$"):
            call(path)


def test_wildcards_that_the_shell_left_are_expanded(cli, write, saved):
    paths = [write("[1]a.txt", "anna\n"), write("[1]b.txt", "maria\n")]
    write("1c.txt", "other\n")
    cli("train", "[1]*.txt", "-o", "m.tally")
    assert Path("m.tally").read_bytes() == saved(tg.train(paths))
    assert "*.csv: no such file" in cli("train", "*.csv", "-o", "m.tally", status=1).err
    assert "also an input" in cli("score", "m.tally", "*.txt", "-o", "1c.txt", status=2).err


def test_characters_read_as_words_by_default_get_a_warning(cli):
    tg.train(["an na", "林"], order=2).save("c.arpa")
    tg.train(["a dog"], order=2, unit="word").save("w.arpa")
    mix = ["mix", "--weights", "1", "-o", "m.tally"]
    for command in mix, ["convert", "-o", "m.tally"], ["sample"]:
        assert "Give --unit char" in cli(*command, "c.arpa").err
        for settled in ["c.arpa", "--unit", "char"], ["c.arpa", "--unit", "word"], ["w.arpa"]:
            assert "Give --unit char" not in cli(*command, *settled).err
