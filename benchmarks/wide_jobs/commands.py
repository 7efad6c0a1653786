"""The commands, each timed as a whole process."""

import subprocess
import sys
from functools import partial

import file_probes
from bench import KENLM, TALLYGRAM, tallygram
from measure import CommandError, run, script

from . import peers
from .cases import Case
from .timing import Job, Jobs, call, process


def flags(options: dict[str, object]) -> list[object]:
    return [word for name, value in options.items() for word in (f"--{name}", value)]


def command(case: Case, *words: object) -> Job:
    return Job(process(tallygram, *words, stdout=case.path("out")))


def start_explorer(*words: object) -> None:
    """Wait until the explorer prints its address, and stop it."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([TALLYGRAM, "explore", "--no-browser", *words], **pipes) as server:
        try:
            if not server.stdout.readline():
                raise CommandError(server.stderr.read())
        finally:
            server.terminate()


def from_text(case: Case) -> Jobs:
    ours, text, preparing = partial(command, case), case.file("lines.txt"), flags(case.preparing)
    output, arpa = ("-o", case.path("out.tally")), case.path("out.arpa")
    train, valid = ("train", *flags(case.training)), ("--valid", case.file("valid.txt"))
    markovify = process(run, sys.executable, peers.__file__, case.file("lines.spaced"), 100)
    return {
        "train": ours(*train, text, *output).beside("lmplz + build_binary", process(case.kenlm)),
        "train, to ARPA": ours(*train, text, "-o", arpa).beside("lmplz", process(case.lmplz, arpa)),
        "train, Parquet": ours(*train, case.file("lines.parquet"), "--field", "text", *output),
        "count": ours("count", text, *flags(case.training), "-o", case.path("out.counts")),
        "info, counts": ours("info", case.model("counts")),
        "tune": ours("tune", text, *preparing, *valid, *output),
        "generate": ours("generate", text, *preparing, "-n", 100, "--seed", 0).beside(
            "markovify", markovify
        ),
        "convert, from ARPA": ours("convert", case.model("arpa"), *preparing, *output).beside(
            "build_binary", process(case.build_binary, case.path("peer.bin"))
        ),
    }


def asking(case: Case, kind: str) -> Jobs:
    """The commands that are timed on every kind of model."""
    model, binary = (case.model(kind), *flags(case.loading(kind))), case.peer_model(kind)
    ours, test, out = partial(command, case), case.file("test.txt"), case.path("out")
    start, records = case.few[0][: len(case.few[0]) // 2], case.file("test.jsonl")

    def query(detail: str):
        words = KENLM / "query", "-v", detail, binary
        return "query", process(run, *words, stdin=case.file("test.spaced"), stdout=out)

    kenlm_filter = process(script, "kenlm_filter", binary, records, 5, stdout=out)
    return {
        "eval": ours("eval", *model, test).beside(*query("summary")),
        "score": ours("score", *model, test).beside(*query("sentence")),
        "score --explain": ours("score", *model, test, "--explain").beside(*query("word")),
        "filter": ours("filter", *model, records, "--field", "text", "--max-loss", 5).beside(
            "json + kenlm loop", kenlm_filter, when=case.of_words
        ),
        "predict": ours("predict", *model, "--", start),
        "complete": ours("complete", *model, "--", start),
        "sample": ours("sample", *model, "-n", 200, "--seed", 0),
        "info": ours("info", *model),
    }


def with_files(case: Case) -> Jobs:
    """Other formats of records, and the commands that write a model."""
    ours, model, small = partial(command, case), case.model("plain"), case.model("small")
    test, shards, field = case.file("test.txt"), case.file("test.shards"), ("--field", "text")
    output, table = ("-o", case.path("out.tally")), ("-o", case.path("out.parquet"))
    parquet, kept = (shards / "0.parquet", *field), case.path("kept")
    peer = sys.executable, file_probes.__file__, "kenlm_filter", case.model("probing")
    return {
        "score --json": ours("score", model, test, "--json"),
        "score --annotate": ours(
            "score", model, case.file("test.jsonl"), *field, "--annotate", "lm"
        ),
        "score, Parquet": ours("score", model, *parquet, *table),
        "score, tokens to CSV": ours("score", model, test, "--explain", "-o", case.path("out.csv")),
        "filter, Parquet": ours("filter", model, *parquet, "--max-loss", 5, *table).beside(
            "pyarrow + kenlm loop", process(run, *peer, shards, 5, kept), when=case.of_words
        ),
        "classify": ours("classify", test, "--model", model, "--model", small),
        "info --check": ours("info", model, "--check"),
        "convert, to ARPA": ours("convert", model, "-o", case.path("out.arpa")),
        "convert --compact": ours("convert", model, "--compact", *output).beside(
            "build_binary trie", process(case.build_binary, case.path("peer.bin"), "trie")
        ),
        "mix": ours("mix", model, small, "--valid", test, *output),
        "prune": ours("prune", model, "--threshold", 1e-6, *output),
    }


def looking(case: Case) -> Jobs:
    """Commands whose time depends little on the kind of text."""
    model, text = case.model("plain"), (case.file("lines.txt"), *flags(case.preparing))

    def plot(name: str, *words: object) -> Job:
        return command(case, "plot", name, "-o", case.path("out.png"), *words)

    return {
        "plot table": plot("table", model),
        "plot alpha": plot("alpha", *text),
        "plot order": plot("order", *text),
        "plot tokens": plot("tokens", model, "--", case.few[0][:50]),
        "plot losses": plot("losses", model, case.file("test.txt")),
        "explore, until it serves": Job(call(start_explorer, *text)),
        "compile, with nothing to do": command(case, "compile"),
        "--help": command(case, "--help"),
    }
