"""Rows that cannot be read: an error, or with `--skip-bad` a count that is reported at the end."""

import unicodedata
from collections import Counter
from itertools import takewhile
from typing import Any, NamedTuple

from tallygram.records.decoding import OR_SKIP, UNDECODED, TextFile
from tallygram.runtime.errors import DataError
from tallygram.runtime.limits import MAX_MARKS

_SHOWN = 3  # Places that are kept for each cause.


def too_many_marks(text: str) -> str | None:
    """Describe the first run of over MAX_MARKS combining marks, if there is one.

    So long a run includes a position that is a multiple of MAX_MARKS, so only those are looked at.
    """
    if len(text) <= MAX_MARKS or text.isascii():
        return None
    for at in range(MAX_MARKS, len(text), MAX_MARKS):
        if _is_mark(text[at]):
            before = len(list(takewhile(_is_mark, reversed(text[at - MAX_MARKS : at]))))
            after = len(list(takewhile(_is_mark, text[at : at + MAX_MARKS + 1])))
            if before + after > MAX_MARKS:
                near = text[max(at - before - 20, 0) : at - before + 2].rpartition("\n")[2]
                return (
                    f"the text {near!a}... has over {MAX_MARKS:,} combining marks in a row, "
                    "which no writing needs; remove them"
                )
    return None


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"


class RowError(Exception):
    """A fault in one row. The reader adds the place."""

    def __init__(self, message: str, cause: str, *, is_likely_in_every_row: bool = False) -> None:
        """`cause` completes the words "3 with ...", under which skipped rows are counted."""
        super().__init__(message)
        self.cause = cause
        self.advice = "" if is_likely_in_every_row else OR_SKIP


class Place(NamedTuple):
    """Where a row is. A line's number in the whole file is worked out only if it is shown."""

    file: TextFile
    number: int
    unit: str = "line"

    def __str__(self) -> str:
        if self.unit == "line":
            return self.file.place(self.number)
        return f"{self.file.name}, {self.unit} {self.number}"


def check_decoded(row: str, file: TextFile) -> None:
    """Refuse a row in which some bytes did not decode."""
    if UNDECODED in row:
        raise RowError(file.why_undecodable, f"bytes that are not {file.encoding}")


def cut_short(place: Place) -> DataError:
    """Return the error for a file that ends in the middle of a row, which is never skipped."""
    return DataError(f"{place}: the file is cut short in this row; get a whole copy, or remove it")


class BadRows:
    """The rows that were left out of one or more files. It pickles."""

    def __init__(self) -> None:
        self.skip = False
        self.skips_marks = False
        self.decimal_mark: str | None = None
        """The decimal point or comma, if weights may be fractions. None if they are whole."""
        self.is_reported = False
        self.clear()

    def clear(self) -> None:
        """Start again, for another pass over the same file."""
        self.counts: Counter[str] = Counter()
        self.places: dict[str, list[Place]] = {}
        self.first_errors: dict[str, str] = {}
        self.has_good_rows = False

    def fault_in(self, text: str) -> str | None:
        """Say why a text must be skipped although it can be read. It may be of many rows."""
        return too_many_marks(text) if self.skips_marks else None

    def check(self, text: str) -> None:
        """Refuse a row in whose text `fault_in` finds a fault."""
        if fault := self.fault_in(text):
            raise RowError(fault, "too many combining marks")

    def meet(self, error: RowError, place: Place) -> None:
        """Count a bad row or, unless such rows are to be skipped, raise the error."""
        if not self.skip:
            raise DataError(f"{place}: {error}{error.advice}", code="bad_row") from None
        self._count(error.cause, 1, [place], str(error))

    def add(self, later: "BadRows") -> None:
        """Add the tally of a later file, or of a later part of this one."""
        self.has_good_rows |= later.has_good_rows
        for cause, count in later.counts.items():
            self._count(cause, count, later.places[cause], later.first_errors[cause])

    def as_json(self) -> dict[str, Any]:
        """Return the tally of one whole file, in a form that `restore` takes."""
        causes = [
            [cause, count, [place[1:] for place in self.places[cause]], self.first_errors[cause]]
            for cause, count in self.counts.items()
        ]
        return {"has_good_rows": self.has_good_rows, "causes": causes}

    def restore(self, stored: dict[str, Any], file: TextFile) -> None:
        """Take the tally that an earlier run made of `file`."""
        self.clear()
        self.has_good_rows = stored["has_good_rows"]
        for cause, count, places, error in stored["causes"]:
            self._count(cause, count, [Place(file, *place) for place in places], error)

    def _count(self, cause: str, count: int, places: list[Place], error: str) -> None:
        self.first_errors.setdefault(cause, error)
        self.counts[cause] += count
        self.places[cause] = [*self.places.get(cause, ()), *places][:_SHOWN]

    def summary(self) -> str:
        """Give the count by cause, with the first places. It is an error if no row was good."""
        if not self.has_good_rows:
            ((cause, _),) = self.counts.most_common(1)
            raise DataError(
                "no row could be read. The commonest fault is at "
                f"{self.places[cause][0]}: {self.first_errors[cause]}"
            )
        causes = ", ".join(
            f"{count:,} with {cause} ({'; '.join(map(str, self.places[cause]))}"
            + ("; ...)" if count > _SHOWN else ")")
            for cause, count in self.counts.most_common()
        )
        total = self.counts.total()
        return f"skipped {total:,} bad row{'s' * (total > 1)}: {causes}"
