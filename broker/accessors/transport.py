"""The one way out to providers: timeouts, retries, concurrency, size caps and the outbound policy."""

import copy
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx

from broker import metrics
from broker.model.errors import ProviderError, UsageError
from broker.model.source import VIA
from broker.model.time import DAY
from broker.settings import Settings

MAX_REDIRECTS = 5
MAX_QUEUED = 100  # turns that may be ahead of a request
MAX_WAIT = 120  # seconds that a provider may ask us to hold a request
_PUBLIC_HEADERS = ("Content-Type", "SOAPAction", "Idempotency-Key", VIA)  # any other may hold a key
_PASSING = {408, 429, 502, 503, 504}


class Reply(NamedTuple):
    path: Path  # a temporary file with the body
    status: int
    media_type: str


class TooLarge(ProviderError):
    """A request for less may succeed."""


class Absent(ProviderError):
    """HTTP 404, by which some providers mean that nothing matches."""


class Silent(ProviderError):
    """It took the request, and may yet act on it."""


class _Passing(Exception):
    """A failure that another try may not meet."""


_REFUSALS = {404: Absent, 413: TooLarge, 414: TooLarge}


# Given a source, a spacing and a time: when its next request may go, which is no earlier. That turn is then taken.
Turns = Callable[[str, float, float], float]


def _own_turns() -> Turns:
    """For a connection that no other process shares."""
    lock, following = threading.Lock(), [0.0]

    def take(source: str, spacing: float, not_before: float) -> float:
        with lock:
            following[0] = max(following[0], not_before) + spacing
            return following[0] - spacing

    return take


class Transport:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.client = httpx.Client(
            timeout=httpx.Timeout(settings.timeout, connect=min(settings.timeout, 10)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=100),
            headers={"User-Agent": "hydrobroker"},
            # Loopback never goes through the environment's proxy.
            mounts={"all://127.0.0.1": None, "all://localhost": None},  # type: ignore[dict-item]
        )


class Connection:
    """One source's use of the transport. Its limits are shared by all of the broker's callers."""

    def __init__(
        self,
        transport: Transport,
        url: str,
        concurrency: int,
        rate: float = 0,
        hosts: str = "",
        listed: bool = True,
        source: str = "",
        turns: Turns | None = None,
    ) -> None:
        self._client, self._settings = transport.client, transport.settings
        self._hosts = set(hosts.replace(",", " ").split())
        self._allowed = {*transport.settings.allowed_hosts * listed, *self._hosts}
        self._home = httpx.URL(url) if is_url(url) else None
        self._slots = threading.BoundedSemaphore(concurrency)
        self._source, self._spacing, self._turns = source, rate and 1 / rate, turns or _own_turns()

    @staticmethod
    def checked(url: str) -> str:
        with suppress(httpx.InvalidURL):
            if is_url(url) and httpx.URL(url).host:
                if httpx.URL(url).userinfo:
                    raise UsageError("a source's address is stored and shown, so it cannot hold a password")
                return url
        raise UsageError(f"{url!r} is not an http or https address")

    def trusting(self, url: str) -> "Connection":
        """For a key that goes to one of the source's own `hosts`, and still to nowhere that this redirects to."""
        other = copy.copy(self)
        with suppress(httpx.InvalidURL):
            if {httpx.URL(url).host, httpx.URL(url).netloc.decode()} & self._hosts:
                other._home = httpx.URL(url)
        return other

    @contextmanager
    def request(
        self,
        url: str,
        *,
        params: Mapping[str, str] = {},
        body: bytes | None = None,
        headers: Mapping[str, str] = {},
        until: float | None = None,
    ) -> Iterator[Reply]:
        """GET, or POST with a body. Status 400 and 500 are handed back, as their body may explain them.

        With `until`, a time on the monotonic clock, there is one try and it ends by then.
        """
        try:
            target = httpx.URL(url).copy_merge_params(params) if params else httpx.URL(url)
        except httpx.InvalidURL as error:
            raise ProviderError(f"the provider gave a bad address: {error}") from error
        retries = 0 if until else self._settings.retries
        with TemporaryDirectory() as folder:
            path = Path(folder, "reply")
            for attempt in range(retries + 1):
                try:
                    with self._slots:
                        self._await_quota(target, 0 if until else MAX_WAIT)
                        response = self._timed(partial(self._follow, target, body, headers, path, until))
                    break
                except _Passing as error:
                    if attempt == retries:
                        raise ProviderError(f"{target.host} {error}") from error.__cause__
                    time.sleep(0.25 * 2**attempt)
            yield Reply(path, response.status_code, response.headers.get("Content-Type", ""))

    def deliver(self, url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> None:
        """One POST, which is never redirected. The reply's body is not read."""
        try:
            request = self._client.build_request("POST", url, content=body, headers=headers, timeout=timeout)
            self._check_allowed(request.url)
            with closing(self._client.send(request, stream=True)) as response:
                if response.headers.get("Content-Length") == "0" or response.status_code == 204:
                    response.read()  # which keeps the connection
        except (httpx.RequestError, httpx.InvalidURL) as error:
            raise ProviderError(f"it could not be reached or broke off ({error or type(error).__name__})") from error
        if not response.is_success:
            raise ProviderError(f"{request.url.host} answered HTTP {response.status_code}")

    def _timed(self, ask: Callable[[], httpx.Response]) -> httpx.Response:
        started, status = time.monotonic(), 500
        try:
            status = (response := ask()).status_code
            return response
        finally:
            if self._source:
                metrics.timed("provider", time.monotonic() - started, self._source, "ok" if status < 400 else "error")

    def _await_quota(self, url: httpx.URL, patience: float) -> None:
        if (rest := self._turns(self._source, 0, 0) - time.time()) > patience + self._spacing * MAX_QUEUED:
            raise ProviderError(f"{url.host} asks for no more requests in the next {rest:.0f} s")
        if self._spacing:
            rest = self._turns(self._source, self._spacing, time.time()) - time.time()
        time.sleep(max(rest, 0))

    def _follow(
        self, url: httpx.URL, body: bytes | None, headers: Mapping[str, str], path: Path, until: float | None
    ) -> httpx.Response:
        try:
            for _ in range(MAX_REDIRECTS + 1):
                if not self._is_own(url):
                    self._check_allowed(url)
                    headers = {name: value for name, value in headers.items() if name in _PUBLIC_HEADERS}
                timeout = httpx.Timeout(max(until - time.monotonic(), 0.001)) if until else self._client.timeout
                method = "GET" if body is None else "POST"
                request = self._client.build_request(method, url, content=body, headers=headers, timeout=timeout)
                with closing(self._headed(request, until)) as response:
                    if not response.has_redirect_location:
                        return self._receive(response, path, until)
                    url = url.join(response.headers["Location"])
                    body = None if response.status_code == 303 else body
        except httpx.ReadTimeout as error:
            silence = "until the deadline" if until else f"for {self._settings.timeout:g} s"
            raise Silent(f"{url.host} was silent {silence}") from error
        except (httpx.RequestError, httpx.InvalidURL) as error:
            raise _Passing(f"could not be reached or broke off ({error or type(error).__name__})") from error
        raise ProviderError(f"{url.host} redirects more than {MAX_REDIRECTS} times")

    def _headed(self, request: httpx.Request, until: float | None) -> httpx.Response:
        """httpx times each read alone, so headers that trickle would never end. A thread of their own awaits them."""
        reply = Future[httpx.Response]()

        def send() -> None:
            try:
                reply.set_result(self._client.send(request, stream=True))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        if not wait([reply], until + 0.1 - time.monotonic() if until else self._settings.deadline).done:
            reply.add_done_callback(lambda late: None if late.exception() else late.result().close())
            raise Silent(f"{request.url.host} had not begun its reply at the deadline")
        return reply.result()

    def _is_own(self, url: httpx.URL) -> bool:
        """Another port is another service. Only the step up from http to https is the same one."""
        home = self._home
        return bool(home and url.host == home.host and url.port == home.port and url.scheme in (home.scheme, "https"))

    def allows(self, address: str) -> bool:
        with suppress(httpx.InvalidURL):
            url = httpx.URL(address)
            listed = {url.host, url.netloc.decode()} & self._allowed
            return self._is_own(url) or bool(listed and is_url(address))
        return False

    def _check_allowed(self, url: httpx.URL) -> None:
        if not self.allows(str(url)):
            raise ProviderError(
                f"the {'provider' if self._home else 'job'} points to {url.scheme}://{url.netloc.decode()}, "
                "which is not in allowed_hosts"
            )

    def _receive(self, response: httpx.Response, path: Path, until: float | None) -> httpx.Response:
        status, host = response.status_code, response.url.host
        answered = f"answered HTTP {status} {response.reason_phrase}".strip()
        if status in _PASSING:
            self._turns(self._source, 0, time.time() + min(_retry_after(response.headers.get("Retry-After", "")), DAY))
            raise _Passing(answered)
        if not response.is_success and status not in (400, 500):
            remedy = "; it needs a valid key, in the variable that token_env names" * (status in (401, 403))
            raise _REFUSALS.get(status, ProviderError)(f"{host} {answered}{remedy}")
        cap, deadline = self._settings.max_download_mb, until or time.monotonic() + self._settings.deadline
        with path.open("wb") as file:
            for chunk in response.iter_bytes():
                file.write(chunk)
                if file.tell() > cap << 20:
                    raise ProviderError(f"{host} sent more than max_download_mb ({cap} MB)")
                if time.monotonic() > deadline:
                    length = "" if until else f" ({self._settings.deadline:g} s)"
                    raise ProviderError(f"{host} took longer than the deadline{length}")
        return response


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def without_parameters(url: str, *names: str) -> str:
    """People paste the address of a request where that of its service is wanted. Names are in lower case."""
    parsed = httpx.URL(url)
    kept = httpx.QueryParams([each for each in parsed.params.multi_items() if each[0].lower() not in names])
    return url.partition("?")[0] + f"?{kept}" * bool(kept)


def _retry_after(header: str) -> float:
    if header.strip().isdecimal():
        return float(header)
    with suppress(TypeError, ValueError):
        return (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
    return 0
