"""An ARPA model as a plain dictionary, sharing no code with the engine. Logs are in base 10."""

import gzip
import math

T = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-1\t<unk>
-99\t<s>\t-0.30103
-0.69897\t</s>
-0.39794\ta\t-0.30103
-0.522879\tb\t-0.30103

\\2-grams:
-0.154902\t<s> a
-0.187087\ta b
-0.221849\tb </s>

\\end\\
"""


def read_rows(path):
    """Return each n-gram's log probability and weight."""
    content = path.read_bytes()
    lines = (gzip.decompress(content) if path.suffix == ".gz" else content).decode().splitlines()
    rows, order = {}, 0
    for line in lines[lines.index("\\data\\") :]:
        if line.endswith("-grams:"):
            order += 1
        elif order and len(fields := line.replace("<UNK>", "<unk>").split()) > 1:
            weight = fields[order + 1 :] or [0]
            rows[tuple(fields[1 : order + 1])] = float(fields[0]), float(weight[0])
    return rows


def text_of(rows, order):
    """Lay out rows in the order given."""
    sections = [[gram for gram in rows if len(gram) == n] for n in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(grams)}" for n, grams in enumerate(sections, 1))]
    for n, grams in enumerate(sections, 1):
        lines.append(f"\\{n}-grams:")
        lines += [f"{rows[gram][0]} {' '.join(gram)} {rows[gram][1]}" for gram in grams]
    return "\n".join([*lines, "\\end\\\n"])


def log_prob(rows, order, words):
    """Score a sequence, its end included."""
    framed = ("<s>", *(word if (word,) in rows else "<unk>" for word in words), "</s>")
    stops = range(2, len(framed) + 1)
    return sum(_backed_off(rows, framed[max(stop - order, 0) : stop]) for stop in stops)


def _backed_off(rows, gram):
    if gram in rows:
        return rows[gram][0] if rows[gram][0] > -99 else -math.inf
    return rows.get(gram[:-1], (0, 0))[1] + _backed_off(rows, gram[1:]) if gram else -math.inf
