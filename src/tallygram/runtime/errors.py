"""The errors that Tallygram raises on purpose. Each message names the cause and the remedy."""


class TallygramError(Exception):
    """The base of every error that Tallygram raises."""


class UsageError(TallygramError, ValueError):
    """An option is out of range, or does not go with another."""


class DataError(TallygramError, ValueError):
    """A text or a model cannot be read, or cannot answer the request."""


class LimitError(TallygramError):
    """An input or a request is past a stated limit."""


class StorageError(TallygramError):
    """A file cannot be written."""


class MissingExtraError(TallygramError, ImportError):
    """A feature needs an optional dependency."""

    @classmethod
    def of(cls, feature: str, extra: str) -> "MissingExtraError":
        """Say how to install the extra that `feature` needs."""
        return cls(
            f"{feature} needs the '{extra}' extra. "
            f'In a checkout of Tallygram, run: pip install ".[{extra}]"; '
            "or put the path or address that you installed from in place of the dot"
        )
