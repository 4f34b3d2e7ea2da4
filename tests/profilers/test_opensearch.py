import feedparser
import pytest

from tests.catalogues import DISCHARGE, FIJI, LOIRE, PARANA, PUBLIC, RHINE, SEINE, SOILS, STAGE, valid

JSON = {"outputFormat": "application/json"}


def search(site, **asked):
    return site.http.get("/opensearch/query", params=asked)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"st": "{searchTerms?}", "bbox": ""}, PUBLIC),
        ({"st": "Durchfluss"}, DISCHARGE),
        ({"st": "caudal", "semanticSearch": "false"}, {PARANA}),
        ({"st": "discharge AND Loire OR rocks"}, {LOIRE, SOILS}),
        ({"st": "Loire NOT discharge"}, {STAGE}),
        ({"st": "map", "searchFields": "title"}, set()),
        ({"bbox": "1,46,7,48"}, {LOIRE, STAGE}),
        ({"bbox": "1,46,7,48", "rel": "OVERLAPS"}, {LOIRE, STAGE, RHINE}),
        ({"bbox": "170,-30,-170,0"}, {FIJI}),
        ({"wkt": "POLYGON((0 48, 5 48, 3 51, 0 48))"}, {SEINE}),
        ({"ts": "1999-12-31T12:00:00Z", "te": "2005-01-01"}, {RHINE, PARANA}),
        ({"sources": "gauges", "platformTitle": "seine"}, {SEINE}),
        ({"identifier": "fiji,soils"}, {FIJI, SOILS}),
        ({"predefinedLayer": "europe", "kwd": "abfluss"}, {RHINE}),
    ],
)
def test_atom_and_json_find_the_same(site, asked, expected):
    feed = feedparser.parse(search(site, **asked).content)
    assert not feed.bozo and {entry.title for entry in feed.entries} == expected
    reply = search(site, **asked, **JSON).json()
    assert {report["title"] for report in reply["reports"]} == expected
    assert int(feed.feed.opensearch_totalresults) == reply["resultSet"]["size"] == len(expected)


def test_next_links_lead_through_all(site):
    url, found = "/opensearch/query?ct=3&sortBy=title&outputFormat=application/atom+xml", []
    while url:
        feed = feedparser.parse(site.http.get(url).content)
        found += feed.entries
        url = next((link.href for link in feed.feed.links if link.rel == "next"), None)
    assert [entry.title for entry in found] == [PARANA, LOIRE, SEINE, FIJI, RHINE, SOILS, STAGE]
    assert found[1].where == {"type": "Point", "coordinates": (2, 47)}
    assert b"Rainfall of Fiji" in site.http.get(found[3].links[0].href).content


def test_facets_and_jsonp(site):
    reply = search(site, tf="source", ct=0, **JSON).json()
    assert reply["termFrequency"] == {"source": [{"term": "papers", "freq": 4}, {"term": "gauges", "freq": 3}]}
    assert search(site, callback="show", **JSON).text.startswith('/**/show({"resultSet"')


@pytest.mark.parametrize(
    "asked",
    [
        {"bbox": "1,2,3"},
        {"si": "0"},
        {"ts": "May"},
        {"rel": "near"},
        {"wkt": "POLYGON(("},
        {"tf": "x"},
        {"colour": "red"},
        {"callback": "a(1)//"},
    ],
    ids=str,
)
def test_a_bad_request_names_its_parameter(site, asked):
    assert [valid(search(site, **asked), 400)[0].get("locator")] == list(asked)
    assert [search(site, **asked, **JSON).json()["parameter"]] == list(asked)
