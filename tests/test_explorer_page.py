"""The explorer in a real browser."""

import contextlib
import importlib.util
import re
import shutil

import pytest
from conftest import require
from test_explorer import exploring

import tallygram as tg

FLAGS = [
    "--disable-gpu", "--disable-quic", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
PATIENCE = 90_000  # Milliseconds: a first request may compile.


@pytest.fixture(scope="module")
def playwright():
    require(importlib.util.find_spec("playwright"), "needs playwright: install the dev extra")
    module = importlib.import_module("playwright.sync_api")
    module.expect.set_options(timeout=PATIENCE)
    return module


@pytest.fixture(scope="module")
def expect(playwright):
    return playwright.expect


@pytest.fixture(scope="module")
def visit(playwright):
    """Open an address. A script error, a dialog or a request to elsewhere fails the test."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "needs Chromium: apt install chromium")

    @contextlib.contextmanager
    def opened(address, locale="en-US", **options):
        page, faults = browser.new_page(locale=locale, **options), []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent))
        page.goto(address)
        for ready in "#samples li", "#choices .bar", "#coloured .token":
            page.wait_for_selector(ready)
        yield page
        page.close()
        assert not faults

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=FLAGS)
        yield opened
        browser.close()


@pytest.fixture(scope="module")
def address(visit, names):
    with exploring(names) as (address, _):
        yield address


@pytest.fixture
def page(visit, address):
    with visit(address) as page:
        yield page


@pytest.fixture(scope="module")
def parts(names):
    return tg.split(names)


def bigram(lines, alpha=1):
    return tg.train(lines, order=2, smoothing=tg.Additive(alpha))


def loss(model, lines):
    return f"{model.evaluate(lines).loss:.4f}"


def cell(page, row, column):
    return page.locator(f"td[title^='{row} → {column}:']")


def test_a_click_shows_the_row_its_total_and_the_division(page, expect, parts):
    text = "".join(f"{name}." for name in parts[0])
    count, total = text.count("n."), text.count("n")
    cell(page, "n", ".").click()
    expect(page.locator("#row-title")).to_have_text(f"After “n”: {total:,} in all")
    expect(page.locator(".fraction span")).to_have_text(
        [f"{count:,}", f"{total:,}", f"{count:,} + 1", f"{total:,} + 1 × 27"]
    )
    results = [f"{count / total:.4f}", f"{(count + 1) / (total + 27):.4f}"]
    expect(page.locator("#division strong")).to_have_text(results)
    expect(page.locator("#row .bar").nth(1)).to_have_text(f"a{text.count('na'):,}")
    page.get_by_label("Counts").check()
    expect(cell(page, "n", ".")).to_have_attribute("title", f"n → .: {count:,}")


def test_the_losses_follow_the_controls(page, expect, parts):
    train, valid, _ = parts
    for _ in range(4):
        page.press("#slider", "ArrowRight")
    expect(page.locator("[name=alpha]")).to_have_value("10")
    expect(page.locator("#train-loss")).to_have_text(loss(bigram(train, 10), train))
    expect(page.locator("#valid-loss")).to_have_text(loss(bigram(train, 10), valid))
    expect(page.locator("#uniform-loss")).to_have_text("3.2958")
    page.fill("[name=alpha]", "0")
    expect(page.locator("#valid-loss")).to_have_text("∞")
    expect(page.locator("#loss-note")).to_contain_text("probability 0")
    page.fill("[name=alpha]", "-1")
    expect(page.locator("#fit-error")).to_contain_text("must be a number")
    page.select_option("[name=smoothing]", "kneser-ney")
    page.select_option("[name=order]", "4")
    expect(page.locator("#valid-loss")).to_have_text(loss(tg.train(train, order=4), valid))
    expect(page.locator("#slider")).to_be_disabled()
    expect(page.locator("#fit-error")).to_be_hidden()


def test_the_test_loss_needs_a_choice_and_a_request(page, expect, parts):
    train, _, test = parts
    expect(page.locator("#reveal")).to_be_disabled()
    page.click("#choose")
    asked = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert [name for name in asked if name.endswith(("/fit", "/test"))] == [f"{page.url}api/fit"]
    page.click("#reveal")
    expect(page.locator("#test-result strong")).to_have_text(loss(bigram(train), test))
    page.fill("[name=alpha]", "2")
    expect(page.locator("#reveal")).to_be_disabled()
    page.click("#choose")
    page.click("#reveal")
    expect(page.locator("#test-result")).to_contain_text("second validation part")


def test_samples_follow_the_seed_and_the_rules(page, expect, parts):
    page.fill("[name=seed]", "7")
    page.fill("[name=prefix]", "ma")
    page.click("summary")
    page.fill("[name=max_length]", "4")
    for seed in 7, 8:  # Asking again moves on to the next seed.
        page.press("[name=prefix]", "Enter")
        texts = bigram(parts[0]).sample(12, seed=seed, prefix="ma", max_length=4).texts
        expect(page.locator("#samples bdi")).to_have_text(texts)
        marks = ["seen" if text in parts[0] else "new" for text in texts]
        expect(page.locator("#samples .mark")).to_have_text(marks)


def test_a_draw_goes_step_by_step(page, expect, parts):
    model = bigram(parts[0])
    text = model.sample(1, seed=0)[0].text
    page.click("#step")
    expect(page.locator("#drawn .token")).to_have_text([".", text[0]])
    expect(page.locator("#choices .selected")).to_have_text(
        f"{text[0]}{model.predict()[text[0]]:.4f}"
    )
    page.click("#finish")
    expect(page.locator("#drawn .token")).to_have_text(list(f".{text}."))
    page.click("#step")
    expect(page.locator("#drawn .token")).to_have_text(["."])


def test_typed_text_is_coloured_by_surprise(page, expect, parts):
    page.fill("#text", "anxq")
    expect(page.locator("#score-note strong")).to_have_text(loss(bigram(parts[0]), ["anxq"]))
    expect(page.locator("#coloured bdi")).to_have_text(list("anxq."))
    colours = page.eval_on_selector_all(
        "#coloured .token", "(all) => all.map((one) => getComputedStyle(one).backgroundColor)"
    )
    lightness = [float(re.search(r"oklab\(([\d.]+)", colour)[1]) for colour in colours]
    assert lightness[1] > lightness[2]  # n after a is common; x after n is not.
    page.fill("#text", "a王")
    expect(page.locator("#coloured .unknown")).to_have_text("王∞")


def test_it_works_by_keyboard(page, expect):
    stops = []
    for _ in range(17):
        page.keyboard.press("Tab")
        stops.append(
            page.evaluate(
                "(({id, name, tagName}) => id || name || tagName)(document.activeElement)"
            )
        )
    assert stops == [
        "language", "smoothing", "order", "slider", "alpha", "choose", "view", "TD", "seed", "n",
        "prefix", "suffix", "BUTTON", "SUMMARY", "step", "finish", "text",
    ]  # fmt: skip
    page.focus("td[tabindex='0']")
    for key in "Home", "ArrowLeft", "ArrowDown", "ArrowRight", "ArrowRight":
        page.keyboard.press(key)
    expect(page.locator("#division h3")).to_have_text("From “a” to “b”")
    expect(cell(page, "a", "b")).to_be_focused()


def test_chinese_labels_on_a_narrow_screen(visit, address, expect):
    with visit(address, "zh-CN", viewport={"width": 360, "height": 700}) as page:
        expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
        for label in page.locator("h2, h3, main button, .mark").all_inner_texts():
            assert re.search("[一-鿿]", label)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.click("#language")
        expect(page.locator("#row-title")).to_contain_text("After the start")
        assert not re.search("[一-鿿]", page.inner_text("main"))


def test_a_corpus_stays_text(visit, expect, tmp_path):
    words = ["<script>alert(1)</script>", "<img/src=x/onerror=alert(2)>", '"q"', "it's", "$&${x}$"]
    path = tmp_path / "<b>$'.txt"
    path.write_text(" ".join(words))
    with exploring(path, "--unit", "word") as (address, _), visit(address) as page:
        expect(page.locator("#corpus")).to_contain_text(path.name)
        expect(page.locator("#test")).to_be_hidden()
        expect(page.locator("th[scope=col]")).to_have_text([".", *sorted(words)])
        page.fill("[name=alpha]", "0")
        expect(page.locator("#samples bdi")).to_have_text([" ".join(words)] * 12)
        page.fill("#text", " ".join(words))
        expect(page.locator("#coloured bdi")).to_have_text([*words, "."])
        expect(page.locator("#steps")).to_have_attribute("aria-busy", "false")
        page.click("#finish")
        expect(page.locator("#drawn .token")).to_have_text([".", *words, "."])
        assert page.locator("main script, main img, body b").count() == 0

        notebook = tg.train(path, unit="word", order=2, smoothing=tg.Additive(0)).sample(1)
        page.set_content(notebook._repr_html_())
        expect(page.locator("td").first).to_have_text(" ".join(words))
