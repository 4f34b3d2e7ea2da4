import pytest

from tests.catalogues import (
    DISCHARGE,
    FIJI,
    LOIRE,
    PAPERS,
    PARANA,
    RECORDS,
    RHINE,
    SEINE,
    SOILS,
    STAGE,
    feature_titles,
    wcmp2_errors,
)

STATIONS = "/oapi/collections/stations/items"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("q=Durchfluss", DISCHARGE),
        ("q=rocks,fiji", {SOILS, FIJI}),
        ("variable=water level", {STAGE}),
        ("bbox=1,46,7,48", {LOIRE, STAGE, RHINE}),
        ("datetime=2010-12-31T23:00:00Z", {PARANA}),
        ("datetime=../2004-12-31", {RHINE}),
        ("externalIds=rhine,S1", {RHINE, SEINE}),
        ("wigos_station_identifier=0-250-1-L1", {LOIRE, STAGE}),
        ("type=service", set()),
        ("filter=provider='papers' AND S_INTERSECTS(geometry, POINT(179 -18))", {FIJI}),
    ],
)
def test_records_are_filtered(site, query, expected):
    reply = site.http.get(f"{RECORDS}?{query}")
    assert set(feature_titles(reply)) == expected and reply.json()["numberMatched"] == len(expected)


def test_records_are_wcmp2_and_their_links_answer(site):
    features = site.http.get(RECORDS).json()["features"]
    assert len(features) == 7
    for feature in features:
        assert wcmp2_errors(feature) == []
        assert all(site.http.get(link["href"]).status_code == 200 for link in feature["links"])
        assert site.http.get(f"{RECORDS}/{feature['id']}").json()["properties"] == feature["properties"]
    fiji = site.http.get(f"{RECORDS}/fiji").json()
    assert fiji["time"] == {"interval": ["2015-01-01", "2021-03-02"]} and fiji["geometry"]["type"] == "MultiPolygon"
    assert site.http.get(f"{RECORDS}/fiji?f=original").text == PAPERS[2]


@pytest.mark.parametrize("order", ["", "&sortby=-title"])
def test_next_links_lead_through_all(site, order):
    url, found = f"{RECORDS}?limit=2&offset=1{order}", []
    while url:
        found += feature_titles(reply := site.http.get(url))
        url = next((link["href"] for link in reply.json()["links"] if link["rel"] == "next"), None)
    assert found == feature_titles(site.http.get(f"{RECORDS}?limit=9{order}"))[1:] and len(found) == 6


def test_stations(site):
    reply = site.http.get(f"{STATIONS}?sortby=-name").json()
    seine, loire = reply["features"]
    assert (reply["numberMatched"], seine["geometry"]) == (2, {"type": "Point", "coordinates": [2.5, 49]})
    assert loire["properties"]["variables"] == ["Débit", "Water level"]
    assert (loire["properties"]["start"], loire["properties"]["end"]) == ("2021-03-01", "2021-03-03")
    assert site.http.get(f"{STATIONS}/{loire['id']}").json()["properties"] == loire["properties"]
    (bare,) = site.http.get(f"{STATIONS}?variable=stage&properties=name&skipGeometry=true").json()["features"]
    assert (bare["properties"], bare["geometry"]) == ({"name": "Loire"}, None)


@pytest.mark.parametrize("collection", ["discovery-metadata", "stations"])
def test_each_queryable_and_sortable_works(site, collection):
    url = f"/oapi/collections/{collection}"
    for name in site.http.get(f"{url}/sortables").json()["properties"]:
        assert site.http.get(f"{url}/items?sortby={name}").json()["numberReturned"] >= 2
    for name in site.http.get(f"{url}/queryables").json()["properties"].keys() - {"geometry"}:
        assert site.http.get(f"{url}/items", params={"filter": f"{name} LIKE 'zzz'"}).json()["numberMatched"] == 0


@pytest.mark.parametrize(
    "query", ["bbox=1,2", "datetime=May", "limit=x", "sortby=colour", "colour=red", "filter=(", "after=x", "f=html"]
)
def test_a_bad_request_names_its_parameter(site, query):
    reply = site.http.get(f"{RECORDS}?{query}")
    assert (reply.status_code, reply.json()["code"]) == (400, "InvalidParameterValue")
    assert reply.json()["parameter"] == query.partition("=")[0]


def test_terms_are_counted_and_paged(site):
    def terms(query):
        return site.http.get(f"/terms-api/terms?{query}").json()

    first = terms("type=observed_property&limit=1")
    assert (first["terms"], first["completed"]) == ([{"value": "Débit", "count": 2}], False)
    rest = terms(f"type=observed_property&resumptionToken={first['resumptionToken']}")
    assert (rest["terms"], rest["completed"]) == ([{"value": "Water level", "count": 1}], True)
    assert terms("type=platform&observedProperty=caudal&south=48")["terms"] == [{"value": "Seine", "count": 1}]
    assert terms("type=colour")["parameter"] == "type"
