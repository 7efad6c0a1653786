"""New sentences and names: from a raw novel, and from a generator that is kept."""

import re
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import Bench, Rows, job, tallygram
from corpora import corpus
from measure import script, timed
from report import at_most, beside, faster, within

import tallygram as tg


def novel(path: Path) -> Path:
    """Write 500 KB of the Bible as a novel is saved: with capitals, and in wrapped paragraphs."""
    with open(corpus("kjv"), encoding="utf-8") as file:
        text = re.sub(r" ([,.;:?!)])|(\() | (') ", r"\1\2\3", file.read(600_000))
    text = re.sub(r"(?:^|[.?!]\s)[a-z]", lambda match: match[0].upper(), text)
    paragraphs = (textwrap.fill(paragraph, 72) for paragraph in re.split(r"(?<=\.)\n", text))
    path.write_text("\n\n".join(paragraphs)[:500_000], encoding="utf-8")
    return path


def markovify_generate(path: str, count: int) -> None:
    """Print distinct sentences. By default markovify copies at most 15 words, and 70%, in a row."""
    import markovify

    with open(path, encoding="utf-8") as file:
        model, found = markovify.Text(file.read()).compile(), set()
    while len(found) < count:
        if sentence := model.make_sentence():
            found.add(sentence)
    print("\n".join(found))


@job()
def generate(bench: Bench) -> Rows:
    """100 and 10,000 sentences, as a whole process."""
    path = novel(bench.scratch / "novel.txt")
    for count in 100, 10_000:
        ours, peer = bench.race(
            partial(tallygram, "generate", path, "-n", count, "--seed", 0, stdout=bench.output),
            partial(script, markovify_generate, path, count, stdout=bench.output),
            most_runs=None if count == 100 else 1,
        )
        label = f"a 500 KB novel to {count:,} sentences; markovify"
        if count == 100:
            yield at_most(label, ours.seconds, 1, "s", peer=peer.seconds)
        else:
            yield faster(label, ours.seconds, peer.seconds, times=5)


def markovify_reopen(path: str) -> None:
    """Open a saved chain, and print one sentence."""
    import markovify

    with open(path, encoding="utf-8") as file:
        print(markovify.Text.from_json(file.read()).make_sentence())


def each_call(bench: Bench, calls: int, *works: Callable[[], object]) -> list[float]:
    """Return the seconds that one call of each takes."""

    def loop(work: Callable[[], object]) -> None:
        for _ in range(calls):
            work()

    return [
        usage.seconds / calls for usage in bench.race(*(partial(timed, loop, w) for w in works))
    ]


def kept_novel(bench: Bench, name: str, path: Path) -> Rows:
    import markovify

    saved, chain = bench.scratch / "novel.tally", bench.scratch / "novel.json"
    (maker := tg.Generator(path)).save(saved)
    model = markovify.Text(path.read_text("utf-8"))
    chain.write_text(model.to_json(), "utf-8")
    seconds = each_call(bench, 500, partial(maker.generate, 1), model.compile().make_sentence)
    yield faster(f"{name}, a sentence a call; markovify, compiled", *seconds, times=2)
    seconds = each_call(
        bench,
        3,
        lambda: tg.Generator(saved).generate(1),
        lambda: markovify.Text.from_json(chain.read_text("utf-8")).make_sentence(),
    )
    yield faster(f"{name}, opening it for one sentence; markovify", *seconds, times=2)
    ours, peer = bench.race(
        partial(tallygram, "generate", saved, "-n", 1, stdout=bench.output),
        partial(script, markovify_reopen, chain, stdout=bench.output),
    )
    yield beside(f"{name}, the same as a whole process", ours.seconds, peer.seconds, "s")


@job()
def generator(bench: Bench) -> Rows:
    """One sample a call from a kept generator, with all its checks, and opening a saved one."""
    names = Path(__file__).parents[2] / "examples" / "names.txt"
    maker, model = tg.Generator(names), tg.train(names)
    seconds = each_call(bench, 5000, partial(maker.generate, 1), partial(model.sample, 1))
    yield within("a name a call; model.sample(1)", *seconds, "s", times=3)
    ours, peer = iter(range(10**9)), iter(range(10**9))
    seconds = each_call(
        bench,
        1000,
        lambda: maker.generate(1, seed=next(ours)),
        lambda: model.sample(1, seed=next(peer)),
    )
    yield within("the same, each call with a seed", *seconds, "s", times=3)
    yield from kept_novel(bench, "a 500 KB novel", novel(bench.scratch / "novel.txt"))
    yield from kept_novel(bench, "Alice", bench.data("prose/alice.txt"))
