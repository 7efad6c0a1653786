"""Finding texts in a corpus, beside a set of 13-grams, datatrove and tokengrams."""

import json
import random
import re

import corpora
from bench import Bench, Rows, first_tokens, fresh, job, read, tallygram
from measure import script
from report import at_most, beside, faster, within

NAMES = "gcide", "manuals", "kjv"


def with_a_set(texts, corpus):
    import re

    def ngrams(line):
        words = re.findall(r"[^\W_]+", line.lower())
        return zip(*(words[i:] for i in range(13)), strict=False)

    with open(texts, encoding="utf-8") as file:
        wanted = {ngram for line in file for ngram in ngrams(line)}
    with open(corpus, encoding="utf-8") as file:
        print(sum(not wanted.isdisjoint(ngrams(line)) for line in file))


def with_datatrove(texts, corpus, folder):
    """Its indexer needs lighteval, so the texts are hashed here, with the filter's own parts.

    It is given a tokenizer that splits at spaces, which is quicker than its default, spaCy.
    """
    import numpy as np
    from datatrove.data import Document
    from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
    from datatrove.utils.text import ngrams, simplify_text
    from datatrove.utils.word_tokenizers import WordTokenizer
    from xxhash import xxh64_intdigest

    class Spaces(WordTokenizer):
        word_tokenize = staticmethod(str.split)
        sent_tokenize = span_tokenize = None

    step = NGramsDecontFilter(folder, NGramsDecontConfig(n_grams=13), language=Spaces())
    step.hash_func = lambda text: xxh64_intdigest(text.encode())  # Its own fails with xxhash 4.
    with open(texts, encoding="utf-8") as file:
        lines = (simplify_text(line).split() for line in file)
        hashes = {step.hash_func(" ".join(ngram)) for line in lines for ngram in ngrams(line, 13)}
    np.array([*hashes], step.config.hash_config.np_descr).tofile(f"{folder}/texts.index.hashes")
    with open(corpus, encoding="utf-8") as file:
        print(sum(step.filter(Document(line, "")) is not True for line in file))


def with_tokengrams(texts, corpus, folder):
    """Give each text's longest match. The index does not know records, so it cannot count them."""
    import re
    import sys
    from array import array
    from collections import defaultdict
    from itertools import count
    from types import SimpleNamespace

    # This helper is not used, and importing it would take seconds, for transformers.
    sys.modules["tokengrams.utils.tokenize_hf_dataset"] = SimpleNamespace(tokenize_hf_dataset=None)
    from tokengrams import InMemoryIndex

    ids, tokens, found = defaultdict(count(1).__next__), array("I"), 0

    def encoded(line):
        return [*map(ids.__getitem__, re.findall(r"[^\W_]+", line.lower()))]

    with open(corpus, encoding="utf-8") as file:
        for line in file:
            tokens.fromlist([*encoded(line), 0])
    with open(f"{folder}/tokens", "wb") as file:
        tokens.tofile(file)
    index = InMemoryIndex.from_token_file(f"{folder}/tokens", vocab=2**32 - 1)
    with open(texts, encoding="utf-8") as file:
        for text in filter(None, map(encoded, file)):
            start, length = 0, (least := min(len(text), 13))
            while start + length <= len(text):
                is_there = index.contains(text[start : start + length])
                start, length = start + (not is_there), length + is_there
            found += length > least
    print(found)


@job()
def overlap(bench: Bench) -> Rows:
    """Find 0.5 M held-out words in three corpora, by command."""
    test, valid, train = (
        read(*(corpora.corpus(name, part) for name in NAMES)) for part in ("test", "valid", "train")
    )
    # The set and datatrove cannot find a shorter text.
    long = [line for line in test + valid[::10] if len(re.findall(r"[^\W_]+", line)) >= 13]
    texts, corpus = bench.write("texts.txt", long), bench.write("corpus.txt", train)
    report = bench.scratch / "report.jsonl"
    contenders = (
        lambda: tallygram("overlap", texts, corpus, "-o", fresh(report)),
        lambda: script(with_a_set, texts, corpus),
        lambda: script(with_tokengrams, texts, corpus, bench.scratch),
    )
    ours, plain, tokengrams = bench.race(*contenders, most_runs=2)
    datatrove = script(with_datatrove, texts, corpus, bench.scratch)  # It is too slow to repeat.
    found = sum(json.loads(row)["longest"] > 0 for row in read(report))
    assert found == int(tokengrams.output), (found, tokengrams.output)
    yield faster("overlap; a Python set of 13-grams", ours.seconds, plain.seconds, times=10)
    yield faster("overlap; datatrove's n-gram filter", ours.seconds, datatrove.seconds, times=20)
    yield faster("overlap; tokengrams", ours.seconds, tokengrams.seconds, times=5)
    every = tallygram("overlap", bench.write("texts.txt", test), corpus, "-o", fresh(report))
    yield beside("with texts of any length; of 13 words or more", every.seconds, ours.seconds, "s")


@job("gcide")
def overlap_limits(bench: Bench) -> Rows:
    """Memory as either side grows, and time on text that repeats itself."""
    report, test = bench.scratch / "report.jsonl", bench.text("test")

    def search(texts, *corpus):
        return tallygram("overlap", texts, *corpus, "-o", fresh(report))

    many = search(bench.text(), test)
    tokens = sum(json.loads(row)["tokens"] for row in read(report))
    one = search(bench.write("one.txt", ["word"]), test)
    size = (many.megabytes - one.megabytes) * 1e6 / tokens
    yield at_most(f"memory for each of {tokens:,} tokens of the texts", size, 50, "bytes")
    part = bench.write("part.txt", first_tokens(read(bench.text()), 2_000_000))
    few, many = search(test, part), search(test, *[part] * 10)
    yield within("memory, 10x the corpus; 1x", many.megabytes, few.megabytes, "MB", times=1.2)

    draw = random.Random(0)

    def words(count):
        return " ".join(f"w{draw.randrange(20_000)}" for _ in range(count))

    passage = words(40)
    for name, lines in {
        "one repeated word": lambda scale: ["word " * 250_000 * scale],
        "a shared passage": lambda scale: (
            f"{words(15)} {passage} {words(15)}" for _ in range(5000 * scale)
        ),
    }.items():
        small, large = (search(*[bench.write("both.txt", lines(n))] * 2) for n in (1, 4))
        label = f"{name}, 4x on both sides; 1x"
        yield within(label, large.seconds, small.seconds, "s", times=5)
