"""What each accessor makes of its provider's recorded replies."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import broker as package
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.time import Period
from tests.support import AGENCY_FORMATS, OWN_FORMATS, http_server, value_files


@pytest.fixture
def replay(corpus, broker):
    """A source whose requests get the first recording whose key they hold. Each is served as a whole list."""

    @contextmanager
    def replay(type, replies, path="", **settings):
        def answer(call):
            name = next(name for part, name in replies.items() if part in call.path + call.body)
            if not isinstance(name, str):
                return name if isinstance(name, tuple) else json.dumps(name)
            if not name.endswith(".json"):
                return (corpus / name).read_bytes()
            reply = json.loads((corpus / name).read_bytes())
            totals = ("count", "next", "numberMatched", "links", "@iot.count", "@iot.nextLink")
            return json.dumps(
                {
                    key: None if key == "next" else 0 if key == "count" else value
                    for key, value in reply.items()
                    if key not in totals[2:]
                }
                if isinstance(reply, dict)
                else reply
            )

        with http_server(answer) as (url, calls):
            source = broker.add_source("s", type, url + path, settings=settings)
            yield broker._providers.of(source).accessor, calls

    return replay


def of(station, code, statistic="", interval="", **more):
    return Record(
        station=Station(station),
        variable=Variable(code, code, statistic=Statistic(statistic), interval=interval),
        **more,
    )


EA_MEASURE = "3c5cba29-2321-4289-a1fd-c355e135f4cb-flow-m-86400-m3s-qualified"
VALUES = {
    "france-hubeau/obs_elab-QmnJ.json": ("hubeau", of("K447001001", "QmnJ", "mean", "P1D")),
    "france-hubeau/observations_tr-H.json": ("hubeau", of("K447001001", "H", "instantaneous")),
    "france-hubeau/observations_tr-Q.json": ("hubeau", of("K447001001", "Q", "instantaneous")),
    # The second series is the site's own copy of the first.
    "france-hubeau/observations_tr-by-site.json": ("hubeau", of("K447001001", "Q", "instantaneous")),
    "canada-geomet/hydrometric-daily-mean.json": (
        "geomet",
        *(of("02GA010", each, "mean", "P1D") for each in ("LEVEL", "DISCHARGE")),
    ),
    "brazil-ana/DadosHidrometeorologicos.xml": ("ana", *(of("87168000", each) for each in ("Vazao", "Nivel", "Chuva"))),
    "argentina-ina/a5-observations.csv": ("ina", of("8", "Qmd", "mean", "P1D", variant="26605")),
    "hilltop/GetData.xml": ("hilltop", of("Test Site Alpha", "Stage")),
    "kiwis/hic-getTimeseriesValues-discharge.json": ("kiwis", of("a", "Q", "mean", "P1D", variant="5756010")),
    "kiwis/hic-getTimeseriesValues-temperature.json": ("kiwis", of("a", "T", variant="45832010")),
    "norway-nve/Observations-1.10.0.json": ("nve", of("1.10.0", "1000", "mean", "P1D", access={"minutes": "1440"})),
    "sensorthings/bgs-Observations.json": ("sensorthings", of("1", "Pressure", variant="1")),
    "sweden-smhi/2357-discharge-15min.json": ("smhi", of("2357", "2", "instantaneous")),
    "sweden-smhi/90072-discharge-daily.json": ("smhi", of("90072", "1", "mean", "P1D")),
    "uk-ea/hydrology-readings.json": (
        "ea",
        of("a", "flow", "mean", "P1D", variant=EA_MEASURE, access={"stamp": "start", "zone": "Z"}),
    ),
    "usgs-ogc/continuous.json": (
        "usgs",
        of("USGS-06904500", "00065", method="b36569a0067443ac9425e850a3ac7baa", access={"collection": "continuous"}),
    ),
    "usgs-ogc/daily.json": (
        "usgs",
        of("USGS-05427718", "00060", method="90a0ea0b6d99431e9f3d91da1aa49564", access={"collection": "daily"}),
    ),
    "usgs-nwis/iv-dst-ends.json": ("nwis", of("01541000", "00060", method="121813", access={"service": "iv"})),
    "sos/bom-2.0-GetObservation.soap.xml": (
        "sos",
        of("915011A", "http://bom.gov.au/waterdata/services/parameters/Water Course Discharge"),
    ),
}


def test_no_recorded_file_of_values_is_left_untested(corpus):
    untested = value_files("").keys() - VALUES.keys() - value_files((*OWN_FORMATS, *AGENCY_FORMATS, "om-")).keys()
    assert untested == {"uruguay-dinagua/levels.soap.xml"}


def assert_like(series, expected, zone=""):
    assert ((~np.isnan(series.value)).sum(), np.isnan(series.value).sum()) == (expected["count"], expected["missing"])
    assert np.nansum(series.value) == pytest.approx(expected["sum"], rel=1e-6, abs=1e-6)
    for found, written in zip(series.time[[0, -1]], (expected["first"], expected["last"]), strict=True):
        # SMHI's days start at 22:00Z.
        stamp = (
            pd.Timestamp(written, unit="ms", tz="+02:00") if isinstance(written, int) else pd.Timestamp(written + zone)
        )
        assert found == (pd.Timestamp(stamp.date()) if series.dated else stamp.tz_convert(None) if stamp.tz else stamp)


@pytest.mark.parametrize("name", VALUES)
def test_values(replay, name):
    type, *records = VALUES[name]
    with replay(type, {"": name}) as (accessor, _):
        for record, expected in zip(records, value_files("")[name], strict=False):
            (series,) = accessor.fetch(record, Period())
            assert_like(series, expected, "+12:00" * (type == "hilltop"))


@pytest.mark.parametrize("name", value_files("om-"))
def test_measurements_and_arrays_are_read_as_files_too(corpus, read, name, tmp_path):
    expected, found = value_files("om-")[name], read((corpus / name).read_bytes())
    assert package.convert(corpus / name, tmp_path / "out.nc").values == sum(each["count"] for each in expected)
    for series, truth in zip(found, expected, strict=True):
        assert_like(series, truth)
        assert (series.record.station.code, series.record.variable.code) == (truth["station"], truth["variable"])
        assert series.record.variable.written_unit == truth["unit"].rpartition(":")[2]


@pytest.mark.parametrize("name", VALUES)
def test_requests_have_the_recorded_path_and_parameters(corpus, replay, name):
    """The recorded address is that of a request that the real service answered."""
    manifest = dict(line.split("\t")[:3:2] for line in (corpus / "MANIFEST.tsv").read_text().splitlines())
    type, *_, record = VALUES[name]
    recorded = urlsplit(manifest[name].partition(" ")[0])
    with replay(type, {"": name}) as (accessor, calls):
        accessor.fetch(record, Period(datetime(2020, 1, 1), datetime(2020, 1, 3)))
    asked = urlsplit(calls[0].path)
    assert recorded.path.rstrip("/").endswith(asked.path.rstrip("/")) or not manifest[name]
    sent = dict(parse_qsl(asked.query))
    for parameter, value in parse_qsl(recorded.query):
        varies = parameter in ("size", "limit", "_limit") or value[:2] in ("18", "20") or "by-site" in name
        assert sent[parameter] == value or varies, parameter


def summary(record):
    station, variable = record.station, record.variable
    return station.code, station.name, variable.concept_name, variable.unit, variable.statistic, variable.step


EA_STATION = {"items": [{"@id": f"x/{EA_MEASURE[:36]}", "label": "Polson Bridge"}]}
LISTS = {
    "hubeau": (
        {"": "france-hubeau/referentiel-stations.json"},
        3,
        ("K447001001", "La Loire à Blois", "river discharge", "L s-1", "mean", "P1D"),
    ),
    "geomet": ({"": "canada-geomet/hydrometric-stations.json"}, None, None),
    "pegelonline": ({"": "germany-pegelonline/stations-excerpt.json"}, 4, None),
    "nve": ({"": "norway-nve/Stations.json"}, 4, ("1.10.0", "Skotberg bru", "water level", "m", "mean", "P1D")),
    "smhi": (
        {"/2.json": "sweden-smhi/parameter-2-stations.json", "": {"unit": "", "station": []}},
        1,
        ("2357", "ABISKO", "river discharge", "m3 s-1", "instantaneous", "PT15M"),
    ),
    "ana": (
        {"": "brazil-ana/ListaEstacoesTelemetricas.xml"},
        6,
        ("00161002", "MOURA", "water level", "cm", "instantaneous", ""),
    ),
    "ea": (
        {"measures": "uk-ea/hydrology-measures.json", "": EA_STATION},
        7,
        (EA_MEASURE[:36], "Polson Bridge", "river discharge", "m3 s-1", "maximum", "P1D"),
    ),
    "usgs": (
        {"metadata": "usgs-ogc/time-series-metadata.json", "": "usgs-ogc/monitoring-locations.json"},
        2,
        ("USGS-05427718", "", "precipitation", "in", "total", ""),
    ),
    "nwis": (
        {"huc=02": "usgs-nwis/site-series-catalog.rdb", "": (404, "")},
        2,
        ("01491000", "CHOPTANK RIVER NEAR GREENSBORO, MD", "water temperature", "degC", "maximum", "P1D"),
    ),
    "kiwis": (
        {"getStationList": "kiwis/spw-getStationList.json", "": "kiwis/bom-getTimeseriesList.json"},
        1,
        ("405212", "SUNDAY @ TALLAROOK", "river discharge", "", "mean", "P1D"),
    ),
    "hilltop": (
        {
            "SiteList": "hilltop/SiteList.xml",
            "Site=Manawatu%20at%20Teachers%20College": "hilltop/MeasurementList.xml",
            "": "hilltop/MeasurementList-error.xml",
        },
        None,
        (
            "Manawatu at Teachers College",
            "Manawatu at Teachers College",
            "river discharge",
            "L s-1",
            "instantaneous",
            "",
        ),
    ),
}


@pytest.mark.parametrize("type", LISTS)
def test_lists(replay, broker, type):
    replies, count, example = LISTS[type]
    with replay(type, replies):
        assert broker.harvest("s").problems == []
    found = list(map(summary, broker.search()))
    assert found and len(found) == (count or len(found))
    assert example in found or (not example and all(each[2] and each[3] for each in found))


def test_argentina_s_list_joins_its_variables_and_units(replay, broker, corpus):
    known = json.loads((corpus / "argentina-ina/a5-series-26652.json").read_bytes())
    kinds = {"variables": [known["var"]], "unidades": [known["unidades"]], "procedimientos": [known["procedimiento"]]}
    with replay(
        "ina", kinds | {"series?": "argentina-ina/a5-series-index.json", "": "argentina-ina/a5-observations.csv"}
    ):
        broker.harvest("s")
        (record,) = broker.search()
        assert summary(record) == ("8", "Andresito", "river discharge", "m3 s-1", "mean", "P1D")
        assert broker.get(record).river_discharge.sel(time="2006-01-02").item() == 557.84


def test_a_datastream_has_its_place_unit_period_and_no_data_code(replay, broker, corpus):
    streams = json.loads((corpus / "sensorthings/bgs-Datastreams-items.json").read_bytes())[:1]
    thing = json.loads((corpus / "sensorthings/hydroserver-Thing.json").read_bytes())
    more = {"Thing": {key: thing[key] for key in ("@iot.id", "name")}, "ObservedProperty": {"name": "Water level"}}
    values = {
        "value": [
            {"phenomenonTime": "2021-03-01T00:00:00Z/2021-03-01T01:00:00Z", "result": each} for each in (-9999.0, 1)
        ]
    }
    with replay(
        "sensorthings",
        {"Observations": values, "": {"value": [each | more for each in streams + thing["Datastreams"]]}},
    ) as (accessor, _):
        assert broker.harvest("s").problems == []
        first, second = sorted(broker.search(), key=lambda each: each.variable.unit)
        assert (first.variable.unit, round(first.bbox[0], 1), first.start) == (
            "m",
            -4.2,
            datetime(2020, 8, 11, 12, tzinfo=UTC),
        )
        (series,) = accessor.fetch(second, Period())
    assert np.isnan(series.value).tolist() == [True, False] and series.bounds[0, 1] == np.datetime64("2021-03-01T01")


def test_sos_2_lists_by_availability_and_follows_references_to_periods(replay, broker):
    point = "<featureMember><P><identifier>elv-ws2500</identifier></P></featureMember>"
    replies = {
        "GetCapabilities": "sos/niwa-2.0-GetCapabilities.xml",
        "GetFeatureOfInterest": (200, f"<GetFeatureOfInterestResponse>{point}</GetFeatureOfInterestResponse>"),
        "GetDataAvailability": "sos/52n-2.0-GetDataAvailability-timerefs.xml",
    }
    with replay("sos", replies):
        assert broker.harvest("s").problems == []
    assert {(each.variable.name, str(each.end)[:16]) for each in broker.search()} == {
        *(("WindDirection", "2019-03-28 23:45"), ("Humidity", "2019-03-28 23:45")),
    }


@pytest.mark.parametrize("capabilities", ["gns-2.0", "dab-sample-2.0"])
def test_sos_2_without_availability_lists_by_offering(replay, broker, capabilities):
    replies = {
        "GetCapabilities": f"sos/{capabilities}-GetCapabilities.xml",
        "GetDataAvailability": "sos/52n-2.0-GetDataAvailability-empty.xml",
        "": "sos/bom-2.0-GetFeatureOfInterest.xml",
    }
    with replay("sos", replies):
        assert broker.harvest("s").problems == []
    assert {(each.station.code, round(each.bbox[0])) for each in broker.search()} == (
        {("144005A", 154), ("912109A", 139)} if capabilities == "gns-2.0" else set()
    )


def test_sos_1_asks_a_station_s_own_offering(replay, broker):
    with replay(
        "sos", {"GetCapabilities": "sos/ncsos-1.0-GetCapabilities.xml", "": "sos/igrac-1.0-GetObservation.xml"}
    ) as (accessor, calls):
        assert broker.harvest("s").records == 4
        record = next(each for each in broker.search() if each.variable.code == "u")
        with pytest.raises(package.ProviderError, match="Test WHOS instead"):
            broker.get(record)
        (truth,) = value_files("om-")["sos/igrac-1.0-GetObservation.xml"]
        record = replace(record, station=Station(truth["station"]), variable=Variable(truth["variable"]))
        assert_like(*accessor.fetch(record, Period()), truth)
    asked = dict(parse_qsl(urlsplit(calls[-1].path).query))
    assert asked.keys() == {
        "service",
        "version",
        "request",
        "offering",
        "procedure",
        "observedProperty",
        "responseFormat",
        "eventTime",
    }
    assert (asked["version"], asked["offering"]) == ("1.0.0", "urn:ioos:station:edu.rutgers.marine:unknown")


def test_a_layer_that_holds_no_series_is_one_record_and_an_error_is_no_layer(replay, broker):
    replies = {"": "esri/carson-layer.json"}
    with replay("esri", replies):
        assert broker.harvest("s").problems == []
        replies[""] = "esri/kent-error.json"
        assert "Unable to complete" in str(broker.harvest("s").problems)
    (record,) = broker.search()
    assert (record.title, record.kind, record.bbox) == ("Address Points", "metadata", None)  # its extent is in feet


@pytest.mark.parametrize("name", ["dov-1.3.0", "mesonet-1.3.0", "nationalatlas-1.1.1"])
def test_wms_layers_are_those_that_owslib_finds(replay, broker, corpus, name):
    from owslib.wms import WebMapService

    with replay("wms", {"": f"wms/{name}.xml"}):
        assert broker.harvest("s").problems == []
    judge = WebMapService("http://127.0.0.1:9/", name[-5:], (corpus / f"wms/{name}.xml").read_bytes())
    found = {each.links[0].name: each for each in broker.search()}
    assert found.keys() == judge.contents.keys()
    for id, layer in judge.contents.items():
        assert found[id].title == " ".join(layer.title.split()) and found[id].bbox == pytest.approx(
            layer.boundingBoxWGS84
        )
    assert "mesonet" not in name or found["time_idx"].start.year == 1995


def test_his_central_finds_services_and_contacts_none_until_one_is_added(replay, broker, cli):
    with replay("hiscentral", {"GetWaterOneFlowServiceInfo": "his-central/GetWaterOneFlowServiceInfo.xml"}) as (
        _,
        calls,
    ):
        report = broker.harvest("s")
    assert (report.problems, len(calls), list(broker.state.sources.all())) == ([], 1, ["s"]) and report.records > 10
    record = next(each for each in broker.search("NWIS") if each.title == "NWIS Daily Values")
    assert cli("source", "add", "dv", "--from", record.id).exit_code == 0
    added = broker.state.sources.get("dv")
    assert (added.type, added.url) == ("wof", "http://river.sdsc.edu/wateroneflow/NWIS/DailyValues.asmx?WSDL")
    assert added.settings["attribution"] == "USGS National Water Information System"


def test_thredds_datasets_that_are_large_or_not_files_are_records_with_links(replay, broker):
    replies = {
        "obsData": "thredds/ucar-metar-station-dataset.xml",
        "radars": "thredds/bom-ereefs-catalog.xml",
        "/thredds/catalog.xml": "thredds/ucar-top-catalog.xml",
        "": (200, "<catalog/>"),
    }
    with replay("thredds", replies, "/thredds") as (_, calls):
        assert broker.harvest("s").problems == []
    assert all(call.path.endswith(".xml") for call in calls)
    (metar,) = broker.search("METAR")
    assert metar.links[0].url.endswith("/thredds/ncss/nws/metar/ncdecoded/Metar_Station_Data_fc.cdmr") and metar.bbox
    first = min(broker.search("RMP"), key=lambda each: each.title)
    assert first.licence == "Registered research users only"
    assert first.links[1].url.endswith("/ereefs/tds/fileServer/ereef/mwq/P1A/A20020101.P1A.ANN_MIM_RMP.nc")


@pytest.mark.parametrize(
    ("type", "reply", "record", "expected"),
    [
        (  # An extreme before 09:00 is of the day before.
            "ea",
            {"items": [{"measure": {"@id": "m"}, "dateTime": "2021-03-02T08:45:00", "value": 7}]},
            of("a", "flow", "maximum", "P1D", variant="m", access={"stamp": "start", "zone": "Z"}),
            ("2021-03-01", 7),
        ),
        (  # Interpolation type 704 stamps a total at its end.
            "kiwis",
            [
                {
                    "ts_id": "1",
                    "rows": "1",
                    "columns": "Timestamp,Value,Interpolation Type",
                    "data": [["2021-03-02T09:00:00+10:00", 7, 704]],
                }
            ],
            of("a", "Rain", "total", "P1D", variant="1"),
            ("2021-03-01", 7),
        ),
        (
            "hilltop",
            (
                200,
                '<Hilltop><Measurement SiteName="a"><DataSource><ItemInfo ItemNumber="1"><Divisor>1000</Divisor></ItemInfo></DataSource><Data><E><T>2021-03-01T12:00:00</T><I1>7000</I1></E></Data></Measurement></Hilltop>',
            ),
            of("a", "Flow"),
            ("2021-03-01", 7),
        ),
    ],
)
def test_conventions_that_no_recording_shows(replay, type, reply, record, expected):
    with replay(type, {"": reply}) as (accessor, _):
        (series,) = accessor.fetch(record, Period())
    assert (series.time[0], series.value[0]) == (np.datetime64(expected[0]), expected[1])
