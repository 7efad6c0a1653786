"""The inputs: each text at each size, with its files and its models, made when first used."""

import csv
import json
import random
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import file_probes
import sentencepiece
from bench import KENLM, fresh
from corpora import corpus
from measure import Usage, run
from probes import read

import tallygram as tg

TEXTS = {
    "manuals": "English words",
    "fortunes": "words of eleven languages",
    "pieces": "the fortunes in SentencePiece pieces",
    "letters": "the letters of each word of the fortunes",
    "chinese": "the characters of each Chinese clause of the fortunes",
}
KINDS = "plain", "compact", "probing", "trie", "blend"
SIZES = "tiny", "usual", "large"
ORDER = 5
LARGE_CHARACTERS = 6_000_000
TINY_LINES = 200
LOOP_ITEMS = 1000


@cache
def shuffled(text: str) -> list[str]:
    """Return all the lines of a text, in an order that makes any slice a fair sample."""
    lines = read(corpus("manuals" if text == "manuals" else "fortunes"))
    if text == "letters":
        lines = list(dict.fromkeys(re.findall(r"[a-z\xdf-\u04ff]+", " ".join(lines))))
    elif text == "chinese":
        lines = re.findall(r"[\u4e00-\u9fff]{2,}", " ".join(lines))
    random.Random(0).shuffle(lines)
    return lines


@dataclass(frozen=True)
class Case:
    """One text at one size. `home` is the scratch folder that the text's sizes share."""

    text: str
    size: str
    home: Path

    @property
    def of_words(self) -> bool:
        return self.text in ("manuals", "fortunes")

    @property
    def of_characters(self) -> bool:
        return self.text in ("letters", "chinese")

    @cached_property
    def lines(self) -> list[str]:
        """The training text. It comes from the first two thirds, and the rest is held out."""
        every = shuffled(self.text)
        large = int(len(every) * min(2 / 3, LARGE_CHARACTERS / sum(map(len, every))))
        return every[: {"tiny": TINY_LINES, "usual": large // 10, "large": large}[self.size]]

    @cached_property
    def test(self) -> list[str]:
        return shuffled(self.text)[-(len(self.lines) // 3) :]

    @cached_property
    def valid(self) -> list[str]:
        every = shuffled(self.text)
        return every[len(every) * 2 // 3 :][: len(self.lines) // 10]

    @cached_property
    def few(self) -> list[str]:
        """Held-out lines for calls in a loop, the same at every size."""
        return shuffled(self.text)[-LOOP_ITEMS:]

    @cached_property
    def preparing(self) -> dict[str, object]:
        if self.text != "pieces":
            return {"unit": "word" if self.of_words else "char"}
        if not (path := self.home / "pieces.model").exists():
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(shuffled(self.text)[:3000]),
                model_prefix=path.with_suffix(""),
                vocab_size=6000,
                minloglevel=2,
            )
        return {"tokenizer": path}

    @property
    def training(self) -> dict[str, object]:
        return {**self.preparing, "order": ORDER}

    def loading(self, kind: str) -> dict[str, object]:
        """KenLM's files do not store how their text was prepared."""
        return self.preparing if kind in ("probing", "trie") else {}

    @cached_property
    def spaced(self):
        """What a user of the peers calls to put spaces between a line's tokens."""
        if self.text != "pieces":
            return str if self.of_words else " ".join
        encode = sentencepiece.SentencePieceProcessor(str(self.preparing["tokenizer"]))
        return lambda line: " ".join(encode.encode_as_pieces(line))

    @cached_property
    def counts(self) -> tg.Counts:
        return tg.count(self.lines, **self.training)

    def path(self, name: str) -> Path:
        return self.home / f"{self.size}-{name}"

    def file(self, name: str) -> Path:
        """Return a part of the text as a file, such as `test.jsonl` or `lines.spaced`."""
        if (path := self.path(name)).exists():
            return path
        part, suffix = name.split(".")
        lines = getattr(self, part)
        if suffix == "parquet":
            file_probes.convert(str(path), self.file(f"{part}.txt"))
        elif suffix == "shards":
            path.mkdir()
            file_probes.convert(str(path / "0.parquet"), self.file(f"{part}.txt"))
        elif suffix == "csv":
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("text", "n"), *((line, 2) for line in lines)])
        else:
            write = {"txt": str, "spaced": self.spaced, "jsonl": lambda t: json.dumps({"text": t})}
            path.write_text("".join(write[suffix](line) + "\n" for line in lines), "utf-8")
        return path

    def model(self, kind: str) -> Path:
        """Return a model's file: one of KINDS, `arpa`, `counts`, or `small` for a second model."""
        suffix = {"probing": "bin", "trie": "bin", "arpa": "arpa", "counts": "counts"}
        if (path := self.path(f"{kind}.{suffix.get(kind, 'tally')}")).exists():
            return path
        if kind == "arpa":
            self.lmplz(path)
        elif kind in ("probing", "trie"):
            self.build_binary(path, kind)
        elif kind == "counts":
            self.counts.save(path)
        elif kind == "small":
            tg.train(self.valid, **self.training).save(path)
        elif kind == "blend":
            tg.train(self.counts, valid=self.valid, blend=True).save(path)
        else:
            tg.train(self.counts).save(path, compact=kind == "compact")
        return path

    def peer_model(self, kind: str) -> Path:
        """Return the file that KenLM would use in the place of this kind: small, or else quick."""
        return self.model("trie" if kind in ("compact", "trie") else "probing")

    def lmplz(self, output: Path) -> Usage:
        settings = "-o", ORDER, "-S", "200M", "-T", self.home, "--discount_fallback"
        files = "--text", self.file("lines.spaced"), "--arpa", fresh(output)
        return run(KENLM / "lmplz", *settings, *files)

    def build_binary(self, output: Path, kind: str = "probing") -> Usage:
        settings = ("-S", "200M", "-q", 8, "-b", 8) if kind == "trie" else ()
        return run(KENLM / "build_binary", *settings, kind, self.model("arpa"), fresh(output))

    def kenlm(self) -> Usage:
        """Go from text to a file that KenLM can query."""
        return self.lmplz(self.path("peer.arpa")) + self.build_binary(self.path("peer.bin"))
