"""The rows that `score` prints are made in compiled code, and must be what Python would print."""

import io
import math

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.runtime.arrays import U8, Out
from tallygram.runtime.decimals import LONGEST, put_fixed, put_whole
from tallygram.runtime.kernels import kernel
from tallygram.runtime.layout import escaped

MODEL = tg.train(["ab", "a\\b"], order=2, alpha=0)
TIES = st.integers(0, 10**9).map(lambda n: (n + 0.5) / 1e6) | st.integers(0, 9999).map(
    lambda n: n / 128
)


@kernel
def write_both(whole: int, value: float, out: Out[U8]) -> int:
    return put_fixed(out, put_whole(out, 0, whole, 1), value, 6)


@given(st.integers(0, 2**63 - 1), st.floats(-9e18, 9e18) | st.floats(-2, 2) | TIES)
@example(0, -0.0)
@example(10, -math.inf)
@example(9, math.inf)
@example(2**63 - 1, -9e18)
@example(1, 9.9999995)
def test_numbers_are_rounded_as_python_rounds_them(whole, value):
    out = np.zeros(2 * LONGEST, np.uint8)
    neighbours = [math.nextafter(value, way) for way in (-1e19, 1e19) if math.isfinite(value)]
    for near in value, *neighbours:
        assert out[: write_both(whole, near, out)].tobytes().decode() == f"{whole}{near:.6f}"


def test_a_logarithm_beyond_all_use_is_written_as_infinite():
    """A KenLM binary can hold a log probability of -1e30."""
    out = np.zeros(2 * LONGEST, np.uint8)
    assert out[: write_both(7, -1e30, out)].tobytes() == b"7-inf"


@given(st.lists(st.text('ab"\\\t\n\r \x1b\x85\u2028\xa0中', max_size=4), max_size=4), st.booleans())
def test_a_row_has_its_figures_and_its_escaped_text(texts, as_lines):
    if as_lines:
        texts = [text.replace("\n", "").replace("\r", "") for text in texts]
    MODEL.write_scores(texts, file := io.BytesIO())
    table = MODEL.score_table(texts)
    names = "loss", "log_prob", "predictions", "unknown", "loss_spelled", "perplexity", "repeated"
    rows = zip(*(table[name] for name in names), map(escaped, texts), strict=True)
    expected = ["{:.6f}\t{:.6f}\t{}\t{}\t{:.6f}\t{:.6f}\t{:.6f}\t{}\n".format(*row) for row in rows]
    assert file.getvalue().decode() == "".join(expected)
