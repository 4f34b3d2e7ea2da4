"""What holds in all of the interfaces for values. Replies are read here by hand, and not by the broker's readers."""

import csv
import io
import json
import re
from datetime import UTC, datetime
from functools import partial

import httpx
import netCDF4
import numpy as np
import pytest
import xarray as xr
from lxml import etree
from PIL import Image

from broker import Broker, plugins
from broker.formats import render
from broker.model.query import SERIES
from broker.orchestrator.wanted import Wanted
from tests.catalogues import GMD, RECORDS, address, valid
from tests.provider import daily
from tests.rivers import CASES, HIDDEN_PLACE
from tests.support import serving

SOS, WOF = "/sos?service=SOS&version=2.0.0&request=", "/cuahsi_1_1.asmx/"
ESRI = "/ArcGIS/rest/services/WHOS/FeatureServer/"
HREF, TITLE = (f"{{http://www.w3.org/1999/xlink}}{each}" for each in ("href", "title"))


def waterml1(reply):
    root = valid(reply)
    gap = root.findtext(".//{*}noDataValue")
    return root.findtext(".//{*}variable/{*}unit/{*}unitAbbreviation"), [
        (
            each.get("dateTime") + each.get("timeOffset"),
            None if each.text == gap else each.text,
            [flag for flag in each.get("qualifiers", "").split() if not flag.startswith("quality.")],
        )
        for each in root.iter("{*}value")
    ]


def waterml2(reply):
    root = valid(reply)
    return root.find(".//{*}uom").get("code"), [
        (each[0].text, each[1].text, [flag.get(TITLE) for flag in each.iter("{*}qualifier")])
        for each in root.iter("{*}MeasurementTVP")
    ]


def measurements(reply):
    found = list(valid(reply).iter("{*}OM_Observation"))
    return found[0].find("{*}result").get("uom"), [
        (
            next(each.iter("{*}beginPosition", "{*}timePosition")).text,
            each.findtext("{*}result"),
            " ".join(one[1].text for one in each.iter("{*}NamedValue") if one[0].get(TITLE) == "flags").split(),
        )
        for each in found
    ]


def om_json(reply):
    (result,) = (each["result"] for each in reply.json()["member"])
    return result["defaultPointMetadata"]["uom"], [
        (each["time"]["instant"], each["value"], each.get("metadata", {}).get("qualifiers", []))
        for each in result["points"]
    ]


def table(reply):
    rows = list(csv.DictReader(io.StringIO(reply.text)))
    return rows[0]["unit"], [(each["time"], each["value"], each["flags"].split()) for each in rows]


def rdb(reply):
    comments = [line for line in reply.text.splitlines() if line.startswith("#")]
    names, _, *rows = (line.split("\t") for line in reply.text.splitlines()[len(comments) :])
    assert "tz_cd" not in names or {row[3] for row in rows} == {"UTC"}
    return comments[-2].rpartition(", ")[2], [
        (row[2] + "Z" * (len(row) == 6), row[-2], row[-1].replace(":", " ").split()) for row in rows
    ]


def usgs_json(reply):
    (series,) = reply.json()["value"]["timeSeries"]
    points = series["values"][0]["value"]
    return series["variable"]["unit"]["unitCode"], [
        (each["dateTime"], each["value"], each["qualifiers"]) for each in points
    ]


def subset_table(reply):
    names, *rows = (line.split(",") for line in reply.text.splitlines())
    return names[4].split('"')[1], [(row[0], row[4], row[6].split()) for row in rows]


def cf(dataset):
    (name,) = (each for each in dataset.variables if f"{each}_quality" in dataset.variables)
    codes = dataset.get(f"{name}_flags", xr.zeros_like(dataset[name]))
    flags = json.loads(codes.attrs.get("provider_flags", '[""]'))
    columns = (each.values.ravel() for each in (dataset["time"], dataset[name], codes))
    return dataset[name].attrs["units"], [
        (f"{time.astype('M8[s]')}Z", value, flags[int(flag)].split())
        for time, value, flag in zip(*columns, strict=True)
    ]


def netcdf(reply):
    return cf(xr.load_dataset(xr.backends.NetCDF4DataStore(netCDF4.Dataset("reply.nc", memory=reply.content))))


def opendap(reply):
    return cf(xr.load_dataset(str(reply.url).removesuffix(".dods"), engine="netcdf4"))


VALUES = WOF + "GetValues?site={source}:{code}&variable={source}:{variable}"
OBSERVATION = SOS + "GetObservation&featureOfInterest={code}&offering=offering-{variable}"
OM_API, USGS = (
    "/om-api/observations?observationIdentifier={id}&includeData=true",
    "/gwis/{usgs}?sites={code}&startDT=1900",
)
DOORS = {
    VALUES: waterml1,
    VALUES + "&format=WaterML2": waterml2,
    VALUES + "&format=CSV": table,
    VALUES + "&format=NetCDF": netcdf,
    WOF + "GetValuesForASiteObject?site={code}": waterml1,
    OBSERVATION: waterml2,
    OBSERVATION + "&responseFormat=http://www.opengis.net/om/2.0": measurements,
    OM_API: om_json,
    OM_API + "&format=CSV": table,
    "/timeseries-api/timeseries?timeseriesIdentifier={id}&includeData=true": om_json,
    USGS: rdb,
    USGS + "&format=json": usgs_json,
    USGS + "&format=waterml": waterml1,
    "/thredds/fileServer/{id}.nc": netcdf,
    "/thredds/ncss/{id}.nc?accept=netcdf": netcdf,
    "/thredds/ncss/{id}.nc?accept=csv": subset_table,
    "/thredds/dodsC/{id}.nc.dods": opendap,
}


def filled(path, record):
    facts = {"id": record.id, "code": record.station.code, "source": record.source, "variable": record.variable_id}
    return path.format(**facts, station=record.station_id, usgs="dv" if record.variable.interval == "P1D" else "iv")


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("door", DOORS)
def test_every_interface_gives_the_same_series(waters, door, case, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    reply = waters.http.get(filled(door, waters.record(code=CASES[case].gauge.code)))
    assert reply.status_code == 200, reply.text
    unit, points = DOORS[door](reply)

    def moment(text):
        """A day is named by the date that is written."""
        return (
            f"{text[:10]}T00:00"
            if case == "daily"
            else f"{datetime.fromisoformat(text).astimezone(UTC):%Y-%m-%dT%H:%M}"
        )

    def number(value):
        return None if value in (None, "") or np.isnan(float(value)) else float(value)

    assert unit.replace(".", " ") == {"daily": "m3 s-1", "autumn": "m"}[case]
    assert [(moment(time), number(value), " ".join(flags)) for time, value, flags in points] == CASES[case].points


AROUND = f"{HIDDEN_PLACE[0] - 1},{HIDDEN_PLACE[1] - 1},{HIDDEN_PLACE[0] + 1},{HIDDEN_PLACE[1] + 1}"
MAP = f"?crs=CRS:84&bbox={AROUND}&width=20&height=20&transparent=true&request="
MAPS = ["?request=GetCapabilities", "?version=1.1.1", MAP + "GetMap&layers=stations"]
MAPS += [MAP + "GetFeatureInfo&query_layers=stations&i=10&j=10", MAP + "GetLegendGraphic&layer={grid}", "/{grid}.nc"]
HIS = "GetWaterOneFlowServiceInfo GetServicesInBox2 GetSeriesCatalogForBox2 GetSites GetSitesInBox2".split()
CSW = "?service=CSW&version=2.0.2&request="
# Requests whose replies tell of the hidden series or grid, by profiler.
PROBES = {
    "admin": [],  # only for those who may see everything
    "ArcGIS": [
        ESRI.removeprefix("/ArcGIS") + each
        for each in (
            "",
            "0",
            "1/query",
            "0/query?returnCountOnly=true",
            "0/query?returnIdsOnly=true",
            "0/query?returnExtentOnly=true",
            "0/query?where=code='Z9'&f=geojson",
            "0/query?returnDistinctValues=true",
        )
    ],
    "csw": [CSW + "GetRecords&resultType=hits", CSW + f"GetRecordById&id={{id}}&outputSchema={GMD}"],
    "cuahsi_1_1.asmx": [
        *("/GetSites", "/GetSites?site=Z9", "/GetSiteInfo?site={station}", "/GetSitesByBoxObject?IncludeSeries=true"),
        *("/GetVariables", "/GetVariableInfo?variable={variable}", "/GetValues?site=Z9&variable={variable}"),
        *("/GetValuesForASiteObject?site=Z9", "/GetValues?site=S1&variable={variable}"),
    ],
    "gwis": ["/site", "/site?sites=Z9", "/site?seriesCatalogOutput=true", "/dv?sites=Z9", f"/dv?bBox={AROUND}"],
    "hiscentral.asmx": [f"/{each}" for each in HIS],
    "oaipmh": [
        "?verb=ListIdentifiers&metadataPrefix=oai_dc",
        "?verb=GetRecord&metadataPrefix=oai_dc&identifier=oai:hydrobroker:{id}",
    ],
    "oapi": [RECORDS.removeprefix("/oapi") + each for each in ("", "/{id}")]
    + [f"/search/{each}" for each in ("facets", "stations", "records", "markers", "suggestions?text=secretv")],
    "om-api": ["/features", "/observations?observation={id}&includeData=true", "/properties?property=observedProperty"],
    "ontology": [],  # the same for every view
    "opensearch": ["/query", "/query?identifier={id}"],
    "sos": [
        SOS.removeprefix("/sos") + each
        for each in (
            "GetCapabilities",
            "GetFeatureOfInterest",
            "GetDataAvailability",
            "GetObservation",
            "GetObservation&featureOfInterest=Z9",
            "GetObservation&offering=offering-{variable}",
            "DescribeSensor&procedure=procedure-{variable}&procedureDescriptionFormat=http://www.opengis.net/sensorml/2.0",
        )
    ],
    "sps": ["?request=GetCapabilities"],
    "terms-api": ["/terms?type=observed_property"],
    "thredds": [
        *("/catalog.xml", "/catalog.html", "/catalog/north/catalog.xml", "/fileServer/{id}.nc", "/ncss/{id}.nc"),
        *("/ncss/{id}.nc/dataset.xml", "/dodsC/{id}.nc.das", "/dodsC/{id}.nc.dods", "/dodsC/{grid}.nc.dods"),
    ],
    "timeseries-api": ["/monitoring-points", "/timeseries?timeseriesIdentifier={id}&includeData=true"],
    "wms": MAPS,
    "wms-cluster": MAPS,
    **{each: [] for each in ("cswpubsub", "pubsub", "wis2")},  # tests/events follows their events through a view
    "wns": [],  # it holds no records
    "workflows": [],  # their steps are those of wps, which tests/workflows follows through a view
    "wps": [
        f"?request=Execute&identifier={each}"
        for each in (
            "search&DataInputs=bbox=-180,-90,180,90",
            "extract&DataInputs=ids={id};format=csv&RawDataOutput=file",
        )
    ],
}


@pytest.mark.parametrize("profiler", plugins.names("profilers"))
def test_nothing_outside_the_view_shows(waters, profiler):
    hidden, grid = waters.record(code="Z9"), waters.record(name="secretrain")
    signs = [
        "Secretville",
        "secretrain",
        "Zinc",
        "Z9",
        "777.25",
        "1987",
        "-70.",
        "-119.5",
        hidden.id,
        hidden.station_id,
        grid.id,
    ]
    for probe in PROBES[profiler]:
        path = filled(f"/{profiler}{probe}".replace("{grid}", grid.id), hidden)
        outside, inside = (waters.http.get(view + path) for view in ("", "/view/open"))
        assert outside.status_code == 200, (path, outside.text)
        if inside.status_code != 200:
            assert inside.status_code in (400, 404), path
        elif inside.headers["content-type"] == "image/png":
            assert [Image.open(io.BytesIO(each.content)).getbbox() is None for each in (outside, inside)] == [
                False,
                True,
            ]
        elif "Count" in path or "Ids" in path or "hits" in path:
            counts = [_count(each) for each in (outside, inside)]
            assert counts[0] - counts[1] == (2 if profiler == "csw" else 1), path
        else:
            told = [[sign for sign in signs if sign in _without_echo(each, path)] for each in (outside, inside)]
            assert told[0] and not told[1], (path, told)


def _count(reply):
    if "xml" in reply.headers["content-type"]:
        return int(etree.fromstring(reply.content).find("{*}SearchResults").get("numberOfRecordsMatched"))
    return reply.json().get("count") or len(reply.json()["objectIds"])


def _without_echo(reply, path):
    """Some replies repeat the request, and times and ids may hold any digits."""
    text = re.sub(r"\.\d{6}Z|\b\d{9,}\b|127.0.0.1:\d+", "", reply.text)
    return text.replace(path.rpartition("=")[2].rpartition(":")[2], "") if "identifier=" in path else text


@pytest.mark.parametrize("door", DOORS)
def test_a_providers_failure_is_an_error(broker, provide, door):
    service = provide(daily("A", "2020-01-01", [1, 2]))
    service.instead = lambda code: service.values("A", service.gauges[0].variable_code, "2000", "2030")[:-60]
    with serving(broker) as http:
        reply = http.get(filled(door, next(broker.gate().records())))
    assert reply.status_code == 502


@pytest.mark.parametrize(
    "path", [SOS + "GetObservation", "/gwis/dv?startDT=2000", "/gwis/dv?startDT=2000&format=json", "/gwis/dv"]
)
def test_one_failure_among_several_series_fails_the_reply(broker, provide, path):
    service = provide(*(daily(code, "2020-01-01", [1, 2]) for code in "ABC"))
    service.instead = lambda code: (500, "down") if code == "B" else None
    with serving(broker) as http:
        assert http.get(path).status_code == 502


@pytest.mark.parametrize("door", [door for door, read in DOORS.items() if read not in (netcdf, opendap)])
def test_a_failure_in_mid_stream_breaks_the_connection(broker, provide, door, monkeypatch):
    provide(daily("A", "1950-01-01", range(20_000)))

    def failing(batches, series, *more):
        for _ in range(3):
            yield from batches(series, *more)
        raise OSError("generated failure")

    monkeypatch.setattr(render, "batches", partial(failing, render.batches))
    with serving(broker) as http, pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
        http.get(filled(door, next(broker.gate().records())))


@pytest.mark.parametrize(
    ("path", "link"),
    [
        ("/cuahsi_1_1.asmx?WSDL", 'location="{root}/cuahsi_1_1.asmx"'),
        ("/hiscentral.asmx?wsdl", 'location="{root}/hiscentral.asmx"'),
        ("/hiscentral.asmx/GetSites", "{token}/view/gs-view-and(open,gs-view-source(north))/cuahsi_1_1.asmx<"),
        (SOS + "GetCapabilities", 'href="{root}/sos?"'),
        ("/wms", 'href="{root}/wms?"'),
        ("/thredds/catalog.xml", 'base="{path}/thredds/dodsC/"'),
        (ESRI + "1/query", '"https://example.org/water/view/open/om-api/observations?feature='),
    ],
)
@pytest.mark.parametrize("kept", ["", "/water"])
def test_links_lead_back_through_a_proxy(waters, monkeypatch, path, link, kept):
    monkeypatch.setenv("HYDROBROKER_PUBLIC_URL", "https://example.org/water")
    with Broker(waters.folder / "home") as broker, serving(broker) as http:
        reply = http.get(f"{kept}/token/{waters.token}/view/open{path}")
    own = f"/water/token/{waters.token}"
    assert link.format(root=f"https://example.org{own}/view/open", path=f"{own}/view/open", token=own) in reply.text


@pytest.mark.parametrize(
    "path",
    [
        "/semantic/view/open/gwis/site",
        "/token/{token}/semantic/view/open/gwis/site",
        "/gs-service/services/essi/view/open/gwis/site?token={token}",
    ],
)
def test_whos_routes(waters, path):
    assert waters.http.get(path.format(token=waters.token)).text == waters.http.get("/view/open/gwis/site").text


@pytest.mark.parametrize(
    ("type", "path"),
    [("wof", "/cuahsi_1_1.asmx"), ("sos", "/sos"), ("thredds", "/thredds/catalog.xml"), ("whos", "/om-api")],
)
def test_a_second_broker_gets_the_same_data(waters, broker, type, path):
    broker.add_source("first", type, f"{address(waters.http)}/view/open{path}")
    assert not broker.harvest("first").problems

    def held(gate):
        bundle = gate.fetch([each.id for each in gate.records(SERIES)], Wanted())
        assert not bundle.problems
        return sorted(
            (
                *(each.record.station.name, each.record.station.latitude or 0, each.record.variable.concept),
                *(each.record.variable.unit, each.record.variable.statistic, each.dated, str(each.time)),
                *(str(each.value.tolist()), str(each.quality), each.flags.to_pylist()),
                str(each.bounds),
            )
            for each in bundle.series
        )

    assert held(broker.gate()) == held(waters.broker.gate("open"))


ODD = ["", " ", "0", "-1", "1e999", "nan", "9" * 400, "9999-12-31", "0001-01-01", "P9999999Y", "a,b", ",,,", "1,2,3,4"]
ODD += ["\x00", "<&>", "é:é", "'", "[]", "{}", "null", "*", "x/y", "phenomenonTime,/", '{"rings":[[]]}', '{"wkid":[]}']
SLOTS = {
    VALUES: "site variable startDate endDate format start count",
    WOF + "GetSitesByBoxObject?": "west north IncludeSeries count",
    "/hiscentral.asmx/GetSeriesCatalogForBox2?": "xmin conceptKeyword networkIDs beginDate endDate",
    "/hiscentral.asmx/getOntologyTree?": "conceptKeyword",
    OBSERVATION: "featureOfInterest procedure observedProperty temporalFilter spatialFilter timePosition endPosition",
    "/gwis/iv?sites={code}": "sites parameterCd statCd bBox countryCd startDT endDT period format",
    "/thredds/ncss/{id}.nc?accept=csv&time_start=2021": "var time time_end time_duration west latitude stns",
    "/thredds/ncss/{grid}.nc?accept=csv": "var time time_start time_end west north longitude",
    f"/wms{MAP}GetMap&layers=stations,{{grid}}": "bbox crs width time colorscalerange bgcolor country aggregationDuration",
    f"/wms{MAP}GetFeatureInfo&query_layers=stations,{{grid}}&i=1&j=1": "bbox i feature_count time",
    ESRI + "0/query?": "where objectIds geometry inSR outSR outFields orderByFields resultOffset resultRecordCount",
}


@pytest.mark.parametrize("path", SLOTS)
def test_an_odd_value_is_never_the_broker_s_own_failure(waters, path):
    url = httpx.URL(filled(path.replace("{grid}", waters.record(name="precipitation").id), waters.record(code="H1")))
    asked = [url.copy_set_param(name, value) for name in SLOTS[path].split() for value in ODD]
    assert [
        str(each) for each in asked if waters.http.get(each, headers={"Connection": "close"}).status_code >= 500
    ] == []
