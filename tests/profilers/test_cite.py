"""OGC's own requests on OGC's own records, beside a real pycsw."""

import httpx
import pytest
from lxml import etree

from broker import Broker
from tests import pycsw
from tests.catalogues import CITE, add, texts, valid
from tests.support import require, serving

REQUESTS = sorted((CITE / "cite-requests").glob("*.xml")) or [CITE]
# Where the standard, or OGC's test suite, decides against pycsw 2.6: the records, or None for a refusal.
DECIDED = {
    # Each record that has a subject, other than the one whose subject this is. pycsw gives just that one.
    "GetRecords-2102a460": {
        "19887a8a",
        "66ae76b7",
        "6a3de50b",
        "784e2afd",
        "88247b56",
        "94bc9c83",
        "9a669547",
        "e9330592",
    },
    "GetRecords-7c89cdf5": None,  # an outputSchema that the capabilities do not offer
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    require(CITE.is_dir() and pycsw.BIN.is_dir(), "pycsw, and the examples in ../shared")
    folder = tmp_path_factory.mktemp("cite")
    with pycsw.holding(CITE / "cite-records", folder, page=100) as theirs, Broker(folder / "home") as broker:
        assert add(broker, "cite", CITE / "cite-records").added == 12
        with serving(broker) as ours:
            yield ours, theirs


def identifiers(root):
    return [each.removeprefix("urn:uuid:")[:8] for each in texts(root, "identifier")]


@pytest.mark.parametrize("path", REQUESTS, ids=lambda path: path.stem)
def test_a_cite_request(servers, path):
    ours, theirs = servers
    asked = etree.parse(path).getroot()
    peer = etree.fromstring(httpx.post(theirs, content=path.read_bytes(), trust_env=False).content)
    refused = DECIDED[path.stem] is None if path.stem in DECIDED else peer.tag.endswith("ExceptionReport")
    root = valid(ours.post("/csw", content=path.read_bytes()), 400 if refused else 200)
    if refused:
        assert root[0].get("locator")
    elif path.stem in DECIDED:
        assert set(identifiers(root)) == DECIDED[path.stem]
    elif (results := root.find("{*}SearchResults")) is None:
        assert root.tag == peer.tag and bool(len(root)) == bool(len(peer))
    else:
        total = int(results.get("numberOfRecordsMatched"))
        assert total == int(peer.find("{*}SearchResults").get("numberOfRecordsMatched"))
        room = int(asked.get("maxRecords", 10)) if asked.get("resultType") == "results" else 0
        assert len(results) == min(room, total - int(asked.get("startPosition", 1)) + 1)
        if len(results) == total:  # no order is prescribed, so a part may be any part
            assert sorted(identifiers(root)) == sorted(identifiers(peer))


@pytest.mark.parametrize(
    ("name", "element", "first"),
    [
        ("GetRecords-948b39d5", "date", ["2006-05-12", "2006-03-26", "2005-10-24", "2003-05-09"]),
        ("GetRecords-e6e9efb2", "identifier", ["urn:uuid:1", "urn:uuid:1", "urn:uuid:6", "urn:uuid:6", "urn:uuid:7"]),
    ],
)
def test_the_sorted_requests(servers, name, element, first):
    root = valid(servers[0].post("/csw", content=(CITE / f"cite-requests/{name}.xml").read_bytes()))
    assert [each[:10] for each in texts(root, element)][: len(first)] == first


@pytest.mark.parametrize(
    ("example", "answer"),
    {
        "10.5.5_Example": "Capabilities",
        "10.6.6_Example": "DescribeRecordResponse",
        "10.7.6_Example": "GetDomainResponse",
        "10.9.6_Example": "GetRecordByIdResponse",
        "10.9.6_Example02_Request": "GetRecordByIdResponse",
        "6.3.3_Example01_Request": "GetRecordsResponse",
        "10.8.6_Example": "ResponseHandler",
        "10.8.4.9_Example03": "typeNames",
        "10.12.6_Example": "request",
    }.items(),
)
def test_a_request_of_the_specification(servers, example, answer):
    reply = servers[0].post("/csw", content=(CITE / f"specification/Clause_{example}.xml").read_bytes())
    root = valid(reply, 200 if answer.endswith(("Capabilities", "Response")) else 400)
    assert (etree.QName(root).localname if reply.is_success else root[0].get("locator")) == answer
