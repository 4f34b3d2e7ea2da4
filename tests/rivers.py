"""A served broker whose generated series and grids hold the cases that data interfaces get wrong."""

from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import xarray as xr

from broker import Broker
from tests.catalogues import add, address
from tests.provider import Gauge, daily, providing
from tests.support import gauge, serving, store


class Case(NamedTuple):
    """What a provider holds, and what every interface must give for it: (UTC time or date, value, flags)."""

    gauge: Gauge
    points: list


def _flagged(value, flags):
    return value, f'qualifiers="{flags}"'


# Clocks go back at 03:00, so the provider's 02:00 comes twice.
_AUTUMN = {
    "2021-10-31T01:00:00+02:00": 1.25,
    "2021-10-31T02:00:00+02:00": _flagged(0.1, "ice"),
    "2021-10-31T02:00:00+01:00": -9999,
    "2021-10-31T03:00:00+01:00": _flagged(12345.678, "ice x"),
    "2021-10-31T06:00:00+01:00": -0.003,
}
_DAYS = {"2020-02-28T00:00:00": 10.5, "2020-02-29T00:00:00": _flagged(0, "ice"), "2020-03-01T00:00:00": -9999}
_DAYS |= {"2020-03-04T00:00:00": 1e-05}
CASES = {
    "autumn": Case(
        Gauge("H1", _AUTUMN, "Water level", "m", minutes=60),
        [
            ("2021-10-30T23:00", 1.25, ""),
            ("2021-10-31T00:00", 0.1, "ice"),
            ("2021-10-31T01:00", None, "nodata"),
            ("2021-10-31T02:00", 12345.678, "ice x"),
            ("2021-10-31T05:00", -0.003, ""),
        ],
    ),
    # Ten hours east, each day starts on the date before in UTC.
    "daily": Case(
        daily("D1", "2020-01-01", [], zone="+10:00"),
        [
            ("2020-02-28T00:00", 10.5, ""),
            ("2020-02-29T00:00", 0, "ice"),
            ("2020-03-01T00:00", None, "nodata"),
            ("2020-03-04T00:00", 1e-05, ""),
        ],
    ),
}
CASES["daily"].gauge.points = _DAYS
HIDDEN_PLACE = (-70, -30)


def grid(name="precipitation", west=0):
    """Two days of 3 by 4 cells, a degree wide; each value is 100 * day + 10 * row + column, but one is missing."""
    day, row, column = np.indices((2, 3, 4))
    values = (100.0 * day + 10 * row + column).astype(np.float32)
    values[1, 0, 0] = np.nan
    axes = {
        "time": np.array(["2021-01-01", "2021-01-02"], "M8[ns]"),
        "lat": ("lat", [45.5, 46.5, 47.5], {"units": "degrees_north"}),
        "lon": ("lon", west + np.arange(4) + 0.5, {"units": "degrees_east"}),
    }
    return xr.Dataset({name: (tuple(axes), values, {"units": "mm", "long_name": name})}, axes, {"title": "Generated"})


@contextmanager
def rivers(folder):
    """Two agencies share the code A1, and one has two series of a variable there. `open` leaves out one gauge and grid."""
    loire = {"station_name": "Loire <&> d'Or", "at": (2, 47)}
    north = [
        gauge("A1", values=(1, 2, 3), method="left", **loire),
        gauge("A1", values=(4, 5, 6), method="right", **loire),
        gauge("A1", "Water level", "m", (7, 8, 9), hourly=True, **loire),
        gauge("S1", values=(10, 20, 30), station_name="Seine", at=(2.5, 49)),
        gauge("Z9", "Zinc", "mg/l", (777.25, 777.5), "1987-06-05", HIDDEN_PLACE, station_name="Secretville"),
    ]
    store(folder / "north/all.nc", north, "netcdf")
    store(folder / "south/all.nc", [gauge("A1", values=(40, 50), station_name="Ebro", at=(0.5, 41))], "netcdf")
    (folder / "grids").mkdir()
    grid().to_netcdf(folder / "grids/rain.nc")
    grid("secretrain", west=-120).to_netcdf(folder / "grids/far.nc")
    (folder / "view.yaml").write_text("id: open\ntitle: Open\nwhere: {not: {bbox: [-180, -90, -20, 90]}}")
    with Broker(folder / "home") as broker, providing(broker, *(each.gauge for each in CASES.values()), source="cases"):
        for source in ("north", "south", "grids"):
            assert not add(broker, source, folder / source, country="FRA").problems
        broker.add_view(folder / "view.yaml")
        records, token = list(broker.gate().records()), broker.add_token("reader")

        def record(**facts):
            def has(each):
                own = {"code": each.station.code, "source": each.source, "name": each.variable.name}
                return (own | {"method": each.method}).items() >= facts.items()

            (found,) = filter(has, records)
            return found

        with serving(broker) as http:
            yield SimpleNamespace(
                broker=broker, http=http, url=address(http), record=record, folder=folder, token=token
            )
