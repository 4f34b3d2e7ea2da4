"""The ozone workflow from request to result, and pushing values through SOS."""

import time
from datetime import date, datetime, timedelta
from pathlib import Path

import httpx

from benchmarks.measure import seconds, served, show
from broker import Broker
from broker.demo.ozone import write_generated
from tests.sensors.messages import insertion, observation, sensor


def measure(folder: Path) -> None:
    days = [date(2020, 9, each) for each in range(1, 7)]
    for day in days:
        write_generated(folder / "grids", day, step=0.25)
    with Broker(folder / "home") as broker:
        broker.add_source("omi", "omi", folder / "grids")
        token = broker.add_token("benchmark", ["run", "publish"])
    with served(folder / "home") as url, httpx.Client(
        base_url=f"{url}/token/{token}", trust_env=False, timeout=60
    ) as http:

        def run() -> None:
            reply = http.post("/oapi/processes/ozone/execution", json={"inputs": {"date": str(days.pop())}})
            for name in ("kmz", "geotiff", "netcdf", "png", "summary"):
                http.get(reply.json()[name]["href"]).raise_for_status()

        http.get("/health")
        first, usual = seconds(run), seconds(run, 5)
        show("Ozone at 0.25 degrees, to all five files", f"{usual:.2f} s; the first {first:.2f} s", "3 s", first < 3)
        http.post("/sos", content=sensor()).raise_for_status()
        times = (f"{datetime(2020, 1, 1) + timedelta(minutes=each):%Y-%m-%dT%H:%M:%SZ}" for each in range(10**6))
        for size, repeat in ((1, 100), (10_000, 3)):
            bodies = [insertion(*(observation(next(times), each) for each in range(size))) for _ in range(repeat)]
            start = time.perf_counter()
            for body in bodies:
                http.post("/sos", content=body).raise_for_status()
            show(f"InsertObservation of {size:,}", f"{(time.perf_counter() - start) / repeat * 1000:.0f} ms")
