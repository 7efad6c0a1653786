"""Speed of reading counts, predicting, completing and choosing."""

import random
from collections import Counter
from functools import partial

from bench import Bench, Rows, job, read, with_kenlm, with_ours
from measure import timed
from report import at_most, faster, within

import tallygram as tg

CONTEXTS = 20


@job("gcide")
def commonest(bench: Bench) -> Rows:
    """Go from text to its ten commonest 3-grams."""
    from nltk import ngrams

    def with_counter() -> object:
        lines = map(str.split, read(bench.text()))
        return Counter(ngram for words in lines for ngram in ngrams(words, 3)).most_common(10)

    ours, peer = bench.race(
        partial(timed, lambda: tg.count(bench.text(), unit="word", order=3).most_common(10)),
        partial(timed, with_counter, warm_up=False),
    )
    label = "ten commonest 3-grams; Counter over nltk.ngrams"
    yield faster(label, ours.seconds, peer.seconds, times=10)


@job("kjv")
def count_lookup(bench: Bench) -> Rows:
    """Look up the counts of 20,000 held-out 5-grams, one a call."""
    from nltk import ngrams

    counts = tg.count(bench.text(), unit="word", order=5)
    counter = Counter(ngram for line in read(bench.text()) for ngram in ngrams(line.split(), 5))
    wanted = [ngram for line in bench.held_out() for ngram in ngrams(line.split(), 5)][:20_000]

    def look_up(table: tg.Counts | Counter) -> list[int]:
        return [table[ngram] for ngram in wanted]

    if look_up(counts) != look_up(counter):
        raise ValueError("our counts differ from the Counter's")
    usages = bench.race(partial(timed, look_up, counts), partial(timed, look_up, counter))
    each = (usage.seconds / len(wanted) for usage in usages)
    yield within("counts[ngram]; Counter", *each, "s", times=8)


@job("gcide")
def predict(bench: Bench) -> Rows:
    """The whole distribution of the word after the first four of a line."""
    import kenlm

    bench.build_both()
    lines = read(bench.text("test"))
    openings = [" ".join(words[:4]) for words in map(str.split, lines) if len(words) >= 4]
    contexts = openings[:: len(openings) // CONTEXTS][:CONTEXTS]
    vocabulary = [*dict.fromkeys(bench.text().read_text("utf-8").split()), "</s>"]
    model = tg.load(bench.model)
    model.score_many(lines)  # A model builds its table of words only once it is used in bulk.

    def base_scores(peer: kenlm.Model) -> None:
        state, following, base_score = kenlm.State(), kenlm.State(), peer.BaseScore
        for context in contexts:
            peer.BeginSentenceWrite(state)
            for word in context.split():
                base_score(state, word, following)
                state, following = following, state
            [base_score(state, word, following) for word in vocabulary]

    def predictions() -> None:
        for context in contexts:
            model.predict(context)

    usages = bench.race(partial(timed, predictions), with_kenlm(bench.binary, base_scores))
    each = (usage.seconds / CONTEXTS for usage in usages)
    yield faster(f"predict, {len(vocabulary):,} words; BaseScore loop", *each, times=100)


def complete_each(texts: list[str], model: tg.Model) -> object:
    return [model.complete(text) for text in texts]


@job("gcide")
def complete(bench: Bench) -> Rows:
    """The top five next words, and endings of a word of which two letters are typed."""
    bench.train()
    lines = [words for words in map(str.split, read(bench.text("test"))) if len(words) > 6]
    for letters, what in (0, "next words"), (2, "word endings"):
        typed = [" ".join([*words[:6], words[6][:letters]]) for words in lines]
        (ours,) = bench.race(with_ours(bench.model, partial(complete_each, typed)))
        yield at_most(f"complete, top five {what}", ours.seconds / len(typed) * 1e6, 50, "µs")


@job("kjv")
def choose(bench: Bench) -> Rows:
    """The five likeliest texts among 30 positions of 50 words each, at order 3."""
    model, chance = tg.train(bench.text(), unit="word", order=3), random.Random(0)
    words = [word for word, _ in Counter(bench.text().read_text("utf-8").split()).most_common()]
    for among in len(words), 500, 50:
        positions = [chance.sample(words[:among], 50) for _ in range(30)]
        (ours,) = bench.race(partial(timed, model.choose, positions))
        yield at_most(f"choose, among the {among:,} commonest words", ours.seconds * 1e3, 10, "ms")
