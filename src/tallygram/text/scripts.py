"""Facts about writing. Each range of characters is the inside of a regular expression's [...]."""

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
