"""The explorer in a real browser."""

import contextlib
import csv
import importlib.util
import re
import shutil
from itertools import chain
from urllib.parse import urlsplit

import pytest
from conftest import require
from test_explorer import exploring, serving, warmed

import tallygram as tg
from tallygram.web.explorer import Explorer

FLAGS = [
    "--disable-gpu", "--disable-quic", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
PATIENCE = 15_000  # Milliseconds. The kernels are compiled before any page opens.
READY = "#samples li", "#choices .bar", "#coloured .token"
LAPTOP = {"width": 1366, "height": 730}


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
def visit(playwright, explorer):
    """Open an address. A script error, a dialog or a request to elsewhere fails the test."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "needs Chromium: apt install chromium")

    @contextlib.contextmanager
    def opened(address, locale="en-US", query="", ready=READY, **options):
        page, faults = browser.new_page(locale=locale, **options), []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent))
        page.goto(address + query)
        for selector in ready:
            page.wait_for_selector(selector)
        yield page
        page.close()
        assert not faults

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=FLAGS)
        yield opened
        browser.close()


@pytest.fixture(scope="module")
def explorer(parts):
    return warmed(Explorer("names.txt", *parts))


@pytest.fixture(scope="module")
def address(explorer):
    with serving(explorer) as address:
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


def draw(page, **rules):
    for name, value in rules.items():
        page.fill(f"[name={name}]", str(value))
    page.click("#draw")


def paste(page, words, form=None):
    if page.locator("#paste").is_hidden():
        page.click("#own")
    page.fill("textarea", words)
    if form:
        page.select_option("[name=form]", form)
    with page.expect_event("load"):
        page.click("#count")
    page.wait_for_selector("#samples li")


def saved(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def saved_rows(page):
    with saved(page, "#save-csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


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
    expect(page.locator("#fit-error")).to_contain_text("“alpha” must be a number of 0 or more.")
    page.select_option("[name=smoothing]", "kneser-ney")
    page.select_option("[name=order]", "4")
    expect(page.locator("#valid-loss")).to_have_text(loss(tg.train(train, order=4), valid))
    expect(page.locator("#slider")).to_be_disabled()
    expect(page.locator("#no-alpha")).to_be_visible()
    expect(page.locator("#fit-error")).to_be_hidden()


def test_the_test_loss_needs_a_choice_and_is_not_forgotten(page, expect, parts):
    train, _, test = parts
    expect(page.locator("#reveal")).to_be_disabled()
    page.click("#choose")
    asked = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert [name for name in asked if name.endswith(("/fit", "/test"))] == [f"{page.url}api/fit"]
    page.click("#reveal")
    expect(page.locator("#test-result strong")).to_have_text(loss(bigram(train), test))
    page.reload()
    expect(page.locator("#test-note")).to_contain_text("You have seen the test loss")
    page.click("#choose")
    page.fill("[name=alpha]", "2")
    expect(page.locator("#reveal")).to_be_disabled()
    page.click("#choose")
    page.click("#reveal")
    expect(page.locator("#test-result")).to_contain_text("second validation part")
    page.reload()
    expect(page.locator("#test-result")).to_contain_text("second validation part")


def test_the_seed_is_used_as_typed_and_another_button_gives_more(page, expect, parts):
    train, valid, test = parts

    def check(seed, order=2):
        model = tg.train(train, order=order, alpha=1)
        texts = model.sample(12, seed=seed, prefix="ma", max_length=4).texts
        expect(page.locator("#sample")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#samples bdi")).to_have_text(texts)
        marks = [
            "seen" if t in train else "held out" if t in valid + test else "new" for t in texts
        ]
        expect(page.locator("#samples .mark")).to_have_text(marks)
        expect(page.locator("[name=seed]")).to_have_value(str(seed))

    page.click("summary")
    for _ in range(2):
        draw(page, seed=42, prefix="ma", max_length=4)
        check(42)
    page.select_option("[name=order]", "3")
    page.press("[name=prefix]", "Enter")
    check(42, order=3)
    page.click("#more")
    check(43, order=3)


def test_any_context_shows_its_counts_and_next_tokens(page, expect, parts):
    page.select_option("[name=smoothing]", "kneser-ney")
    page.select_option("[name=order]", "5")
    page.fill("#so-far", "ma")
    text, p = "".join(f".{name}" for name in parts[0]), tg.train(parts[0]).predict("ma")["r"]
    counts = [f"{text.count(ngram):,}" for ngram in (".mar", "mar", "ar")]
    expect(page.locator("#next tbody tr:first-child > *")).to_have_text(["r", f"{p:.4f}", *counts])
    expect(page.locator("#next thead th").nth(3)).to_have_text("Count after “m a”")
    page.fill("[name=prefix]", "ma")
    expect(page.locator("#drawn .token")).to_have_text([".", "m", "a"])
    expect(page.locator("#choices .bar").first).to_have_text(f"r{p:.4f}")
    page.select_option("[name=smoothing]", "additive")
    page.fill("[name=alpha]", "0")
    page.fill("#so-far", "qqa")
    expect(page.locator("#next tbody td").first).to_have_text("0/0")


def test_curves_mark_the_present_and_the_best_settings(page, expect, parts):
    train, valid, _ = parts
    page.fill("[name=alpha]", "0.7")
    page.select_option("[name=order]", "5")
    losses = {n: loss(tg.train(train, order=n, alpha=0.7), valid) for n in range(1, 9)}
    titles = [f"Order {order} · Validation {figure}" for order, figure in losses.items()]
    expect(page.locator("#order-curve .valid title")).to_have_text(titles)
    best = min(losses, key=losses.get)
    expect(page.locator("#order-curve")).to_contain_text(f"lowest at order {best}: {losses[best]}")
    expect(page.locator(".present")).to_have_text(["now 0.7", "now 5"])
    figure = loss(tg.train(train, order=5, alpha=0.7), train)
    point = page.locator("#alpha-curve .train circle", has_text=f"alpha 0.7 · Training {figure}")
    line = page.locator("#alpha-curve .present line")
    expect(point).to_have_attribute("cx", line.get_attribute("x1"))


def test_only_new_ones_leaves_out_every_part(page, expect, parts):
    name = parts[2][0]
    page.click("summary")
    draw(page, prefix=name, max_length=len(name), n=1)
    expect(page.locator("#samples li")).to_have_text([f"{name}held out"])
    page.check("[name=novel]")
    draw(page)
    expect(page.locator("#sample-error")).to_contain_text("No sample can obey")
    expect(page.locator("#samples li")).to_have_count(0)
    draw(page, prefix="l", max_length=3, n=100)
    expect(page.locator("#samples .new")).to_have_count(100)
    assert set(page.locator("#samples bdi").all_inner_texts()).isdisjoint(chain(*parts))


def test_errors_use_the_page_s_labels_and_follow_its_language(visit, address, expect):
    with visit(address, "zh-CN") as page:
        error = page.locator("#sample-error")
        page.click("summary")
        draw(page, prefix="a", suffix="n", min_length=5, max_length=3)
        expect(error).to_have_text(
            "没有样本能满足“最短（字符数）”= 5 和“最长（字符数）”= 3。请放宽规则。"
        )
        draw(page, suffix="王", max_length=9)
        expect(error).to_have_text("没有样本能满足“结尾是”= 王。训练集里没有“王”。")
        page.click("#language")
        expect(error).to_have_text(
            "No sample can obey “Ends with” = 王. The training part has no “王”."
        )
        page.fill("[name=alpha]", "")
        expect(page.locator("#fit-error")).to_have_text("“alpha” needs a number.")
        page.click("#language")
        expect(page.locator("#fit-error")).to_have_text("“alpha”需要填一个数。")


def test_a_bad_value_under_closed_rules_is_shown(page, expect):
    for name, keys, message in [
        ("top_p", "2", "“Top-p” must be a number from 0 to 1."),
        ("min_length", "1e", "“Shortest (characters)” needs a number."),
        ("pattern", "(", "“Regular expression” is not valid"),
    ]:
        page.evaluate("document.querySelector('details').open = true")
        page.locator(f"[name={name}]").press_sequentially(keys)
        page.click("summary")
        draw(page)
        expect(page.locator("#sample-error")).to_contain_text(message)
        expect(page.locator(f"[name={name}]")).to_be_visible()
        page.fill(f"[name={name}]", "")


def test_an_unknown_prefix_gets_a_warning(page, expect):
    draw(page, prefix="Em")
    for panel in "sample", "steps":
        expect(page.locator(f"#{panel}-warning")).to_contain_text("has no “E”")
    draw(page, prefix="em")
    expect(page.locator("#sample-warning")).to_be_hidden()


def test_settings_that_fail_leave_no_results(visit, expect, explorer, parts):
    def check_empty(reason, elsewhere):
        expect(page.locator("#fit-error")).to_contain_text(reason)
        draw(page)
        expect(page.locator("#sample-error")).to_contain_text(elsewhere)
        results = "#samples li, #losses .bar, #choices .bar, .token, td, figure svg"
        expect(page.locator(results).locator("visible=true")).to_have_count(0)
        expect(page.locator("#choose")).to_be_disabled()

    with contextlib.ExitStack() as first:
        address = first.enter_context(serving(explorer))
        with visit(address) as page:
            height = page.locator("#pairs").bounding_box()["height"]
            page.fill("[name=alpha]", "")
            check_empty("needs a number", "gave no model")
            assert page.locator("#pairs").bounding_box()["height"] == pytest.approx(height, abs=1)
            first.close()
            page.fill("[name=alpha]", "5")
            check_empty("does not answer", "does not answer")
            expect(page.locator("main")).not_to_contain_text("gave no model")
            with serving(explorer, urlsplit(address).port):
                draw(page)
                texts = bigram(parts[0], 5).sample(12, seed=0).texts
                expect(page.locator("#samples bdi")).to_have_text(texts)


def test_a_page_reloads_when_another_run_has_its_port(visit, expect, explorer):
    with contextlib.ExitStack() as first:
        address = first.enter_context(serving(explorer))
        with visit(address) as page:
            page.wait_for_selector("#order-curve svg")
            first.close()
            with serving(Explorer("other.txt", ["xy"], [], []), urlsplit(address).port):
                page.fill("[name=alpha]", "2")
                expect(page.locator("#corpus")).to_contain_text("other.txt")
                expect(page.locator("#table th[scope=col]")).to_have_text([".", "x", "y"])


def test_kneser_ney_shows_the_unknown_class_and_explains_its_baseline(visit, expect):
    with serving(Explorer("", ["aba", "ada"], [], [])) as address, visit(address) as page:
        expect(page.locator("#baseline-note")).to_have_text(
            "Uniform is ln 4: 3 tokens and the end."
        )
        page.select_option("[name=smoothing]", "kneser-ney")
        expect(page.locator("#baseline-note")).to_contain_text("ln 5: 3 tokens, the end, and <unk>")
        titles = [each.get_attribute("title") for each in page.locator("[title^='a →']").all()]
        assert sum(float(title.split()[-1]) for title in titles) == pytest.approx(1, abs=3e-4)
        cell(page, "a", "<unk>").click()
        expect(page.locator("#division h3")).to_have_text("From “a” to “<unk>”")
        page.select_option("[name=smoothing]", "additive")
        expect(page.locator("#division h3")).to_have_text("From “a” to “d”")


def test_words_open_on_readable_samples(visit, expect):
    lines = [f"the cat number {n} sat on the mat" for n in range(300)]
    with serving(Explorer("", lines, [], [], unit="word")) as address, visit(address) as page:
        texts = page.locator("#samples bdi").all_inner_texts()
        assert sum(text.startswith("the cat number") for text in texts) == 6
        assert max(len(text.split()) for text in texts) < 30
        expect(page.get_by_label("Longest (words)")).to_be_visible()
        expect(page.locator("[name=pattern]")).to_be_disabled()
        expect(page.get_by_text("A regular expression matches characters")).to_be_visible()


def test_an_input_method_sends_only_finished_text(visit, expect):
    # The last of these characters is too rare for the table of pairs.
    lines = [f"王{chr(0x4E00 + n)}" for n in range(100)] + ["王龙飞"]
    with serving(Explorer("", lines, [], [])) as address, visit(address, "zh-CN") as page:
        sent, keyboard = [], page.context.new_cdp_session(page)
        page.on("request", lambda request: sent.append(request.post_data or request.url))
        for order, box in enumerate(["#text", "[name=prefix]", "#so-far"], 3):
            page.fill(box, "")
            keyboard.send(
                "Input.imeSetComposition", {"text": "long", "selectionStart": 4, "selectionEnd": 4}
            )
            # New settings make every panel ask again, in the middle of the composition.
            with page.expect_response("**/score"):
                page.select_option("[name=order]", str(order))
            expect(page.locator(box)).to_have_value("long")
            keyboard.send("Input.insertText", {"text": "龙"})
        expect(page.locator("#coloured bdi")).to_have_text(["龙", "."])
        expect(page.locator("#drawn .token")).to_have_text([".", "龙"])
        expect(page.locator("#next tbody tr:first-child > *")).to_contain_text(["飞", "0", "1"])
        assert sent and not any("long" in body for body in [*sent, page.url])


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
    page.wait_for_selector("#small-alpha")
    for _ in range(24):
        page.keyboard.press("Tab")
        stops.append(
            page.evaluate(
                "(({id, name, tagName}) => id || name || tagName)(document.activeElement)"
            )
        )
    assert stops == [
        "own", "language", "smoothing", "order", "slider", "alpha", "choose", "view", "TD",
        "save-picture", "save-csv", "small-alpha", "so-far", "DIV", "seed", "n", "prefix", "suffix",
        "draw", "more", "SUMMARY", "step", "finish", "text",
    ]  # fmt: skip
    page.focus("td[tabindex='0']")
    for key in "Home", "ArrowLeft", "ArrowDown", "ArrowRight", "ArrowRight":
        page.keyboard.press(key)
    expect(page.locator("#division h3")).to_have_text("From “a” to “b”")
    expect(cell(page, "a", "b")).to_be_focused()


def test_chinese_labels_on_a_narrow_screen(visit, address, expect):
    with visit(address, "zh-CN", viewport={"width": 375, "height": 700}) as page:
        expect(page.locator("html")).to_have_attribute("lang", "zh-CN")
        for label in page.locator("h2, h3, main button, .mark").all_inner_texts():
            assert re.search("[一-鿿]", label)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        expect(page.locator("#pairs .cue")).to_be_visible()
        page.click("#language")
        expect(page.locator("#row-title")).to_contain_text("After the start")
        assert not re.search("[一-鿿]", page.inner_text("main"))
        page.set_viewport_size({"width": 1360, "height": 700})
        expect(page.locator("#pairs .cue")).to_be_hidden()


def test_a_corpus_stays_text(visit, expect, tmp_path):
    words = ["<script>alert(1)</script>", "<img/src=x/onerror=alert(2)>", '"q"', "it's", "$&${x}$"]
    path = tmp_path / "<b>$'.txt"
    path.write_text(" ".join(words))
    explorer = Explorer.of([path], seed=0, preparing={"unit": "word"}, reading={})
    with serving(explorer) as address, visit(address) as page:
        expect(page.locator("#corpus")).to_contain_text(path.name)
        expect(page.locator("#test")).to_be_hidden()
        page.select_option("[name=smoothing]", "additive")
        expect(page.locator("#table th[scope=col]")).to_have_text([".", *sorted(words)])
        page.fill("[name=alpha]", "0")
        expect(page.locator("#samples bdi")).to_have_text([" ".join(words)] * 6)
        page.fill("#text", " ".join(words))
        expect(page.locator("#coloured bdi")).to_have_text([*words, "."])
        expect(page.locator("#steps")).to_have_attribute("aria-busy", "false")
        page.click("#finish")
        expect(page.locator("#drawn .token")).to_have_text([".", *words, "."])
        assert page.locator("main script, main img, body b").count() == 0

        notebook = tg.train(path, unit="word", order=2, smoothing=tg.Additive(0)).sample(1)
        page.goto("about:blank")  # Otherwise a late answer would look for the old page.
        page.set_content(notebook._repr_html_())
        expect(page.locator("td").first).to_have_text(" ".join(words))


@pytest.mark.parametrize(
    ("locale", "name", "shorter"),
    [("en-US", "overfitting", "shorter context"), ("zh-CN", "过拟合", "短")],
)
def test_the_lessons_lead_to_a_curve_that_overfits(visit, address, expect, locale, name, shorter):
    with visit(address, locale) as page:
        expect(page.locator("#order-lesson")).to_contain_text(name)
        expect(page.locator("#context-lesson")).to_contain_text(shorter)
        page.click("#small-alpha")
        expect(page.locator("#order-curve .quiet")).to_contain_text("0.01")
        expect(page.locator("#small-alpha")).to_be_hidden()
        titles = page.locator("#order-curve circle title").all_text_contents()
        losses = [float(title.split()[-1]) for title in titles]
        assert losses[7] < losses[2] and losses[15] > losses[10]  # Orders 8 and 3 of each curve.
        for smoothing in "kneser-ney", "witten-bell", "uniform":
            before = page.inner_text("#smoother")
            page.select_option("[name=smoothing]", smoothing)
            expect(page.locator("#smoother")).not_to_have_text(before)


def test_a_cell_shows_where_its_probability_comes_from(visit, expect):
    with serving(Explorer("", ["aba", "ada"], [], [])) as address, visit(address) as page:
        cell(page, "a", ".").click()
        # The discounts are 0.5, 1 and 1.5. The end follows 1 token, and the four follow 6 in all.
        # So its share is (1 - 0.5 + 3 / 5) / 6.
        page.select_option("[name=smoothing]", "kneser-ney")
        expect(page.locator(".fraction span")).to_have_text(["2", "4", "2 − 1 + 2 × 0.1833", "4"])
        expect(page.locator("#division strong").last).to_have_text("0.3417")
        expect(page.locator("#division")).to_contain_text("tokens that come before it: 1.")
        # The end is 2 of 8 predictions, of 4 kinds. So its share is (2 + 4 / 5) / (8 + 4).
        page.select_option("[name=smoothing]", "witten-bell")
        expect(page.locator(".fraction span")).to_have_text(["2", "4", "2 + 3 × 0.2333", "4 + 3"])
        expect(page.locator("#division strong").last).to_have_text("0.3857")


def test_with_no_corpus_it_opens_on_the_box_for_pasting(visit, expect):
    with exploring() as (address, _), visit(address, ready=["textarea"]) as page:
        expect(page.locator("#paste-note")).to_contain_text("100,000 characters")
        for words, error in (" ", "no text"), ("a" * 10**6, "limit of 100,000"):
            page.fill("textarea", words)
            page.click("#count")
            expect(page.locator("#paste-error")).to_contain_text(error)
            expect(page.locator("textarea")).to_have_value(words)
        for words, form in (
            ("ab, 王、ba", "char"),
            ("ab\r\n\n王\nba", "char"),
            ("ab 王\nba", "list"),
        ):
            paste(page, words, form)
            expect(page.locator("#corpus")).to_contain_text("Pasted words · 3 training")
            expect(page.locator("#table th[scope=col]")).to_have_text([".", "a", "b", "王"])


def test_a_link_s_settings_wait_for_the_first_words(visit, expect):
    query = "?order=3&seed=7"
    with exploring() as (address, _), visit(address, query=query, ready=["textarea"]) as page:
        paste(page, "xy\nyx")
        expect(page.locator("[name=order]")).to_have_value("3")
        expect(page.locator("[name=seed]")).to_have_value("7")


def test_pasted_words_outlast_a_reload_and_no_other_visitor_sees_them(visit, address, expect):
    with visit(address) as page:
        draw(page, suffix="a")
        paste(page, "xy\nyx")
        page.reload()
        expect(page.locator("#table th[scope=col]")).to_have_text([".", "x", "y"])
        assert page.url == address
        with visit(page.url) as other:
            expect(other.locator("#corpus")).to_contain_text("names.txt")
            expect(other.locator("textarea")).to_have_value("")
            for n in range(8):  # The server forgets the first page's words.
                other.request.post(f"{address}api/paste", data={"words": f"q{n}", "unit": "char"})
        page.fill("[name=alpha]", "0")
        expect(cell(page, "x", "y")).to_have_attribute("title", "x → y: 0.5000")
        page.click("#own")
        page.get_by_text("Back to names.txt").click()
        expect(page.locator("#corpus")).to_contain_text("names.txt")


def test_pasted_text_stays_text_in_the_page_and_in_what_is_saved(page, expect):
    words = ['"q",', "'x", "+1", "-2", "<img/src=x/onerror=alert(1)>", "=1+1", "@A1", "a;=2", "王"]
    paste(page, " ".join(words), "word")
    expect(page.locator("#table th[scope=row]")).to_have_text([".", *words])
    assert page.locator("main img").count() == 0
    page.get_by_label("Counts").check()
    head, *rows = saved_rows(page)
    cells = [".", '"q",', "''x", "'+1", "'-2", words[4], "'=1+1", "'@A1", "a;=2", "王"]
    assert (head, [row[0] for row in rows]) == (["", *cells], cells)
    assert rows[1][1:] == list("0010000000")
    assert saved(page, "#save-picture").read_bytes().startswith(b"\x89PNG")


def test_the_saved_table_is_the_one_shown(visit, page, expect, parts):
    from matplotlib.image import imread

    page.fill("[name=alpha]", "0")
    expect(page.locator("#valid-loss")).to_have_text("∞")
    table = bigram(parts[0], 0).matrix()
    assert [list(map(float, row[1:])) for row in saved_rows(page)[1:]] == pytest.approx(table)
    # The cell of u after q is dark blue, and 50 pixels wide.
    picture = imread(saved(page, "#save-picture"))
    assert (picture[..., 0] < 0.2)[picture[..., 2] > 0.5].sum() > 50 * 50
    lines = [f"王{chr(0x4E00 + n)}" for n in range(100)]
    with serving(Explorer("", lines, [], [])) as address, visit(address) as part:
        head, *rows = saved_rows(part)
        assert head[-1] == "(all others)"
        assert [sum(map(float, row[1:])) for row in rows] == pytest.approx([1] * 30)


def test_a_link_restores_the_screen(visit, address, page, expect, parts):
    page.click("#language")
    page.select_option("[name=smoothing]", "witten-bell")
    page.select_option("[name=order]", "3")
    page.check("[value=counts]")
    page.fill("#so-far", "a&b=#王")
    page.click("summary")
    page.check("[name=unique]")
    draw(page, seed=6, n=5, suffix="a", pattern="[a-m]+")
    page.click("#more")
    model = tg.train(parts[0], order=3, smoothing="witten-bell")
    texts = model.sample(5, seed=7, suffix="a", pattern="[a-m]+", unique=True, truncate_at=200)
    with visit(address, query=page.url.removeprefix(address)) as linked:
        page.reload()
        for each in page, linked:
            expect(each.locator("#samples bdi")).to_have_text(texts.texts)
            expect(each.locator("html")).to_have_attribute("lang", "zh-CN")
            expect(each.locator("[name=pattern]")).to_be_visible()
            expect(each.locator("[value=counts]")).to_be_checked()
            expect(each.locator("#so-far")).to_have_value("a&b=#王")
    with visit(address, query="?order=99&smoothing=%22%5D&view=x&other=1") as mistyped:
        expect(mistyped.locator("#train-loss")).to_have_text(loss(bigram(parts[0]), parts[0]))


def test_old_samples_are_dimmed_and_the_steps_replay_the_new_ones(page, expect, parts):
    page.fill("[name=suffix]", "yn")
    expect(page.locator("#samples")).to_have_css("opacity", "0.4")
    expect(page.locator("#sample-note")).to_contain_text("Press “Draw”")
    draw(page, seed=5, n=2)
    expect(page.locator("#samples")).to_have_css("opacity", "1")
    expect(page.locator("#step-rules")).to_contain_text("model’s own probabilities")
    for seed, place in (5, 0), (5, 1), (6, 0):
        text = bigram(parts[0]).sample(2, seed=seed, suffix="yn", truncate_at=200).texts[place]
        expect(page.locator("#replayed")).to_contain_text(f"{place + 1} of 2, with seed {seed}")
        expect(page.locator("#steps")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#samples bdi").nth(place)).to_have_text(text)
        page.click("#finish")
        expect(page.locator("#drawn .token")).to_have_text(list(f".{text}."))
        page.click("#step")


def test_errors_name_the_true_cause_in_one_language(page, expect):
    error = page.locator("#sample-error")
    page.click("summary")
    draw(page, min_length=5, max_length=3)
    expect(error).to_contain_text("“Shortest (characters)” = 5")
    page.click("#language")
    expect(error).not_to_contain_text(re.compile("[a-z]"))
    page.click("#language")
    for seed in 10**16, 10**20, 10**30:
        draw(page, seed=-1)
        expect(error).to_have_text("“Seed” must be a whole number of 0 or more.")
        draw(page, seed=seed)
        expect(error).to_have_text("“Seed” is too large. The most is 1e+15.")
    page.fill("[name=alpha]", "1e101")
    expect(page.locator("#fit-error")).to_have_text("“alpha” is too large. The most is 1e+100.")
    paste(page, "We go on.\nWe stop.", "word")
    draw(page, suffix=".")
    expect(error).to_contain_text("Rules match whole words")


@pytest.mark.parametrize("locale", ["en-US", "zh-CN"])
def test_the_warning_about_the_test_loss_is_in_view_on_a_laptop(visit, expect, parts, locale):
    train, valid, test = parts
    explorer = Explorer("", train, [*valid, "é"], [*test, "é"])  # Unknown tokens add notes.
    with serving(explorer) as address, visit(address, locale, viewport=LAPTOP) as page:
        for looks, smoothing in enumerate(["additive", "kneser-ney", "witten-bell", "uniform"]):
            page.select_option("[name=smoothing]", smoothing)
            if looks:
                expect(page.locator("#test-note.warning")).to_be_in_viewport(ratio=1)
            page.click("#choose")
            page.click("#reveal")
            expect(page.locator("#test-result strong")).to_have_count(looks + 1)
            expect(page.locator("#test-result strong").first).to_be_in_viewport()
            if looks:
                expect(page.locator("#test-result .error")).to_be_in_viewport(ratio=1)
