"""Counts: against a dictionary, and the same however the work is divided."""

import itertools
import pickle
import random
import tracemalloc

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.counts import corpus, levels
from tallygram.counts.table import owners
from tallygram.records.batches import BATCH_SIZE, batches_of
from tallygram.runtime import limits
from tallygram.runtime.resources import Resources

corpora = st.lists(st.text("abcd", min_size=1, max_size=7), min_size=1, max_size=12)


def as_dictionary(counts):
    """Spell out every n-gram, checking its suffix link on the way."""
    table = counts._counts
    labels = [reference.START, reference.END, reference.UNKNOWN, *table.vocabulary.labels[3:]]
    found, below = {}, [()]
    for level, tokens in enumerate(table.trie.tokens):
        parents = owners(table.trie.offsets(level)).tolist()
        grams = [(*below[p], labels[t]) for p, t in zip(parents, tokens.tolist(), strict=True)]
        assert [below[node] for node in table.suffixes[level]] == [gram[1:] for gram in grams]
        found |= {g: c for g, c in zip(grams, table.counts[level].tolist(), strict=True) if c}
        below = grams
    return found


@given(corpus=corpora, order=st.integers(1, 9))
def test_counts_match_a_dictionary(corpus, order):
    assert as_dictionary(tg.count(corpus, order=order)) == reference.count(corpus, order)


@pytest.mark.parametrize(("unit", "split"), [("word", str.split), ("char", list)])
def test_counts_over_many_blocks_match_a_dictionary(unit, split, zipf):
    lines = zipf.read_text("utf-8").splitlines()[:15_000]
    assert as_dictionary(tg.count(lines, order=3, unit=unit)) == reference.count(
        map(split, lines), 3
    )


@given(first=corpora, second=corpora, order=st.integers(1, 9))
def test_adding_counts_is_counting_both(first, second, order, saved):
    added = tg.count(first, order=order) + tg.count(second, order=order)
    assert saved(added) == saved(tg.count(first + second, order=order))


def test_the_same_bytes_however_the_work_is_divided(zipf, tmp_path, saved, monkeypatch):
    lines = zipf.read_text("utf-8").splitlines()
    expected = saved(tg.train(zipf, unit="word", threads=1))
    random.Random(0).shuffle(lines)
    assert saved(tg.train(lines, unit="word", threads=5)) == expected

    tg.count(lines[:20_000], unit="word", order=6).save(tmp_path / "old.counts")
    (tmp_path / "new.txt").write_text("\n".join(lines[20_000:]), "utf-8")
    assert saved(tg.train([tmp_path / "old.counts", tmp_path / "new.txt"], order=5)) == expected

    spills, spill = [], Resources.spill
    monkeypatch.setattr(Resources, "spill", lambda *given: spills.append(1) or spill(*given))
    monkeypatch.setattr(corpus, "_MERGE_WIDTH", 3)
    (tmp_path / "scratch").mkdir()
    model = tg.train(zipf, unit="word", memory="2M", scratch=tmp_path / "scratch", threads=1)
    assert saved(model) == expected
    assert len(spills) > 4
    del model  # Windows lists a scratch file for as long as it is mapped.
    assert not list((tmp_path / "scratch").iterdir())


def test_a_fixed_vocabulary_over_many_blocks(zipf):
    lines = zipf.read_text("utf-8").splitlines()
    vocab = {f"wörd{number}" for number in range(1, 3000, 2)}
    marked = [" ".join(w if w in vocab else "<unk>" for w in line.split()) for line in lines]
    models = [tg.train(corpus, unit="word", vocab=vocab) for corpus in (lines, marked)]
    assert np.array_equal(*(model.score_many(lines) for model in models))


@pytest.mark.parametrize("repeats_first", [True, False])
def test_lines_get_weights_only_while_the_text_so_far_is_repetitive(repeats_first, monkeypatch):
    weighed, weigh = [], corpus._weighted
    monkeypatch.setattr(corpus, "_weighted", lambda lines: weighed.append(1) or weigh(lines))
    varied, repeated = [f"line {n}" for n in range(150_000)], ["line 7"] * 160_000
    lines = repeated + varied if repeats_first else varied + repeated
    counts = tg.count(lines, order=2, unit="word", threads=1)
    assert [counts[ngram] for ngram in (["line"], ["line", "7"], ["8"])] == [310_000, 160_001, 1]
    assert bool(weighed) == repeats_first


def test_a_repeated_line_is_counted_in_flat_memory():
    def peak(copies):
        tracemalloc.start()
        counts = tg.count(itertools.repeat("a b c d e f g", copies), unit="word", threads=1)
        assert counts.sequences == copies
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(100)  # Loading kernels takes memory too.
    assert peak(2_000_000) < 1.25 * peak(200_000)


def test_counts_settle_the_order_and_preparation_and_refuse_others():
    counts = tg.count(["A b"], order=3, unit="word", lowercase=True)
    info = tg.train(counts).info()
    assert (info.order, info.unit, info.lowercase) == (3, "word", True)
    for ask, cause in [
        (lambda: tg.train(counts, order=4), "order 3, too low for order 4"),
        (lambda: tg.train(counts, unit="char"), "unit word, lower-cased, not unit char"),
        (lambda: counts + tg.count(["a"], order=3, unit="word"), "word, not unit word, lower"),
        (lambda: counts + tg.count(counts, order=2), "orders 3 and 2"),
    ]:
        with pytest.raises(tg.DataError, match=cause):
            ask()


def test_counts_pickle(saved):
    counts = tg.count(["aba", "ada"])
    assert saved(pickle.loads(pickle.dumps(counts))) == saved(counts)


def test_too_many_ngrams_are_refused(zipf, monkeypatch):
    for module in (limits, levels):
        monkeypatch.setattr(module, "MAX_NGRAMS", 150_000)
    with pytest.raises(tg.LimitError, match="150,000 distinct 2-grams"):
        tg.count(zipf, unit="word", threads=3)


def test_too_large_a_vocabulary_is_refused(zipf, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VOCABULARY", 100_000)
    with pytest.raises(tg.LimitError, match="distinct tokens take more than 100,000 bytes"):
        tg.count(zipf, unit="word")


def test_an_error_in_the_corpus_iterator_comes_through():
    def corpus():
        yield from itertools.islice(map(str, itertools.count()), 500_000)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        tg.count(corpus())


def test_long_strings_after_short_ones_still_come_in_small_batches():
    texts = ["a"] * 70_000 + ["b" * 10_000] * 3000 + ["c"]
    batches = list(batches_of(iter(texts)))
    assert [text for batch in batches for text in batch.texts()] == texts
    assert max(len(batch.text) for batch in batches) <= 6 * BATCH_SIZE


@pytest.mark.parametrize("times", [2**31 - 1, 2**31, 2**40])
def test_counts_on_either_side_of_32_bits_are_exact(times, tmp_path):
    (rows := tmp_path / "rows.csv").write_text(f"text,n\nab,{times}\n")
    counts = tg.count(rows, order=3, field="text", weight_field="n")
    counts.save(tmp_path / "large.counts")
    assert counts["ab"] == tg.count(tmp_path / "large.counts")[tg.START, "a", "b"] == times
    assert (counts + counts)["ab"] == 2 * times


def test_training_leaves_the_counts_that_it_was_given_as_they_were():
    lines = ["emma", "anna", "emma"]
    counts = tg.count(lines, order=3)
    before = list(counts.items())
    for _ in range(2):
        assert tg.train(counts).score("emna") == tg.train(lines, order=3).score("emna")
    assert list(counts.items()) == before
