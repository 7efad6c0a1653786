"""`tallygram explore`."""

import contextlib
import logging
import threading
from pathlib import Path
from typing import Annotated

from tallygram.api.options import PreparingOptions, ReadingOptions
from tallygram.cli import options
from tallygram.cli.output import note
from tallygram.cli.parameters import Argument, Option
from tallygram.runtime.errors import logger


def run(
    corpus: Annotated[
        list[Path], Argument(metavar="CORPUS", help="Text files with one sequence a line, or -.")
    ],
    *,
    port: Annotated[
        int,
        Option(metavar="P", help="The port on 127.0.0.1.  [default: any free one]"),
    ] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Print the address without opening it.")
    ] = False,
    seed: options.Seed = 0,
    preparing: PreparingOptions,
    reading: ReadingOptions,
) -> None:
    """Explore a corpus's table, smoothing and samples in the browser."""
    import webbrowser

    from tallygram.web import server
    from tallygram.web.explorer import Explorer

    with server.listen(port) as listener:
        explorer = Explorer.of(corpus, seed=seed, preparing=preparing, reading=reading)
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
            server.serve(explorer, listener)
