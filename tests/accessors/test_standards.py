"""THREDDS with real NetCDF files, a database, and one broker as the source of another. The data are generated."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from broker import Broker, ProviderError, UsageError
from broker.model.series import Quality
from tests.support import gauge, http_server, serving, store

CATALOG = """<catalog xmlns="http://www.unidata.ucar.edu/namespaces/thredds/InvCatalog/v1.0" xmlns:xlink="http://www.w3.org/1999/xlink">
<service name="all" serviceType="Compound" base=""><service name="http" serviceType="HTTPServer" base="/files/"/></service>
<dataset name="Rivers"><metadata inherited="true"><serviceName>all</serviceName><documentation type="rights">CC0</documentation></metadata>
{}<catalogRef xlink:href="catalog.xml"/><catalogRef xlink:href="http://127.0.0.1:9/catalog.xml"/></dataset></catalog>"""


def test_thredds_joins_station_files_and_serves_grids(broker, tmp_path):
    store(tmp_path / "2020.nc", [gauge(start="2020-03-01")], "netcdf")
    store(tmp_path / "2021.nc", [gauge(values=[4])], "netcdf")
    rain = xr.DataArray(np.ones((2, 2, 2)), dims=("time", "lat", "lon"), attrs={"units": "mm", "long_name": "Rain"})
    axes = {"time": pd.date_range("2021-03-01", periods=2), "lat": [1.0, 2], "lon": [1.0, 2]}
    xr.Dataset({"rain": rain}, axes).to_netcdf(tmp_path / "a grid.nc")
    (tmp_path / "broken.nc").write_bytes((tmp_path / "2020.nc").read_bytes()[:900])
    datasets = "".join(f'<dataset name="{each.name}" urlPath="{each.name}"/>' for each in tmp_path.glob("*.nc"))

    def answer(call):
        name = call.path.removeprefix("/files/").replace("%20", " ")
        return CATALOG.format(datasets) if name.endswith(".xml") else (tmp_path / name).read_bytes()

    with http_server(answer) as (url, _):
        broker.add_source("s", "thredds", f"{url}/catalog.html")
        report = broker.harvest("s")
        assert report.records == 2 and [each.item[-9:] for each in report.problems] == ["broken.nc"]
        assert broker.get(variable="discharge").river_discharge.dropna("time").values.tolist() == [[1, 2, 3, 4]]
        (grid,) = broker.search(kind="grid")
        assert grid.licence == "CC0" and broker.get(grid, start="2021-03-02").rain.shape == (1, 2, 2)
        broker.change_source("s", {"max_datasets": 3})
        assert "max_datasets" in str(broker.harvest("s").problems) and broker.search().total == 2


SERIES = "SELECT code AS station, 'Flow' AS variable, 'l/s' AS unit, name, lat AS latitude, lon AS longitude, '+02:00' AS timezone FROM gauges"
VALUES = (
    "SELECT at AS time, q AS value, mark AS flags FROM readings WHERE code = :station AND at BETWEEN :start AND :end"
)
AWKWARD = "7' OR '1'='1"


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a b.sqlite")) as connection, connection:
        connection.executescript(
            "CREATE TABLE gauges (code, name, lat, lon); CREATE TABLE readings (code, at, q, mark)"
        )
        connection.executemany("INSERT INTO gauges VALUES (?, 'Río', 47, 2)", [("00417",), (AWKWARD,)])
        readings = [("00417", "2021-03-01 10:00", 1500, "estimated"), ("00417", "2021-03-02T10:00:00", None, None)]
        connection.executemany(
            "INSERT INTO readings VALUES (?, ?, ?, ?)", [*readings, (AWKWARD, "2021-03-01 10:00", 9, "")]
        )
    return f"sqlite:///{path}"


def test_a_database_is_published_by_two_queries_and_codes_stay_data(broker, database, rows):
    broker.add_source("s", "sql", database, settings={"series": SERIES, "values": VALUES})
    assert broker.harvest("s").records == 2 and broker.check_source("s").problems == []
    assert rows("time value quality", station="00417") == [
        "2021-03-01T08:00:00Z 1.5 estimate",
        "2021-03-02T08:00:00Z missing",
    ]
    assert rows("value", station=AWKWARD) == ["0.009"]


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        ("SELECT code FROM gauges", "no column named station"),
        ("SELECT * FROM wells", "no such table"),
        ("DELETE FROM gauges", "readonly"),
    ],
)
def test_a_wrong_query_is_explained(broker, database, series, cause):
    broker.add_source("s", "sql", database, settings={"series": series, "values": VALUES})
    assert cause in str(broker.harvest("s").problems)


@pytest.mark.parametrize(
    ("url", "values", "cause"),
    [
        ("postgresql://me:secret@127.0.0.1:9/db", VALUES, "password_env"),
        ("sqlite:///nowhere.sqlite", VALUES, "no file"),
        ("nonsense", VALUES, "SQLAlchemy URL"),
        ("postgresql://127.0.0.1:9/db", "SELECT * FROM readings", "must choose a series"),
    ],
)
def test_a_database_that_could_leak_or_mislead_is_refused(broker, url, values, cause):
    with pytest.raises(UsageError, match=cause):
        broker.add_source("s", "sql", url, settings={"series": SERIES, "values": values})


@pytest.fixture
def other(tmp_path):
    """The address of a second broker, which has a private source too."""
    hourly = gauge("B", "Water level", "cm", hourly=True, at=(100, 10))
    hourly.quality[:] = Quality.ESTIMATE
    store(tmp_path / "in/a.nc", [gauge("A", unit="l/s", values=[1000, np.nan, 3000], licence="CC0"), hourly], "netcdf")
    store(tmp_path / "private/a.nc", [gauge("P")], "netcdf")
    with Broker(tmp_path / "other") as far, serving(far) as client:
        for id in ("in", "private"):
            far.add_source(id, "files", tmp_path / id, private=id == "private")
            far.harvest(id)
        yield str(client.base_url), far.add_token("near", sources=["private"])


@pytest.mark.parametrize("mode", ["harvest", "live"])
def test_another_broker_s_series_arrive_whole(broker, other, rows, add_view, mode):
    broker.add_source("s", "whos", other[0], settings={"mode": mode})
    assert mode == "live" or broker.harvest("s").problems == []
    assert sorted(each.station.code for each in broker.search()) == ["A", "B"]
    (found,) = broker.search("débit", bbox="0,40,10,50")
    assert (found.licence, found.variable.statistic, found.variable.step) == ("CC0", "mean", "P1D")
    assert rows(ids=found.id) == rows(station="A") == ["2021-03-01 1", "2021-03-02", "2021-03-03 3"]
    assert rows("time value quality", variable="water level")[0] == "2021-03-01T00:00:00Z 0.01 estimate"
    add_view("id: v\ntitle: V\nwhere:\n  station: A\n  period: [2021-03-03, 2021-03-31]\n")
    assert rows(view="v") == ["2021-03-03 3"]


def test_a_token_for_another_broker_is_never_stored(broker, other, monkeypatch):
    url, token = other
    with pytest.raises(UsageError, match="token_env"):
        broker.add_source("s", "whos", f"{url}/token/{token}/om-api")
    monkeypatch.setenv("FAR", token)
    broker.add_source("s", "whos", f"{url}/token/{{token}}/om-api/", settings={"token_env": "FAR"})
    assert broker.harvest("s").records == 3
    monkeypatch.setenv("FAR", "hb-wrong")
    with pytest.raises(ProviderError, match="valid key"):
        broker.get(station="P")
