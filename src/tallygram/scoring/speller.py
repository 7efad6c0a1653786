"""The probability of an unknown token's spelling.

A model gives one probability to its whole unknown class, so `zxq` and `daily` score the same if
it knows neither, and a model that knows few words likes any text. Multiplying by the probability
of the spelling shares that out among the endlessly many unknown tokens:

    P(zxq | context) = P(unknown | context) * P(z, x, q, end)

Words and subwords are spelled by a character model of the vocabulary, the speller. A character
that is itself unknown is one of all those in Unicode, each as likely as the others.
"""

import math
import string
import threading
import weakref

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.counts.counting import Encoded, count
from tallygram.estimate.interpolation import estimate
from tallygram.estimate.kneser_ney import KneserNey
from tallygram.runtime import progress
from tallygram.runtime.arrays import F64, I32, I64, U8, Out
from tallygram.runtime.kernels import kernel
from tallygram.runtime.resources import Resources
from tallygram.text.lexicon import Lexicon
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, START, UNKNOWN, Spans
from tallygram.text.vocabulary import SPECIALS, Vocabulary, spans_of

_ANY_CHARACTER = -math.log(0x110000 - 0x800)  # Every code point but the surrogates.
_ORDER = 4
_MOST_WORDS = 1 << 14  # A larger vocabulary is sampled evenly, so that a speller is made at once.
_LONGEST_WORD = 1 << 8  # Bytes. Longer tokens are data, and would teach the speller nothing.
_MEMORY = "1G"

_spellers: weakref.WeakKeyDictionary[Vocabulary, LanguageModel] = weakref.WeakKeyDictionary()
_training = threading.Lock()


def spelling_log_probs(
    model: LanguageModel, lines: str, spans: Spans, unknown: I64, keep: int
) -> F64:
    """Return the log probability of the spelling of each token at the positions `unknown`.

    `spans` are the tokens of `lines`, as the model splits them with `keep`.
    """
    if model.preparation.unit == "char":
        return np.full(len(unknown), _ANY_CHARACTER)
    with _training, progress.reported_to(None):  # A speller is trained on its first use.
        if (speller := _spellers.get(model.vocabulary)) is None:
            speller = _spellers[model.vocabulary] = _train(model.vocabulary)
    log_probs = _spell(speller, spans, unknown)
    if model.preparation.unit == "subword":
        # A tokenizer's own unknown token stands for a stretch of text, which is what we spell.
        tokens = Spans(spans.data, spans.starts[unknown], spans.lengths[unknown], spans.lines[:1])
        is_stand_in = Lexicon().add(tokens) == UNKNOWN  # Only `<unk>` gets that id.
        if is_stand_in.any():
            hidden = model.preparation.hidden_by_tokenizer(lines, keep)
            log_probs[is_stand_in] = _spell(speller, spans_of(hidden), np.arange(len(hidden)))
    return log_probs


def _spell(speller: LanguageModel, tokens: Spans, chosen: I64) -> F64:
    characters = _characters(tokens, chosen)
    ids = speller.vocabulary.find(characters)
    log_probs = speller.score_ids(ids).log_probs
    log_probs[ids == UNKNOWN] += _ANY_CHARACTER
    return np.add.reduceat(log_probs, characters.lines[:-1])


def _train(vocabulary: Vocabulary) -> LanguageModel:
    if not vocabulary.has_text:  # With no words to learn from, favour only ASCII over the rest.
        vocabulary = Vocabulary.of([string.printable])
    tokens, step = vocabulary.spans(), len(vocabulary) // _MOST_WORDS + 1
    chosen = np.arange(SPECIALS, len(vocabulary), step)
    characters = _characters(tokens, chosen[tokens.lengths[chosen] <= _LONGEST_WORD])
    lexicon, resources = Lexicon(), Resources(1, _MEMORY)
    ids = lexicon.add(characters)
    words = Encoded(lexicon, ids, None, np.empty(0, np.int64))
    return estimate(count(Preparation(), [words], _ORDER, resources), KneserNey(), resources)


def _characters(tokens: Spans, chosen: I64) -> Spans:
    """Return each chosen token as a line of characters. Unlike a line of text, none is stripped."""
    places = tokens.starts[chosen], tokens.lengths[chosen]
    room = int(places[1].sum()) + 2 * len(chosen)
    starts, lengths = np.zeros((2, room), np.int32)
    lines = np.zeros(len(chosen) + 1, np.int32)
    _split_tokens(tokens.data, *places, starts, lengths, lines)
    return Spans(tokens.data, starts[: lines[-1]], lengths[: lines[-1]], lines)


@kernel
def _split_tokens(
    data: U8, token_starts: I32, token_lengths: I32, starts: Out[I32], lengths: Out[I32],
    lines: Out[I32],
) -> None:  # fmt: skip
    size = 0
    for token in range(len(token_starts)):
        lengths[size] = ~START
        first = token_starts[token]
        for at in range(first, first + token_lengths[token]):
            if at == first or data[at] & 0xC0 != 0x80:  # In UTF-8, this byte begins a character.
                size += 1
                starts[size] = at
            lengths[size] += 1
        lengths[size + 1] = ~END
        size += 2
        lines[token + 1] = size
