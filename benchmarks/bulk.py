"""Thirty years of daily values: for 2,000 gauges in one file, and for one gauge from the cache."""

import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import httpx
import netCDF4
import numpy as np

from benchmarks.measure import HYDROBROKER, run, seconds, served, show
from broker import Broker
from broker.orchestrator import harvest
from tests.provider import Service, daily
from tests.support import http_server

GAUGES, DAYS = 2000, 10_958
NAMES = [
    *(("Discharge", "cfs"), ("Débit moyen journalier", "l/s"), ("Wasserstand", "cm"), ("Chuva", "mm")),
    *(("Temperature, water", "deg C"), ("Nitrate as N", "mg/L"), ("Battery voltage", "V"), ("Vannføring", "m³/s")),
]


def _measure_download(folder: Path) -> None:
    numbers = np.random.default_rng(0).lognormal(3, 1, DAYS).round(2)
    template = daily("CODE", "1991-01-01", numbers, unit="cfs", zone="-05:00")
    template.points = {time.replace("Z", "-05:00"): value for time, value in template.points.items()}
    ends = {time: 0 for time in (min(template.points), max(template.points))}
    listing = Service([daily(f"G{number}", "1991-01-01", [0], unit="cfs", zone="-05:00") for number in range(GAUGES)])
    for gauge in listing.gauges:
        gauge.points = ends
    reply = Service([template]).values("CODE", template.variable_code, "0", "9")

    def answer(call):
        if "GetSites" in call.path:
            return listing(call)
        return reply.replace("CODE", httpx.URL(call.path).params["location"].removeprefix("N:"))

    with http_server(answer) as (url, _), Broker(folder / "home") as broker:
        broker.add_source("s", "wof", f"{url}/rest/1_1")
        broker.harvest("s")
        period = ("--start", "1991", "--end", "2020")
        command = (HYDROBROKER, "--home", broker.home, "get", "--variable", "discharge", "--every", "1D", *period)
        for state in ("from the provider", "from the cache"):
            pull = run(*command, "--output", folder / "all.nc")
            show(f"{GAUGES:,} gauges x 30 years to NetCDF, {state}", str(pull), "under 1.5 GB", pull.megabytes < 1500)
        with netCDF4.Dataset(folder / "all.nc") as file:
            assert file["river_discharge"].shape == (GAUGES, DAYS)
            np.testing.assert_allclose(file["river_discharge"][-1], numbers * 0.3048**3)
        show("The cache that holds them", f"{(broker.home / 'cache.sqlite').stat().st_size / 1e6:.0f} MB")
        _measure_cached(broker, folder)


def _measure_cached(broker: Broker, folder: Path) -> None:
    ids = [record.id for record in broker.search(limit=15)]

    def timed(name: str, serve, target: bool = True) -> None:
        for id in ids:
            serve(id)
        each = statistics.median(seconds(partial(serve, id)) for id in ids)
        verdict = ("under 30 ms", each < 0.03) if target else ()
        show(f"A cached 30-year daily series: {name}", f"{each * 1000:.1f} ms", *verdict)

    timed("Python", lambda id: broker.get(id, start=1991, end=2020))
    timed("Python, as monthly means", lambda id: broker.get(id, start=1991, end=2020, every="1mo"), False)
    with served(broker.home) as url, httpx.Client(trust_env=False) as client:
        query = f"{url}/om-api/observations?includeData=true&beginPosition=1991&endPosition=2020&observationIdentifier="
        for format in ("json", "csv", "netcdf"):
            timed(
                f"O&M API, {format}",
                lambda id, format=format: client.get(f"{query}{id}&format={format}").raise_for_status(),
                format != "netcdf",
            )
    shown = run(HYDROBROKER, "--home", broker.home, "search", "--min-complete", "90", "--json", repeat=3)
    assert json.loads(shown.output)["total"] == GAUGES
    show(f"Cold CLI search by completeness, {GAUGES:,} known", f"{shown.seconds:.2f} s")


def harvest_timing(home: str) -> None:
    """Prints the CPU time of a harvest in a new process, and how much of that is augmentation."""
    spent, augment = [0.0], harvest.augment

    def timed(*arguments):
        start = time.thread_time()
        record = augment(*arguments)
        spent[0] += time.thread_time() - start
        return record

    with Broker(home) as broker, patch.object(harvest, "augment", timed):
        start = time.process_time()
        broker.harvest("s")
        print(time.process_time() - start, spent[0])


def _measure_augmentation(folder: Path) -> None:
    gauges = [
        daily(f"G{station}", "1991-01-01", [0, 0], name=f"{name} {station % 50}" if station % 2 else name, unit=unit)
        for station in range(2500)
        for name, unit in NAMES
    ]
    with http_server(Service(gauges)) as (url, _), Broker(folder / "augmented") as broker:
        broker.add_source("s", "wof", f"{url}/rest/1_1")
        program = "import sys; from benchmarks.bulk import harvest_timing; harvest_timing(sys.argv[1])"
        whole, part = map(float, run(sys.executable, "-c", program, broker.home).output.split())
    added = part / (whole - part)
    show(
        f"Augmentation in a harvest of {len(gauges):,} series",
        f"{part:.2f} of {whole:.1f} s; adds {added:.1%}",
        "under 10%",
        added < 0.1,
    )


def measure(folder: Path) -> None:
    _measure_augmentation(folder)
    _measure_download(folder)
