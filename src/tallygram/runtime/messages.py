"""Word a message for the command line or for Python, and log notes and warnings.

The source writes each message once, with flags. A Python user reads it with keywords:

    train with --unit word or --lowercase    ->    train with `unit="word"` or `lowercase`
"""

import logging
import re

logger = logging.getLogger("tallygram")

# Quoted text is the user's, or a shell command, and is matched only so as to be passed over.
_QUOTED = r"""(?<!\w)(?P<quote>['"`])(?:\\.|(?!(?P=quote))[^\\])*(?P=quote)"""
_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?(?![\w,]\w)"
_CHOICE = r"(?:char|word|subword|additive|loss|sentences|lines|none|ccnet|nfc)\b"
_FORMAT = r"(?<=--format )(?:text|[ct]sv|tabs|jsonl?|counts|parquet)\b"
_FLAG = re.compile(
    rf"{_QUOTED}|(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w/]|\.\w)"
    rf"(?: (?:(?P<number>{_NUMBER})|(?P<choice>{_CHOICE}|{_FORMAT})))?"
)


def flag_of(keyword: str) -> str:
    """Return an option's flag: `--top-k` for `top_k`."""
    return "--" + keyword.replace("_", "-")


def with_keywords(message: str) -> str:
    """Replace each flag in a message, and any value after it, with the Python keyword."""

    def keyword(match: re.Match[str]) -> str:
        if match["quote"]:
            return match[0]
        name = match["name"].replace("-", "_")
        if match["number"]:
            return f"`{name}={match['number'].replace(',', '_')}`"
        return f'`{name}="{match["choice"]}"`' if match["choice"] else f"`{name}`"

    return _FLAG.sub(keyword, message)


def options_in(message: str) -> tuple[str, ...]:
    """Return the keywords of the flags that a message names."""
    names = (match["name"] for match in _FLAG.finditer(message))
    return tuple(dict.fromkeys(name.replace("-", "_") for name in names if name))


def warn(message: str) -> None:
    """Log a warning. The command line shows the record's `with_flags`."""
    logger.warning(with_keywords(message), extra={"with_flags": message})


def inform(message: str) -> None:
    """Log a note, in the same way."""
    logger.info(with_keywords(message), extra={"with_flags": message})
