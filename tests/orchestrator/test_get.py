"""The Python API."""

import numpy as np
import pytest
import xarray as xr

from broker import Broker, NotFound, PartialResult, UsageError
from broker.demo.agencies import AGENCIES, hydrology
from broker.model.record import Kind
from broker.orchestrator.plan import plan
from broker.orchestrator.wanted import Wanted
from tests.support import cf_errors, gauge


def test_debit_finds_discharge_at_every_agency_and_literally_only_at_the_french_one(demo):
    found = demo.search("débit").to_dataframe()
    assert set(found.source) == {agency.id for agency in AGENCIES}
    assert set(found.concept) == {"river discharge"}
    assert len(found) == sum(len(agency.stations) for agency in AGENCIES)
    assert set(demo.search("débit", literal=True).facets["source"]) == {"demo-fr"}
    assert {record.station.code for record in demo.search("Abfluss parana")} == {"00640010", "3050"}


def test_one_get_returns_every_agencys_discharge_in_one_unit_on_the_right_dates(demo, tmp_path):
    demo.download(tmp_path / "q.nc", search="débit")
    for dataset in (xr.load_dataset(tmp_path / "q.nc"), demo.get(search="débit")):
        assert (dataset.river_discharge.units, dataset.river_discharge.shape) == ("m3 s-1", (8, 730))
        assert {"lat", "lon", "station_name"} <= set(dataset.river_discharge.coords)
        assert str(dataset.time.values[0])[:10] == "2021-01-01"
        for station in (station for agency in AGENCIES for station in agency.stations):
            truth = hydrology(station.code)[1]
            truth[200:203] = np.nan
            np.testing.assert_allclose(dataset.river_discharge.sel(station=station.code), truth, rtol=1e-6)
        assert dataset.river_discharge.sel(station="F0417", time="2022").size == 365


def test_the_demos_file_follows_cf(demo, tmp_path):
    for filters in ({"search": "débit"}, {"view": "whos"}):
        demo.download(tmp_path / "q.nc", **filters)
        assert cf_errors(tmp_path / "q.nc") == []


def test_readings_from_four_zones_line_up_in_utc(demo):
    level = demo.get(variable="water level").water_level
    first = {
        code: str(level.sel(station=code).dropna("time").time.values[0])[:16]
        for code in ("F0417", "00640010", "10XA001", "2730010")
    }
    assert first == {
        "F0417": "2022-11-30T23:00",
        "00640010": "2022-12-01T03:00",
        "10XA001": "2022-12-01T07:00",
        "2730010": "2022-11-30T23:00",
    }


def test_mixed_steps_are_refused_by_name(demo):
    with pytest.raises(UsageError, match="P1D, PT1H.*every"):
        demo.get(station="F0417")


def test_units(broker, publish):
    publish(
        "s",
        gauge("A", "Stage", "cm", [312, -9999]),
        gauge("B", "Stage", "hands"),
        gauge("C", "Air temperature", "degF", [32, 212]),
    )
    np.testing.assert_array_equal(broker.get(station="A").water_level[0], [3.12, np.nan])
    assert broker.get(station="A", unit="original").water_level[0, 0] == 312
    assert broker.get(station="A", unit="mm").water_level[0, 0] == 3120
    assert broker.get(station="C").air_temperature.values.tolist() == [[0, 100]]
    unknown = broker.get(variable="stage").water_level_in_hands
    assert (unknown.sel(station="B").values.tolist(), unknown.original_units) == ([1, 2, 3], "hands")
    for unit, cause in (("m3/s", "from cm to m3 s-1"), ("furlongs", "not a unit")):
        with pytest.raises(UsageError, match=cause):
            broker.get(station="A", unit=unit)


def test_a_code_that_two_sources_share_is_qualified(broker, publish):
    publish("a", gauge("1001"), gauge("7"))
    publish("b", gauge("1001", values=[4, 5, 6]))
    assert broker.get(variable="discharge").station.values.tolist() == ["a:1001", "b:1001", "7"]
    with pytest.raises(UsageError, match="a:1001, b:1001"):
        broker.get(station="1001")
    assert broker.get(station="b:1001").river_discharge.values.tolist() == [[4, 5, 6]]


def test_a_series_that_is_not_there_is_told_apart_from_its_sibling(broker, publish):
    publish("a", gauge("A", "Stage", "m", hourly=True), gauge("B", "Stage", "m"))
    with pytest.raises(NotFound, match="the station has Stage instantaneous PT1H"):
        broker.get(station="A", step="1D")
    with pytest.raises(PartialResult, match="Z: no such station"):
        broker.get(station=["B", "Z"])


def test_a_source_in_scope_that_was_never_harvested_makes_the_answer_partial(broker, publish, tmp_path):
    publish("a", gauge())
    broker.add_source("new", "files", tmp_path)
    for ask in (lambda **more: broker.get(search="débit", **more), lambda **more: broker.search("débit", **more)):
        with pytest.raises(PartialResult, match="new: the source has not been harvested"):
            ask()
        ask(allow_partial=True)
        ask(source="a")
        ask(view="gs-view-source(a)")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "say which"),
        ({"ids": []}, "nothing matches"),
        ({"station": []}, "nothing matches"),
        ({"station": 417}, "takes text"),
        ({"staton": "A1"}, "not a filter"),
        ({"source": "typo"}, "no source"),
        ({"ids": "a-123"}, "no record"),
        ({"statistic": "biggest"}, "not a statistic"),
        ({"search": "a " * 99}, "64 words"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(broker, publish, arguments, cause):
    publish("a", gauge())
    with pytest.raises(UsageError, match=cause):
        broker.get(**arguments)


def test_plans_follow_from_the_kind_and_the_form_asked_for():
    assert (
        str(plan(Kind.SERIES, Wanted(format="csv")))
        == "download > harmonise > subset > convert the unit > convert to csv"
    )
    assert str(plan(Kind.SERIES, Wanted(unit="original"))) == "download > harmonise > subset"
    assert str(plan(Kind.GRID, Wanted(format="netcdf"))) == "download > subset > convert to netcdf"
    with pytest.raises(UsageError, match="no values"):
        plan(Kind.METADATA, Wanted())


@pytest.mark.parametrize("limit", ["max_series", "max_values"])
def test_a_request_past_a_limit_is_refused_by_its_name(publish, monkeypatch, limit):
    publish("a", gauge("A"), gauge("B"))
    monkeypatch.setenv(f"HYDROBROKER_{limit.upper()}", "1")
    with Broker() as limited, pytest.raises(UsageError, match=limit):
        limited.get(source="a")
