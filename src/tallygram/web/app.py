"""The explorer's routes, and who may use them."""

import mimetypes
from operator import attrgetter
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallygram.runtime.errors import TallygramError
from tallygram.runtime.layout import json_line
from tallygram.web.explorer import Corpora
from tallygram.web.requests import MOST_PASTED, Json, error_json

_MOST_BYTES = 1 << 15
_MOST_PASTED_BYTES = 7 * MOST_PASTED  # JSON takes up to six bytes for a character.
_ANSWERS = "fit", "curves", "test", "context", "score", "drawing.sample", "drawing.steps"
"""The methods of an Explorer that the page may call."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def build(corpora: Corpora, port: int) -> Starlette:
    """Serve the page, and each of the explorer's answers at /api/NAME."""
    # Windows' registry may call scripts text/plain, and a browser refuses such a module.
    mimetypes.add_type("text/javascript", ".js")
    page = StaticFiles(directory=Path(__file__).with_name("static"), html=True)
    routes = [_route(corpora, name) for name in ("corpus", "paste", *_ANSWERS)]
    return Starlette(routes=[*routes, Mount("/", page)], middleware=[Middleware(_Guard, port)])


def _route(corpora: Corpora, name: str) -> Route:
    async def respond(request: Request) -> Response:
        try:
            asked = msgspec.json.decode(await request.body())
        except (ValueError, RecursionError, ClientDisconnect):
            asked = None
        if not isinstance(asked, dict):
            return _refusal(400, "the request must be a JSON object")
        answerer = corpora.explorer(asked) if name in _ANSWERS else corpora
        if answerer is None:
            return _refusal(409, "the explorer does not hold this page's corpus; reload the page")
        try:
            return _json(await run_in_threadpool(attrgetter(name)(answerer), asked))
        except TallygramError as error:
            return _json(error_json(error), 400)

    return Route(f"/api/{name.rpartition('.')[2]}", respond, methods=["POST"])


class _Guard:
    """Keep other sites out. Their pages can reach loopback, directly or by rebinding a name."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        suffix = "" if port == 80 else f":{port}"
        self._hosts = f"127.0.0.1{suffix}", f"localhost{suffix}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refuse(scope) or self._app)(scope, receive, with_headers)

    def _refuse(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if host not in self._hosts:
            return _refusal(403, f"open the explorer as http://{self._hosts[0]}/")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refusal(403, "the explorer answers only its own page")
        if "transfer-encoding" in headers:
            return _refusal(413, "a request must state its length")
        most = _MOST_PASTED_BYTES if scope["path"] == "/api/paste" else _MOST_BYTES
        if int(headers.get("content-length", 0)) > most:
            return _refusal(413, f"the request is over {most:,} bytes; shorten the text")
        return None


def _refusal(status: int, message: str) -> Response:
    return _json({"error": message}, status)


def _json(value: Json, status: int = 200) -> Response:
    """Write strict JSON, in which an infinite loss is null."""
    return Response(json_line(value), status, media_type="application/json")
