"""Identifying languages, and picking a domain."""

import base64
import gzip
import json
import random
import re
from pathlib import Path

from bench import Bench, Rows, job, read, tallygram
from corpora import BLANK_LINE, TOKEN, corpus, unpack
from report import Row, at_most, verdict

# Each language's files, in the folder of Debian's `fortunes` packages.
LANGUAGES = {
    "en": ("people", "cookie", "politics", "science", "work", "wisdom"),
    "de": ("de/zitate",),
    "es": ("es/*.fortunes",),
    "it": ("it/italia",),
    "zh": ("chinese", "tang300", "song100"),
}
OTHERS = {"ko": "Korean", "ru": "Russian", "pl": "Polish", "nl": "Dutch"}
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


def other_language(folder: Path, name: str) -> list[str]:
    """Return paragraphs in a language that has no model: of Debian's FAQ, or else fortunes."""
    if (faq := folder / f"usr/share/doc/debian/FAQ/debian-faq.{name}.txt.gz").exists():
        paragraphs = BLANK_LINE.split(gzip.decompress(faq.read_bytes()).decode())
    else:
        paths = sorted((folder / "usr/share/games/fortunes" / name).iterdir())
        texts = (path.read_text("utf-8", "ignore") for path in paths if path.suffix != ".dat")
        paragraphs = "".join(texts).split("\n%\n")
    lines = sorted({" ".join(text.split()) for text in paragraphs})
    random.Random(0).shuffle(lines)
    # Much of the Korean FAQ is still in English.
    is_translated = (lambda line: len(line.encode()) > 1.5 * len(line)) if name == "ko" else bool
    return [line for line in lines if len(line) > 80 and is_translated(line)]


@job()
def classify(bench: Bench) -> Rows:
    """Name the language of the first 20 characters of held-out fortunes."""
    texts = fortunes(bench.scratch)
    tests = bench.write("tests.txt", (line[:20] for name in texts for line in texts[name][:TESTS]))
    truth = [name for name in texts for _ in range(TESTS)]
    for name, lines in texts.items():
        size = TRAINING_CHARACTERS // (10 if name == SMALL else 1)
        bench.write(f"{name}.txt", ["\n".join(lines[TESTS:])[:size]])
    unpack(bench.scratch, "fortunes-pl", "fortunes-ru", "debian-faq-ko", "debian-faq-nl")
    others = {name: other_language(bench.scratch, name)[:TESTS] for name in OTHERS}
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
        for name, lines in others.items():
            rows = tallygram("classify", bench.write("other.txt", lines), *models).output
            share = 100 * sum(row[0] == "\t" for row in rows.split("\n")[:-1]) / len(lines)
            yield Row(f"{OTHERS[name]} paragraphs, {unit} models", f"{share:.1f}% with no label")


@job()
def filter_against(bench: Bench) -> Rows:
    """Pick Bible verses out of dictionary entries, foreign text and base64."""
    draw, foreign = random.Random(0), fortunes(bench.scratch)
    documents = {
        "bible": read(corpus("kjv", "test"))[:1000],
        "dictionary": read(corpus("gcide", "test"))[:1000],
        "foreign": [line for name in ("de", "es", "it", "zh") for line in foreign[name][:125]],
        "base64": [
            base64.b64encode(draw.randbytes(draw.randint(30, 600))).decode() for _ in range(500)
        ],
    }
    lines = (
        json.dumps({"kind": kind, "text": " ".join(TOKEN.findall(text.lower()))})
        for kind, texts in documents.items()
        for text in texts
    )
    records, general = bench.write("records.jsonl", lines), bench.scratch / "general.tally"
    bench.train(text=corpus("kjv"))
    bench.train(text=corpus("gcide"), to=general)
    options = "--field", "text", "--keep", 1 / 3, "--against", general
    kept = tallygram("filter", bench.model, records, *options).output.splitlines()
    kinds = [json.loads(line)["kind"] for line in kept]
    noise = kinds.count("foreign") + kinds.count("base64")
    label = f"--against, foreign or base64 in the top third ({kinds.count('bible')} are verses)"
    yield at_most(label, noise, 0, "documents")
