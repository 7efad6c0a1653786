"""The methods of `Model` that keep the likely records of a text."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from tallygram.api.files import Output, folder_for, opened, path_or_none
from tallygram.api.inputs import Text, given_in, held_out, reading_from, sources_from
from tallygram.api.model.base import ModelBase, model_of
from tallygram.api.options import (
    CriterionOptions,
    FilteringOptions,
    FilterWritingOptions,
    with_options,
)
from tallygram.records.sources import Source, paths_in, written_back
from tallygram.runtime.errors import OPTION, UsageError
from tallygram.runtime.files import STANDARD_INPUT

if TYPE_CHECKING:
    from tallygram.jobs.scoring.criterion import Criterion
    from tallygram.jobs.scoring.filtering import FilterSummary


class Filtering(ModelBase):
    """Keep the records that the model finds likely."""

    @with_options
    def filter(self, texts: Text, **options: Unpack[FilteringOptions]) -> Iterator[Any]:
        """Yield the likely records in order, exactly as their source has them.

        Give one of `max_loss`, `keep` and `calibrate`. `keep` may be a band, such as `(0.3, 0.6)`.
        A record with no tokens is always rejected. A row of a Parquet file is yielded as a dict.
        """
        from tallygram.jobs.scoring.filtering import Filter

        sources = written_back(sources_from(texts, options), as_one=True)
        return Filter.of(self._scorer(options), *_criterion(options, sources)).records(sources)

    @with_options
    def write_filtered(
        self, texts: Text, output: Output | None = None, **options: Unpack[FilterWritingOptions]
    ) -> "FilterSummary":
        """Write what `tallygram filter` writes, and return how many records were kept.

        The records are those that `filter` yields, in their file's encoding and under its header.
        `output` is a file open for bytes, or a path, which is compressed as its name says.
        For one output for each input file, give `output_dir` instead.
        """
        from tallygram.jobs.scoring.filtering import Filter
        from tallygram.records.writing import RecordWriter, promised_format

        sources = sources_from(texts, options)
        rule, good = _criterion(options, sources)
        if folder := folder_for(output, sources, options, good):
            with folder.locked():
                return Filter.of(self._scorer(options), rule, good).write_folder(folder)
        sources = written_back(sources, as_one=True)
        promised = promised_format(path_or_none(output), sources)
        with opened(output, [*sources, *good]) as file:
            writer = RecordWriter(file, reading_from(options).encoding, promised)
            return Filter.of(self._scorer(options), rule, good).write(sources, writer)


def _criterion(
    options: FilteringOptions, sources: Sequence[Source]
) -> tuple["Criterion", list[Source]]:
    """Return the rule that the options ask for, and any good text to calibrate it on."""
    from tallygram.jobs.scoring.criterion import Criterion

    given, good = given_in(options, CriterionOptions), []
    if "calibrate" in given:
        good, given["calibrate"] = held_out(given["calibrate"], reading_from(options)), True
    if STANDARD_INPUT in paths_in(sources) and STANDARD_INPUT in paths_in(good):
        raise UsageError(f"standard input cannot be both the text and {OPTION.calibrate}; save one")
    if "against" in given:
        given["against"] = model_of(given["against"])._model
    return Criterion(**given), good
