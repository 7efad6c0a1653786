"""Which tokens a picture of the table shows, and how it writes them."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from tallygram.api.labels import END, START
from tallygram.runtime.arrays import F64, I64
from tallygram.text.vocabulary import Label

TABLE_SIZE = 30
"""The number of rows and columns that are shown by default."""
BOUNDARY = "."


def token_label(token: Label) -> str:
    """Write the boundary as `.` and a space as `␣`. Quote a token that could pass for another."""
    if not isinstance(token, str):
        return BOUNDARY if token in (START, END) else str(token)
    text = token.replace(" ", "␣")
    if token == BOUNDARY or "␣" in token or not token.isprintable():
        return repr(token)
    # Alone, a combining mark has nothing to sit on.
    return f"◌{text}" if unicodedata.category(token[0]).startswith("M") else text


def most_frequent(vocabulary: Sequence[Label], frequencies: I64 | F64, top: int) -> list[Label]:
    """Return at most `top` labels: all of them if they fit, or else END and the commonest."""
    if len(vocabulary) <= top:
        return list(vocabulary)
    best = np.argsort(-frequencies[1:], kind="stable")[: top - 1] + 1
    return [END, *(vocabulary[index] for index in best)]
