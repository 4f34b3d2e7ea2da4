"""Seeded property tests: what each writer writes, its reader reads back."""

import dataclasses
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from broker.formats.base import read_file
from broker.formats.clock import offset_minutes
from broker.model.options import ReadOptions
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import Quality, TimeSeries, shifted
from broker.model.time import parse_duration
from broker.orchestrator.harmonise import augmented
from tests.support import SHARED, cf_errors, require, schema_errors, store, written

names = st.sampled_from(["Jundiaí", "Лена", "長江", "a <b> & \"c\" 'd'", "=1+1", "50% [x] #y", "Łódź / Süd"])
codes = st.sampled_from(["00417", "12E3", "7.10", "a:b c", "é#1", "%41", "-5"])
numbers = st.one_of(
    st.floats(-1e300, 1e300),
    st.sampled_from([np.nan, 0.0, -9999.0, -99999.0, 1e-9, 0.1]),
    st.integers(-5, 500).map(float),
)
# Each is a statistic, the step, and which end of its period a time names.
SHAPES = [
    (Statistic.INSTANTANEOUS, "PT15M", ""),
    (Statistic.INSTANTANEOUS, "", ""),
    (Statistic.CUMULATIVE, "PT1H", ""),
    (Statistic.UNKNOWN, "", ""),
    (Statistic.TOTAL, "PT1H", "end"),
    (Statistic.MAXIMUM, "PT10M", "start"),
    (Statistic.MEAN, "PT30M", ""),
    (Statistic.MEAN, "P1D", "start"),
    (Statistic.MEDIAN, "P1D", "start"),
    (Statistic.MEAN, "P1D", ""),
    (Statistic.MINIMUM, "P1M", "start"),
    (Statistic.TOTAL, "P1Y", "start"),
]


@st.composite
def one_series(draw, zoned):
    statistic, step, stamp = draw(st.sampled_from(SHAPES))
    dated = step in ("P1D", "P1M", "P1Y")
    zone = draw(st.sampled_from(["+00:00", "+01:00", "-03:30", "+13:00", "-11:00"])) if zoned else ""
    indexes = np.array(sorted(draw(st.lists(st.integers(0, 40), max_size=8))), int)
    first = np.datetime64(draw(st.sampled_from(["1850-01-01", "1969-01-01", "2021-01-01"])), "us")
    if not dated:
        first += np.timedelta64(draw(st.sampled_from([7_200_000_000, 1_000_000, 123_456])), "us")
    length = parse_duration(step or "PT7M13S")
    time, bounds = shifted(np.full(len(indexes), first), length, indexes), None
    if stamp:
        other = shifted(time, length, 1 if stamp == "start" else -1)
        bounds = np.sort(np.column_stack([time, other]), axis=1)
        if dated:
            day_start = draw(st.sampled_from([0, 540])) - int(np.nan_to_num(offset_minutes(zone)))
            bounds += np.timedelta64(day_start, "m")

    def column(elements):
        return draw(st.lists(elements, min_size=len(time), max_size=len(time)))

    record = Record(
        station=Station(draw(codes), draw(names), draw(st.sampled_from(["", "net 1"])), zone=zone),
        variable=Variable(
            draw(codes),
            draw(st.one_of(names, st.just("Discharge"))),
            written_unit=draw(st.sampled_from(["m3/s", "cfs", "°C", "mg/L as N", ""])),
            statistic=statistic,
            step=step,
            interval=step if statistic.aggregates else "",
            basis=draw(st.sampled_from(["", "2 m deep"])),
        ),
        method=draw(st.sampled_from(["", "7", "radar #2"])),
        quality_level=draw(st.sampled_from(["", "1"])),
        licence=draw(st.sampled_from(["", "CC BY 4.0"])),
        attribution=draw(names),
    )
    if draw(st.booleans()):
        station = replace(record.station, longitude=draw(st.floats(-180, 180)), latitude=draw(st.floats(-90, 90)))
        record = replace(record, station=station, bbox=station.box)
    series = TimeSeries.of(
        record.identified("somewhere"),
        time,
        column(numbers),
        quality=np.array(column(st.sampled_from([each for each in Quality if each is not Quality.MISSING])), int),
        censored=np.array(column(st.sampled_from([0, 0, 1, 2])), np.int8),
        flags=pa.array(
            column(st.sampled_from(["", "A e", "***", "Glace_épaisse <&>", "_x0041_", "a/b,c 🌊"])), pa.string()
        ),
        bounds=bounds,
        zoned=zoned,
        dated=dated,
        retrieved=datetime(2023, 6, 1, tzinfo=UTC),
        history=("generated",),
    )
    return augmented(series.spanned(), ReadOptions())


bundles = st.booleans().flatmap(
    lambda zoned: st.lists(one_series(zoned), min_size=1, max_size=3, unique_by=lambda each: each.record.id)
)


def described(series):
    record, station, variable = series.record, series.record.station, series.record.variable
    return (
        *(record.source, station.code, station.name, station.network, variable.code, variable.name),
        *(variable.shown_unit, variable.statistic, variable.step, variable.interval, variable.basis),
        *(record.method, record.quality_level, record.licence, record.attribution, str(station.box)),
    )


@pytest.mark.parametrize("format", ["fews", "netcdf", "waterml1", "waterml2"])
@given(bundles)
def test_series_read_back_the_same(format, originals):
    with tempfile.TemporaryDirectory() as folder:
        found = read_file(store(Path(folder, "file"), originals, format), ReadOptions()).series
    found = sorted((augmented(each, ReadOptions()) for each in found), key=described)
    assert list(map(described, found)) == sorted(map(described, originals))
    for back, original in zip(found, sorted(originals, key=described), strict=True):
        if "times moved to the start of each period" in back.history:
            original = original.stamped_at_start()
        if (moved := "times moved to the end of each period") in back.history:
            original = original.changed(moved, time=original.bounds[:, 1])
        assert (back.retrieved, back.history) == (original.retrieved, original.history)
        for column in ("time", "value", "quality", "censored", "flags"):
            np.testing.assert_array_equal(getattr(back, column), getattr(original, column), column)
        if len(original):
            assert (back.dated, back.local) == (original.dated, original.local)
            np.testing.assert_array_equal(back.bounds, original.bounds)
            assert back.zoned == original.zoned or (original.dated and original.bounds is None)
        if format == "netcdf":
            assert back.record == original.record


@pytest.mark.parametrize("format", ["waterml1", "waterml2"])
def test_any_series_is_valid_waterml(format):
    require(SHARED.is_dir(), "the schemas in ../shared")

    @given(bundles)
    def check(series):
        # The validator's decimals hold 24 digits, though the schema's are unbounded.
        series = [dataclasses.replace(each, value=each.value.clip(-1e9, 1e9).round(9)) for each in series]
        assert schema_errors(written(series, format)) == []

    check()


def test_any_series_is_valid_cf(tmp_path):
    cf_errors(store(tmp_path / "file.nc", [], "netcdf"))  # skips here, if it must

    @given(bundles)
    def check(series):
        assert cf_errors(store(tmp_path / "file.nc", series, "netcdf")) == []

    check()
