"""Rows that cannot be read: an error, or with `--skip-bad` a count that is reported at the end."""

from collections import Counter
from typing import NamedTuple

from tallygram.records.decoding import OR_SKIP, UNDECODED, TextFile
from tallygram.runtime.errors import DataError

_SHOWN = 3  # Places that are kept for each cause.


class RowError(Exception):
    """A fault in one row. The reader adds the place."""

    def __init__(self, message: str, cause: str = "a fault") -> None:
        """`cause` completes the words "3 with ...", under which skipped rows are counted."""
        super().__init__(message)
        self.cause = cause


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

    def __init__(self, *, skip: bool = True) -> None:
        self.skip = skip
        self.is_reported = False
        self.clear()

    def clear(self) -> None:
        """Start again, for another pass over the same file."""
        self.counts: Counter[str] = Counter()
        self.places: dict[str, list[Place]] = {}
        self.first_error = ""
        self.has_good_rows = False

    def meet(self, error: RowError, place: Place) -> None:
        """Count a bad row or, unless such rows are to be skipped, raise the error."""
        if not self.skip:
            raise DataError(f"{place}: {error}{OR_SKIP}", code="bad_row") from None
        self.first_error = self.first_error or str(error)
        self._count(error.cause, 1, [place])

    def add(self, later: "BadRows") -> None:
        """Add the tally of a later file, or of a later part of this one."""
        self.first_error = self.first_error or later.first_error
        self.has_good_rows |= later.has_good_rows
        for cause, count in later.counts.items():
            self._count(cause, count, later.places[cause])

    def _count(self, cause: str, count: int, places: list[Place]) -> None:
        self.counts[cause] += count
        self.places[cause] = [*self.places.get(cause, ()), *places][:_SHOWN]

    def summary(self) -> str:
        """Give the count by cause, with the first places. It is an error if no row was good."""
        if not self.has_good_rows:
            first = next(iter(self.places.values()))[0]
            raise DataError(f"no row could be read. The first is {first}: {self.first_error}")
        causes = ", ".join(
            f"{count:,} with {cause} ({'; '.join(map(str, self.places[cause]))}"
            + ("; ...)" if count > _SHOWN else ")")
            for cause, count in self.counts.most_common()
        )
        total = self.counts.total()
        return f"skipped {total:,} bad row{'s' * (total > 1)}: {causes}"
