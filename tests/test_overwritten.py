"""A job on a mapped file gives no result if that file is overwritten in place."""

import os

import pytest

import tallygram as tg
from tallygram.formats import container
from tallygram.formats.arpa import writing

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows maps no .tally file")
LINES = ["aba", "ada", "bad"]


@pytest.fixture(autouse=True)
def everything_is_mapped(monkeypatch, tmp_path):
    monkeypatch.setattr(container, "MAPPED_FROM", 0)
    monkeypatch.chdir(tmp_path)


def stored(thing, name="m.tally", **options):
    thing.save(name, **options)
    os.utime(name, (0, 0))  # The clock may not tick between this and the overwriting.
    return name


def overwrite(name):
    """Write the same bytes again, so that a job which does not notice still runs to its end."""
    with open(name, "r+b") as file:
        first = file.read(1)
        file.seek(0)
        file.write(first)


def overwriting_midway(name):
    yield from LINES
    overwrite(name)
    yield from LINES


def refused(name="m.tally"):
    return pytest.raises(tg.DataError, match=f"{name} was overwritten while it was in use")


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize(
    "job",
    [
        lambda model, text: model.score_many(text),
        lambda model, text: model.evaluate(text),
        lambda model, text: model.write_scores(text, "out.txt"),
        lambda model, text: tg.classify({"a": tg.train(LINES), "b": model}, text),
        lambda model, text: tg.mix([model, tg.train(LINES)], valid=text),
        lambda model, text: tg.mix(["m.tally", tg.train(LINES)], valid=text),
    ],
)
def test_a_job_notices_before_it_finishes(job, compact):
    model = tg.load(stored(tg.train(LINES), compact=compact))
    with refused():
        job(model, overwriting_midway("m.tally"))
    assert os.listdir() == ["m.tally"]


def test_a_file_that_was_emptied_is_not_read():
    model = tg.load(stored(tg.train(LINES)))
    os.truncate("m.tally", 0)  # Reading it now would be a bus error.
    for job in model.evaluate, lambda _: model.save("out.arpa"), lambda _: tg.prune(model, size=9):
        with refused():
            job(LINES)


def test_a_conversion_is_not_renamed_into_place(monkeypatch):
    model = tg.load(stored(tg.train(LINES)))
    monkeypatch.setattr(writing, "write_level", lambda *_: overwrite("m.tally"))
    with refused():
        model.save("out.arpa")
    assert os.listdir() == ["m.tally"]


def test_counts_and_the_model_that_shares_their_arrays():
    counts = tg.count(stored(tg.count(LINES), "c.counts"))
    model = tg.train(counts)
    overwrite("c.counts")
    for job in (
        lambda: counts.save("out.counts"),
        lambda: counts.save("out.tsv"),
        lambda: counts + counts,
        lambda: tg.train([counts, counts]),
        lambda: model.save("out.tally"),
    ):
        with refused("c.counts"):
            job()
    assert os.listdir() == ["c.counts"]


def test_replacing_or_deleting_the_file_does_no_harm():
    model = tg.load(stored(tg.train(LINES)))
    expected = model.evaluate(LINES).loss
    tg.train(["other"]).save("m.tally")
    assert model.evaluate(LINES).loss == expected
    os.remove("m.tally")
    assert model.evaluate(LINES).loss == expected
