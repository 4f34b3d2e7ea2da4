"""What holds in all of the catalogue protocols."""

import re
from urllib.parse import quote

import pytest

from broker import Broker
from tests.catalogues import (
    DISCHARGE,
    GMD,
    LOIRE,
    PARANA,
    PUBLIC,
    RECORDS,
    RHINE,
    SEINE,
    STAGE,
    feature_titles,
    get_records,
    texts,
    valid,
)
from tests.support import schema_errors, serving

CSW = "/csw?service=CSW&version=2.0.2&request="
LISTINGS = [
    *(CSW + "GetRecords&resultType=results&ElementSetName=full", CSW + "GetDomain&PropertyName=dc:title"),
    *("/oaipmh?verb=ListRecords&metadataPrefix=iso19139", "/opensearch/query?tf=platformTitle", RECORDS),
]
BY_ID = [
    *(CSW + "GetRecordById&id=", "/oaipmh?verb=GetRecord&metadataPrefix=oai_dc&identifier=oai:hydrobroker:"),
    *("/opensearch/query?identifier=", f"{RECORDS}/", f"{RECORDS}?ids="),
]


@pytest.mark.parametrize("term", ["river discharge", "streamflow", "débit", "caudal", "vazão", "Abfluss"])
def test_a_concept_finds_the_same_everywhere(site, term):
    reports = site.http.get("/opensearch/query", params={"st": term, "outputFormat": "application/json"}).json()[
        "reports"
    ]
    assert {each["title"] for each in reports} == DISCHARGE
    assert set(texts(valid(get_records(site.http, constraint=f"AnyText LIKE '{term}'")), "title")) == DISCHARGE
    assert set(feature_titles(site.http.get(RECORDS, params={"q": term}))) == DISCHARGE
    assert {record.title for record in site.broker.search(term, source=["gauges", "papers"])} == DISCHARGE


@pytest.mark.parametrize("path", LISTINGS)
def test_a_listing_holds_only_what_the_caller_may_see(site, path):
    def shown(prefix):
        reply = site.http.get(prefix + path).text
        return {title for title in site.ids if title.partition(" &")[0] in reply}

    assert shown("") == PUBLIC
    assert shown("/view/europe") == {LOIRE, SEINE, STAGE, RHINE}
    assert shown(f"/token/{site.token}") == PUBLIC | {"Discharge at Hidden"}


@pytest.mark.parametrize("path", BY_ID)
def test_an_id_opens_no_side_door(site, path):
    for title, allowed, refused in [(PARANA, "", "/view/europe"), ("Discharge at Hidden", f"/token/{site.token}", "")]:
        assert title in site.http.get(allowed + path + site.ids[title]).text
        assert title not in site.http.get(refused + path + site.ids[title]).text


@pytest.mark.parametrize("path", ["/oapi/collections/stations/items", "/terms-api/terms?type=platform"])
def test_a_private_station_is_not_listed(site, path):
    assert "Hidden" not in site.http.get(path).text and "Hidden" in site.http.get(f"/token/{site.token}{path}").text


@pytest.mark.parametrize(("prefix", "status"), [("/view/nowhere", 404), ("/token/hb-0000", 401)])
def test_an_unknown_view_or_token_gets_the_protocol_s_own_error(site, prefix, status):
    for path, root in {"/csw": "ExceptionReport", "/oaipmh": "OAI-PMH", "/opensearch/query": "ExceptionReport"}.items():
        assert valid(site.http.get(prefix + path), status).tag.endswith(root)
    assert site.http.get(f"{prefix}/oapi").json()["code"] in ("NotFound", "Unauthorized")


def test_behind_a_proxy_links_are_public_and_records_hold_no_token(site, monkeypatch):
    monkeypatch.setenv("HYDROBROKER_PUBLIC_URL", "https://water.example/hydro/")
    with Broker(site.broker.home) as broker, serving(broker) as http:
        for path in [
            LISTINGS[0],
            *LISTINGS[2:],
            "/csw",
            "/opensearch/description",
            "/oapi",
            "/oapi/api",
            "/oapi/collections",
        ]:
            reply = http.get(f"/hydro/token/{site.token}{path}").text
            assert "127.0.0.1" not in reply and "https://water.example/hydro/" in reply, path
        records = [
            get_records(http, f"/token/{site.token}/csw", outputSchema=GMD, ElementSetName="full").text,
            str(http.get(f"/token/{site.token}{RECORDS}").json()["features"]),
            *(
                re.search(r"(?s)<(entry|record)>.*", http.get(f"/token/{site.token}{path}").text)[0]
                for path in LISTINGS[2:4]
            ),
        ]
    assert all("om-api" in each and site.token not in each for each in records)


ODD = [
    *(
        "",
        " ",
        "0",
        "-1",
        "9999999999",
        "1e999",
        "nan",
        "٣",
        "%",
        "\\",
        "*",
        "_",
        ",",
        "/",
        "..",
        "~5",
        "\x00",
        "<",
        "'",
        '"',
        "é水",
    ),
    *(
        "0001",
        "9999-12-31",
        "0001-01-01T00:00:00+14:00",
        "9999-12-31T23:59:59-14:00",
        "2020/..",
        "true",
        "title",
        "-start",
        "NOT",
        "a OR",
    ),
    *(
        "1,2,3,4",
        "nan,0,1,1",
        "POINT(1 2)",
        "POINT EMPTY",
        "POINT(nan 1)",
        "POLYGON EMPTY",
        "LINESTRING(0 0, 1 1)",
        "POLYGON((0 0, 1 1, 0 0, 0 0))",
    ),
    *(
        "modified > '0001'",
        "start < ''",
        "AnyText LIKE '\\'",
        "AnyText > 'a'",
        "title LIKE ''",
        "kind = ''",
        "Concept LIKE '%'",
        "BBOX(geometry, 1e999, 0, 0, 0)",
    ),
    *(
        "CONTAINS(geometry, POLYGON((0 0, 1 0, 1 1, 0 0)))",
        "geometry IS NOT NULL",
        "dc:title",
        "europe",
        "gs-view-and(",
        "P1D",
        "x" * 3000,
    ),
]
SEARCHES = {
    CSW
    + "GetRecords": "resultType requestId startPosition maxRecords ElementName constraint SortBy typeNames namespace hopCount",
    CSW + "GetDomain": "PropertyName ParameterName",
    CSW + "GetRecordById": "id",
    "/oaipmh?verb=ListRecords&metadataPrefix=oai_dc": "from until set",
    "/oaipmh?verb=GetRecord&metadataPrefix=oai_dc": "identifier",
    "/opensearch/query?": "st si ct bbox wkt ts te sortBy searchFields predefinedLayer kwd platformId country aggregationDuration conceptURI",
    f"{RECORDS}?": "q bbox datetime filter ids externalIds type variable station step limit offset after sortby properties",
    "/oapi/collections/stations/items?": "q offset after sortby ids",
    "/terms-api/terms?type=keyword": "observedProperty beginPosition endPosition west offset limit resumptionToken",
}


@pytest.mark.filterwarnings("ignore:invalid value encountered")
@pytest.mark.parametrize("path", SEARCHES)
def test_no_value_breaks_the_server_or_its_xml(site, path):
    for name in SEARCHES[path].split():
        for value in ODD:
            reply = site.http.get(f"{path}&{name}={quote(value)}")
            assert reply.status_code in (200, 400, 404), (name, value)
            if "application/xml" in reply.headers["content-type"] or "oaipmh" in path:
                assert schema_errors(reply.content) == [], (name, value)
