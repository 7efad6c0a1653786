"""Speed of scoring many lines at once, with order-5 word models."""

from functools import partial
from itertools import cycle
from pathlib import Path

from bench import (
    TRIE,
    Bench,
    Contender,
    Rows,
    first_tokens,
    job,
    read,
    tallygram,
    with_kenlm,
    with_ours,
)
from corpora import USUAL, corpus
from measure import Usage, script, timed
from report import Row, at_most, faster, show, within

import tallygram as tg


def score_many(path: Path, lines: list[str], threads: int = 1) -> Contender:
    return with_ours(path, lambda model: model.score_many(lines, threads=threads))


def score_loop(path: Path, lines: list[str]) -> Contender:
    return with_kenlm(path, lambda model: [model.score(line) for line in lines])


@job(*USUAL)
def score(bench: Bench) -> Rows:
    """Score held-out text in bulk, a line at a time, and by command."""
    bench.build_both()
    lines = bench.held_out()
    one, two, peer = bench.race(
        score_many(bench.model, lines),
        score_many(bench.model, lines, threads=2),
        score_loop(bench.binary, lines),
    )
    yield faster("score_many, 1 thread; kenlm score loop", one.seconds, peer.seconds, times=3)
    yield faster("score_many, 2 threads; the same", two.seconds, peer.seconds, times=3.5)

    runs_of_eight = (
        " ".join(words[start : start + 8])
        for words in map(str.split, lines)
        for start in range(0, len(words) - 7, 8)
    )
    short = list(dict.fromkeys(runs_of_eight))
    usages = bench.race(
        with_ours(bench.model, lambda model: [model.score(line) for line in short]),
        score_loop(bench.binary, short),
    )
    each = (usage.seconds / len(short) for usage in usages)
    yield within("score, one 8-word line; kenlm score", *each, "s", times=1)

    text = bench.write("long.txt", lines * 10)  # This is about as long as the corpus.
    ours, peer = bench.race(
        lambda: tallygram("score", bench.model, text, stdout=bench.output),
        lambda: bench.query("sentence", text),
    )
    yield faster("the score command; query", ours.seconds, peer.seconds, times=1)


@job("kjv", "gcide")
def score_explain(bench: Bench) -> Rows:
    """Write each token's score as text, for 100,000 and a million tokens."""
    bench.build_both()
    for count in 100_000, 1_000_000:
        text = bench.write("text.txt", first_tokens(cycle(bench.held_out()), count))
        ours, peer = bench.race(
            partial(tallygram, "score", bench.model, text, "--explain", stdout=bench.output),
            partial(bench.query, "word", text),
        )
        label = f"score --explain, {count:,} tokens; query -v word"
        yield faster(label, ours.seconds, peer.seconds, times=1)


@job("gcide")
def kenlm_files(bench: Bench) -> Rows:
    """Score held-out text with KenLM's own probing file, and with its 8-bit trie."""
    bench.lmplz()
    lines = bench.held_out()
    for kind, options in ("probing", ()), ("trie", TRIE):
        bench.build_binary(*options)
        ours, peer = bench.race(score_many(bench.binary, lines), score_loop(bench.binary, lines))
        label = f"score_many, {kind}, 1 thread; kenlm score loop"
        yield faster(label, ours.seconds, peer.seconds, times=2)


@job("gcide")
def token_table(bench: Bench) -> Rows:
    """The surprisal of each held-out token, on one thread."""
    bench.build_both()
    lines = bench.held_out()
    plain, with_entropy, peer = bench.race(
        with_ours(bench.model, lambda model: model.token_table(lines, entropy=False, threads=1)),
        with_ours(bench.model, lambda model: model.token_table(lines, threads=1)),
        with_kenlm(bench.binary, lambda model: [list(model.full_scores(line)) for line in lines]),
        most_runs=2,
    )
    label = "token_table without entropy; kenlm full_scores loop"
    yield faster(label, plain.seconds, peer.seconds, times=3)
    tokens = sum(len(line.split()) + 1 for line in lines)
    yield at_most("token_table with entropy, a token", with_entropy.seconds / tokens * 1e6, 5, "µs")


def time_entropy(path: str, lines: list[str]) -> None:
    """Print the seconds for a table of all but the first line, which warms up."""
    from time import perf_counter

    import tallygram as tg

    model = tg.load(path)
    model.token_table(lines[:1], threads=1)
    start = perf_counter()
    model.token_table(lines[1:], threads=1)
    print(perf_counter() - start)


def train_blend(text: str, valid: str, path: str) -> None:
    import tallygram as tg

    tg.train(text, unit="word", order=5, valid=valid, blend=True).save(path)


@job("kjv")
def token_entropy(bench: Bench) -> Rows:
    """A table of 5,000 tokens with entropy, from a blend and a probing file. The peer is --old."""
    # Each release makes its own blend, since the old one may not open a newer file.
    training, old_blend = (bench.text(), bench.text("valid")), bench.scratch / "old.tally"
    script(train_blend, *training, bench.model)
    if bench.old:
        script(train_blend, *training, old_blend, python=bench.old)
    bench.kenlm()
    lines = list(first_tokens(read(bench.text("test")), 5000))

    def table(path: Path, **settings: list[str]) -> Contender:
        return lambda: Usage(script(time_entropy, path, lines, **settings).json())

    for kind, path, old_path in ("blend", bench.model, old_blend), ("probing", *[bench.binary] * 2):
        label = f"token_table with entropy, {kind}; Tallygram 0.2.0"
        if bench.old:
            ours, old = bench.race(table(path), table(old_path, python=bench.old))
            yield faster(label, ours.seconds, old.seconds, times=10)
        else:
            (ours,) = bench.race(table(path))
            yield Row(label, show(ours.seconds, "s"), result="not compared: give --old PYTHON")


@job("kjv")
def raw_documents(bench: Bench) -> Rows:
    """Give documents of 20 lines their perplexities, under a model of SentencePiece pieces."""
    import numpy as np
    import sentencepiece

    pieces = bench.scratch / "pieces.model"
    sentencepiece.SentencePieceTrainer.train(
        input=bench.text(), model_prefix=pieces.with_suffix(""), vocab_size=6000, minloglevel=2
    )
    tg.train(bench.text(), tokenizer=pieces).save(bench.arpa)
    bench.build_binary()
    lines = read(corpus("gcide", "test"), bench.text())
    documents = ["\n".join(lines[start : start + 20]) for start in range(0, len(lines), 20)]
    model = tg.load(bench.arpa, tokenizer=pieces, split="none")
    encode = sentencepiece.SentencePieceProcessor(str(pieces)).encode_as_pieces

    def ours(threads: int) -> object:
        batches = model.score_batches(documents, columns=["loss"], threads=threads)
        return [np.exp(batch["loss"]) for batch in batches]

    def theirs(model) -> object:
        encoded = map(encode, documents)
        return [10 ** (-model.score(" ".join(tokens)) / (len(tokens) + 1)) for tokens in encoded]

    one, two, peer = bench.race(
        partial(timed, ours, 1), partial(timed, ours, 2), with_kenlm(bench.binary, theirs)
    )
    label = "raw documents to perplexities, 1 thread; encode_as_pieces + kenlm loop"
    yield faster(label, one.seconds, peer.seconds, times=1)
    yield faster("2 threads; the same", two.seconds, peer.seconds, times=1.7)
