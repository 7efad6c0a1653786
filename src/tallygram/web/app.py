"""The explorer's routes, and who may use them."""

from collections.abc import Callable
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
from tallygram.web.explorer import Explorer
from tallygram.web.requests import Json, error_json

MOST_BYTES = 1 << 15
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def build(explorer: Explorer, port: int) -> Starlette:
    """Serve the page, and each of the explorer's answers at /api/NAME."""
    answers = (
        explorer.corpus, explorer.fit, explorer.curves, explorer.test, explorer.context,
        explorer.score, explorer.drawing.sample, explorer.drawing.steps,
    )  # fmt: skip
    page = _Page(directory=Path(__file__).with_name("static"), html=True)
    routes = [_route(answer, explorer.run) for answer in answers]
    return Starlette(routes=[*routes, Mount("/", page)], middleware=[Middleware(_Guard, port)])


class _Page(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        # Windows' registry may call scripts text/plain, and a browser refuses such a module.
        if path.endswith(".js"):
            response.headers["Content-Type"] = "text/javascript; charset=utf-8"
        return response


def _route(answer: Callable[[Json], Json], run: str) -> Route:
    async def respond(request: Request) -> Response:
        try:
            asked = msgspec.json.decode(await request.body())
        except (ValueError, RecursionError, ClientDisconnect):
            asked = None
        if not isinstance(asked, dict):
            return _refusal(400, "the request must be a JSON object")
        if asked.get("run", run) != run:
            return _refusal(409, "the explorer was started again; reload the page")
        try:
            return _json(await run_in_threadpool(answer, asked))
        except TallygramError as error:
            return _json(error_json(error), 400)

    return Route(f"/api/{answer.__name__}", respond, methods=["POST"])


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

        await (self._refuse(Headers(scope=scope)) or self._app)(scope, receive, with_headers)

    def _refuse(self, headers: Headers) -> Response | None:
        host = headers.get("host", "").lower()
        if host not in self._hosts:
            return _refusal(403, f"open the explorer as http://{self._hosts[0]}/")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refusal(403, "the explorer answers only its own page")
        if "transfer-encoding" in headers:
            return _refusal(413, "a request must state its length")
        if int(headers.get("content-length", 0)) > MOST_BYTES:
            return _refusal(413, f"the request is over {MOST_BYTES:,} bytes; shorten the text")
        return None


def _refusal(status: int, message: str) -> Response:
    return _json({"error": message}, status)


def _json(value: Json, status: int = 200) -> Response:
    """Write strict JSON, in which an infinite loss is null."""
    body = json_line(value)
    return Response(body, status, media_type="application/json")
