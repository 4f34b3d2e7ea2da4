import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from broker import ProviderError, UsageError
from broker.accessors import transport
from broker.accessors.transport import Connection, Transport
from broker.settings import Settings
from tests.support import http_server


def fetch(url, **settings):
    with Connection(Transport(Settings(**settings)), url, 2).request(url) as reply:
        return reply.path.read_text()


@pytest.fixture
def slept(monkeypatch):
    """A clock that sleeping moves on."""
    waits = []

    class Clock:
        sleep = waits.append
        time = monotonic = staticmethod(lambda: sum(waits))

    monkeypatch.setattr(transport, "time", Clock)
    return waits


def test_a_passing_failure_is_tried_again_after_the_wait_that_the_provider_asks_for(slept):
    replies = iter([(429, "", {"Retry-After": 30}), (503, ""), "data"])
    with http_server(lambda call: next(replies)) as (url, _):
        assert fetch(url) == "data"
    assert 30 <= sum(slept) < 31


def test_a_long_wait_is_reported_rather_than_sat_out(slept):
    with http_server(lambda call: (429, "", {"Retry-After": 3600})) as (url, calls), pytest.raises(
        ProviderError, match="no more requests"
    ):
        fetch(url)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("reply", "tries", "cause"),
    [((503, ""), 3, "HTTP 503"), ((404, ""), 1, "HTTP 404"), ((200, "short", {"Content-Length": 99}), 3, "broke off")],
)
def test_failures_name_their_cause_and_not_the_query(slept, reply, tries, cause):
    with http_server(lambda call: reply) as (url, calls), pytest.raises(ProviderError, match=cause) as error:
        fetch(f"{url}/?key=secret")
    assert len(calls) == tries
    assert "secret" not in str(error.value)


def test_a_silent_provider_times_out():
    release = threading.Event()
    with http_server(lambda call: release.wait(5) and "") as (url, _):
        with pytest.raises(ProviderError, match="silent"):
            fetch(url, timeout=0.1)
        release.set()


def test_the_size_cap_counts_what_a_compressed_reply_unpacks_to():
    reply = (200, gzip.compress(bytes(3 << 20)), {"Content-Encoding": "gzip"})
    with http_server(lambda call: reply) as (url, _), pytest.raises(ProviderError, match="max_download_mb"):
        fetch(url, max_download_mb=1)


def test_a_redirect_is_followed_only_within_the_source_or_to_an_allowed_host():
    with http_server(lambda call: "elsewhere") as (other, other_calls):
        targets = {"/own": "/data", "/out": other, "/loop": "/loop"}
        with http_server(
            lambda call: (302, "", {"Location": targets[call.path]}) if call.path in targets else "own"
        ) as (url, _):
            assert fetch(f"{url}/own") == "own"
            with pytest.raises(ProviderError, match="allowed_hosts"):
                fetch(f"{url}/out")
            assert other_calls == []
            assert fetch(f"{url}/out", allowed_hosts=(other.removeprefix("http://"),)) == "elsewhere"
            with pytest.raises(ProviderError, match="redirects"):
                fetch(f"{url}/loop")


def test_a_provider_never_has_more_requests_than_its_limit():
    active, peaks = [], []

    def answer(call):
        active.append(call)
        peaks.append(len(active))
        time.sleep(0.02)
        active.pop()
        return ""

    def call(_):
        with connection.request(url):
            pass

    with http_server(answer) as (url, _), ThreadPoolExecutor(8) as pool:
        connection = Connection(Transport(Settings()), url, 2)
        list(pool.map(call, range(16)))
    assert max(peaks) <= 2


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/x", "nowhere", "http://", "http://user:password@127.0.0.1/"])
def test_addresses_that_a_source_cannot_have(url):
    with pytest.raises(UsageError):
        Connection.checked(url)


def test_a_token_does_not_follow_a_redirect_to_another_service():
    with http_server(lambda call: "data") as (other, there), http_server(
        lambda call: (302, "", {"Location": other})
    ) as (url, here):
        connection = Connection(Transport(Settings(allowed_hosts=("127.0.0.1",))), url, 1)
        with connection.request(url, headers={"Authorization": "Bearer secret"}):
            assert "Authorization" in here[0].headers and "Authorization" not in there[0].headers
