"""Run the examples in the docs.

Each page runs from top to bottom in a new folder that holds `examples/`. A `python` block is run;
a `pycon` block is a doctest; in a `console` block each `$` line is run by bash, and the lines
under it, if any, must match what it prints, with `...` for anything. Other blocks are not run.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, require

PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
BLOCK = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_console(block):
    require(os.name == "posix" and shutil.which("bash"), "needs bash and a POSIX system")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command, expected in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        done = subprocess.run(
            ["bash", "-c", command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env={**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"},
        )
        printed = re.sub(r"note: compiling.*\n", "", done.stdout)
        assert (done.returncode != 0) == ("error:" in expected), f"{command}\n{printed}"
        if expected.strip():
            matches = doctest.OutputChecker().check_output(expected, printed, FLAGS)
            assert matches, f"{command}\nexpected:\n{expected}\nprinted:\n{printed}"


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    scope = {"__name__": "__main__"}
    for kind, block in BLOCK.findall(page.read_text("utf-8")):
        if kind == "console":
            run_console(block)
        elif kind == "python":
            exec(compile(block, str(page), "exec"), scope)
        else:
            test = doctest.DocTestParser().get_doctest(block, {}, page.name, str(page), 0)
            test.globs = scope
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed


def test_links_lead_somewhere():
    for page in [*PAGES, *ROOT.glob("C*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
