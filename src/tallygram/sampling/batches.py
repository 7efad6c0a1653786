"""Turn batches of drawn ids into text, and tell which texts are training sequences.

A batch is one array. Each sample is its ids after the prefix, then a mark of how it stopped:

    [7, 4, ENDED, 9, 9, 9, TRUNCATED]    two samples, whose stops are at 2 and 6
"""

from itertools import pairwise

import numpy as np

from tallygram.backoff.protocol import LanguageModel
from tallygram.runtime.arrays import I32, I64, U8, Bool, Out, spans
from tallygram.runtime.kernels import kernel
from tallygram.text.hashing import are_among, hash_lines
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.text.vocabulary import SPECIALS

ENDED, TRUNCATED, STUCK = END, START, UNKNOWN
"""How a sample stops. It is stuck when nothing can be drawn next."""
_NEWLINE, _SPACE = b"\n "


def stops_of(batch: I32) -> I64:
    """Return where each sample of a batch stops."""
    return (batch < SPECIALS).nonzero()[0]


def stem_of(model: LanguageModel, prefix: str) -> str:
    """Return the prefix, less a last space if the model's subwords carry their own, as ' the'."""
    if model.preparation.tokenizer is None:
        return prefix
    return prefix.removesuffix(" ") if prefix.strip() else ""


def pieces_of(preparation: Preparation, tokens: list[str]) -> list[str]:
    """Return what each token adds to a text. Only a subword's includes its space."""
    if preparation.tokenizer is None:
        return tokens
    word = preparation.tokens("a")
    skipped = len(preparation.join(word))
    return [preparation.join([*word, token])[skipped:] for token in tokens]


def follow_a_space(model: LanguageModel, stem: str) -> Bool:
    """Tell, for each id, whether its text begins with a space when it comes after `stem`."""
    join, last = model.preparation.join, model.preparation.tokens(stem)[-1:]
    skipped = len(join(last))
    texts = (join([*last, str(label)])[skipped:] for label in model.vocabulary.labels[SPECIALS:])
    return np.array([False] * SPECIALS + [text.startswith(" ") for text in texts])


def texts_of(model: LanguageModel, prefix: str, batch: I32, stops: I64) -> list[str]:
    """Return the text of each sample, with the prefix as it was typed."""
    preparation, vocabulary = model.preparation, model.vocabulary
    if preparation.tokenizer is None and not preparation.punctuation:
        words = preparation.unit == "word"
        room = _write_lines(
            vocabulary.text, vocabulary.offsets, batch, words, np.empty(0, np.uint8)
        )
        data = np.empty(room, np.uint8)
        _write_lines(vocabulary.text, vocabulary.offsets, batch, words, data)
        texts = str(data.data, "utf-8", "replace").split("\n")[:-1]
        if len(texts) == len(stops):  # Otherwise an imported token holds a line feed.
            lead = prefix + " " if words and prefix[-1:].strip() else prefix
            return [lead + text if text else prefix for text in texts] if prefix else texts
    # How a subword or a mark is written depends on the tokens before it, the prefix's included.
    stem, labels, ids = stem_of(model, prefix), vocabulary.labels, batch.tolist()
    given = preparation.tokens(stem)
    typed_space = " " if preparation.punctuation and prefix[-1:].isspace() else prefix[len(stem) :]
    drawn = (
        preparation.join([*given, *(str(labels[i]) for i in ids[before + 1 : stop])], len(given))
        for before, stop in pairwise([-1, *stops.tolist()])
    )
    return [prefix + text.removeprefix(typed_space) for text in drawn]


def are_seen(model: LanguageModel, texts: list[str]) -> Bool:
    """Tell whether each text, prepared as a line of the corpus would be, is a training sequence."""
    known, seen = model.sequence_hashes, np.zeros(len(texts), np.bool_)
    if known is not None and len(known):
        for part in spans(len(texts)):
            lines = "\n".join(texts[part])
            if lines.count("\n") >= part.stop - part.start:
                lines = "\n".join(text.replace("\n", " ") for text in texts[part])
            tokens = model.preparation.split(lines + "\n")
            seen[part] = are_among(hash_lines(tokens), known)
    return seen


@kernel
def _write_lines(text: U8, offsets: I64, batch: I32, spaced: bool, data: Out[U8]) -> int:
    """Write a line for each sample, unless `data` is empty. Return the bytes that they take.

    The bytes of a token are text[offsets[token] : offsets[token + 1]].
    """
    used, writing, inside = 0, len(data) > 0, False
    for token in batch:
        if token < SPECIALS or (spaced and inside):
            if writing:
                data[used] = _NEWLINE if token < SPECIALS else _SPACE
            used += 1
        inside = token >= SPECIALS
        start = offsets[token]
        length = (offsets[token + 1] - start) * inside
        if writing:
            for i in range(length):
                data[used + i] = text[start + i]
        used += length
    return used
