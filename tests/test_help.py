"""Every page of `--help`."""

import re

import pytest

from tallygram.cli.app import _COMMANDS

PLOTS = [f"plot {kind}" for kind in ("table", "alpha", "order", "tokens", "losses")]
PAGES = ["", *(name for names in _COMMANDS.values() for name in names), *PLOTS]


def sections(page):
    """Return the commands or long flags under each heading."""
    return {
        heading: re.findall(r"^  (?:-\w, )?([\w-]+)", body, re.MULTILINE)
        for heading, body in re.findall(r"^(\w.*):\n((?:  .*\n)+)", page, re.MULTILINE)
    }


@pytest.mark.parametrize("command", PAGES)
def test_nothing_is_cut_off_and_no_type_shows(command, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    usage, _, page = cli(*command.split(), "--help").out.partition("\n\n")
    assert "{" not in usage
    assert "--help" in page
    assert not re.search(r"\.\.\.|<\w+|Path", page)


def test_commands_are_grouped_by_job(cli):
    found = sections(cli("--help").out)
    assert found["Make a model"] == ["train", "tune", "count"]
    assert found["Score and filter text"] == ["eval", "score", "filter", "classify"]
    assert found["Find texts in a corpus"] == ["overlap"]


def test_options_are_grouped_by_purpose(cli):
    found = sections(cli("train", "--help").out)
    assert "--order" in found["Options"]
    assert "--unit" in found["Preparing text"]
    assert found["Speed and memory"] == ["--threads", "--scheduler", "--memory", "--scratch"]
    assert "--min-length" in sections(cli("overlap", "--help").out)["Options"]
    assert "Preparing text" not in sections(cli("eval", "--help").out)


@pytest.mark.parametrize(
    ("flag", "without", "having"),
    [
        ("--weight-field", ["overlap", "score", "classify"], ["train", "eval", "filter", "mix"]),
        ("--truncate-at", ["generate"], ["sample"]),
        ("--split", ["sample", "predict", "info", "plot table"], ["score", "complete", "convert"]),
    ],
)
def test_an_option_is_listed_only_where_it_does_something(flag, without, having, cli):
    listing = [name for name in without + having if f"  {flag} " in cli(*name.split(), "-h").out]
    assert listing == having


def test_an_option_that_is_not_listed_still_works(cli, write):
    write("t.csv", "text,n\nab,3\nb,1\n")
    cli("train", "t.csv", "-o", "m.tally")
    command = "score", "m.tally", "t.csv", "--field", "text"
    assert cli(*command, "--weight-field", "n").out == cli(*command).out
