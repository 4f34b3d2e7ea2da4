"""Other producers' NetCDF, and the layouts that we write."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

import broker
from broker.model.record import Statistic
from broker.model.series import Quality, TimeSeries
from tests.support import gauge, store, times, values, waterml1


@pytest.fixture
def cf(tmp_path, read):
    """Read a file of the given variables, each (dimensions, values, attributes)."""

    def cf(format="NETCDF4", **variables):
        with netCDF4.Dataset(tmp_path / "in.nc", "w", format=format) as dataset:
            for name, (dimensions, data, attributes) in variables.items():
                data, attributes = np.asarray(data), dict(attributes)
                for dimension, size in zip(dimensions.split(), data.shape, strict=True):
                    if dimension not in dataset.dimensions:
                        dataset.createDimension(dimension, size)
                kind = str if data.dtype.kind == "U" else data.dtype
                variable = dataset.createVariable(
                    name, kind, dimensions.split(), fill_value=attributes.pop("_FillValue", None)
                )
                variable[...] = data.astype(object) if kind is str else data
                variable.setncatts(attributes)
        return read((tmp_path / "in.nc").read_bytes())

    return cf


HOURS = ("time", [1.0, 2.0], {"units": "hours since 2021-03-05 00:00:00"})


def test_packed_values_and_every_kind_of_no_data_code(cf):
    time = ("time", np.arange(5.0), {"units": "hours since 2021-03-05"})
    packed, floats, unsafe = cf(
        time=time,
        a=(
            "time",
            np.int16([10, -1, -2, 0, 5]),
            {"scale_factor": 0.5, "add_offset": 100.0, "_FillValue": -1, "missing_value": np.int16(-2)},
        ),
        b=(
            "time",
            np.float32([0.1, -999.9, 9.96921e36, 2000, 1]),
            {"missing_value": "-999.9", "valid_max": np.float32(1000)},
        ),
        c=("time", np.float32([-999.9, 1, 1, 1, 1]), {"missing_value": -999.9}),
    )
    np.testing.assert_array_equal(packed.value, [105, np.nan, np.nan, 100, 102.5])
    np.testing.assert_array_equal(floats.value, [0.1, np.nan, np.nan, np.nan, 1])
    assert np.isnan(unsafe.value[0])


@pytest.mark.parametrize(
    ("units", "count", "calendar", "utc"),
    [
        ("minutes since 1970-01-01 00:00:00.0 +0000", 26915040 + 90, "gregorian", "2021-03-05T01:30"),
        ("hours since 2021-03-05 00:00:00 +01:00", 3, "standard", "2021-03-05T02:00"),
        ("hours since 2021-3-5 0:0:0 -6:00", 3, "standard", "2021-03-05T09:00"),
        ("seconds since 2021-03-05T00:00:00Z", 60, "standard", "2021-03-05T00:01"),
        ("Days since 1-1-1 00:00:0.0", 737855.5, "standard", "2021-03-05T12:00"),
        ("days since 2020-01-01", 59.5, "noleap", "2020-03-01T12:00"),
        ("days since 1900-01-01", 44258 + 1 / 3, "standard", "2021-03-05T08:00"),
    ],
)
def test_time_units(cf, units, count, calendar, utc):
    (series,) = cf(time=("time", [float(count)], {"units": units, "calendar": calendar}), q=("time", [1.0], {}))
    assert series.time[0] == np.datetime64(utc)


@pytest.mark.parametrize(
    ("units", "calendar"), [("months since 2020-01-01", "standard"), ("days since 2020-01-01", "360_day")]
)
def test_times_with_no_real_date_are_refused(cf, units, calendar):
    with pytest.raises(broker.BrokerError, match="cannot be read"):
        cf(time=("time", [59.0], {"units": units, "calendar": calendar}), q=("time", [1.0], {}))


def test_time_by_station_with_numbers_for_ids_and_no_feature_type(cf):
    found = cf(
        time=HOURS,
        id=("id", [6335020, 6335030], {}),
        station_name=("id", ["Rees", "Köln"], {}),
        q=("time id", [[1.0, 2], [3, 4]], {}),
    )
    assert [(each.record.station.code, each.record.station.name, *each.value) for each in found] == [
        ("6335020", "Rees", 1, 3),
        ("6335030", "Köln", 2, 4),
    ]


def test_an_incomplete_layout_drops_its_padding(cf):
    found = cf(
        name=("s", ["a", "b"], {"cf_role": "timeseries_id"}),
        time=("s obs", [[1.0, 2], [5, -1]], {"units": HOURS[2]["units"], "_FillValue": -1}),
        q=("s obs", [[1.0, 2], [3, -1]], {"_FillValue": -1}),
    )
    assert [each.value.tolist() for each in found] == [[1, 2], [3]]
    assert times(found[1].time) == ["2021-03-05T05:00"]


def test_ensemble_members_are_series_of_their_own(cf):
    found = cf(
        time=HOURS,
        analysis_time=("analysis_time", [0.0], {**HOURS[2], "standard_name": "forecast_reference_time"}),
        station_id=("stations", ["a"], {"cf_role": "timeseries_id"}),
        realization=("realization", [0, 1], {}),
        q=("time realization stations", [[[1.0], [2]], [[3], [4]]], {"coordinates": "analysis_time"}),
    )
    assert [(each.record.variable.basis, *each.value) for each in found] == [
        ("realization 0", 1, 3),
        ("realization 1", 2, 4),
    ]


def test_bounds_decide_the_date_and_flags_come_along(cf):
    (series,) = cf(
        time=("time", [1.0, 2.0], {"units": "days since 2021-03-05", "bounds": "edges"}),
        edges=("time nv", [[0.0, 1], [1, 2]], {}),
        q=("time", [1.0, 2], {"cell_methods": "area: sum time: mean", "ancillary_variables": "qc"}),
        qc=("time", np.int8([0, 3]), {"flag_values": np.int8([0, 3]), "flag_meanings": "good estimated_value"}),
    )
    assert times(series.time, "D") == ["2021-03-05", "2021-03-06"]
    assert series.record.variable.statistic is Statistic.MEAN
    assert (series.flags.to_pylist(), series.quality.tolist()) == (
        ["good", "estimated_value"],
        [Quality.GOOD, Quality.ESTIMATE],
    )


def test_row_sizes_that_do_not_fit_are_refused(cf):
    with pytest.raises(broker.BrokerError, match="row sizes"):
        cf(size=("s", [1, 5], {"sample_dimension": "time"}), time=HOURS, q=("time", [1.0, 2], {}))


def test_a_grid_is_not_taken_for_stations(cf):
    with pytest.raises(broker.BrokerError, match="holds grids"):
        cf(
            time=HOURS,
            lat=("lat", [1.0, 2], {}),
            lon=("lon", [1.0, 2], {}),
            rain=("time lat lon", np.ones((2, 2, 2)), {}),
        )


def converted(tmp_path, *series, format="netcdf"):
    broker.convert(store(tmp_path / "in.nc", series, "netcdf"), tmp_path / "out.nc", format=format)
    return xr.load_dataset(tmp_path / "out.nc")


def test_series_with_one_step_are_station_by_time_with_names_intact(tmp_path):
    dataset = converted(
        tmp_path, gauge("00417", station_name="Jundiaí"), gauge("12E3", station_name="Лена", start="2021-03-03")
    )
    assert dataset.river_discharge.dims == ("station", "time")
    assert dataset.station_name.values.tolist() == ["Jundiaí", "Лена"]
    np.testing.assert_array_equal(dataset.river_discharge.sel(station="12E3"), [np.nan, np.nan, 1, 2, 3])
    assert times(dataset.time_bnds[0], "D") == ["2021-03-01", "2021-03-02"]


def test_mixed_steps_are_ragged(tmp_path):
    dataset = converted(tmp_path, gauge("A"), gauge("B", values=[7, 8], hourly=True))
    assert dataset.row_size.values.tolist() == [3, 2]


def test_series_that_must_not_be_mixed_get_variables_of_their_own(tmp_path):
    dataset = converted(
        tmp_path,
        gauge("A"),
        gauge("B"),
        gauge("A", method="old", values=[np.nan]),
        gauge("C", unit="cfs"),
        gauge("D", unit="heaps"),
    )
    units = {name: each.attrs.get("units") for name, each in dataset.data_vars.items() if f"{name}_quality" in dataset}
    assert units == {
        "river_discharge": "m3 s-1",
        "river_discharge_2": "m3 s-1",
        "river_discharge_ft3_s_1": "ft3 s-1",
        "river_discharge_in_heaps": None,
    }
    assert dataset.river_discharge.sel(station="A").values.tolist() == [1, 2, 3]


def test_repeated_times_are_kept_unless_the_layout_is_forced_and_then_the_file_says_how_it_chose(tmp_path):
    time = np.array(["2021-03-05T08"] * 3, "M8[us]")
    series = TimeSeries.of(
        gauge(hourly=True).record, time, [1.2, 1.35, 1.1], quality=[Quality.UNCHECKED, Quality.GOOD, Quality.UNCHECKED]
    )
    assert converted(tmp_path, series).river_discharge.values.tolist() == [1.2, 1.35, 1.1]
    forced = converted(tmp_path, series, format="netcdf-orthogonal")
    assert forced.river_discharge.values.tolist() == [[1.35]]
    assert "best quality" in forced.repeated_times


def test_an_unknown_zone_is_marked_and_never_joined_with_utc(tmp_path, read):
    local = read(waterml1(values(("2021-03-05T08:00:00", 1))))
    assert "unknown zone" in converted(tmp_path, *local).time.comment
    assert times(read((tmp_path / "out.nc").read_bytes(), timezone="+01:00")[0].time) == ["2021-03-05T07:00"]
    with pytest.raises(broker.UsageError, match="set timezone"):
        converted(tmp_path, *local, gauge(hourly=True))


def test_our_file_still_reads_after_xarray_has_cut_and_rescaled_it(tmp_path, read):
    dataset = converted(tmp_path, gauge("A"), gauge("B", values=[4, 5, 6])).sel(
        station=["B"], time=slice("2021-03-02", None)
    )
    dataset["river_discharge"] = (dataset.river_discharge * 1000).assign_attrs(units="L s-1")
    dataset.to_netcdf(tmp_path / "edited.nc")
    (series,) = read((tmp_path / "edited.nc").read_bytes())
    assert (series.record.station.code, series.record.variable.unit, series.value.tolist()) == (
        "B",
        "L s-1",
        [5000, 6000],
    )


def test_days_that_start_at_different_instants_share_their_date_and_keep_their_own_bounds(tmp_path, read):
    late, open_ended = gauge("B", values=[4]), gauge("C", values=[5])
    late.bounds[:] += np.timedelta64(9, "h")
    open_ended.bounds[:, 0] = np.datetime64("NaT")
    dataset = converted(tmp_path, gauge("A", values=[1, 2]), late, open_ended)
    np.testing.assert_array_equal(dataset.river_discharge_start / 3600, [[0, 0], [9, np.nan], [np.nan, np.nan]])
    assert [times(each.bounds[0], "h")[0] for each in read((tmp_path / "out.nc").read_bytes())] == [
        "2021-03-01T00",
        "2021-03-01T09",
        "NaT",
    ]


def test_a_flat_table_is_split_by_station_and_never_read_as_one_series(cf):
    table = {
        "time": ("row", [1.0, 1, 2], HOURS[2]),
        "latitude": ("row", [5.0, 6, 5], {}),
        "longitude": ("row", [1.0, 2, 1], {}),
        "q": ("row", [10.0, 20, 30], {}),
    }
    found = cf(station=("row", ["a", "b", "a"], {}), **table)
    assert [(each.record.station.code, each.record.station.latitude, *each.value) for each in found] == [
        ("a", 5, 10, 30),
        ("b", 6, 20),
    ]
    with pytest.raises(broker.BrokerError, match="position changes"):
        cf(**table)


def test_depths_at_one_place_are_not_taken_for_stations(cf):
    found = cf(
        time=HOURS,
        lat=("lat", [5.0], {}),
        lon=("lon", [1.0], {}),
        depth=("depth", [0, 10], {"units": "m"}),
        t=("time depth lat lon", np.arange(4.0).reshape(2, 2, 1, 1), {}),
    )
    assert [
        (each.record.station.code, each.record.bbox[:2], each.record.variable.basis, *each.value) for each in found
    ] == [("", (1, 5), "depth 0 m", 0, 2), ("", (1, 5), "depth 10 m", 1, 3)]
