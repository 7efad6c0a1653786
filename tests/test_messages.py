"""A message names the Python keyword in Python, and the flag at the command line."""

import pickle
import re
from pathlib import Path

import pytest

import tallygram as tg
from tallygram.runtime.errors import OPTION, Option, worded


@pytest.mark.parametrize(
    ("message", "flags", "keywords"),
    [
        (f"{OPTION.top_k} must be 1", "--top-k must be 1", "`top_k` must be 1"),
        (f"use {OPTION.order(2)}.", "use --order 2.", "use `order=2`."),
        (f"({OPTION.format('tabs')})", "(--format tabs)", '(`format="tabs"`)'),
    ],
)
def test_each_front_end_words_an_option(message, flags, keywords):
    assert worded(message, Option.as_flag) == flags
    assert str(tg.UsageError(message)) == keywords


def test_users_text_stays_as_it_was(cli, write, caplog):
    name = "my --top-k 5 `order=2` notes.txt"
    with pytest.raises(tg.DataError) as caught:
        tg.train(name)
    assert (str(caught.value).partition(": ")[0], caught.value.options) == (name, ())
    assert f"error: {name}: " in cli("count", name, "-o", "a.counts", status=1).err
    tg.count(write(name + ".jsonl", '{"t": "a"}\n{oops\n'), skip_bad=True)
    assert name in caplog.text


def test_every_option_that_a_message_names_exists():
    source = "".join(path.read_text("utf-8") for path in Path(tg.__file__).parent.rglob("*.py"))
    named = set(re.findall(r"\bOPTION\.(\w+)", source))
    assert len(named) > 30
    assert named <= set(re.findall(r"\b(\w+): (?:Annotated\[|options\.)", source))


def test_one_error_in_both_places(cli, names):
    with pytest.raises(tg.UsageError, match=r"^`top_k` must be a whole number") as caught:
        tg.train(["ab"]).sample(top_k=0)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.options, error.fields["least"]) == ("whole_number", ("top_k",), 1)
    assert "error: --order must be" in cli("train", names, "-o", "m", "--order", 0, status=2).err


def test_one_warning_in_both_places(cli, caplog):
    tg.train(["ab"]).save("m.tally")
    tg.load("m.tally").evaluate(["AB"])
    assert "train with `lowercase`" in caplog.text
    assert "train with --lowercase" in cli("eval", "m.tally", "-", stdin=b"AB").err
