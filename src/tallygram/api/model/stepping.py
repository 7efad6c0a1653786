"""The methods of `Model` that score one token at a time."""

import os
from collections.abc import Hashable
from typing import TypeAlias

from tallygram.api.model.base import ModelBase
from tallygram.backoff.protocol import LanguageModel
from tallygram.runtime.errors import UsageError
from tallygram.runtime.limits import shown
from tallygram.text.spans import END, START, UNKNOWN
from tallygram.text.vocabulary import Label, Special

State: TypeAlias = tuple[int, Hashable]
"""The mark of the model that made it, and the engine's state. A class would slow every step."""

_REMEMBERED = 1 << 18  # Tokens. A decoder asks about endlessly many that are unknown.
_LONGEST_REMEMBERED = 100


def foreign_state(beginnings: str) -> UsageError:
    """Refuse a state that lacks the model's mark."""
    return UsageError(f"the state did not come from this model; begin with its {beginnings}")


class TokenIds(dict[object, int]):
    """The id of any token, remembered from its first use: `ids["the"]`.

    A token that the model does not know as it stands is tried again as its preparation would
    leave it, so a lower-cased model knows `The`.
    """

    __slots__ = "_fixed", "_keeps_ascii", "_model"

    def __init__(self, model: LanguageModel, fixed: dict[object, int]) -> None:
        super().__init__(fixed)
        self._model, self._fixed = model, fixed
        self._keeps_ascii = not model.preparation.lowers

    def __missing__(self, token: object) -> int:
        found = self._find(token)
        if len(self) >= _REMEMBERED:
            self.clear()
        if not isinstance(token, str | bytes) or len(token) <= _LONGEST_REMEMBERED:
            self[token] = found
        return found

    def _find(self, token: object) -> int:
        if token in self._fixed:
            return self._fixed[token]
        find = self._model.vocabulary.find_one
        if isinstance(token, bytes):
            return find(token)
        if not isinstance(token, str):
            raise UsageError(f"give a token as a string, not {shown(token)}")
        found = find(token.encode(errors="surrogatepass"))
        if found != UNKNOWN or (self._keeps_ascii and token.isascii()):
            return found
        preparation = self._model.preparation
        if preparation.unit == "subword":
            return found
        return find(preparation.normalise(token).encode(errors="surrogatepass"))


class Stepping(ModelBase):
    """Score a sequence as it grows, as a decoder does.

    state = model.start()
    for token in ["e", "m", "m", "a", tg.END]:
        log_prob, state = model.advance(state, token)
    """

    def __init__(self, model: LanguageModel) -> None:
        super().__init__(model)
        # Kernels trust the ids in a state, so a model must know its own states.
        self._mark = int.from_bytes(os.urandom(8))
        self._ids = TokenIds(model, {Special.END: END, Special.UNKNOWN: UNKNOWN})

    def start(self) -> State:
        """Return the state at the start of a sequence. States are immutable and hashable."""
        return self._mark, self._model.step(b"", START)[2]

    def empty_state(self) -> State:
        """Return the state with no context, from which to score a fragment."""
        return self._mark, b""

    def advance(self, state: State, token: Label) -> tuple[float, State]:
        """Return the log probability of one token, which may be `tg.END`, and the state after it.

        Histories that the model cannot tell apart give equal states, so a decoder can merge them.
        """
        try:
            mark, context = state
            number = self._ids[token]
        except (TypeError, ValueError):
            raise _misuse(token) from None
        if mark != self._mark:
            raise _misuse(token)
        if number == UNKNOWN:
            self._require_one(token)
        log_prob, _, context = self._model.step(context, number)
        return log_prob, (mark, context)

    def __contains__(self, token: object) -> bool:
        if token is Special.UNKNOWN:
            return self._model.is_open
        return (
            isinstance(token, Label) and token is not Special.START and self._ids[token] != UNKNOWN
        )

    def _require_one(self, token: Label) -> None:
        """Refuse what would be scored as one unknown token, but cannot be meant as one."""
        unit = self._model.preparation.unit
        if token == "</s>" and unit != "subword":
            raise UsageError("to end a sequence, advance by tg.END, not by '</s>'")
        if isinstance(token, str) and (len(token) > 1 if unit == "char" else " " in token):
            raise UsageError(
                f"{shown(token)} is not one token of a {unit} model; "
                "advance by each of model.tokenize(text) in turn"
            )


def _misuse(token: object) -> UsageError:
    if not isinstance(token, Label) or token is Special.START:
        return UsageError(f"give a token as a string or tg.END, not {shown(token)}")
    return foreign_state("start() or empty_state()")
