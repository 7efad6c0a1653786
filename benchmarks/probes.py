"""Python work that gets a process of its own: `python benchmarks/probes.py NAME ARGUMENT...`.

Each function imports what it needs, so that no process pays for another's libraries.
"""

import json
import sys
import time
from collections.abc import Callable
from itertools import repeat

CONTEXTS = 20


def read(path: str) -> list[str]:
    with open(path, encoding="utf-8") as file:
        return file.read().splitlines()


def timed(work: Callable[[], object], *, calls: int = 1) -> float:
    """Return the seconds for each of the `calls` that `work` makes, after one run to warm up."""
    work()
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) / calls


def contexts(text: str) -> list[list[str]]:
    """Return the first four words of lines spread evenly over `text`."""
    lines = [words[:4] for line in read(text) if len(words := line.split()) >= 4]
    return lines[:: len(lines) // CONTEXTS][:CONTEXTS]


def train(text: str, path: str) -> None:
    import tallygram as tg

    tg.train(text, unit="word", order=5).save(path)


def score_many(path: str, text: str, threads: str) -> float:
    import tallygram as tg

    model, lines = tg.load(path), read(text)
    return timed(lambda: model.score_many(lines, threads=int(threads)))


def score(path: str, text: str) -> float:
    import tallygram as tg

    model, lines = tg.load(path), read(text)
    return timed(lambda: [model.score(line) for line in lines])


def kenlm_score(path: str, text: str) -> float:
    import kenlm

    model, lines = kenlm.Model(path), read(text)
    return timed(lambda: [model.score(line) for line in lines])


def token_table(path: str, text: str, columns: str) -> float:
    import tallygram as tg

    model, lines = tg.load(path), read(text)
    return timed(lambda: model.token_table(lines, entropy=columns == "entropy", threads=1))


def kenlm_full_scores(path: str, text: str) -> float:
    import kenlm

    model, lines = kenlm.Model(path), read(text)
    return timed(lambda: [list(model.full_scores(line)) for line in lines])


def compact_errors(plain_path: str, compact_path: str, text: str) -> list[float]:
    """Return the perplexity when plain, compact and renormalised, and a token's mean error."""
    import numpy as np

    import tallygram as tg
    from tallygram.adapt.normalising import normalised
    from tallygram.runtime.resources import Resources

    plain, compact = tg.load(plain_path)._model, tg.load(compact_path)._model
    renormalised = normalised(compact.plain_tables("renormalising"), "it", Resources()).model
    ids = plain.vocabulary.find(plain.preparation.split("\n".join(read(text)) + "\n"))
    scores = [model.score_ids(ids).log_probs[ids != 0] for model in (plain, compact, renormalised)]
    return [*np.exp(-np.mean(scores, axis=1)).tolist(), float(np.abs(scores[1] - scores[0]).mean())]


def kenlm_error(exact_path: str, quantised_path: str, text: str) -> float:
    """Return the mean error of a token's natural log probability."""
    import kenlm
    import numpy as np

    exact, quantised = (
        np.array([score[0] for line in read(text) for score in model.full_scores(line)])
        for model in map(kenlm.Model, (exact_path, quantised_path))
    )
    return float(np.abs(quantised - exact).mean() * np.log(10))


def predict(path: str, text: str) -> float:
    import tallygram as tg

    model, starts = tg.load(path), [" ".join(words) for words in contexts(text)]
    model.score_many(read(text))  # A model builds its table of words only once it is used in bulk.

    def work() -> None:
        for start in starts:
            model.predict(start)

    return timed(work, calls=len(starts))


def kenlm_predict(path: str, text: str, training: str) -> float:
    import kenlm

    model, starts = kenlm.Model(path), contexts(text)
    vocabulary = [*dict.fromkeys(w for line in read(training) for w in line.split()), "</s>"]

    def distribution(words: list[str]) -> list[float]:
        state, following, base_score = kenlm.State(), kenlm.State(), model.BaseScore
        model.BeginSentenceWrite(state)
        for word in words:
            base_score(state, word, following)
            state, following = following, state
        return [base_score(state, word, following) for word in vocabulary]

    def work() -> None:
        for start in starts:
            distribution(start)

    return timed(work, calls=len(starts))


def kenlm_filter(path: str, records: str, max_loss: str) -> None:
    import math

    import kenlm

    model, limit = kenlm.Model(path), float(max_loss) / math.log(10)
    with open(records, encoding="utf-8") as file:
        for record in file:
            text = json.loads(record)["text"]
            if -model.score(text) / (text.count(" ") + 2) <= limit:
                sys.stdout.write(record)


def commonest(text: str) -> float:
    import tallygram as tg

    return timed(lambda: tg.count(text, unit="word", order=3).most_common(10))


def nltk_commonest(text: str) -> float:
    from collections import Counter

    from nltk import ngrams

    start = time.perf_counter()
    Counter(ngram for line in read(text) for ngram in ngrams(line.split(), 3)).most_common(10)
    return time.perf_counter() - start


def complete(path: str, text: str, letters: str) -> float:
    import tallygram as tg

    model, lines = tg.load(path), (words for words in map(str.split, read(text)) if words[6:])
    typed = [" ".join([*words[:6], words[6][: int(letters)]]) for words in lines]
    return timed(lambda: [model.complete(start) for start in typed], calls=len(typed))


def base_score(module: str, path: str, text: str) -> float:
    import importlib

    kenlm = importlib.import_module(module)
    model, words = kenlm.Model(path), " ".join(read(text)).split()

    def work() -> None:
        state, following = kenlm.State(), kenlm.State()
        model.BeginSentenceWrite(state)
        for word in words:
            model.BaseScore(state, word, following)
            state, following = following, state

    return timed(work, calls=len(words))


def advance(path: str, text: str) -> float:
    import tallygram as tg

    model, words = tg.load(path), " ".join(read(text)).split()

    def work() -> None:
        state = model.start()
        for word in words:
            _, state = model.advance(state, word)

    return timed(work, calls=len(words))


def decode(module: str, path: str, text: str) -> float:
    """Time pyctcdecode on frames that spell some lines, with noise. Each run has new lines."""
    import numpy as np

    if module == "tallygram":
        from tallygram import kenlm

        kenlm.install()
    from pyctcdecode import build_ctcdecoder

    labels, random = ["", *" abcdefghijklmnopqrstuvwxyz"], np.random.default_rng(0)
    decoder = build_ctcdecoder(labels, path)
    lines = (line for line in read(text) if len(line) > 40)

    def work() -> None:
        for _ in range(10):
            wanted = [i for c in next(lines).lower() if c in labels for i in (labels.index(c), 0)]
            frames = random.normal(0, 1.7, (len(wanted), len(labels)))
            frames[np.arange(len(wanted)), wanted] += 6
            decoder.decode(frames)

    return timed(work)


def score_and_wait(model, text: str, barrier) -> None:
    model.score_many(read(text), threads=1)
    barrier.wait()  # Every worker has scored.
    barrier.wait()  # The memory has been measured.


def workers_memory(path: str, text: str, count: str) -> float:
    """Return the MB that new processes hold, with each shared page divided among its holders."""
    import multiprocessing

    import tallygram as tg

    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(int(count) + 1, timeout=300)
    arguments = tg.load(path), text, barrier
    workers = [context.Process(target=score_and_wait, args=arguments) for _ in range(int(count))]
    for worker in workers:
        worker.start()
    barrier.wait()
    lines = [line for worker in workers for line in read(f"/proc/{worker.pid}/smaps_rollup")]
    barrier.wait()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6


def sample(names: str, order: str, count: str) -> float:
    import tallygram as tg

    model = tg.train(read(names), order=int(order))
    return timed(lambda: model.sample(int(count), seed=0).texts)


def sample_sentences(path: str, options: str) -> float:
    """Time 200 sentences from a model just opened, which has kept no rows from earlier calls."""
    import tallygram as tg

    keywords = json.loads(options)
    tg.load(path).sample(1, **keywords)  # This loads the kernels.
    model = tg.load(path)
    start = time.perf_counter()
    model.sample(200, seed=0, **keywords)
    return time.perf_counter() - start


def sample_singly(path: str, calls: str, seeding: str) -> float:
    """Time `sample(1)` in a loop. No seed is repeated, so new contexts keep coming."""
    import numpy as np

    import tallygram as tg

    model, count = tg.load(path), int(calls)
    seed = np.random.default_rng(0) if seeding == "generator" else None
    return timed(lambda: [model.sample(1, seed=seed).texts for _ in range(count)], calls=count)


def markovify_chain(names: str, order: str):
    import markovify

    return markovify.Chain([list(name) for name in read(names)], int(order) - 1).compile()


def markovify_sample(names: str, order: str, count: str) -> float:
    chain = markovify_chain(names, order)
    return timed(lambda: ["".join(chain.walk()) for _ in range(int(count))])


def markovify_retry(names: str, order: str, pattern: str, seconds: str) -> int:
    """Count the distinct new names matching `pattern` that retries find in the time given."""
    import re

    chain, matches, found = markovify_chain(names, order), re.compile(pattern).fullmatch, set()
    deadline = time.perf_counter() + float(seconds)
    while time.perf_counter() < deadline:
        if matches(name := "".join(chain.walk())):
            found.add(name)
    return len(found - set(read(names)))


def markovify_generate(path: str, count: str) -> None:
    """Print distinct sentences. By default markovify copies at most 15 words, and 70%, in a row."""
    import markovify

    model, found = markovify.Text("\n".join(read(path))).compile(), set()
    while len(found) < int(count):
        if sentence := model.make_sentence():
            found.add(sentence)
    print("\n".join(found))


def nltk_bigram(names: str) -> float:
    """Train the add-one bigram and return its entropy on the same names."""
    from nltk.lm import Laplace
    from nltk.lm.preprocessing import pad_both_ends, padded_everygram_pipeline
    from nltk.util import bigrams

    model, lines = Laplace(2), read(names)
    model.fit(*padded_everygram_pipeline(2, lines))
    return model.entropy([pair for line in lines for pair in bigrams(pad_both_ends(line, n=2))])


def train_repeated(count: str) -> float:
    """Return the peak in MB. Unlike `wait4`, this figure leaves out the parent's own."""
    import tallygram as tg

    tg.train(repeat("the quick brown fox jumps over the lazy dog", int(count)), unit="word")
    (peak,) = (line for line in read("/proc/self/status") if line.startswith("VmHWM"))
    return int(peak.split()[1]) * 1024 / 1e6


def documents(*paths: str) -> list[str]:
    """Return the files' text as documents of 20 lines."""
    lines = [line for path in paths for line in read(path)]
    return ["\n".join(lines[start : start + 20]) for start in range(0, len(lines), 20)]


def train_on_pieces(text: str, pieces: str, arpa: str) -> None:
    import sentencepiece

    import tallygram as tg

    prefix = pieces.removesuffix(".model")
    sentencepiece.SentencePieceTrainer.train(input=text, model_prefix=prefix, vocab_size=6000)
    tg.train(text, tokenizer=pieces).save(arpa)


def document_perplexities(path: str, pieces: str, first: str, second: str, threads: str) -> float:
    import numpy as np

    import tallygram as tg

    model, texts = tg.load(path, tokenizer=pieces, split="none"), documents(first, second)

    def work() -> object:
        batches = model.score_batches(texts, columns=["loss"], threads=int(threads))
        return [np.exp(batch["loss"]) for batch in batches]

    return timed(work)


def kenlm_document_perplexities(path: str, pieces: str, first: str, second: str) -> float:
    import kenlm
    import sentencepiece

    model, texts = kenlm.Model(path), documents(first, second)
    encode = sentencepiece.SentencePieceProcessor(pieces).encode_as_pieces

    def perplexity(tokens: list[str]) -> float:
        return 10 ** (-model.score(" ".join(tokens)) / (len(tokens) + 1))

    return timed(lambda: [perplexity(encode(text)) for text in texts])


if __name__ == "__main__":
    result = globals()[sys.argv[1]](*sys.argv[2:])
    if result is not None:
        print(result)
