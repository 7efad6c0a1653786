"""What a blend gains, and what it costs."""

import math
import random
import sysconfig
import time
from pathlib import Path

from bench import Bench, Rows, fresh, job, read, tallygram
from corpora import TOKEN, corpus
from report import Row, at_most, lower, show

import tallygram as tg

from .accuracy import kenlm_perplexity, perplexities


def compare_blend(bench: Bench, *, percent: float, seconds: float) -> Rows:
    bench.train("--valid", corpus("kjv", "valid"), "--blend", text=corpus("kjv"))  # This warms up.
    used = bench.train("--valid", bench.text("valid"), "--blend")
    yield at_most(f"train on {bench.tokens() / 1e6:.1f} M tokens", used.seconds, seconds, "s")
    yield at_most("peak memory", used.megabytes, 4000, "MB")
    yield Row("size of the file", show(bench.model.stat().st_size / 1e6, "MB"))

    model, times = tg.load(bench.model), []
    for part in "valid", "test":  # The first round builds the indexes.
        start = time.process_time()
        predictions = model.evaluate(bench.text(part), threads=1).predictions
        times.append((time.process_time() - start) / predictions)
    yield at_most("score a token, one thread", times[-1] * 1e9, 1000, "ns")

    bench.lmplz()
    both = perplexities(bench, bench.model, known=True)
    yield lower("perplexity, known words; lmplz", *both, percent=percent)


@job("kjv")
def blend_1m(bench: Bench) -> Rows:
    """A blend against lmplz at order 5, with its time, memory and size."""
    return compare_blend(bench, percent=13, seconds=round(5 * bench.tokens() / 1e6, 1))


@job("gcide")
def blend_9m(bench: Bench) -> Rows:
    """The same on 9 M tokens."""
    return compare_blend(bench, percent=22, seconds=60)


@job("fortunes", "manuals")
def blend_untuned(bench: Bench) -> Rows:
    """The same on the two corpora that played no part in choosing the views."""
    return compare_blend(bench, percent=13, seconds=60)


def source_files() -> list[str]:
    """Return each module of Python's standard library as a document, tokenised as the corpora."""
    root, skipped = Path(sysconfig.get_path("stdlib")), {"test", "tests", "encodings"}
    documents = []
    for path in sorted(root.rglob("*.py")):
        folders = path.relative_to(root).parts[:-1]
        if not any(folder in skipped or folder.endswith("-packages") for folder in folders):
            lines = path.read_text(errors="ignore").lower().splitlines()
            documents.append("\n".join(filter(None, (" ".join(TOKEN.findall(s)) for s in lines))))
    return list(filter(None, documents))


@job()
def blend_cache(bench: Bench) -> Rows:
    """A blend with a cache against lmplz, on whole source files as documents."""
    documents = source_files()
    train = [document for number, document in enumerate(documents) if number % 10 > 1]
    valid, test = documents[0::10], documents[1::10]
    bench.lmplz(text=bench.write("train.txt", train))
    peer = kenlm_perplexity(bench.arpa, bench.write("test.txt", test), known=True)
    for cache, percent in (False, 13), (True, 30):
        model = tg.train(train, unit="word", valid=valid, blend=True, cache=cache)
        label = f"blend{' with a cache' * cache}, source files: perplexity, known words; lmplz"
        yield lower(label, model.evaluate(test).perplexity_known, peer, percent=percent)


@job()
def blend_small(bench: Bench) -> Rows:
    """The test loss on the names, and how a blend of 200 lines compares with tuned Kneser-Ney."""
    train, valid, test = (bench.data(f"names-{part}.txt") for part in ("train", "valid", "test"))
    tallygram("train", train, "--valid", valid, "--blend", "-o", fresh(bench.model))
    loss = tallygram("eval", bench.model, test, "--json").json()["loss"]
    yield at_most("blend, names: test loss", loss, 1.935, "nats")

    for unit, path in ("char", bench.data("names.txt")), ("word", corpus("kjv")):
        lines, changes = read(path), []
        for seed in range(10):
            drawn = random.Random(seed).sample(lines, 3225)
            tuned, blend = (
                tg.train(drawn[:200], unit=unit, valid=drawn[200:225], blend=b).evaluate(
                    drawn[225:]
                )
                for b in (False, True)
            )
            changes += blend.loss - tuned.loss, blend.loss_known - tuned.loss_known
        label = f"blend over tuned perplexity, 200 lines of {path.stem}: worst of 10"
        yield at_most(label, 100 * math.expm1(max(changes)), 0, "%")
