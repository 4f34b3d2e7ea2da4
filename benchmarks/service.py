"""A server under load on a million series, beside a hung provider, and on both catalogue engines."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import httpx

from benchmarks import catalogue
from benchmarks.iso_records import write_records
from benchmarks.measure import CLIENTS, HYDROBROKER, Asked, crowd, run, seconds, served, show
from broker import Broker
from tests.provider import daily, providing
from tests.servers import OpenSearch, running

MINUTES, STUCK = 5, 100


def mixed(chance: Random) -> Asked:
    west, word = chance.randrange(-180, 140), "".join(chance.choices(catalogue.SYLLABLES, k=3))
    box, tile = f"{west},-20,{west + 40},20", "width=256&height=256&format=image/png&crs=CRS:84&styles="
    paths = (
        f"/om-api/observations?limit=20&observedProperty=caudal&west={west}&east={west + 40}",
        f"/om-api/features?limit=20&country={chance.choice(catalogue.COUNTRIES)}",
        f"/oapi/collections/discovery-metadata/items?q={word}",
        f"/oapi/collections/stations/items?bbox={box}",
        f"/opensearch/query?st=river+{word}",
        "/csw?service=CSW&version=2.0.2&request=GetRecords&typeNames=csw:Record&resultType=results"
        f"&constraintLanguage=CQL_TEXT&constraint=AnyText+like+'{word}'",
        f"/wms?service=WMS&version=1.3.0&request=GetMap&layers=stations&{tile}&bbox={box}",
        f"/om-api/observations?provider=gauges&localFeatureIdentifier=G{chance.randrange(STUCK)}&includeData=true&format=csv",
    )
    return str(httpx.URL(chance.choice(paths))), None


def megabytes(pid: int) -> float:
    """Of it and its children, without the mapped files that the system can drop."""
    status = Path(f"/proc/{pid}/status").read_text()
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(status.partition("RssAnon:")[2].split()[0]) / 1000 + sum(megabytes(int(each)) for each in children)


def under_load(home: Path, records: Path) -> None:
    def harvest() -> None:
        while not done.is_set():
            write_records(records, 20_000 + len(harvests))
            subprocess.run([HYDROBROKER, "--home", home, "harvest", "iso"], check=True, stdout=subprocess.DEVNULL)
            harvests.append(records.rename(records.with_name(f"old{len(harvests)}")))

    pids, done, harvests, memory, times, errors = [], threading.Event(), [], [], [], []
    with served(home, pids.append, workers=2) as url, ThreadPoolExecutor() as pool:
        crowd(url, mixed, 10)
        harvesting = pool.submit(harvest)
        try:
            for _ in range(MINUTES):
                for whole, part in zip((times, errors), crowd(url, mixed, 60), strict=True):
                    whole += part
                memory.append(megabytes(pids[0]))
        finally:
            done.set()
        harvesting.result()
    result = f"{len(times) / MINUTES / 60:.0f} a second; median {statistics.median(times) * 1000:.0f} ms; "
    result += f"{len(errors)} errors; {len(harvests)} harvests {''.join(errors[:1])}"
    show(f"{CLIENTS} clients for {MINUTES} minutes, two processes", result, "no errors", not errors)
    result = ", ".join(f"{each:.0f}" for each in memory) + " MB"
    show("Their memory, minute by minute", result, "last within 1.15x of second", memory[-1] < 1.15 * memory[1])


def beside_a_hung_provider(home: Path, hang: Callable[[threading.Event], None]) -> None:
    def search() -> float:
        return seconds(lambda: http.get("/oapi/collections/discovery-metadata/items?q=rain").raise_for_status(), 101)

    limits, release = httpx.Limits(max_connections=None), threading.Event()
    with served(home) as url, httpx.Client(base_url=url, trust_env=False, timeout=120, limits=limits) as http:
        idle = min(search(), search())
        hang(release)
        with ThreadPoolExecutor(STUCK) as pool:
            path = (
                "/om-api/observations?provider=gauges&includeData=true&useCache=false&localFeatureIdentifier=G{}".format
            )
            stuck = [pool.submit(http.get, path(each)) for each in range(STUCK)]
            time.sleep(3)
            busy, waiting = search(), sum(not each.done() for each in stuck)
            release.set()
    result = f"{busy * 1000:.1f} ms; idle {idle * 1000:.1f} ms; {busy / idle:.2f}x"
    show(f"Search while {waiting} requests hang", result, "within 2x", busy < 2 * idle and waiting == STUCK)


def on_both_engines(home: Path) -> None:
    program = f"from benchmarks.catalogue import queries; queries({str(home)!r})"
    embedded = json.loads(run(sys.executable, "-c", program).output)
    with running(OpenSearch) as (server,):
        show(
            "Move the catalogue to OpenSearch",
            str(run(HYDROBROKER, "--home", home, "catalogue", "move", url := server.url())),
        )
        os.environ["HYDROBROKER_CATALOGUE_URL"] = url
        cluster = [json.loads(run(sys.executable, "-c", program).output) for _ in range(2)][1]  # Java has warmed up
        del os.environ["HYDROBROKER_CATALOGUE_URL"]
    for kind, (median, _, total) in embedded.items():
        result = f"embedded {median * 1000:.0f} ms; OpenSearch {cluster[kind][0] * 1000:.0f} ms"
        show(f"Both engines: {kind}", result, "the same count", total == cluster[kind][2])


def measure(folder: Path) -> None:
    gauges = (daily(f"G{each}", "2020-01-01", range(365)) for each in range(STUCK))
    with Broker(folder / "home") as broker, providing(broker, *gauges, source="gauges") as provider:
        for number in range(catalogue.SOURCES):
            catalogue.publish(broker, number, catalogue.entries(number))
        beside_a_hung_provider(
            broker.home, lambda release: setattr(provider, "instead", lambda _: release.wait() and None)
        )
        on_both_engines(broker.home)
        (records := folder / "records").mkdir()
        broker.add_source("iso", "files", records)
        records.rmdir()
        under_load(broker.home, records)
