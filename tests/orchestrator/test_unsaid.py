"""Tables that leave their statistic, their stamps and their codes unsaid, as people keep them."""

import pytest

from broker import NotFound, UsageError


@pytest.fixture
def table(broker, tmp_path):
    def table(rows, header="Time,Rain (mm),Level (m)", **settings):
        (tmp_path / "t").mkdir()
        (tmp_path / "t/a.csv").write_text(f"Station,{header}\n" + "".join(f"A,{each}\n" for each in rows))
        broker.add_source("t", "files", tmp_path / "t", settings={"timezone": "UTC"} | settings)
        broker.harvest("t")

    return table


@pytest.mark.parametrize(("midnight", "settings"), [("{} 24:00", {}), ("{1} 00:00", {"stamp": "end"})])
def test_hours_fall_in_their_own_day_and_readings_do_not_move(table, rows, midnight, settings):
    days = ("2021-03-01", "2021-03-02", "2021-03-03")
    times = [
        f"{days[at]} {hour:02}:00" if hour < 24 else midnight.format(*days[at:])
        for at in (0, 1)
        for hour in range(1, 25)
    ]
    table((f"{time},{1 + at // 24},{at}" for at, time in enumerate(times)), **settings)
    assert rows("time value warnings", variable="rain", every="1D") == ["2021-03-01 24", "2021-03-02 48"]
    assert rows(variable="rain", every="1h")[23:25] == ["2021-03-01T23:00:00Z 1", "2021-03-02T00:00:00Z 2"]
    assert rows(variable="level", every="1h")[0] == "2021-03-01T01:00:00Z 0"


@pytest.mark.parametrize(
    ("time", "settings"), [("0{} 24:00", {}), ("0{1} 00:00", {"stamp": "end"}), ("0{}", {"stamp": "end"})]
)
def test_days_keep_their_dates(table, rows, time, settings):
    table((f"2021-03-{time.format(day, day + 1)},{day},1" for day in range(1, 5)), **settings)
    assert (
        rows(variable="rain") == rows(variable="rain", every="1D") == [f"2021-03-0{day} {day}" for day in range(1, 5)]
    )


def test_a_day_that_ends_at_nine_goes_where_most_of_it_is(table, rows):
    table((f"2021-03-0{day + 1} 09:00,{day},1" for day in range(1, 5)), stamp="end")
    assert rows(variable="rain", every="1D", day_start="09:00") == [f"2021-03-0{day} {day}" for day in range(1, 5)]
    assert rows(variable="rain", every="1D") == [f"2021-03-0{day} {day}" for day in range(1, 5)]


@pytest.mark.parametrize(("header", "row"), [("End", "2021-03-01 {:02}:00"), ("Date,Hour ending", "2021-03-01,{}")])
def test_a_header_can_say_that_times_end_their_periods(table, rows, header, row):
    table((f"{row.format(hour)},{hour}" for hour in range(1, 7 if header == "End" else 25)), f"{header},Rain (mm)")
    assert rows(source="t", every="6h")[0] == "2021-03-01T00:00:00Z 21"


def test_a_running_total_is_never_summed(table, rows, broker):
    table(
        (f"2021-03-01 {hour:02}:00,{hour // 2},{hour % 2}" for hour in range(13)),
        "Time,Cumulative rainfall (mm),Lluvia acumulada (mm)",
    )
    with pytest.raises(UsageError, match="running total"):
        rows(variable="cumulative rainfall", every="12h")
    assert rows(variable="lluvia acumulada", every="12h")[0] == "2021-03-01T00:00:00Z 6"
    broker.change_source("t", {"statistic": "cumulative rainfall:cumulative"})
    broker.harvest("t")
    assert rows(variable="cumulative rainfall", every="12h") == ["2021-03-01T00:00:00Z 6"]


@pytest.mark.parametrize(
    ("name", "hours"),
    [
        ("Rain 24h", 1),
        ("Daily rainfall", 1),
        ("Daily rainfall total", 1),
        ("Precipitation last 3 hours", 1),
        ("Precip (6 hr)", 3),
        ("Tagesniederschlag", 1),
        ("Hourly rainfall", 3),
    ],
)
def test_totals_whose_name_contradicts_their_step_are_not_added(table, rows, name, hours):
    table((f"2021-03-01 {hour:02}:00,{hour % 5}" for hour in range(0, 24, hours)), f"Time,{name} [mm]")
    with pytest.raises(UsageError, match="its name says that a value is of P"):
        rows(source="t", every="1D")


@pytest.mark.parametrize(
    ("name", "hours"), [("Rain 1h", 1), ("Rain 60 min", 1), ("3-hourly precipitation", 3), ("Pluie 6h", 24)]
)
def test_totals_whose_name_agrees_with_their_step_are_added(table, rows, name, hours):
    times = (f"2021-03-0{day} {hour:02}:00" for day in range(1, 6) for hour in range(0, 24, hours))
    table((f"{time},{hours}" for time in times), f"Time,{name} [mm]")
    assert rows("value", source="t", every="1D") == ["24"] * 5


@pytest.mark.parametrize(
    ("header", "codes", "real"),
    [
        ("Discharge (m3/s)", [9999, -32768, 9.96921e36, -3.4e38, -1, -99, -888], [5, 0, 3000]),
        ("Discharge (m3/s)", [-9999], [9000, 9999, 6999]),
        ("Discharge (m3/s)", [-7999], [-400, -1, -99, -888]),
        ("Level (m)", [-6999, -99.9], [1, -1, -9]),
        ("Level (m)", [], [-99]),
        ("Rain (mm)", [-1, -9.9, -99.9, 9999.9], [-0.1, -1.3, 300]),
        ("Air temperature (C)", [-99.9], [-45, -60]),
    ],
)
def test_codes_are_masked_and_values_like_them_are_kept(table, rows, header, codes, real):
    table((f"2021-03-{day:02},{each}" for day, each in enumerate(codes + real, 1)), f"Date,{header}")
    assert rows("value", source="t") == [""] * len(codes) + [str(each) for each in real]


def test_a_number_that_is_said_to_be_missing_is_left_out_of_a_mean(table, rows):
    days = (f"2021-03-{day:02},{'0,missing' if day == 4 else '5,good'}" for day in range(1, 32))
    table(days, "Date,Flow (m3/s),Quality")
    assert rows(source="t", every="1mo") == ["2021-03-01 5"]


@pytest.mark.parametrize("name", ["Qmax", "Q_max", "Peak flow", "MaxFlow", "Débit maximal", "Höchstwert Abfluss"])
def test_a_maximum_is_not_averaged(table, rows, name):
    table((f"2021-03-{day:02},{day}" for day in range(1, 32)), f"Date,{name} (m3/s)")
    assert rows("value", statistic="maximum", every="1mo") == ["31"]
    with pytest.raises(NotFound, match="it is a maximum"):
        rows(source="t", every="1mo")


@pytest.mark.parametrize(("header", "row"), [("Flow (m3/s),Unit", "1000,l/s"), ("Flow (ml/d)", "86.4")])
def test_a_doubtful_unit_is_not_converted(table, rows, header, row):
    table([f"2021-03-01,{row}", f"2021-03-02,{row}"], f"Date,{header}")
    with pytest.raises(UsageError, match="not known for certain"):
        rows(source="t", unit="m3/s")


def test_tenths_of_a_millimetre_are_converted(table, rows):
    table(["2021-03-01,25", "2021-03-02,3"], "Date,Rain (0.1 mm)")
    assert rows("value unit", source="t") == ["2.5 mm", "0.3 mm"]
