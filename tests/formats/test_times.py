"""Zones, clock changes, and the periods that aggregates stand for."""

import io

import numpy as np
import pandas as pd
import pytest

from broker import BrokerError
from broker.formats.clock import parse_stamps
from tests.support import times, values, waterml1, waterml2, written

DAILY_MEAN = "<dataType>Average</dataType><timeScale><unit><unitName>day</unitName></unit><timeSupport>1</timeSupport></timeScale>"
ZONE = '<timeZoneInfo siteUsesDaylightSavingsTime="{}"><defaultTimeZone zoneOffset="-05:00"/></timeZoneInfo>'


def aggregate(kind, duration=""):
    interval = f"<w:aggregationDuration>{duration}</w:aggregationDuration>" if duration else ""
    return f'<w:uom code="mm"/><w:interpolationType x:href="http://x/{kind}"/>{interval}'


@pytest.mark.parametrize(
    ("text", "clock", "offset"),
    [
        ("2021-03-05T06:07:08", "2021-03-05T06:07:08", None),
        ("2021-03-05T06:07:08Z", "2021-03-05T06:07:08", 0),
        ("2021-03-05 06:07:08+01", "2021-03-05T06:07:08", 60),
        ("2021-03-05T06:07:08.5-0330", "2021-03-05T06:07:08.5", -210),
        ("2021-03-05T06:07:08.1234560-07:00", "2021-03-05T06:07:08.123456", -420),
        ("1969-12-31T23:59:59+05:45", "1969-12-31T23:59:59", 345),
        ("2021-03-05T06:07Z", "2021-03-05T06:07", 0),
        ("2021-03-05T06:07+01:00", "2021-03-05T06:07", 60),
        ("\n 2021/3/5 6:07 ", "2021-03-05T06:07", None),
        ("2021-03-05T24:00:00", "2021-03-06", None),
        ("2021-03-05+01:00", "2021-03-05", 60),
        ("2021-03-05-03:00", "2021-03-05", -180),
        ("1999-02", "1999-02-01", None),
        ("0622-07-16", "0622-07-16", None),
    ],
)
def test_each_spelling_of_a_time(text, clock, offset):
    for batch in ([text], [text, "2000-01-01T00:00:00"], [text, "2000-01-01T00:00:00Z"]):
        stamps = parse_stamps(batch)
        assert stamps.clock[0] == np.datetime64(clock)
        assert np.isnan(stamps.offset[0]) if offset is None else stamps.offset[0] == offset


@pytest.mark.parametrize(
    "text",
    [
        "2021-02-30T00:00:00",
        "0001-01-01T00:00:00+14:00",
        "03/04/2021",
        "2021-03-05T25:00:00",
        "",
        "2021-03-05T00:00:00+25:00",
        "2021-03-05T00:00:00.000+25:00",
    ],
)
def test_a_time_that_is_not_one_is_refused(read, text):
    with pytest.raises(BrokerError, match="time"):
        read(waterml1(values((text, 1))))


@pytest.mark.parametrize("ending", ["", "Z", ".5-03:30", "+01"])
def test_plain_times_are_not_parsed_one_by_one(monkeypatch, ending):
    monkeypatch.delattr("broker.formats.clock.parse_stamp")
    assert times(parse_stamps([f" 1969-03-05T06:07:08{ending}"]).clock, "s") == ["1969-03-05T06:07:08"]


def test_the_zone_comes_from_the_value_then_the_document_then_the_setting(read):
    def utc(attributes="", site="", **settings):
        return times(read(waterml1(values(("2022-07-01T00:30:00", 1, attributes)), site=site), **settings)[0].time)

    assert utc('timeOffset="-04:00"', ZONE.format("false"), timezone="+09:00") == ["2022-07-01T04:30"]
    assert utc('dateTimeUTC="2022-07-01T03:30:00.383"', ZONE.format("false")) == ["2022-07-01T03:30"]
    assert utc('dateTimeUTC="2022-07-01T00:30:00" timeOffset="-04:00"') == ["2022-07-01T04:30"]
    assert utc("", ZONE.format("false"), timezone="+09:00") == ["2022-07-01T05:30"]
    assert utc(timezone="+09:00") == ["2022-06-30T15:30"]


def test_an_explicit_utc_time_beats_a_stray_z_and_minutes_are_not_taken_for_an_offset(read):
    (series,) = read(waterml1(values(("2022-07-01T00:30:00Z", 1, 'dateTimeUTC="2022-07-01T05:30:00Z"'))))
    assert times(series.time) == ["2022-07-01T05:30"]
    assert read(waterml1(values(("2022-07-01T00:30:00", 1, 'timeOffset="-300"'))))[0].local


def test_a_standard_offset_is_not_applied_where_the_site_keeps_summer_time(read):
    document = waterml1(values(("2022-07-01T00:30:00", 1)), site=ZONE.format("true"))
    assert read(document)[0].local
    assert times(read(document, timezone="America/New_York")[0].time) == ["2022-07-01T04:30"]


@pytest.mark.parametrize("format", ["csv", "json", "waterml1", "waterml2"])
def test_times_of_unknown_zone_never_gain_one(read, format):
    text = written(read(waterml1(values(("2022-07-01T00:30:00", 1)))), format).decode()
    assert "2022-07-01T00:30:00" in text
    assert not any(sign in text for sign in ("00:30:00Z", "00:30:00+", "dateTimeUTC"))


@pytest.mark.parametrize("order", [1, -1])
def test_row_order_tells_the_two_passes_of_a_repeated_hour_apart(read, order):
    clock = ["01:45", "02:30", "02:45", "02:00", "02:15", "03:00"][::order]
    (series,) = read(waterml1(values(*((f"2022-10-30T{each}:00", 1) for each in clock))), timezone="Europe/Berlin")
    assert [time[11:] for time in times(series.time)][::order] == ["23:45", "00:30", "00:45", "01:00", "01:15", "02:00"]


def test_a_time_that_never_happened_is_reported(read):
    with pytest.raises(BrokerError, match="2022-03-27T02:30 never happened"):
        read(waterml1(values(("2022-03-27T02:30:00", 1))), timezone="Europe/Berlin")


def test_offsets_on_only_some_times_are_refused(read):
    with pytest.raises(BrokerError, match="set timezone"):
        read(waterml2(("2022-01-01T01:00:00Z", 1), ("2022-01-01T02:00:00", 1)))


@pytest.mark.parametrize("format", ["netcdf", "waterml1", "waterml2"])
@pytest.mark.parametrize("offset", ["+01:00", "-08:00", "+13:00"])
def test_a_daily_value_keeps_its_date_and_bounds_in_every_format(read, format, offset):
    (series,) = read(written(read(waterml1(values((f"2021-03-05T00:00:00{offset}", 1)), DAILY_MEAN)), format))
    (row,) = pd.read_csv(io.BytesIO(written([series], "csv"))).itertuples()
    assert row.time == "2021-03-05"
    assert (pd.Timestamp(row.start), pd.Timestamp(row.end)) == tuple(
        pd.Timestamp(f"2021-03-0{day}T00:00{offset}") for day in (5, 6)
    )


@pytest.mark.parametrize(
    ("stamp", "default", "label", "bounds"),
    [
        (
            "2021-03-06T00:00:00+01:00",
            aggregate("AveragePrec", "P1D"),
            "2021-03-05",
            ["2021-03-04T23:00", "2021-03-05T23:00"],
        ),
        (
            "2021-03-06T09:00:00Z",
            aggregate("TotalPrec", "PT24H"),
            "2021-03-05",
            ["2021-03-05T09:00", "2021-03-06T09:00"],
        ),
        ("2021-03-04T22:00:00Z", aggregate("AvgSucc", "P1D"), "2021-03-05", ["2021-03-04T22:00", "2021-03-05T22:00"]),
        (
            "2020-04-30T24:00:00Z",
            aggregate("AveragePrec", "P1M"),
            "2020-04-01",
            ["2020-04-01T00:00", "2020-05-01T00:00"],
        ),
        ("2021-03-05T24:00:00Z", aggregate("Average", "P1D"), "2021-03-05", ["2021-03-05T00:00", "2021-03-06T00:00"]),
    ],
)
def test_a_period_is_filed_under_its_own_date(read, stamp, default, label, bounds):
    (series,) = read(waterml2((stamp, 1), default=default))
    assert (series.dated, times(series.time, "D"), times(series.bounds[0])) == (True, [label], bounds)


def test_a_month_stamped_on_its_last_day_is_filed_under_that_month(read):
    for stamps in (
        ["2020-02-29T23:59:59Z", "2020-04-30T23:59:59Z"],
        ["2020-02-29", "2020-04-30"],
        ["2020-02-29T00:00:00Z", "2020-04-30T00:00:00Z"],
    ):
        (series,) = read(waterml2(*((stamp, 1) for stamp in stamps), default=aggregate("AveragePrec", "P1M")))
        assert times(series.time, "D") == ["2020-02-01", "2020-04-01"]


def test_a_plain_date_is_the_day_itself_whichever_end_is_declared(read):
    (series,) = read(waterml2(("2021-03-05", 1), ("2021-03-06", 2), default=aggregate("AveragePrec", "P1D")))
    assert times(series.time, "D") == ["2021-03-05", "2021-03-06"]


def test_an_evening_in_utc_is_not_given_a_date_by_guessing(read):
    document = waterml1(values(("2021-03-04T23:00:00Z", 1)), DAILY_MEAN)
    assert not read(document)[0].dated
    assert times(read(document, timezone="+01:00")[0].time, "D") == ["2021-03-05"]


def test_the_day_of_a_clock_change_is_23_hours_long(read):
    stamps = ["2022-03-26T00:00:00+01:00", "2022-03-27T00:00:00+01:00", "2022-03-28T00:00:00+02:00"]
    (series,) = read(waterml1(values(*((stamp, 1) for stamp in stamps)), DAILY_MEAN))
    assert (np.diff(series.bounds).ravel() / np.timedelta64(1, "h")).tolist() == [24, 23, 24]


def test_hourly_totals_keep_their_hour_when_stamped_the_other_way(read):
    (series,) = read(waterml2(("2021-03-05T10:00:00Z", 4), default=aggregate("TotalPrec", "PT1H")))
    assert times(series.time) == ["2021-03-05T10:00"]
    assert b'dateTimeUTC="2021-03-05T09:00:00"' in written([series], "waterml1")


def test_equidistant_months_do_not_drift(read):
    metadata = "<w:baseTime>2020-01-31T12:00:00Z</w:baseTime><w:spacing>P1M</w:spacing>"
    (series,) = read(waterml2(*[(None, 1)] * 3, default=aggregate("Continuous"), metadata=metadata))
    assert times(series.time, "h") == ["2020-01-31T12", "2020-02-29T12", "2020-03-31T12"]


def test_equidistant_months_from_the_28th_stay_on_the_28th(read):
    metadata = "<w:baseTime>2021-02-28T12:00:00Z</w:baseTime><w:spacing>P1M</w:spacing>"
    (series,) = read(waterml2(*[(None, 1)] * 2, default=aggregate("Continuous"), metadata=metadata))
    assert times(series.time, "D") == ["2021-02-28", "2021-03-28"]


def test_uneven_totals_run_from_stamp_to_stamp(read):
    (series,) = read(
        waterml2(*((f"2021-03-{day:02}T00:00:00Z", 1) for day in (1, 4, 9)), default=aggregate("TotalPrec"))
    )
    assert times(series.bounds, "D") == [
        ["NaT", "2021-03-01"],
        ["2021-03-01", "2021-03-04"],
        ["2021-03-04", "2021-03-09"],
    ]


def test_a_few_samples_at_one_hour_are_not_taken_for_daily_values(read):
    (series,) = read(
        waterml1(values(("2021-03-01T10:00:00Z", 1), ("2021-03-11T10:00:00Z", 2)), "<dataType>Average</dataType>")
    )
    assert times(series.time) == ["2021-03-01T10:00", "2021-03-11T10:00"]


def test_a_daily_value_with_no_declared_convention_keeps_its_date_and_says_how_it_was_stamped(read):
    (series,) = read(waterml1(values(("2021-03-05T23:00:00+01:00", 1)), DAILY_MEAN))
    assert (times(series.time, "D"), series.bounds) == (["2021-03-05"], None)
    assert "2021-03-05T23:00" in series.history[0]
