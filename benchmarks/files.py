"""Reading tables, serving a week of a large file, and harvesting many series."""

import json
import os
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from benchmarks.formats import MILLION, PEER_SCRIPT, PEERS
from benchmarks.measure import HYDROBROKER, Run, run, seconds, show
from broker import Broker
from broker.formats.base import read_file
from broker.model.options import ReadOptions
from tests.support import http_server

TIMES = pd.date_range("1995-01-01", periods=MILLION, freq="15min")
VALUES = np.random.default_rng(1).gamma(2, 50, MILLION).round(2)
TABLES = {
    "plain": ({"station": "A1", "time": TIMES, "flow (m3/s)": VALUES, "flag": "A"}, {}),
    "German": (
        {"Datum": TIMES, "Abfluss [m³/s]": VALUES},
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M", "encoding": "cp1252"},
    ),
    "1,000 quoted stations": (
        {
            "station": np.repeat([f"S{each}, upper" for each in range(1000)], 1000),
            "date": np.tile(pd.date_range("2000", periods=1000), 1000),
            "flow": VALUES,
        },
        {"date_format": "%m/%d/%Y"},
    ),
}


def measure(folder: Path) -> None:
    _rdb(folder / "in.rdb")
    for name, (columns, saving) in TABLES.items():
        pd.DataFrame(columns).to_csv(path := folder / f"{name}.csv", index=False, **saving)
        assert np.isclose(sum(each.value.sum() for each in read_file(path, ReadOptions()).series), VALUES.sum())
        own = seconds(lambda path=path: read_file(path, ReadOptions()), 3)
        whole = run(HYDROBROKER, "convert", path, folder / "out.nc")
        show(f"Read 1M rows of CSV, {name}", f"{own:.2f} s; `convert` to NetCDF {whole}", "under 2 s", own < 2)
    _week(folder, folder / "plain.csv")
    small, large = (_harvest(folder, count) for count in (20_000, 200_000))
    show("Harvest 200,000 series from an OGC API", f"{large}; 20,000: {small}", "under 1 GB", large.megabytes < 1000)


def _rdb(path: Path) -> None:
    names = "agency_cd site_no datetime tz_cd 7_00060 7_00060_cd".split()
    with path.open("w") as file:
        file.write("# Generated\n" + "\t".join(names) + "\n5s\t15s\t20d\t6s\t14n\t10s\n")
        table = pd.DataFrame(dict(zip(names, ("USGS", "01541000", TIMES, "EST", VALUES, "A"), strict=True)))
        table.to_csv(file, sep="\t", index=False, header=False, date_format="%Y-%m-%d %H:%M")
    other, total = map(float, run(PEERS, PEER_SCRIPT, "dataretrieval", path).output.split())
    assert np.isclose(read_file(path, ReadOptions()).series[0].value.sum(), total)
    own = seconds(lambda: read_file(path, ReadOptions()), 3)
    show(
        "Read 1M values of RDB", f"{own:.2f} s; dataretrieval {other:.2f} s; {other / own:.1f}x", "3x", other / own >= 3
    )


def _week(folder: Path, path: Path) -> None:
    os.utime(path, (0, 0))
    with Broker(folder / "home") as broker:
        broker.add_source("s", "files", path, settings={"timezone": "UTC"})
        broker.harvest("s")
        years = iter(range(2000, 2020))

        def week() -> None:
            year = next(years)
            assert broker.get(source="s", start=f"{year}-03-01", end=f"{year}-03-07").sizes["time"] == 7 * 96

        first, later = seconds(week), seconds(week, 15)
        asked = ("--source", "s", "--start", "2021-03-01", "--end", "2021-03-07", "--output", folder / "week.csv")
        anew = run(HYDROBROKER, "--home", broker.home, "get", *asked)
    result = f"first {first:.2f} s; other weeks {later * 1000:.0f} ms; in a new process {anew}"
    show("One week of a file of 1M rows", result, "10x the first", first / later >= 10)


def _harvest(folder: Path, count: int) -> Run:
    def answer(call):
        asked = httpx.URL(call.path).params
        if "id" in asked:
            return json.dumps(
                {
                    "features": [
                        {"id": id, "properties": {"monitoring_location_name": id}} for id in asked["id"].split(",")
                    ]
                }
            )
        start, about = int(asked.get("offset", 0)), {"computation_period_identifier": "Daily", "statistic_id": "00003"}
        about |= {"parameter_code": "00060", "parameter_name": "Discharge", "unit_of_measure": "ft^3/s"}
        features = [
            {
                "id": str(at),
                "geometry": {"coordinates": [-at % 100, at % 60]},
                "properties": about | {"monitoring_location_id": f"USGS-{at // 4}"},
            }
            for at in range(start, start + 10_000)
        ]
        onward = [{"rel": "next", "href": f"?offset={start + 10_000}"}] * (start + 10_000 < count)
        return json.dumps({"features": features, "links": onward})

    home = folder / f"home{count}"
    with http_server(answer) as (url, _), Broker(home) as broker:
        broker.add_source("s", "usgs", url)
        done = run(HYDROBROKER, "--home", home, "harvest")
        assert broker.search().total == count
    return done
