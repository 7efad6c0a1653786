"""Turn a typed text, or alternatives, into a search, and what it finds into whole texts."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tallygram.backoff.children import MISSING
from tallygram.backoff.model import LanguageModel, StorageModel
from tallygram.backoff.predict import context_ids
from tallygram.predicting.best_first import Blank, best_fillings, last_word, likeliest_words
from tallygram.predicting.lattice import best_paths
from tallygram.records.batches import Batch
from tallygram.runtime.arrays import F64, I32, largest
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.limits import shown, whole_number
from tallygram.text.preparation import Preparation
from tallygram.text.spans import END, KEEP_LEADING, KEEP_TRAILING, START

_MOST_COMPLETIONS = 1 << 20
_MOST_TOKENS = 1000
_SHORT_LIST = 1000  # Further texts to score, where the search can only estimate their scores.
_STOP = "[.!?…。！？؟।]"
_NO_IDS = np.empty(0, np.int32)


class Completion(NamedTuple):
    """One way to complete a text."""

    text: str
    """The whole text, with what was given kept as it was typed."""
    log_prob: float
    """The log probability of the tokens that were added, and of any that were to come after."""
    ended: bool
    """Whether the sequence ends here. If so, `log_prob` includes the end."""


def complete(
    model: LanguageModel, text: str, n: int, tokens: int | None, after: str
) -> list[Completion]:
    """Return the `n` likeliest completions. The arguments are those of `Model.complete`."""
    if not (isinstance(text, str) and isinstance(after, str)):
        raise UsageError(f"give the text, and any {OPTION.after}, as one string")
    n, preparation = whole_number("n", n, 0, _MOST_COMPLETIONS), model.preparation
    if tokens is not None:
        tokens = whole_number(OPTION.tokens, tokens, 1, _MOST_TOKENS)
    sequence = _last_sequence(preparation, text)
    if tokens is None and preparation.tokenizer is not None and not after:
        return _with_a_word(model, text, sequence, n)
    if tokens is None and preparation.unit != "char":
        tokens = 1

    begun, typed = _unfinished_word(preparation, sequence)
    history = context_ids(model, sequence) if typed is None else _ids(model, typed)
    following = preparation.tokens(after) if after else []
    ids_after = model.vocabulary.ids(following) if following else _NO_IDS
    if following and tokens is None:
        ids_after = np.append(ids_after, np.int32(END))
    blank = Blank(history, begun.encode(), tokens, ids_after)

    # How a token is joined on depends on the one before it, and on any quote that is open.
    before = typed
    if before is None:
        before = [] if preparation.unit == "char" else preparation.tokens(sequence)
    skipped = len(preparation.join([*before, begun] if begun else before, is_end=False))
    label = model.vocabulary.label
    ends_in_space = preparation.unit != "char" and text[-1:].isspace()
    completions = []
    for log_prob, ids in best_fillings(model, blank, n):
        words = [*before, *(str(label(token)) for token in ids if token != END)]
        added = preparation.join(words, is_end=END in ids)[skipped:]
        whole = text + (added.lstrip(" ") if ends_in_space else added)
        if following:
            whole += _space_before(preparation, words, following, after) + after
        completions.append(Completion(whole, log_prob, END in ids or END in ids_after[-1:]))
    return completions


def _with_a_word(model: LanguageModel, text: str, sequence: str, n: int) -> list[Completion]:
    """Finish or add one word, of as many subwords as it takes. Its likeliest split counts."""
    join, label = model.preparation.join, model.vocabulary.label
    before, unfinished, begun = last_word(model, sequence)
    skipped, found = len(join(before + unfinished)), dict[str, Completion]()
    words = likeliest_words(model, _ids(model, before), begun, n)
    while len(found) < n and (word := next(words, None)):
        log_prob, ids = word
        added = join([*before, *(str(label(token)) for token in ids if token != END)])[skipped:]
        whole = text + (added.lstrip(" ") if text[-1:].isspace() else added)
        if "\ufffd" not in added:  # It would stand for half a character.
            found.setdefault(whole, Completion(whole, log_prob, END in ids))
    return list(found.values())


def _last_sequence(preparation: Preparation, text: str) -> str:
    """Return the sequence being typed: in a model of sentences, `Sh` for `It is done. Sh`."""
    if preparation.split_into != "sentences":
        return text
    following = "A" if text[-1:].isspace() else ""  # It shows whether a new sentence begins here.
    lines = preparation.sequences(Batch.of([text + following])).text
    return lines.rstrip("\n").rpartition("\n")[2].removesuffix(following)


def _unfinished_word(preparation: Preparation, text: str) -> tuple[str, list[str] | None]:
    """In a word model, return the last word if it may go on, and the tokens before it.

    `I have no dou` gives `dou`, but `I have no ` gives an empty word. The test is whether one more
    letter would join the last token. In a subword model, a last space may go on, as to ` doubt`.
    """
    if preparation.tokenizer is not None and text.endswith(" "):
        tokens = preparation.tokens(text)
        if tokens and tokens[:-1] == preparation.tokens(text[:-1]):
            return tokens[-1], tokens[:-1]
    if preparation.unit != "word":
        return "", None
    if preparation.punctuation and text.endswith("."):  # It would join, as in "example.org".
        return "", preparation.tokens(text)
    *typed, last = preparation.tokens(text + "a")
    return last[:-1], typed


def _ids(model: LanguageModel, tokens: list[str]) -> I32:
    ids = model.vocabulary.ids(["", *tokens])
    ids[0] = START
    return ids


def _space_before(
    preparation: Preparation, words: list[str], following: list[str], after: str
) -> str:
    """Return the space that goes between a filling and the text after it, unless that has one."""
    if preparation.unit == "char" or after[0].isspace():
        return ""
    joined = preparation.join([*words, following[0]], len(words))
    return " " if joined.startswith(" ") else ""


def choose(
    model: StorageModel, positions: Iterable[Any], n: int, score: Callable[[Batch], F64]
) -> list[Completion]:
    """Search with `model`, and rank by `score`. If the two may disagree, rank a longer list."""
    n, arcs = whole_number("n", n, 0, _MOST_COMPLETIONS), _arcs(model, positions)
    inner = (text for _, target, _, text in arcs if target < arcs[-1][0] - 1)
    may_split = model.preparation.split_into == "sentences" and re.search(_STOP, "".join(inner))
    for wanted in [n + _SHORT_LIST] if may_split else [n, n + _SHORT_LIST]:
        paths = best_paths(model.storage, arcs, wanted)
        texts = [_written(model.preparation, "".join(pieces)) for _, pieces in paths]
        log_probs = score(Batch.of(texts))
        if np.allclose(log_probs, [log_prob for log_prob, _ in paths], rtol=0):
            break
    return [Completion(texts[i], float(log_probs[i]), True) for i in largest(log_probs, n)]


def _arcs(model: LanguageModel, positions: Iterable[Any]) -> list[tuple[int, int, int, str]]:
    """Return the lattice. Before position p lies vertex 2p, or 2p + 1 once the text has begun."""
    preparation, choices, vertices = model.preparation, [], {2}
    gap = "" if preparation.unit == "char" else " "
    for p, position in enumerate(positions if isinstance(positions, Iterable) else [None], 1):
        is_list = isinstance(position, Iterable) and not (gap and isinstance(position, str))
        texts = list(position) if is_list else []
        if not (texts and all(isinstance(x, str) and "\n" not in x for x in texts)):
            wanted = "a list of one or more strings with no line break"
            raise UsageError(f"give each position as {wanted}, not {shown(position)}")
        texts = [gap + " ".join(x.split()) if x.strip() else "" for x in texts] if gap else texts
        new = [(v, 2 * p + 2 + (v & 1 or x != ""), x) for v in vertices for x in texts]
        choices += new
        vertices = {target for _, target, _ in new}
    # A word's subwords depend on whether a word comes before it, so one is put there and dropped.
    before = "a" if preparation.tokenizer else ""
    lines = "".join([f"{before + x if v & 1 else x.lstrip()}\n" for v, _, x in choices])
    spans = preparation.split(lines, keep=KEEP_LEADING | KEEP_TRAILING)
    ids, extra = model.vocabulary.find(spans).tolist(), len(preparation.tokens(before))
    arcs, spare, ends = [(0, 2, START, "")], max(vertices), spans.lines.tolist()
    for line, (source, target, text) in enumerate(choices):
        *inner, last = ids[ends[line] : ends[line + 1]][1 + extra * (source & 1) : -1] or [MISSING]
        for token in inner:
            arcs.append((source, source := spare + len(arcs), token, ""))
        arcs.append((source, target, last, text))
    return arcs + [(vertex, spare + len(arcs), END, "") for vertex in vertices]


def _written(preparation: Preparation, text: str) -> str:
    """Take out the space before the first word, and any that the corpus lacks beside a mark."""
    if not preparation.punctuation:
        return text if preparation.unit == "char" else text[1:]
    typed = iter(text.replace(" ", ""))  # Joining may curl a quote, but each is kept as typed.
    joined = "".join(x if x == " " else next(typed) for x in preparation.join(text.split()))
    return joined if preparation.tokens(joined) == preparation.tokens(text) else text[1:]
