"""Python can do what the commands do, with the same options."""

import gc
import gzip
import inspect
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

import tallygram as tg
from tallygram.api import options
from tallygram.sampling.request import Request


@pytest.fixture
def model(tmp_path):
    model = tg.train(["aba", "ada"], order=2, alpha=1)
    model.save(tmp_path / "m.tally")
    return model


def test_every_public_name_loads():
    assert all(getattr(tg, name) is not None for name in tg.__all__)


def test_alpha_implies_additive_smoothing(model, cli, write, tmp_path):
    assert model.predict("a")[tg.END] == pytest.approx((2 + 1) / (4 + 4))
    cli("train", write("a.txt", "aba\nada\n"), "-o", "c.tally", "--order", 2, "--alpha", 1)
    assert (tmp_path / "c.tally").read_bytes() == (tmp_path / "m.tally").read_bytes()


def test_shared_options_show_in_help_and_a_misspelt_one_is_refused(model):
    assert inspect.signature(tg.train).parameters["encoding"].default == "utf-8"
    assert "weight_field: The field that" in inspect.getdoc(model.evaluate)
    with pytest.raises(TypeError, match=r"count\(\).*'lowercas'"):
        tg.count(["a"], lowercas=True)
    with pytest.raises(TypeError, match="memory"):
        model.evaluate(["a"], memory="1G")


def test_the_defaults_shown_for_sample_are_those_used():
    for name, _, about in options.options_of(options.SamplingOptions):
        assert getattr(Request(), name) == about.default


def test_scores_stream_as_columns(model, cli, write):
    path = write("t.txt", "aba\n\nab\n")
    rows = [json.loads(row) for row in cli("score", "m.tally", path, "--json").out.splitlines()]
    (batch,) = model.score_batches(path)
    assert {key: list(batch[key]) for key in batch} == {k: [r[k] for r in rows] for k in rows[0]}
    assert next(model.score_batches(path, columns=["blank"]))["blank"].tolist() == [0, 1, 0]
    endless = iter(lambda: "ab" * 500, None)
    assert next(model.score_batches(endless, threads=1))["predictions"][0] == 1001
    with pytest.raises(tg.UsageError, match="log_prob"):
        model.score_batches(path, columns="loss")


@pytest.mark.parametrize("form", ["json", "explain"])
def test_scores_are_written_as_the_command_writes_them(form, model, cli, write, tmp_path):
    path, file = write("t.txt", "aba\n\nab\n"), io.BytesIO()
    model.write_scores(path, file, **{form: True})
    model.write_scores(path, tmp_path / "out.gz", **{form: True})
    assert file.getvalue().decode() == cli("score", "m.tally", path, f"--{form}").out
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == file.getvalue()


def test_filtered_records_are_written_with_a_summary(model, write, tmp_path):
    path, out = write("t.csv", 'id,name\r\n1,aba\r\n2,ddd\r\n3,""\r\n'), tmp_path / "out.csv"
    summary = model.write_filtered(path, out, field="name", max_loss=1.2)
    assert (summary.read, summary.kept, summary.blank, summary.cutoff.max_loss) == (3, 1, 1, 1.2)
    assert out.read_bytes() == b"id,name\r\n1,aba\r\n"
    file = io.BytesIO()
    model.write_filtered(["aba", "ddd", "ada\n", "aba"], file, keep=0.75)
    assert file.getvalue() == b"aba\nada\naba\n"


def test_writing_harms_no_other_file(model, write, tmp_path):
    path = write("t.txt", "aba\n")
    with pytest.raises(tg.UsageError, match="also an input"):
        model.write_filtered(path, path, max_loss=0)
    with path.open("ab") as file, pytest.raises(tg.UsageError, match="also an input"):
        model.write_scores(path, file)
    with pytest.raises(tg.UsageError, match="holds a model"):
        model.write_scores(path, tmp_path / "m.tally")
    with pytest.raises(tg.UsageError, match="'wb'"):
        model.write_scores(path, io.StringIO())
    assert path.read_text() == "aba\n"


@pytest.mark.parametrize(
    "call", [tg.Model.predict, lambda model, text: model.sample(1, prefix=text, seed=0)]
)
def test_an_unknown_context_is_warned_of_once(call, caplog):
    model = tg.train(["aba", "ada"], order=2)
    call(model, "ab")
    assert "unknown" not in caplog.text
    call(model, "AB")
    call(model, "AD")
    assert caplog.text.count("letter case") == 1


def test_frequencies_are_the_stationary_distribution(model):
    shares = model.frequencies()
    assert shares.sum() == pytest.approx(1)
    assert shares @ model.matrix() == pytest.approx(shares, abs=1e-3)


def test_openings_and_tokens():
    model = tg.train(["a b a", "a d a"], order=3, unit="word", lowercase=True, alpha=0)
    rows = model.opening_matrix([tg.END, "a", "b"])
    assert rows == pytest.approx(np.array([[0, 1, 0], [0, 0, 0.5], [np.nan] * 3]), nan_ok=True)
    assert model.tokenize("A  zebra") == ["a", "zebra"]
    assert model.detokenize(["a", "b"]) == "a b"


def test_only_the_api_looks_inside_a_model():
    for folder in "cli", "plots", "web":
        for path in (Path(tg.__file__).parent / folder).rglob("*.py"):
            found = re.findall(
                r"(?<!self)\._(?:backoff|model|counts|scorer)\b", path.read_text("utf-8")
            )
            assert not found, path


def test_using_a_name_in_a_loop_does_not_stop_the_collector(monkeypatch):
    monkeypatch.setattr(tg, "_load", {"END": tg.END}.get)  # Like lazy_loader 0.4, it sets no name.
    monkeypatch.delattr(tg, "END")
    gc.unfreeze()
    gc.collect()
    for _ in range(50_000):
        cycle = [tg.END]
        cycle.append(cycle)
    assert gc.collect() < 25_000


@pytest.mark.parametrize("before", ["pass", "gc.disable()", "gc.freeze()"])
def test_importing_leaves_the_collector_as_it_was(before):
    state = "(gc.isenabled(), gc.get_freeze_count() > 0)"
    script = f"import gc, tallygram as tg; {before}; was = {state}; tg.load; assert was == {state}"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.int64])
def test_numpy_integers_draw_what_python_integers_do(kind):
    names = ROOT / "examples" / "names.txt"
    model, many = tg.train(names, order=3), min(np.iinfo(kind).max, 2000)
    rules = {"min_length": 3, "max_length": 255, "max_chars": 255, "top_k": 20, "truncate_at": 255}
    for given in {}, rules:
        as_numpy = {name: kind(value) for name, value in given.items()}
        expected = model.sample(many, seed=1, **given).texts
        assert model.sample(kind(many), seed=1, **as_numpy).texts == expected
        expected = tg.generate(names, 200, seed=1, **given).texts
        assert tg.generate(names, kind(200), seed=1, **as_numpy).texts == expected


def test_a_numpy_flag_gives_a_model_that_can_be_saved(tmp_path):
    tg.train(["ab"], alpha=1, open_vocabulary=np.True_).save(tmp_path / "m.tally")
    assert tg.load(tmp_path / "m.tally").info().open_vocabulary is True


def test_a_band_may_be_an_array(model):
    texts = ["aba", "ab", "bb", "ddd"]
    assert list(model.filter(texts, keep=np.array([0.25, 0.5]))) == ["ab"]


def test_explained_tokens_join_back_into_their_text(model):
    assert model.detokenize([score.token for score in model.explain("abd")]) == "abd"
    with pytest.raises(tg.UsageError, match=r"tg\.UNKNOWN has no text"):
        model.detokenize(["a", tg.UNKNOWN])
    with pytest.raises(tg.UsageError, match="one string, not NoneType"):
        model.tokenize(None)


def test_an_array_of_no_dimensions_is_its_value():
    model = tg.train(["ab", "ba", "abb"], order=2)
    drawn = model.sample(5, seed=1, exclude=np.array("bb"), novel=np.array(True))
    assert drawn.texts == model.sample(5, seed=1, exclude="bb", novel=True).texts
    with pytest.raises(tg.UsageError, match="give a path or an iterable of strings, not int"):
        tg.train(["ab"], vocab=np.array(3))
    with pytest.raises(tg.UsageError, match="weights"):
        tg.mix([model, model], weights=np.array(1.0))
