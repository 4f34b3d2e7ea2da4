"""Downloads of many series."""

import hashlib
import json
import struct
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import broker as package
from tests.provider import daily
from tests.support import gauge

GAUGES = [daily(f"G{number:02}", "2020-01-01", [number, -9999]) for number in range(30)]


def manifest(path):
    return json.loads(path.with_name(f"{path.name}.manifest.json").read_bytes())


def test_one_failure_spoils_nothing_and_a_second_run_fetches_only_that(provide, cli, tmp_path):
    service = provide(*GAUGES, licence="CC BY 4.0", attribution="Generated Agency")
    service.instead = lambda code: code == "G14" and (500, "oops")
    command = ("get", "--source", "s", "--end", "2020", "-o", path := tmp_path / "q.nc")
    assert cli(*command).exit_code == 3 and "G14" in xr.load_dataset(path).partial
    written = manifest(path)
    assert written["outcomes"] == {"delivered": 29, "failed": 1} and "HTTP 500" in written["series"][14]["reason"]
    assert written["checksum"] == f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
    line, points = written["series"][7], struct.pack(
        "<2q2d", 1577836800 * 10**6, 1577923200 * 10**6, 7, float("nan")
    )
    assert line["checksum"] == f"sha256:{hashlib.sha256(points).hexdigest()}"
    assert (line["licence"], line["values"], line["missing"], line["last"]) == ("CC BY 4.0", 2, 1, "2020-01-01")
    assert line["citation"].startswith("Generated Agency. Discharge at Gauge G07 (station G07). Retrieved on 20")
    service.instead, service.asked = None, []
    assert cli(*command).exit_code == 0 and [code for code, *_ in service.asked] == ["G14"]
    assert xr.load_dataset(path).river_discharge[:, 0].values.tolist() == list(range(30))


def test_a_run_that_is_killed_goes_on_where_it_was_even_without_the_cache(broker, provide, cli, tmp_path):
    service = provide(*GAUGES, cache="false", concurrency=1)
    reached, killed = threading.Event(), threading.Event()
    service.instead = lambda code: code == "G20" and (reached.set() or killed.wait(60)) and "too late"
    command = ("get", "--source", "s", "-o", str(path := tmp_path / "q.csv"))
    with subprocess.Popen([sys.executable, "-m", "broker", *command]) as run:
        assert reached.wait(60)
        assert "already running" in cli(*command).stderr
        run.kill()
    killed.set()
    assert not path.exists()
    service.instead, service.asked = None, []
    result = cli(*command)
    assert "went on from an interrupted run" in result.stderr and 0 < len(service.asked) <= 12
    assert pd.read_csv(path).value.dropna().tolist() == list(range(30))
    assert not list((broker.home / "downloads").iterdir())
    assert cli(*command).stderr == "" and len(service.asked) > 30


def test_progress_counts_every_series(broker, provide, tmp_path):
    provide(*GAUGES)
    seen = []
    broker.download(tmp_path / "q.parquet", source="s", progress=lambda *counts: seen.append(counts))
    assert seen == [(done, 30) for done in range(31)]


@pytest.mark.parametrize("hourly", [False, True])
def test_a_file_is_the_same_however_few_rows_are_written_at_a_time(broker, publish, tmp_path, monkeypatch, hourly):
    series = [
        gauge(
            f"G{n}",
            ["Discharge", "Stage"][n % 2],
            ["m3/s", "m"][n % 2],
            np.arange(n),
            f"2021-03-{n + 1:02}",
            hourly=hourly and n == 5,
        )
        for n in range(12)
    ]
    publish("a", *series)
    broker.download(tmp_path / "whole.nc", source="a")
    monkeypatch.setattr("broker.formats.netcdf.cf._BLOCK", 13)
    broker.download(tmp_path / "blocks.nc", source="a")
    whole, blocks = (
        xr.load_dataset(tmp_path / name).drop_vars(["river_discharge_record", "water_level_record"], errors="ignore")
        for name in ("whole.nc", "blocks.nc")
    )
    xr.testing.assert_equal(whole.water_level, blocks.water_level)
    xr.testing.assert_equal(package.read(tmp_path / "blocks.nc").river_discharge, whole.river_discharge)
    assert blocks.river_discharge.sum() == sum(sum(range(n)) for n in range(0, 12, 2))
