"""Read what the page asks. Each refusal names its field, so that the page can point to it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tallygram as tg
from tallygram.runtime.errors import OPTION, LimitError, TallygramError, UsageError
from tallygram.runtime.limits import whole_number

MOST_ORDER = 8
MOST_TEXT = 1000
"""The most characters in any one text box but that for pasting."""
MOST_PASTED = 100_000

Json = dict[str, Any]
Request = Mapping[str, Any]


class Settings(NamedTuple):
    """What the page's Model panel sets."""

    order: int
    smoothing: str
    alpha: float | None

    @staticmethod
    def of(request: Request) -> "Settings":
        """Read the settings. Only additive smoothing has an alpha."""
        order = whole_number(OPTION.order, request.get("order"), 1, MOST_ORDER)
        smoothing = text_in(request, "smoothing")
        alpha = number_in(request, "alpha") if smoothing == tg.Additive.name else None
        return Settings(order, smoothing, alpha)


def text_in(request: Request, key: str, most: int = MOST_TEXT) -> str:
    """Return a field that holds text, or is absent."""
    value = request.get(key, "")
    if not isinstance(value, str):
        raise UsageError(f"{key} must be text", code="not_text", name=key)
    if len(value) > most:
        message = f"{key} is over {most:,} characters long; shorten it"
        raise LimitError(message, code="too_long", name=key, most=most)
    return value


def number_in(request: Request, key: str) -> float:
    """Return a field that holds a number."""
    value = request.get(key)
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise UsageError(f"{key} must be a number", code="not_number", name=key)
    return value


def error_json(error: TallygramError) -> Json:
    """Return an error's message, with the code and fields from which the page words it."""
    fields = {name: value for name, value in error.fields.items() if name != "samples"}
    return {"error": str(error), "code": error.code, "fields": fields, "options": error.options}
