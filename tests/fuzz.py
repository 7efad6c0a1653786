"""Damage model files at random and use whatever loads. Only a TallygramError may come of it.

    NUMBA_BOUNDSCHECK=1 python tests/fuzz.py KIND FIRST_SEED CASES

KIND is arpa, gzip, bytes, model, compact, counts or kenlm.
It prints how many cases gave a result and how many were refused. A fault names its seed.
"""

import contextlib
import faulthandler
import gzip
import io
import json
import logging
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from arpa_reference import T
from conftest import CACHE

import tallygram as tg
from tallygram.cli.app import run
from tallygram.counts.table import sum_by
from tallygram.formats import container
from tallygram.runtime import library

LINES = ["a b", "b a c a", "a a b é", "c", "extraordinarily long b"]
WIDE = [f"a{letter} a {letter}" for letter in "defghijklmnopqrstuvw"]  # Searched another way.
SECONDS = 120  # For one case, which may be the first to compile a kernel.
NUMBERS = [b"nan", b"inf", b"-inf", b"1e308", b"-1e-999", b"98", b"-98", b"-99", b"0", b"9" * 400]
TOKENS = b"<s> </s> <unk> <UNK> <U+0020> <U+000A> <U+003C>unk> e\xcc\x81 \xff \0 \xe2\x80".split()
MARKS = [b"\\end\\", b"\\data\\", b"\\2-grams:", b"ngram 3=0", b"2000000000", b"\\"]
SCRAPS = [*NUMBERS, *TOKENS, *MARKS, b"\n", b"\r", b"\t", b" ", b"-", b".", b"e", b""]
PARTS = [
    (rb"(?m)^(-.*\n)", [b""]),
    (rb"(-\d[.\d]*)", NUMBERS),
    (rb"(?<=[ \t])([a-z<]\S*)", TOKENS),
    (rb"([^\s=]+)", SCRAPS),
]
INTEGERS = [0, 1, 2, 3, 7, -1, 2**31 - 1, -(2**31), 2**53, 2**62, 2**63 - 1]
FLOATS = [np.nan, np.inf, -np.inf, 0.0, 1.0, 80.0, 700.0, 3e38, -3e38, -1e-45]
VALUES = [None, True, -1, 0, 2, 64, 10**30, 0.5, "", "word", "subword", "counts", [], [[]], {}]
BINARIES = [
    "probing",
    "-v probing",
    "-S 1M trie",
    "-S 1M -q 3 -b 3 -a 9 trie",
    "-S 1M -v -a 9 trie",
]


def damaged_bytes(content, draw):
    at = draw.randrange(len(content) + 1)
    middle = draw.choice([draw.choice(SCRAPS), draw.randbytes(1), content[draw.randrange(99) : at]])
    skipped = draw.choice([0, len(middle), len(middle), 9, len(content)])
    return content[:at] + middle + content[at + skipped :]


def mostly_damaged_bytes(content, draw):
    """Leave one file in ten whole. A checksum stops the others, and refusing all must not pass."""
    return content if draw.random() < 0.1 else damaged_bytes(content, draw)


def damaged_arpa(content, draw):
    for _ in range(draw.randint(1, 3)):
        # Put a row, a number or a token in the place of another, or a scrap in its place.
        pattern, scraps = draw.choice(PARTS)
        parts = re.split(pattern, content)
        if len(parts) == 1 or draw.random() < 0.1:
            content = damaged_bytes(content, draw)
            continue
        one, other = (draw.randrange(1, len(parts), 2) for _ in range(2))
        parts[one] = draw.choice([parts[other], *draw.choices(scraps, k=3)])
        content = b"".join(parts)
    if draw.random() < 0.7:  # Mend the counts, so that the damage gets further.
        for order, rows in re.findall(rb"(?s)\\(\d)-grams:(.*?)(?=\n\\)", content):
            size = sum(not row.isspace() for row in rows.splitlines(True))
            content = re.sub(rb"ngram %b=\d+" % order, b"ngram %b=%d" % (order, size), content)
    return content


def damaged_binary(content, draw):
    """Overwrite parts of a KenLM binary. Most keep their length, and so get past the header."""
    content = bytearray(content)
    for _ in range(draw.choice([1, 1, 3, 30])):
        at = draw.randrange(88, draw.choice([160, *[len(content)] * 9]))
        size = min(draw.choice([1, 1, 4, 8, 400]), len(content) - at)
        content[at : at + size] = draw.choice([bytes(size), b"\xff" * size, draw.randbytes(size)])
    return damaged_bytes(bytes(content), draw) if draw.random() < 0.15 else content


def damaged_array(array, draw):
    array, kind = array.copy(), draw.random()
    if kind < 0.05:
        return np.zeros(len(array), draw.choice([np.uint8, np.int32, np.int64, np.float32, float]))
    if kind < 0.1 or not array.size:
        return np.resize(array, draw.choice([0, max(len(array) - 1, 0), len(array) + 1, (2, 2)]))
    at = draw.randrange(len(array))
    if kind < 0.5:
        array[at] = draw.choice(array)
    elif kind < 0.6:
        array[at:] = array[at:][::-1]
    else:
        extreme = np.array(draw.choice(FLOATS if array.dtype == np.float32 else INTEGERS))
        array[at : draw.choice([at + 1, None])] = extreme.astype(array.dtype)
    return array


def rewrite(source, path, draw):
    """Damage what a file holds, under a checksum that is right."""
    header, arrays = container.read(source)
    for _ in range(draw.randint(1, 2)):
        name, kind = draw.choice(sorted(arrays)), draw.random()
        if kind < 0.08:
            header[draw.choice(sorted(header))] = draw.choice(VALUES)
        elif kind < 0.16 and isinstance(header.get("settings"), dict):
            header["settings"][draw.choice(["alpha", "smoothing", "x"])] = draw.choice(VALUES)
        elif kind < 0.18:
            del arrays[name]
        elif kind < 0.5 and "columns" in arrays:  # Change the bits that a compact model reads.
            size = len(arrays["columns"])
            noise = np.frombuffer(draw.randbytes(size), np.uint8)
            is_hit = np.frombuffer(draw.randbytes(size), np.uint8) <= draw.choice([0, 8, 60])
            arrays["columns"] = arrays["columns"] ^ noise * is_hit
        elif kind < 0.8 and isinstance(header.get("compact"), list) and header["compact"]:
            header["compact"] = damaged_array(np.ravel(header["compact"]), draw).tolist()
        else:
            arrays[name] = damaged_array(arrays[name].ravel(), draw)
    container.write(path, header, arrays)


def use(model, sound, folder):
    """Ask a model everything. Any one question may be refused, but no answer is NaN."""
    questions = [
        lambda: [model.score(line) for line in LINES],
        lambda: model.score_many([*LINES, *WIDE, "", "zz a"]),
        lambda: model.evaluate([*LINES, "zz"]).loss,
        lambda: [score.probability for score in model.explain("a b zz c")],
        lambda: [p for context in ("", "a", "a b") for _, p in model.predict(context).top(3)],
        lambda: model.next_log_probs(["", "a", "b a"]),
        lambda: model.advance(model.advance(model.start(), "a")[1], "b")[0],
        lambda: model.matrix(),
        lambda: model.check().contexts,
        lambda: len(model.sample(5, seed=0, truncate_at=30)),
        lambda: len(model.sample(3, seed=0, truncate_at=30, top_p=0.9, temperature=0.7)),
        lambda: len(model.sample(2, seed=0, suffix="b", max_length=6, novel=True)),
        lambda: len(model.sample(2, seed=0, contains="a", max_length=6, unique=True)),
        lambda: tg.prune(model, threshold=0.01).score("a b"),
        lambda: tg.mix([model, sound], weights=[0.5, 0.5]).score("a b"),
        lambda: len(repr(model)),
    ]
    for question in questions:
        with contextlib.suppress(tg.TallygramError):
            assert not np.isnan(question()).any()
    with contextlib.suppress(tg.TallygramError):
        model.save(folder / "out.arpa")
    with contextlib.suppress(tg.TallygramError):
        model.save(folder / "out.tally", compact=True)
        assert not np.isnan(tg.load(folder / "out.tally").score_many(LINES)).any()


def describe(path):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        run(["info", str(path)])
        run(["info", str(path), "--json"])


def make_sources(folder):
    (folder / "t.arpa").write_text(T)
    for unit, order, smoothing in ("word", 4, "kneser-ney"), ("char", 2, "additive"):
        model = tg.train(LINES + WIDE, unit=unit, order=order, smoothing=smoothing)
        model.save(folder / f"{unit}.arpa")
        model.save(folder / f"{unit}.tally")
        model.save(folder / f"{unit}.compact", compact=True)
        tg.count(LINES + WIDE, unit=unit, order=order).save(folder / f"{unit}.counts")


def make_binaries(folder):
    for number, options in enumerate(BINARIES):
        files = folder / "word.arpa", folder / f"{number}.bin"
        command = CACHE / "kenlm" / "bin" / "build_binary", *options.split(), *files
        subprocess.run(command, check=True, capture_output=True)


def case(kind, draw, sources, folder):
    unit = draw.choice(["word", "word", "char"])
    sound, path = tg.load(sources / f"{unit}.tally"), folder / "m.tally"
    if kind == "arpa":
        content = damaged_arpa((sources / f"{draw.choice([unit, 't'])}.arpa").read_bytes(), draw)
        path = folder / "m.arpa"
        path.write_bytes(content)
        model = tg.load(path, unit=unit)
        use(model, sound, folder)
        assert tg.load(folder / "out.arpa", unit=unit).info().ngrams == model.info().ngrams
    elif kind == "kenlm":
        source = sources / f"{draw.randrange(len(BINARIES))}.bin"
        path.write_bytes(damaged_binary(source.read_bytes(), draw))
        use(tg.load(path), tg.load(sources / "word.arpa", normalise="none"), folder)
    elif kind == "gzip":
        path, content = folder / "m.arpa.gz", (sources / f"{unit}.arpa").read_bytes()
        path.write_bytes(mostly_damaged_bytes(gzip.compress(content, mtime=0), draw))
        assert np.allclose(tg.load(path, unit=unit).score_many(LINES), sound.score_many(LINES))
    elif kind == "bytes":
        source = sources / f"{unit}.{draw.choice(['tally', 'compact', 'counts'])}"
        path.write_bytes(mostly_damaged_bytes(source.read_bytes(), draw))
        read = tg.train if source.suffix == ".counts" else tg.load
        assert np.array_equal(read(path).score_many(LINES), read(source).score_many(LINES))
    elif kind in ("model", "compact"):
        rewrite(sources / f"{unit}.{'tally' if kind == 'model' else kind}", path, draw)
        model = tg.load(path)
        use(model, sound, folder)
        if model.info().settings != sound.info().settings:
            describe(path)
    else:
        rewrite(sources / f"{unit}.counts", path, draw)
        corpus = draw.choice([[path], [path, sources / f"{unit}.counts"]])
        smoothers = [{"smoothing": name} for name in ("kneser-ney", "witten-bell", "additive")]
        options = draw.choice([*smoothers, {"vocab": ["a", "b"]}, {"valid": LINES}])
        use(tg.train(corpus, **options), sound, folder)


def main(kind, first, cases):
    if not library.FILE.exists():  # A wheel's kernels never check their indexes.
        with contextlib.suppress(IndexError):
            sum_by(np.zeros(2, np.int32), np.zeros(2)[:1], 1)
            sys.exit("kernels do not check their indexes; set NUMBA_BOUNDSCHECK=1")
    faulthandler.enable()
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as sources:
        make_sources(Path(sources))
        if kind == "kenlm":
            make_binaries(Path(sources))
        for seed in range(first, first + cases):
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                try:
                    case(kind, random.Random(seed), Path(sources), Path(folder))
                    outcomes["results"] += 1
                except tg.TallygramError:
                    outcomes["refused"] += 1
                except Exception as error:
                    error.add_note(f"in the {kind} case with seed {seed}")
                    raise
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
