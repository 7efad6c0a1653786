"""The commands that look inside a model or a corpus: `info` and `explore`."""

import contextlib
import dataclasses
import logging
import threading
from pathlib import Path
from typing import Annotated

from click.exceptions import Exit

import tallygram as tg
from tallygram.api.options import Help, PreparingOptions, ReadingOptions
from tallygram.cli import options
from tallygram.cli.output import note, print_json
from tallygram.cli.parameters import Argument
from tallygram.runtime.errors import logger
from tallygram.runtime.layout import plain, table, visible
from tallygram.runtime.limits import whole_number


def run_info(
    path: Annotated[Path, Argument(metavar="FILE", help="A model, or a counts file.")],
    *,
    check: Annotated[bool, Help("Verify that every context sums to 1; exit 1 if not.")] = False,
    top: Annotated[int, Help("For counts, show the N commonest of each order.", "N")] = 10,
    json: options.Json = False,
    loading: options.LoadingUnsplit,
) -> None:
    """Describe a model and check it, or show the commonest n-grams of a counts file."""
    from tallygram.api.files import holds_counts

    if not holds_counts(path):
        _describe_model(tg.load(path, **loading), check, json, loading.get("threads"))
    elif check:
        raise tg.UsageError(f"--check is for models, and {path} holds counts; train one first")
    else:
        _describe_counts(tg.count(path, **loading), whole_number("--top", top, 0), json)


def _describe_counts(counts: "tg.Counts", top: int, json: bool) -> None:
    names = "order", "unit", "sequences", "predictions", "ngrams"
    facts = {name: getattr(counts, name) for name in names}
    commonest = [counts.most_common(top, order=order) for order in range(1, counts.order + 1)]
    if json:
        listed = [[{"tokens": [*map(str, g)], "count": n} for g, n in rows] for rows in commonest]
        print_json(facts | {"top": listed})
        return
    print(table(([name, _shown(value)] for name, value in facts.items()), "<<"))
    for order, rows in enumerate(commonest, 1):
        if rows:
            cells = ([f"{n:,}", " ".join(map(visible, ngram))] for ngram, n in rows)
            print("\n" + table([["count", f"{order}-gram"], *cells], "><"))


def _describe_model(model: "tg.Model", check: bool, json: bool, threads: int | None) -> None:
    info = model.info()
    facts = dataclasses.asdict(info)
    facts = facts.pop("settings") | facts
    found = model.check(threads=threads) if check else None
    if json:
        checked = {} if found is None else {"check": {"ok": bool(found), **vars(found)}}
        print_json(facts | checked)
    else:
        names = [name for name in facts if name not in info.settings and facts[name] is not None]
        names += info.settings
        # Tuned weights are hundreds of numbers, and a blend's parts have a table of their own.
        is_blend = info.smoothing == "blend"
        names = [n for n in names if not (n.endswith("_weights") or (is_blend and n == "parts"))]
        print(table(([plain(name.replace("_", " ")), _shown(facts[name])] for name in names), "<<"))
        if is_blend:
            rows = [[f"{part['mean_weight']:.1%}", part["part"]] for part in facts["parts"]]
            print(f"\n{table([['mean weight', 'part'], *rows], '><')}")
        if found:
            unseen = f", but for {found.unseen:,} that were never seen" * bool(found.unseen)
            print(
                f"\ncheck passed: all {found.contexts:,} contexts sum to 1{unseen} "
                f"(largest error {found.largest_error:.1e})"
            )
    if found is not None and not found:
        for problem in found.problems:
            note(f"check failed: {problem}")
        raise Exit(1)


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{plain(name)} {_shown(item)}" for name, item in value.items())
    if isinstance(value, list):
        separator = " | " if value and isinstance(value[0], list | dict) else "  "
        return separator.join(map(_shown, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return plain(str(value))


def run_explore(
    corpus: Annotated[
        list[Path] | None,
        Argument(
            metavar="CORPUS",
            help="Text files with one sequence a line, or -. With none, paste words into the page.",
        ),
    ] = None,
    *,
    port: Annotated[int, Help("The port on 127.0.0.1.  [default: any free one]", "P")] = 0,
    no_browser: Annotated[bool, Help("Print the address without opening it.")] = False,
    seed: options.Seed = 0,
    preparing: PreparingOptions,
    reading: ReadingOptions,
) -> None:
    """Explore a corpus's table, smoothing and samples in the browser."""
    import webbrowser

    from tallygram.web import server
    from tallygram.web.explorer import Corpora, Explorer

    with server.listen(port) as listener:
        # With no corpus, a stand-in tries the options and loads the kernels.
        explorer = Explorer.of(
            corpus or ["a b"], seed=seed, preparing=preparing, reading=reading if corpus else {}
        )
        # The page reports unknown tokens itself; here each move of a slider would warn again.
        logger.setLevel(logging.ERROR)
        explorer.warm_up()
        address = server.address(listener)
        with contextlib.suppress(KeyboardInterrupt):
            print(address, flush=True)
            note("The explorer is at that address. Press Ctrl-C to stop it.")
            if not no_browser:
                # A browser in the terminal would hold this thread until it closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            server.serve(Corpora(explorer if corpus else None, seed, **preparing), listener)
