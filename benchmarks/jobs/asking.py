"""Speed of reading counts and of completing, on 9 M tokens."""

from bench import Bench, Rows, job
from corpora import corpus
from measure import probe, race
from report import at_most, faster


@job
def commonest(bench: Bench) -> Rows:
    """Go from text to its ten commonest 3-grams."""
    text = corpus("gcide")
    ours, peer = race(
        lambda: probe("commonest", text), lambda: probe("nltk_commonest", text), runs=bench.runs
    )
    label = "ten commonest 3-grams; Counter over nltk.ngrams"
    yield faster(label, ours.seconds, peer.seconds, times=10)


@job
def complete(bench: Bench) -> Rows:
    """The top five next words, and endings of a word of which two letters are typed."""
    bench.train("gcide")
    for letters, what in (0, "next words"), (2, "word endings"):
        seconds = min(
            probe("complete", bench.model, corpus("gcide", "test"), letters).seconds
            for _ in range(bench.runs)
        )
        yield at_most(f"complete, top five {what}", seconds * 1e6, 50, "µs")
