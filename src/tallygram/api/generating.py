"""Make new text straight from a corpus, at once or through a generator that is kept."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias, Unpack

import numpy as np

from tallygram.api import inputs
from tallygram.api.inputs import Text, given_in
from tallygram.api.options import GeneratingOptions, LearningOptions, with_options
from tallygram.formats.kinds import check_target, is_container
from tallygram.generating.composing import Composer, Recipe
from tallygram.generating.corpus import Corpus, corpus_of, preparation_for
from tallygram.generating.reading import Omissions
from tallygram.records.sources import Source
from tallygram.runtime.errors import OPTION, inform, mentions
from tallygram.runtime.files import PathLike
from tallygram.runtime.limits import MAX_ORDER, shown, whole_number
from tallygram.sampling.request import MAX_SAMPLES, Request
from tallygram.sampling.samples import NotEnoughSamplesError, Samples
from tallygram.text.preparation import Preparation

Corpora: TypeAlias = "Text | Generator | Sequence[os.PathLike[str] | Generator | list[str]]"


class Generated(Samples):
    """Samples, with the choices that made them."""

    options: dict[str, Any]
    """What was chosen, the seed included. Add these keywords to the same call to repeat it."""


class Generator:
    """A corpus that is ready to give new text. It never changes, and threads may share it."""

    @with_options
    def __init__(self, corpus: Corpora, **options: Unpack[LearningOptions]) -> None:
        """Read a corpus, open a saved generator, or combine several, as `generate` does."""
        items, shares = inputs.items_of(corpus, (os.PathLike, Generator, list)), None
        if (weights := options.get("weights")) is not None:
            from tallygram.mixing.weights import scaled_weights

            shares = scaled_weights(weights, len(items), "corpora")
        opened, self._omissions = [_opened(item, options) for item in items], Omissions()
        self._corpus = corpus_of(opened, shares, _checked(options), self._omissions)
        self._recipe = cache(partial(Recipe, self._corpus, inputs.resources_from(options)))
        self._composer: Any = lru_cache(64, typed=True)(self._composer_for)

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self._corpus,)

    def save(self, path: PathLike) -> None:
        """Write a `.tally` file, which holds the corpus's text. `Generator(path)` opens it."""
        check_target(path, "generator")
        self._composer(True)[0].recipe.ready().write(path)

    @with_options
    def generate(
        self, n: int = 10, *, seed: int | np.random.Generator | None = None, unique: bool = True,
        novel: bool = True, **rules: Unpack[GeneratingOptions],
    ) -> Generated:  # fmt: skip
        """Make `n` new samples, as the function `generate` does.

        One sample with no seed comes from a batch made ahead, so its `options` have no seed.
        """
        if not isinstance(rules.get("exclude", ""), str):  # A list could not be hashed.
            rules["exclude"] = Request(exclude=rules["exclude"]).exclude
        composer, chosen = self._composer(novel, **rules)
        if seed is None and n == 1:
            order, texts = composer.any_one()
        else:
            n, seed = whole_number(OPTION.n, n, 0, MAX_SAMPLES), _whole_seed(seed)
            order, texts = composer.find(n, seed, unique, least=n)
        seen = np.array([not novel and text in composer.known for text in texts], np.bool_)
        samples = Generated(texts, np.zeros(len(texts), np.bool_), seen)
        samples.options = {**chosen, "order": order, **({} if seed is None else {"seed": seed})}
        if len(texts) < n:
            raise _too_few(samples, n, composer)
        return samples

    def _tell(self, samples: Samples) -> None:
        if isinstance(samples, Generated):  # Otherwise the rules conflict, and nothing was chosen.
            count = sum(len(passage.texts) for part in self._corpus.entries for passage in part)
            read = "one entry" if count == 1 else f"{count:,} {self._corpus.kind.name}"
            inform(f"read {read}{self._omissions}, and chose {mentions(samples.options)}")

    def _composer_for(self, novel: bool, **asked: Any) -> tuple[Composer, dict[str, Any]]:
        """Prepare for calls with these rules. Also return the choices, but for order and seed."""
        rules = _rules_in(asked)
        if learning := given_in(asked, LearningOptions):  # Such as another order.
            return Generator(self, **learning)._composer_for(novel, **rules)
        preparation = preparation_for(self._corpus.kind, self._corpus.options | rules)
        composer = Composer(self._recipe(preparation), rules, novel=novel)
        chosen = {
            "unit": None if preparation.tokenizer else preparation.unit,
            "split": preparation.split_into,
            "punctuation": preparation.punctuation or None,
            "order": 0,
            **{name: composer.rules.get(name) for name in ("min_length", "max_length")},
            "max_overlap": composer.max_overlap,
        }
        return composer, {name: value for name, value in chosen.items() if value is not None}


@with_options
def generate(
    corpus: Corpora,
    n: int = 10,
    *,
    seed: int | np.random.Generator | None = None,
    unique: bool = True,
    novel: bool = True,
    output: PathLike | None = None,
    **options: Unpack[GeneratingOptions],
) -> Generated:
    """Make `n` new names, messages or sentences that read like those of a corpus.

    The unit, splitting, order and lengths are chosen to suit the corpus, unless they are given.
    If too few are found, this raises NotEnoughSamplesError, whose `samples` holds them.

    Args:
        corpus: A path or strings; or a list of `Path` objects, Generators or lists of strings.
        n: How many to make.
        seed: An integer or a NumPy generator. One seed repeats a draw within a release.
        unique: Give no sample twice.
        novel: Give no entry of the corpus, no piece of one, and no long run of its text.
        output: Save the generator here.
    """
    rules, seed = _rules_in(options, n), _whole_seed(seed)  # Before the work starts.
    maker = Generator(corpus, **given_in(options, LearningOptions))
    if output is not None:
        maker.save(output)
        inform(f"saved the generator in {os.fspath(output)}; it holds the text, and no rules")
    try:
        samples = maker.generate(n, seed=seed, unique=unique, novel=novel, **rules)
    except NotEnoughSamplesError as error:
        maker._tell(error.samples)
        raise
    maker._tell(samples)
    return samples


def _rules_in(options: Any, n: int = 0) -> dict[str, Any]:
    """Pick out the options for sampling, and check them."""
    rules = {k: v for k, v in options.items() if k in Request.__annotations__ and v is not None}
    return {name: value for name, value in vars(Request(n=n, **rules)).items() if name in rules}


def _checked(options: Any) -> dict[str, Any]:
    """Return the options for learning in the form in which a generator keeps them."""
    given = given_in(options, LearningOptions)
    if "tokenizer" in given:
        subwords = inputs.preparation_from(given, Preparation("word"))
        given |= {"unit": subwords.unit, "tokenizer": subwords.tokenizer}
    for name, most in ("order", MAX_ORDER), ("max_overlap", np.inf):
        if name in given:
            given[name] = whole_number(OPTION[name], given[name], 1, most)
    if names := given.pop("speaker", None):
        given["speaker"] = [names] if isinstance(names, str) else sorted(names)
    return given


def _opened(item: Any, options: Any) -> Corpus | list[Source]:
    """Return what a generator holds, or the sources of a text."""
    if isinstance(item, Generator | Corpus):
        return item._corpus if isinstance(item, Generator) else item
    is_saved = isinstance(item, str | os.PathLike) and is_container(item)
    return Corpus.read(item) if is_saved else inputs.sources_from(item, options)


def _too_few(samples: Generated, n: int, composer: Composer) -> NotEnoughSamplesError:
    entries, preparation = composer.recipe.entries, composer.recipe.preparation
    is_high = composer.recipe.given.get("order", 0) > 2
    remedy = f"lower {OPTION.order}" if is_high else "give more text"
    if len(entries) == 1:
        remedy = "if it is a list, put each entry on a line of its own"
    ending = preparation.tokens(composer.rules.get("suffix", ""), is_end=True)[-1:]
    if ending and not any(entry.endswith(ending[0]) for entry in entries):
        remedy = f"add entries that end with {shown(ending[0])}, as none does"
    return NotEnoughSamplesError(
        f"found {f'only {len(samples):,}' if samples else 'none'} of the {n:,} new samples "
        f"asked for: the corpus has too little to recombine under these options; "
        f"{remedy}, or loosen the rules and lengths",
        code="too_few_generated", samples=samples, found=len(samples), wanted=n,
    )  # fmt: skip


def _whole_seed(seed: int | np.random.Generator | None) -> int:
    """Return a seed that can be shown, and typed in to repeat the draw."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(10**9))
    return whole_number(OPTION.seed, seed, 0)
