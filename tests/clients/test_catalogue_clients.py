"""Third-party catalogue clients, at a running server."""

import json
import shutil
import subprocess

import pytest
from oaipmh.client import Client
from oaipmh.error import NoRecordsMatchError
from oaipmh.metadata import MetadataRegistry, oai_dc_reader
from owslib import fes
from owslib.csw import CatalogueServiceWeb
from owslib.ogcapi.features import Features
from owslib.ogcapi.records import Records
from owslib.opensearch import OpenSearch
from owslib.ows import ExceptionReport
from sickle import Sickle

from tests.catalogues import (
    DISCHARGE,
    FIJI,
    GMD,
    LOIRE,
    PARANA,
    PUBLIC,
    RHINE,
    SEINE,
    STAGE,
    add,
    address,
    folder_of,
    iso,
)
from tests.support import require, serving


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def many(broker, tmp_path):
    """More records than a page holds, of which r0 is deleted."""
    documents = [iso(f"r{number}", f"Title {number}", (number / 10, 1, number / 10, 2)) for number in range(521)]
    add(broker, "s", folder := folder_of(tmp_path / "s", *documents))
    (folder / "0.xml").unlink()
    broker.harvest("s")
    with serving(broker) as http:
        yield address(http)


MANY = sorted(f"Title {number}" for number in range(1, 521))


def test_owslib_csw(site):
    csw = CatalogueServiceWeb(f"{site.url}/view/europe/csw")
    assert csw.identification.type == "CSW" and len(csw.operations) == 5
    # As QGIS's MetaSearch asks: a word without wildcards, and a box with latitude first.
    wanted = [
        fes.PropertyIsLike("csw:AnyText", "streamflow"),
        fes.BBox([46, 1, 48, 7], crs="urn:ogc:def:crs:EPSG::4326"),
    ]
    csw.getrecords2([wanted], esn="full", sortby=fes.SortBy([fes.SortProperty("dc:title", "DESC")]))
    rhine, loire = csw.records.values()
    assert (csw.results["matches"], rhine.identifier, rhine.subjects, loire.title) == (2, "rhine", ["Abfluss"], LOIRE)
    assert [float(side) for side in (rhine.bbox.minx, rhine.bbox.miny, rhine.bbox.maxx, rhine.bbox.maxy)] == [
        6,
        47,
        9,
        52,
    ]
    assert site.http.get(loire.references[0]["url"]).text.count("2021-03-0") >= 3
    csw.getrecords2(cql="dc:title like '%Seine'")
    assert [each.title for each in csw.records.values()] == [SEINE]
    csw.getdomain("provider", "property")
    assert csw.results["values"] == ["gauges", "papers"]
    csw.describerecord()
    assert b"record.xsd" in csw.response
    with pytest.raises(ExceptionReport, match="colour"):
        csw.getrecords2([fes.PropertyIsEqualTo("colour", "red")])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_owslib_reads_our_iso(site):
    csw = CatalogueServiceWeb(f"{site.url}/csw")
    csw.getrecordbyid(["fiji", site.ids[LOIRE]], outputschema=GMD)
    fiji, loire = csw.records.values()
    about = fiji.identification[0]
    assert (about.title, about.temporalextent_start, about.temporalextent_end) == (FIJI, "2015-01-01", "2021-03-02")
    assert (float(about.bbox.minx), float(about.bbox.maxx)) == (176, -178)
    assert loire.identification[0].uselimitation == ["CC BY 4.0"]
    assert "CF NetCDF" in [link.name for link in loire.distribution.online]


def test_owslib_opensearch(site):
    client = OpenSearch(f"{site.url}/opensearch/description")
    reply = client.search("application/json", **{"{searchTerms}": "vazão", "{geo:box}": "-70,-40,5,48"})
    assert {each["title"] for each in reply["reports"]} == {PARANA, LOIRE}
    feed = client.search("application/atom+xml", **{"{time:start}": "1995-01-01", "{time:end}": "1996-01-01"})
    assert [each["properties"]["title"] for each in feed["features"]] == [RHINE]


def test_owslib_records_and_features(site):
    client = Records(f"{site.url}/oapi")
    assert client.records() == ["discovery-metadata"] and "/collections/stations/items" in client.api()["paths"]
    found = client.collection_items("discovery-metadata", q="caudal")["features"]
    assert {each["properties"]["title"] for each in found} == DISCHARGE
    assert client.collection_item("discovery-metadata", found[0]["id"])["properties"] == found[0]["properties"]
    assert "title" in client.collection_queryables("discovery-metadata")["properties"]
    (station,) = Features(f"{site.url}/oapi").collection_items("stations", bbox=[1, 48, 3, 50])["features"]
    assert station["properties"]["name"] == "Seine"


def test_sickle(many):
    client = Sickle(f"{many}/oaipmh")
    assert client.Identify().deletedRecord == "transient" and [each.setSpec for each in client.ListSets()] == ["s"]
    records = list(client.ListRecords(metadataPrefix="oai_dc"))
    assert sorted(each.metadata["title"][0] for each in records if not each.deleted) == MANY
    assert sum(each.deleted for each in records) == 1
    record = client.GetRecord(identifier="r70", metadataPrefix="ISO19139-2007")
    assert record.xml.findtext(".//{*}westBoundLongitude/*") == "7.0"


def test_pyoai(many):
    registry = MetadataRegistry()
    registry.registerReader("oai_dc", oai_dc_reader)
    client = Client(f"{many}/oaipmh", registry)
    records = list(client.listRecords(metadataPrefix="oai_dc", from_=client.identify().earliestDatestamp()))
    assert sorted(metadata["title"][0] for header, metadata, _ in records if not header.isDeleted()) == MANY
    assert len(list(client.listIdentifiers(metadataPrefix="oai_dc", set="s"))) == 521
    assert "WIGOS-1.0" in [prefix for prefix, *_ in client.listMetadataFormats()]
    with pytest.raises(NoRecordsMatchError):
        client.listRecords(metadataPrefix="oai_dc", set="other")


def gdal(source, *more):
    require(shutil.which("ogr2ogr"), "GDAL")
    done = subprocess.run(["ogr2ogr", "-f", "GeoJSON", "/vsistdout/", source, *more], capture_output=True, check=True)
    assert b"ERROR" not in done.stderr
    return json.loads(done.stdout)["features"]


@pytest.mark.parametrize(
    ("source", "layer", "name"),
    [("CSW:{}/csw", "records", "identifier"), ("OAPIF:{}/oapi", "discovery-metadata", "title")],
)
def test_gdal(site, many, source, layer, name):
    """Its CSW driver has no field for titles."""
    titles = {record.public_id: record.title for record in site.broker.search()} | {
        f"r{n}": f"Title {n}" for n in range(521)
    }

    def found(url, *more):
        values = [each["properties"][name] for each in gdal(source.format(url), layer, *more)]
        return sorted(map(titles.get, values) if name == "identifier" else values)

    assert found(site.url) == sorted(PUBLIC)
    assert found(site.url, "-spat", "1", "46", "7", "48") == [LOIRE, RHINE, STAGE]
    assert found(site.url, "-where", f"{name} LIKE '_hine%'") == [RHINE]
    assert found(many) == MANY


def test_gdal_reads_stations(site):
    found = {
        each["properties"]["name"]: each["geometry"]["coordinates"]
        for each in gdal(f"OAPIF:{site.url}/oapi", "stations")
    }
    assert found == {"Loire": [2, 47], "Seine": [2.5, 49]}
