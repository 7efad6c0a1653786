"""The errors that Tallygram raises on purpose. Each message names the cause and the remedy."""

from typing import Any

from tallygram.runtime.messages import options_in, with_keywords


class TallygramError(Exception):
    """The base of every error that Tallygram raises.

    `str(error)` names Python keywords, and `with_flags` is the same message for the command line.
    A program that words errors itself, as the explorer does, reads `code` and `fields`:

        UsageError("--order must be from 1 to 64", code="whole_number", least=1, most=64)

    Where an error has no code of its own, it has that of its class.
    """

    code = "error"

    def __init__(self, message: str, /, *, code: str | None = None, **fields: Any) -> None:
        super().__init__(message)
        self.with_flags, self.code, self.fields = message, code or self.code, fields

    def __str__(self) -> str:
        return with_keywords(self.with_flags)

    @property
    def options(self) -> tuple[str, ...]:
        """The keywords that the message names, as its cause or as a remedy."""
        return options_in(self.with_flags)


class UsageError(TallygramError, ValueError):
    """An option is out of range, or does not go with another."""

    code = "usage"


class DataError(TallygramError, ValueError):
    """A text or a model cannot be read, or cannot answer the request."""

    code = "data"


class LimitError(TallygramError):
    """An input or a request is past a stated limit."""

    code = "limit"


class StorageError(TallygramError):
    """A file cannot be written."""

    code = "storage"


class MissingExtraError(TallygramError, ImportError):
    """A feature needs an optional dependency."""

    code = "missing_extra"

    @classmethod
    def of(cls, feature: str, extra: str) -> "MissingExtraError":
        """Say how to install the extra that `feature` needs."""
        return cls(
            f"{feature} needs the '{extra}' extra. "
            f'In a checkout of Tallygram, run: pip install ".[{extra}]"; '
            "or put the path or address that you installed from in place of the dot",
            extra=extra,
        )


def no_text(name: str, purpose: str) -> DataError:
    """Return the error for an input with nothing in it to "count", say, or to "plot"."""
    message = f"{name} has no text to {purpose}: it is empty, or every line is blank"
    return DataError(message, code="no_text")
