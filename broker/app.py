"""The HTTP shell: it finds the token, the view and the service in a request, and hands it to that profiler."""

import logging
import re
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import anyio
import fastapi
import uvicorn
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import StreamingResponse
from msgspec import json

from broker import plugins
from broker.model.errors import BrokerError, NotFound, UsageError
from broker.orchestrator.broker import Broker
from broker.profilers.base import Profiler, Request, Response, json_error

WHOS_PREFIX = "/gs-service/services/essi"
MAX_BODY = 10 << 20
WAITING_THREADS = 256
_CHUNK = 1 << 18

log = logging.getLogger("hydrobroker")


class Route(NamedTuple):
    token: str
    view: str
    service: str
    rest: str


def parse_route(path: str) -> Route:
    """`[/token/{token}][/view/{view}]/{service}`. A composed view may hold slashes inside its brackets."""
    match = re.fullmatch(
        r"(?:/token/([^/]+))?(?:/view/(gs-view-[\w-]+\(.*\)|[^/]+)(?=/|$))?/*([^/]*)/*(.*)",
        path.removeprefix(WHOS_PREFIX),
        re.DOTALL,
    )
    assert match
    token, view, service, rest = match.groups("")
    return Route(token, view, service, rest.rstrip("/"))


def create_app(broker: Broker) -> fastapi.FastAPI:
    app = fastapi.FastAPI(openapi_url=None)
    # Tokens never travel in cookies, so another site's script can read only what anyone can.
    app.add_middleware(CORSMiddleware, allow_origins=["*"], allow_headers=["Authorization"], expose_headers=["*"])
    profilers: dict[str, Profiler] = {name: plugins.load("profilers", name) for name in plugins.names("profilers")}
    waiting: list[anyio.CapacityLimiter] = []  # it can be made only inside the event loop

    def answer(request: fastapi.Request, body: bytes) -> Response | Callable[[], Response]:
        route = parse_route(request.scope["path"])
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        token = (
            request.query_params.get("token") or route.token or (bearer.strip() if scheme.lower() == "bearer" else "")
        )
        gate = broker.gate(route.view, broker.caller(token))
        if not route.service:
            views = [{"id": view.id, "title": view.title, "description": view.description} for view in gate.views()]
            return Response(json.encode({"name": "hydrobroker", "services": list(profilers), "views": views}))
        if route.service not in profilers:
            raise NotFound(f"there is no such service; there are {', '.join(profilers)}")
        parameters = [(name, value) for name, value in request.query_params.multi_items() if name != "token"]
        return profilers[route.service](Request(request.method, route.rest, parameters, body), gate)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.api_route("/{path:path}", methods=["GET", "HEAD", "POST", "PUT", "DELETE"])
    async def dispatch(request: fastapi.Request) -> fastapi.Response:
        started = time.perf_counter()
        waiting[:] = waiting or [anyio.CapacityLimiter(WAITING_THREADS)]
        try:
            body = await _body(request.stream())
            reply = await anyio.to_thread.run_sync(lambda: _primed(answer(request, body)))
            if callable(later := reply):
                reply = await anyio.to_thread.run_sync(lambda: _primed(later()), limiter=waiting[0])
        except BrokerError as error:
            reply = json_error(error)
            if reply.status == 500:
                log.error("%s", error)
        assert isinstance(reply, Response)
        log.info(
            "%s %r %d %.0f ms", request.method, masked(request), reply.status, 1000 * (time.perf_counter() - started)
        )
        headers = {"Content-Type": reply.media_type, "X-Content-Type-Options": "nosniff", **reply.headers}
        if isinstance(reply.body, bytes):
            return fastapi.Response(reply.body, reply.status, headers)
        return StreamingResponse(iter(reply.body), reply.status, headers)

    return app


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


def _primed(reply: Response | Callable[[], Response]) -> Response | Callable[[], Response]:
    """With its first chunk made, so that an error is a whole reply and a short body needs no stream."""
    if callable(reply) or isinstance(reply.body, bytes):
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


def server(broker: Broker) -> uvicorn.Server:
    """Its own access log would show tokens, so it is off."""
    return uvicorn.Server(
        uvicorn.Config(create_app(broker), access_log=False, log_config=None, timeout_graceful_shutdown=5)
    )
