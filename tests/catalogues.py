"""Generated metadata, a small catalogue that is served, and ways to read its replies."""

import json
from contextlib import contextmanager
from types import SimpleNamespace
from xml.sax.saxutils import escape

from jsonschema import Draft202012Validator
from lxml import etree

from broker import Broker
from tests.support import SHARED, gauge, require, schema_errors, serving, store

CSW, GMD = "http://www.opengis.net/cat/csw/2.0.2", "http://www.isotc211.org/2005/gmd"
CITE = SHARED / "examples/csw-2.0.2"
RECORDS = "/oapi/collections/discovery-metadata/items"


def text(name, value):
    return f"<{name}><gco:CharacterString>{escape(value)}</gco:CharacterString></{name}>" if value else ""


def iso(identifier, title="Untitled", box=None, period=None, keywords=(), abstract="", stamp="2020-01-01"):
    """ISO 19139, with no more than it is given, and so not valid."""
    extent = ""
    if box:
        names = ("westBoundLongitude", "southBoundLatitude", "eastBoundLongitude", "northBoundLatitude")
        sides = "".join(
            f"<{name}><gco:Decimal>{side}</gco:Decimal></{name}>" for name, side in zip(names, box, strict=True)
        )
        extent += f"<geographicElement><EX_GeographicBoundingBox>{sides}</EX_GeographicBoundingBox></geographicElement>"
    if period:
        extent += f"""<temporalElement><EX_TemporalExtent><extent><gml:TimePeriod gml:id="t">
            <gml:beginPosition>{period[0]}</gml:beginPosition><gml:endPosition>{period[1]}</gml:endPosition>
            </gml:TimePeriod></extent></EX_TemporalExtent></temporalElement>"""
    return f"""<MD_Metadata xmlns="{GMD}" xmlns:gco="http://www.isotc211.org/2005/gco" xmlns:gml="http://www.opengis.net/gml">
        {text("fileIdentifier", identifier)}<hierarchyLevel><MD_ScopeCode codeListValue="dataset"/></hierarchyLevel>
        <dateStamp><gco:Date>{stamp}</gco:Date></dateStamp><identificationInfo><MD_DataIdentification>
        <citation><CI_Citation>{text("title", title)}</CI_Citation></citation>{text("abstract", abstract)}
        <descriptiveKeywords><MD_Keywords>{"".join(text("keyword", each) for each in keywords)}</MD_Keywords></descriptiveKeywords>
        <extent><EX_Extent>{extent}</EX_Extent></extent></MD_DataIdentification></identificationInfo></MD_Metadata>"""


def folder_of(folder, *documents):
    """It holds these and nothing else."""
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    for number, document in enumerate(documents):
        (folder / f"{number}.xml").write_text(document, encoding="utf-8")
    return folder


def add(broker, source, folder, *, private=False, **settings):
    broker.add_source(source, "files", folder, private=private, settings=settings)
    return broker.harvest(source)


PAPERS = [
    iso("rhine", "Rhine yearbook", (6, 47, 9, 52), ("1990-01-01", "1999-12-31"), ["Abfluss"], stamp="2001-01-01"),
    iso("parana", "Caudal del río Paraná", (-61, -34, -54, -25), ("2005", "2010"), stamp="2011-06-30"),
    iso("fiji", "Rainfall of Fiji", (176, -20, -178, -16), ("2015-01-01", "2021-03-02"), ["climate"]),
    iso("soils", "Soils & <rocks>, 100%", abstract="A map with no box and no period."),
]
LOIRE, SEINE, STAGE = "Débit at Loire", "Débit at Seine", "Water level at Loire"
RHINE, PARANA, FIJI, SOILS = "Rhine yearbook", "Caudal del río Paraná", "Rainfall of Fiji", "Soils & <rocks>, 100%"
DISCHARGE = {LOIRE, SEINE, RHINE, PARANA}
PUBLIC = {*DISCHARGE, STAGE, FIJI, SOILS}


@contextmanager
def small_catalogue(folder):
    """Three series and four metadata records; a private series; and a view of Europe."""
    loire, seine = {"station_name": "Loire", "at": (2, 47)}, {"station_name": "Seine", "at": (2.5, 49)}
    series = [gauge("L1", "Débit", **loire), gauge("L1", "Water level", "m", **loire), gauge("S1", "Débit", **seine)]
    store(folder / "gauges/all.nc", series, "netcdf")
    store(folder / "secret/all.nc", [gauge("X9", station_name="Hidden")], "netcdf")
    (folder / "view.yaml").write_text("id: europe\ntitle: Europe\nwhere: {bbox: [-10, 35, 30, 70]}")
    with Broker(folder / "home") as broker:
        add(broker, "gauges", folder / "gauges", country="FRA", wigos_issuer="0-250-1", licence="CC BY 4.0")
        add(broker, "papers", folder_of(folder / "papers", *PAPERS))
        add(broker, "secret", folder / "secret", private=True)
        broker.add_view(folder / "view.yaml")
        token = broker.add_token("reader", sources=["secret"])
        ids = {record.title: record.id for record in broker.gate().records()}
        with serving(broker) as client:
            yield SimpleNamespace(broker=broker, http=client, url=address(client), token=token, ids=ids)


def address(client):
    return str(client.base_url).rstrip("/")


def valid(reply, status=200):
    """The root of an XML reply, which must fit the official schemas."""
    assert reply.status_code == status, reply.text
    assert schema_errors(reply.content) == []
    return etree.fromstring(reply.content)


def wcmp2_errors(feature):
    require(SHARED.is_dir(), "the schemas in ../shared")
    schema = json.loads((SHARED / "schemas/schemas.wmo.int/wcmp/2.1.0/schemas/wcmp2-bundled.json").read_bytes())
    return [f"{error.json_path}: {error.message}" for error in Draft202012Validator(schema).iter_errors(feature)]


def texts(root, name):
    return [each.text or "" for each in root.iter(f"{{*}}{name}")]


def get_records(http, path="/csw", **more):
    arguments = {"service": "CSW", "version": "2.0.2", "request": "GetRecords", "typeNames": "csw:Record"}
    return http.get(path, params=arguments | {"resultType": "results", "maxRecords": 100} | more)


def feature_titles(reply):
    assert reply.status_code == 200, reply.text
    return [each["properties"]["title"] for each in reply.json()["features"]]
