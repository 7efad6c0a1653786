"""Time every command and public call on many kinds of text, to find the worst gap.

    python benchmarks/wide.py python|cli [--sizes tiny,usual,large] [--only NAME,...] [--data DIR]

Each cell is the best of two warm runs, in milliseconds, on the text that the model was trained on.
Read a row against `train`, the nearest job of our own, and against its other sizes.
"""

import argparse
import csv
import json
import logging
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import tallygram
from corpora import corpus

import tallygram as tg
from tallygram import kenlm

SIZES = {"tiny": 200, "usual": 20_000, "large": 200_000}  # Lines.
Jobs = dict[str, Callable[[], object]]


def texts(data: Path) -> Iterator[tuple[str, str, tuple[int, int], list[str]]]:
    """Yield a name, a unit, a low and a high order, and lines."""
    prose = corpus("gcide").read_text("utf-8").splitlines()
    yield "chars", "char", (2, 8), list(dict.fromkeys(" ".join(prose).split()))
    yield "words", "word", (2, 5), prose
    if (data / "chinese-names.txt").exists():
        names = (data / "chinese-names.txt").read_text("utf-8").split()
        yield "zh chars", "char", (2, 4), names
        # Names stand in for words, so that the vocabulary is large and none of it is ASCII.
        spelled = dict(zip(dict.fromkeys(" ".join(prose).split()), names, strict=False))
        yield "zh words", "word", (2, 5), [" ".join(map(spelled.get, p.split())) for p in prose]


def write_inputs(folder: Path, lines: list[str]) -> None:
    (folder / "text.txt").write_text("\n".join(lines), "utf-8")
    (folder / "valid.txt").write_text("\n".join(line[::-1] for line in lines[::20]), "utf-8")
    records = (json.dumps({"id": n, "text": line}) for n, line in enumerate(lines))
    (folder / "text.jsonl").write_text("\n".join(records), "utf-8")
    with (folder / "text.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "n"), *((line, 2) for line in lines)])


def python_jobs(folder: Path, lines: list[str], unit: str, order: int) -> Jobs:
    options = {"unit": unit, "order": order}
    counts, model = tg.count(lines, **options), tg.load(folder / "m.tally")
    small, few = tg.train(lines[::10], **options), lines[:100]
    size = counts.ngrams[0] + sum(counts.ngrams[1:]) // 4
    model.save(folder / "c.tally", compact=True)
    compact, as_kenlm = tg.load(folder / "c.tally"), kenlm.Model(folder / "m.tally")
    tokens = [token for line in lines for token in model.tokenize(line)][:100]
    starts, state = [line[: len(line) // 2] for line in few], model.start()
    return {
        "train": partial(tg.train, lines, **options),
        "train, CSV": partial(
            tg.train, folder / "text.csv", field="text", weight_field="n", **options
        ),
        "train, JSON Lines": partial(tg.train, folder / "text.jsonl", field="text", **options),
        "train, lowercase": partial(tg.train, lines, lowercase=True, **options),
        "train, vocab": partial(tg.train, lines, vocab=small.vocabulary[1:-1], **options),
        "train, valid": partial(tg.train, lines, valid=folder / "valid.txt", **options),
        "train, punctuation": partial(tg.train, lines, unit="word", order=order, punctuation=True),
        "train, sentences": partial(tg.train, lines, split="sentences", **options),
        "tune": partial(tg.tune, lines, **options),
        "split": partial(tg.split, lines, unit=unit),
        "counts + counts": lambda: counts + counts,
        "counts.matrix of 30": partial(counts.matrix, counts.vocabulary[:30]),
        "counts.most_common": partial(counts.most_common, 10),
        "100 counts[n-gram]": lambda: [counts[(token,)] for token in tokens],
        "save compact": partial(model.save, folder / "copy.tally", compact=True),
        "load compact and score": lambda: tg.load(folder / "c.tally").score(lines[0]),
        "save": partial(model.save, folder / "copy.tally"),
        "load and score": lambda: tg.load(folder / "m.tally").score(lines[0]),
        "save ARPA": partial(model.save, folder / "m.arpa"),
        "load ARPA": partial(tg.load, folder / "m.arpa", unit=unit),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
        "check": model.check,
        "evaluate": partial(model.evaluate, lines),
        "score_many": partial(model.score_many, lines),
        "100 score": lambda: [model.score(line) for line in few],
        "100 score, fragment": lambda: [model.score(line, start=False) for line in few],
        "100 score, compact": lambda: [compact.score(line) for line in few],
        "100 score_many of one": lambda: [model.score_many([line]) for line in few],
        "100 advance": lambda: [model.advance(state, token) for token in tokens],
        "100 in": lambda: [token in model for token in tokens],
        "100 tokenize": lambda: [model.tokenize(line) for line in few],
        "100 kenlm score": lambda: [as_kenlm.score(line) for line in few],
        "100 kenlm perplexity": lambda: [as_kenlm.perplexity(line) for line in few],
        "100 kenlm full_scores": lambda: [list(as_kenlm.full_scores(line)) for line in few],
        "100 complete": lambda: [model.complete(start) for start in starts],
        "100 classify": lambda: [tg.classify({"a": model, "b": small}, [line]) for line in few],
        "classify": partial(tg.classify, {"a": model, "b": small}, lines),
        "score_many, compact": partial(compact.score_many, lines),
        "score_table": partial(model.score_table, lines),
        "token_table": partial(model.token_table, lines),
        "100 explain": lambda: [model.explain(line) for line in few],
        "100 predict, top": lambda: [model.predict(line).top() for line in few],
        "next_log_probs of 100": partial(model.next_log_probs, few),
        "filter, max_loss": lambda: list(model.filter(lines, max_loss=3)),
        "filter, keep": lambda: list(model.filter(lines, keep=0.5)),
        "filter, calibrate": lambda: list(model.filter(lines, calibrate=lines)),
        "sample 1": lambda: model.sample(1, seed=0).texts,
        "sample 1,000": lambda: model.sample(1000, seed=0).texts,
        "sample 100, top-p novel": lambda: model.sample(100, seed=0, top_p=0.9, novel=True).texts,
        "generate 10": partial(tg.generate, lines, 10, seed=0, unit=unit),
        "mix": partial(tg.mix, [model, small], weights=[1, 1]),
        "prune": partial(tg.prune, model, size=size),
    }


def cli_jobs(folder: Path, lines: list[str], unit: str, order: int) -> Jobs:
    text, model, out = folder / "text.txt", folder / "m.tally", folder / "out.tally"
    options = "--unit", unit, "--order", order
    shutil.copy(model, folder / "copy.tally")
    records = folder / "text.jsonl", "--field", "text"
    commands = {
        "train": ("train", text, *options, "-o", out),
        "count": ("count", text, *options, "-o", folder / "out.counts"),
        "tune": ("tune", text, *options, "-o", out),
        "eval": ("eval", model, text),
        "score": ("score", model, text),
        "score --json": ("score", model, text, "--json"),
        "score --annotate": ("score", model, *records, "--annotate", "lm"),
        "score --explain, a twentieth": ("score", model, folder / "valid.txt", "--explain"),
        "filter": ("filter", model, *records, "--max-loss", 3),
        "score -o table": ("score", model, text, "-o", folder / "scores.csv"),
        "classify": ("classify", text, "--model", model, "--model", folder / "copy.tally"),
        "generate": ("generate", text, "--unit", unit, "--seed", 0),
        "complete": ("complete", model, "--", lines[0][:3]),
        "convert --compact": ("convert", model, "--compact", "-o", out),
        "predict": ("predict", model, "--", lines[0]),
        "sample": ("sample", model, "-n", 1000),
        "info --check": ("info", model, "--check"),
        "convert": ("convert", model, "-o", folder / "m.arpa"),
        "mix": ("mix", model, model, "--weights", "1,1", "-o", out),
        "prune": ("prune", model, "--threshold", 1e-6, "-o", out),
        "plot table": ("plot", "table", model, "-o", folder / "table.png"),
    }
    return {n: partial(tallygram, *words, stdout=folder / "out") for n, words in commands.items()}


def milliseconds(work: Callable[[], object]) -> str:
    times = []
    for _ in range(2):
        start = time.perf_counter()
        try:
            work()
        except tg.TallygramError:
            return "refused"
        times.append(1000 * (time.perf_counter() - start))
    return f"{min(times):.0f}" if min(times) >= 10 else f"{min(times):.2g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("through", choices=["python", "cli"])
    parser.add_argument("--sizes", default=",".join(SIZES))
    parser.add_argument("--only", help="jobs whose names start with one of these")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    given = parser.parse_args()
    logging.getLogger("tallygram").setLevel(logging.ERROR)
    make_jobs = python_jobs if given.through == "python" else cli_jobs
    kinds, only = list(texts(given.data)), tuple((given.only or "").split(","))
    for size in given.sizes.split(","):
        rows: dict[str, list[str]] = {size: [], "---": [], "predictions": []}
        for name, unit, orders, every_line in kinds:
            lines = every_line[:: max(len(every_line) // SIZES[size], 1)][: SIZES[size]]
            for order in orders:
                with tempfile.TemporaryDirectory() as place:
                    write_inputs(Path(place), lines)
                    counts = tg.count(lines, unit=unit, order=order)
                    tg.train(counts).save(Path(place) / "m.tally")
                    rows[size].append(f"{name} {order}")
                    rows["---"].append("---:")
                    rows["predictions"].append(f"{counts.predictions:,}")
                    for job, work in make_jobs(Path(place), lines, unit, order).items():
                        if job.startswith(only):
                            rows.setdefault(job, []).append(milliseconds(work))
        print(*(f"| {' | '.join([job, *cells])} |" for job, cells in rows.items()), "", sep="\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
