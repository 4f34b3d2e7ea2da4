import time
from datetime import UTC, datetime

import pytest
from lxml import etree

from tests.catalogues import LOIRE, RHINE, add, folder_of, iso, texts, valid
from tests.support import gauge, serving

PREFIXES = ["oai_dc", "iso19139", "ISO19139-2007", "ISO19139-2006", "ISO19139-2006-GMI", "WIGOS-1.0"]


def ask(http, verb, path="/oaipmh", **arguments):
    return valid(http.get(path, params={"verb": verb} | {name.strip("_"): value for name, value in arguments.items()}))


def headers(http, **arguments):
    """Whether each record is deleted."""
    root = ask(http, "ListIdentifiers", metadataPrefix="oai_dc", **arguments)
    return {each[0].text: each.get("status") == "deleted" for each in root.iter("{*}header")}


def next_second():
    time.sleep(1.01 - time.time() % 1)
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def test_what_the_repository_says_of_itself(site):
    assert texts(ask(site.http, "Identify"), "baseURL") == [f"{site.url}/oaipmh"]
    assert texts(ask(site.http, "ListSets"), "setSpec") == ["gauges", "papers"]
    assert texts(ask(site.http, "ListMetadataFormats"), "metadataPrefix") == PREFIXES
    assert texts(ask(site.http, "ListMetadataFormats", identifier="rhine"), "metadataPrefix") == PREFIXES[:-1]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_every_format_is_valid(site, prefix):
    assert len(texts(ask(site.http, "ListRecords", metadataPrefix=prefix), "metadata")) == (
        3 if "WIGOS" in prefix else 7
    )


def test_a_record_is_found_by_our_identifier_and_by_its_own(site):
    for identifier in ("rhine", f"oai:hydrobroker:{site.ids[RHINE]}"):
        assert texts(ask(site.http, "GetRecord", metadataPrefix="oai_dc", identifier=identifier), "title") == [RHINE]


def test_wmdr_holds_the_station_and_wmo_codes(site):
    root = ask(site.http, "GetRecord", metadataPrefix="WIGOS-1.0", identifier=site.ids[LOIRE])
    facility = root.find(".//{*}ObservingFacility")
    assert texts(facility, "identifier") == ["0-250-1-L1"] and texts(facility, "pos") == ["47.0 2.0"]
    codes = {href.removeprefix("http://codes.wmo.int/wmdr/") for href in facility.xpath("//@*[local-name() = 'href']")}
    assert {"ObservedVariableTerrestrial/171", "unit/m3.s-1", "TerritoryName/FRA"} <= codes


def test_no_wigos_identifier_is_invented(broker, publish):
    publish("plain", gauge("A1"), gauge("0-20000-0-06610"), country="CHE")
    report = publish("issued", gauge("B1"), gauge("B/2"), wigos_issuer="0-756-1")
    assert "'B/2' gives no WIGOS identifier" in str(report.warnings)
    with serving(broker) as http:
        found = ask(http, "ListRecords", metadataPrefix="WIGOS-1.0").findall(".//{*}ObservingFacility/{*}identifier")
    official = [each.text for each in found if "wigos" in each.get("codeSpace") or each.text.startswith("0-")]
    assert len(found) == 4 and sorted(official) == ["0-20000-0-06610", "0-756-1-B1"]


def test_a_datestamp_moves_only_when_its_record_changes(broker, tmp_path):
    same, before, gone = iso("same"), iso("edited", "Before"), iso("gone")
    add(broker, "s", folder := folder_of(tmp_path / "s", same, before, gone))
    ids = {record.identifier: f"oai:hydrobroker:{record.id}" for record in broker.gate().records()}
    with serving(broker) as http:
        since = next_second()
        folder_of(folder, gone, before, same.replace("<dateStamp>", "\n<dateStamp>"))  # other files, same records
        broker.harvest("s")
        assert headers(http, from_=since) == {}
        folder_of(folder, same, iso("edited", "After"))
        broker.harvest("s")
        assert headers(http, from_=since) == {ids["edited"]: False, ids["gone"]: True}
        assert texts(ask(http, "GetRecord", metadataPrefix="iso19139", identifier=ids["gone"]), "metadata") == []
        assert headers(http, until="2023-01-01") == {}
        broker.remove_source("s")
        assert headers(http) == dict.fromkeys(ids.values(), True)


def test_a_private_source_leaves_no_trace_when_it_goes(broker, tmp_path):
    add(broker, "s", folder_of(tmp_path / "s", iso("a")), private=True)
    broker.remove_source("s")
    add(broker, "s", folder_of(tmp_path / "s", iso("b")))
    with serving(broker) as http:
        assert list(headers(http).values()) == [False]


def test_a_token_travels_alone_and_outlasts_a_restart_and_a_harvest(broker, tmp_path):
    documents = [iso(f"r{number}") for number in range(120)]
    add(broker, "s", folder := folder_of(tmp_path / "s", *documents))
    add(broker, "other", folder_of(tmp_path / "other", iso("x")))
    arguments, found, extra = {"metadataPrefix": "oai_dc", "set": "s"}, [], []
    while arguments:
        with serving(broker) as http:
            root = valid(http.post("/oaipmh", data={"verb": "ListRecords"} | arguments))
        token = root.find(".//{*}resumptionToken")
        assert (token.get("cursor"), token.get("completeListSize")) == (str(len(found)), "120")
        found += [each.text for each in root.iterfind(".//{*}dc/{*}identifier")]
        arguments = token.text and {"resumptionToken": token.text}
        extra += [iso(f"new{len(found)}-{number}") for number in range(9)]
        folder_of(folder, *documents, *extra)
        broker.harvest("s")
    assert sorted(each for each in found if not each.startswith("new")) == sorted(f"r{number}" for number in range(120))


@pytest.mark.parametrize(
    ("query", "code", "named"),
    [
        ("", "badVerb", "verb"),
        ("verb=Identify&verb=Identify", "badVerb", "verb"),
        ("verb=Identify&set=a", "badArgument", "set"),
        ("verb=ListRecords", "badArgument", "metadataPrefix"),
        ("verb=ListRecords&metadataPrefix=marc", "cannotDisseminateFormat", "metadataPrefix"),
        ("verb=ListRecords&metadataPrefix=oai_dc&from=yesterday", "badArgument", "from"),
        ("verb=ListRecords&metadataPrefix=oai_dc&from=2021-02-30", "badArgument", "from"),
        ("verb=ListRecords&metadataPrefix=oai_dc&from=2021-02-01&until=2021-03-01T00:00:00Z", "badArgument", "until"),
        ("verb=ListRecords&metadataPrefix=oai_dc&set=secret", "noRecordsMatch", "set"),
        ("verb=ListRecords&resumptionToken=abc", "badResumptionToken", "resumptionToken"),
        ("verb=ListRecords&resumptionToken=%C3%A9", "badResumptionToken", "resumptionToken"),
        ("verb=ListRecords&resumptionToken=abc&metadataPrefix=oai_dc", "badArgument", "resumptionToken"),
        ("verb=GetRecord&metadataPrefix=oai_dc&identifier=%22%3C%25 x", "idDoesNotExist", "identifier"),
        ("verb=GetRecord&metadataPrefix=WIGOS-1.0&identifier=rhine", "cannotDisseminateFormat", "metadataPrefix"),
    ],
)
def test_an_error_is_a_reply_with_its_code(site, query, code, named):
    error = valid(site.http.get(f"/oaipmh?{query}")).find("{*}error")
    assert error.get("code") == code and named in error.text, etree.tostring(error)
