"""What a profiler plug-in is: a function from a request and a gate to a response."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, urlencode

from msgspec import json

from broker.model.errors import (
    BadParameter,
    BrokerError,
    FormatError,
    NotFound,
    ProviderError,
    TooMany,
    Unauthorised,
    Unavailable,
    UsageError,
)
from broker.orchestrator.gate import Gate

MAX_FIELDS = 50_000
XML = "application/xml; charset=utf-8"
XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'


class NotAllowed(UsageError):
    def __init__(self, methods: Sequence[str]) -> None:
        super().__init__(f"this is read with {' or '.join(methods)}")
        self.methods = methods


_STATUSES = {NotAllowed: 405, NotFound: 404, UsageError: 400, Unauthorised: 401, ProviderError: 502, FormatError: 422}
_STATUSES |= {TooMany: 429, Unavailable: 503}


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # below the service's own
    parameters: Sequence[tuple[str, str]]  # without the token
    body: bytes = b""
    base: str = ""  # what the services' paths follow, with the caller's view and token: for navigation only
    public_base: str = ""  # the same without the token: for links in records
    service: str = ""
    view: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)

    def allow(self, *methods: str) -> None:
        if self.method not in (*methods, "HEAD"):
            raise NotAllowed(methods)

    def form(self) -> list[tuple[str, str]] | None:
        """The body's keys and values; None if it is XML."""
        if b"<" in self.body.lstrip()[:4]:
            return None
        if self.body.count(b"&") > MAX_FIELDS:
            raise UsageError(f"a form has at most {MAX_FIELDS:,} fields")
        return parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True)

    def query_with(self, **changes: object) -> str:
        """Its own query, for a link. None takes a parameter away."""
        kept = [(name, value) for name, value in self.parameters if name not in changes]
        query = urlencode([*kept, *((name, value) for name, value in changes.items() if value is not None)], safe=",:/")
        return f"?{query}" if query else ""


# It follows the events. Each call gives what there is, and whether more is ready; None ends it.
Stream = Callable[[], tuple[bytes, bool | None]]


@dataclass(frozen=True)
class Response:
    body: bytes | Iterable[bytes]
    media_type: str = "application/json"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    stream: Stream | None = None  # in place of the body


# A reply that must wait for providers comes as a function, which runs apart from the threads that search.
Profiler = Callable[[Request, Gate], Response | Callable[[], Response]]


@dataclass(frozen=True)
class Protocol:
    """A profiler whose errors, even those of an unknown view or token, have a form of their own."""

    serve: Profiler
    refuse: Callable[[BrokerError, Request], Response]

    def __call__(self, request: Request, gate: Gate) -> Response | Callable[[], Response]:
        return self.serve(request, gate)


def status_of(error: BrokerError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def message_of(error: BrokerError) -> str:
    return str(error) if status_of(error) != 500 else "the broker failed; its log has the cause"


def refusal(error: BrokerError, response: Response) -> Response:
    """With the error's status, and the headers that go with it."""
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthorised) else {}
    headers |= {"Allow": ", ".join(error.methods)} if isinstance(error, NotAllowed) else {}
    headers |= {"Retry-After": str(error.retry_after)} if isinstance(error, Unavailable) else {}
    return replace(response, status=status_of(error), headers=headers)


def json_error(error: BrokerError, **more: object) -> Response:
    blamed = {"parameter": error.parameter} if isinstance(error, BadParameter) else {}
    return refusal(error, Response(json.encode({"status": "error", "message": message_of(error)} | blamed | more)))
