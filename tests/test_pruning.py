"""Pruning, against hand-worked values, a dense Markov chain and KenLM."""

import dataclasses
import json
import math
import re
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram import pruning
from tallygram.backoff.normalising import as_draft, normalised, to_log_tables
from tallygram.backoff.predict import distribution
from tallygram.counts.table import Trie, owners
from tallygram.pruning import keep_only
from tallygram.runtime.resources import Resources
from tallygram.text.spans import END, START, UNKNOWN

T = """\\data\\
ngram 1=5
ngram 2=3

\\1-grams:
-1	<unk>
-99	<s>	-0.30103
-0.69897	</s>
-0.39794	a	-0.30103
-0.522879	b	-0.30103

\\2-grams:
-0.154902	<s> a
-0.187087	a b
-0.221849	b </s>

\\end\\
"""
SMOOTHERS = [tg.KneserNey(), tg.WittenBell(), tg.Uniform(), *map(tg.Additive, (1, 1e-9, 0))]
SMALL = ["abca", "abab", "cab", "bca", "abc", "aab", "abca"]


@pytest.fixture
def t(tmp_path):
    (tmp_path / "t.arpa").write_text(T)
    return tg.load(tmp_path / "t.arpa")


@pytest.fixture(scope="module")
def model(names):
    return tg.train(names, order=5)


def ngrams(model):
    """List each level's n-grams, as tuples of ids."""
    trie, levels = model._model.trie, [[()]]
    for level, tokens in enumerate(trie.tokens):
        pairs = zip(owners(trie.offsets(level)), tokens.tolist(), strict=True)
        levels.append([(*levels[-1][parent], token) for parent, token in pairs])
    return levels[1:]


def probs_after(model, history):
    return distribution(model._model, np.array(history, np.int32))


def stationary(model):
    """Solve the chain whose states are whole histories, knowing nothing of back-off."""
    states, moves = [(START,)], []
    for n, state in enumerate(states):
        for token, p in enumerate(probs_after(model, state)):
            following = (START,) if token == END else (*state, token)[1 - model.order :]
            if p:
                states += [following] * (following not in states)
                moves.append((n, states.index(following), p))
    chain = np.zeros((len(states), len(states)))
    for source, target, p in moves:
        chain[source, target] += p
    return dict(zip(states, np.linalg.matrix_power(chain, 512)[0], strict=True))


def relative_entropy(full, pruned):
    total = 0.0
    for state, share in stationary(full).items():
        p, q = probs_after(full, state)[1:], probs_after(pruned, state)[1:]
        total += share * (p * np.log(p / q)).sum()
    return total


def without_refitting(model, wanted):
    resources = Resources()
    draft = as_draft(normalised(model._model, "", resources), resources)
    kept = [np.array([wanted(gram) for gram in level]) for level in ngrams(model)]
    (draft,) = keep_only(kept, [draft], resources)
    log_probs, backoffs = to_log_tables(draft, resources)
    changes = {"trie": draft.trie, "log_probs": log_probs, "backoffs": backoffs}
    return tg.Model(dataclasses.replace(model._model, **changes))


def test_t_without_a_b(t, saved):
    a, b = 3, 4  # Ids follow the three special tokens, in code-point order.
    pruned = without_refitting(t, lambda gram: gram != (a, b))
    assert pruned.info().ngrams == [5, 2]
    backoffs = safetensors.numpy.load(saved(pruned))["backoffs.1"]
    assert np.exp(backoffs[[START, a, b]]) == pytest.approx([0.5, 1, 0.5], 1e-5)
    assert pruned.score("a b") / math.log(10) == pytest.approx(-0.89963, abs=1e-5)


@pytest.mark.parametrize("smoothing", [tg.KneserNey(), tg.Additive(0.5), tg.Additive(0)])
def test_expected_counts_are_those_of_the_whole_chain(smoothing, monkeypatch):
    monkeypatch.setattr(pruning, "_EXTRA_ROUNDS", 200)
    model, resources = tg.train(SMALL, order=4, smoothing=smoothing), Resources()
    draft = as_draft(normalised(model._model, "", resources), resources)
    counts, shares = (
        pruning.expected_counts(draft, model._model.backoffs, resources),
        stationary(model),
    )
    for n, level in enumerate(ngrams(model)):
        expected = [
            sum(
                share * probs_after(model, state)[gram[-1]]
                for state, share in shares.items()
                if n == 0 or state[-n:] == gram[:-1]
            )
            for gram in level
        ]
        np.testing.assert_allclose(counts.masses[n], expected, rtol=1e-4, atol=1e-12)


def test_the_cheapest_ngram_goes_first(t):
    costs = [
        relative_entropy(t, without_refitting(t, lambda gram, lost=lost: gram != lost))
        for lost in ngrams(t)[1]
    ]
    (lost,) = set(ngrams(t)[1]) - set(ngrams(tg.prune(t, size=7))[1])
    assert lost == ngrams(t)[1][np.argmin(costs)]


def test_the_threshold_is_in_nats_a_token():
    # a is always followed by the end, and each is half of all tokens. Without `a </s>`, the half
    # of the predictions that come after a lose ln 2 each; so with `<s> a`.
    model = tg.train(["a"], order=2, smoothing=tg.Additive(0))
    assert tg.prune(model, threshold=0.99 * math.log(2) / 2).info().ngrams == [4, 2]
    assert tg.prune(model, threshold=1.01 * math.log(2) / 2).info().ngrams == [4]


@pytest.mark.parametrize("size", [8, 14, 22])
def test_refitting_comes_closer_to_the_full_model(size):
    full = tg.train(SMALL, order=3)
    pruned = tg.prune(full, size=size)
    stored = {gram for level in ngrams(pruned) for gram in level}
    plain = without_refitting(full, stored.__contains__)
    assert relative_entropy(full, pruned) < relative_entropy(full, plain)


def test_with_only_unigrams_left_they_are_frequencies():
    pruned = tg.prune(tg.train(["aab", "a"], order=3, smoothing=tg.Additive(0)), size=5)
    assert pruned.order == 1
    assert dict(pruned.predict()) == pytest.approx(
        {"a": 3 / 6, "b": 1 / 6, tg.END: 2 / 6}, abs=0.02
    )


@given(
    st.lists(st.text("abcd", min_size=1, max_size=9), min_size=1, max_size=8),
    st.integers(1, 6),
    st.sampled_from(SMOOTHERS),
    st.floats(0, 1),
)
def test_any_model_prunes_to_a_distribution_of_the_size_asked(lines, order, smoothing, share):
    full = tg.train(lines, order=order, smoothing=smoothing)
    sizes = full.info().ngrams
    size = sizes[0] + int(share * sum(sizes[1:]))
    pruned = tg.prune(full, size=size)
    assert sum(pruned.info().ngrams) == size
    assert pruned.check()
    assert pruned.vocabulary == full.vocabulary
    assert {g for level in ngrams(pruned) for g in level} <= {g for x in ngrams(full) for g in x}
    text = [*lines, *(line[::-1] for line in lines), "a?b"]
    assert (np.isfinite(pruned.score_many(text)) >= np.isfinite(full.score_many(text))).all()


def test_less_pruning_loses_less(model, names):
    pruned = [tg.prune(model, threshold=x) for x in (1e-3, 1e-4, 1e-5, 1e-6, 1e-9)]
    sizes, losses = [sum(p.info().ngrams) for p in pruned], [p.evaluate(names).loss for p in pruned]
    assert sizes == sorted(set(sizes))
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] == pytest.approx(model.evaluate(names).loss, abs=1e-3)
    assert pruned[0].info().settings["pruned_from"] == model.info().ngrams
    assert any(sample.seen for sample in pruned[2].sample(100, seed=0))


@pytest.mark.parametrize("options", [{"size": 10**30}, {"threshold": 0}])
def test_nothing_to_remove_changes_nothing(model, names, options):
    assert np.array_equal(tg.prune(model, **options).score_many(names), model.score_many(names))


def test_imports_come_out_normalised(data):
    for path in sorted((data / "arpa").iterdir()):
        sizes = tg.load(path).info().ngrams
        for size in {sizes[0], (sizes[0] + sum(sizes)) // 2, sum(sizes)}:
            pruned = tg.prune(path, size=size)
            assert pruned.check(), (path.name, size)
            assert sum(pruned.info().ngrams) == size


def test_a_broken_model_is_refused():
    sound = tg.train(SMALL, order=3)._model
    tokens, log_probs = sound.trie.tokens, sound.log_probs
    orphans = Trie((*tokens[:2], np.full_like(tokens[2], START)), sound.trie.children)
    for changes, message in [
        ({"trie": orphans}, "without its suffix"),
        ({"log_probs": (log_probs[0] * np.nan, *log_probs[1:])}, "not a finite number"),
        ({"log_probs": (log_probs[0], log_probs[1] + 900, log_probs[2])}, "overflow"),
    ]:
        with pytest.raises(tg.DataError, match=message):
            tg.prune(tg.Model(dataclasses.replace(sound, **changes)), size=10)


@pytest.mark.parametrize("thresholds", ["0 0 1", "0 1 1"])
def test_better_than_lmplz_at_the_same_size(kjv, kenlm_bin, tmp_path, thresholds):
    arpa = tmp_path / "peer.arpa"
    command = [kenlm_bin / "lmplz", "-o", "5", "-S", "200M", "-T", tmp_path, "--arpa", arpa]
    options = ["--text", kjv["train"], "--prune", *thresholds.split()]
    subprocess.run([*command, *options], check=True, capture_output=True)
    with kjv["test"].open() as text:
        query = [kenlm_bin / "query", "-v", "summary", arpa]
        summary = subprocess.run(query, stdin=text, check=True, capture_output=True, text=True)
    theirs = float(re.findall(r"including OOVs:\s*(\S+)", summary.stdout)[0])
    size = sum(map(int, re.findall(r"^ngram \d=(\d+)", arpa.read_text(), re.MULTILINE)))
    pruned = tg.prune(tg.train(kjv["train"], unit="word"), size=size)
    assert pruned.check()
    assert pruned.evaluate(kjv["test"]).perplexity < 0.99 * theirs


def test_the_same_bytes_on_any_number_of_threads(kjv, tmp_path):
    full = tg.train(kjv["train"], unit="word", order=3)
    for threads in 1, 3:
        tg.prune(full, size=100_000, threads=threads).save(tmp_path / f"{threads}.tally")
    assert (tmp_path / "1.tally").read_bytes() == (tmp_path / "3.tally").read_bytes()


def test_command(cli, t):
    shown = cli("prune", "t.arpa", "--size", 5, "-o", "small.tally").out
    assert shown.split() == "order before after 1 5 5 2 3 0 all 8 5".split()  # noqa: SIM905
    sizes = cli("prune", "t.arpa", "--size", 7, "-o", "small.arpa", "--json").out
    assert json.loads(sizes) == {"before": [5, 3], "after": [5, 2]}
    cli("info", "small.arpa", "--check")
    assert "also an input" in cli("prune", "t.arpa", "--size", 7, "-o", "t.arpa", status=2).err


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ([], 2, "one of --size"),
        (["--size", 7, "--threshold", 1], 2, "one of --size"),
        (["--size", -1], 2, "--size must be"),
        (["--threshold", -1], 2, "--threshold must be"),
        (["--threshold", "nan"], 2, "--threshold must be"),
        (["--size", 4], 1, "keeps all 5 1-grams"),
    ],
)
def test_command_refuses(cli, t, tmp_path, options, status, message):
    assert message in cli("prune", "t.arpa", *options, "-o", "small.tally", status=status).err
    assert not (tmp_path / "small.tally").exists()


def test_a_context_with_no_probability_stays_so(tmp_path):
    """After the end, every token is stored as zero: what rounding leaves is not a distribution."""
    dead = "".join(f"-99\t</s> {token}\n" for token in ("<unk>", "</s>", "a", "b"))
    text = T.replace("2=3", "2=7").replace("-0.187087", dead + "-0.187087")
    (tmp_path / "dead.arpa").write_text(text.replace("-1\t<unk>", "-12\t<unk>"))
    model = tg.load(tmp_path / "dead.arpa")
    model = without_refitting(model, lambda gram: gram != (END, UNKNOWN))
    assert model.check()
    assert model.check().unseen == 1
