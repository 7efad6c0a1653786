"""Find where some texts occur in a corpus."""

from contextlib import nullcontext
from dataclasses import replace
from hashlib import sha256
from typing import Any, Unpack

from tallygram.api.files import folder_for
from tallygram.api.inputs import Text, held_out, preparation_from, reading_from
from tallygram.api.options import OverlapOptions, with_options
from tallygram.overlapping import Search
from tallygram.records.sources import FileSource, read
from tallygram.runtime import limits, progress, resources
from tallygram.runtime.errors import OPTION
from tallygram.runtime.files import PathLike
from tallygram.scoring.scorer import Workers
from tallygram.scoring.shards import each_shard, write_shards
from tallygram.text.preparation import Preparation


@with_options
def overlap(texts: Text, corpus: Text, **options: Unpack[OverlapOptions]) -> dict[str, Any]:
    """Find `texts` in `corpus`, and return a dict of columns with a row for each text.

    They are `text`, `tokens`, `longest`, `share`, `documents`, `match` and `examples`. Case and
    punctuation are ignored. `output_dir` gets the corpus without the records that match.
    """
    return overlap_for(None, texts, corpus, options)


def overlap_for(
    report: PathLike | None, texts: Text, corpus: Text, options: OverlapOptions
) -> dict[str, Any]:
    """Do as `overlap` does, for a caller that will save the result at the path `report`."""
    min_length = limits.whole_number(OPTION.min_length, options.get("min_length", 13), 1, 1000)
    preparation = preparation_from(options, Preparation("word", split_into="none"))
    workers = Workers(resources.thread_count(options.get("threads")), options.get("scheduler"))
    wanted = preparation.records(held_out(texts, reading := reading_from(options)))
    reading = replace(reading, field=options.get("corpus_field") or reading.field)
    sources = preparation.records(held_out(corpus, reading, whole=bool(options.get("output_dir"))))
    if (folder := folder_for(None, sources, options, wanted)) and report:
        folder.refuse_as_report(report)
    search = Search(read(wanted, "Indexing"), preparation, min_length)
    files = [source for source in sources if isinstance(source, FileSource)]
    # A scan knows a source by a label, which a receipt can keep. The report gives the file's name.
    labels = [str(name) for name in (folder.names if folder else range(len(sources)))]
    names = dict(zip(labels, [*(file.name for file in files), None], strict=False))
    if folder:
        digest = sha256(repr((search.texts, preparation, min_length, reading)).encode()).hexdigest()
        with folder.locked():
            receipts = folder.receipts({"command": "overlap", "set of texts or options": digest})
            scans = write_shards(workers, folder, receipts, search.scan_shard, labels)
            return search.columns(scans, names, "removed")
    if workers.scheduler is not None and files:
        tasks = list(zip(files, labels, strict=True))
        scans = each_shard(workers, lambda s, x: search.scan_shard(s, None, x), tasks, "Searching")
        return search.columns(scans, names, "would remove")
    one_bar = progress.task("Searching", sum(file.file.size or 0 for file in files) or None)
    with one_bar as advance, progress.reported_to(lambda *_: nullcontext(advance)):
        scan = search.scan(dict(zip(labels, sources, strict=True)), workers.threads, None)
    return search.columns([scan], names, "would remove")
