"""The commands that generate and predict: `sample`, `generate`, `predict` and `complete`."""

import sys
from pathlib import Path
from typing import Annotated

import tallygram as tg
from tallygram.api.options import GeneratingOptions, Help, LoadingOptions, SamplingOptions
from tallygram.cli import options
from tallygram.cli.output import note, print_json
from tallygram.cli.parameters import Argument, Hidden
from tallygram.runtime.layout import json_line, plain, table, visible

_LINES = 1 << 14  # Samples in one write.
Seed = Annotated[int | None, Help("The same seed gives the same samples.", "S")]


def run_sample(
    path: options.ModelPath,
    *,
    n: Annotated[int, Help("How many samples.", "N")] = 10,
    seed: Seed = None,
    json: options.Json = False,
    sampling: SamplingOptions,
    loading: options.LoadingUnsplit,
) -> None:
    """Draw sequences exactly from a model, freely or under rules."""
    model = tg.load(path, **loading)
    try:
        samples = model.sample(n, seed=seed, **sampling)
    except tg.NotEnoughSamplesError as error:
        _show(error.samples, json=json)
        raise
    _show(samples, json=json)
    if sampling.get("novel") and model.info().settings.get("alpha") != 0:
        note("note: smoothing spoils new samples; for better ones, give the corpus to `generate`")


def _write_samples(samples: "tg.Samples", *, json: bool) -> None:
    """Print a line for each sample."""
    for start in range(0, len(samples), _LINES):
        part = samples[start : start + _LINES]
        if json:
            sys.stdout.write("".join(json_line(sample).decode() for sample in part))
            continue
        lines = list(map(str, part)) if part.truncated.any() else part.texts
        if sys.stdout.isatty() or "\n" in "".join(lines):
            lines = list(map(plain, lines))
        sys.stdout.write("\n".join(lines) + "\n")
    sys.stdout.flush()


def _show(samples: "tg.Samples", *, json: bool) -> None:
    _write_samples(samples, json=json)
    if not samples:
        return
    if truncated := int(samples.truncated.sum()):
        note(f"note: {truncated:,} of {len(samples):,} samples were truncated; raise --truncate-at")
    if (seen := samples.seen) is None:
        note("note: this model does not record its training text, so copies cannot be counted")
    else:
        note(
            f"note: {seen.sum():,} of {len(seen):,} samples ({seen.mean():.0%}) are training copies"
        )


def run_generate(
    corpus: Annotated[
        list[Path],
        Argument(metavar="CORPUS", help="Lists, chats, prose, saved generators, or - for a pipe."),
    ],
    *,
    n: Annotated[int | None, Help("How many samples.  [default: 10, or none with -o]", "N")] = None,
    seed: Seed = None,
    output: Annotated[
        Path | None, Help("Save the generator, with its text.", "FILE", flags=("--output", "-o"))
    ] = None,
    unique: Annotated[bool, Help("Give no sample twice.", flags=("--unique/--no-unique",))] = True,
    novel: Annotated[
        bool,
        Help("Give no copy of the corpus, or of a piece of it.", flags=("--novel/--no-novel",)),
    ] = True,
    json: options.Json = False,
    generating: Annotated[GeneratingOptions, Hidden({"truncate_at"})],
) -> None:
    """Make new names or sentences straight from a list or a text.

    The unit, splitting, order and lengths are chosen to suit the corpus, unless you give them.
    A note says what was chosen.
    """
    if isinstance(weights := generating.get("weights"), str):
        generating["weights"] = options.listed("--weights", weights, float, "3,1")
    n = (0 if output else 10) if n is None else n
    try:
        samples = tg.generate(
            corpus, n, seed=seed, unique=unique, novel=novel, output=output, **generating
        )
    except tg.NotEnoughSamplesError as error:
        _write_samples(error.samples, json=json)
        raise
    _write_samples(samples, json=json)


def run_predict(
    path: options.ModelPath,
    context: Annotated[
        str,
        Argument(metavar="CONTEXT", help="The sequence so far. Leave it out for the first token."),
    ] = "",
    *,
    top: Annotated[int, Help("How many tokens to show; 0 for all.", "N")] = 10,
    json: options.Json = False,
    loading: options.LoadingUnsplit,
) -> None:
    """Show the likeliest next tokens."""
    likeliest = tg.load(path, **loading).predict(context).top(top)
    if json:
        kinds: dict[object, str] = {tg.END: "end", tg.UNKNOWN: "unknown"}
        print_json(
            [
                {"token": str(token), "kind": kinds.get(token, "token"), "probability": probability}
                for token, probability in likeliest
            ]
        )
    else:
        print(table(([f"{p:.6f}", visible(token)] for token, p in likeliest), "><"))


def run_complete(
    path: options.ModelPath,
    text: Annotated[
        str,
        Argument(
            metavar="TEXT", help="The sequence so far. A last word with no space after it goes on."
        ),
    ] = "",
    *,
    n: Annotated[int, Help("How many completions to show.", "N")] = 5,
    tokens: Annotated[
        int | None,
        Help("How many tokens to add.  [default: one word, or characters up to the end]", "K"),
    ] = None,
    after: Annotated[str, Help("Rank what fits a blank before this.", "TEXT")] = "",
    json: options.Json = False,
    loading: LoadingOptions,
) -> None:
    """Show the likeliest ways to finish a text, with their log probabilities."""
    model = tg.load(path, **loading)
    completions = model.complete(text, n, tokens=tokens, after=after)
    if json:
        print_json([completion._asdict() for completion in completions])
    elif completions:
        # Where every completion ends the sequence, there is no need to say so.
        end = "" if all(completion.ended for completion in completions) else f" {tg.END}"
        rows = (
            [f"{c.log_prob:.6f}", plain(c.text.rstrip(" ")) + end * c.ended] for c in completions
        )
        print(table(rows, "><"))
    if n and not completions:
        note("note: the model knows no way to complete this text")
