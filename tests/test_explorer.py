"""The explorer's answers and its server. Every request goes to a server that the test starts."""

import contextlib
import json
import math
import signal
import socket
import subprocess
import sys
import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import uvicorn

import tallygram as tg
from tallygram.web.app import build
from tallygram.web.explorer import Corpora, Explorer
from tallygram.web.server import address, listen

BIGRAM = {"order": 2, "smoothing": "additive", "alpha": 1}


@contextlib.contextmanager
def exploring(*arguments):
    """Run the real command, and give its address and its process."""
    command = sys.executable, "-m", "tallygram", "explore", *map(str, arguments), "--no-browser"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            yield address, process
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(explorer, port=0):
    """Serve from this process, which is quicker than the command, and give the address."""
    with listen(port) as listener:
        app = build(Corpora(explorer), listener.getsockname()[1])
        running = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        thread = threading.Thread(target=running.run, args=[[listener]])
        thread.start()
        try:
            yield address(listener)
        finally:
            running.should_exit = True
            thread.join()


def warmed(explorer):
    """Compile all that a page may ask for, so that a browser need not wait long for anything."""
    request = {**BIGRAM, "seed": 0, "n": 12, "text": "a", "context": "a"}
    for smoothing in "additive", "kneser-ney":
        asked = {**request, "smoothing": smoothing, "order": 3}
        for answer in explorer.fit, explorer.context, explorer.score, explorer.drawing.steps:
            answer(asked)
        for rules in {"top_p": 0.7}, {"max_length": 1, "novel": True, "unique": True, "n": 99}:
            explorer.drawing.sample(asked | rules)
    explorer.curves(request)
    return explorer


@pytest.fixture(scope="module")
def server(names):
    with exploring(names) as running:
        yield running


@pytest.fixture
def ask(server):
    def request(path, body=BIGRAM, method="POST", **headers):
        with contextlib.closing(HTTPConnection(urlsplit(server[0]).netloc)) as connection:
            sent = json.dumps(body).encode() if isinstance(body, dict) else body
            connection.request(method, path, sent, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    return request


@pytest.fixture
def tiny():
    return Explorer("tiny", ["aba", "ada"], ["aa", "az"], ["a"])


def test_the_table_and_the_losses(tiny):
    corpus, fit = tiny.corpus({}), tiny.fit(BIGRAM)
    assert corpus["tokens"] == [".", "a", "b", "d"]
    assert corpus["counts"][1].tolist() == [2, 0, 1, 1]
    assert corpus["totals"].tolist() == [2, 4, 1, 1]
    assert corpus["frequencies"][1] == pytest.approx([0.5, 0, 0.25, 0.25])
    assert fit["probabilities"][1] == pytest.approx([3 / 8, 1 / 8, 2 / 8, 2 / 8])
    assert fit["train"]["loss"] == pytest.approx(0.994140, abs=1e-6)
    # The z is left out; the end after it comes from an unseen, so uniform, row.
    known = -math.log(1 / 2 * 1 / 8 * 3 / 8 * 1 / 2 * 1 / 4) / 5
    expected = {"loss": known, "uniform": math.log(4), "unknown": 1, "impossible": 0}
    assert fit["valid"] == pytest.approx(expected)
    (tested,) = tiny.test(BIGRAM)["tested"]
    assert tested["test"]["loss"] == pytest.approx(-math.log(1 / 2 * 3 / 8) / 2)


def test_a_large_vocabulary_keeps_whole_row_totals():
    rare = [f"王{chr(0x4E00 + n)}" for n in range(100)]
    corpus = Explorer("", rare, [], []).corpus({})
    assert (corpus["tokens"][:2], len(corpus["tokens"])) == ([".", "王"], 30)
    assert (corpus["totals"][1], corpus["counts"][1].sum(), corpus["others"][1]) == (100, 28, 72)
    assert corpus["settings"]["alpha"] == 0.1


def test_samples_are_marked_and_a_shortfall_keeps_those_found(tiny):
    request = {**BIGRAM, "alpha": 0, "seed": 0, "n": 5, "unique": True, "max_length": 3}
    answer = tiny.drawing.sample(request)
    marks = {sample["text"]: sample["mark"] for sample in answer["samples"]}
    assert marks == {"a": "held", "aba": "seen", "ada": "seen"}
    assert answer["shortfall"]


def test_a_held_out_line_is_not_new_for_the_spaces_around_it():
    explorer = Explorer("", ["aba", "ada"], [" a "], [])
    request = {**BIGRAM, "alpha": 0, "seed": 0, "n": 1, "max_length": 1}
    assert explorer.drawing.sample(request)["samples"] == [{"text": "a", "mark": "held"}]


def test_the_sentences_of_a_paragraph_are_counted_and_held_out_one_by_one():
    train, valid = ["We go on. Go on now."], ["Go on. We go on now. No."]
    explorer = Explorer("", train, valid, [], unit="word", split="sentences")
    assert explorer.corpus({})["sizes"] == {"train": 2, "valid": 3, "test": 0}
    request = {**BIGRAM, "order": 1, "seed": 0, "n": 1, "max_length": 2}
    drawn = explorer.drawing.sample({**request, "prefix": "Go on."})
    assert drawn["samples"] == [{"text": "Go on.", "mark": "held"}]


def test_a_corpus_may_begin_with_a_line_of_wide_spaces():
    assert Explorer("", ["\u3000", "ab"], [], [], normalise="none").corpus({})["example"] == ""


def test_a_truncated_draw_never_shows_an_end():
    explorer, request = Explorer("", ["a" * 10**6], [], []), {**BIGRAM, "alpha": 0, "seed": 0}
    assert explorer.drawing.sample({**request, "n": 1})["samples"][0]["mark"] == "truncated"
    drawn = explorer.drawing.steps(request)
    assert drawn["mark"] == "truncated"
    assert {step["token"] for step in drawn["steps"]} == {"a"}


def test_each_step_shows_the_row_it_drew_from():
    explorer = Explorer("", ["Red fox ."], [], [], unit="word", lowercase=True)
    steps = explorer.drawing.steps({**BIGRAM, "alpha": 0, "seed": 0})["steps"]
    assert [step["likeliest"] for step in steps] == [[[t, 1]] for t in ("red", "fox", "'.'", ".")]


def test_new_samples_are_in_no_part_even_if_copies_crowd_them_out():
    # The held-out "ab" has 5,000 times the probability of "abc", the only new sample.
    explorer = Explorer("", ["b"] * 5000 + ["bc", "a"] + ["dab"] * 9, ["AB"], [], lowercase=True)
    request = {**BIGRAM, "alpha": 0, "seed": 0, "prefix": "ab", "novel": True, "n": 1}
    assert explorer.drawing.sample(request)["samples"] == [{"text": "abc", "mark": "new"}]
    answer = explorer.drawing.sample({**request, "max_length": 2})
    assert (answer["samples"], answer["shortfall"]["fields"]["found"]) == ([], 0)


@pytest.mark.parametrize("rules", [{}, {"suffix": "d", "temperature": 2}, {"novel": True}])
def test_the_steps_replay_the_samples(rules):
    explorer = Explorer("", ["aba", "ada", "bad"], ["aa"], [])
    for seed in range(3):
        request = {**BIGRAM, "seed": seed, "n": 4, "prefix": "b", **rules}
        for place, sample in enumerate(explorer.drawing.sample(request)["samples"]):
            drawn = explorer.drawing.steps({**request, "place": place})
            tokens = drawn["given"] + [step["token"] for step in drawn["steps"]]
            assert "".join(tokens) == sample["text"] + "."


@pytest.mark.parametrize("smoothing", ["kneser-ney", "witten-bell"])
@pytest.mark.parametrize("unit", ["char", "word"])
def test_the_terms_of_every_cell_make_its_probability(names, smoothing, unit):
    # Its words are too many for the table, and a literal <unk> is among the commonest.
    lines = names.with_name("story.txt").read_text("utf-8").replace(" a ", " <unk> ").split("\n")
    explorer = Explorer("", list(filter(None, lines)), [], [], unit=unit)
    corpus, fit = explorer.corpus({}), explorer.fit({"order": 3, "smoothing": smoothing})
    assert fit["columns"].count("<unk>") == 1
    for i, total in enumerate(corpus["totals"]):
        for j, share in enumerate(fit["shares"]):
            count, shared = [*corpus["counts"][i], 0][j], fit["shared"][i]
            if smoothing == "kneser-ney":
                p = (count - [0, *fit["discounts"]][min(count, 3)] + shared * share) / total
            else:
                p = (count + shared * share) / (total + shared)
            assert p == pytest.approx(fit["probabilities"][i, j], rel=1e-5)


@pytest.mark.parametrize("rules", [{}, {"unique": True, "min_length": 3, "prefix": "red "}])
def test_the_steps_show_the_subwords_that_were_drawn(tmp_path, rules):
    from test_subwords import LINES, byte_level, pieces, write

    path = write(tmp_path / "tokenizer.json", byte_level())
    explorer = Explorer("", LINES, [], [], tokenizer=path)
    model = tg.train(LINES, order=2, alpha=1, smoothing="additive", tokenizer=path)
    request, differing = {**BIGRAM, "seed": 0, "n": 20, **rules}, 0
    for place, sample in enumerate(explorer.drawing.sample(request)["samples"]):
        drawn = explorer.drawing.steps({**request, "place": place})
        tokens = drawn["given"] + [step["token"] for step in drawn["steps"][:-1]]
        assert model.detokenize(tokens).strip() == sample["text"].strip()
        differing += tokens != pieces(path, sample["text"])
        path_taken = [tg.END, *tokens, tg.END][len(drawn["given"]) :]
        expected = np.diagonal(model.matrix(path_taken), 1)
        assert [step["probability"] for step in drawn["steps"]] == pytest.approx(expected)
    assert differing


def test_pasted_words_are_prepared_as_the_command_says_and_never_read_as_a_path(names):
    corpora = Corpora(None, unit="word", punctuation=True, lowercase=True, split="sentences")
    pasted = corpora.paste({"words": "Go\non. No!", "unit": "word"})
    assert pasted["tokens"] == [".", "!", "'.'", "go", "no", "on"]
    assert pasted["sizes"]["train"] == 2
    assert corpora.paste({"words": "Go", "unit": "char"})["tokens"] == [".", "g", "o"]
    assert Corpora(None).paste({"words": str(names), "unit": "word"})["tokens"] == [".", str(names)]


def test_only_the_latest_pastes_are_kept_and_the_command_s_corpus_always(tiny):
    corpora = Corpora(tiny)
    runs = [corpora.paste({"words": f"a{n}", "unit": "char"})["run"] for n in range(9)]
    assert [corpora.explorer({"run": run}) is not None for run in runs] == [False] + [True] * 8
    assert corpora.explorer({}) is corpora.explorer({"run": tiny.run}) is tiny


def test_a_paste_has_its_own_limit(ask):
    def paste(words):
        status, answer = ask("/api/paste", {"words": words, "unit": "char"})
        return status, json.loads(answer).get("code")

    assert paste("王小明\n" * 25_000) == (200, None)
    assert paste("a" * 100_001) == (400, "too_long")
    assert paste(" \n") == (400, "no_text")
    assert ask("/api/paste", b"", **{"Content-Length": "700001"})[0] == 413


def test_a_context_has_its_counts_at_each_length(tiny):
    answer = tiny.context({**BIGRAM, "order": 3, "context": ".a"})
    assert answer["contexts"] == [[".", "a"], ["a"]]
    assert dict(answer["rows"])["b"] == pytest.approx([2 / 6, 1, 1])
    assert dict(answer["rows"])["."] == pytest.approx([1 / 6, 0, 2])
    assert (answer["totals"], answer["others"]) == ([1, 2, 4], [0, 0, 0])
    assert tiny.context({**BIGRAM, "order": 1, "context": "a"})["totals"] == [1, 8]
    unseen = tiny.context({**BIGRAM, "alpha": 0, "context": "z"})
    assert (unseen["totals"], unseen["unknown"]) == ([0, 0], ["z"])


def test_the_losses_are_those_of_tune_and_the_test_loss_waits(ask, names):
    report = tg.tune(names, order=3, smoothing="witten-bell")
    settings = {"order": 3, "smoothing": "witten-bell"}
    fit = json.loads(ask("/api/fit", settings)[1])
    assert "test" not in fit
    assert fit["train"]["loss"] == pytest.approx(report.train_loss)
    assert fit["valid"]["loss"] == pytest.approx(report.valid_loss)
    test = json.loads(ask("/api/test", settings)[1])["tested"][0]["test"]
    assert test["loss"] == pytest.approx(report.test_loss)


def test_it_listens_on_loopback_only(server):
    sockets = psutil.Process(server[1].pid).net_connections()
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


def test_only_its_own_host_and_origin_are_answered(ask, server):
    port = urlsplit(server[0]).port
    for host in f"127.0.0.1:{port}", f"localhost:{port}":
        assert ask("/api/fit", Host=host, Origin=f"http://{host}")[0] == 200
    for host in f"other.test:{port}", f"127.0.0.1.other.test:{port}", "localhost:1", "":
        assert ask("/api/fit", Host=host)[0] == 403
        assert ask("/", None, "GET", Host=host)[0] == 403
    for origin in "http://other.test", "null", "http://127.0.0.1:1", f"https://127.0.0.1:{port}":
        assert ask("/api/fit", Origin=origin)[0] == 403


def test_oversized_requests_are_refused(ask):
    assert ask("/api/score", {**BIGRAM, "text": "a" * 40_000})[0] == 413
    assert ask("/api/score", b"", **{"Content-Length": str(10**10)})[0] == 413
    assert ask("/api/score", b"0\r\n\r\n", **{"Transfer-Encoding": "chunked"})[0] == 413


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("fit", b"{", "JSON object"),
        ("fit", b"[]", "JSON object"),
        ("fit", {}, "order"),
        ("fit", {**BIGRAM, "order": 60}, "from 1 to 8"),
        ("fit", {**BIGRAM, "alpha": -1}, "alpha"),
        ("fit", {**BIGRAM, "alpha": [1]}, "alpha"),
        ("fit", {**BIGRAM, "smoothing": "magic"}, "kneser-ney"),
        ("sample", {**BIGRAM, "n": 10**6, "seed": 0}, "from 1 to 100"),
        ("sample", {**BIGRAM, "n": 1, "seed": 0, "pattern": "("}, "pattern"),
        ("sample", {**BIGRAM, "n": 1, "seed": 0, "min_length": 1.5}, "whole number"),
        ("steps", {**BIGRAM, "seed": "x"}, "seed"),
        ("score", {**BIGRAM, "text": "a" * 2000}, "shorten"),
    ],
)
def test_a_bad_request_gets_a_reason(ask, name, body, message):
    status, answer = ask(f"/api/{name}", body)
    assert status == 400
    assert message in json.loads(answer)["error"]


def test_an_error_has_a_code_and_fields_for_the_page(ask):
    answer = json.loads(ask("/api/score", {**BIGRAM, "text": "a" * 2000})[1])
    assert (answer["code"], answer["fields"]) == ("too_long", {"name": "text", "most": 1000})
    answer = json.loads(ask("/api/sample", {**BIGRAM, "n": 1, "seed": 0, "suffix": "☃"})[1])
    answer = answer["shortfall"]
    assert (answer["code"], answer["fields"]["unknown"]) == ("impossible_rules", ["☃"])


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_stops_it_quietly(names, capfd):
    with exploring(names) as (address, process):
        with contextlib.closing(HTTPConnection(urlsplit(address).netloc)) as connection:
            connection.request("GET", "/")
            assert (
                "default-src 'self'" in connection.getresponse().headers["Content-Security-Policy"]
            )
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 0
    assert "Traceback" not in capfd.readouterr().err


def test_the_command_says_why_it_cannot_start(cli, names, monkeypatch):
    assert "no text" in cli("explore", "-", stdin=b"\n \n", status=1).err
    assert "--port" in cli("explore", names, "--port", 70000, status=2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "another --port" in cli("explore", names, "--port", port, status=1).err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert '".[explore]"' in cli("explore", names, status=1).err
