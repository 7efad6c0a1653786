"""Training on more text than any one of the corpora has, made by changing a corpus's letters."""

import shlex
import string
from pathlib import Path

from bench import KENLM, Bench, Rows, job, load_kenlm, read, tallygram
from measure import script
from report import agrees, beside, faster, within


def copies(bench: Bench, count: int) -> Path:
    """Write the corpus, which is in lower case, and then copies in capitals, each in a cipher."""
    text, capitals = bench.text().read_bytes(), string.ascii_uppercase.encode()
    with (path := bench.scratch / "copies.txt").open("wb") as file:
        file.write(text)
        for shift in range(count - 1):
            cipher = bytes.maketrans(capitals.lower(), capitals[shift:] + capitals[:shift])
            file.write(text.translate(cipher))
    return path


def estimate_for(command: str, test: str, arpa: str) -> None:
    """Run lmplz, and keep only the n-grams that the test text has, as the rest take 40 GB."""
    import subprocess

    with open(test, "rb") as file:
        lines = [[b"<s>", *line.split(), b"</s>"] for line in file]
    wanted = {b" ".join(x[i : i + n]) for x in lines for n in range(1, 6) for i in range(len(x))}
    wanted.add(b"<unk>")
    pipeline = ["bash", "-o", "pipefail", "-c", f"{command} | LC_ALL=C grep -v '[A-Z]'"]
    sections = [[] for _ in range(5)]
    with subprocess.Popen(pipeline, stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            if len(fields := line[:-1].split(b"\t")) > 1 and fields[1] in wanted:
                sections[fields[1].count(b" ")].append(line)
    with open(arpa, "wb") as file:
        sizes = (b"ngram %d=%d\n" % (n, len(each)) for n, each in enumerate(sections, 1))
        file.writelines([b"\\data\\\n", *sizes])
        for order, section in enumerate(sections, 1):
            file.writelines([b"\n\\%d-grams:\n" % order, *section])
        file.write(b"\n\\end\\\n")
    raise SystemExit(process.returncode)


@job("linux", on_request=True)
def train_four_times(bench: Bench) -> Rows:
    """Peak memory for each n-gram, on four times the text."""
    small, ngrams = bench.train(), bench.ngrams()
    large = bench.train(text=copies(bench, 4))
    yield beside("time; ours on a quarter", large.seconds, small.seconds, "s")
    yield beside("peak memory; the same", large.megabytes, small.megabytes, "MB")
    each = 1e6 * large.megabytes / bench.ngrams(), 1e6 * small.megabytes / ngrams
    yield within("peak memory for each n-gram; the same", *each, "bytes", times=1)


@job("linux", on_request=True)
def train_billion(bench: Bench) -> Rows:
    """Eleven copies in 8 GB of memory, beside lmplz. It needs about 60 GB of disk."""
    text, test = copies(bench, 11), bench.write("test.txt", read(bench.text("test"))[:2000])
    ours = bench.train("--memory", "8G", text=text)
    perplexity = tallygram("eval", bench.model, test, "--json").json()["perplexity"]
    label = f"{11 * bench.tokens() / 1e6:,.0f} M tokens, {bench.ngrams() / 1e6:,.0f} M n-grams"
    yield beside(
        "the model's file; the text", *(p.stat().st_size / 1e6 for p in (bench.model, text)), "MB"
    )
    bench.model.unlink()
    command = KENLM / "lmplz", "-o", 5, "-S", "8G", "-T", bench.scratch, "--text", text
    peer = script(estimate_for, shlex.join(map(str, command)), test, bench.arpa)
    yield faster(f"{label}; lmplz alone", ours.seconds, peer.seconds, times=2)
    yield beside("peak resident size; the same", ours.megabytes, peer.megabytes, "MB")
    model, lines = load_kenlm(bench.arpa), read(test)
    log_prob = sum(map(model.score, lines)) / sum(len(line.split()) + 1 for line in lines)
    yield agrees("perplexity; the same", perplexity, 10**-log_prob, percent=0.01)
