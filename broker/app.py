"""The HTTP shell: it finds the token, the view and the service in a request, and hands it to that profiler."""

import logging
import re
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import anyio
import fastapi
import uvicorn
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import StreamingResponse
from msgspec import json

from broker import plugins, portal
from broker.model.errors import BrokerError, NotFound, UsageError
from broker.model.source import VIA
from broker.orchestrator.broker import Broker
from broker.orchestrator.jobs.worker import Worker
from broker.profilers.base import Profiler, Protocol, Request, Response, json_error, status_of

WHOS_PREFIX = "/gs-service/services/essi"
MAX_BODY = 10 << 20
WAITING_THREADS = 256
_CHUNK = 1 << 18
_HOST = re.compile(r"([A-Za-z0-9._-]{1,255}|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?")

log = logging.getLogger("hydrobroker")


class Route(NamedTuple):
    token: str
    view: str
    service: str
    rest: str


def parse_route(path: str) -> Route:
    """`[/token/{token}][/view/{view}]/{service}`. A composed view may hold slashes inside its brackets.

    WHOS turns on the expansion of terms with `/semantic`. Here it is always on.
    """
    match = re.fullmatch(
        r"(?:/token/([^/]+))?(?:/semantic(?=/))?(?:/view/(gs-view-[\w-]+\(.*\)|[^/]+)(?=/|$))?/*([^/]*)/*(.*)",
        re.sub("^/semantic(?=/token/)", "", path.removeprefix(WHOS_PREFIX)),
        re.DOTALL,
    )
    assert match
    token, view, service, rest = match.groups("")
    return Route(token, view, service.lower(), rest.rstrip("/"))


def create_app(broker: Broker) -> fastapi.FastAPI:
    app = fastapi.FastAPI(openapi_url=None)
    # Tokens never travel in cookies, so another site's script can read only what anyone can.
    app.add_middleware(
        CORSMiddleware,
        allow_origins=["*"],
        allow_methods=["GET", "POST", "PUT", "DELETE"],
        allow_headers=["Authorization", "SOAPAction", "Prefer"],
        expose_headers=["*"],
    )
    profilers: dict[str, Profiler] = {
        name.lower(): plugins.load("profilers", name) for name in plugins.names("profilers")
    }
    waiting: list[anyio.CapacityLimiter] = []  # it can be made only inside the event loop

    def answer(route: Route, request: Request) -> Response | Callable[[], Any]:
        headers = request.headers
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        token = route.token or (bearer.strip() if scheme.lower() == "bearer" else "")
        via = tuple(re.findall(r"[0-9a-f]{16}|\*", headers.get(VIA, "")))
        if route.service == "portal":
            return portal.static_file(request)
        broker.watch.catch_up(patience=1)
        gate = broker.gate(route.view, broker.caller(token), via)
        if not route.service:
            request.allow("GET")
            about = {"name": "hydrobroker", "services": plugins.names("profilers"), **gate.about()}
            return (
                portal.page(request, broker.settings, about) if _wants_page(request) else Response(json.encode(about))
            )
        if route.service not in profilers:
            raise NotFound(f"there is no such service; there are {', '.join(profilers)}")
        serve = partial(profilers[route.service], request, gate)
        return serve if gate.live_sources() else serve()

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.api_route("/{path:path}", methods=["GET", "HEAD", "POST", "PUT", "DELETE"])
    async def dispatch(incoming: fastapi.Request) -> fastapi.Response:
        started = time.perf_counter()
        waiting[:] = waiting or [anyio.CapacityLimiter(WAITING_THREADS)]
        route, request = _addressed(incoming, broker.settings.public_url)
        try:
            request = replace(request, body=await _body(incoming.stream()), headers=incoming.headers)
            reply: Response | Callable[[], Any] = partial(answer, route, request)
            limiter = None
            while callable(step := reply):
                reply = await anyio.to_thread.run_sync(_primed, step, limiter=limiter)
                limiter = waiting[0]
        except BrokerError as error:
            profiler = profilers.get(route.service)
            reply = profiler.refuse(error, request) if isinstance(profiler, Protocol) else json_error(error)
            if not route.service and _wants_page(request):
                reply = portal.page(request, broker.settings, error)
            if status_of(error) == 500:
                log.error("%s", error)
        assert isinstance(reply, Response)
        log.info(
            "%s %r %d %.0f ms", request.method, masked(incoming), reply.status, 1000 * (time.perf_counter() - started)
        )
        headers = {"Content-Type": reply.media_type, "X-Content-Type-Options": "nosniff", **reply.headers}
        if isinstance(reply.body, bytes):
            return fastapi.Response(reply.body, reply.status, headers)
        return StreamingResponse(iter(reply.body), reply.status, headers)

    return app


def _wants_page(request: Request) -> bool:
    return request.method in ("GET", "HEAD") and "json" not in request.headers.get("accept", "")


def _addressed(incoming: fastapi.Request, public_url: str) -> tuple[Route, Request]:
    """Where a request goes, and the address under which its caller sees the broker."""
    path, headers = incoming.scope["path"], incoming.headers
    if root := public_url.rstrip("/"):
        prefix = unquote(urlsplit(root).path)  # which a proxy may or may not have taken away
        path = path.removeprefix(prefix) if path.startswith(f"{prefix}/") or path == prefix else path
    else:
        scheme = "https" if headers.get("x-forwarded-proto", "").startswith("https") else incoming.scope["scheme"]
        host = headers.get("host", "")
        root = f"{scheme}://{host if _HOST.fullmatch(host) else 'localhost'}"
    route = parse_route(path)
    route = route._replace(token=incoming.query_params.get("token") or route.token)
    root += WHOS_PREFIX * path.startswith(WHOS_PREFIX)
    token = f"/token/{quote(route.token, safe='')}" if route.token else ""
    view = f"/view/{quote(route.view, safe='(),:/')}" if route.view else ""
    parameters = [(name, value) for name, value in incoming.query_params.multi_items() if name != "token"]
    return route, Request(
        incoming.method, route.rest, parameters, b"", root + token + view, root + view, route.service, route.view
    )


def masked(request: fastapi.Request) -> str:
    """The path and query, without tokens."""
    query = "&".join(
        f"{name}={'***' if name.lower() == 'token' else value}" for name, value in request.query_params.multi_items()
    )
    return re.sub(r"(?<=/token/)[^/?]+|hb-[0-9a-f]{16,}", "***", request.scope["path"] + "?" * bool(query) + query)


async def _body(stream: AsyncIterator[bytes]) -> bytes:
    body = bytearray()
    async for chunk in stream:
        body += chunk
        if len(body) > MAX_BODY:
            raise UsageError(f"a request's body is at most {MAX_BODY >> 20} MB")
    return bytes(body)


def _primed(step: Callable[[], Response | Callable[[], Any]]) -> Response | Callable[[], Any]:
    """Its reply with the first chunk made, so that an error is a whole reply and a short body needs no stream."""
    if callable(reply := step()) or isinstance(reply.body, bytes):
        return reply
    chunks = _gathered(reply.body)
    first = next(chunks)
    return Response(
        first if len(first) < _CHUNK else chain([first], chunks), reply.media_type, reply.status, reply.headers
    )


def _gathered(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each chunk costs a change of thread, so small ones go together."""
    pending = bytearray()
    for chunk in chunks:
        if len(chunk) >= _CHUNK and not pending:
            yield chunk
            continue
        pending += chunk
        if len(pending) >= _CHUNK:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise BrokerError(f"cannot listen on {host}:{port} ({error}); choose another --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a kept connection waits 40 ms a reply
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


class Server(uvicorn.Server):
    """It runs jobs while it serves."""

    def __init__(self, broker: Broker) -> None:
        # Its own access log would show tokens, so it is off.
        super().__init__(
            uvicorn.Config(create_app(broker), access_log=False, log_config=None, timeout_graceful_shutdown=5)
        )
        self._broker = broker

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        assert sockets
        with Worker(self._broker.jobs, address_of(sockets[0])):
            super().run(sockets)


@contextmanager
def in_background(broker: Broker) -> Iterator[str]:
    """The address of a server on loopback."""
    running, listener = Server(broker), listen("127.0.0.1", 0)
    address = broker.jobs.address = address_of(listener)
    (thread := threading.Thread(target=running.run, args=([listener],), daemon=True)).start()
    try:
        yield address
    finally:
        running.should_exit = True
        thread.join()
