"""Speed of going from raw text to scores."""

from bench import Bench, Rows, job
from corpora import corpus
from measure import probe, race, script
from report import faster


@job
def raw_documents(bench: Bench) -> Rows:
    """Give documents their perplexities under a model of SentencePiece pieces."""
    pieces = bench.scratch / "pieces.model"
    script("train_on_pieces", corpus("kjv"), pieces, bench.arpa)
    bench.build_binary()
    given = pieces, corpus("gcide", "test"), corpus("kjv")
    one, two, peer = race(
        lambda: probe("document_perplexities", bench.arpa, *given, 1),
        lambda: probe("document_perplexities", bench.arpa, *given, 2),
        lambda: probe("kenlm_document_perplexities", bench.binary, *given),
        runs=bench.runs,
    )
    label = "raw documents to perplexities, {}; encode_as_pieces + kenlm loop"
    yield faster(label.format("1 thread"), one.seconds, peer.seconds, times=1)
    yield faster(label.format("2 threads"), two.seconds, peer.seconds, times=1.7)
