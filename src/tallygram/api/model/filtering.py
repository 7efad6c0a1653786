"""The methods of `Model` that keep the likely records of a text."""

from collections.abc import Iterator
from typing import Unpack

from tallygram.api.files import Output, opened, path_or_none
from tallygram.api.inputs import Text, given_in, held_out, reading_from, sources_from
from tallygram.api.model.base import ModelBase
from tallygram.api.options import CriterionOptions, FilteringOptions, with_options
from tallygram.jobs.scoring.filtering import Criterion, FilterSummary, filter_records, write_kept
from tallygram.records.writing import RecordWriter, promised_format


class Filtering(ModelBase):
    """Keep the records that the model finds likely."""

    @with_options
    def filter(self, texts: Text, **options: Unpack[FilteringOptions]) -> Iterator[str]:
        """Yield the likely records in order, exactly as their source has them.

        Give one of `max_loss`, `keep` and `calibrate`. A record with no tokens is always rejected.
        """
        rule, sources = _criterion(options), sources_from(texts, options)
        _, batches = filter_records(self._scorer(options), sources, rule)
        return (record for kept in batches for record in kept.piece.records())

    @with_options
    def write_filtered(
        self, texts: Text, output: Output, **options: Unpack[FilteringOptions]
    ) -> FilterSummary:
        """Write what `tallygram filter` writes, and return how many records were kept.

        The records are those that `filter` yields, in their file's encoding and under its header.
        `output` is a file open for bytes, or a path, which is compressed as its name says.
        """
        rule, sources = _criterion(options), sources_from(texts, options)
        promised = promised_format(path_or_none(output), sources)
        with (
            opened(output, [*sources, *(rule.calibrate or ())]) as file,
            RecordWriter(file, reading_from(options).encoding, promised) as writer,
        ):
            return write_kept(self._scorer(options), sources, rule, writer)


def _criterion(options: FilteringOptions) -> Criterion:
    given = given_in(options, CriterionOptions)
    if "calibrate" in given:
        given["calibrate"] = held_out(given["calibrate"], reading_from(options))
    return Criterion(**given)
