"""Classes of characters: as ranges for regular expressions, and as tables for kernels to read."""

from collections.abc import Callable

import numpy as np

from tallygram.runtime.arrays import U8, Out
from tallygram.runtime.kernels import kernel
from tallygram.text.spans import character_at

IDEOGRAPHS = (
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d"
    "\U00020000-\U0003ffff"
)
"""Chinese characters and kana."""
UNSPACED = IDEOGRAPHS + "\u3001-\u303f\uff01-\uff65"
"""Those, with the full-width marks that are written among them."""
UNSPACED_SCRIPTS = IDEOGRAPHS + "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
"""The scripts that put no spaces between words: Chinese, kana, Thai, Lao, Burmese and Khmer."""
CURLY = {"„": '"', "“": '"', "”": '"', "‚": "'", "‘": "'", "’": "'"}
"""The low, left and right forms of each straight quote."""
ELISIONS = r"(?i:em|tis|twas|twere|til|cause|bout|\d0s)"
"""Words that begin with an apostrophe, as in "give 'em" and "the '90s"."""
CODE_POINTS = 0x110000


class CharacterTable:
    """Holds describe(character), from 1 to 255, by code point.

    Describing all of Unicode would take seconds, so a character is described when it is first met.
    """

    def __init__(self, describe: Callable[[str], int]) -> None:
        self._describe, self.entries = describe, np.zeros(CODE_POINTS, np.uint8)
        self.entries[:128] = [describe(chr(code)) for code in range(128)]

    def covering(self, data: U8) -> U8:
        """Return the table, once it has every character of some valid UTF-8."""
        unseen = np.empty(CODE_POINTS, np.uint8)
        if _mark_unseen(data, self.entries, unseen):
            for code in np.flatnonzero(unseen).tolist():
                self.entries[code] = self._describe(chr(code))
        return self.entries


@kernel
def _mark_unseen(data: U8, entries: U8, unseen: Out[U8]) -> bool:
    """Tell whether any character has no entry. If so, `unseen` is 1 for just those."""
    found = False
    for at in range(len(data)):
        if data[at] >= 0xC0:
            code = character_at(data, at)[0]
            if not entries[code]:
                if not found:
                    for other in range(len(unseen)):
                        unseen[other] = 0
                found, unseen[code] = True, 1
    return found
