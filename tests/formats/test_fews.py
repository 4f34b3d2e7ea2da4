"""Delft-FEWS PI-XML. What is written is judged as plain XML, by what Deltares documents."""

import dataclasses
import weakref
from collections.abc import Sequence
from datetime import timedelta
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from msgspec.structs import replace

from broker import BrokerError
from broker.formats.base import format_for, formats, read_file
from broker.model.errors import Problem
from broker.model.options import ReadOptions
from broker.model.record import Statistic
from broker.model.series import Bundle, Censored, Quality
from tests.formats.test_round_trip import bundles
from tests.support import gauge, times, values, waterml1, written

HOURLY, DAILY, MONTHLY = 'unit="hour"', 'unit="second" multiplier="86400"', 'unit="month"'
NOON = "2021-03-05 12:00:00"


def series(*events, type="instantaneous", step=HOURLY, header=""):
    """Events are (time, value) or (time, value, attributes)."""
    body = "".join(f'<event date="{at[:10]}" time="{at[11:]}" value="{v}" {"".join(more)}/>' for at, v, *more in events)
    return f"""<series><header><type>{type}</type><locationId>00417</locationId><parameterId>Q.obs</parameterId>
        <timeStep {step}/>{header}<units>m3/s</units></header>{body}</series>"""


def document(*parts, zone="<timeZone>1.0</timeZone>"):
    return f'<TimeSeries xmlns="http://www.wldelft.nl/fews/PI" version="1.23">{zone}{"".join(parts)}</TimeSeries>'


def tree(*all_series):
    return ElementTree.fromstring(written(all_series, "fews"))


def stamps(element):
    return [f"{event.get('date')} {event.get('time')}" for event in element.findall(".//{*}event")]


def changed(one, part, **facts):
    return dataclasses.replace(one, record=replace(one.record, **{part: replace(getattr(one.record, part), **facts)}))


def test_the_recording_has_its_position_unit_step_and_module(corpus, read):
    found = read((corpus / "delft-fews/pi-timeseries.xml").read_bytes())[0]
    assert found.record.bbox[:2] == pytest.approx((4.7307, 52.7027), abs=1e-4)
    assert (found.record.variable.written_unit, found.step, found.record.method) == ("%", "PT15M", "Vullingsgraad")
    assert set(found.quality) == {Quality.GOOD}


def test_the_suffix_stays_with_waterml(tmp_path):
    assert format_for(tmp_path / "out.xml") == "waterml2"


@pytest.mark.parametrize(
    ("zone", "settings", "utc"),
    [
        ("<timeZone>-3.5</timeZone>", {}, "15:30"),
        ("<timeZone>5.75</timeZone>", {"timezone": "+09:00"}, "06:15"),
        ("<daylightSavingObservingTimeZone>CET</daylightSavingObservingTimeZone>", {}, "10:00"),
        ("<daylightSavingObservingTimeZone>America/Denver</daylightSavingObservingTimeZone>", {}, "18:00"),
        ("<daylightSavingObservingTimeZone>EST</daylightSavingObservingTimeZone>", {"timezone": "US/Eastern"}, "16:00"),
        ("", {"timezone": "+02:00"}, "10:00"),
    ],
)
def test_zones(read, zone, settings, utc):
    (found,) = read(document(series(("2021-07-01 12:00:00", 1)), zone=zone), **settings)
    assert found.zoned and times(found.time) == [f"2021-07-01T{utc}"]


def test_local_times_never_become_utc(read):
    (local,) = read(document(series((NOON, 1)), zone=""))
    assert local.local and tree(local).find("{*}timeZone") is None and stamps(tree(local)) == [NOON]
    assert times(read(written([local], "fews"), timezone="+01:00")[0].time) == ["2021-03-05T11:00"]
    with pytest.raises(BrokerError, match="set timezone"):
        next(formats()["fews"].write(Bundle([gauge(hourly=True), local])))


@pytest.mark.parametrize(
    ("step", "zone", "stamp", "label", "start"),
    [
        (DAILY, 1, "2021-03-06 00:00:00", "2021-03-05", "2021-03-04T23:00"),
        (DAILY, 0, "2021-03-05 23:00:00", "2021-03-05", "2021-03-04T23:00"),
        (DAILY, 0, "2021-03-06 09:00:00", "2021-03-05", "2021-03-05T09:00"),
        (MONTHLY, 1, "2021-05-01 00:00:00", "2021-04-01", "2021-03-31T23:00"),
        (MONTHLY, 0, "2021-04-30 23:00:00", "2021-04-01", "2021-03-31T23:00"),
        (MONTHLY, 0, "2021-02-28 23:00:00", "2021-02-01", "2021-01-31T23:00"),
    ],
)
def test_a_stamp_ends_its_period(read, step, zone, stamp, label, start):
    (found,) = read(document(series((stamp, 1), type="mean", step=step), zone=f"<timeZone>{zone}</timeZone>"))
    assert (found.dated, times(found.time, "D"), times(found.bounds[:, 0])) == (True, [label], [start])


def test_an_operator_can_say_that_stamps_start_their_periods(read):
    (found,) = read(document(series(("2021-03-06 00:00:00", 1), type="accumulative", step=DAILY)), stamp="start")
    assert times(found.time, "D") == ["2021-03-06"] and found.record.variable.statistic is Statistic.TOTAL


def test_an_event_may_state_its_own_period(read):
    period = 'startDate="2021-03-05" startTime="07:00:00" endDate="2021-03-05" endTime="12:00:00"'
    (found,) = read(document(series((NOON, 1, period), type="accumulative", step='unit="nonequidistant"')))
    assert times(found.bounds) == [["2021-03-05T06:00", "2021-03-05T11:00"]]


def test_summer_time_may_begin_within_an_events_period(read):
    period = 'startDate="2021-03-28" startTime="00:00:00" endDate="2021-03-29" endTime="00:00:00"'
    zone = "<daylightSavingObservingTimeZone>CET</daylightSavingObservingTimeZone>"
    (found,) = read(document(series(("2021-03-29 00:00:00", 1, period), type="mean", step=DAILY), zone=zone))
    assert (times(found.time, "D"), times(found.bounds)) == (["2021-03-28"], [["2021-03-27T23:00", "2021-03-28T22:00"]])


def test_flags_and_missing_values(read):
    events = [(NOON, 5, f'flag="{flag}"') for flag in (*range(11), 33)]
    events += [(NOON, "-999.989990234375", 'flag="0"'), (NOON, "NaN"), (NOON, 0), (NOON, 0.02, 'detection="&lt;"')]
    (found,) = read(document(series(*events, header="<missVal>-999.99</missVal>")))
    labels = [
        "good",
        *["estimate"] * 2,
        *["suspect"] * 3,
        *["poor"] * 3,
        *["missing"] * 2,
        "",
        *["missing"] * 2,
        "",
        "",
    ]
    assert [Quality(each).label for each in found.quality] == labels
    np.testing.assert_array_equal(found.value, [*[5] * 9, np.nan, np.nan, 5, np.nan, np.nan, 0, 0.02])
    assert found.flags.to_pylist()[:12] == [*map(str, range(11)), "33"]
    assert found.censored.tolist() == [*[Censored.NO] * 15, Censored.BELOW]


def test_qualifiers_members_and_forecasts_are_series_of_their_own_and_are_written_again(read):
    headers = [
        "<qualifierId>max</qualifierId><qualifierId>day</qualifierId>",
        "<ensembleId>EPS</ensembleId><ensembleMemberIndex>3</ensembleMemberIndex>",
        '<forecastDate date="2021-03-05" time="06:00:00"/>',
    ]
    found = read(document(*(series((NOON, 1), header=each) for each in headers)))
    assert [each.record.variable.basis for each in found] == [
        "qualifierId day; qualifierId max",
        "ensembleId EPS; ensembleMemberIndex 3",
        "forecastDate 2021-03-05T05:00:00Z",
    ]
    again = tree(*found)
    assert [each.text for each in again.findall(".//{*}qualifierId")] == ["day", "max"]
    assert again.findtext(".//{*}ensembleMemberIndex") == "3"
    assert again.find(".//{*}forecastDate").get("time") == "06:00:00"


def test_values_in_a_binary_companion(tmp_path):
    header = '<startDate date="2021-03-05" time="01:00:00"/><endDate date="2021-03-05" time="02:00:00"/><missVal>-999.9</missVal>'
    (path := tmp_path / "run.xml").write_text(document(series(header=header), series(header=header)))
    assert "no .bin file" in read_file(path, ReadOptions()).series[0].record.warnings[0]
    np.array([0.1, -999.9, 3, 4], "<f4").tofile(tmp_path / "run.bin")
    first, second = read_file(path, ReadOptions()).series
    np.testing.assert_array_equal([first.value, second.value], [[0.1, np.nan], [3, 4]])
    assert times(second.time) == ["2021-03-05T00:00", "2021-03-05T01:00"]
    np.zeros(3, "<f4").tofile(tmp_path / "run.bin")
    with pytest.raises(BrokerError, match="holds 3 values, but the headers announce 4"):
        read_file(path, ReadOptions())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (document(series((NOON, "1,25"))), "decimal point"),
        (document(series((NOON, 1), header="<missVal>-999,0</missVal>")), "missVal"),
        (document(series((NOON, 1, 'flag="ok"'))), "flag 'ok'"),
        (document(series((NOON, 1), type="median")), "type of Q.obs"),
        (document(series((NOON, 1), step='unit="fortnight"')), "timeStep"),
        (document(series(("05-03-2021 12:00:00", 1))), "05-03-2021"),
        (document(series((NOON, 1))).replace('time="12:00:00"', ""), "no time"),
        (document(series((NOON, 1)), zone="<timeZone>60</timeZone>"), "timeZone '60'"),
        (document(zone="<daylightSavingObservingTimeZone>EST</daylightSavingObservingTimeZone>"), "set timezone"),
    ],
)
def test_bad_documents_are_refused_with_their_cause(read, text, cause):
    with pytest.raises(BrokerError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("unit", "label", "stamp"),
    [
        ("day", "2021-03-05", "2021-03-06"),
        ("day", "2021-03-05T00:00:00-05:00", "2021-03-06"),
        ("month", "2021-04-01", "2021-05-01"),
        ("month", "2021-04-30", "2021-05-01"),
    ],
)
def test_days_and_months_are_written_at_their_end_and_keep_their_date(read, unit, label, stamp):
    scale = f"<dataType>Average</dataType><timeScale><unit><unitName>{unit}</unitName></unit><timeSupport>1</timeSupport></timeScale>"
    found = read(waterml1(values((label, 7)), scale))
    assert stamps(tree(*found)) == [f"{stamp} 00:00:00"]
    assert times(read(written(found, "fews"))[0].time, "D") == [label[:10]]


def test_days_of_23_and_25_hours_keep_their_bounds(read):
    days = [(f"2021-03-{day} 00:00:00", 1) for day in (28, 29, 30)]
    zone = "<daylightSavingObservingTimeZone>CET</daylightSavingObservingTimeZone>"
    (found,) = read(document(series(*days, type="mean", step=DAILY), zone=zone))
    (back,) = read(written([found], "fews"))
    assert times(back.time, "D") == ["2021-03-27", "2021-03-28", "2021-03-29"]
    assert np.diff(back.bounds).astype("m8[h]").astype(int).ravel().tolist() == [24, 23, 24]


def test_fews_can_tell_missing_censored_estimated_and_zero_apart():
    one = gauge(values=(np.nan, 0.02, 3, 0), hourly=True)
    quality = np.array([Quality.MISSING, Quality.GOOD, Quality.ESTIMATE, Quality.GOOD], np.int8)
    events = tree(dataclasses.replace(one, quality=quality, censored=np.array([0, 1, 0, 0], np.int8))).findall(
        ".//{*}event"
    )
    assert [(each.get("value"), each.get("flag")) for each in events] == [
        ("NaN", "9"),
        ("0.02", "3"),
        ("3", "2"),
        ("0", "0"),
    ]


def test_fews_never_takes_two_series_or_two_stations_for_one():
    highest = changed(gauge(), "variable", statistic=Statistic.MAXIMUM)
    abroad = changed(gauge("B2"), "station", network="other")
    headers = tree(gauge(method="old"), gauge(method="new"), highest, gauge("B2"), abroad).findall(".//{*}header")
    keys = [(each.findtext("{*}locationId"), each.findtext("{*}qualifierId")) for each in headers]
    assert len(set(keys)) == 5 and keys[2:] == [("A1", "maximum"), ("B2", None), ("other:B2", None)]


def test_warnings_ids_and_the_partial_note_travel(tmp_path):
    one = changed(gauge(warnings=("a; b", "c")), "station", ids=("grdc:6335020",), elevation=0.0)
    (path := tmp_path / "out").write_bytes(
        b"".join(formats()["fews"].write(Bundle([one], [Problem("X9", "timed out")])))
    )
    back = read_file(path, ReadOptions())
    assert "X9" in str(back.problems) and back.series[0].record.warnings == ("a; b", "c")
    assert back.series[0].record.station == one.record.station


def test_series_are_not_all_held_at_once():
    alive, counts = weakref.WeakSet(), []

    class Lazy(Sequence):
        def __len__(self):
            return 20

        def __getitem__(self, index):
            alive.add(one := gauge(str(range(20)[index])))
            counts.append(len(alive))
            return one

    assert len(ElementTree.fromstring(b"".join(formats()["fews"].write(Bundle(Lazy())))).findall("{*}series")) == 20
    assert max(counts) <= 3


@given(bundles)
def test_any_period_is_stamped_at_its_end_and_an_even_step_has_no_gaps(originals):
    root = tree(*originals)
    lead = timedelta(hours=float(root.findtext("{*}timeZone", 0)))
    for element, original in zip(root.findall("{*}series"), originals, strict=True):
        found = np.array(stamps(element), "M8[us]")
        assert len(found) == len(original)
        if original.bounds is not None:
            np.testing.assert_array_equal(found - np.timedelta64(lead), original.bounds[:, 1])
        step = element.find("{*}header/{*}timeStep").attrib
        if step["unit"] != "nonequidistant":
            offset = pd.DateOffset(**{f"{step['unit']}s": int(step["multiplier"])})
            assert [pd.Timestamp(each) + offset for each in found[:-1]] == list(map(pd.Timestamp, found[1:]))
