import pytest
from lxml import etree

from broker.formats import soap
from broker.formats.base import formats
from tests.catalogues import (
    CSW,
    DISCHARGE,
    FIJI,
    GMD,
    LOIRE,
    PARANA,
    PUBLIC,
    RHINE,
    SEINE,
    SOILS,
    STAGE,
    get_records,
    texts,
    valid,
)
from tests.support import schema_errors

BASIC = {"service": "CSW", "version": "2.0.2"}
PREFIXES = f'xmlns:csw="{CSW}" xmlns="http://www.opengis.net/ogc" xmlns:gml="http://www.opengis.net/gml"'


def request(condition):
    return f"""<csw:GetRecords {PREFIXES} service="CSW" version="2.0.2" resultType="results"><csw:Query typeNames="csw:Record">
        <csw:ElementSetName>brief</csw:ElementSetName><csw:Constraint version="1.1.0"><Filter>{condition}</Filter></csw:Constraint>
        </csw:Query></csw:GetRecords>"""


def compare(operator, name, value, attributes=""):
    return f"<PropertyIs{operator} {attributes}><PropertyName>{name}</PropertyName><Literal>{value}</Literal></PropertyIs{operator}>"


def spatial(operator, lower, upper, crs=""):
    corners = f"<gml:lowerCorner>{lower}</gml:lowerCorner><gml:upperCorner>{upper}</gml:upperCorner>"
    envelope = f"""<gml:Envelope {crs and f'srsName="{crs}"'}>{corners}</gml:Envelope>"""
    return f"<{operator}><PropertyName>ows:BoundingBox</PropertyName>{envelope}</{operator}>"


def titles(reply):
    assert reply.status_code == 200, reply.text
    return texts(etree.fromstring(reply.content), "title")


FILTERS = [
    (compare("Like", "csw:AnyText", "streamflow"), DISCHARGE),
    (compare("Like", "csw:AnyText", "%vazão%"), DISCHARGE),
    (compare("Like", "AnyText", "*yearb*", 'wildCard="*"'), {RHINE}),
    (compare("Like", "dc:title", "%parana"), {PARANA}),
    (compare("Like", "dc:title", "%parana", 'matchCase="true"'), set()),
    (compare("Like", "dc:title", "*100%", 'wildCard="*"'), {SOILS}),
    (compare("Like", "dc:title", "%!%", 'escapeChar="!"'), {SOILS}),
    (compare("EqualTo", "dc:title", "rhine yearbook"), set()),
    (compare("EqualTo", "apiso:Title", "rhine yearbook", 'matchCase="false"'), {RHINE}),
    (compare("EqualTo", "dc:identifier", "fiji"), {FIJI}),
    (compare("LessThan", "dct:modified", "2011-06-30"), {RHINE}),
    (compare("LessThanOrEqualTo", "dct:modified", "2011-06-30"), {RHINE, PARANA}),
    (
        "<PropertyIsGreaterThan><Literal>2011-06-30</Literal><PropertyName>Modified</PropertyName></PropertyIsGreaterThan>",
        {RHINE},
    ),
    (compare("GreaterThan", "apiso:TempExtent_end", "2010-06-01"), {PARANA, FIJI, LOIRE, SEINE, STAGE}),
    ("<PropertyIsNull><PropertyName>ows:BoundingBox</PropertyName></PropertyIsNull>", {SOILS}),
    (spatial("BBOX", "46 1", "48 7"), {LOIRE, STAGE, RHINE}),
    (spatial("BBOX", "46 1", "48 7", "urn:ogc:def:crs:EPSG::4326"), {LOIRE, STAGE, RHINE}),
    (spatial("BBOX", "1 46", "7 48", "urn:ogc:def:crs:OGC:1.3:CRS84"), {LOIRE, STAGE, RHINE}),
    (spatial("BBOX", "-19 -179", "-18 -170"), {FIJI}),
    (spatial("Within", "46 1", "48 7"), {LOIRE, STAGE}),
    (spatial("Contains", "48 7", "49 8"), {RHINE}),
    (spatial("Disjoint", "40 0", "60 10"), {PARANA, FIJI}),
    (
        f"<And>{compare('Like', 'AnyText', 'discharge')}<Not>{spatial('BBOX', '40 0', '60 5')}</Not></And>",
        {RHINE, PARANA},
    ),
    ('<FeatureId fid="rhine"/><FeatureId fid="fiji"/>', {RHINE, FIJI}),
]


@pytest.mark.parametrize(("condition", "expected"), FILTERS)
def test_a_filter_finds_the_same_by_post_and_by_get(site, condition, expected):
    assert set(titles(site.http.post("/csw", content=request(condition)))) == expected
    by_get = get_records(site.http, constraintLanguage="FILTER", constraint=f"<Filter {PREFIXES}>{condition}</Filter>")
    assert set(titles(by_get)) == expected


@pytest.mark.parametrize(
    ("cql", "expected"),
    [
        ("AnyText like '%caudal%'", DISCHARGE),
        ("Concept = 'débit'", DISCHARGE),
        ("dc:identifier = 'fiji' OR dc:identifier = 'rhine' AND dc:title LIKE 'x%'", {FIJI}),
        ("(dc:identifier = 'fiji' OR dc:identifier = 'rhine') AND NOT title LIKE 'rain%'", {RHINE}),
        ("identifier IN ('soils', 'parana', 'it''s')", {SOILS, PARANA}),
        ("modified BETWEEN '2001' AND '2011'", {RHINE, PARANA}),
        ("modified DURING 2001-01-01/2012-01-01", {PARANA}),
        ("TempExtent_begin IS NULL", {SOILS}),
        ("BBOX(ows:BoundingBox, 1, 46, 7, 48)", {LOIRE, STAGE, RHINE}),
        ("BBOX(ows:BoundingBox, 46, 1, 48, 7, 'urn:ogc:def:crs:EPSG::4326')", {LOIRE, STAGE, RHINE}),
        ("INTERSECTS(BoundingBox, ENVELOPE(1, 7, 48, 46))", {LOIRE, STAGE, RHINE}),
        ("WITHIN(BoundingBox, POLYGON((0 48, 5 48, 3 51, 0 48)))", {SEINE}),
        ("station = 'L1' and variable <> 'Débit'", {STAGE}),
    ],
)
def test_cql(site, cql, expected):
    assert set(titles(get_records(site.http, constraintLanguage="CQL_TEXT", constraint=cql))) == expected


def test_sorted_pages_hold_each_record_once(site):
    found, start = [], 1
    while start:
        root = valid(get_records(site.http, SortBy="dc:title:D", maxRecords=3, startPosition=start))
        results = root.find("{*}SearchResults")
        assert results.get("numberOfRecordsMatched") == "7"
        found, start = found + texts(root, "title"), int(results.get("nextRecord"))
    assert found == [STAGE, SOILS, RHINE, FIJI, SEINE, LOIRE, PARANA]


@pytest.mark.parametrize("detail", ["brief", "summary", "full"])
@pytest.mark.parametrize("schema", [CSW, GMD, "http://www.isotc211.org/2005/gmi"])
def test_every_schema_and_element_set_is_valid(site, schema, detail):
    root = valid(get_records(site.http, outputSchema=schema, ElementSetName=detail))
    assert {"".join(each.itertext()) for each in root.iter("{*}title")} == PUBLIC
    assert ("no box and no period" in "".join(root.itertext())) == (detail != "brief")


def test_a_series_links_to_its_values_in_every_format(site):
    arguments = {"request": "GetRecordById", "id": site.ids[LOIRE], "elementsetname": "full"}
    links = texts(valid(site.http.get(f"/token/{site.token}/view/europe/csw", params=BASIC | arguments)), "references")
    assert [link.rpartition("=")[2] for link in links] == list(formats())
    assert all(site.token not in link and site.http.get(link).status_code == 200 for link in links)
    csv = site.http.get(next(link for link in links if link.endswith("=csv"))).text
    assert [",2021-03-02,2," in line for line in csv.splitlines()[-3:]] == [False, True, False]


@pytest.mark.parametrize("version", soap.MEDIA_TYPES)
def test_soap(site, version):
    def call(body):
        reply = site.http.post(
            "/csw", content=f'<s:Envelope xmlns:s="{version}"><s:Header/><s:Body>{body}</s:Body></s:Envelope>'
        )
        (answer,) = etree.fromstring(reply.content).find(f"{{{version}}}Body")
        return reply, answer

    _, answer = call(request(compare("EqualTo", "dc:identifier", "fiji")))
    assert texts(answer, "title") == [FIJI] and not schema_errors(etree.tostring(answer))
    reply, fault = call(request(compare("EqualTo", "colour", "red")))
    assert reply.status_code == (500 if version == soap.SOAP_11 else 400)
    assert fault.tag == f"{{{version}}}Fault" and fault.find(".//{*}Exception").get("locator") == "Constraint"


def test_capabilities_name_only_queryables_that_work(site):
    root = valid(site.http.get("/view/europe/csw?SERVICE=CSW&REQUEST=GetCapabilities"))
    assert {href for each in root.iter("{*}Get", "{*}Post") for href in each.values()} == {
        f"{site.url}/view/europe/csw"
    }
    names = root.xpath("//*[contains(@name, 'Queryables')]/*/text()")
    assert len(names) > 40
    for name in names:
        cql = f"BBOX({name}, 0, 0, 1, 1)" if "Box" in name else f"{name} LIKE '2%'"
        assert get_records(site.http, constraint=cql).status_code == 200, name


def test_describe_record_and_domains(site):
    root = valid(site.http.get("/csw", params=BASIC | {"request": "DescribeRecord", "typeName": "gmd:MD_Metadata"}))
    assert [each.get("targetNamespace") for each in root] == [GMD]

    def domain(path="/csw", **asked):
        root = valid(site.http.get(path, params=BASIC | {"request": "GetDomain"} | asked))
        return texts(root, "Value") or texts(root, "MinValue")

    assert domain(ParameterName="GetRecords.resultType") == ["hits", "results", "validate"]
    assert set(domain(PropertyName="dc:title")) == PUBLIC
    assert domain("/view/europe/csw", PropertyName="dc:title") == [LOIRE, SEINE, RHINE, STAGE]
    assert domain(PropertyName="TempExtent_begin") == ["1990-01-01"]


@pytest.mark.parametrize(
    ("change", "code", "locator"),
    [
        ({"request": "Transaction"}, "OperationNotSupported", "request"),
        ({"request": ""}, "MissingParameterValue", "request"),
        ({"service": "WMS"}, "InvalidParameterValue", "service"),
        ({"version": ""}, "MissingParameterValue", "version"),
        ({"request": "GetCapabilities", "AcceptVersions": "3.0.0"}, "VersionNegotiationFailed", "AcceptVersions"),
        ({"request": "GetRecordById"}, "MissingParameterValue", "id"),
        ({"request": "GetDomain", "PropertyName": "colour"}, "InvalidParameterValue", "PropertyName"),
        ({"maxRecords": "-1"}, "InvalidParameterValue", "maxRecords"),
        ({"startPosition": "0"}, "InvalidParameterValue", "startPosition"),
        ({"outputSchema": "urn:\x01<"}, "InvalidParameterValue", "outputSchema"),
        ({"typeNames": "rim:Service"}, "InvalidParameterValue", "typeNames"),
        ({"SortBy": "colour:A"}, "InvalidParameterValue", "SortBy"),
        ({"bbox": "1,2,3,4"}, "InvalidParameterValue", "bbox"),
        ({"constraint": "title LIKE"}, "InvalidParameterValue", "Constraint"),
        ({"constraint": "modified > '30.06.2011'"}, "InvalidParameterValue", "Constraint"),
        ({"constraint": "TOUCHES(BoundingBox, POINT(1 2))"}, "InvalidParameterValue", "Constraint"),
        ({"constraint": "NOT " * 3000 + "title = 'x'"}, "InvalidParameterValue", "Constraint"),
        ({"constraint": "<Filter><And>"}, "InvalidParameterValue", "Constraint"),
        (
            {"constraint": f"<Filter {PREFIXES}>{spatial('BBOX', '1 2', '3 4', 'EPSG:3857')}</Filter>"},
            "InvalidParameterValue",
            "Constraint",
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_names_its_parameter(site, change, code, locator):
    (exception,) = valid(get_records(site.http, **change), 400)
    assert (exception.get("exceptionCode"), exception.get("locator")) == (code, locator)


def test_entities_are_refused(site, tmp_path):
    (tmp_path / "secret").write_text("fiji")
    doctype = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    root = valid(site.http.post("/csw", content=doctype + request(compare("EqualTo", "dc:identifier", "&e;"))), 400)
    assert "DTD" in texts(root, "ExceptionText")[0]
