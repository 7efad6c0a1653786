"""From a raw novel to new sentences, as a whole process, beside markovify."""

import re
import textwrap
from functools import partial
from pathlib import Path

from bench import Bench, Rows, job, tallygram
from corpora import corpus
from measure import script
from report import at_most, faster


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
    """100 and 10,000 sentences that copy at most 15 words, and 70% of themselves, in a row."""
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
