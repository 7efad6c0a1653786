"""The explorer's main jobs in Firefox. Playwright cannot drive Debian's build; Marionette can."""

import importlib.util
import shutil
import subprocess
import time
from urllib.parse import urlsplit

import pytest
from conftest import require
from test_explorer import serving, warmed

import tallygram as tg
from tallygram.web.explorer import Explorer

PATIENCE = 15  # Seconds. The kernels are compiled before any page opens.


class Page:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def type(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.driver.execute_script(script, [selector])

    def expect(self, selector, texts):
        deadline = time.monotonic() + PATIENCE
        while self.texts(selector) != texts and time.monotonic() < deadline:
            time.sleep(0.05)
        assert self.texts(selector) == texts

    def open(self, address):
        self.driver.navigate(f"{address}?lang=en")
        self.expect(".present", ["now 1", "now 2"])


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    require(program, "needs Firefox: apt install firefox-esr")
    require(
        importlib.util.find_spec("marionette_driver"), "needs Marionette: install the dev extra"
    )
    from marionette_driver.marionette import Marionette

    # On port 0, Firefox takes a free port and writes its number into the profile.
    profile = tmp_path_factory.mktemp("firefox")
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    command = program, "--headless", "--marionette", "--no-remote", "--profile", profile
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 4 * PATIENCE
            while not (port.exists() and port.read_text()):
                assert time.monotonic() < deadline, "Firefox did not start"
                time.sleep(0.1)
            driver = Marionette("127.0.0.1", int(port.read_text()))
            driver.start_session()
            yield Page(driver)
            driver.delete_session()
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def parts(names):
    return tg.split(names)


@pytest.fixture(scope="module")
def explorer(parts):
    return warmed(Explorer("names.txt", *parts))


@pytest.fixture
def page(firefox, explorer):
    with serving(explorer) as address:
        firefox.open(address)
        yield firefox


def test_contexts_curves_and_the_unknown_class(page, parts):
    page.find("option[value=kneser-ney]").click()
    page.find("[name=order] option[value='5']").click()
    page.type("#so-far", "ma")
    text, p = "".join(f".{name}" for name in parts[0]), tg.train(parts[0]).predict("ma")["r"]
    counts = [f"{text.count(ngram):,}" for ngram in (".mar", "mar", "ar")]
    page.expect("#next tbody tr:first-child > *", ["r", f"{p:.4f}", *counts])
    page.expect(".present", ["now 5"])
    page.expect("#table .unknown", ["<unk>"])
    page.type("[name=prefix]", "ma")
    page.expect("#drawn .token", [".", "m", "a"])


def test_the_seed_and_only_new_ones(page, parts):
    model = tg.train(parts[0], order=2, alpha=1)
    page.type("[name=seed]", "42")
    for button, seed in ("#draw", 42), ("#draw", 42), ("#more", 43):
        page.find(button).click()
        page.expect("#samples bdi", model.sample(12, seed=seed).texts)
    page.find("summary").click()
    page.type("[name=prefix]", parts[2][0])
    page.type("[name=max_length]", str(len(parts[2][0])))
    page.find("[name=novel]").click()
    page.find("#draw").click()
    page.expect("#samples bdi", [])
    assert "“Only new ones”" in page.find("#sample-error").text


def test_errors_in_chinese_and_no_stale_results(page):
    page.find("summary").click()
    page.type("[name=top_p]", "abc")  # Unlike Chromium, Firefox lets letters into a number box.
    page.find("summary").click()
    page.find("#draw").click()
    page.expect("#sample-error", ["“Top-p” needs a number."])
    page.find("#language").click()
    page.expect("#sample-error", ["“Top-p”需要填一个数。"])
    page.type("[name=alpha]", "x")
    page.expect("#fit-error", ["“alpha”需要填一个数。"])
    page.expect("#losses .bar, .token, figure svg", [])


def test_a_page_reloads_when_another_run_has_its_port(firefox, explorer):
    with serving(explorer) as address:
        firefox.open(address)
    with serving(Explorer("other.txt", ["xy"], [], []), urlsplit(address).port):
        firefox.find("#draw").click()
        firefox.expect("#table th[scope=col]", [".", "x", "y"])


def test_pasted_words_and_their_settings_outlast_a_reload(page):
    page.find("#own").click()
    page.type("textarea", "ab, ba")
    page.find("#count").click()
    page.expect("#table th[scope=col]", [".", "a", "b"])
    page.type("[name=alpha]", "0")
    page.find("[value=counts]").click()
    page.driver.refresh()
    page.expect("#table tr:nth-child(2) td", ["0", "1", "1"])
    page.expect("#train-loss", ["0.6931"])
