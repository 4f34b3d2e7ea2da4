"""How hydrological services hurt their users, from the provider's reply to the user's file."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import broker as package
from broker import UsageError
from broker.formats.base import formats
from tests.provider import Gauge, daily, regular
from tests.support import gauge, store, values, waterml1


def test_a_logger_that_ignores_summer_time(provide, rows):
    provide(Gauge("A", regular("2022-07-01", 60, [1, 2], ""), zone="-05:00"), timezone="America/New_York")
    assert rows(station="A")[0] == "2022-07-01T05:00:00Z 1"


def test_a_plain_date_is_the_whole_day(provide, rows):
    provide(Gauge("A", regular("2021-02-28T23:00", 60, range(26))))
    assert rows("value", station="A", start="2021-03-01", end="2021-03-01") == list(map(str, range(1, 25)))


def test_no_data_codes_are_masked_before_any_arithmetic_and_a_tidal_flow_stays(provide, rows):
    provide(Gauge("A", regular("2021-03-01", 360, [-9999, -1200, -888, -1200]), unit="cfs", minutes=360), nodata="-888")
    assert rows("value", station="A") == ["", "-33.9802159104", "", "-33.9802159104"]
    assert rows("value", station="A", every="1D", min_coverage=0.5) == ["-33.9802159104"]


def test_words_limits_and_zero_stay_distinct_after_conversion(provide, rows):
    provide(Gauge("A", regular("2021-03-01", 60, ["Ice", "Eqp", "&lt;20", 0]), unit="l/s"))
    assert rows("value quality censored flags", station="A") == ["missing Ice", "missing Eqp", "0.02 below", "0"]


def test_one_instant_with_two_values_gives_both_or_the_better_by_a_stated_rule(broker, provide, rows):
    points = {
        "2021-03-01T08:00:00+00:00": (1.35, 'qualifiers="validated"'),
        "2021-03-01T08:00:00Z": (1.2, 'qualifiers="raw"'),
    }
    provide(Gauge("A", points, "Stage", "m"))
    assert rows("value quality flags", station="A") == ["1.35 good validated", "1.2 unchecked raw"]
    dataset = broker.get(station="A")
    assert dataset.water_level.item() == 1.35 and "best quality" in dataset.repeated_times


def test_units_belong_to_the_series(provide, rows):
    provide(
        *(
            daily(code, "2021-03-01", [value], name="Stage", unit=unit)
            for code, value, unit in [("A", 312, "cm"), ("B", 3.12, "m"), ("C", 7, "hands")]
        )
    )
    assert rows("value unit", source="s") == ["3.12 m", "3.12 m", "7 hands"]
    with pytest.raises(UsageError, match="'hands'"):
        rows(station="C", unit="m")


def test_levels_above_two_references_are_never_one_series(broker, tmp_path):
    for datum, level, start in [("staff zero", 2.4, "2021-03-01"), ("NGF", 87.4, "2021-03-02")]:
        series = gauge("A", "Stage", "m", [level], start)
        variable = replace(series.record.variable, datum=datum)
        store(tmp_path / "s" / f"{level}.nc", [series.with_record(variable=variable, id="")], "netcdf")
    broker.add_source("s", "files", tmp_path / "s")
    broker.harvest("s")
    for dataset in (broker.get(source="s"), broker.get(source="s", every="1D"), package.read(tmp_path / "s")):
        levels = {each.datum: float(each.sum()) for each in dataset.values() if "datum" in each.attrs}
        assert levels == {"staff zero": 2.4, "NGF": 87.4}


def test_an_old_sensor_with_no_data_does_not_hide_the_new_one(tmp_path):
    old, new = (
        values(("2021-03-01T00:00:00Z", value, f'methodCode="{method}"'))
        for method, value in [("old", -9999), ("new", 1.5)]
    )
    nodata = "<noDataValue>-9999</noDataValue>"
    (tmp_path / "a.xml").write_text(waterml1(f"{old}</values><values>{new}", nodata, name="Stage", unit="m"))
    dataset = package.read(tmp_path / "a.xml")
    assert dataset.water_level.item() == 1.5 and np.isnan(dataset.water_level_2.item())


@pytest.mark.parametrize("format", formats())
def test_codes_are_text_and_names_use_every_alphabet(broker, publish, tmp_path, format):
    names = {"00417": "Jundiaí", "12E3": "Лена", "7.10": "长江"}
    publish("a", *(gauge(code, station_name=name) for code, name in names.items()))
    assert [record.station.code for record in broker.search("jundiai")] == ["00417"]
    broker.download(path := tmp_path / "out", source="a", format=format)
    if formats()[format].read or format.startswith("netcdf"):
        dataset = package.read(path)
        assert dict(zip(dataset.station_code.values, dataset.station_name.values, strict=True)) == names
    elif format == "json":
        assert all(f'"{text}"' in path.read_text(encoding="utf-8") for text in (*names, *names.values()))
    else:
        table = pd.read_parquet(path) if format == "parquet" else pd.read_csv(path, dtype=str)
        assert dict(zip(table.station, table.station_name, strict=True)) == names


def test_files_whose_units_name_two_references_are_not_joined(tmp_path):
    for day, unit in enumerate(["m", "m NN"], 1):
        (tmp_path / f"{day}.xml").write_text(
            waterml1(values((f"2021-03-0{day}T10:00:00Z", day)), name="Stage", unit=unit)
        )
    with pytest.raises(package.BrokerError, match="differ in datum"):
        package.read(tmp_path)
