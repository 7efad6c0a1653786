"""Each formula over plain dictionaries, sharing no code with the engine."""

import math
from collections import Counter, defaultdict

START, END, UNKNOWN = ("start",), ("end",), ("unknown",)


def count(sequences, order):
    """Count every n-gram of up to `order` tokens in lists of tokens."""
    counts = Counter()
    for sequence in sequences:
        framed = (START, *sequence, END)
        for stop in range(2, len(framed) + 1):
            for start in range(max(stop - order, 0), stop):
                counts[framed[start:stop]] += 1
    return counts


class Reference:
    """A model of lists of tokens. `smoothing` is named as on the command line."""

    def __init__(self, sequences, order, smoothing, alpha=1.0, is_open=False):
        self.order, self.smoothing, self.alpha = order, smoothing, alpha
        self.counts = count(sequences, order)
        self.tokens = {gram[0] for gram in self.counts if len(gram) == 1}
        if is_open or smoothing in ("kneser-ney", "witten-bell"):
            self.tokens.add(UNKNOWN)
        values = self._adjusted() if smoothing == "kneser-ney" else self.counts
        self.rows = defaultdict(dict)
        for gram, value in values.items():
            self.rows[gram[:-1]][gram[-1]] = value
        self.discounts = [self._discounts(values, n) for n in range(1, order + 1)]

    def _adjusted(self):
        before = Counter(gram[1:] for gram in self.counts)
        return {
            gram: raw if len(gram) == self.order or gram[0] == START else before[gram]
            for gram, raw in self.counts.items()
        }

    @staticmethod
    def _discounts(values, n):
        t = Counter(value for gram, value in values.items() if len(gram) == n)
        if t[1] and t[2] and t[3]:
            y = t[1] / (t[1] + 2 * t[2])
            found = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
            if min(found) > 0:
                return [0, *found]
        return [0, 0.5, 1, 1.5]

    def probability(self, token, before):
        """P(token | the sequence so far)."""
        history = (START, *(t if t in self.tokens else UNKNOWN for t in before))
        context = history[max(len(history) - self.order + 1, 0) :]
        token = token if token in self.tokens else UNKNOWN
        if token not in self.tokens:
            return 0.0
        if self.smoothing == "uniform":
            return 1 / len(self.tokens)
        if self.smoothing == "additive":
            row = self.rows.get(context, {})
            total = sum(row.values()) + self.alpha * len(self.tokens)
            return (row.get(token, 0) + self.alpha) / total if total else 0.0
        return self._interpolated(token, context)

    def _interpolated(self, token, context):
        shorter = self._interpolated(token, context[1:]) if context else 1 / len(self.tokens)
        row = self.rows.get(context)
        if not row:
            return shorter
        own, total = row.get(token, 0), sum(row.values())
        if self.smoothing == "witten-bell":
            return (own + len(row) * shorter) / (total + len(row))
        discounts = self.discounts[len(context)]
        gamma = sum(discounts[min(value, 3)] for value in row.values()) / total
        return (own - discounts[min(own, 3)]) / total + gamma * shorter

    def log_prob(self, sequence):
        """ln P(sequence), its end included."""
        tokens = [*sequence, END]
        probs = [self.probability(token, tokens[:i]) for i, token in enumerate(tokens)]
        return sum(math.log(p) if p else -math.inf for p in probs)
