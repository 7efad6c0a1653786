"""Read a fixed vocabulary: one token a line."""

from tallygram.records.sources import Source, describe, read
from tallygram.runtime.errors import OPTION, DataError
from tallygram.runtime.limits import shown
from tallygram.text.preparation import Preparation
from tallygram.text.vocabulary import Special, Vocabulary

_SPECIAL = {str(special) for special in Special}


def read_token_list(source: Source, preparation: Preparation) -> tuple[Vocabulary, bool]:
    """Return the vocabulary, and whether the list names the unknown class.

    Lines `<s>` and `</s>`, which other toolkits list, name the boundaries and add nothing.
    """
    name, tokens = describe([source]), []
    lines = (line for batch in read([source]) for line in batch.texts())
    for number, line in enumerate(lines, 1):
        # A line of one space lists the space itself.
        token = line if preparation.unit == "char" and len(line) == 1 else preparation.strip(line)
        if token not in _SPECIAL and preparation.unit != "subword":
            token = preparation.normalise(token)
            if _is_several(token, preparation):
                marks = f" {OPTION.punctuation}" * preparation.punctuation
                raise DataError(
                    f"{name}, line {number}: {shown(line)} is more than one token with "
                    f"{OPTION.unit(preparation.unit)}{marks}; list one a line, or change the unit"
                )
        tokens.append(token)
    ordinary = [token for token in tokens if token and token not in _SPECIAL]
    if not ordinary:
        raise DataError(f"{name} lists no tokens; put one on each line")
    return Vocabulary.of(ordinary), str(Special.UNKNOWN) in tokens


def _is_several(token: str, preparation: Preparation) -> bool:
    if preparation.unit == "char":
        return len(token) > 1
    is_plain = token.isascii() and token.isalnum()  # Most words are, and this test is far quicker.
    return not is_plain and len(preparation.tokens(token)) > 1
