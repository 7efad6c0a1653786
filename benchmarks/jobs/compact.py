"""Size, error and speed of compact models, beside KenLM's 8-bit trie and its probing model."""

from pathlib import Path

from bench import KENLM, Bench, Rows, fresh, job, tallygram
from corpora import corpus
from measure import probe, race, run, script
from report import agrees, faster, within

SMALLEST_TRIE = "-a", 255, "-q", 8, "-b", 8, "trie"


def held_out(bench: Bench, name: str, *, as_characters: bool) -> tuple[Path, Path]:
    """Write the held-out text, and the same tokens as KenLM takes them."""
    ours, peers = bench.scratch / "held-out.txt", bench.scratch / "tokens.txt"
    text = "".join(corpus(name, part).read_text("utf-8") for part in ("valid", "test"))
    ours.write_text(text, "utf-8")
    if not as_characters:
        return ours, ours
    lines = (" ".join(c.replace(" ", "<U+0020>") for c in line) for line in text.splitlines())
    peers.write_text("\n".join(lines), "utf-8")
    return ours, peers


def compare(bench: Bench, name: str, label: str, *, as_characters: bool = False) -> Rows:
    """Make all three files from `bench.model`, so that they start from the same probabilities."""
    small, trie = bench.scratch / "small.tally", bench.scratch / "trie.bin"
    text, tokens = held_out(bench, name, as_characters=as_characters)
    tallygram("convert", bench.model, "-o", bench.arpa)
    bench.build_binary()
    sorting = "-S", "1G", "-T", f"{bench.scratch}/"
    made, built = race(
        lambda: tallygram("convert", bench.model, "-o", fresh(small), "--compact"),
        lambda: run(KENLM / "build_binary", *sorting, *SMALLEST_TRIE, bench.arpa, fresh(trie)),
        runs=1 if name == "linux" else bench.long_runs,
    )
    yield faster(f"make compact, {label}; build_binary trie", made.seconds, built.seconds, times=4)

    sizes = [path.stat().st_size / bench.ngrams() for path in (small, trie)]
    yield within(f"compact, bytes an n-gram, {label}; 8-bit trie", *sizes, "B", times=0.75)

    plain, rounded, renormalised, error = script("compact_errors", bench.model, small, text).json()
    yield agrees(f"compact perplexity, {label}; plain", rounded, plain, percent=0.2)
    yield agrees(f"the same renormalised, {label}; plain", renormalised, plain, percent=0.2)
    trie_error = script("kenlm_error", bench.binary, trie, tokens).json()
    yield within(f"a token's mean error, {label}; 8-bit trie", error, trie_error, "nats", times=1)

    ours, peer = race(
        lambda: probe("score_many", small, text, 1),
        lambda: probe("kenlm_score", bench.binary, tokens),
        runs=bench.runs,
    )
    yield faster(f"compact score_many, {label}; probing", ours.seconds, peer.seconds, times=1.2)

    tiny = bench.scratch / "tiny.tally"
    tallygram("train", corpus("kjv", "test"), "--order", 1, "-o", tiny)
    used, bare = (tallygram("eval", model, text, "--threads", 1) for model in (small, tiny))
    allowed = bare.megabytes + small.stat().st_size / 1e6
    about = f"compact, memory to score, {label}; its file and a run with a tiny model"
    yield within(about, used.megabytes, allowed, "MB", times=1)


@job
def compact_small(bench: Bench) -> Rows:
    """The Bible in words at order 5, and in characters at order 6, the most that KenLM takes."""
    bench.train("kjv")
    yield from compare(bench, "kjv", "0.8 M tokens")
    tallygram("train", corpus("kjv"), "--unit", "char", "--order", 6, "-o", bench.model)
    yield from compare(bench, "kjv", "characters", as_characters=True)


@job
def compact(bench: Bench) -> Rows:
    """The word model of 9 M tokens."""
    bench.train("gcide")
    yield from compare(bench, "gcide", "9 M tokens")


@job
def compact_untuned(bench: Bench) -> Rows:
    """The word models of the two corpora that played no part in the design."""
    for name in "fortunes", "manuals":
        bench.train(name)
        yield from compare(bench, name, name)


@job
def compact_large(bench: Bench) -> Rows:
    """The word model of 90 M tokens. KenLM's two files take minutes to build."""
    bench.train("linux")
    yield from compare(bench, "linux", "90 M tokens")
