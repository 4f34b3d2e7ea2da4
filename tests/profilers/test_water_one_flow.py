"""WaterOneFlow and HIS Central. tests/clients has their ordinary use."""

import pytest
from lxml import etree

from tests.catalogues import texts, valid
from tests.support import gauge, serving

WOF, HIS = "/cuahsi_1_1.asmx", "/hiscentral.asmx"
SOAP = {"1.1": "http://schemas.xmlsoap.org/soap/envelope/", "1.2": "http://www.w3.org/2003/05/soap-envelope"}


def envelope(inner, version="1.1"):
    return f'<s:Envelope xmlns:s="{SOAP[version]}"><s:Body xmlns="http://www.cuahsi.org/his/1.1/ws/">{inner}</s:Body></s:Envelope>'


@pytest.mark.parametrize(
    "path",
    [
        *(f"{WOF}?WSDL", f"{HIS}?wsdl", f"{WOF}/GetSites", f"{WOF}?request=GetSitesObject&start=2&count=2"),
        *(
            f"{WOF}/GetSiteInfoMultpleObject?site=north:A1,H1",
            f"{WOF}/getvariables",
            f"{WOF}/GetSitesByBoxObject?west=9",
        ),
    ],
)
def test_replies_are_valid(waters, path):
    valid(waters.http.get(path))


def test_his_central_s_replies_fit_its_own_wsdl(waters):
    wsdl = etree.fromstring(waters.http.get(f"{HIS}?WSDL").content)
    schema = etree.XMLSchema(etree.fromstring(etree.tostring(wsdl.find(".//{*}schema"))))
    for operation in (
        "GetWaterOneFlowServiceInfo",
        "GetSeriesCatalogForBox2",
        "GetSites",
        "getOntologyTree",
        "GetSearchableConcepts",
    ):
        reply = etree.fromstring(waters.http.post(HIS, content=envelope(f"<{operation}/>")).content)
        schema.assertValid(reply.find("{*}Body/*"))
        assert len(reply.find("{*}Body/*/*"))


def test_a_shared_code_never_picks_a_station_or_a_series(waters):
    variable = waters.record(method="left").variable_id
    assert "several stations" in texts(valid(waters.http.get(f"{WOF}/GetSiteInfo?site=A1"), 400), "faultstring")[0]
    refused = valid(waters.http.get(f"{WOF}/GetValues?site=north:A1&variable={variable}"), 400)
    codes = texts(refused, "faultstring")[0].partition("use one of ")[2].split(", ")
    found = [texts(valid(waters.http.get(f"{WOF}/GetValues?site=north:A1&variable={each}")), "value") for each in codes]
    assert sorted(found) == [["1", "2", "3"], ["4", "5", "6"]]
    listed = texts(valid(waters.http.get(f"{WOF}/GetSites")), "siteCode")
    assert len(set(listed)) == len(listed) == 6
    assert texts(valid(waters.http.get(f"/view/gs-view-source(south){WOF}/GetSites")), "siteCode") == ["A1"]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", ["10.5", "0", "-9999", "0.00001"]),
        ("&hideNoDataValues=true", ["10.5", "0", "0.00001"]),
        ("&start=2&count=2", ["0", "-9999"]),
        ("&beginDate=2020-02-29&endDate=2020-02-29", ["0"]),
        ("&startDate=2020-02-29T00:00:00&endDate=2020-03-01T00:00:00", ["0", "-9999"]),
        ("&startDate=2030-01-01", []),
    ],
)
def test_values_are_cut(waters, more, expected):
    assert (
        texts(valid(waters.http.get(f"{WOF}/GetValues?site=D1&variable=Discharge-Average-1440{more}")), "value")
        == expected
    )


def test_a_variable_of_other_sites_gives_an_empty_series(waters):
    root = valid(waters.http.get(f"{WOF}/GetValues?site=S1&variable={waters.record(code='H1').variable_id}"))
    assert (texts(root, "siteName"), texts(root, "variableName"), texts(root, "value")) == (
        ["Seine"],
        ["Water level"],
        [],
    )


@pytest.mark.parametrize(
    ("inner", "cause"),
    [
        ("<GetSiteInfo><site>none</site></GetSiteInfo>", "no station"),
        ("<GetValues><location>S1</location><variable>none</variable></GetValues>", "no variable"),
        ("<GetValues><location>S1</location></GetValues>", "variable is missing"),
        ("<GetValuesForASiteObject><site>S1</site><endDate>soon</endDate></GetValuesForASiteObject>", "endDate"),
        ("<GetSitesByBoxObject><north>91</north></GetSitesByBoxObject>", "north"),
        ("<Other/>", "the operation is one of"),
        ("<GetSites>", "request"),
    ],
)
def test_faults(waters, inner, cause):
    fault = valid(waters.http.post(WOF, content=envelope(inner)), 500)
    assert texts(fault, "faultcode")[0].endswith(":Client") and cause in texts(fault, "faultstring")[0]
    newer = waters.http.post(WOF, content=envelope(inner, "1.2"))
    assert newer.status_code in (400, 404) and cause in texts(etree.fromstring(newer.content), "Text")[0]


def test_outside_text_cannot_end_a_document_that_travels_as_text(broker, publish):
    name = ']]></GetSitesResult> "&amp;'
    publish("s", gauge("a b:c/d", station_name=name, method="]]>"))
    with serving(broker) as http:
        inner = etree.fromstring(
            texts(etree.fromstring(http.post(WOF, content=envelope("<GetSites/>")).content), "GetSitesResult")[0]
        )
        assert texts(inner, "siteName") == [name]
        asked = (
            f"<GetValues><location>s:{texts(inner, 'siteCode')[0]}</location><variable>Discharge</variable></GetValues>"
        )
        inner = etree.fromstring(
            texts(etree.fromstring(http.post(WOF, content=envelope(asked)).content), "GetValuesResult")[0]
        )
        assert (texts(inner, "value"), texts(inner, "methodDescription")) == (["1", "2", "3"], ["]]>"])
