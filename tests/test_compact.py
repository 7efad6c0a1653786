"""Compact models: packed columns, quantised values, short hashes, and the file."""

import functools
import math
import pickle
import random

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.backoff.compact import columns
from tallygram.backoff.compact.model import CompactModel, PackedHashes
from tallygram.backoff.compact.packing import quantise
from tallygram.formats import container
from tallygram.text.hashing import are_among

LINES = ["abcab", "abab", "cab", "bbc", "a", "ccab", "abc"]
# `a b a` lacks its suffix `b a`, `b b` is impossible, and the weight of `a` is above 1.
ODD_ARPA = """\\data\\
ngram 1=4
ngram 2=3
ngram 3=1

\\1-grams:
-99 <s> -0.3
-0.7 </s>
-0.4 a 0.25
-0.5 b -99

\\2-grams:
-0.2 <s> a
-0.6 a b -0.1
-99 b b

\\3-grams:
-0.3 a b a

\\end\\
"""


def prose(seed, lines):
    """Words of very unequal frequency, so that some rows span many blocks and most are short."""
    draw = random.Random(seed)
    return [
        " ".join(f"w{int(draw.paretovariate(0.35)) % 3000}" for _ in range(draw.randint(1, 12)))
        for _ in range(lines)
    ]


@functools.cache
def large():
    return tg.train(prose(0, 12_000), unit="word", order=4)


KINDS = {
    "unigram": lambda: tg.train(LINES, order=1),
    "zeros": lambda: tg.train(LINES, order=3, alpha=0),
    "empty orders": lambda: tg.train(["a", "b"], order=6),
    "characters": lambda: tg.train(prose(0, 2000), order=6),
    "words": large,
    "tuned": lambda: tg.train(prose(0, 2000), unit="word", order=3, valid=prose(2, 300)),
    "pruned": lambda: tg.prune(large(), size=9000),
    "mixed": lambda: tg.mix([large(), tg.train(prose(3, 500), unit="word", order=2)]),
}


@pytest.fixture
def shrunk(tmp_path):
    def save_and_load(model):
        model.save(tmp_path / "small.tally", compact=True)
        return tg.load(tmp_path / "small.tally")

    return save_and_load


def test_a_block_holds_distances_from_its_base():
    column, data = columns.pack(np.tile(np.int32([900, 903, 901, 902]), 2))
    # One entry: the width 2 in 8 bits, and the base 900 in 10. Then 0, 3, 1, 2 twice, in 2 bits.
    assert (column.place_bits, column.base_bits, column.blocks) == (8, 10, 18)
    assert int.from_bytes(data, "little") == 2 | 900 << 8 | 0b10011100_10011100 << 18


@given(
    st.lists(st.integers(0, 9) | st.integers(0, 2**31 - 1), max_size=70),
    st.sampled_from([{}, {"slope": 3}, {"is_even": True}]),
)
def test_columns_give_back_their_values(values, options):
    column, data = columns.pack(np.array(values, np.int32), **options)
    data = np.pad(data, (0, columns.PADDING))
    assert column.is_safe(len(values), data)
    assert columns.unpack(data, column, len(values)).tolist() == values


def test_quantising_keeps_zero_and_one_and_adds_no_bias():
    draw = np.random.default_rng(0)
    logs = np.float32([-np.inf, 0, 1e-7, -1e-7, -200, 5, *-draw.gamma(2, 1.5, 50_000)])
    uses = np.float32(draw.uniform(0.1, 1, len(logs)))
    codes, values, total_error, largest_error = quantise(logs, uses, 256)
    assert 240 < len(values) <= 256
    assert values[codes[:2]].tolist() == [-np.inf, 0]
    errors = values[codes[1:]] - logs[1:]
    assert (total_error, largest_error) == pytest.approx((abs(errors).sum(), abs(errors).max()))
    assert total_error / len(logs) < 0.01
    assert largest_error < 0.5
    assert abs(np.average(errors, weights=uses[1:])) < 1e-6


def test_few_distinct_values_are_exact_however_close():
    logs = np.float32(-1 - 1e-6 * np.arange(256)).repeat(100)
    codes, values, *errors = quantise(logs, np.ones_like(logs), 64)
    assert np.array_equal(values[codes], logs)
    assert errors == [0, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_the_file_answers_as_its_own_unpacked_tables_do(kind, shrunk):
    plain = KINDS[kind]()._model
    small = shrunk(tg.Model(plain))._model
    assert isinstance(small, CompactModel)
    text = "\n".join([*LINES, "cc", *prose(0, 60), *prose(1, 300)]) + "\n"
    ids = plain.vocabulary.find(plain.preparation.split(text))
    log_probs, matched = small.score_ids(ids)
    next_probs = [small.next_probs(ids[:stop]) for stop in range(150)]
    state, steps = b"", []
    for token in ids[:300].tolist():
        *step, state = small.step(state, token)
        steps.append(step)
    assert "_unpacked" not in vars(small)

    tables = small.plain_tables("testing")
    for ours, theirs in zip(
        (*tables.trie.tokens, *tables.trie.children),
        (*plain.trie.tokens, *plain.trie.children),
        strict=True,
    ):
        assert np.array_equal(ours, theirs)
    assert np.array_equal(log_probs, tables.score_ids(ids).log_probs)
    assert np.array_equal(steps, np.c_[log_probs, matched][:300])
    for stop, probs in enumerate(next_probs):
        assert np.allclose(probs, tables.next_probs(ids[:stop]), rtol=1e-12, atol=0)

    exact = plain.score_ids(ids)
    possible = exact.log_probs > -np.inf
    assert np.array_equal(matched, exact.matched)
    assert np.array_equal(log_probs > -np.inf, possible)
    assert np.abs(log_probs[possible] - exact.log_probs[possible]).mean() < 0.015
    assert tg.Model(small).check()


def test_an_imported_model_with_gaps_zeros_and_weights_above_one(write, shrunk):
    small = shrunk(tg.load(write("odd.arpa", ODD_ARPA)))
    # p(a|<s>) p(b|a) p(a|a b) backoff(a) p(</s>), in base 10.
    assert small.score("a b a") == pytest.approx((-0.2 - 0.6 - 0.3 + 0.25 - 0.7) * math.log(10))
    assert small.score("b b") == -math.inf
    assert not small.check()  # It never summed to 1, and being compact does not excuse that.


def test_size_perplexity_and_sums(shrunk, saved, tmp_path):
    plain, small, held_out = large(), shrunk(large()), prose(1, 3000)
    assert (tmp_path / "small.tally").stat().st_size < len(saved(plain)) / 4
    perplexity = plain.evaluate(held_out).perplexity
    assert small.evaluate(held_out).perplexity == pytest.approx(perplexity, rel=0.002)
    assert np.exp(small.next_log_probs(["", "w1 w2"])).sum(axis=1) == pytest.approx(1, abs=1e-5)
    sum_error = small.info().settings["quantising"]["sum_error"]
    assert 1e-3 < small.check().largest_error == pytest.approx(sum_error, abs=1e-5)


def test_a_small_model_is_exact_and_no_larger(shrunk, saved, tmp_path):
    plain = tg.train(LINES, order=3)
    assert shrunk(plain).score_many(LINES).tolist() == plain.score_many(LINES).tolist()
    assert (tmp_path / "small.tally").stat().st_size <= len(saved(plain))


def test_what_needs_tables_unpacks_them(shrunk, tmp_path):
    small, texts = shrunk(large()), prose(1, 50)
    assert len(small.sample(5, seed=0)) == 5
    assert tg.prune(small, size=9000).check()
    assert tg.mix([tmp_path / "small.tally", large()]).check()
    for name in "back.tally", "back.arpa":
        small.save(tmp_path / name)
        assert tg.load(tmp_path / name).score_many(texts) == pytest.approx(small.score_many(texts))
    assert tg.load(tmp_path / "back.tally").check()
    assert pickle.loads(pickle.dumps(small)).score(texts[0]) == small.score(texts[0])


def test_the_bytes_depend_on_neither_threads_nor_repeating(tmp_path):
    one, two, again = (tmp_path / f"{name}.tally" for name in "abc")
    large().save(one, compact=True, threads=1)
    large().save(two, compact=True, threads=2)
    tg.load(one).save(again, compact=True)
    assert one.read_bytes() == two.read_bytes() == again.read_bytes()


def test_short_hashes_match_every_training_sequence_and_few_others():
    draw = np.random.default_rng(0)
    few, many, new = (np.sort(draw.integers(-(2**63), 2**63, n)) for n in (50, 100_000, 500_000))
    few[[0, -1]] = -(2**63), 2**63 - 1
    packed = PackedHashes.of(many)
    assert len(packed.gaps) < 2.2 * len(many)
    assert are_among(many, packed.unpack()).all()
    assert are_among(new, packed.unpack()).sum() < len(new) / 16_000
    # As when a compact model is mixed with a plain one, and the mixture is made compact.
    mixed = np.sort(np.r_[PackedHashes.of(few).unpack(), many])
    assert are_among(np.r_[few, many], mixed).all()
    assert are_among(np.r_[few, many], PackedHashes.of(mixed).unpack()).all()


def test_no_training_sequence_passes_as_new(shrunk, tmp_path):
    small = shrunk(tg.train(LINES, order=2))
    tg.mix([small, tg.train(["cc"], order=2)]).save(tmp_path / "mixed.tally")
    assert container.read(tmp_path / "mixed.tally")[0]["version"] == 3
    for model, seen in (small, LINES), (tg.load(tmp_path / "mixed.tally"), [*LINES, "cc"]):
        samples = model.sample(300, seed=0)
        assert [sample.seen for sample in samples] == [text in seen for text in samples.texts]
        assert any(sample.seen for sample in samples)
        assert not set(model.sample(100, seed=0, novel=True).texts) & set(seen)


def test_convert_reports_the_size_and_the_error(cli, tmp_path):
    large().save(tmp_path / "m.tally")
    said = cli("convert", "m.tally", "-o", "s.tally", "--compact").err
    assert f"takes {(tmp_path / 's.tally').stat().st_size:,} bytes" in said
    mean_error = tg.load(tmp_path / "s.tally").info().settings["quantising"]["mean_error"]
    assert f"by {mean_error:.2g} on average" in said
    assert "check passed" in cli("info", "s.tally", "--check").out
    refused = cli("convert", "m.tally", "-o", "s.arpa", "--compact", status=2)
    assert "ARPA cannot be compact" in refused.err
    assert not (tmp_path / "s.arpa").exists()


def test_a_file_of_format_version_3_opens():
    model = tg.load(ROOT / "tests" / "stored" / "v3.tally")
    fresh = tg.train(["Red fox", "red hen", "old 狐狸"], order=3, unit="word", lowercase=True)
    assert model.vocabulary == fresh.vocabulary
    texts = ["RED 狐狸", "old 狐狸", "hen cat"]
    assert model.score_many(texts) == pytest.approx(fresh.score_many(texts))
    seen = {sample.text for sample in model.sample(200, seed=0) if sample.seen}
    assert seen == {"red fox", "red hen", "old 狐狸"}


def test_the_documented_formula_reads_the_file(tmp_path):
    large().save(tmp_path / "small.tally", compact=True)
    header, arrays = container.read(tmp_path / "small.tally")
    data = arrays["columns"].tobytes()

    def bits(start, count):
        return (
            int.from_bytes(data[start // 8 : start // 8 + 8], "little") >> start % 8 & 2**count - 1
        )

    def column(order, kind):
        at = 9 * (4 * (order - 1) + kind)
        directory, blocks, shift, place, base, lowest, slope, size, _ = header["compact"][at:][:9]
        for i in range(size):
            entry = directory + (i >> shift) * (place + base)
            width = bits(entry, 6)
            start = blocks + (bits(entry + 6, place - 6) << shift) + i % 2**shift * width
            yield lowest + slope * i + bits(entry + place, base) + bits(start, width)

    large().save(tmp_path / "plain.tally")
    _, plain = container.read(tmp_path / "plain.tally")
    assert list(column(2, 0)) == plain["tokens.2"].tolist()
    assert list(column(3, 2)) == plain["children.3"].tolist()
