import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from broker import NotFound, PartialResult, UsageError
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import TimeSeries
from broker.model.time import Period
from broker.orchestrator.resample import resample
from broker.orchestrator.thinning import thin
from broker.orchestrator.wanted import Wanted
from tests.formats.test_round_trip import one_series
from tests.provider import Gauge, daily, regular
from tests.support import cf_errors, gauge, serving, times, values, waterml1

ALL = "time value quality censored flags"


def test_thinning_is_not_averaging(provide, rows):
    provide(
        Gauge("Q", regular("2021-03-01", 360, [2, 2, 50, 2])),
        Gauge("P", regular("2021-03-01", 360, [2, 2, 50, 2]), "Precipitation", "mm", "Unknown"),
    )
    assert rows("time value statistic", source="s", every="1D") == ["2021-03-01 56 total", "2021-03-01 14 mean"]
    assert (
        "resampled to P1D (time-weighted mean, days from 00:00 UTC, at least 80% covered)"
        in rows("history", station="Q", every="1D")[0]
    )


def test_uneven_readings_are_weighted_by_time_also_from_a_file(broker, provide, rows, tmp_path):
    points = {f"2021-03-01T{hour:02}:00:00Z": value for hour, value in {0: 10, 1: 10, 2: 40, 12: 4}.items()} | {
        "2021-03-02T00:00:00Z": 4
    }
    provide(Gauge("A", points))
    (tmp_path / "uneven.xml").write_text(waterml1(values(*points.items())))
    broker.add_source("file", "files", tmp_path / "uneven.xml")
    broker.harvest("file")
    assert (
        rows(variable="discharge", every="1D", end="2021-03-01")
        == [f"2021-03-01 {(2 * 10 + 10 * 40 + 12 * 4) / 24}"] * 2
    )


def test_days_start_where_and_when_they_are_asked_to(provide, rows):
    rain = [0] * 72
    rain[24 + 7] = 5  # at 07:00 on the 2nd, which is 21:00Z on the 1st
    provide(Gauge("A", regular("2021-03-01", 60, rain, "+10:00"), "Precipitation", "mm", "Incremental", 60, "+10:00"))

    def wet(**how):
        return [row for row in rows("value time start", station="A", every="1D", **how) if row.startswith("5 ")]

    assert wet() == ["5 2021-03-02 2021-03-01T14:00:00Z"]
    assert wet(day_start="09:00") == ["5 2021-03-01 2021-02-28T23:00:00Z"]
    assert wet(zone="UTC") == ["5 2021-03-01 2021-03-01T00:00:00Z"]


def test_a_day_with_few_readings_is_missing_and_one_with_most_is_marked(provide, rows):
    points = (
        regular("2021-03-01", 15, [1] * 96 + [2] * 3)
        | regular("2021-03-03", 15, [3] * 80)
        | regular("2021-03-05", 15, [5] * 96)
    )
    provide(Gauge("A", points, minutes=15), Gauge("undeclared", points))
    for code in ("A", "undeclared"):
        assert rows(ALL, station=code, every="1D") == [
            *(
                "2021-03-01 1",
                "2021-03-02 missing incomplete",
                "2021-03-03 3 partial",
                "2021-03-04 missing",
                "2021-03-05 5",
            )
        ]
    assert rows(ALL, station="A", every="1D", min_coverage="3%")[1] == "2021-03-02 2 partial"
    assert rows(ALL, station="A", every="1D", min_coverage=1)[2] == "2021-03-03 missing incomplete"


def test_steps_differ_and_no_value_is_invented_unless_asked(broker, provide, rows):
    provide(
        Gauge("H", regular("2021-03-01", 60, [0, 4]), minutes=60),
        Gauge("Q", regular("2021-03-01", 15, [1, 2, 3, 4, 5, 6, 7, 8]), minutes=15),
    )
    with pytest.raises(UsageError, match="every"):
        broker.get(source="s")
    assert broker.get(source="s", every="1h").river_discharge.values.tolist() == [[0, 4], [2.5, 6.5]]
    np.testing.assert_array_equal(
        broker.get(source="s", every="15min").river_discharge[0, :5], [0, np.nan, np.nan, np.nan, 4]
    )
    assert rows("value quality flags", station="H", every="15min", interpolate="1h") == [
        "0 spot",
        *(f"{value} estimate interpolated" for value in (1, 2, 3)),
        "4 spot",
    ]
    assert rows("value", station="H", every="15min", interpolate="45min") == ["0", "", "", "", "4"]


def test_the_period_asked_for_is_of_whole_local_days(provide, rows):
    provide(Gauge("A", regular("2021-02-27", 60, np.repeat([1, 2, 3, 4, 5], 24), "-08:00"), minutes=60))
    assert rows(ALL, station="A", every="1D", start="2021-03-01", end="2021-03-01") == ["2021-03-01 3"]


def test_standard_time_is_the_default_and_a_named_zone_follows_summer_time(provide, rows):
    provide(
        Gauge("A", regular("2021-10-29", 60, [1] * 120), "Precipitation", "mm", "Incremental", 60),
        timezone="Europe/Paris",
    )
    asked = {"station": "A", "every": "1D", "start": "2021-10-30", "end": "2021-10-31"}
    assert rows("value start", **asked) == ["24 2021-10-29T23:00:00Z", "24 2021-10-30T23:00:00Z"]
    assert rows("value start", zone="Europe/Paris", **asked) == ["24 2021-10-29T22:00:00Z", "25 2021-10-30T22:00:00Z"]


def test_local_times_keep_their_clock_and_refuse_another(provide, rows):
    provide(Gauge("A", regular("2021-03-01", 60, [1] * 24, ""), minutes=60))
    assert rows("time value start", station="A", every="1D") == ["2021-03-01 1 2021-03-01T00:00:00"]
    with pytest.raises(UsageError, match="set timezone"):
        rows(station="A", every="1D", zone="UTC")


def test_totals_stamped_at_their_end_belong_to_the_day_that_they_close(provide, rows):
    provide(
        Gauge(
            "A", regular("2021-03-01T06:00", 360, [1, 1, 1, 10, 2, 2, 2, 2]), "Precipitation", "mm", "Incremental", 360
        ),
        stamp="end",
    )
    assert rows(station="A", every="1D") == ["2021-03-01 13", "2021-03-02 8"]
    assert rows(ALL, station="A", every="1D", day_start="01:00")[0] == "2021-03-01 13 estimate straddling"


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ([100, 101, 103, 103, 110, 110, 110, 111, 112], ["2021-03-01 10", "2021-03-02 2"]),
        ([100, 105, 110, 2, 3, 3, 3, 3, 3], ["2021-03-01 13 reset", "2021-03-02 0"]),
        ([500, 501, 502, 100, 101, 101, 100.9, 101, 100.9], ["2021-03-01 missing reset incomplete", "2021-03-02 0"]),
        ([0, 1, "NaN", "NaN", 9, 9, 9, 9, 9], ["2021-03-01 9", "2021-03-02 0"]),
        ([0, 1, 2, 3, "NaN", 50, 50, 50, 50], ["2021-03-01 missing incomplete", "2021-03-02 missing incomplete"]),
    ],
)
def test_a_running_total_is_differenced(provide, rows, readings, expected):
    provide(Gauge("A", regular("2021-03-01", 360, readings), "Precipitation", "mm", "Cumulative", 360))
    assert rows(ALL, station="A", every="1D") == expected


def test_months_keep_each_statistic(provide, rows):
    numbers = [*range(1, 32), *range(1, 29)]
    provide(*(daily("A", "2021-01-01", numbers, kind=kind) for kind in ("Average", "Maximum", "Minimum", "Median")))
    for statistic, expected in {"mean": (16, 14.5), "maximum": (31, 28), "minimum": (1, 1)}.items():
        assert rows("time value statistic", source="s", statistic=statistic, every="1M") == [
            f"2021-0{month}-01 {value} {statistic}" for month, value in enumerate(expected, 1)
        ]
    with pytest.raises(UsageError, match="a median cannot be resampled"):
        rows(source="s", statistic="median", every="1mo")
    with pytest.raises(UsageError, match="longer"):
        rows(source="s", every="1h")
    assert rows(source="s", every="1w", start="2021-01-04", end="2021-01-04") == ["2021-01-04 7"]


def test_directions_are_averaged_round_the_circle(provide, rows):
    provide(Gauge("A", regular("2021-03-01", 720, [350, 20, 90, 270]), "Wind direction", "degree", minutes=720))
    assert rows(station="A", every="1D") == ["2021-03-01 5", "2021-03-02"]


def test_quality_flags_and_limits_carry_over(provide, rows):
    points = [
        (1, 'qualifiers="A"'),
        (3, 'qualifiers="e quality.estimate"'),
        (0.5, 'censorCode="lt"'),
        1.5,
        (1, 'censorCode="lt"'),
        (9, 'censorCode="gt"'),
        "Ice",
        4,
    ]
    provide(Gauge("A", regular("2021-03-01", 720, points), minutes=720))
    assert rows(ALL, station="A", every="1D") == [
        *("2021-03-01 2 estimate A e", "2021-03-02 1 below", "2021-03-03 missing", "2021-03-04 missing Ice incomplete")
    ]


def test_of_two_values_at_one_instant_the_better_counts_alone(provide, rows):
    points = {
        "2021-03-01T00:00:00Z": (1.35, 'qualifiers="quality.good"'),
        "2021-03-01T01:00:00+01:00": (1.2, 'qualifiers="quality.unchecked"'),
        "2021-03-01T12:00:00Z": 1.35,
    }
    provide(Gauge("A", points, minutes=720))
    assert rows("value", station="A", every="1D", zone="UTC") == ["1.35"]


def test_one_series_is_chosen_for_each_gauge_and_a_maximum_never_stands_in(broker, provide, cli, tmp_path):
    readings = regular("2021-03-01", 60, [7] * 72)
    service = provide(
        *(
            daily("A", "2021-03-01", [1, 2, 3]),
            daily("A", "2021-03-01", [9, 9, 9], kind="Maximum"),
            Gauge("A", readings, minutes=60),
        ),
        *(Gauge("B", readings, minutes=60), Gauge("B", regular("2021-03-03", 15, [8] * 96), minutes=15)),
        daily("C", "2021-03-01", [9, 9, 9], kind="Maximum"),
    )
    dataset = broker.get(variable="discharge", every="1D")
    assert dataset.river_discharge.to_pandas().T.to_dict("list") == {"A": [1, 2, 3], "B": [7, 7, 7]}
    assert sorted(code for code, *_ in service.asked) == ["A", "B"] and len(dataset.passed_over.splitlines()) == 4
    assert broker.get(station="A", every="1D", zone="UTC").river_discharge.values.tolist() == [[7, 7, 7]]
    assert {"river_discharge", "river_discharge_2", "river_discharge_maximum"} <= set(
        broker.get(station="A", every="1D", all_series=True)
    )
    with pytest.raises(NotFound, match="ask for it with statistic=maximum"):
        broker.get(station="C", every="1D")
    with pytest.raises(PartialResult, match="C: no such series"):
        broker.get(station=["A", "C"], every="1D")
    result = cli("get", "--source", "s", "--every", "1D", "-o", tmp_path / "q.nc")
    assert (result.exit_code, result.stderr.count("passed over: ")) == (0, 4)


def test_a_view_s_period_hides_values_from_the_means_too(provide, rows, add_view):
    provide(daily("A", "2021-01-01", [1] * 28 + [1000] * 3))
    add_view("id: v\ntitle: V\nwhere: {period: [.., 2021-01-28]}")
    assert rows("value", view="v", every="1mo", min_coverage=0) == ["1"]


def test_the_command_line_python_and_http_agree(demo, cli, tmp_path):
    dataset = demo.get(variable="water level", every="1D", unit="cm", day_start="09:00")
    assert dataset.water_level.notnull().sum() > 100
    options = ("--variable", "water level", "--every", "1D", "--unit", "cm", "--day-start", "09:00")
    assert cli("--home", demo.home, "get", *options, "-o", tmp_path / "h.nc").exit_code == 0
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "h.nc").water_level, dataset.water_level)
    assert cf_errors(tmp_path / "h.nc") == []
    with serving(demo) as http:
        query = "observedPropertyUri=water level&every=1D&unit=cm&dayStart=09:00&includeData=true"
        table = pd.read_csv(
            io.StringIO(http.get(f"/om-api/observations?{query}&format=csv").text), dtype={"station": str}
        )
        assert http.get(f"/om-api/observations?{query}&minCoverage=lots").json()["message"].startswith("min_coverage")
    np.testing.assert_allclose(table.pivot(index="station", columns="time", values="value"), dataset.water_level)


@pytest.mark.parametrize("format", ["netcdf", "waterml1", "waterml2", "fews"])
@pytest.mark.parametrize(
    "how",
    [{"every": "1D"}, {"every": "1D", "day_start": "18:00", "zone": "UTC"}, {"every": "1mo"}, {"every": "6h"}],
    ids=str,
)
def test_resampled_values_keep_their_times_in_a_file(broker, provide, tmp_path, format, how):
    import broker as package

    provide(Gauge("A", regular("2021-01-01", 180, np.arange(480.0), "+10:00"), minutes=180))
    broker.download(tmp_path / "out", station="A", format=format, **how)
    read, expected = package.read(tmp_path / "out"), broker.get(station="A", **how)
    assert times(read.time_bnds) == times(expected.time_bnds)
    assert times(read.time) == times(expected.time) or (format, how["every"]) == ("fews", "6h")  # it stamps ends
    np.testing.assert_array_equal(read.river_discharge, expected.river_discharge)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"every": "7h"}, "even part"),
        ({"every": "15M"}, "even part"),
        ({"every": "soon"}, "every: "),
        ({"every": "1D", "day_start": "25:00"}, "day_start: "),
        ({"every": "1D", "zone": "Mars"}, "zone: "),
        ({"every": "1D", "min_coverage": "120%"}, "min_coverage: "),
        ({"zone": "UTC"}, "needs every"),
        ({"max_points": 1}, "max_points: "),
        ({"every": "1D", "changed_since": "2020"}, "cannot go with"),
        ({"every": "1s"}, "periods, over"),
    ],
)
def test_a_bad_option_is_named(broker, publish, options, cause):
    publish("a", gauge(values=np.ones(20_000), hourly=True))
    with pytest.raises(UsageError, match=cause):
        broker.get(source="a", **options)


def by_the_minute(minutes, numbers, step, statistic, length, offset, least):
    """A plain reading of the rules, on a grid of minutes."""
    grid = pd.Series(np.nan, np.arange(-3000, minutes[-1] + 3000))
    for minute, number in zip(minutes, numbers, strict=True):
        grid.loc[minute : minute + step - 1] = number
    groups = grid.groupby((grid.index + offset) // length)
    totals = groups.sum() / step
    value = {"total": totals, "maximum": groups.max()}.get(statistic, groups.mean())
    value = value.where((groups.count() >= least * length) & (groups.count() > 0))
    return value.loc[(minutes[0] + offset) // length : (minutes[-1] + offset) // length].to_numpy()


@pytest.mark.parametrize("seed", range(40))
def test_resampling_matches_a_plain_reading(seed):
    chance = np.random.default_rng(seed)
    step, length, hours = chance.choice([5, 15, 30]), chance.choice([60, 360, 1440]), int(chance.integers(-11, 13))
    statistic, least = chance.choice(["instantaneous", "mean", "total", "maximum"]), chance.choice([0, 0.5, 0.8])
    minutes = np.flatnonzero(chance.random(600) < 0.85) * step
    numbers = np.where(chance.random(len(minutes)) < 0.05, np.nan, chance.normal(size=len(minutes)).round(2))
    variable = Variable(statistic=Statistic(statistic), step=f"PT{step}M")
    record = Record(station=Station(zone=f"{hours:+03}:00"), variable=variable)
    series = TimeSeries.of(record, np.datetime64("1969-12-30") + minutes.astype("m8[m]"), numbers)
    how = Wanted.parse(Period(), every=f"{length}min", min_coverage=least).resampling
    result = resample(series.take(chance.permutation(len(series))), how, None)
    np.testing.assert_allclose(
        result.value, by_the_minute(minutes, numbers, step, statistic, length, 60 * hours, least), atol=1e-11
    )


def test_totals_over_a_moving_window_are_not_counted_twice():
    time = np.datetime64("2021-03-01", "us") + np.arange(24).astype("m8[h]")
    record = Record(variable=Variable(statistic=Statistic.TOTAL, step="PT1H", interval="PT3H"))
    series = TimeSeries.of(record, time, np.full(24, 3), bounds=np.column_stack([time, time + np.timedelta64(3, "h")]))
    for every, expected in {"1D": [24], "3h": [3] * 8}.items():
        result = resample(series, Wanted.parse(Period(), every=every).resampling, None)
        assert result.value[: len(expected)].tolist() == expected and np.nansum(result.value) == 24


@pytest.mark.parametrize("seed", range(10))
def test_thinning_keeps_real_points_and_the_peaks(seed):
    chance = np.random.default_rng(seed)
    numbers, most = chance.normal(size=5000), int(chance.integers(3, 400))
    numbers[chance.integers(5000, size=seed)] = np.nan
    series = gauge(values=numbers, hourly=True)
    thinned = thin(series, most)
    assert most / 2 <= len(thinned) <= most and np.isnan(thinned.value).any() == bool(seed)
    assert (np.nanmin(thinned.value), np.nanmax(thinned.value)) == (np.nanmin(numbers), np.nanmax(numbers))
    np.testing.assert_array_equal(numbers[np.searchsorted(series.time, thinned.time)], thinned.value)


def test_many_series_are_thinned_in_one_request(broker, publish):
    publish("a", gauge("A", values=np.arange(1000.0)), gauge("B", values=np.arange(900.0) % 7))
    flows = broker.get(source="a", max_points=20).river_discharge
    assert flows.count("time").values.tolist() == [20, 20] and flows.max("time").values.tolist() == [999, 6]


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        (
            Gauge("A", {f"2020-0{month}-01T00:00:00Z": 90 for month in range(1, 7)}, "Precipitation", "mm", "Unknown"),
            "cannot be divided",
        ),
        (
            Gauge("A", regular("2020-01-01", 7 * 1440, [90] * 6), "Precipitation", "mm", "Incremental"),
            "cannot be divided",
        ),
        (
            Gauge("A", regular("2020-01-01", 7 * 1440, [90] * 6), "Index", kind="Unknown", minutes=7 * 1440),
            "cannot be divided",
        ),
        (daily("A", "2020-01-01T22:00", [1] * 6), "set timezone or stamp"),
    ],
)
def test_what_is_not_known_to_be_a_day_s_value_is_not_passed_off_as_one(provide, rows, series, cause):
    provide(series)
    with pytest.raises(UsageError, match=cause):
        rows(station="A", every="1D")


@pytest.mark.parametrize("kind", ["Incremental", "Unknown"])
def test_rain_in_millimetres_a_day_is_averaged_and_not_summed(provide, rows, kind):
    provide(daily("A", "2021-01-01", [2] * 31, name="Precipitation", unit="mm/day", kind=kind))
    assert rows("value unit statistic", station="A", every="1mo") == ["2 mm d-1 mean"]


def test_values_of_no_stated_statistic_are_called_means_only_where_that_is_known(provide, rows):
    provide(*(daily(name, "2021-01-01", [2] * 31, name=name, kind="Unknown") for name in ("Discharge", "Index")))
    assert rows("station statistic", source="s", every="1D", end="2021-01-01") == ["Discharge mean", "Index"]
    assert rows("station statistic", source="s", every="1mo") == ["Discharge mean", "Index mean"]


@given(
    one_series(zoned=True), st.sampled_from(["1h", "1D", "1w", "1mo", "1y"]), st.sampled_from([None, "Europe/Paris"])
)
def test_any_series_is_resampled_within_its_range_or_refused(series, every, zone):
    try:
        result = resample(series, Wanted.parse(Period(), every=every, zone=zone, min_coverage=0).resampling, None)
    except UsageError:
        return
    assert (np.diff(result.time) > np.timedelta64(0)).all()
    known = result.value[~np.isnan(result.value)]
    if len(known) and result.record.variable.statistic is not Statistic.TOTAL:
        slack = 1e-9 * np.nanmax(np.abs(series.value))
        assert np.nanmin(series.value) - slack <= known.min() and known.max() <= np.nanmax(series.value) + slack
