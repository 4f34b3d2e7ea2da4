"""NASA's real grids and figures, and GDAL as the judge of what is made of them."""

import csv
import io
import json
import os
import shutil
import subprocess
import zipfile
from datetime import date
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from PIL import Image

from broker.demo.ozone import DAY, write_generated
from broker.formats import ozone
from broker.formats.raster import Raster
from broker.model.errors import FormatError, ProviderError, UsageError
from broker.model.time import Period
from broker.orchestrator.hole import measure
from broker.orchestrator.wanted import Wanted
from tests.support import SHARED, cf_errors, http_server, require, schema_errors

GRIDS = SHARED / "ozone/grids"
FIGURES = list(csv.DictReader((SHARED / "ozone/grids.tsv").open(), delimiter="\t")) if GRIDS.is_dir() else [None]


@pytest.fixture
def grids():
    require(GRIDS.is_dir(), "the ozone grids in ../shared")
    return GRIDS


def raster(path):
    header, values = ozone.read_ozone(path)
    return Raster.of(ozone.as_dataset(header, {header.day: values}), ozone.NAME)


def gdal(*command):
    require(shutil.which("gdalinfo"), "GDAL")
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("row", FIGURES, ids=lambda row: row and row["date"])
def test_the_figures_are_nasas(grids, row):
    found = measure(raster(grids / row["file"]))
    assert (found["date"], found["minimum_du"]) == (row["date"], float(row["min_du"]))
    assert found["hole_area_km2"] / 1e6 == pytest.approx(float(row["area_mkm2"]), rel=1e-3)
    assert found["gap_area_km2"] / 1e6 == pytest.approx(float(row["missing_south_of_60_mkm2"]), abs=1e-3)
    assert (found["estimated_area_km2"] is None) == (row["date"] in ("2006-06-21", "2006-09-21", "2006-09-22"))
    if row["nasa_area_mkm2"]:
        assert found["estimated_area_km2"] / 1e6 == pytest.approx(float(row["nasa_area_mkm2"]), abs=0.5)


@pytest.mark.parametrize("name", ["omi_20061008", "n7t_19851024", "epc_20000929"])
def test_the_estimate_recovers_a_polar_night_that_is_cut_out(grids, name):
    whole = raster(grids / f"L3_ozone_{name}.txt")
    truth = measure(whole)["estimated_area_km2"]
    whole.values[whole.latitude < -79] = np.nan
    assert measure(whole)["estimated_area_km2"] == pytest.approx(
        truth, abs=1e6 if "1985" in name else 0.5e6
    )  # there it hides part of the edge


def test_the_command_needs_no_server_and_gdal_finds_everything_in_its_place(grids, cli, tmp_path):
    assert cli("source", "add", "omi", "--type", "omi", "--url", grids).exit_code == 0
    result = cli("workflow", "run", "ozone", "date=2006-09-24", "--wait", "--output", out := tmp_path / "out")
    assert result.exit_code == 0, result.stderr
    assert sorted(os.listdir(out)) == ["ozone.kmz", "ozone.nc", "ozone.png", "ozone.tif", "summary.json"]
    summary = json.loads((out / "summary.json").read_text())
    assert (round(summary["hole_area_km2"], -4), summary["minimum_du"]) == (28_530_000, 104)
    assert "NASA" in summary["acknowledgement"]

    def at(name, *place):
        return gdal("gdallocationinfo", "-valonly", "-wgs84", out / name, *place).split()

    assert (at("ozone.tif", -61.5, -72.5), at("ozone.tif", 0, -89.5)) == (["104"], ["nan"])
    assert xr.load_dataset(out / "ozone.nc").total_ozone.sel(lon=-61.5, lat=-72.5).item() == 104
    assert cf_errors(out / "ozone.nc") == []
    hole, collar, night = (list(map(int, at("ozone.kmz", *each))) for each in ((-61.5, -72.5), (120, -55), (0, -89)))
    assert sum(hole[:3]) < 150 < 450 < sum(collar[:3]) and (hole[3], night[3]) == (255, 0)
    with zipfile.ZipFile(out / "ozone.kmz") as archive:
        assert schema_errors(document := archive.read("doc.kml")) == []
        assert {each.text for each in etree.fromstring(document).iter("{*}href")} < set(archive.namelist())
    edge = np.array([each.split(",") for each in max(etree.fromstring(document).itertext(), key=len).split()], float)
    assert -77 < edge[:, 1].min() < edge[:, 1].max() < -50 and np.ptp(edge[:, 0]) > 350
    assert "220 DU" in gdal("ogrinfo", "-al", out / "ozone.kmz") and Image.open(out / "ozone.png").width > 1000


@pytest.mark.parametrize("bbox, west, inside", [("-80,-80,-40,-60", -80, -61.5), ("170,-80,-170,-60", 170, 185.5)])
def test_a_box_cuts_the_files_but_never_the_figures(engine, archive, bbox, west, inside):
    whole = raster(archive())
    job = engine.run("ozone", date=str(DAY), bbox=bbox, format="KML,tif")
    assert int(job.outputs["hole_area_km2"]) == measure(whole)["hole_area_km2"] and not job.outputs["png"]
    tif, kmz = (engine.desk.file_at(job.outputs[each])[1] for each in ("geotiff", "kmz"))
    for path in (tif, kmz)[: 1 + (west < 0)]:
        assert json.loads(gdal("gdalinfo", "-json", path))["cornerCoordinates"]["upperLeft"] == [west, -60]
    value = whole.values[whole.latitude == -72.5, (whole.longitude - inside) % 360 == 0].item()
    assert float(gdal("gdallocationinfo", "-valonly", "-geoloc", tif, inside, -72.5)) == value
    assert schema_errors(zipfile.ZipFile(kmz).read("doc.kml")) == []


def test_any_grid_is_drawn_the_right_way_up(engine, tmp_path):
    """From north to south, from 0 to 360, and with longitude first."""
    x, y = np.arange(5, 360, 10.0), np.arange(85, -90, -10.0)
    values = (x[:, None] * 1000 + y)[None]
    coordinates = {"time": [np.datetime64("2020-01-01", "ns")], "lon": ("lon", x, {"units": "degrees_east"})}
    coordinates["lat"] = ("lat", y, {"units": "degrees_north"})
    xr.Dataset({"rain": (("time", "lon", "lat"), values, {"units": "mm"})}, coordinates).to_netcdf(tmp_path / "g.nc")
    given = (tmp_path / "g.nc").read_bytes()
    tif = engine.desk.file_at(engine.run("geotiff", input=given).outputs["file"])[1]
    assert gdal("gdallocationinfo", "-valonly", "-wgs84", tif, -35, 45).strip() == "325045"
    assert [engine.run(each, input=given).status for each in ("kmz", "polar-map", "netcdf")] == ["succeeded"] * 3
    assert "measured in DU" in engine.run("ozone-hole", input=given).message


def test_the_processes_take_a_record_and_refuse_what_they_cannot_do(engine, archive):
    archive(), archive(date(2020, 9, 25))
    engine.broker.harvest("omi")
    (record,) = engine.broker.search("ozone")
    part = engine.run("subset", id=record.id, bbox="0,-70,10,-60")
    assert dict(xr.load_dataset(engine.desk.file_at(part.outputs["file"])[1]).sizes) == {
        "time": 2,
        "lat": 10,
        "lon": 10,
    }
    for inputs, reason in (
        ({"input": part.outputs["file"], "date": "2020-09-25"}, "everything south of 40"),
        ({"id": record.id}, "the grid has 2; choose one with date"),
        ({"id": record.id, "date": "2020-01-01"}, "no values in"),
        ({"input": b"nonsense"}, "input: "),
    ):
        assert reason in engine.run("ozone-hole", **inputs).message


def test_grids_are_records_that_reach_thredds_wms_and_sos(grids, engine):
    engine.broker.add_source("omi", "omi", grids)
    assert engine.broker.harvest("omi").problems == []
    records = {each.method: each for each in engine.broker.search("озон")}
    assert sorted(records) == ["OMI (Aura)", "OMPS (Suomi NPP)", "TOMS (Earth Probe)", "TOMS (Nimbus-7)"]
    id, get = records["OMI (Aura)"].id, engine.http.get
    table = get(f"/thredds/ncss/{id}.nc?time=2016-03-31&latitude=-57.5&longitude=85.5&accept=csv").text
    assert table.splitlines()[1] == "2016-03-31T00:00:00Z,-57.5,85.5,221.4"
    where = f"crs=CRS:84&bbox=-62,-73,-61,-72&width=2&height=2&time=2006-09-24&layers={id}"
    assert "104" in get(f"/wms?request=GetFeatureInfo&{where}&query_layers={id}&i=0&j=0").text
    assert Image.open(io.BytesIO(get(f"/wms?request=GetMap&{where}").content)).getbbox()
    reply = get(f"/sos?service=SOS&version=2.0.0&request=GetObservation&procedure={id}&temporalFilter=2006-09-24")
    assert schema_errors(reply.content) == []
    (link,) = etree.fromstring(reply.content).xpath("//*[local-name()='result']/@*[local-name()='href']")
    assert get(link.replace("netcdf", "csv&latitude=-72.5&longitude=-61.5")).text.splitlines()[1:] == [
        "2006-09-24T00:00:00Z,-72.5,-61.5,104.0"
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text.rstrip() + b"\n\n\n",
        lambda text: text.replace(b"\n", b"  \n\n"),
        lambda text: text.replace(b"  0  0  0", b"*********"),
        lambda text: text.upper(),
    ],
)
def test_a_file_that_was_saved_again_reads_the_same(tmp_path, change):
    clean = ozone.read_ozone(path := write_generated(tmp_path, step=5))
    path.write_bytes(change(path.read_bytes()))
    assert (again := ozone.read_ozone(path))[0] == clean[0] and np.array_equal(again[1], clean[1], equal_nan=True)


@given(st.data())
def test_a_file_that_lacks_some_bytes_is_refused_or_unchanged(tmp_path, data):
    clean = ozone.read_ozone(path := write_generated(tmp_path, step=10))[1]
    content = path.read_bytes()
    start = data.draw(st.integers(content.index(b"steps)\n ") + 90, len(content)))
    path.write_bytes(content[:start] + content[start + data.draw(st.integers(1, 400)) :])
    try:
        assert np.array_equal(ozone.read_ozone(path)[1], clean, equal_nan=True)
    except FormatError as error:
        assert "damaged" in str(error)


def test_a_cut_hdf_file_is_named(grids, tmp_path):
    (tmp_path / "cut.he5").write_bytes(next(grids.glob("*.he5")).read_bytes()[:400_000])
    with pytest.raises(FormatError, match="damaged or cut short"):
        ozone.read_ozone(tmp_path / "cut.he5")


def day_of(broker, day):
    (record,) = broker.search("ozone")
    return broker.gate().fetch_grid(record.id, Wanted(Period.parse(*day)))


def test_a_pattern_of_addresses(broker, tmp_path):
    content = write_generated(tmp_path).read_bytes()
    pages = {"/2020/omi_20200924.txt": content, "/2020/omi_20200926.txt": content, "/2020/omi_20200927.txt": "<html>"}
    with http_server(lambda call: pages.get(call.path, (404, ""))) as (url, _):
        with pytest.raises(UsageError, match="YYYY"):
            broker.add_source("s", "omi", f"{url}/omi_%Y%m%d.txt")
        broker.add_source("s", "omi", url + "/{YYYY}/omi_{YYYY}{MM}{DD}.txt")
        assert broker.harvest("s").records == 1
        assert day_of(broker, ["2020-09-23", "2020-09-25"]).time.dt.day.values.tolist() == [24]
        for day, reason in (("2020-09-26", "holds the grid of 2020-09-24"), ("2020-09-27", "HTML page")):
            with pytest.raises(FormatError, match=reason):
                day_of(broker, [day, day])
        with pytest.raises(UsageError, match="at most 92 days"):
            day_of(broker, [])


def test_the_search_chooses_by_name_and_the_token_goes_only_to_the_archive(broker, tmp_path, monkeypatch):
    monkeypatch.setenv("EARTHDATA_TOKEN", "secret")

    def search(call):
        assert parse_qs(urlsplit(call.path).query)["short_name"] == ["OMTO3e"]
        names = (f"OMI-Aura_L3-OMTO3e_2020m09{day}_v004-2021m0101t000000.he5" for day in (23, 24, 25))
        links = ([{"Type": "GET DATA", "URL": f"{place}/{name}"} for place in ("s3://x", archive)] for name in names)
        return json.dumps({"hits": 3, "items": [{"umm": {"RelatedUrls": each}} for each in links]})

    with (
        http_server(lambda _: write_generated(tmp_path).read_bytes()) as (storage, stored),
        http_server(lambda call: (303, "", {"Location": storage + call.path})) as (archive, asked),
        http_server(search) as (url, searched),
    ):
        hosts = f"{archive[7:]},{storage[7:]}"
        broker.add_preset(
            "s", "nasa-omi", f"{url}/granules.umm_json?short_name=OMTO3e", settings={"hosts": hosts, "rate": 0}
        )
        assert broker.harvest("s").problems == []
        assert [(each.start.day, each.end.day, each.licence) for each in broker.search()] == [
            (23, 25, "NASA's open data")
        ]
        assert day_of(broker, [DAY, DAY]).total_ozone.shape == (1, 180, 360)
        tokens = [{each.headers.get("Authorization") for each in calls} for calls in (searched, asked, stored)]
        assert tokens == [{None}, {"Bearer secret"}, {None}] and len(asked) == 1
        monkeypatch.delenv("EARTHDATA_TOKEN")
        with pytest.raises(ProviderError, match="EARTHDATA_TOKEN is not set"):
            day_of(broker, [DAY, DAY])
