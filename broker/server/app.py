"""The HTTP shell: it finds the token, the view and the service in a request, and hands it to that profiler."""

import logging
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import anyio
import fastapi
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import StreamingResponse
from msgspec import json
from starlette.requests import ClientDisconnect

from broker import metrics, plugins, portal
from broker.model.errors import BrokerError, NotFound, Unavailable, UsageError
from broker.model.source import VIA
from broker.orchestrator.broker import Broker
from broker.profilers.base import Profiler, Protocol, Request, Response, json_error, status_of
from broker.registry.tokens import ANYONE, Caller
from broker.server import description, monitoring
from broker.server.limits import Limits
from broker.server.logs import REQUEST_ID
from broker.server.streams import Streams

WHOS_PREFIX = "/gs-service/services/essi"
MAX_BODY = 10 << 20
WORKING_THREADS, WAITING_THREADS = 8, 256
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


def create_app(broker: Broker, closing: Callable[[], bool]) -> fastapi.FastAPI:
    app = fastapi.FastAPI(openapi_url=None)
    # Tokens never travel in cookies, so another site's script can read only what anyone can.
    app.add_middleware(
        CORSMiddleware,
        allow_origins=["*"],
        allow_methods=["GET", "POST", "PUT", "DELETE"],
        allow_headers=["Authorization", "SOAPAction", "Prefer", "Last-Event-ID"],
        expose_headers=["*"],
    )
    profilers: dict[str, Profiler] = {
        name.lower(): plugins.load("profilers", name) for name in plugins.names("profilers")
    }
    pools: list[anyio.CapacityLimiter] = []  # they can be made only inside the event loop

    limits = Limits(broker.settings.requests_per_minute)
    streams = Streams(lambda: broker.newsroom.marks(), closing)
    metrics.start()

    def caller_of(route: Route, request: Request, client: str) -> Caller:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        caller = ANYONE
        try:
            return (caller := broker.caller(route.token or (bearer.strip() if scheme.lower() == "bearer" else "")))
        finally:  # a wrong token counts against its address
            if caller.job_hosts is None:
                limits.charge(caller.key, client)

    def answer(route: Route, request: Request, client: str) -> Response | Callable[[], Any]:
        if route.service == "portal":
            return portal.static_file(request)
        if route.service == "health":
            return monitoring.health(broker)
        via = tuple(re.findall(r"[0-9a-f]{16}|\*", request.headers.get(VIA, "")))
        caller = caller_of(route, request, client)
        broker.watch.catch_up(patience=1)
        gate = broker.gate(route.view, caller, via)
        if not route.service:
            request.allow("GET")
            about = {"name": "hydrobroker", "services": plugins.names("profilers"), **gate.about()}
            return (
                portal.page(request, broker.settings, about) if _wants_page(request) else Response(json.encode(about))
            )
        if route.service == "metrics":
            return monitoring.metrics(broker, gate)
        if route.service in ("docs", "openapi.json"):
            return description.serve(request, broker.settings)
        if route.service not in profilers:
            raise NotFound(f"there is no such service; there are {', '.join(profilers)}")
        serve = partial(profilers[route.service], request, gate)
        return serve if gate.live_sources() else serve()

    def refusal(error: Exception, route: Route, request: Request) -> Response:
        if isinstance(error, OSError):
            error = Unavailable(f"the broker's disk cannot be used: {error.strerror}")
        if not isinstance(error, BrokerError) or status_of(error) in (500, 503):
            log.error("%s", error, exc_info=None if isinstance(error, BrokerError) else error)
        known = error if isinstance(error, BrokerError) else BrokerError()
        if not route.service and _wants_page(request):
            return portal.page(request, broker.settings, known)
        profiler = profilers.get(route.service)
        return profiler.refuse(known, request) if isinstance(profiler, Protocol) else json_error(known)

    async def dispatch(incoming: fastapi.Request) -> fastapi.Response:
        started, given = time.perf_counter(), incoming.headers.get("x-request-id", "")
        REQUEST_ID.set(given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else secrets.token_hex(8))
        # The interpreter runs one thread at a time, so more than a few that compute only slow each other.
        pools[:] = pools or [anyio.CapacityLimiter(each) for each in (WORKING_THREADS, WAITING_THREADS, 2)]
        route, request = _addressed(incoming, broker.settings.public_url)
        request, client = replace(request, headers=incoming.headers), incoming.client.host if incoming.client else ""
        try:
            request = replace(request, body=await _body(incoming))
            reply: Response | Callable[[], Any] = partial(answer, route, request, client)
            limiter = pools[0]
            while callable(step := reply):
                reply = await anyio.to_thread.run_sync(_primed, step, limiter=limiter)
                limiter = pools[1]
        except Exception as error:
            reply = refusal(error, route, request)
        assert isinstance(reply, Response)
        took, path = time.perf_counter() - started, masked(incoming)
        metrics.timed("request", took, route.service if route.service in profilers else "other", reply.status)
        facts = {
            "method": request.method,
            "path": path,
            "status": reply.status,
            "ms": round(1000 * took),
            "client": client,
        }
        log.info("%s %r %d %.0f ms", request.method, path, reply.status, 1000 * took, extra={"facts": facts})
        headers = {
            "Content-Type": reply.media_type,
            "X-Content-Type-Options": "nosniff",
            "X-Request-ID": REQUEST_ID.get(),
            **reply.headers,
        }
        if reply.stream and request.method != "HEAD":
            return StreamingResponse(streams.follow(reply.stream, pools[2]), reply.status, headers)
        if isinstance(reply.body, bytes):
            return fastapi.Response(reply.body, reply.status, headers)
        return StreamingResponse(iter(reply.body), reply.status, headers)

    app.add_route("/{path:path}", dispatch, methods=["GET", "HEAD", "POST", "PUT", "DELETE"])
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


async def _body(incoming: fastapi.Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in incoming.stream():
            body += chunk
            if len(body) > MAX_BODY:
                raise UsageError(f"a request's body is at most {MAX_BODY >> 20} MB")
    except ClientDisconnect:
        raise UsageError("the request's body was cut short") from None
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
