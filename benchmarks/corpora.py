"""Prepare the benchmark corpora from Debian packages: `python benchmarks/corpora.py [NAME...]`.

Text is lower-cased, with punctuation split off and a verse or paragraph a line.
"""

import argparse
import gzip
import html
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

CACHE = Path(os.environ.get("TALLYGRAM_CACHE") or Path.home() / ".cache/tallygram-dev").absolute()
PARTS = ("valid", "test", "train")
MAX_LINE_TOKENS = 2_000  # Longer paragraphs are generated tables, not written text.

# Angle brackets are tokens of their own, so <s>, </s> and <unk> cannot occur.
TOKEN = re.compile(r"\w+|[^\w\s\x00-\x1f\x7f-\x9f\ufeff]")
BLANK_LINE = re.compile(r"\n\s*\n")
HTML_BLOCK = re.compile(r"</(?:p|pre|h\d|tr|dt)>")
HTML_TAG = re.compile(r"<[^>]*>")
ROFF_REQUEST = re.compile(r"(?m)^[.'].*")
ROFF_ESCAPE = re.compile(r"\\(?:[f*]?(?:\(..|\[[^]]*\])|[f*]?.)")


def unpack(folder: Path, *packages: str) -> None:
    """Download Debian packages and extract them into `folder`, installing nothing."""
    subprocess.run(["apt-get", "download", "-qq", *packages], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, folder], check=True)


def real_package(name: str) -> str:
    """Follow a package that only points to this release's version, as python3-doc does."""
    depends = subprocess.check_output(["apt-cache", "depends", name], text=True)
    return re.findall(r"Depends: (\S+)", depends)[0]


def kjv(folder: Path) -> Iterator[str]:
    unpack(folder, "bible-kjv", "bible-kjv-text")
    command = [folder / "usr/bin/bible", "-p", folder / "usr/lib", "-f", "gen1:1-rev22:21"]
    for verse in subprocess.check_output(command, text=True).splitlines():
        yield verse.partition(" ")[2]


def gcide(folder: Path) -> Iterator[str]:
    unpack(folder, "dict-gcide")
    text = gzip.decompress((folder / "usr/share/dictd/gcide.dict.dz").read_bytes())
    yield from BLANK_LINE.split(text.decode(errors="ignore"))


def linux(folder: Path) -> Iterator[str]:
    unpack(folder, real_package("linux-source"))
    with tarfile.open(next(folder.glob("usr/src/linux-source-*.tar.*"))) as archive:
        for member in archive:
            if member.isfile() and member.name.endswith((".c", ".h", ".rst", ".txt")):
                text = archive.extractfile(member).read()
                yield from BLANK_LINE.split(text.decode(errors="ignore"))


def fortunes(folder: Path) -> Iterator[str]:
    """Jokes, proverbs and verse in eleven languages, among them Russian and Chinese."""
    languages = "bg", "br", "cs", "de", "eo", "es", "it", "pl", "ru", "zh"
    unpack(folder, "fortunes", *(f"fortunes-{language}" for language in languages))
    for path in sorted((folder / "usr/share/games/fortunes").rglob("*")):
        if path.is_file() and not path.is_symlink() and path.suffix != ".dat":
            yield from path.read_text("utf-8", errors="ignore").split("\n%\n")


def manuals(folder: Path) -> Iterator[str]:
    """Technical English: the manuals of Perl, PostgreSQL and Python."""
    unpack(folder, "perl-doc", real_package("postgresql-doc"), real_package("python3-doc"))
    for path in sorted(folder.rglob("*.pod")):
        yield from BLANK_LINE.split(path.read_text("utf-8", errors="ignore"))
    for path in sorted(folder.rglob("*.html")):
        for block in HTML_BLOCK.split(path.read_text("utf-8")):
            yield html.unescape(HTML_TAG.sub("", block))


def translations(folder: Path) -> Iterator[str]:
    """Manual pages in German, French, Polish, Russian, Spanish and Ukrainian, without markup."""
    names = [f"manpages-{language}" for language in ("de", "es", "fr", "pl", "ru", "uk")]
    unpack(folder, *names, *(f"{name}-dev" for name in names))
    for path in sorted((folder / "usr/share/man").rglob("*.gz"), key=lambda p: (p.name, p)):
        if not path.is_symlink():
            text = gzip.decompress(path.read_bytes()).decode(errors="ignore")
            yield from ROFF_REQUEST.split(ROFF_ESCAPE.sub("", text))


def lines_of_code(folder: Path, pattern: str) -> Iterator[str]:
    """Yield each line of some source files. Such lines are short, and often repeat."""
    for path in sorted(folder.rglob(pattern)):
        if path.is_file():
            yield from path.read_text("utf-8", errors="ignore").split("\n")


def go(folder: Path) -> Iterator[str]:
    unpack(folder, real_package("golang-src"))
    yield from lines_of_code(folder, "*.go")


def rust(folder: Path) -> Iterator[str]:
    unpack(folder, "rust-src")
    yield from lines_of_code(folder, "*.rs")


class Source(NamedTuple):
    paragraphs: Callable[[Path], Iterable[str]]
    period: int = 20
    """One line in so many goes to validation, and another to test."""
    most_tokens: int = 90_000_000
    """Reading stops once the training part has so many."""


SOURCES = {
    "kjv": Source(kjv),
    "fortunes": Source(fortunes),
    "manuals": Source(manuals),
    "translations": Source(translations, most_tokens=6_000_000),
    "go": Source(go, most_tokens=6_000_000),
    "rust": Source(rust, most_tokens=6_000_000),
    "gcide": Source(gcide),
    "linux": Source(linux, period=180),
}
USUAL = [name for name in SOURCES if name != "linux"]
"""The corpora of 1 to 9 M tokens."""
UNTUNED = "translations", "rust"
"""Those on which no model, training or search was tuned. Replace one if you profile it."""


def split(source: Source, folder: Path) -> None:
    """Tokenise a source's paragraphs and deal them into one file in `folder` for each part."""
    held_out = {source.period // 2: "valid", 0: "test"}
    lines = (TOKEN.findall(paragraph.lower()) for paragraph in source.paragraphs(folder))
    kept = (tokens for tokens in lines if 0 < len(tokens) <= MAX_LINE_TOKENS)
    sizes = dict.fromkeys(PARTS, 0)
    with ExitStack() as stack:
        files = {p: stack.enter_context(open(folder / p, "w", encoding="utf-8")) for p in PARTS}
        for number, tokens in enumerate(kept, 1):
            part = held_out.get(number % source.period, "train")
            files[part].write(" ".join(tokens) + "\n")
            sizes[part] += len(tokens)
            if sizes["train"] >= source.most_tokens:
                break


def corpus(name: str, part: str = "train") -> Path:
    """Return the path of one part of a corpus, preparing the corpus if it is not cached."""
    folder = CACHE / "corpora"
    paths = {p: folder / f"{name}-{p}.txt" for p in PARTS}
    if not all(path.exists() for path in paths.values()):
        print(f"preparing {name}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            scratch = Path(temporary)
            split(SOURCES[name], scratch)
            for finished, path in paths.items():
                (scratch / finished).replace(path)
    return paths[part]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(SOURCES)}")
    names = parser.parse_args().names or list(SOURCES)
    if unknown := set(names) - set(SOURCES):
        parser.error(f"no corpus named {', '.join(sorted(unknown))}")
    for name in names:
        print(corpus(name))


if __name__ == "__main__":
    main()
