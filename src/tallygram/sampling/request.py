"""What to draw, and the limits on what may be asked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tallygram.runtime.errors import OPTION, LimitError, UsageError
from tallygram.runtime.limits import real_number, whole_number

MAX_SAMPLES = 100_000_000
_MAX_TOKENS = 10_000_000  # In one sample.
_MAX_TEMPERATURE = 1e6
MAX_TABLES = 2 << 30  # Bytes.
_MAX_READS = 10_000_000_000  # Of n-grams, while the tables of a look-ahead are filled.


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `Model.sample`, checked."""

    n: int = 10
    truncate_at: int = 1000
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    prefix: str = ""
    suffix: str = ""
    contains: str = ""
    pattern: str | None = None
    min_length: int = 0
    max_length: int | None = None
    max_chars: int | None = None
    exclude: Sequence[str] = ()
    unique: bool = False
    novel: bool = False
    metre: str | None = None
    """A second pattern to match, which `generate` makes for verse."""

    def __post_init__(self) -> None:
        store = partial(object.__setattr__, self)  # As Python's integers, for NumPy's can overflow.
        store("n", whole_number(OPTION.n, self.n, 0, MAX_SAMPLES))
        store("truncate_at", whole_number(OPTION.truncate_at, self.truncate_at, 1, _MAX_TOKENS))
        store("min_length", whole_number(OPTION.min_length, self.min_length, 0))
        real_number(OPTION.temperature, self.temperature, 0, _MAX_TEMPERATURE)
        for keyword, least in ("max_length", 0), ("max_chars", 0), ("top_k", 1):
            if (value := getattr(self, keyword)) is not None:
                store(keyword, whole_number(OPTION[keyword], value, least))
        store("exclude", _excluded(self.exclude))
        if self.top_p is not None and real_number(OPTION.top_p, self.top_p, 0, 1) == 0:
            message = (
                f"{OPTION.top_p} must be above 0; for the likeliest token, use {OPTION.top_k(1)}"
            )
            raise UsageError(message, code="top_p_zero")
        for keyword in "prefix", "suffix", "contains":
            _check_text(OPTION[keyword], getattr(self, keyword))
        if self.pattern is not None:
            _check_text(OPTION.pattern, self.pattern)


def _excluded(given: object) -> tuple[str, ...]:
    """Return the texts to exclude, which may be given as one string or as several."""
    is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    texts: tuple[Any, ...] = () if given is None else (given,) if is_one else tuple(given)  # type: ignore[arg-type]
    for text in texts:
        _check_text(OPTION.exclude, text)
        if not text:
            raise UsageError(
                f"{OPTION.exclude} was given an empty text; leave it out", code="empty_text"
            )
    return texts


def _check_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise UsageError(f"{name} must be one string, not {type(value).__name__}", code="not_text")
    if "\n" in value or "\r" in value:
        message = f"{name} holds a line break, but a sample is one line; remove it"
        raise UsageError(message, code="line_break")
    try:
        value.encode()
    except UnicodeError:
        message = f"{name} is not valid Unicode; check the terminal's encoding"
        raise UsageError(message, code="not_text") from None


def check_tables(nbytes: float, reads: float, remedy: str) -> None:
    """Refuse tables that take too many bytes, or too many reads of n-grams to fill."""
    if nbytes > MAX_TABLES or reads > _MAX_READS:
        memory, time = f"{MAX_TABLES >> 30} GB of tables", f"{_MAX_READS:,} reads of n-grams"
        limit = memory if nbytes > MAX_TABLES else time
        message = f"this request needs more than the limit of {limit}; {remedy}"
        raise LimitError(message, code="tables_too_large")
