"""What a profiler plug-in is: a function from a request and a gate to a response."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import json

from broker.model.errors import BrokerError, FormatError, NotFound, ProviderError, Unauthorised, UsageError
from broker.orchestrator.gate import Gate

_STATUSES = {NotFound: 404, UsageError: 400, Unauthorised: 401, ProviderError: 502, FormatError: 422}


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # below the service's own
    parameters: Sequence[tuple[str, str]]  # without the token
    body: bytes = b""


@dataclass(frozen=True)
class Response:
    body: bytes | Iterable[bytes]
    media_type: str = "application/json"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


# A reply that must wait for providers comes as a function, which runs apart from the threads that search.
Profiler = Callable[[Request, Gate], Response | Callable[[], Response]]


def json_error(error: BrokerError, **more: object) -> Response:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    message = str(error) if status != 500 else "the broker failed; its log has the cause"
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return Response(json.encode({"status": "error", "message": message} | more), status=status, headers=headers)
