"""Python calls that start from text or from counts."""

import pickle
from collections import Counter, deque
from functools import partial

import nltk
import probes
from matplotlib import pyplot

import tallygram as tg

from .cases import ORDER, Case
from .peers import markovify_lines
from .timing import Job, Jobs, Loop, call, process


def training(case: Case) -> Jobs:
    lines, valid, text = case.lines, case.valid, case.file("lines.txt")
    train, vocab = partial(tg.train, **case.training), tg.load(case.model("small")).vocabulary[1:-1]

    def bigram() -> None:
        tg.train(text, order=2, smoothing="additive", alpha=1, **case.preparing).evaluate(text)

    def table(suffix: str, **options: object) -> Job:
        return Job(call(train, case.file(f"lines.{suffix}"), field="text", **options))

    return {
        "train": Job(call(train, lines), "lmplz + build_binary", process(case.kenlm)),
        "train and evaluate a bigram": Job(call(bigram)).beside(
            "NLTK Laplace", call(probes.nltk_bigram, text), when=case.of_characters
        ),
        "train, text file": Job(call(train, text)),
        "train, CSV with weights": table("csv", weight_field="n"),
        "train, JSON Lines": table("jsonl"),
        "train, Parquet": table("parquet"),
        "train, counts": Job(call(tg.train, case.counts)),
        "train, Witten-Bell": Job(call(train, lines, smoothing=tg.WittenBell())),
        "train, lowercase": Job(call(train, lines, lowercase=True)),
        "train, punctuation": Job(call(tg.train, lines, unit="word", punctuation=True)),
        "train, sentences": Job(call(train, lines, split="sentences")),
        "train, vocab": Job(call(train, lines, vocab=vocab)),
        "train, valid": Job(call(train, lines, valid=valid)),
        "train, blend": Job(call(train, lines, valid=valid, blend=True)),
        "train, one line": Job(Loop(lambda line: train([line]), case.few)),
        "tune": Job(call(tg.tune, lines, **case.preparing)),
        "split": Job(call(tg.split, lines, **case.preparing)),
        "generate 100": Job(
            call(tg.generate, text, 100, seed=0, **case.preparing),
            "markovify",
            call(markovify_lines, case.file("lines.spaced"), 100),
        ),
        "load ARPA": Job(
            call(tg.load, case.model("arpa"), **case.preparing),
            "build_binary",
            process(case.build_binary, case.path("peer.bin")),
        ),
    }


def counting(case: Case) -> Jobs:
    def count_by_hand() -> Counter:
        rows = (case.spaced(line).split() for line in case.lines)
        return Counter(ngram for row in rows for ngram in nltk.ngrams(["", *row, ""], ORDER))

    counts, counter, path = case.counts, count_by_hand(), case.model("counts")
    ngrams = [tuple(row[:ORDER]) for line in case.few if (row := case.spaced(line).split())]
    common = [token for (token,), _ in counts.most_common(30, order=1) if isinstance(token, str)]
    table = counts.matrix([tg.END, *common])
    rows = (table + 1) / (table + 1).sum(axis=1, keepdims=True)

    def versus(ours, peer) -> Job:
        return Job(ours, "Counter", peer)

    return {
        "count": versus(call(tg.count, case.lines, **case.training), call(count_by_hand)),
        "counts + counts": versus(call(counts.__add__, counts), call(counter.__add__, counter)),
        "counts.most_common": versus(call(counts.most_common, 10), call(counter.most_common, 10)),
        "counts.most_common, after": Job(
            Loop(lambda ngram: counts.most_common(5, after=ngram[:1]), ngrams)
        ),
        "counts[n-gram]": versus(
            Loop(counts.__getitem__, ngrams), Loop(counter.__getitem__, ngrams)
        ),
        "n-gram in counts": versus(
            Loop(counts.__contains__, ngrams), Loop(counter.__contains__, ngrams)
        ),
        "counts.items": Job(call(lambda: deque(counts.items(ORDER), 0))),
        "iterate over counts": Job(call(deque, counts, 0)),
        "counts.vocabulary": Job(call(lambda: list(counts.vocabulary))),
        "counts.totals": Job(call(counts.totals)),
        "counts.matrix of 30": Job(call(counts.matrix, common)),
        "Counts.from_matrix": Job(call(tg.Counts.from_matrix, table, common)),
        "check_matrix": Job(call(tg.check_matrix, rows)),
        "counts.save": Job(call(counts.save, case.path("out.counts"))),
        "counts.save, TSV": Job(call(counts.save, case.path("out.tsv"))),
        "count, from a counts file": Job(call(tg.count, path)),
        "pickle counts": Job(call(lambda: pickle.loads(pickle.dumps(counts)))),
    }


def plotting(case: Case) -> Jobs:
    pyplot.switch_backend("agg")
    model, bigram = tg.load(case.model("plain")), tg.train(case.lines, order=2, **case.preparing)
    report = tg.tune(case.valid, order=[1, 2], **case.preparing)
    tokens = [label for label, _ in bigram.predict().top(30)]

    def picture(draw, *arguments: object) -> Job:
        def work() -> None:
            tg.plots.save(draw(*arguments), case.path("out.png"))
            pyplot.close("all")

        return Job(call(work))

    return {
        "matrix of 30": Job(call(bigram.matrix, tokens)),
        "plots.table": picture(tg.plots.table, bigram),
        "plots.tuning": picture(tg.plots.tuning, report),
        "plots.tokens": picture(tg.plots.tokens, model, case.few[0][:50]),
        "plots.losses": picture(tg.plots.losses, model, case.test),
    }
