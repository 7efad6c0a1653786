"""Ranges of characters, each written as the inside of a regular expression's [...]."""

IDEOGRAPHS = (
    "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d"
    "\U00020000-\U0003ffff"
)
"""Chinese characters and kana."""
UNSPACED_SCRIPTS = IDEOGRAPHS + "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
"""Those, and Thai, Lao, Burmese and Khmer: the scripts that put no spaces between words."""
