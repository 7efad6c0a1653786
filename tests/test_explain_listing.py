"""The listing of `score --explain` shows what `explain` gives, as Python would print it."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg

LINES = ["a b 你好", "b a b", "a a a a a a a"]
MODELS = [
    tg.train(LINES, unit="word", order=3),
    tg.train(LINES, unit="word", order=2, alpha=1e-7),
    tg.train(LINES, unit="word", order=2, alpha=0),
]


def listing(model, texts, **options):
    model.write_scores(texts, written := io.BytesIO(), explain=True, **options)
    return written.getvalue().decode()


def test_columns_line_up_after_wide_characters():
    assert listing(MODELS[2], ["b 你好", "", "abcdefgh"]).splitlines() == [
        "b 你好",
        "  token  probability     loss  context",
        "  b         0.333333   1.0986        1",
        "  你好      0.333333   1.0986        1",
        "  </s>             1   0.0000        1",
        "  loss 0.732408, log probability -2.197225",
        "",
        "",
        "  token  probability     loss  context",
        "  </s>             0      inf        0",
        "  loss inf, log probability -inf",
        "",
        "abcdefgh",
        "  token     probability     loss  context",
        "  abcdefgh            0      inf        0  unknown",
        "  </s>                0      inf        0",
        "  loss inf, log probability -inf; with spelling, loss inf",
        "",
    ]


def assert_same_rows(model, texts, end):
    lines = listing(model, texts, end=end).splitlines()
    rows = [line.split() for line in lines if line.startswith("  ") and line.strip()]
    assert [row for row in rows if row[0] not in ("token", "loss")] == [
        [str(token), f"{probability:.6g}", f"{loss:.4f}", str(context)]
        + ["unknown"] * (kind == "unknown")
        for text in texts
        for token, kind, probability, loss, context in model.explain(text, end=end)
    ]
    assert [row[0] for row in rows].count("loss") == len(texts)


@pytest.mark.parametrize("model", MODELS)
@given(
    st.lists(st.lists(st.sampled_from(["a", "b", "你好", "z" * 50])).map(" ".join)), st.booleans()
)
def test_each_row_is_one_of_explain(model, texts, end):
    assert_same_rows(model, texts, end)


def test_a_record_may_be_longer_than_what_is_written_at_once():
    assert_same_rows(MODELS[0], ["a", "a b z " * 25_000, "", "b"], True)
