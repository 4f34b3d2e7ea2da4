"""Declared ids link stations, likeness only suggests, and the gate hides what it hides."""

import json
from math import acos, cos, radians, sin

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker import UsageError
from broker.model.likeness import CROWD, NEAR, look_alikes
from broker.model.record import Station
from broker.orchestrator.links import MAX_HOLDERS, station_links
from tests.support import gauge, serving, values, waterml1


def linked(gate, station=None, kind="same_as"):
    found = station_links(gate, station)
    return {each.gauge.source: [other.source for other, _ in getattr(each, kind)] for each in found}


@pytest.fixture
def chain(publish):
    """One gauge in three sources, of which only the private one knows both ids."""
    publish("world", gauge("6335020", at=(6, 51)), codes="grdc")
    publish("secret", gauge("X9", at=(6, 51)), private=True, station_ids="X9=grdc:6335020, X9=national:DE:2790010")
    publish("home", gauge("2790010", at=(7, 52)), codes="national", country="Germany")


def test_equal_codes_are_no_link_and_national_ids_count_only_in_their_country(broker, publish):
    settings = [{}, {}, {"codes": "national"}, {"codes": "national"}]
    settings += [{"codes": "national", "country": each} for each in ("FRA", "CHE", "fr")]
    for index, (source, each) in enumerate(zip("abcdefg", settings, strict=True)):
        publish(source, gauge("6335020", at=(index, 47)), **each)
    assert linked(broker.gate()) == {"e": ["g"], "g": ["e"]}


def test_a_source_that_is_merely_named_grdc_declares_nothing(broker, publish):
    publish("grdc", gauge("6335020"))
    publish("home", gauge(at=(9, 9)), station_ids="A1=grdc:6335020")
    assert linked(broker.gate(), "home:A1") == {"home": []}


def test_ids_in_any_of_a_stations_documents_link_it(broker, publish, tmp_path):
    (folder := tmp_path / "files").mkdir()
    for name, site in (("Discharge", ""), ("Stage", '<siteProperty name="WIGOS ID">0-250-1-A1</siteProperty>')):
        (folder / f"{name}.xml").write_text(waterml1(values(("2021-03-05", 1)), site=site).replace(">Q<", f">{name}<"))
    broker.add_source("files", "files", folder)
    broker.harvest("files")
    publish("issued", gauge(), wigos_issuer="0-250-1")
    assert (
        linked(broker.gate()) == {"files": ["issued"], "issued": ["files"]} == linked(broker.gate(), "wigos:0-250-1-A1")
    )


def test_a_gauge_abroad_gets_no_national_id_from_its_sources_country(broker, tmp_path):
    (path := tmp_path / "a.xml").write_text(
        waterml1("", site='<siteProperty name="Country">Switzerland</siteProperty>')
    )
    broker.add_source("s", "files", path, settings={"codes": "national", "country": "DEU"})
    broker.harvest("s")
    assert [each.station.ids for each in broker.gate().records()] == [()]


def test_an_id_that_a_whole_network_has_links_nothing(broker, publish):
    codes = [f"A{index}" for index in range(MAX_HOLDERS + 1)]
    pairs = ",".join(f"{code}=national:FRA:1" for code in codes)
    publish("s", *(gauge(code, at=(index, 47)) for index, code in enumerate(codes)), station_ids=pairs)
    assert linked(broker.gate()) == {} and linked(broker.gate(), "A0") == {"s": []}


def test_links_chain_and_merge_nothing(broker, chain):
    everything = {"home": ["secret", "world"], "secret": ["home", "world"], "world": ["home", "secret"]}
    assert linked(broker.gate()) == everything
    assert linked(broker.gate(), "2790010") == {"home": everything["home"]}
    assert not any(linked(broker.gate(), kind="suggestions").values())
    assert {each.source for each in broker.search(station="grdc:6335020")} == {"secret", "world"}
    with pytest.raises(UsageError, match="use one of secret:X9, world:6335020"):
        broker.get(station="grdc:6335020")
    assert broker.get(station="grdc:6335020", source="world").station.values.tolist() == ["6335020"]


def test_a_hidden_station_is_neither_shown_nor_a_bridge(broker, chain, add_view):
    add_view("id: open\ntitle: Open\nwhere: {source: [world, home]}")
    assert station_links(broker.gate("open")) == []
    id, token = station_links(broker.gate(), "world:6335020")[0].gauge.id, broker.add_token(
        "reader", sources=["secret"]
    )
    with serving(broker) as http:
        public, viewed, trusted = (
            http.get(f"{prefix}/oapi/collections/stations/items/{id}")
            for prefix in ("", f"/token/{token}/view/open", f"/token/{token}")
        )
    for reply in (public, viewed):
        item = reply.json()
        assert (item["properties"]["identifiers"], item["sameAs"], item["suggestions"]) == (["grdc:6335020"], [], [])
    same = trusted.json()["sameAs"]
    assert [(each["code"], each["shared"]) for each in same] == [("2790010", []), ("X9", ["grdc:6335020"])]
    assert token not in trusted.text


def test_declaring_ids_changes_no_series_id(broker, publish):
    publish("s", gauge("6335020"))
    before = [(each.id, each.station_id) for each in broker.gate().records()]
    broker.remove_source("s")
    publish("s", gauge("6335020"), codes="grdc", station_ids="6335020=wigos:0-276-1-A")
    assert [(each.id, each.station_id) for each in broker.gate().records()] == before


@pytest.mark.parametrize(
    "pair", ["grdc:6335020", "A1=grdc:63", "A1=national:417", "A1=national:Atlantis:417", "A1=x:1"]
)
def test_a_bad_pair_is_refused(publish, pair):
    with pytest.raises(UsageError, match="station_ids takes pairs"):
        publish("s", gauge(), station_ids=pair)


@pytest.mark.parametrize(
    ("one", "other", "degrees", "suggested"),
    [
        ("Jundiaí", "RIO JUNDIAI", 0.01, True),
        ("Лена - Табага", "ТАБАГА", 0.01, True),
        ("长江宜昌站", "宜昌", 0.01, True),
        ("Табага", "Tabaga", 0.0005, True),
        ("Rees", "Emmerich", 0.01, False),
        ("Rees", "Rees", 0.03, False),
        ("", "", 0.01, False),
    ],
)
def test_suggestions_by_distance_and_name_even_across_180_degrees(broker, publish, one, other, degrees, suggested):
    publish("a", gauge(station_name=one, at=(180 - degrees / 2, 10)))
    publish("b", gauge(station_name=other, at=(degrees / 2 - 180, 10)))
    assert linked(broker.gate(), "a:A1", "suggestions") == {"a": ["b"] * suggested}
    assert linked(broker.gate()) == ({"a": [], "b": []} if suggested else {})


def test_placeholder_positions_suggest_nothing():
    stations = [Station(longitude=0, latitude=0)] * 2 + [Station(longitude=5, latitude=5)] * (CROWD + 1) + [Station()]
    assert look_alikes(stations, range(len(stations))) == {}


nudges = st.integers(-30, 30).map(lambda count: count / 1000)


@given(st.sampled_from([(10, 0), (180, -17), (0, 60), (50, 89.97)]), st.lists(st.tuples(nudges, nudges), max_size=20))
def test_the_index_finds_what_comparing_all_pairs_finds(centre, offsets):
    places = [((centre[0] + x + 180) % 360 - 180, centre[1] + y) for x, y in offsets]

    def metres(one, other):
        (x1, y1), (x2, y2) = map(radians, one), map(radians, other)
        return 6_371_004 * acos(min(sin(y1) * sin(y2) + cos(y1) * cos(y2) * cos(x2 - x1), 1))

    rows = range(len(places))
    found = look_alikes([Station(name="Rees", longitude=x, latitude=y) for x, y in places], rows)
    expected = {(a, b) for a in rows for b in rows if a != b and metres(places[a], places[b]) <= NEAR}
    assert {(row, other) for row in found for other, _ in found[row]} == expected


def test_the_command(broker, chain, publish, cli, tmp_path):
    publish("near", gauge("N1", at=(7, 52.0005)))
    lines = cli("station", "links", "2790010").stdout.splitlines()
    assert "national:DEU:2790010" in lines[1] and "through another station" in lines[2]
    assert "suggested" in lines[3] and "56 m apart" in lines[3]
    assert len(json.loads(cli("station", "links", "--json").stdout)["stations"]) == 4
    assert cli("station", "links", "nowhere").exit_code == 2
    broker.add_source("unharvested", "files", tmp_path / "near")
    assert cli("station", "links").exit_code == 3
