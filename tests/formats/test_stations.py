"""What documents say of their stations: ids that others share, and heights that cannot be."""

import dataclasses
import re

import netCDF4
import pytest
from msgspec.structs import replace

from broker.formats import xml
from broker.formats.waterml1.metadata import read_catalogue_series, read_site
from tests.formats.test_fews import NOON, document, series
from tests.support import gauge, values, waterml1, waterml2, written

POINT = ("2021-03-05T00:00:00Z", 1)


def monitoring_point(inside):
    return waterml2(
        POINT, feature=f"<om:featureOfInterest><w:MonitoringPoint>{inside}</w:MonitoringPoint></om:featureOfInterest>"
    )


def netcdf(path, count, attributes={}, **columns):  # noqa: B006
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts(attributes)
        file.createDimension("station", count), file.createDimension("time", 1)
        file.createVariable("time", "f8", ("time",)).units = "hours since 2021-03-05"
        file["time"][:] = 1
        file.createVariable("flow", "f8", ("station", "time"))[:] = 1
        for name, column in {"station_id": range(count), **columns}.items():
            file.createVariable(name, "i4", ("station",), fill_value=77)[:] = list(column)
            file[name].units = "m"
    return path.read_bytes()


@pytest.mark.parametrize(
    ("site", "ids"),
    [
        ('<siteCode network="GRDC">6335020</siteCode>', ("grdc:6335020",)),
        ('<siteProperty name="GRDC-No.">6335020</siteProperty>', ("grdc:6335020",)),
        ('<note title="WIGOS Station Identifier">0-276-1-A</note>', ("wigos:0-276-1-A",)),
        ('<siteProperty name="National ID">00417</siteProperty>', ("national::00417",)),
        ('<siteCode network="Other">6335020</siteCode>', ()),
        ('<siteProperty name="Nearest GRDC station">6335020</siteProperty>', ()),
        *((f'<siteProperty name="national_id">{code}</siteProperty>', ()) for code in ("n/a", "-999", "0", "99999")),
    ],
)
def test_ids_in_waterml1(read, site, ids):
    station = read(waterml1(values(POINT), site=site))[0].record.station
    assert (station.code, station.ids) == ("S1", ids)


def test_ids_in_waterml2(read):
    inside = """<gml:identifier codeSpace="http://wigos.wmo.int">http://wigos.wmo.int/0-276-1-A</gml:identifier>
        <gml:name>Rees</gml:name><gml:name codeSpace="GRDC">6335020</gml:name>"""
    assert read(monitoring_point(inside))[0].record.station.ids == ("wigos:0-276-1-A", "grdc:6335020")


def test_ids_in_netcdf(read, tmp_path):
    def ids(*arguments, **columns):
        return [each.record.station.ids for each in read(netcdf(tmp_path / "file.nc", *arguments, **columns))]

    assert ids(2, grdc_no=[6335020, 77], national_id=[77, 12]) == [("grdc:6335020",), ("national::12",)]
    assert ids(1, {"GRDC_No": 6335020}) == [("grdc:6335020",)]
    assert ids(2, {"GRDC_No": 6335020}) == [(), ()]


def with_height(height, format):
    one = gauge()
    record = replace(one.record, station=replace(one.record.station, elevation=height))
    return written([dataclasses.replace(one, record=record)], format)


DOCUMENTS = {
    "waterml1": lambda height, _: waterml1(values(POINT), site=f"<elevation_m>{height}</elevation_m>"),
    "waterml2": lambda height, _: monitoring_point(f"<w:shape><gml:pos>47 2 {height}</gml:pos></w:shape>"),
    "netcdf": lambda height, folder: netcdf(folder / "file.nc", 1, elevation=[height]),
    "own netcdf": lambda height, _: with_height(height, "netcdf"),
    "fews": lambda height, _: document(series((NOON, 1), header=f"<z>{height}</z>")),
}


@pytest.mark.parametrize("format", DOCUMENTS)
def test_an_impossible_height_is_reported_and_left_out(read, tmp_path, format):
    real, absurd = (read(DOCUMENTS[format](height, tmp_path))[0].record for height in (-430, 41300))
    assert (real.station.elevation, real.warnings) == (-430, ())
    assert absurd.station.elevation is None and "41300 m" in absurd.warnings[0]


def test_an_impossible_height_in_a_site_catalogue(tmp_path):
    (tmp_path / "site").write_text(DOCUMENTS["waterml1"](41300, tmp_path))
    listed = xml.parse(tmp_path / "site").find(".//timeseries")
    record = read_catalogue_series(listed, listed[0], read_site(listed[0]), "")
    assert record.station.elevation is None and "41300 m" in record.warnings[0]


def test_harvest_and_convert_tell_of_an_impossible_height(broker, cli, tmp_path):
    (path := tmp_path / "in.xml").write_text(DOCUMENTS["waterml1"](41300, tmp_path))
    broker.add_source("s", "files", path)
    assert "41300 m" in str(broker.harvest("s").warnings)
    assert [each.station.elevation for each in broker.gate().records()] == [None]
    assert "41300 m" in cli("convert", path, tmp_path / "out.xml", "--format", "waterml1").stderr
    assert "<elevation_m>" not in (tmp_path / "out.xml").read_text()


def test_a_wmdr_facility_with_two_identifiers_and_an_impossible_height(broker, corpus, tmp_path):
    text = (corpus / "wmdr/oscar-0-578-0-92100.xml").read_text(encoding="utf-8")
    text = text.replace(">0-578-0-92100<", ">0-578-0-92100,0-20000-0-01001<")
    (path := tmp_path / "in.xml").write_text(
        re.sub(r"(<gml:pos>\S+ [^\s<]+)[^<]*", r"\1 413000", text), encoding="utf-8"
    )
    broker.add_source("s", "files", path)
    assert "413000 m" in str(broker.harvest("s").warnings)
    (record,) = broker.gate().records()
    assert record.station.elevation is None
    assert record.station.declared_ids == ("wigos:0-578-0-92100", "wigos:0-20000-0-01001")
