"""Scoring without the start or the end."""

import json
import math

import numpy as np
import pytest
from conftest import peer
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

FRAMINGS = [{"start": start, "end": end} for start in (True, False) for end in (True, False)]
MODEL = tg.train(["a b a", "a d a", "a b b a", "d"], unit="word", order=3)
LINES = st.lists(st.sampled_from("abdz"), max_size=5).map(" ".join)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_fragments_score_as_in_kenlm(framing, tmp_path):
    MODEL.save(tmp_path / "m.arpa")
    theirs = peer("kenlm").Model(str(tmp_path / "m.arpa"))
    lines = ["a b a", "", "b", "z a b", "d d a b b", " "]
    sides = {"bos": framing["start"], "eos": framing["end"]}
    expected = [theirs.score(line, **sides) * math.log(10) for line in lines]
    assert MODEL.score_many(lines, **framing) == pytest.approx(expected, abs=1e-5)
    for line in lines:
        full = list(theirs.full_scores(line, **sides))
        ours = MODEL.explain(line, **framing)
        assert [t.context + 1 for t in ours] == [length for _, length, _ in full]
        assert [-t.loss / math.log(10) for t in ours] == pytest.approx([f[0] for f in full])


@given(
    lines=st.lists(LINES.filter(bool), min_size=1, max_size=4), framing=st.sampled_from(FRAMINGS)
)
def test_no_line_is_the_context_of_the_next(lines, framing):
    alone = [MODEL.score(line, **framing) for line in lines]
    assert np.array_equal(MODEL.score_many(lines, **framing), alone)
    assert MODEL.score("\n".join(lines), **framing) == pytest.approx(sum(alone))


def test_the_command_counts_only_what_it_predicts(cli):
    tg.train(["aba", "ada"], order=2, smoothing=tg.Additive(1)).save("m.tally")
    out = cli("score", "m.tally", "-", "--no-end", "--json", stdin=b"ab\n\n").out
    fragment, blank = map(json.loads, out.splitlines())
    assert fragment["log_prob"] == pytest.approx(math.log(3 / 6 * 2 / 8))
    assert (fragment["predictions"], blank["predictions"], blank["loss"]) == (2, 0, 0)
    out = cli(
        "score", "m.tally", "-", "--no-start", "--no-end", "--explain", "--json", stdin=b"ab"
    ).out
    assert [(t["token"], t["context"]) for t in json.loads(out)["tokens"]] == [("a", 0), ("b", 1)]


@pytest.mark.parametrize("framing", FRAMINGS)
def test_spaces_count_at_the_open_sides_of_a_fragment(framing):
    model = tg.train(["a b", "b a a"], order=3)
    tokens = [" "] * (not framing["start"]) + [*"a b"] + [tg.END if framing["end"] else " "]
    assert [step.token for step in model.explain(" a b ", **framing)] == tokens
    state, total = model.start() if framing["start"] else model.empty_state(), 0
    for token in tokens:
        log_prob, state = model.advance(state, token)
        total += log_prob
    assert model.score_many([" a b "] * 2, **framing) == pytest.approx([total] * 2)
    assert MODEL.score(" a b ", **framing) == MODEL.score("a b", **framing)
