"""What to draw, and the limits on what may be asked."""

from dataclasses import dataclass

from tallygram.runtime.errors import LimitError, UsageError
from tallygram.runtime.limits import real_number, whole_number

MAX_SAMPLES = 100_000_000
MAX_TOKENS = 10_000_000  # In one sample.
MAX_TEMPERATURE = 1e6
MAX_TABLES = 2 << 30  # Bytes.
MAX_VISITS = 10_000_000_000  # To n-grams, while tables are filled.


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
    unique: bool = False
    novel: bool = False

    def __post_init__(self) -> None:
        whole_number("-n", self.n, 0, MAX_SAMPLES)
        whole_number("--truncate-at", self.truncate_at, 1, MAX_TOKENS)
        whole_number("--min-length", self.min_length, 0)
        real_number("--temperature", self.temperature, 0, MAX_TEMPERATURE)
        if self.max_length is not None:
            whole_number("--max-length", self.max_length, 0)
        if self.top_k is not None:
            whole_number("--top-k", self.top_k, 1)
        if self.top_p is not None and real_number("--top-p", self.top_p, 0, 1) == 0:
            raise UsageError("--top-p must be above 0; for the likeliest token, use --top-k 1")
        _check_text("--prefix", self.prefix)
        _check_text("--suffix", self.suffix)
        _check_text("--contains", self.contains)
        if self.pattern is not None:
            _check_text("--pattern", self.pattern)


def _check_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise UsageError(f"{name} must be one string, not {type(value).__name__}")
    if "\n" in value or "\r" in value:
        raise UsageError(f"{name} holds a line break, but a sample is one line; remove it")
    try:
        value.encode()
    except UnicodeError:
        raise UsageError(f"{name} is not valid Unicode; check the terminal's encoding") from None


def check_tables(size: float, visits: float, remedy: str) -> None:
    """Refuse tables of `size` bytes, filled by `visits` to n-grams, if either is past its limit."""
    if size > MAX_TABLES:
        raise LimitError(
            f"this request needs more than the limit of {MAX_TABLES >> 30} GB of tables; {remedy}"
        )
    if visits > MAX_VISITS:
        raise LimitError(
            f"this request needs more than the limit of {MAX_VISITS:,} visits to n-grams; {remedy}"
        )
