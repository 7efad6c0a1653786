"""Identifying languages, picking a domain, and tables of surprisal."""

import base64
import json
import random
import re
from pathlib import Path

from bench import Bench, Rows, job, tallygram
from corpora import TOKEN, corpus, unpack
from measure import probe, race
from report import Row, at_most, faster, verdict

from .scoring import build_both, held_out

# Each language's files, in the folder of Debian's `fortunes` packages.
LANGUAGES = {
    "en": ("people", "cookie", "politics", "science", "work", "wisdom"),
    "de": ("de/zitate",),
    "es": ("es/*.fortunes",),
    "it": ("it/italia",),
    "zh": ("chinese", "tang300", "song100"),
}
SMALL = "it"
TRAINING_CHARACTERS = 400_000
TESTS = 400
COLOUR = re.compile(r"\x1b\[[\d;]*m")
SOURCE_LINE = re.compile(r"(?m)^\s*(--|——).*")


def fortunes(folder: Path) -> dict[str, list[str]]:
    """Return each language's distinct fortunes, shuffled, on one line each and without sources."""
    unpack(folder, "fortunes", *(f"fortunes-{name}" for name in LANGUAGES if name != "en"))
    root, found = folder / "usr/share/games/fortunes", {}
    for name, patterns in LANGUAGES.items():
        paths = [path for pattern in patterns for path in sorted(root.glob(pattern))]
        text = COLOUR.sub("", "\n%\n".join(path.read_text("utf-8") for path in paths))
        lines = {" ".join(SOURCE_LINE.sub("", fortune).split()) for fortune in text.split("\n%\n")}
        found[name] = sorted(line for line in lines if len(line) >= 20)
        random.Random(0).shuffle(found[name])
    return found


@job
def classify(bench: Bench) -> Rows:
    """Name the language of the first 20 characters of held-out fortunes."""
    tests, truth = bench.scratch / "tests.txt", []
    with tests.open("w", encoding="utf-8") as file:
        for name, lines in fortunes(bench.scratch).items():
            file.writelines(line[:20] + "\n" for line in lines[:TESTS])
            truth += [name] * TESTS
            training = "\n".join(lines[TESTS:])[
                : TRAINING_CHARACTERS // (10 if name == SMALL else 1)
            ]
            (bench.scratch / f"{name}.txt").write_text(training, "utf-8")
    for unit, target in ("char", 98), ("word", 97):
        models = []
        for stem in (bench.scratch / name for name in LANGUAGES):
            tallygram("train", f"{stem}.txt", "--unit", unit, "-o", f"{stem}.tally")
            models += "--model", f"{stem}.tally"
        rows = tallygram("classify", tests, *models).output.split("\n")[:-1]
        right = sum(row.startswith(name) for row, name in zip(rows, truth, strict=True))
        share = 100 * right / len(truth)
        label = f"classify, five languages, 20 characters, {unit} models"
        yield Row(label, f"{share:.2f}% right", "", "", f"{target}%", verdict(share >= target))


@job
def filter_against(bench: Bench) -> Rows:
    """Pick Bible verses out of dictionary entries, foreign text and base64."""
    draw, foreign = random.Random(0), fortunes(bench.scratch)
    documents = {
        "bible": corpus("kjv", "test").read_text("utf-8").splitlines()[:1000],
        "dictionary": corpus("gcide", "test").read_text("utf-8").splitlines()[:1000],
        "foreign": [line for name in ("de", "es", "it", "zh") for line in foreign[name][:125]],
        "base64": [
            base64.b64encode(draw.randbytes(draw.randint(30, 600))).decode() for _ in range(500)
        ],
    }
    records, general = bench.scratch / "records.jsonl", bench.scratch / "general.tally"
    with records.open("w") as file:
        for kind, texts in documents.items():
            for text in texts:
                print(
                    json.dumps({"kind": kind, "text": " ".join(TOKEN.findall(text.lower()))}),
                    file=file,
                )
    bench.train("kjv")
    bench.train("gcide", to=general)
    options = "--field", "text", "--keep", 1 / 3, "--against", general
    kept = tallygram("filter", bench.model, records, *options).output.splitlines()
    kinds = [json.loads(line)["kind"] for line in kept]
    noise = kinds.count("foreign") + kinds.count("base64")
    label = f"--against, foreign or base64 in the top third ({kinds.count('bible')} are verses)"
    yield at_most(label, noise, 0, "documents")


@job
def token_table(bench: Bench) -> Rows:
    """The surprisal of each held-out token, on one thread."""
    build_both(bench)
    text, lines = bench.scratch / "held-out.txt", held_out()
    text.write_text("\n".join(lines), "utf-8")
    plain, with_entropy, peer = race(
        lambda: probe("token_table", bench.model, text, "plain"),
        lambda: probe("token_table", bench.model, text, "entropy"),
        lambda: probe("kenlm_full_scores", bench.binary, text),
        runs=bench.long_runs,
    )
    label = "token_table without entropy; kenlm full_scores loop"
    yield faster(label, plain.seconds, peer.seconds, times=3)
    tokens = sum(len(line.split()) + 1 for line in lines)
    yield at_most("token_table with entropy, a token", with_entropy.seconds / tokens * 1e6, 5, "µs")
