"""Harvesting and fetching from generated providers on loopback."""

import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np

from benchmarks.measure import HYDROBROKER, run, seconds, show
from broker import Broker
from tests.support import gauge, http_server, store, values, waterml1

SOURCES, SITES, DELAY = 5, 100, 0.2
SITE = """<site><siteInfo><siteName>Generated</siteName><siteCode network="N">S{}</siteCode></siteInfo><seriesCatalog>
<series><variable><variableCode>Q</variableCode><variableName>Discharge</variableName>
<unit><unitAbbreviation>cfs</unitAbbreviation></unit></variable></series></seriesCatalog></site>"""


def measure(folder: Path) -> None:
    year = values(*((f"{day}T00:00:00Z", 1.5) for day in np.datetime64("2020-01-01") + np.arange(365)))

    def answer(call):
        if "GetSites" in call.path:
            return f"<sitesResponse>{''.join(map(SITE.format, range(SITES)))}</sitesResponse>"
        time.sleep(DELAY)
        return waterml1(year, unit="cfs", code=httpx.URL(call.path).params["location"].removeprefix("N:"))

    with ExitStack() as stack, Broker(folder / "home") as broker, httpx.Client(trust_env=False) as client:
        urls = [stack.enter_context(http_server(answer))[0] + "/rest/1_1" for _ in range(SOURCES)]
        for number, url in enumerate(urls):
            broker.add_source(f"s{number}", "wof", url)
            broker.harvest(f"s{number}")
        own = run(HYDROBROKER, "--home", broker.home, "get", "--variable", "discharge", "--output", folder / "out.nc")
        assert f"of {SOURCES * SITES} series" in own.output
        loop = seconds(lambda: [client.get(f"{url}/GetValues?location=N:S{n}") for url in urls for n in range(SITES)])
        result = f"{own}; a loop that only downloads {loop:.0f} s; {loop / own.seconds:.1f}x"
        show("Get 500 series from 5 providers that take 200 ms", result, "15x", loop / own.seconds >= 15)

    many = [gauge(str(number), values=np.arange(10.0)) for number in range(5000)]
    source = store(folder / "many.xml", many, "waterml1")
    show(
        "WaterML 1.1 to NetCDF, 5,000 series of 10 values", str(run(HYDROBROKER, "convert", source, folder / "out.nc"))
    )
