"""Every recorded WaterML, NetCDF and PI-XML file, converted, and judged by readers that are not ours."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import broker
from broker.formats.base import read_file
from broker.model.options import ReadOptions
from broker.model.series import TimeSeries
from broker.ontology.spelling import udunits
from tests.support import CORPUS, cf_errors, schema_errors, value_files

EXPECTED = value_files()
each_file = pytest.mark.parametrize("name", EXPECTED)


def totals(values):
    values = np.asarray(values, float)
    return int((~np.isnan(values)).sum()), int(np.isnan(values).sum()), float(np.nansum(values))


def assert_totals(found, name):
    """Each series' count, missing and sum, for the series that have points."""
    expected = sorted((each["count"], each["missing"], each["sum"]) for each in EXPECTED[name] if each["first"])
    found = sorted(each for each in map(totals, found) if any(each))
    assert [each[:2] for each in found] == [each[:2] for each in expected]
    assert [each[2] for each in found] == pytest.approx([each[2] for each in expected], rel=1e-6, abs=1e-6)


@each_file
def test_series_have_the_expected_stations_counts_sums_and_times(corpus, name):
    found = read_file(corpus / name, ReadOptions()).series
    assert len(found) == len(EXPECTED[name])
    assert len({series.record.id for series in found}) == len(found)
    for series, expected in zip(found, EXPECTED[name], strict=True):
        count, missing, total = totals(series.value)
        assert (count, missing) == (expected["count"], expected["missing"])
        assert total == pytest.approx(expected["sum"], rel=1e-6, abs=1e-6)
        station = series.record.station
        if not (expected["station"] or "#").startswith("#"):
            assert expected["station"] in (station.code, f"{station.network}/{station.code}")
        if expected["variable"]:
            assert series.record.variable.code == expected["variable"]
        if expected["first"]:
            assert_time(series, 0, expected["first"], expected.get("time_offset", ""), name)
            assert_time(series, -1, expected["last"], "", name)


def assert_time(series, index, written, offset, name):
    """`written` is the provider's stamp, and `offset` what it says beside it."""
    stamp = pd.Timestamp(written + offset)
    time = pd.Timestamp(series.time[index])
    if name in ("waterml2/ogc-discharge.xml", "waterml2/ogc-monthly-equidistant.xml"):
        # These declare that a stamp ends its period, so it is the end bound, and the label is the period's own date.
        zone = "UTC" if stamp.tz else series.record.station.zone
        stamp = stamp if stamp.tz else pd.Timestamp(written + zone)
        assert pd.Timestamp(series.bounds[index, 1], tz="UTC") == stamp
        assert time == stamp.tz_localize(None) - pd.DateOffset(**{"months" if "monthly" in name else "days": 1})
    elif series.dated or not series.zoned:
        assert time == stamp.tz_localize(None)
    elif stamp.tz or name.startswith(("netcdf", "delft-fews")):  # the latter's timeZone is 0
        assert abs(time - (stamp.tz_convert(None) if stamp.tz else stamp)) <= pd.Timedelta(1, "us")
    else:
        # The expected values give only the first point's offset, so look up the last one's.
        text = (CORPUS / name).read_text(encoding="utf-8")
        assert time == pd.Timestamp(written + re.findall('timeOffset="(.*?)"', text)[-1]).tz_convert(None)


@each_file
def test_csv_and_parquet_hold_every_point(corpus, name, tmp_path):
    broker.convert(corpus / name, tmp_path / "out.csv")
    broker.convert(corpus / name, tmp_path / "out.parquet")
    for table in (pd.read_csv(tmp_path / "out.csv", dtype={"series": str}), pd.read_parquet(tmp_path / "out.parquet")):
        assert_totals([rows.value for _, rows in table.groupby("series", observed=True)], name)


@each_file
def test_converted_files_hold_the_times_that_were_read(corpus, name, tmp_path):
    """The first test ties those to the expected times."""
    found = [series for series in read_file(corpus / name, ReadOptions()).series if len(series)]
    broker.convert(corpus / name, tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    for series, (_, rows) in zip(found, table.groupby("series", sort=False), strict=True):
        assert set(rows.time.str.endswith("Z")) == {series.zoned and not series.dated}
        np.testing.assert_array_equal(rows.time.str.removesuffix("Z").to_numpy().astype("M8[us]"), series.time)
        if series.bounds is not None:
            np.testing.assert_array_equal(
                rows.end.str.removesuffix("Z").to_numpy().astype("M8[us]"), series.bounds[:, 1]
            )

    broker.convert(corpus / name, tmp_path / "out.nc")
    with xr.open_dataset(tmp_path / "out.nc", decode_times=False) as dataset:
        ticks = 1 if dataset.time.units.startswith("microseconds") else 1e6
        written = set((dataset.time.values * ticks).astype(np.int64).tolist())
    assert written == {time for series in found for time in series.time.astype(np.int64).tolist()}


@each_file
def test_json_holds_every_point(corpus, name, tmp_path):
    broker.convert(corpus / name, tmp_path / "out.json")
    members = json.loads((tmp_path / "out.json").read_bytes())["member"]
    assert_totals([[point["value"] for point in each["result"]["points"]] for each in members], name)


@each_file
def test_netcdf_opens_in_xarray_with_its_stations_and_values(corpus, name, tmp_path):
    broker.convert(corpus / name, tmp_path / "out.nc")
    with xr.open_dataset(tmp_path / "out.nc") as dataset:
        found = []
        for variable in (each for each in dataset.data_vars if f"{each}_quality" in dataset):
            values, present = dataset[variable].values, dataset[f"{variable}_quality"].values > 0
            if "row_size" in dataset:
                values, present = (np.split(each, dataset.row_size.values.cumsum()[:-1]) for each in (values, present))
            found += [row[held] for row, held in zip(values, present, strict=True)]
        assert_totals(found, name)
        names = {each["station_name"] for each in EXPECTED[name] if "station_name" in each}
        assert names <= set(dataset.station_name.values)


@each_file
def test_netcdf_follows_cf(corpus, name, tmp_path):
    broker.convert(corpus / name, tmp_path / "out.nc")
    assert cf_errors(tmp_path / "out.nc") == []


@each_file
@pytest.mark.parametrize("format", ["waterml1", "waterml2"])
def test_waterml_is_valid_and_reads_back(corpus, name, format, tmp_path):
    if format == "waterml1" and not EXPECTED[name]:
        with pytest.raises(broker.BrokerError, match="without a series"):
            broker.convert(corpus / name, tmp_path / "out.xml", format=format)
        return
    broker.convert(corpus / name, tmp_path / "out.xml", format=format)
    assert schema_errors((tmp_path / "out.xml").read_bytes()) == []
    assert_totals([series.value for series in read_file(tmp_path / "out.xml", ReadOptions()).series], name)


@each_file
def test_pi_xml_holds_every_point_and_reads_back_to_the_same_times(corpus, name, tmp_path):
    if not EXPECTED[name]:
        with pytest.raises(broker.BrokerError, match="without a series"):
            broker.convert(corpus / name, tmp_path / "out.xml", format="fews")
        return
    broker.convert(corpus / name, tmp_path / "out.xml", format="fews")
    written = ElementTree.parse(tmp_path / "out.xml").findall("{*}series")
    assert_totals([[event.get("value") for event in each.findall("{*}event")] for each in written], name)
    found, back = (read_file(path, ReadOptions()).series for path in (corpus / name, tmp_path / "out.xml"))
    for original, copy in zip(map(TimeSeries.in_order, found), back, strict=True):
        moved = original.stamp == "start" and not original.dated
        np.testing.assert_array_equal(copy.time, original.bounds[:, 1] if moved else original.time)
        np.testing.assert_array_equal(copy.bounds, original.bounds)
        assert (copy.local, copy.flags) == (original.local, original.flags)


@each_file
def test_units_are_the_expected_ones(corpus, read, name):
    for series, expected in zip(read((corpus / name).read_bytes()), EXPECTED[name], strict=True):
        if name != "waterml2/usbr-rwis.xml":
            assert " or " not in series.record.variable.written_unit
            assert series.record.variable.unit == (udunits(expected["unit"] or "") or series.record.variable.unit)


def test_a_unit_that_contradicts_itself_blocks_conversion_until_it_is_decided(corpus):
    path = corpus / "waterml2/usbr-rwis.xml"
    assert "units" not in broker.read(path).canal_flow.attrs
    with pytest.raises(broker.UsageError, match="cumec or cfs.*set unit"):
        broker.read(path, unit="m3/s")
    decided = broker.read(path, unit="m3/s", settings={"unit": "cfs"})
    assert float(decided.canal_flow.sum()) == pytest.approx(7002.13 * 0.3048**3)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("waterml2/whos-broker-lbr.xml", "V"),
        ("waterml2/sava-his-igea.xml", "m3 s-1"),
        ("waterml2/kisters-kiwis.xml", "ft3 s-1"),
        ("sos/52n-ioos-2.0-GetObservation-wml2.xml", "degC"),
        ("sos/bom-2.0-GetObservation.soap.xml", "m3 s-1"),
        ("wof/nwisdv-1.0-GetValues.xml", "ft3 s-1"),
        ("wof/muddyriver-1.0-GetValues.xml", "mg L-1"),
        ("netcdf/wsc-02LE024-orthogonal.nc", "m3 s-1"),
        ("netcdf/whos-broker-empty.nc", "m3 s-1"),
    ],
)
def test_units_are_found_wherever_producers_put_them(corpus, read, name, unit):
    assert read((corpus / name).read_bytes())[0].record.variable.unit == unit


@pytest.mark.parametrize(("name", "position"), [("sava-his-igea", (14.54, 46.06)), ("ogc-discharge", (9.91, 59.88))])
def test_a_position_with_swapped_axes_is_not_believed(corpus, read, name, position):
    document = (corpus / f"waterml2/{name}.xml").read_bytes()
    record = read(document)[0].record
    assert record.bbox is None
    assert "axis_order" in record.warnings[0]
    assert read(document, axis_order="lon-lat")[0].record.bbox[:2] == pytest.approx(position, abs=0.01)


@each_file
def test_a_file_cut_short_is_never_read(corpus, name, tmp_path):
    content = (corpus / name).read_bytes().rstrip()
    for size in (len(content) // 3, len(content) * 9 // 10, len(content) - 5):
        (tmp_path / "cut").write_bytes(content[:size])
        with pytest.raises(broker.BrokerError, match="cut short"):
            broker.read(tmp_path / "cut")
