"""The recorded files in agencies' own layouts, and generated ones for what the recordings lack."""

import numpy as np
import pandas as pd
import pytest

import broker
from broker.model.errors import FormatError
from tests.support import AGENCY_FORMATS, times, value_files

EXPECTED = value_files(AGENCY_FORMATS)


@pytest.mark.parametrize("name", EXPECTED)
def test_convert_gives_the_expected_stations_counts_sums_and_times(corpus, name, tmp_path):
    written = broker.convert(corpus / name, tmp_path / "out.csv")
    assert written.series == len(EXPECTED[name])
    table = pd.read_csv(tmp_path / "out.csv", dtype={"station": str, "time": str}, low_memory=False)
    filled = [each for each in EXPECTED[name] if each["first"]]
    for (_, rows), expected in zip(table.groupby("series", sort=False), filled, strict=True):
        assert (rows.value.count(), rows.value.isna().sum()) == (expected["count"], expected["missing"])
        assert rows.value.sum() == pytest.approx(expected["sum"], rel=1e-6)
        assert set(rows.station.fillna("")) == {expected["station"] or ""}
        for found, edge in zip(rows.time.iloc[[0, -1]], ("first", "last"), strict=True):
            text = expected[edge].replace(" MST", "-07:00") + "Z" * name.endswith("zrxp")
            stamp = pd.to_datetime(text, dayfirst="." in text[:3])
            assert pd.Timestamp(found) == (stamp if "T" in found else pd.Timestamp(stamp.date()))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("agency-files/bavaria-gkd-15325004.csv", ("Köfering", "river discharge", "m3 s-1", "mean")),
        ("agency-files/bosnia-4510-discharge.xlsx", ("HS Kaloševići", "river discharge", "m3 s-1", "")),
        ("agency-files/iceland-imo.zrxp", ("Reykjafoss", "river discharge", "m3 s-1", "")),
        ("agency-files/slovenia-arso.csv", ("", "water level", "cm", "")),
        ("agency-files/uk-nrfa-39105.csv", ("Thame at Wheatley", "river discharge", "m3 s-1", "mean")),
        ("agency-files/austria-ehyd-338715.csv", ("Ebental, Blt 223", "", "degC", "")),
        ("grdc/9104020.day", ("DECIN", "river discharge", "m3 s-1", "mean")),
        ("sweden-smhi/ice-thickness-70024.csv", ("ALLGUNNEN ALSTERÅN", "ice thickness", "cm", "")),
        (
            "usgs-nwis/iv-09512500.rdb",
            ("AGUA FRIA RIVER NEAR MAYER, AZ", "river discharge", "ft3 s-1", "instantaneous"),
        ),
        ("usgs-nwis/dv-duplicate-day.json", ("Traverse Creek near Kendall, PA", "river discharge", "ft3 s-1", "mean")),
    ],
)
def test_what_stands_above_the_values_describes_them(corpus, read, name, expected):
    record = read((corpus / name).read_bytes())[0].record
    assert (
        record.station.name,
        record.variable.concept_name,
        record.variable.unit,
        record.variable.statistic,
    ) == expected


@pytest.mark.parametrize(
    "name",
    ["agency-files/iceland-imo-stations.csv", "canada-datamart/hydrometric_StationList.csv", "usgs-nwis/site.rdb"],
)
def test_a_list_of_stations_is_not_taken_for_values(corpus, name):
    with pytest.raises(FormatError):
        broker.read(corpus / name)


RDB = """#    USGS 01541000 A RIVER
#    7   00060     Discharge, cubic feet per second
agency_cd\tsite_no\tdatetime\ttz_cd\t7_00060\t7_00060_cd
5s\t15s\t20d\t6s\t14n\t10s
USGS\t01541000\t2018-11-04 01:45\tEDT\t1\tA:e
USGS\t01541000\t2018-11-04 01:00\tEST\tIce\tP
USGS\t01541000\t2018-11-04 01:15\tEST\t0.02\tA:<
"""


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_rdb_follows_summer_time_and_keeps_words_and_limits(read, end):
    (series,) = read(RDB.replace("\n", end))
    assert times(series.time) == ["2018-11-04T05:45", "2018-11-04T06:00", "2018-11-04T06:15"]
    assert (series.flags.to_pylist(), series.quality.tolist()) == (["A e", "P Ice", "A <"], [4, 7, 1])
    assert series.censored.tolist() == [0, 0, 1]


@pytest.mark.parametrize(("text", "line"), [(RDB[:-8], 7), (RDB.replace("\t1\t", "\t1,5\t"), 5)])
def test_rdb_with_a_broken_row_names_its_line(read, text, line):
    with pytest.raises(FormatError, match=f"line {line}"):
        read(text)


def test_zrxp_blocks_have_their_own_zones_codes_and_statistics(read):
    first, second = read(
        "#REXCHANGEx|*|SANR007|*|CNAMEQ|*|TZUTC+1|*|\n20210301100000 1.5\n## a comment\n\n20210301110000 -777\n"
        "#TSPATH/a/8/W/Day.Mean;*;RINVAL-1;*;TZCET;*;\n#LAYOUT(timestamp,status,value);*;\n20210301000000 200 -1\n20210302000000 200 -777\n"
    )
    assert (first.record.station.code, times(first.time)) == ("007", ["2021-03-01T09:00", "2021-03-01T10:00"])
    np.testing.assert_array_equal([first.value, second.value], [[1.5, np.nan], [np.nan, -777]])
    assert (second.record.station.code, second.record.variable.statistic, second.dated) == ("8", "mean", True)


def test_what_the_grdc_calculated_is_a_series_of_its_own(read):
    original, calculated = read(
        "# Title: GRDC STATION DATA FILE\n# GRDC-No.: 1\n# Data Set Content: MEAN MONTHLY DISCHARGE (MQ)\n# Unit: m³/s\n"
        "YYYY-MM-DD;hh:mm; Original; Calculated; Flag\n2020-01-01;--:--; -999.000; 5.000; 100\n2020-02-01;--:--; 7.000; 6.000; 99\n"
    )
    np.testing.assert_array_equal([original.value, calculated.value], [[np.nan, 7], [5, 6]])
    assert (original.step, original.record.station.ids) == ("P1M", ("grdc:1",))
