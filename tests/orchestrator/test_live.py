"""Sources that are asked at search time."""

import random
import threading
from contextlib import ExitStack, contextmanager

import pytest

from broker import Broker, NotFound, PartialResult, UsageError
from broker.formats.filters.cql import read_cql
from broker.model.record import live_id
from tests import pycsw
from tests.catalogues import (
    CSW,
    DISCHARGE,
    PAPERS,
    PARANA,
    PUBLIC,
    RECORDS,
    RHINE,
    add,
    address,
    feature_titles,
    folder_of,
    get_records,
    iso,
    texts,
    valid,
)
from tests.support import http_server, require, serving


def add_live(broker, source, url, **settings):
    broker.add_source(source, "csw", url, settings={"mode": "live"} | settings)


def heedless(*documents):
    """A catalogue that answers everything to any filter."""
    results = (
        f'<SearchResults numberOfRecordsMatched="{len(documents)}" nextRecord="0">{"".join(documents)}</SearchResults>'
    )
    return f'<GetRecordsResponse xmlns="{CSW}">{results}</GetRecordsResponse>'


@contextmanager
def other_broker(folder, *documents):
    with Broker(folder / "home") as broker, serving(broker) as http:
        add(broker, "own", folder_of(folder / "own", *documents))
        yield broker, http


def generated(count):
    chance = random.Random(0)
    for number in range(count):
        west, south, year = chance.randrange(-170, 170), chance.randrange(-80, 70), chance.randrange(1950, 2010)
        title = f"{chance.choice(['Caudal', 'Streamflow', 'Rainfall', 'Geology', 'Débit'])} {chance.choice(['north', 'south'])} {number:02}"
        yield iso(
            f"r{number:02}",
            title,
            (west, south, west + 9, south + 9),
            (f"{year}-03-01", f"{year + 9}-02-01"),
            [chance.choice(["lake", "lakes"])],
            stamp=f"{year}-05-05",
        )


@pytest.fixture(scope="module", params=["pycsw", "broker"])
def mirrored(request, tmp_path_factory):
    """A broker that has harvested some records, and one that asks a catalogue of the same records live."""
    folder = tmp_path_factory.mktemp("mirrored")
    with ExitStack() as stack:
        harvested, http = stack.enter_context(other_broker(folder, *generated(60)))
        url = f"{address(http)}/csw"
        if request.param == "pycsw":
            require(pycsw.BIN.is_dir(), "pycsw")
            url = stack.enter_context(pycsw.holding(folder / "own", folder))
        (folder / "asking").mkdir()
        (folder / "asking/hydrobroker.toml").write_text("live_deadline = 60")
        add_live(asking := stack.enter_context(Broker(folder / "asking")), "live", url)
        yield harvested, asking


@pytest.mark.parametrize(
    "cql",
    [
        "AnyText LIKE 'discharge'",
        "AnyText LIKE 'vazão north'",
        "Concept = 'pluie'",
        "title LIKE 'geo%'",
        "NOT title LIKE '%south%' AND AnyText LIKE 'geology'",
        "subject = 'lake'",
        "identifier IN ('r01', 'r59', 'r99')",
        "modified <= '1970-05-05'",
        "TempExtent_begin > '1990'",
        "BBOX(BoundingBox, -60, -30, 40, 60)",
        "BBOX(BoundingBox, 120, -60, -120, 60)",
        "WITHIN(BoundingBox, POLYGON((-80 -60, 80 -60, 0 80, -80 -60)))",
        "(title LIKE 'Rain%' OR title LIKE 'Geo%') AND (title LIKE '%north%' OR modified < '1980')",
    ],
)
def test_a_live_source_gives_what_its_harvest_would(mirrored, cql):
    expected, found = (broker.gate().discover(read_cql(cql), limit=100) for broker in mirrored)
    assert sorted(each.identifier for each in found.records) == sorted(each.identifier for each in expected.records)
    assert 0 < found.total == expected.total < 60 and found.problems == []


def test_a_period_and_a_short_page_of_a_live_source(mirrored):
    expected, found = (
        {each.identifier for each in broker.search(start="1980-01-01", end="1984-12-31")} for broker in mirrored
    )
    assert found == expected and 0 < len(found) < 60
    page = mirrored[1].search(limit=3)
    assert (len(page), page.total, page.sources[0]["status"]) == (3, 60, "answered")


@pytest.mark.parametrize("order", ["", "&sortby=-title"])
def test_pages_hold_each_record_once_though_sources_overlap(broker, tmp_path, order):
    documents = [iso(f"r{number}", f"Title {number:02}") for number in range(90)]
    add(broker, "own", folder_of(tmp_path / "own", *documents[::7]))
    with other_broker(tmp_path / "a", *documents[:60]) as (_, a), other_broker(tmp_path / "b", *documents[40:]) as (
        _,
        b,
    ), serving(broker) as http:
        add_live(broker, "a", f"{address(a)}/csw", page_size=9)
        add_live(broker, "b", f"{address(b)}/csw")
        url, found = f"{RECORDS}?limit=8{order}", []
        while url:
            found += feature_titles(reply := http.get(url))
            url = next((link["href"] for link in reply.json()["links"] if link["rel"] == "next"), None)
        assert reply.json()["numberMatched"] == 90
        assert (found if order else sorted(found, reverse=True)) == [
            f"Title {number:02}" for number in range(89, -1, -1)
        ]
        start, by_position = 1, []
        while start:
            root = valid(get_records(http, startPosition=start, maxRecords=25, SortBy="dc:title:D" * bool(order)))
            by_position, start = by_position + texts(root, "title"), int(root[-1].get("nextRecord"))
        assert by_position == found


def test_sources_are_asked_at_the_same_time(broker):
    together = threading.Barrier(3, timeout=4)
    with http_server(lambda call: heedless(iso(f"r{together.wait()}"))) as (url, _):
        for source in "abc":
            add_live(broker, source, url, schema="iso")
        assert len(broker.search(limit=10, allow_partial=True)) == 3


def test_the_reply_comes_while_a_source_hangs_and_names_it(site, monkeypatch, cli):
    monkeypatch.setenv("HYDROBROKER_LIVE_DEADLINE", "1")
    release = threading.Event()
    with http_server(lambda call: release.wait(60) and "") as (hung, calls), Broker() as broker, serving(
        broker
    ) as http:
        add_live(broker, "hung", hung)
        add_live(broker, "well", f"{site.url}/csw")
        reply = http.get(RECORDS)
        assert set(feature_titles(reply)) == PUBLIC and len(calls) == 1 and reply.json()["partial"]
        assert [(each["id"], each["status"]) for each in reply.json()["sources"]] == [
            ("hung", "failed"),
            ("well", "answered"),
        ]
        reply = get_records(http)
        assert reply.headers["X-Live-Sources"] == "hung=failed, well=answered" and len(valid(reply)[-1]) == 7
        assert '<hb:source id="hung" status="failed"' in http.get("/opensearch/query").text
        with pytest.raises(PartialResult, match="hung"):
            broker.search("discharge")
        assert cli("search", "discharge").exit_code == 3
        assert http.get(f"{RECORDS}/{live_id('hung', 'x')}").status_code == 502
        release.set()


def test_the_view_is_checked_again_even_by_id_and_a_total_that_would_tell_is_left_out(broker, add_view):
    add_view("id: europe\ntitle: Europe\nwhere: {bbox: [-10, 35, 30, 70]}")
    with http_server(lambda call: heedless(*PAPERS)) as (url, calls), serving(broker) as http:
        add_live(broker, "s", url, schema="iso")
        reply = http.get(f"/view/europe{RECORDS}")
        assert feature_titles(reply) == [RHINE] and "<gml:lowerCorner>35.0 -10.0<" in calls[-1].body
        assert reply.json()["sources"] == [{"id": "s", "status": "answered", "total": None, "counted": False}]
        assert 'total="left out"' in get_records(http, "/view/europe/csw").text
        for id in ("parana", live_id("s", "parana")):
            assert http.get(f"{RECORDS}/{id}").json()["properties"]["title"] == PARANA
            assert http.get(f"/view/europe{RECORDS}/{id}").status_code == 404
            assert len(valid(get_records(http, "/view/europe/csw", request="GetRecordById", id=id))) == 0
        with pytest.raises(NotFound):
            broker.gate("europe").by_id([live_id("s", "parana")])


def test_a_view_that_cannot_be_sent_leaves_the_total_out(site, broker, add_view):
    add_view("id: elsewhere\ntitle: Elsewhere\nwhere: {not: {bbox: [-10, 35, 30, 70]}}")
    add_live(broker, "s", f"{site.url}/csw")
    found = broker.search("caudal", view="elsewhere")
    assert [each.title for each in found] == [PARANA] and found.sources[0]["counted"] is False
    assert {each.title for each in broker.search("caudal")} == DISCHARGE


def test_a_source_outside_the_search_is_not_asked_and_oai_pmh_asks_none(broker, tmp_path):
    add(broker, "own", folder_of(tmp_path / "own", iso("mine")))
    with http_server(lambda call: heedless(*PAPERS)) as (url, calls), serving(broker) as http:
        add_live(broker, "s", url, schema="iso")
        broker.add_source("private", "csw", url, private=True, settings={"mode": "live"})
        assert len(feature_titles(http.get(f"{RECORDS}?provider=own"))) == 1
        assert len(texts(valid(http.get("/oaipmh?verb=ListIdentifiers&metadataPrefix=oai_dc")), "header")) == 1
        assert calls == [] and "private" not in http.get(RECORDS).text and len(calls) == 1
        with pytest.raises(UsageError, match="asked live"):
            broker.harvest("s")


def test_brokers_that_name_each_other_do_not_loop(tmp_path):
    with ExitStack() as stack:
        ring = {name: stack.enter_context(other_broker(tmp_path / name, iso(name, name))) for name in "abc"}
        for broker, _ in ring.values():
            for name, (_, http) in ring.items():
                add_live(broker, name, f"{address(http)}/csw")
        reply = ring["a"][1].get(RECORDS)
        assert sorted(feature_titles(reply)) == list("abc") and reply.json()["numberMatched"] == 3
        assert "partial" not in reply.json()
        ring["a"][0].add_source("copy", "csw", f"{address(ring['b'][1])}/csw")
        assert ring["a"][0].harvest("copy").records == 1


@pytest.mark.parametrize(("group", "word"), [("weather", "Rainfall"), ("temperature", None), ("level", None)])
def test_a_group_of_concepts_is_asked_for_under_all_its_names_or_the_answer_says_not(mirrored, group, word):
    expected, found = (broker.search(group, limit=100, allow_partial=True) for broker in mirrored)
    assert {each.title.split()[0] for each in expected} == {word} - {None}
    assert (found.total == expected.total and not found.problems) or (word and "names" in str(found.problems))
