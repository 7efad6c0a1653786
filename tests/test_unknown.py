"""The warning about unknown tokens names a cause only when it explains most of them."""

import pytest

import tallygram as tg

WORDS = tg.train(["we bake bread , and they sell it ."], unit="word")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("We Bake bread", "letter case. Match"),
        ("we bake bread, and sell it.", "punctuation joined to words. Split"),
        ("Bread, It.", "letter case, and punctuation"),
        ("床前明月光，疑是地上霜。", "no spaces"),
        ("We knead dough daily", None),
        ("nous faisons du pain 床前明月光疑是地上霜", None),
    ],
)
def test_a_cause_is_named_only_if_it_explains_most(text, cause, caplog):
    WORDS.evaluate([text])
    assert "unknown to the model, such as" in caplog.text
    assert cause in caplog.text if cause else "Likely cause" not in caplog.text


@pytest.mark.parametrize(("shouted", "is_named"), [(40_000, False), (200_000, True)])
def test_the_cause_is_judged_on_the_whole_text(shouted, is_named, caplog):
    WORDS.evaluate(["WE BAKE IT"] * shouted + ["nous faisons pain"] * 100_000)
    assert ("letter case" in caplog.text) == is_named
