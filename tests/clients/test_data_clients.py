"""Third-party clients of values and maps, at a running server."""

import io
import json
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import zeep
from lxml import etree
from owslib.etree import etree as owslib_etree
from owslib.sos import SensorObservationService
from owslib.swe.observation.sos200 import SOSGetObservationResponse
from owslib.util import ServiceException
from owslib.wms import WebMapService
from PIL import Image
from siphon.catalog import TDSCatalog

from benchmarks.catalogue import entries, publish
from tests.catalogues import address, texts, valid
from tests.rivers import CASES
from tests.support import ROOT, require, serving

PEERS = ROOT / ".peers/bin/python"
WATERML = "http://www.opengis.net/waterml/2.0"
NAMES = ["Ebro", "Gauge D1", "Gauge H1", "Loire <&> d'Or", "Seine"]


@pytest.fixture
def url(waters, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return f"{waters.url}/token/{waters.token}/view/open"


def printed(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


def older(client, url):
    require(PEERS.exists(), "the older clients: make .peers/installed")
    return printed(PEERS, Path(__file__).with_name("older.py"), client, url)


def test_ulmo(url):
    found = older("ulmo", url)
    assert sorted(each["name"] for each in found["sites"].values()) == NAMES
    assert found["sites"]["north:S1"]["location"] == {"latitude": "49.0", "longitude": "2.5", "srs": "EPSG:4326"}
    assert {each["name"] for each in found["variables"].values()} == {"Discharge", "Water level"}
    series = sorted([float(point["value"]) for point in each["values"]] for each in found["values"].values())
    assert series == [
        *([1, 2, 3], [1.25, 0.1, -9999, 12345.678, -0.003], [4, 5, 6], [7, 8, 9]),
        *([10, 20, 30], [10.5, 0, -9999, 1e-05], [40, 50]),
    ]
    assert [each["date_time_utc"][:16] for each in found["cut"]["values"]] == [
        each[0] for each in CASES["autumn"].points[1:4]
    ]
    assert sorted(each["network_name"] for each in found["services"]) == ["cases", "north", "south"]
    assert [each["network_name"] for each in found["near"]] == ["south"]


def test_pywaterml(url):
    found = older("pywaterml", url)
    assert sorted(each["sitename"] for each in found["sites"]) == NAMES
    assert [each["sitename"] for each in found["box"]] == [NAMES[3]]
    assert len(found["variables"]["variables"]) == 5
    assert found["info"]["siteInfo"][0]["beginDateTime"] == "2021-03-01T00:00:00"
    values = [(each["dateTime"], each["dataValue"]) for each in found["values"]["values"]]
    assert values == [("2021-03-02 00:00:00", 20), ("2021-03-03 00:00:00", 30)]
    assert (len(found["services"]["available"]), found["services"]["broken"]) == (3, [])


def test_dataretrieval(url):
    found = older("dataretrieval", url)
    for table, column, case in (("iv", "30207", "autumn"), ("dv", "30208_Mean", "daily")):
        points = [(each["datetime"][:16], each[column], each[f"{column}_cd"].replace(",", "")) for each in found[table]]
        assert points == CASES[case].points
    assert found["feet"][0]["00060_Mean"] == pytest.approx(10 / 0.3048**3)
    assert sorted(value for value in found["like"][0].values() if isinstance(value, float)) == [1, 4]
    assert sorted((each["station_nm"], each["dec_lat_va"]) for each in found["sites"]) == [
        (NAMES[3], 47),
        ("Seine", 49),
    ]
    assert [(each["parm_cd"], each["end_date"]) for each in found["series"]] == [("30208", "2021-03-03")]
    assert "Not Found" in found["error"]


@pytest.mark.parametrize("port", ["WaterOneFlowSoap", "WaterOneFlowSoap12"])
def test_zeep_reads_every_operation_strictly(url, port):
    client = zeep.Client(f"{url}/cuahsi_1_1.asmx?WSDL")
    service = client.bind("WaterOneFlow", port)
    assert sorted(each.siteInfo.siteName for each in service.GetSitesObject({"string": []}, "").site) == NAMES
    (series,) = service.GetSiteInfoObject("north:S1").site[0].seriesCatalog[0].series
    code = series.variable.variableCode[0]._value_1
    assert series.variableTimeInterval.endDateTime == datetime(2021, 3, 3)
    assert len(service.GetSiteInfoMultpleObject({"string": ["S1", "H1"]}).site) == 2
    assert len(service.GetSitesByBoxObject(1, 46, 3, 48, True).site[0].seriesCatalog[0].series) == 3
    assert len(service.GetVariablesObject().variables.variable) == 5
    assert service.GetVariableInfoObject(code).variables.variable[0].dataType == "Average"
    (values,) = service.GetValuesObject("north:S1", f"north:{code}", "2021-03-02", "").timeSeries[0].values
    assert [(each.dateTime.day, each._value_1) for each in values.value] == [(2, 20), (3, 30)]
    assert len(service.GetValuesForASiteObject("north:A1", "", "").timeSeries) == 3
    plain = (service.GetSites(), service.GetSiteInfo("S1"), service.GetVariables(), service.GetVariableInfo(code))
    assert [len(texts(etree.fromstring(each), "variableName")) for each in plain] == [0, 1, 5, 1]
    assert texts(etree.fromstring(service.GetValues("S1", code, "", "")), "value") == ["10", "20", "30"]
    with pytest.raises(zeep.exceptions.Fault, match="no station 'Z9'"):
        service.GetSiteInfo("Z9")


def test_zeep_follows_his_central_to_the_values(url):
    central = zeep.Client(f"{url}/hiscentral.asmx?WSDL").service
    north = next(each for each in central.GetWaterOneFlowServiceInfo() if each.NetworkName == "north")
    assert (north.sitecount, north.miny, north.maxy) == (2, 47, 49)
    found = central.GetSeriesCatalogForBox2(0, 3, 40, 48, "caudal", "", "03/02/2021", "03/09/2021")
    replies = (
        zeep.Client(f"{each.ServURL}?WSDL").service.GetValues(each.location, each.VarCode, "", "") for each in found
    )
    assert sorted(texts(etree.fromstring(each), "value")[0] for each in replies) == ["1", "4", "40"]
    assert {each.SiteName for each in central.GetSitesInBox2(0, 3, 40, 50, "stage", str(north.ServiceID))} == {NAMES[3]}
    assert "river discharge" in central.GetSearchableConcepts()
    assert central.getOntologyTree("Streamflow").keyword == "river discharge"


def test_owslib_sos(url, waters):
    service = SensorObservationService(f"{url}/sos", version="2.0.0")
    offering = service[f"offering-{waters.record(code='H1').variable_id}"]
    assert offering.begin_position.isoformat() == "2021-10-30T23:00:00+00:00"
    assert service[f"offering-{waters.record(code='S1').variable_id}"].bbox == (2, 47, 2.5, 49)
    period = "om:phenomenonTime,2021-10-31T00:00:00Z/2021-10-31T03:00:00+01:00"
    reply = service.get_observation(WATERML, [offering.id], offering.observed_properties, eventTime=period)
    (observation,) = SOSGetObservationResponse(owslib_etree.fromstring(reply))
    points = [(f"{each.datetime:%H}", str(each.value)) for each in observation.get_result()]
    assert points == [("00", "0.1"), ("01", "nan"), ("02", "12345.678")]
    assert observation.get_result().defaultTVPMetadata.uom == "m"


@pytest.mark.parametrize("version", ["1.1.1", "1.3.0"])
def test_owslib_wms(url, waters, version):
    service, grid = WebMapService(f"{url}/wms", version), waters.record(name="precipitation").id
    assert service["stations"].boundingBoxWGS84 == (0.5, 41, 2.5, 49)
    assert {"EPSG:4326", "EPSG:3857", "EPSG:3413", "EPSG:3031"} <= set(service[grid].crsOptions)
    assert service[grid].timepositions == ["2021-01-01T00:00:00Z/2021-01-02T00:00:00Z/P1D"]
    area = {"srs": "EPSG:4326", "bbox": (0, 40, 5, 50), "size": (100, 200), "format": "image/png", "transparent": True}
    image = Image.open(io.BytesIO(service.getmap(["stations"], **area).read()))
    assert [image.getpixel(at)[3] for at in ((40, 60), (50, 20), (10, 180), (80, 100))] == [255, 255, 255, 0]

    def info(layer, **more):
        reply = service.getfeatureinfo([layer], **area, query_layers=[layer], info_format="application/json", **more)
        return json.load(reply)["features"][0]["properties"]

    assert info("stations", xy=(50, 20))["name"] == "Seine"
    assert (info(grid, xy=(50, 70))["value"], info(grid, xy=(50, 70), time="2021-01-01")["value"]) == (112, 12)
    assert Image.open(io.BytesIO(waters.http.get(service[grid].styles["default"]["legend"]).content)).format == "PNG"
    with pytest.raises(ServiceException, match="no layer"):
        service.getmap(["none"], **area)


@pytest.mark.filterwarnings("ignore:Reading unicode strings")
def test_siphon(url, waters):
    datasets = {each.id: each for each in TDSCatalog(f"{url}/thredds/catalog.xml").datasets.values()}
    assert len(datasets) == 8
    subset = datasets[waters.record(code="H1").id].subset()
    assert subset.variables == {"water_level"}
    query = subset.query().variables("water_level").time_range(datetime(2021, 10, 31), datetime(2021, 10, 31, 2))
    for accept in ("csv", "xml"):
        table = subset.get_data(query.accept(accept))
        np.testing.assert_array_equal(table["water_level"], [0.1, np.nan, 12345.678])
    grid = datasets[waters.record(name="precipitation").id]
    query = grid.subset().query().variables("precipitation").lonlat_box(1, 3, 46, 47).time(datetime(2021, 1, 1, 20))
    assert grid.subset().get_data(query)["precipitation"][:].tolist() == [[[111, 112]]]
    assert grid.remote_open().read(4) == b"\x89HDF"


OPENDAP = """
import json, sys, xarray
series, grid = (xarray.open_dataset(each, engine=sys.argv[1]) for each in sys.argv[2:])
part = grid.precipitation.sel(time="2021-01-02", lon=slice(0, 3))[::2]
names = series.station_name.values.astype(str).tolist()
print(json.dumps([series.river_discharge[0, 1:].values.tolist(), str(series.time.values[2]), names, part.values.tolist()]))
"""


@pytest.mark.parametrize("engine", ["netcdf4", "pydap"])
def test_xarray_over_opendap(url, waters, engine):
    """In a process of its own, as the NetCDF library cannot serve one thread while it waits in another."""
    addresses = (
        f"{url}/thredds/dodsC/{each.id}.nc"
        for each in (waters.record(method="right"), waters.record(name="precipitation"))
    )
    values, time, names, cells = printed(sys.executable, "-c", OPENDAP, engine, *addresses)
    assert (values, time[:16], names) == ([5, 6], "2021-03-03T00:00", [NAMES[3]])
    np.testing.assert_array_equal(cells, [[np.nan, 101, 102], [120, 121, 122]])


@pytest.mark.parametrize("format", ["json", "geojson"])
def test_gdal_pages_through_the_feature_service(broker, monkeypatch, format):
    require(shutil.which("ogr2ogr"), "GDAL")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    publish(broker, 0, entries(0, 1203))
    with serving(broker) as http:
        query = f"{address(http)}/ArcGIS/rest/services/WHOS/FeatureServer/0/query?where=1%3D1&outFields=*&f={format}"
        found = printed("ogr2ogr", "-f", "GeoJSON", "/vsistdout/", query)["features"]
    stations = {each.station.code: each.station for each in broker.gate().records()}
    assert sorted(each["properties"]["code"] for each in found) == sorted(stations)
    for each in found:
        station = stations[each["properties"]["code"]]
        assert each["geometry"]["coordinates"] == pytest.approx([station.longitude, station.latitude])
        assert each["properties"]["name"] == station.name


def test_gdal_reads_the_shapefile(url, waters, tmp_path):
    require(shutil.which("ogr2ogr"), "GDAL")
    (tmp_path / "series.zip").write_bytes(waters.http.get(f"{url}/om-api/observations?format=SHAPEFILE").content)
    found = printed("ogr2ogr", "-f", "GeoJSON", "/vsistdout/", f"/vsizip/{tmp_path}/series.zip")["features"]
    by_name = {each["properties"]["feature"]: each for each in found}
    assert (len(found), sorted(by_name), by_name["Gauge D1"]["geometry"]) == (7, NAMES, None)
    assert by_name["Seine"]["geometry"]["coordinates"] == [2.5, 49]
    assert [by_name["Seine"]["properties"][each] for each in ("statistic", "source", "uom")] == [
        "mean",
        "north",
        "m3 s-1",
    ]


def test_the_requests_of_dab_py(url, waters):
    """It sends its filters again with each token, cuts a token at a comma, and escapes nothing."""
    found, token = [], ""
    while True:
        page = waters.http.get(f"{url}/om-api/features?west=-10&east=10&country=FRA&limit=1{token}").json()
        found += page["results"]
        if page["completed"]:
            break
        token = f"&resumptionToken={page['resumptionToken'].split(',')[0]}"
    assert sorted((each["name"], each["shape"]["coordinates"]) for each in found)[2] == ("Seine", [2.5, 49])
    assert len(found) == 3 and all(each["id"] and each["parameter"] for each in found)
    query = (
        f"observationIdentifier={waters.record(code='H1').id}&includeData=true&beginPosition=2021-10-31T03:00:00+01:00"
    )
    (member,) = waters.http.get(f"{url}/om-api/observations?{query}").json()["member"]
    assert [each["value"] for each in member["result"]["points"]] == [12345.678, -0.003]
    assert waters.http.get(f"{waters.url}/om-api/features?predefinedLayer=open").json()["total"] == 5


def test_the_requests_of_r_s_waterml(url, waters):
    """It collects each field across the whole document, so each must be on all items."""

    def call(operation, **arguments):
        inner = "".join(f"<{name}>{value}</{name}>" for name, value in (arguments | {"authToken": ""}).items())
        body = f"""<?xml version="1.0" encoding="utf-8"?><soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/">
            <soap:Body><{operation} xmlns="http://www.cuahsi.org/his/1.1/ws/">{inner}</{operation}></soap:Body></soap:Envelope>"""
        headers = {"Content-Type": "text/xml", "SOAPAction": f"http://www.cuahsi.org/his/1.1/ws/{operation}"}
        return waters.http.post(f"{url}/cuahsi_1_1.asmx", content=body, headers=headers)

    sites = etree.fromstring(call("GetSitesObject", site="").content)
    assert {len(texts(sites, each)) for each in ("siteName", "siteCode", "latitude", "longitude")} == {5}
    assert texts(
        valid(call("GetSitesByBoxObject", west=2.2, south=40, north=50, east=3, IncludeSeries="false")), "siteName"
    ) == ["Seine"]
    variables = valid(call("GetVariableInfoObject", variable=""))
    assert {len(texts(variables, each)) for each in ("variableName", "dataType", "noDataValue", "timeSupport")} == {5}
    info = valid(call("GetSiteInfoObject", site="north:S1"))
    code, method, level = (texts(info, each)[0] for each in ("variableCode", "methodCode", "qualityControlLevelCode"))
    variable = f"north:{code}:methodCode={method}:qualityControlLevelCode={level}"
    values = valid(call("GetValuesObject", location="north:S1", variable=variable, startDate="", endDate=""))
    assert [(each.get("dateTimeUTC")[:10], each.get("timeOffset"), each.text) for each in values.iter("{*}value")] == [
        (f"2021-03-0{day}", "+00:00", f"{day}0") for day in (1, 2, 3)
    ]
