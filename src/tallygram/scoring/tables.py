"""A scored batch as columns: with a row for each record, or a row for each prediction."""

import math
import re
import weakref
from collections.abc import Sequence

import numpy as np

from tallygram.backoff.model import LanguageModel
from tallygram.records.reports import Columns
from tallygram.runtime.arrays import F64, I32, I64, Array, Bool, offsets_of
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.limits import shown
from tallygram.scoring.repetition import repetition
from tallygram.scoring.scored import EMPTY_SEQUENCE, Scored, fill_blanks, labels, score_batch
from tallygram.text.spans import END, KEEP_TRAILING, START, UNKNOWN, WORDS, Spans, split_context
from tallygram.text.vocabulary import Special, Vocabulary

_SPELLED = "log_prob_spelled", "loss_spelled"
FIGURES = "log_prob", "loss", "predictions", "unknown", *_SPELLED, "perplexity", "repeated"
COLUMNS = "text", *FIGURES
"""The keys of `score --json`."""

_FEW_TOKENS = 1 << 12  # For up to this many, decoding a whole vocabulary would be a waste.
_spellings: weakref.WeakKeyDictionary[Vocabulary, Array] = weakref.WeakKeyDictionary()


def record_columns(
    scored: Scored, names: Sequence[str] = COLUMNS, against: LanguageModel | None = None
) -> Columns:
    """Return the named columns. `score` shows them, and `filter` judges by the same ones.

    Those that take time are made only if they are named. `bytes` comes with `repeated`.

    With `against`, each probability is divided by that model's, so a loss is the difference of two
    (Moore and Lewis, 2010). Only spelled probabilities can be compared between vocabularies, so
    `loss` is then spelled too. Both losses are taken over the first model's predictions.
    """
    found: Columns = scored.records._asdict() | {"weight": scored.weights, "blank": scored.blank}
    if against is not None:
        found["log_prob"] = found["log_prob_spelled"] = _log_ratios(scored, against)
    elif any(name in names for name in _SPELLED):
        found["log_prob_spelled"] = _without_cache(scored).log_probs_spelled()
    found["loss"] = scored.mean_losses(found["log_prob"])
    if "loss_spelled" in names:
        found["loss_spelled"] = scored.mean_losses(found["log_prob_spelled"])
    if "perplexity" in names:
        with np.errstate(over="ignore"):
            found["perplexity"] = np.exp(found["loss"])
    if "repeated" in names:
        shares, found["bytes"] = repetition(scored.batch)
        found["repeated"] = np.where(scored.blank, 0.0, shares)
    if "text" in names:
        found["text"] = scored.batch.exact_texts()
    return {name: found[name] for name in names}


def _without_cache(scored: Scored) -> Scored:
    """Leave a blend's cache out of the figure that records are ranked by, as it rewards spam."""
    model = scored.model.without_cache()
    return scored if model is scored.model else score_batch(model, scored.batch, scored.framing)


def _log_ratios(scored: Scored, against: LanguageModel) -> F64:
    scored = _without_cache(scored)
    general = score_batch(against.without_cache(), scored.batch, scored.framing).log_probs_spelled()
    return scored.log_probs_spelled() - np.where(_is_foreign(scored), 0, general)


def _is_foreign(scored: Scored) -> Bool:
    """Tell the records that a model mostly does not know, or predicts worse than a uniform guess.

    Two models that both fail on base64 fail by very different amounts, and which fails less says
    nothing about the domain. So such a record has nothing subtracted from its loss.
    """
    sizes = scored.spans.lengths.clip(0).astype(np.int64)
    unknown_less_known = offsets_of(np.where(scored.ids == UNKNOWN, sizes, -sizes))
    is_mostly_unknown = np.diff(unknown_less_known[scored.bounds]) > 0
    losses = scored.mean_losses(scored.records.log_prob)
    return is_mostly_unknown | (losses > math.log(scored.model.vocabulary_size))


def token_columns(scored: Scored, entropy: bool, per: str = "token") -> Columns:
    """Return a row for each prediction, or each word. `record` counts from the batch's first."""
    if per not in ("token", "word"):
        raise UsageError(f"{OPTION.per} must be token or word, not {shown(per)}")
    typed, words = _typed_words(scored)
    ids, (log_probs, matched), bounds = scored.ids, scored.tokens, scored.bounds
    if scored.blank.any():
        scores = zip(scored.tokens, scored.empty_scores(), strict=True)
        filled = fill_blanks(bounds, (ids, EMPTY_SEQUENCE), (words, 0), *scores)
        bounds, ids, words, log_probs, matched = filled
    is_row, sizes = scored.framing.as_predicted(ids) != START, scored.records.predictions
    tokens, losses = ids[is_row], 0.0 - log_probs[is_row]
    columns = {
        "record": np.repeat(np.arange(len(sizes)), sizes),
        "position": np.arange(len(tokens)) - np.repeat(offsets_of(sizes)[:-1], sizes),
        "token": _spelled(scored, tokens),
        "probability": np.exp(-losses),
        "loss": losses,
        "bits": losses / math.log(2),
    }
    if entropy:
        from tallygram.predicting.entropy import entropies

        read, records = scored.framing.as_read(ids, bounds)
        nats = entropies(scored.model, read, records)
        columns["entropy"] = nats[scored.framing.as_predicted(read) != START] / math.log(2)
    columns |= {"context": matched[is_row].astype(np.int64), "unknown": tokens == UNKNOWN}
    columns["word"] = np.where(tokens == END, np.repeat(np.diff(typed.lines), sizes), words[is_row])
    return _by_word(columns, typed, scored.framing.end) if per == "word" else columns


def _by_word(tokens: Columns, typed: Spans, has_ends: bool) -> Columns:
    """Add up the rows of each word. The ends of a record's sequences share one more row."""
    sizes = np.diff(typed.lines).astype(np.int64)
    np.maximum.at(sizes, tokens["record"], tokens["word"] + 1)
    firsts, records = offsets_of(sizes), np.repeat(np.arange(len(sizes)), sizes)
    rows, words = firsts[tokens["record"]] + tokens["word"], np.arange(firsts[-1]) - firsts[records]
    texts = np.full(len(words), str(Special.END) * has_ends, object)
    texts[words < np.diff(typed.lines)[records]] = labels(typed, slice(None))
    columns: Columns = {x: 0.0 + np.bincount(rows, tokens[x], len(words)) for x in ("loss", "bits")}
    found, first = np.unique(rows, return_index=True)
    for name in tokens.keys() & {"entropy", "context"}:
        columns[name] = np.zeros(len(words), tokens[name].dtype)
        columns[name][found] = tokens[name][first]
    columns["unknown"] = np.bincount(rows, tokens["unknown"], len(words)) > 0
    columns |= {"record": records, "position": words, "word": words, "token": texts.tolist()}
    return tokens | columns | {"probability": np.exp(-columns["loss"])}


def _words(text: bytes) -> Spans:
    """Return the words between spaces. Padding keeps a first `<s>` from being dropped."""
    data, starts, lengths, _ = split_context(b"a\n%ba" % text, mode=WORDS)
    data, starts = data[2:], starts[2:-1] - 2
    lines = np.r_[0, starts.searchsorted(np.flatnonzero(data == ord("\n")).astype(np.int32))]
    return Spans(data, starts, lengths[2:-1], lines)


def _typed_words(scored: Scored) -> tuple[Spans, I64]:
    """Return each record's words, and for each id the number of its word within its record."""
    preparation, spans, sizes = scored.model.preparation, scored.spans, np.diff(scored.bounds)
    batch, per_line = preparation.unwrapped(scored.batch), np.diff(spans.lines)
    typed = _words(batch.text.encode())
    # A sentence can end inside a typed word, so the sequences' words are called parts.
    parts = typed if batch.text == scored.lines.text else _words(scored.lines.text.encode())
    if preparation.tokenizer is None and preparation.normalisation != "ccnet":
        prepared = _words(spans.data.tobytes())  # They are the same words, in other letters.
        ends: Array = prepared.starts + prepared.lengths
        places: Array = spans.starts
    else:
        ends, places = offsets_of(_prepared_sizes(scored)), offsets_of(spans.lengths.clip(0))
        shifts = ends[parts.lines[:-1]] - places[spans.lines[:-1]]
        ends, places = ends[1:], places[:-1] + np.repeat(shifts, per_line)
    last_parts = np.repeat((parts.lines[1:] - 1).clip(0), per_line)
    words = np.minimum(ends.searchsorted(places, "right"), last_parts)
    if parts is not typed:
        words = typed.lengths.cumsum().searchsorted(offsets_of(parts.lengths)[words], "right")
    firsts = typed.lines if batch.documents is None else typed.lines[batch.documents]
    return typed._replace(lines=firsts), (words - np.repeat(firsts[:-1], sizes)).clip(0)


def _prepared_sizes(scored: Scored) -> I64:
    """Return the bytes in the tokens of each word, with the spaces before it.

    A tokenizer gives no places. So each word is split alone, after an `a` unless it begins a line.
    """
    words = re.findall(r"\s*\S+", "\n" + scored.lines.text.rstrip())
    numbers = {word: number for number, word in enumerate(dict.fromkeys(["\na", *words]))}
    lines = "".join([f"a{word}".rpartition("\n")[2] + "\n" for word in numbers])
    alone = scored.model.preparation.split(lines, keep=scored.framing.kept_spaces | KEEP_TRAILING)
    sizes = np.diff(offsets_of(alone.lengths.clip(0))[alone.lines])
    sizes -= sizes[0] * np.array(["\n" not in word for word in numbers])
    return sizes[np.fromiter(map(numbers.get, words), np.int64)]


def _spelled(scored: Scored, tokens: I32) -> list[str]:
    """Return a batch's predicted tokens as its prepared text has them, known or not."""
    vocabulary = scored.model.vocabulary
    if vocabulary.has_text and (len(tokens) > _FEW_TOKENS or vocabulary in _spellings):
        if vocabulary not in _spellings:
            _spellings[vocabulary] = np.array(list(map(str, vocabulary.labels)), object)
        spelled, last_decoded = _spellings[vocabulary][tokens], UNKNOWN
    else:
        spelled, last_decoded = np.full(len(tokens), str(Special.END), object), len(vocabulary)
    rows, places = ((ids >= UNKNOWN) & (ids <= last_decoded) for ids in (tokens, scored.ids))
    spelled[rows] = labels(scored.spans, np.flatnonzero(places).astype(np.int32))
    return spelled.tolist()  # type: ignore[no-any-return]
