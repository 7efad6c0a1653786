"""Errors, warnings and notes. Each message names the cause and the remedy.

A message names an option through `OPTION`, and each front end words it in its own way:

    f"train with {OPTION.unit('word')} or {OPTION.lowercase}"
    in Python:            train with `unit="word"` or `lowercase`
    at the command line:  train with --unit word or --lowercase
"""

import json
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

logger = logging.getLogger("tallygram")
_AROUND_OPTION = "\ufdd0"  # Unicode sets this code point aside for a program's own use.
_MENTION = re.compile(rf"{_AROUND_OPTION}(\w+)(?:=(.*?))?{_AROUND_OPTION}")
# A URL's user and password, in which there may be a slash, or its query, which may hold a token.
_SECRET = re.compile(r"(\w\w://?)([^\s/]*|[^\s/:]*:(?!:|\d+/)\S*)@")
_QUERY = re.compile(r"(\w\w:/[^\s?]*)\?[^\s=]*=\S*?(?=[:;,')]*(\s|$))")


class Option(NamedTuple):
    """An option's keyword, and perhaps a value for it."""

    name: str
    value: str | float | None = None

    def as_keyword(self) -> str:
        """Word it for Python."""
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return f"`{self.name}`" if value is None else f"`{self.name}={value}`"

    def as_flag(self) -> str:
        """Word it for the command line."""
        flag = ("-" if len(self.name) == 1 else "--") + self.name.replace("_", "-")
        return flag if self.value is None else f"{flag} {self.value}"


class _Mention(str):
    """An `Option` inside a message, in a form that passes through f-strings and pickles."""

    def __call__(self, value: str | float) -> str:
        return f"{self[:-1]}={json.dumps(value)}{_AROUND_OPTION}"


class _Mentions:
    def __getattr__(self, name: str) -> _Mention:
        if name.startswith("_"):  # Tools ask any object for the likes of `__wrapped__`.
            raise AttributeError(name)
        return vars(self).setdefault(name, _Mention(_AROUND_OPTION + name + _AROUND_OPTION))  # type: ignore[no-any-return]

    __getitem__ = __getattr__


OPTION = _Mentions()


def mentions(options: Mapping[str, Any]) -> str:
    """Name some options with their values, as a user would give them."""
    named = ((OPTION[name], value) for name, value in options.items())
    return " ".join(option if value is True else option(value) for option, value in named)


def worded(message: str, word: Callable[[Option], str]) -> str:
    """Return a message with each option as `word` gives it, and no credentials in a URL."""
    text = without_secrets(message)
    return _MENTION.sub(lambda found: word(Option(found[1], json.loads(found[2] or "null"))), text)


def without_secrets(text: str) -> str:
    """Remove the credentials from each URL in a text."""
    return _QUERY.sub(r"\1", _SECRET.sub(r"\1", text))


def warn(message: str) -> None:
    """Log a warning, worded for Python. The record's `unworded` is for other front ends."""
    logger.warning(worded(message, Option.as_keyword), extra={"unworded": message})


def inform(message: str) -> None:
    """Log a note, in the same way."""
    logger.info(worded(message, Option.as_keyword), extra={"unworded": message})


class TallygramError(Exception):
    """The base of every error that Tallygram raises.

    `str(error)` names Python keywords, and `worded` can word its `unworded` in another way.
    A program that words errors itself, as the explorer does, reads `code` and `fields`:

        UsageError(f"{OPTION.order} must be from 1 to 64", code="whole_number", least=1, most=64)

    Where an error has no code of its own, it has that of its class.
    """

    code = "error"

    def __init__(self, message: str, /, *, code: str | None = None, **fields: Any) -> None:
        super().__init__(worded(message, Option.as_keyword))
        self.unworded, self.code, self.fields = message, code or self.code, fields

    @property
    def options(self) -> tuple[str, ...]:
        """The keywords that the message names, as its cause or as a remedy."""
        return tuple(dict.fromkeys(name for name, _ in _MENTION.findall(self.unworded)))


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
