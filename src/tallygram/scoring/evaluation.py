"""Add up the scores of a text's records into one loss."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.records.sources import Source, describe, text_only
from tallygram.runtime.arrays import I32, I64, U8, Out
from tallygram.runtime.display import Tabular
from tallygram.runtime.errors import no_text
from tallygram.runtime.kernels import kernel
from tallygram.runtime.limits import check_count
from tallygram.scoring.scored import Scored, labels
from tallygram.scoring.scorer import Scorer
from tallygram.text.spans import END, START

_EXAMPLES = 5


@dataclass(frozen=True)
class Evaluation(Tabular):
    """A model's loss on a text, pooled over all predictions. Losses are in nats."""

    loss: float
    perplexity: float
    loss_known: float
    """The loss without the predictions of unknown tokens."""
    perplexity_known: float
    uniform_loss: float
    """ln V: the loss of a model that ignores its data."""
    bits_per_character: float
    """The cost of the text itself, which can be compared across vocabularies and units.

    Each unknown token pays for its spelling, and the end of a sequence counts as a character.
    """
    sequences: int
    predictions: int
    unknown: int
    """Tokens outside the vocabulary."""
    impossible: int
    """Predictions of probability zero. One makes the loss infinite."""
    impossible_examples: tuple[str, ...]

    @property
    def bits(self) -> float:
        """The loss in bits."""
        return self.loss / math.log(2)

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        rows = [("model", self.loss, self.perplexity)]
        if self.unknown:
            rows.append(("known tokens only", self.loss_known, self.perplexity_known))
        rows.append(("uniform baseline", self.uniform_loss, math.exp(self.uniform_loss)))
        caption = (
            f"{self.sequences:,} sequences, {self.predictions:,} predictions, "
            f"{self.unknown:,} unknown, {self.impossible:,} impossible, "
            f"{self.bits_per_character:.4f} bits per character"
        )
        figures = [(name, loss, loss / math.log(2), perplexity) for name, loss, perplexity in rows]
        return caption, [("", "loss (nats)", "bits", "perplexity"), *figures]


def evaluate(scorer: Scorer, sources: Sequence[Source]) -> Evaluation:
    """Pool the scores of every record that is not blank."""
    total, examples = Counter[str](), dict[str, None]()
    for more, new in scorer.map(_summarise, text_only(sources)):
        total.update(more)
        if len(examples) < _EXAMPLES:
            examples |= dict.fromkeys(new)
    if not total["predictions"]:
        raise no_text(describe(sources), "evaluate")
    loss = 0.0 - total["log_prob"] / total["predictions"]
    known = 0.0 - total["log_prob_known"] / (total["predictions"] - total["unknown"])
    with np.errstate(over="ignore"):
        perplexity, perplexity_known = np.exp([loss, known]).tolist()
    return Evaluation(
        loss,
        perplexity,
        known,
        perplexity_known,
        math.log(scorer.model.vocabulary_size),
        0.0 - total["log_prob_spelled"] / total["characters"] / math.log(2),
        impossible_examples=tuple(examples)[:_EXAMPLES],
        **{name: total[name] for name in ("sequences", "predictions", "unknown", "impossible")},
    )


def _summarise(scored: Scored) -> tuple[dict[str, Any], list[str]]:
    """Return a batch's totals, and some of its predictions that have probability zero."""
    counted = scored.counted
    weights = scored.weights[counted]
    check_count((weights * scored.records.predictions[counted].astype(np.float64)).sum())
    columns = scored.records._asdict() | {"log_prob_spelled": scored.log_probs_spelled()}
    columns |= {"sequences": scored.sequences, "characters": _characters(scored)}
    totals = {name: (column[counted] * weights).sum().item() for name, column in columns.items()}
    examples = [
        _describe_prediction(scored, position)
        for record in np.flatnonzero(counted & (scored.records.impossible > 0))[: 4 * _EXAMPLES]
        for position in range(*scored.bounds[record : record + 2])[:1000]
        if scored.tokens.log_probs[position] == -np.inf
    ]
    return totals, examples


def _characters(scored: Scored) -> I64:
    """Count each record's characters and ends, the same whatever the model's unit."""
    spans, preparation = scored.spans, scored.model.preparation
    if preparation.unit == "subword":  # Its spans are places in the tokenizer's own table.
        chars = dataclasses.replace(preparation, unit="char", tokenizer=None, leading_space=False)
        spans = chars.split(scored.lines.text)
    counts = np.zeros(len(spans.lines) - 1, np.int64)
    _count_characters(*spans, counts)
    return scored.by_record(counts)


@kernel
def _count_characters(data: U8, starts: I32, lengths: I32, lines: I32, counts: Out[I64]) -> None:
    """Count each line's characters from its first token to its last, and one for its end."""
    for line in range(len(counts)):
        first, last = lines[line] + 1, lines[line + 1] - 2
        if first <= last:
            text, characters = data[starts[first] : starts[last] + lengths[last]], 1
            for at in range(len(text)):
                characters += text[at] & 0xC0 != 0x80  # In UTF-8, this byte begins a character.
            counts[line] = characters


def _describe_prediction(scored: Scored, position: int) -> str:
    """Name a token and its context, as in "'d' after 'b'"."""
    first = position
    while position - first < scored.model.order - 1 and scored.ids[first] != START:
        first -= 1
    *context, last = map(str, labels(scored.spans, slice(first, position + 1)))
    token = "the end" if scored.ids[position] == END else repr(last)
    joined = ("" if scored.model.preparation.unit == "char" else " ").join(context)
    return f"{token} after {joined!r}" if context else token
