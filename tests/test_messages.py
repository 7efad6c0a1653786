"""A message names the Python keyword in Python, and the flag at the command line."""

import pickle

import pytest

import tallygram as tg
from tallygram.runtime.messages import with_keywords


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--top-k must be 1", "`top_k` must be 1"),
        ("use --order 2, or --size 1,000.", "use `order=2`, or `size=1_000`."),
        ("the model's --unit word (--format tabs)", 'the model\'s `unit="word"` (`format="tabs"`)'),
        ("give --valid text", "give `valid` text"),
        ("'a --order b' in --old.txt, by `sample --novel`", None),
    ],
)
def test_flags_become_keywords_and_quoted_text_stays(flags, keywords):
    assert with_keywords(flags) == (keywords or flags)


def test_one_error_in_both_places(cli, names):
    with pytest.raises(tg.UsageError, match=r"^`top_k` must be a whole number") as caught:
        tg.train(["ab"]).sample(top_k=0)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.options, error.fields["least"]) == ("whole_number", ("top_k",), 1)
    assert "error: --order must be" in cli("train", names, "-o", "m", "--order", 0, status=2).err


def test_one_warning_in_both_places(cli, caplog):
    tg.train(["ab"]).save("m.tally")
    tg.load("m.tally").evaluate(["AB"])
    assert "train with `lowercase`" in caplog.text
    assert "train with --lowercase" in cli("eval", "m.tally", "-", stdin=b"AB").err
