"""A character bigram model in plain NumPy: one table that both predicts and generates.

    python examples/textbook.py examples/names.txt

The file has a word on each line. docs/tutorial.md explains each step.
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

BOUNDARY = 0  # As a row it is the start of a word, and as a column it is the end.
ALPHAS = [0.001, 0.01, 0.1, 0.3, 1, 3, 10]


def count(words, letters):
    """Return N, where N[i, j] counts how often j follows i. Letters are numbered from 1."""
    number = {letter: i for i, letter in enumerate(letters, start=1)}
    counts = np.zeros((len(letters) + 1, len(letters) + 1), dtype=int)
    for word in words:
        for pair in pairwise([BOUNDARY, *map(number.get, word), BOUNDARY]):
            if None not in pair:  # A letter that training never saw has no row and no column.
                counts[pair] += 1
    return counts


def normalise(counts, alpha=0):
    """Divide each row by its total. To smooth, first pretend to see each pair alpha more times."""
    smoothed = counts + alpha
    # Without keepdims this runs too, but divides the columns. Only the check would notice.
    return check(smoothed / smoothed.sum(axis=1, keepdims=True))


def check(table):
    """Return the table if its rows are probabilities: finite, not negative, and summing to 1."""
    if not (np.isfinite(table).all() and (table >= 0).all() and np.allclose(table.sum(axis=1), 1)):
        raise ValueError("each row must be finite, have nothing negative, and sum to 1")
    return table


def sample(table, letters, generator, limit=30):
    """Start at the boundary, and draw from the row of the last letter until the boundary comes."""
    word, row = "", BOUNDARY
    while (row := generator.choice(len(table), p=table[row])) != BOUNDARY:
        if len(word) == limit:
            return f"{word} [truncated]"  # Being cut off is not the same as ending.
        word += letters[row - 1]
    return word


def loss(table, counts):
    """Return the mean of -ln P(next | previous) over the pairs in `counts`. Lower is better."""
    seen = counts > 0
    with np.errstate(divide="ignore"):  # One pair of probability 0 makes the loss infinite.
        return np.average(-np.log(table[seen]), weights=counts[seen])


def choose_alpha(words, generator):
    """Split the words. The first part is counted, the second chooses, and the third reports."""
    shuffled = generator.permutation(words)
    parts = np.split(shuffled, [len(words) * 8 // 10, len(words) * 9 // 10])
    letters = sorted(set("".join(parts[0])))  # Even the alphabet comes from the training part.
    train, valid, test = (count(part, letters) for part in parts)
    if not (valid.any() and test.any()):
        print("\nThere are too few words to hold some out, so alpha cannot be chosen.")
        return
    print("\nalpha  training  validation")
    for alpha in ALPHAS:
        table = normalise(train, alpha)
        print(f"{alpha:<5}  {loss(table, train):.6f}  {loss(table, valid):.6f}")
    best = min(ALPHAS, key=lambda alpha: loss(normalise(train, alpha), valid))
    print(f"Validation chooses alpha {best}. Test loss: {loss(normalise(train, best), test):.6f}")


def main(path, seed=0):
    """Count all the words, sample from three tables and measure them, then choose alpha."""
    lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    words = [line.strip() for line in lines if line.strip()]
    if not words:
        sys.exit(f"{path} has no words.")
    letters = sorted(set("".join(words)))
    counts = count(words, letters)
    print(f"{len(words):,} words make {counts.sum():,} predictions, and V is {len(counts)}.\n")
    generator = np.random.default_rng(seed)  # Made once, or every sample would be the same.
    tables = {
        "uniform": np.full(counts.shape, 1 / len(counts)),  # The baseline ignores the counts.
        "alpha 0": normalise(counts),
        "alpha 1": normalise(counts, alpha=1),
    }
    for name, table in tables.items():
        samples = [sample(table, letters, generator) for _ in range(5)]
        print(f"{name}: training loss {loss(table, counts):.6f}, samples {samples}")
    choose_alpha(words, generator)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("names.txt"))
