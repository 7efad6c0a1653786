"""Listen on loopback, and serve the explorer until interrupted."""

import importlib.util
import os
import socket
from typing import TYPE_CHECKING

from tallygram.runtime.errors import OPTION, MissingExtraError, TallygramError
from tallygram.runtime.limits import whole_number

if TYPE_CHECKING:
    from tallygram.web.explorer import Corpora

_LOOPBACK = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """Take a port, or any free one for 0. Requests wait on it until `serve` starts."""
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn"))):
        raise MissingExtraError.of("the explorer", "explore")
    try:
        listener = socket.create_server((_LOOPBACK, whole_number(OPTION.port, port, 0, 65535)))
    except OSError as error:
        raise TallygramError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another "
            f"{OPTION.port}, or leave it out for any free one"
        ) from error
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    """Return what to open in a browser."""
    return f"http://{_LOOPBACK}:{listener.getsockname()[1]}/"


def serve(corpora: "Corpora", listener: socket.socket) -> None:
    """Answer requests until Ctrl-C."""
    import uvicorn

    from tallygram.web.app import build

    config = uvicorn.Config(
        build(corpora, listener.getsockname()[1]),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listener])
