"""What is past a limit is refused, by a server that has little memory to spare."""

import re
import resource
import socket
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from broker import Broker, ProviderError, plugins
from tests.flows import STARTED, bpel
from tests.support import configure, gauge, http_server, server, store

SECRET = "the-secret-text"
LAUGHS = "".join(f'<!ENTITY e{at} "{f"&e{at - 1};" * 10 if at else "ha"}">' for at in range(12))
PATHS = [f"/{each}" for each in plugins.names("profilers")]
PATHS += [
    "/workflows/test",
    "/admin/views",
    "/admin/sources",
    "/oapi/processes/search/execution",
    "/oapi/search/facets",
]


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    with Broker(folder / "home") as broker:
        broker.add_source("s", "files", store(folder / "s/a.nc", [gauge()], "netcdf").parent)
        broker.harvest("s")
        broker.jobs.workflows.deploy(bpel(folder, STARTED), public=True)
        token = broker.add_token("a", ["admin"])
    (folder / "home/secret.txt").write_text(SECRET)
    with server(folder / "home") as http:
        if hasattr(resource, "prlimit"):
            resource.prlimit(http.process.pid, resource.RLIMIT_DATA, (1500 << 20,) * 2)
        http.headers["Authorization"], http.secret = f"Bearer {token}", folder / "home/secret.txt"
        yield http
        assert http.get("/health").is_success and "traceback" not in (folder / "home.log").read_text()


@pytest.mark.parametrize(
    "body",
    [
        lambda _: f"<!DOCTYPE a [{LAUGHS}]><a>&e11;</a>",
        lambda _: f'<!DOCTYPE a [<!ENTITY e "{"x" * 100_000}">]><a b="{"&e;" * 100_000}"/>',
        lambda secret: f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><a>&e;</a>',
        lambda _: "<a>" * 1_000_000,
        lambda _: '{"where":' + '{"not":' * 900 + "{}" + "}" * 901,
        lambda _: '{"inputs":{"text":' + "[" * 1_000_000,
        lambda _: "a=b&" * 2_000_000,
        lambda _: " " * (11 << 20),
    ],
    ids="laughs wide-entity file deep-xml deep-json deeper-json many-keys oversized".split(),
)
def test_bodies(capped, body):
    content = body(capped.secret).encode()
    for path in PATHS:
        reply = capped.post(path, content=content)
        # Some protocols refuse with 200 or 500, and some take a form with no known key for a request of capabilities.
        refused = re.search('<error code|Client</faultcode>|Capabilities|wsdl:definitions|"error"', reply.text[:2000])
        assert 400 <= reply.status_code < 500 or refused, (path, reply.text[:300])
        assert SECRET not in reply.text and "haha" not in reply.text


def test_nested_queries(capped):
    for path in (
        f"/view/{'gs-view-and(' * 2000}whos{')' * 2000}/oapi",
        f"/oapi/collections/discovery-metadata/items?filter={'(' * 5000}title='a'{')' * 5000}{'+AND+NOT+(title=1' * 900}{')' * 900}",
        f"/ArcGIS/rest/services/hydrobroker/FeatureServer/0/query?where={'NOT+' * 9000}1=1",
    ):
        reply = capped.get(path)
        assert 400 <= reply.status_code < 500 or reply.json()["error"]["code"] == 400


def test_no_path_leads_out_of_its_folder(capped):
    link = capped.post("/oapi/processes/extract/execution", json={"inputs": {"source": "s"}}).json()["file"]["href"]
    folders = [
        "/portal",
        "/portal/vendor",
        re.search("/oapi/.*/files", link)[0],
        "/thredds/fileServer",
        "/workflows/test?file=.",
    ]
    names = [f"{up * count}secret.txt" for up in ("../", "..%2F", "%2e%2e/", "..\\") for count in range(1, 4)]
    names += [f"{'../' * 12}{capped.secret}", str(capped.secret), f"%2F{capped.secret}", "../__init__.py"]
    for path in (f"{folder}/{name}" for folder in folders for name in names):
        with closing(HTTPConnection(capped.base_url.netloc.decode())) as raw:  # httpx would tidy the path
            raw.request("GET", path)
            assert raw.getresponse().status in (400, 404), path


def test_an_address_from_outside_is_not_contacted(capped):
    with http_server(lambda _: SECRET) as (url, calls):
        for address in (url, capped.secret.as_uri(), str(capped.secret)):
            for name, request in (
                ("convert", {"inputs": {"input": {"href": address}}}),
                ("search", {"subscriber": {"successUri": address}}),
            ):
                reply = capped.post(f"/oapi/processes/{name}/execution", json=request)
                assert not reply.is_success and SECRET not in reply.text
    assert calls == []


@pytest.mark.parametrize(
    "start", [b"", b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["silent", "head", "body"]
)
def test_a_provider_that_hangs_or_trickles_is_given_up(monkeypatch, start):
    def trickle():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(start)
            for _ in range(600):
                connection.sendall(b"x" * bool(start))
                time.sleep(0.05)

    configure(monkeypatch, {"timeout": 0.5, "deadline": 1, "retries": 0})
    with socket.create_server(("127.0.0.1", 0)) as listener, Broker() as broker:
        threading.Thread(target=trickle, daemon=True).start()
        connection = broker.connection(["127.0.0.1"])
        with pytest.raises(ProviderError, match="silent|deadline"), connection.request(
            f"http://127.0.0.1:{listener.getsockname()[1]}"
        ):
            pass
