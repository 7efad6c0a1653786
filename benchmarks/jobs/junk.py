"""Filtering a crawl that holds spam and scraps, beside ranking it by plain perplexity."""

import gzip
import html
import json
import os
import random
import re
import sysconfig
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from bench import Bench, Rows, job, read
from corpora import BLANK_LINE, HTML_TAG, corpus, unpack
from measure import timed
from report import Row, at_most, within

import tallygram as tg
from jobs.curating import COLOUR

FOREIGN = "de", "fr", "ja", "ru"
PHRASES = {
    "en": ["click here", "buy now", "the", "Yes.", "for more information"],
    "zh-cn": ["点击这里", "立即购买", "的", "是的。", "更多信息"],
}
WORDS = {"unit": "word", "punctuation": True, "lowercase": True}


def joined(parts: list[str], size: int) -> list[str]:
    return ["\n".join(parts[start : start + size]) for start in range(0, len(parts), size)]


def unzipped(path: Path) -> str:
    return gzip.decompress(path.read_bytes()).decode().replace("\xa0", " ")


def manual(folder: Path, language: str) -> list[str]:
    """Return the prose of the Debian Reference, as shuffled documents of eight paragraphs."""
    pages = sorted(folder.glob(f"usr/share/debian-reference/*.{language}.html"))
    found = re.findall(r"(?s)<p>(.*?)</p>", "".join(page.read_text("utf-8") for page in pages))
    paragraphs = [" ".join(html.unescape(HTML_TAG.sub("", text)).split()) for text in found]
    documents = joined([text for text in paragraphs if text], 8)
    random.Random(0).shuffle(documents)
    return documents


def real_kinds(folder: Path) -> dict[str, list[str]]:
    """Return real documents of the kinds that repeat themselves most."""

    def files(paths: list[Path]) -> list[str]:
        return [text for path in paths if (text := path.read_text("utf-8", "ignore")).strip()]

    def fortunes(*names: str) -> list[str]:
        texts = files([folder / "usr/share/games/fortunes" / name for name in names])
        return COLOUR.sub("", "".join(texts)).split("\n%\n")

    def has_refrain(poem: str) -> bool:
        lines = [line.strip() for line in poem.split("\n") if len(line.split()) > 2]
        return len(set(lines)) < len(lines)

    books = "".join(map(unzipped, sorted(folder.glob("usr/share/debian-reference/*.txt.gz"))))
    songs, sheets = fortunes("songs-poems"), files(sorted(folder.rglob("*.csv")))
    return {
        "Python modules": files(sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))),
        "C headers": files(sorted(folder.glob("usr/include/**/*.h"))),
        "ruled tables": re.findall(r"(?m)(?:^ *(?:\+-|\|).*\n){4,}", books),
        "CSV tables": [part for text in sheets for part in joined(text.split("\n"), 60)[:30]],
        "English songs and poems": songs,
        "those with a refrain": list(filter(has_refrain, songs)),
        "Chinese poems": fortunes("tang300", "song100"),
    }


def junk_from(documents: list[str], language: str) -> list[str]:
    """Return 30 documents of spam and 30 scraps, most of them cut from real sentences."""
    draw, gap = random.Random(0), " " * (language == "en")
    lines = sorted({line for text in documents for line in text.split("\n") if len(line) > 30})
    sentences = [re.split(r"(?<=\.) |(?<=。)", line)[0] for line in draw.sample(lines, 50)]
    spam = [
        draw.choice([gap, "\n"]).join([text] * draw.choice([5, 20, 100]))
        for text in sentences[:25] + PHRASES[language]
    ]
    words = [text.split() if gap else list(text) for text in sentences[25:]]
    return spam + [gap.join(each[: draw.randint(1, 5)]) for each in words] + PHRASES[language]


def subwords(bench: Bench, lines: list[str]) -> dict[str, Path]:
    import sentencepiece

    with (path := bench.scratch / "pieces.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines), model_writer=file, vocab_size=2000, minloglevel=2
        )
    return {"tokenizer": path}


def compare(label: str, model: tg.Model, kinds: dict[str, str]) -> Rows:
    """Keep 20 documents, and then as many as there are good ones. `kinds` has each text's kind."""
    texts, good = list(kinds), Counter(kinds.values())["good"]
    table = model.score_table(texts)
    ranked = np.count_nonzero(table["repeated"] <= 0.5)
    for size, kind in (20, "junk"), (good, "good"):
        ours = Counter(kinds[text] for text in model.filter(texts, keep=size / ranked))
        plain = Counter(kinds[texts[i]] for i in table["perplexity"].argsort()[:size])
        title = f"{label}: {kind} in the best {size} of {len(texts)}; plain perplexity"
        if kind == "junk":
            yield at_most(title, ours[kind], 0, "documents")._replace(peer=str(plain[kind]))
        else:
            yield Row(title, str(ours[kind]), str(plain[kind]))


@job()
def filter_junk(bench: Bench) -> Rows:
    """Rank a manual's pages among other text and junk, and count real documents caught."""
    folder = bench.scratch
    packages = "fortunes", "fortunes-zh", "libc6-dev", "python3-vega-datasets"
    manuals = (f"debian-reference-{language}" for language in PHRASES)
    unpack(folder, *packages, *manuals, *(f"debian-faq-{language}" for language in FOREIGN))
    real, draw = real_kinds(folder), random.Random(0)
    others = [text[:3000] for texts in real.values() for text in draw.sample(texts, 40)]
    for path in sorted(folder.glob("usr/share/doc/debian/FAQ/*.??.txt.gz")):
        others += draw.sample(joined(BLANK_LINE.split(unzipped(path)), 8), 40)
    for language in PHRASES:
        documents = manual(folder, language)
        good, trusted = documents[:100], documents[100:]
        kinds = dict.fromkeys(others, "other") | dict.fromkeys(good, "good")
        kinds |= dict.fromkeys(junk_from(good, language), "junk")
        pieces = subwords(bench, "\n".join(trusted).split("\n"))
        for unit, options in ("word", WORDS), ("character", {}), ("subword", pieces):
            model = tg.train(trusted, **options)
            yield from compare(f"{language}, {unit} model", model, kinds)
    for kind, texts in real.items():
        caught = np.count_nonzero(model.score_table(texts)["repeated"] > 0.5)
        yield at_most(f"{kind} caught: {caught} of {len(texts)}", 100 * caught / len(texts), 1, "%")


@job("kjv")
def filter_guard(bench: Bench) -> Rows:
    """The time to filter on one thread, with the guard against repetition and without."""
    verses, names = bench.held_out() * 20, read(bench.data("names.txt"))
    words = tg.train(corpus(bench.corpus), unit="word")
    chinese = read(bench.data("prose/hongloumeng.txt"))
    cases = {
        "documents, word model": (words, joined(verses, 20)),
        "lines, word model": (words, verses),
        "Chinese, character model": (tg.train(chinese[::2]), chinese[1::2] * 20),
        "names, character model": (tg.train(names), names * 10),
    }
    for label, (model, texts) in cases.items():
        records = bench.write("records.jsonl", (json.dumps({"text": text}) for text in texts))
        limit = np.median(model.score_table(texts)["loss_spelled"])
        run = partial(model.write_filtered, records, os.devnull, max_loss_spelled=limit, threads=1)
        on, off = bench.race(*(partial(timed, partial(run, max_repeated=x)) for x in (0.5, 1)))
        yield within(f"{label}; --max-repeated 1", on.seconds, off.seconds, "s", times=1.15)
