"""Make new text straight from a corpus."""

import os
from typing import Any, Unpack

import numpy as np

from tallygram.api.inputs import Text, given_in, preparation_from, resources_from, sources_from
from tallygram.api.options import DrawingOptions, GeneratingOptions, RuleOptions, with_options
from tallygram.formats.kinds import is_container
from tallygram.generating.chats import chat_in
from tallygram.generating.composing import Composer, Recipe
from tallygram.generating.kinds import PROSE, Kind, entries_of, kind_of
from tallygram.generating.reading import Omissions, Passage, one_a_line, passages_of
from tallygram.records.sources import describe, paths_in
from tallygram.runtime.errors import OPTION, DataError, inform, mentions
from tallygram.runtime.limits import MAX_ORDER, shown, whole_number
from tallygram.sampling.request import Request
from tallygram.sampling.samples import NotEnoughSamplesError, Samples
from tallygram.text.preparation import Preparation


class Generated(Samples):
    """Samples, with the choices that made them."""

    options: dict[str, Any]
    """What was chosen, the seed included. Add these keywords to the same call to repeat it."""


@with_options
def generate(
    corpus: Text,
    n: int = 10,
    *,
    seed: int | np.random.Generator | None = None,
    order: int | None = None,
    max_overlap: int | None = None,
    unique: bool = True,
    novel: bool = True,
    **options: Unpack[GeneratingOptions],
) -> Generated:
    """Make `n` new names, messages or sentences that read like those of a corpus.

    The unit, splitting, order and lengths are chosen to suit the corpus, unless they are given.
    If too few are found, this raises NotEnoughSamplesError, whose `samples` holds them.

    Args:
        corpus: A path, a list of `Path` objects, or any iterable of strings.
        n: How many to make.
        seed: An integer or a NumPy generator. One seed repeats a draw within a release.
        order: Tokens in an n-gram. By default, it is lowered until there are enough samples.
        max_overlap: The most words in a row to copy; characters, for a list or for Chinese.
        unique: Give no sample twice.
        novel: Give no entry of the corpus, no piece of one, and no long run of its text.
    """
    rules = given_in(options, RuleOptions) | given_in(options, DrawingOptions)
    checked = Request(n=n, **rules)  # Before the work starts.
    n, rules = checked.n, {name: getattr(checked, name) for name in rules}
    if order is not None:
        order = whole_number(OPTION.order, order, 1, MAX_ORDER)
    if max_overlap is not None:
        max_overlap = whole_number(OPTION.max_overlap, max_overlap, 1)
    seed, sources = _whole_seed(seed), sources_from(corpus, options)
    for path in filter(is_container, filter(os.path.isfile, paths_in(sources))):
        raise DataError(f"{path} is not text; give the corpus, or use `sample` for a model")

    # The splitting is not yet chosen. The normalisation is needed now, to tell bad rows.
    as_lines = Preparation(normalisation=options.get("normalise") or "nfc")
    omissions = Omissions()
    passages = passages_of(as_lines.records(sources), omissions)
    if all(passage.weight == 1 for passage in passages):
        passages = [_tidied(passage, options.get("split"), omissions) for passage in passages]
    kind = kind_of(passages, options.get("split"))
    preparation = preparation_from(_preparing(kind, dict(options)), Preparation())
    passages = [entries_of(passage, kind, preparation, omissions) for passage in passages]
    if not (entries := [text for passage in passages for text in passage.texts]):
        no_sentence = f"no sentence that ends; try {OPTION.split('lines')}"
        what = no_sentence if kind.name == PROSE else "no text"
        raise DataError(f"{describe(sources)} has {what}", code="no_text")

    if preparation.punctuation:  # So that a prefix's tokens are joined as the entries write them.
        lines = "\n".join([*entries, ""])
        style = preparation.style_in(lines, preparation.split(lines))
        preparation = preparation.with_styles([style])
    recipe = Recipe(kind, entries, preparation)
    rules, max_overlap = recipe.rules(rules), max_overlap or recipe.max_overlap
    request = Request(n=n, unique=unique, novel=novel, **rules)
    composer = Composer(passages, kind, preparation, request, max_overlap, resources_from(options))
    found: dict[int, list[str]] = {}
    for tried in [order] if order else recipe.orders(request):
        found[tried] = composer.at_order(tried, seed)
        if len(found[tried]) == n:
            break
    best = max(found, key=lambda tried: len(found[tried]))

    texts, known = found[best], set(() if novel else entries)
    seen = np.array([text in known for text in texts], np.bool_)
    samples = Generated(texts, np.zeros(len(texts), np.bool_), seen)
    chosen = {
        "unit": None if preparation.tokenizer else preparation.unit,
        "split": preparation.split_into,
        "punctuation": preparation.punctuation or None,
        "order": best,
        "min_length": rules.get("min_length"),
        "max_length": rules.get("max_length"),
        "max_overlap": max_overlap,
        "seed": seed,
    }
    samples.options = {name: value for name, value in chosen.items() if value is not None}
    read = "one entry" if len(entries) == 1 else f"{len(entries):,} {kind.name}"
    inform(f"read {read}{omissions}, and chose {mentions(samples.options)}")
    if len(texts) < n:
        remedy = f"lower {OPTION.order}" if order and order > 2 else "give more text"
        if len(entries) == 1:
            remedy = "if it is a list, put each entry on a line of its own"
        ending = preparation.tokens(request.suffix, is_end=True)[-1:]
        if ending and not any(entry.endswith(ending[0]) for entry in entries):
            remedy = f"add entries that end with {shown(ending[0])}, as none does"
        raise NotEnoughSamplesError(
            f"found {f'only {len(texts):,}' if texts else 'none'} of the {n:,} new samples "
            f"asked for: {describe(sources)} has too little to recombine under these options; "
            f"{remedy}, or loosen the rules and lengths",
            code="too_few_generated",
            samples=samples,
            found=len(texts),
            wanted=n,
        )
    return samples


def _tidied(passage: Passage, split: str | None, omissions: Omissions) -> Passage:
    """Return the messages of a chat, the entries of a list, or else the same text."""
    lines = list(filter(None, map(str.strip, "\n".join(passage.texts).split("\n"))))
    if chat := chat_in(lines, omissions):
        return chat
    if split in (None, "lines"):
        return Passage(one_a_line(passage.texts, lines, omissions))
    return passage


def _whole_seed(seed: int | np.random.Generator | None) -> int:
    """Return a seed that can be shown, and typed in to repeat the draw."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(10**9))
    return whole_number(OPTION.seed, seed, 0)


def _preparing(kind: Kind, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options, with those for preparing text filled in to suit the kind."""
    options = {name: value for name, value in options.items() if value is not None}
    options.setdefault("split", "sentences" if kind.name == PROSE else "lines")
    if "tokenizer" not in options:
        by_rule = "word" if options.get("punctuation") else "char" if "pattern" in options else None
        options.setdefault("unit", by_rule or kind.unit)
    if options.get("unit") == "word":
        # Words read best with their marks attached, but then --contains cat would miss "cat,".
        is_searched = bool(options.get("suffix") or options.get("contains"))
        options.setdefault("punctuation", is_searched or not kind.is_spaced)
    return options
