"""The options that many calls share. Each is declared here once, for Python and the command line.

A public function takes some groups of options as `**options`:

    @with_options
    def count(corpus: Corpus, **options: Unpack[CountingOptions]) -> Counts:
        reading = reading_from(options)

To add an option, add a line to its group here, and a field of the same name to `Preparation`,
`Reading` or `Resources`. `api/inputs.py` passes it on, and `cli/parameters.py` makes its flag.
A flag's value has the first of the option's types.
Nothing heavy may be imported here, because `tallygram --help` imports this file.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from typing import Annotated, Any, NamedTuple, ParamSpec, TypedDict, TypeVar, get_args

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Path = PathLike[str] | str | None


class Help(NamedTuple):
    """How `help()` and `--help` describe an option."""

    text: str
    metavar: str | None = None
    """What `--help` calls the value, such as FILE. An option with none is a switch."""
    default: object = None
    """The default that the Python signature shows."""
    once: bool = False
    """Whether to refuse a second use of the flag, which would otherwise replace the first."""
    many: bool = False
    """Whether the flag can be repeated, to give a list."""
    flags: tuple[str, ...] = ()
    """How the flag is spelled, if not as the option's name."""


class PreparingOptions(TypedDict, total=False):
    """How text becomes tokens. A model stores these, and applies them to all later text."""

    unit: Annotated[
        str | None, Help("What a token is. By default char, or word for an ARPA file.", "char|word")
    ]
    lowercase: Annotated[bool | None, Help("Lower-case the text.")]
    tokenizer: Annotated[
        _Path | Any,  # In Python, also a Hugging Face tokenizer.
        Help("Split into subwords with this tokenizer.json or SentencePiece .model.", "FILE"),
    ]
    leading_space: Annotated[
        bool | None, Help("With subwords, begin each sequence with a space, as Whisper does.")
    ]
    split: Annotated[
        str | None,
        Help("What a sequence is: lines (the default), sentences, or none for a record.", "HOW"),
    ]
    language: Annotated[
        str | None,
        Help("Find sentences by this language's rules, such as de. By default, en.", "CODE"),
    ]
    punctuation: Annotated[
        bool | None, Help("With words, make each mark and each Chinese character a token.")
    ]
    normalise: Annotated[
        str | None,
        Help("nfc (the default), none to read text as KenLM does, or ccnet as cc_net does.", "HOW"),
    ]


class ReadingOptions(TypedDict, total=False):
    """How files are read."""

    encoding: Annotated[str, Help("The encoding of the text files.", "NAME", "utf-8")]
    field: Annotated[
        str | int | None,
        Help(
            "In a table or JSON with several fields, the text's name or column number. "
            "a.b is b inside a.",
            "NAME",
        ),
    ]
    weight_field: Annotated[
        str | int | None, Help("The field that says how many times a record counts.", "NAME")
    ]
    format: Annotated[
        str | None,
        Help(
            "text, csv, tsv, tabs, json, jsonl or parquet; also counts, where counts are read. "
            "By default, the name decides.",
            "KIND",
        ),
    ]
    skip_bad: Annotated[
        bool, Help("Leave out the rows that cannot be read, and count them.", default=False)
    ]


class ThreadOptions(TypedDict, total=False):
    """How many threads do the work."""

    threads: Annotated[int | None, Help("Threads to use. By default, one for each core.", "N")]


class RunningOptions(ThreadOptions, total=False):
    """Where the work runs."""

    scheduler: Annotated[Any, Help("Run on the Dask cluster with this scheduler.", "ADDRESS")]


class BudgetOptions(TypedDict, total=False):
    """How much memory counting may take."""

    memory: Annotated[
        str | int | None, Help("A memory budget, such as 1G. By default, what is free.", "SIZE")
    ]
    scratch: Annotated[
        _Path,
        Help(
            "The folder for data that does not fit in memory. By default, a command uses its "
            "output's folder, and Python the temporary folder.",
            "FOLDER",
        ),
    ]


class CriterionOptions(TypedDict, total=False):
    """Which records `filter` keeps."""

    max_loss: Annotated[float | None, Help("Keep records whose loss is at most X nats.", "X")]
    max_loss_spelled: Annotated[
        float | None, Help("Limit loss_spelled, which also charges for each unknown word.", "X")
    ]
    max_perplexity: Annotated[float | None, Help("Limit perplexity, as other toolkits do.", "P")]
    keep: Annotated[
        str | float | Sequence[float] | None,
        Help(
            "Keep this share of the best records, such as 0.3, or a band, such as 0.3,0.6.", "SHARE"
        ),
    ]
    calibrate: Annotated[
        _Path | Iterable[str] | Iterable[PathLike[str]],
        Help("Set the cut-off from this good text, which was not used in training.", "GOOD"),
    ]
    false_alarms: Annotated[
        float | None, Help("The share of such good text to reject. By default, 0.01.", "SHARE")
    ]
    min_loss: Annotated[float | None, Help("Keep only records whose loss is above this.", "X")]
    min_loss_spelled: Annotated[float | None, Help("The same for loss_spelled.", "X")]
    allowance: Annotated[
        float | None, Help("Take this, divided by a record's predictions, off loss_spelled.", "X")
    ]
    max_repeated: Annotated[
        float, Help("Reject records that repeat more of themselves. 1 allows all.", "SHARE", 0.5)
    ]
    against: Annotated[
        _Path | Any,
        Help(
            "Judge by the loss minus the loss under this general model, to pick a domain.", "MODEL"
        ),
    ]
    invert: Annotated[bool, Help("Give the rejected records instead.", default=False)]


class FolderOptions(TypedDict, total=False):
    """Writing one output for each input."""

    output_dir: Annotated[
        _Path, Help("Write an output for each input here, of the same name and format.", "FOLDER")
    ]
    resume: Annotated[
        bool, Help("Keep the outputs there that this same job has finished.", default=False)
    ]


class DrawingOptions(TypedDict, total=False):
    """How each token of a sample is drawn."""

    temperature: Annotated[
        float, Help("Below 1 favours likely tokens, and above 1 unlikely ones.", "T", 1.0)
    ]
    top_k: Annotated[int | None, Help("Draw from only this many of the likeliest tokens.", "K")]
    top_p: Annotated[
        float | None, Help("Draw from the likeliest tokens that add up to this probability.", "P")
    ]
    truncate_at: Annotated[
        int, Help("Stop and mark a sample that has not ended after this many tokens.", "N", 1000)
    ]


class RuleOptions(TypedDict, total=False):
    """What every sample must be like."""

    prefix: Annotated[str, Help("Begin with this text.", "TEXT", "", once=True)]
    suffix: Annotated[str, Help("End with this text.", "TEXT", "", once=True)]
    contains: Annotated[str, Help("Contain this text.", "TEXT", "", once=True)]
    pattern: Annotated[
        str | None,
        Help("Match this regular expression as a whole. For character models.", "REGEX", once=True),
    ]
    min_length: Annotated[int, Help("The fewest tokens, the prefix included.", "N", 0)]
    max_length: Annotated[int | None, Help("The most tokens, the prefix included.", "N")]
    max_chars: Annotated[int | None, Help("The most characters, the prefix included.", "N")]
    exclude: Annotated[
        str | Sequence[str],
        Help(
            "Never contain this text, even inside a word. Several can be given.",
            "TEXT",
            (),
            many=True,
        ),
    ]


class NoveltyOptions(TypedDict, total=False):
    """Whether a sample may repeat another, or the training text."""

    unique: Annotated[bool, Help("Give no sample twice.", default=False)]
    novel: Annotated[bool, Help("Give no copy of a training sequence.", default=False)]


class ChoosingOptions(TypedDict, total=False):
    """What a generator learns from, and how close it stays."""

    weights: Annotated[
        str | Sequence[float] | None, Help("Each corpus's share of the samples, as in 3,1.", "LIST")
    ]
    speaker: Annotated[
        str | Sequence[str] | None, Help("Learn from this person in a chat.", "NAME", many=True)
    ]
    order: Annotated[int | None, Help("Tokens in an n-gram. Higher stays closer to the text.", "N")]
    max_overlap: Annotated[
        int | None, Help("The most words in a row to copy; characters, for a list or Chinese.", "N")
    ]


class SamplingOptions(RuleOptions, NoveltyOptions, DrawingOptions):
    """The options for sampling."""


class LoadingOptions(PreparingOptions, ThreadOptions):
    """The options for opening a model."""


class ScoringOptions(ReadingOptions, RunningOptions):
    """The options for scoring files."""


class FilteringOptions(CriterionOptions, ScoringOptions):
    """The options for filtering files."""


class ScoreWritingOptions(FolderOptions, ScoringOptions):
    """The options for writing scores."""


class FilterWritingOptions(FolderOptions, FilteringOptions):
    """The options for writing filtered files."""


class OverlapOptions(FolderOptions, ReadingOptions, RunningOptions):
    """The options for finding texts in a corpus."""

    min_length: Annotated[int, Help("The fewest tokens in a match, unless it is whole.", "N", 13)]
    tokenizer: Annotated[_Path, Help("Match the subwords of this tokenizer, not words.", "FILE")]
    corpus_field: Annotated[str | int | None, Help("The corpus's field, if it differs.", "NAME")]


class TextOptions(PreparingOptions, ReadingOptions):
    """The options for turning files into tokens."""


class LearningOptions(ChoosingOptions, TextOptions, ThreadOptions):
    """The options for making a generator."""


class GeneratingOptions(RuleOptions, DrawingOptions, LearningOptions):
    """The options for making new text straight from a corpus."""


class CountingOptions(TextOptions, RunningOptions, BudgetOptions):
    """The options for counting a corpus."""


def options_of(group: type) -> Iterator[tuple[str, Any, Help]]:
    """Yield the name, type and help of each option in a group."""
    for name, annotation in group.__annotations__.items():
        kind, about = get_args(annotation)
        yield name, kind, about


def with_options(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Make a function's `**options: Unpack[Group]` behave as keywords that were written out.

    They appear in its signature and at the end of its docstring, and a misspelt one is a TypeError.
    """
    signature = inspect.signature(function)
    *parameters, rest = signature.parameters.values()
    lines = ["", "Keyword Args:"]
    for name, kind, about in options_of(*get_args(rest.annotation)):
        parameters.append(
            inspect.Parameter(name, rest.KEYWORD_ONLY, default=about.default, annotation=kind)
        )
        lines.append(f"    {name}: {about.text}")
    known = {parameter.name for parameter in parameters}

    @functools.wraps(function)
    def checked(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        if not known.issuperset(kwargs):
            wrong = min(kwargs.keys() - known)
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {wrong!r}")
        for name, value in kwargs.items():
            if getattr(value, "shape", None) == ():  # An array of no dimensions is its one value.
                kwargs[name] = value.item()  # type: ignore[attr-defined]
        return function(*args, **kwargs)

    checked.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    checked.__doc__ = "\n".join([inspect.getdoc(function) or "", *lines])
    return checked
