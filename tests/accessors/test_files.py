import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from broker import ProviderError, UsageError
from tests.catalogues import add, folder_of, iso
from tests.support import AGENCY_FORMATS, OWN_FORMATS, gauge, http_server, store, value_files, waterml2, written


def harvested(broker, location, **settings):
    broker.add_source("s", "files", location, settings=settings)
    return broker.harvest("s")


def aged(path, seconds):
    os.utime(path, (seconds, seconds))


@pytest.mark.parametrize("name", value_files(OWN_FORMATS + AGENCY_FORMATS))
def test_every_recorded_file_is_harvested_and_served_whole(corpus, broker, name, tmp_path):
    expected = value_files(OWN_FORMATS + AGENCY_FORMATS)[name]
    report = harvested(broker, corpus / name)
    assert (report.records, report.problems) == (len(expected), [])
    if expected:
        broker.download(tmp_path / "out.csv", source="s", unit="original")
        table = pd.read_csv(tmp_path / "out.csv", low_memory=False)
        assert table.value.count() == sum(each["count"] for each in expected)
        assert table.value.sum() == pytest.approx(sum(each["sum"] for each in expected), rel=1e-6)


def test_pieces_in_several_files_and_units_are_one_series_and_the_newer_file_wins(broker, tmp_path):
    aged(store(tmp_path / "in/z.xml", [gauge(values=[1, 2, 3])]), 1000)
    aged(store(tmp_path / "in/deeper/a.xml", [gauge(unit="l/s", values=[30_000, 4000], start="2021-03-03")]), 2000)
    (tmp_path / "in/README.txt").write_text("Not data")
    report = harvested(broker, tmp_path / "in")
    assert (report.records, report.problems) == (1, [])
    assert broker.get(source="s").river_discharge.values.tolist() == [[1, 2, 30, 4]]


def test_a_file_that_breaks_is_reported_and_its_series_is_never_served_short(broker, tmp_path):
    store(tmp_path / "in/a.xml", [gauge()])
    second = store(tmp_path / "in/b.xml", [gauge(start="2021-04-01")])
    harvested(broker, tmp_path / "in")
    second.write_bytes(second.read_bytes()[:-50])
    assert [problem.item for problem in broker.harvest("s").problems] == ["b.xml"]
    with pytest.raises(ProviderError, match="b.xml.*cut short") as error:
        broker.get(source="s")
    assert str(tmp_path) not in str(error.value)


def test_a_changed_file_is_read_again(broker, tmp_path):
    aged(store(tmp_path / "in/a.nc", [gauge("A"), gauge("B")], "netcdf"), 1000)
    harvested(broker, tmp_path / "in")
    broker.get(source="s")
    store(tmp_path / "in/a.nc", [gauge("A", values=[9]), gauge("B")], "netcdf")
    assert broker.get(station="A").river_discharge.values.tolist() == [[9]]


def test_files_that_name_no_station_are_not_taken_for_one_series(broker, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "ab":
        (tmp_path / f"in/{name}.xml").write_text(waterml2(("2021-03-01T01:00:00Z", 1), feature=""))
    assert harvested(broker, tmp_path / "in").records == 2


def test_a_url_is_harvested_and_fetched(broker):
    with http_server(lambda call: written([gauge("A"), gauge("B")], "netcdf")) as (url, _):
        assert harvested(broker, f"{url}/export?format=nc").records == 2
        assert broker.get(source="s").river_discharge.shape == (2, 3)


def test_a_grid_is_a_record_of_its_own_kind_and_is_served_as_netcdf(broker, tmp_path):
    rain = xr.DataArray(
        np.arange(24.0).reshape(4, 2, 3), dims=("time", "lat", "lon"), attrs={"units": "mm", "long_name": "Pluie"}
    )
    axes = {"time": pd.date_range("2021-03-01", periods=4), "lat": [10.0, 20], "lon": [170.0, 180, 190]}
    store(tmp_path / "in/gauge.xml", [gauge(name="Rain", unit="mm")])
    xr.Dataset({"rain": rain}, axes).to_netcdf(tmp_path / "in/grid.nc")
    assert not harvested(broker, tmp_path / "in", licence="CC0").problems
    (grid,) = broker.search("precipitation", kind="grid")
    assert grid.bbox == (170, 10, -170, 20)

    broker.download(tmp_path / "out.nc", grid.id, start="2021-03-02", end="2021-03-03")
    served = xr.load_dataset(tmp_path / "out.nc")
    assert (served.rain.values.tolist(), served.license) == (rain[1:3].values.tolist(), "CC0")
    with pytest.raises(UsageError, match="grid is served as NetCDF"):
        broker.download(tmp_path / "out.csv", grid.id)
    assert "precipitation" in broker.get(search="rain")


def test_a_large_folder_is_read_by_several_processes_to_the_same_result(broker, tmp_path, monkeypatch):
    folder = folder_of(
        tmp_path / "many", *(iso(f"r{number}", f"Title {number}") for number in range(450)), "<MD_Metadata>"
    )
    store(folder / "values.xml", [gauge()])
    assert add(broker, "s", folder).added == 451
    monkeypatch.setattr("broker.formats.inventory.MANY_FILES", 400)
    report = broker.harvest("s")
    assert (report.records, report.changed, [problem.item for problem in report.problems]) == (451, 0, ["450.xml"])
