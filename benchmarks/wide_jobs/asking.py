"""Python calls on a model of any kind. The text that they score is held out."""

import pickle
from collections import deque
from functools import cache, partial

import kenlm
import probes

import tallygram as tg
import tallygram.kenlm

from .cases import ORDER, Case
from .timing import Job, Jobs, Loop, Timer, Walk, call


def load(case: Case, kind: str) -> tg.Model:
    return tg.load(case.model(kind), **case.loading(kind))


def load_kenlm(case: Case, kind: str) -> kenlm.Model:
    return kenlm.Model(str(case.peer_model(kind)))


def tokens_of(case: Case) -> list[str]:
    return " ".join(map(case.spaced, case.few[:200])).split()


def kenlm_steps(model, module, method: str, words: list[str]) -> Timer:
    """Time one step of a walk through the words, with KenLM's interface in either module."""

    def walk() -> None:
        state, following, step = module.State(), module.State(), getattr(model, method)
        model.BeginSentenceWrite(state)
        for word in words:
            step(state, word, following)
            state, following = following, state

    return Walk(walk, len(words))


def in_bulk(case: Case, kind: str) -> Jobs:
    model, peer, test, spaced = load(case, kind), load_kenlm(case, kind), case.test, case.spaced
    models = {"own": model, "small": load(case, "small")}
    parquet, records, out = case.file("test.parquet"), case.file("test.jsonl"), case.path

    def scoring(function, *arguments: object, **options: object) -> Job:
        loop = call(lambda: [peer.score(line) for line in map(spaced, test)])
        return Job(call(function, *arguments, **options), "kenlm score loop", loop)

    def filtering(**options: object) -> Timer:
        return call(lambda: list(model.filter(test, **options)))

    full_scores = call(lambda: [list(peer.full_scores(line)) for line in map(spaced, test)])
    return {
        "score_many": scoring(model.score_many, test),
        "score_many, Parquet": Job(call(model.score_many, parquet, field="text")),
        "evaluate": scoring(model.evaluate, test),
        "score_table": scoring(model.score_table, test),
        "score_batches": scoring(lambda: deque(model.score_batches(test), 0)),
        "token_table": Job(
            call(model.token_table, test, entropy=False), "kenlm full_scores loop", full_scores
        ),
        "token_table, entropy": Job(call(model.token_table, test)),
        "filter, max_loss": scoring(lambda: list(model.filter(test, max_loss=5))),
        "filter, keep": Job(filtering(keep=0.5)),
        "filter, calibrate": Job(filtering(calibrate=case.few)),
        "filter, against": Job(filtering(keep=0.5, against=models["small"])),
        "write_filtered, Parquet": Job(
            call(model.write_filtered, parquet, out("out.parquet"), field="text", max_loss=5)
        ),
        "write_scores, Parquet": Job(
            call(model.write_scores, parquet, out("out.parquet"), field="text")
        ),
        "write_scores, annotate": Job(
            call(model.write_scores, records, out("out.jsonl"), field="text", annotate="lm")
        ),
        "classify": Job(call(tg.classify, models, test)),
        "classify_batches": Job(call(lambda: deque(tg.classify_batches(models, test), 0))),
    }


def in_a_loop(case: Case, kind: str) -> Jobs:
    model, peer, few, spaced = load(case, kind), load_kenlm(case, kind), case.few, case.spaced
    models, tokens = {"own": model, "small": load(case, "small")}, tokens_of(case)

    def versus(ours, theirs) -> Job:
        """Words need no preparing for KenLM."""
        prepared = theirs if case.of_words else lambda line: theirs(spaced(line))
        return Job(Loop(ours, few), "kenlm", Loop(prepared, few))

    def walk() -> None:
        state = model.start()
        for token in tokens:
            _, state = model.advance(state, token)

    return {
        "score": versus(model.score, peer.score),
        "score, fragment": versus(
            partial(model.score, start=False), partial(peer.score, bos=False)
        ),
        "score_many of one": Job(Loop(lambda line: model.score_many([line]), few)),
        "evaluate one": Job(Loop(lambda line: model.evaluate([line]), few)),
        "score_table of one": Job(Loop(lambda line: model.score_table([line]), few)),
        "token_table of one": Job(Loop(lambda line: model.token_table([line]), few)),
        "filter one": Job(Loop(lambda line: list(model.filter([line], max_loss=5)), few)),
        "classify one": Job(Loop(lambda line: tg.classify(models, [line]), few)),
        "explain": versus(model.explain, lambda line: list(peer.full_scores(line))),
        "advance": Job(
            Walk(walk, len(tokens)),
            "kenlm BaseScore",
            kenlm_steps(peer, kenlm, "BaseScore", tokens),
        ),
        "start, empty_state": Job(Loop(lambda _: (model.start(), model.empty_state()), few)),
        "token in model": Job(
            Loop(model.__contains__, tokens), "kenlm", Loop(peer.__contains__, tokens)
        ),
        "tokenize": Job(Loop(model.tokenize, few)),
        "detokenize": Job(Loop(model.detokenize, [spaced(line).split() for line in few])),
    }


def as_kenlm(case: Case, kind: str) -> Jobs:
    """Make the same calls of `tallygram.kenlm` and of `kenlm`."""
    tokens, spaced = tokens_of(case), [case.spaced(line) for line in case.few]

    def timers(module, path, lines: list[str]) -> dict[str, Timer]:
        model, state = module.Model(str(path)), module.State()
        return {
            "Model and one score": call(lambda: module.Model(str(path)).score(lines[0])),
            "score": Loop(model.score, lines),
            "perplexity": Loop(model.perplexity, lines),
            "full_scores": Loop(lambda line: list(model.full_scores(line)), lines),
            "BaseScore": kenlm_steps(model, module, "BaseScore", tokens),
            "BaseFullScore": kenlm_steps(model, module, "BaseFullScore", tokens),
            "BeginSentenceWrite": Loop(model.BeginSentenceWrite, [state] * len(lines)),
            "NullContextWrite": Loop(model.NullContextWrite, [state] * len(lines)),
            "State": Loop(lambda _: module.State(), lines),
            "word in model": Loop(model.__contains__, tokens),
        }

    # A .tally file prepares its own text. Only with words is that the same job as KenLM's.
    is_binary = bool(case.loading(kind))
    ours = timers(tallygram.kenlm, case.model(kind), spaced if is_binary else case.few)
    theirs = timers(kenlm, case.peer_model(kind), spaced)
    return {
        f"kenlm.{name}": Job(timer).beside("kenlm", theirs[name], when=is_binary or case.of_words)
        for name, timer in ours.items()
    }


def predicting(case: Case, kind: str) -> Jobs:
    model, text = load(case, kind), case.file("lines.spaced")
    starts = [line[: len(line) // 2] for line in case.few]
    tokens = list(dict.fromkeys(token for token in tokens_of(case) if token in model))[:30]
    base_scores = partial(probes.kenlm_predict, str(case.peer_model(kind)), text, text)
    chain = cache(partial(probes.markovify_chain, case.file("lines.txt"), ORDER))

    def sample(n: int, **options: object) -> Timer:
        return call(lambda: model.sample(n, seed=0, **options).texts)

    def beside_markovify(ours: Timer, peer: Timer) -> Job:
        """Building the chain is not timed."""
        return Job(ours).beside("markovify", lambda: chain() and peer(), when=case.of_characters)

    def walk(_: object) -> str:
        return "".join(chain().walk())

    return {
        "predict": Job(Loop(model.predict, starts), "kenlm BaseScore loop", base_scores),
        "predict, top": Job(Loop(lambda start: model.predict(start).top(), starts)),
        "predict, as a dict": Job(Loop(lambda start: dict(model.predict(start).items()), starts)),
        "next_log_probs of 100": Job(call(model.next_log_probs, starts[:100])),
        "opening_matrix of 30": Job(call(model.opening_matrix, tokens)),
        "complete": Job(Loop(model.complete, starts)),
        "complete, 3 tokens": Job(Loop(partial(model.complete, tokens=3), starts)),
        "complete, a blank": Job(Loop(partial(model.complete, after=tokens[0]), starts)),
        "frequencies": Job(call(model.frequencies)),
        "sample 1": beside_markovify(
            Loop(lambda _: model.sample(1).texts, starts), Loop(walk, starts)
        ),
        "sample 200": beside_markovify(sample(200), call(lambda: list(map(walk, range(200))))),
        "sample 20, top-p": Job(sample(20, top_p=0.9)),
        "sample 20, novel": Job(sample(20, novel=True, unique=True)),
        "sample 2, suffix": Job(sample(2, suffix=model.detokenize(tokens[:1]))),
    }


def whole_model(case: Case, kind: str) -> Jobs:
    model = load(case, kind)
    small = tg.train(case.valid, **case.training, normalise=model.info().normalise)
    size = case.counts.ngrams[0] + sum(case.counts.ngrams[1:]) // 4
    return {
        "load and one score": Job(
            call(lambda: load(case, kind).score(case.few[0])),
            "kenlm",
            call(lambda: load_kenlm(case, kind).score(case.spaced(case.few[0]))),
        ),
        "load and vocabulary": Job(call(lambda: list(load(case, kind).vocabulary))),
        "info, summary": Job(call(lambda: (model.info(), model.summary))),
        "pickle": Job(call(lambda: pickle.loads(pickle.dumps(model)))),
        "save": Job(call(model.save, case.path("out.tally"))),
        "save compact": Job(call(model.save, case.path("out.tally"), compact=True)),
        "save ARPA": Job(call(model.save, case.path("out.arpa"))),
        "check": Job(call(model.check)),
        "mix": Job(call(tg.mix, [model, small], valid=case.few)),
        "prune": Job(call(tg.prune, model, size=size)),
    }
