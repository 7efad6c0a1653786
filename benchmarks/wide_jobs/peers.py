"""markovify's way from a file to new sentences: `python peers.py FILE COUNT`."""

import sys
from pathlib import Path

import markovify


def markovify_lines(path: Path | str, count: int | str) -> list[str | None]:
    """Make one attempt at each sentence, as a small text may have too few new ones."""
    model = markovify.NewlineText(Path(path).read_text("utf-8"), well_formed=False)
    return [model.make_sentence() for _ in range(int(count))]


if __name__ == "__main__":
    print(*markovify_lines(*sys.argv[1:]), sep="\n")
