"""The explorer's answers that draw samples."""

import tallygram as tg
from tallygram.api.labels import token_label
from tallygram.api.model.predicting import replay
from tallygram.runtime.errors import OPTION
from tallygram.runtime.limits import whole_number
from tallygram.web.models import Models
from tallygram.web.requests import Json, Request, Settings, error_json, number_in, text_in

MOST_SAMPLES = 100
MOST_TOKENS = 200
"""The most tokens in one sample."""
_MOST_SEED = 10**15  # A browser's numbers are exact up to here.
_MOST_SURPLUS = 64  # Samples drawn for each one wanted, before repeats are ruled out.
_CHOICES = 7  # How many of the likeliest tokens are shown at each step of a draw.
_TEXT_RULES = "prefix", "suffix", "contains", "pattern"
_NUMBER_RULES = "min_length", "max_length", "temperature", "top_p"
_SWITCHES = "unique", "novel"


class Drawing:
    """Draw samples, and mark those that are in any part of the corpus."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._tokenize = models.model(Settings(2, tg.Additive.name, 0)).tokenize
        texts = {*models.held_out["valid"], *models.held_out["test"]}
        self._held_out = {tuple(self._tokenize(text)) for text in texts}

    def sample(self, request: Request) -> Json:
        """Draw under the rules. If too few exist, give those that do, and the reason."""
        samples, error = self._enough(request)
        return {
            "samples": [self._marked(sample) for (sample,) in samples],
            "shortfall": error and error_json(error),
            "unknown": self._models.unknown(self._tokenize(text_in(request, "prefix"))),
        }

    def _enough(self, request: Request) -> tuple[list["tg.Samples"], "tg.TallygramError | None"]:
        """Return `n` samples, or fewer and the reason. Each is a slice, which can be replayed.

        The model's `novel` knows only the training part, so copies of the other parts are dropped
        here. If they crowd out all else, unique samples are drawn, of which few can be copies.
        """
        model = self._models.model(Settings.of(request))
        seed = whole_number(OPTION.seed, request.get("seed"), 0, _MOST_SEED)
        n = whole_number(OPTION.n, request.get("n", 1), 1, MOST_SAMPLES)
        rules: Json = {
            **{rule: text_in(request, rule) for rule in _TEXT_RULES if request.get(rule)},
            **{r: number_in(request, r) for r in _NUMBER_RULES if request.get(r) is not None},
            **{rule: request.get(rule) is True for rule in _SWITCHES},
            "truncate_at": MOST_TOKENS,
        }
        size, error = n, None
        while error is None:
            options: Json = rules | {"unique": rules["unique"] or size > _MOST_SURPLUS * n}
            try:
                drawn = model.sample(size, seed=seed, **options)
            except tg.NotEnoughSamplesError as short:
                drawn, error = short.samples, short
            kept = [
                drawn[i : i + 1]
                for i, sample in enumerate(drawn)
                if not (rules["novel"] and self._is_held_out(sample))
            ]
            if len(kept) >= n:
                return kept[:n], None
            size *= 4
        error.fields.update(found=len(kept), wanted=n, unique=rules["unique"])
        return kept, error

    def steps(self, request: Request) -> Json:
        """Replay one of `sample`'s samples, with the model's choices at each token."""
        samples, error = self._enough(request)
        if error and not samples:
            raise error
        place = whole_number("place", request.get("place", 0), 0) % len(samples)
        model, sample = self._models.model(Settings.of(request)), samples[place]
        given, draws = replay(model, sample, text_in(request, "prefix"))
        steps = []
        for drawn, prediction in draws:
            likeliest = [[token_label(token), p] for token, p in prediction.top(_CHOICES) if p > 0]
            probability = prediction.get(drawn, 0.0)
            steps.append(
                {"token": token_label(drawn), "probability": probability, "likeliest": likeliest}
            )
        return {
            **self._marked(sample[0]),
            "given": [token_label(token) for token in given],
            "unknown": self._models.unknown(given),
            "steps": steps,
            "order": model.order,
            "place": place,
            "of": len(samples),
        }

    def _marked(self, sample: "tg.Sample") -> Json:
        mark = "truncated" if sample.truncated else "seen" if sample.seen else "new"
        if mark == "new" and self._is_held_out(sample):
            mark = "held"
        return {"text": sample.text, "mark": mark}

    def _is_held_out(self, sample: "tg.Sample") -> bool:
        return tuple(self._tokenize(sample.text)) in self._held_out
