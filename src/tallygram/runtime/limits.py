"""Stated limits, and the checks on numeric options."""

import math
import reprlib
from numbers import Integral, Real

from tallygram.runtime.errors import OPTION, LimitError, UsageError

MAX_ORDER = 64
MAX_LINE = 1 << 27  # Characters. The text8 corpus, one line of 100 million, fits.
MAX_MARKS = 1000  # Combining marks in a row. Normalising sorts them, in quadratic time.
MAX_NGRAMS = (1 << 31) - 2  # In one order: offsets are 32-bit.
MAX_VOCABULARY = (1 << 31) - 1  # Bytes of distinct tokens. Their ids then fit in 32 bits too.
MAX_COUNT = 1 << 53  # All weighted predictions together; float64 holds any such count exactly.
MAX_MATRIX = 1 << 14  # Rows of a dense table: 2 GB of float64.
MAX_THREADS = 1024

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 80
_BRIEF.maxlevel = 1


def shown(value: object) -> str:
    """Quote a caller's value in a message, with its middle left out if it is long."""
    return _BRIEF.repr(value)


def whole_number(name: str, value: object, least: int, most: float = math.inf) -> int:
    """Return `value` as an int, or refuse it by its option's name."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    span = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
    message = f"{name} must be a whole number {span}, not {shown(value)}"
    raise UsageError(message, code="whole_number", least=least, most=most)


def real_number(name: str, value: object, least: float, most: float = math.inf) -> float:
    """Return `value` as a finite float, or refuse it by its option's name."""
    if isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most:
        return float(value)
    span = f"of {least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
    message = f"{name} must be a number {span}, not {shown(value)}"
    raise UsageError(message, code="real_number", least=least, most=most)


def check_ngrams(size: int, order: int) -> None:
    """Refuse an order that holds more n-grams than 32-bit offsets can reach."""
    if size > MAX_NGRAMS:
        raise LimitError(
            f"more than {MAX_NGRAMS:,} distinct {order}-grams; use a lower {OPTION.order} or less "
            "text"
        )


def check_vocabulary(nbytes: int) -> None:
    """Refuse a vocabulary whose text 32-bit offsets cannot reach."""
    if nbytes > MAX_VOCABULARY:
        raise LimitError(
            f"the distinct tokens take more than {MAX_VOCABULARY:,} bytes; split the text into "
            f"smaller tokens, as {OPTION.tokenizer} does"
        )


def check_count(total: float) -> None:
    """Refuse counts whose sum could lose precision or wrap."""
    if total > MAX_COUNT:
        raise LimitError(f"the counts add up to more than {MAX_COUNT:,}; scale the weights down")
