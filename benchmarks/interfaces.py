"""The same values and the same stations through each interface of a running server."""

import os
from pathlib import Path

import httpx
import numpy as np

from benchmarks.catalogue import entries, publish
from benchmarks.measure import seconds, served, show
from broker import Broker
from tests.support import gauge, store

SOS, WOF = "/sos?service=SOS&version=2.0.0&request=", "/cuahsi_1_1.asmx/"
OM_API, ESRI = "/om-api/observations?observation={id}&includeData=true", "/ArcGIS/rest/services/WHOS/FeatureServer/0"
TEXTS = {
    "om-api, JSON": OM_API,
    "om-api, CSV": OM_API + "&format=CSV",
    "WaterOneFlow": WOF + "GetValues?site={code}&variable={variable}",
    "SOS, WaterML 2.0": SOS + "GetObservation&featureOfInterest={code}",
    "SOS, O&M": SOS + "GetObservation&featureOfInterest={code}&responseFormat=http://www.opengis.net/om/2.0",
    "gwis, RDB": "/gwis/iv?sites={code}&startDT=1900",
    "gwis, JSON": "/gwis/iv?sites={code}&startDT=1900&format=json",
    "THREDDS subset, CSV": "/thredds/ncss/{id}.nc?accept=csv",
    "THREDDS subset, XML": "/thredds/ncss/{id}.nc?accept=xml",
}
BINARY = {"THREDDS file": "/thredds/fileServer/{id}.nc", "OPeNDAP": "/thredds/dodsC/{id}.nc.dods"}
LISTS = {
    "om-api features": "/om-api/features",
    "WaterOneFlow GetSites": WOF + "GetSites",
    "HIS Central GetSites": "/hiscentral.asmx/GetSites",
    "SOS GetFeatureOfInterest": SOS + "GetFeatureOfInterest",
    "gwis site": "/gwis/site",
    "WaterOneFlow GetVariables": WOF + "GetVariables",
    "WaterOneFlow GetSiteInfo": WOF + "GetSiteInfo?site=00000007",
    "HIS Central services": "/hiscentral.asmx/GetWaterOneFlowServiceInfo",
    "SOS GetCapabilities": SOS + "GetCapabilities",
    "THREDDS catalogue": "/thredds/catalog.xml",
    "ESRI, a page": f"{ESRI}/query?where=1=1&outFields=*",
    "ESRI, a count by name": f"{ESRI}/query?where=name LIKE '%25River%25'&returnCountOnly=true",
    "WMS GetCapabilities": "/wms",
}


def measure(folder: Path) -> None:
    _values(folder)
    for stations in (100, 200_000):
        with Broker(home := folder / f"home{stations}") as broker:
            for number in range(10):
                publish(broker, number, entries(number, stations // 10))
        with served(home) as url, httpx.Client(base_url=url, trust_env=False, timeout=600) as client:
            for name, path in LISTS.items():
                took, size = _timed(client, path)
                show(f"{stations:,} stations: {name}", f"{took * 1000:,.0f} ms; {size / 1e3:,.0f} kB")
            _tiles(client, stations)


def _timed(client: httpx.Client, path: str) -> tuple[float, int]:
    """The median of some requests after the first, and the reply's size."""
    sizes = []

    def fetch() -> None:
        with client.stream("GET", path) as reply:
            reply.raise_for_status()
            sizes.append(sum(map(len, reply.iter_raw())))

    first = seconds(fetch)
    return seconds(fetch, 15 if first < 0.2 else 5 if first < 3 else 1), sizes[-1]


def _values(folder: Path) -> None:
    with Broker(folder / "home") as broker:
        for count in (1000, 1_000_000):
            numbers = np.random.default_rng(count).gamma(2, 50, count).round(2)
            series = gauge(f"G{count}", values=numbers, start="1905-01-01", hourly=True)
            os.utime(store(folder / f"files/{count}.nc", [series], "netcdf"), (0, 0))
        broker.add_source("s", "files", folder / "files")
        broker.harvest("s")
        records = sorted(broker.gate().records(), key=lambda each: len(each.station.code))
    with served(folder / "home") as url, httpx.Client(base_url=url, trust_env=False, timeout=600) as client:
        for record in records:
            facts = {"id": record.id, "code": record.station.code, "variable": record.variable_id}
            found = {name: _timed(client, path.format(**facts)) for name, path in (TEXTS | BINARY).items()}
            fastest = min(found[name][0] for name in TEXTS)
            for name, (took, size) in found.items():
                result = f"{took * 1000:,.0f} ms; {size / 1e3:,.0f} kB; {took / fastest:.1f}x"
                show(f"{int(record.station.code[1:]):,} values: {name}", result, "at most 3x", took <= 3 * fastest)


def _tiles(client: httpx.Client, stations: int) -> None:
    """Each is asked for once."""
    random, half = np.random.default_rng(1), 20_037_508
    client.get("/wms").raise_for_status()
    for name, code, reach in (("web Mercator", 3857, half), ("north polar", 3413, 4e6), ("south polar", 3031, 4e6)):
        times = []
        for zoom in (*range(8), *range(8)):
            side = 2 * reach / 2**zoom
            west, south = side * random.integers(2**zoom, size=2) - reach
            path = f"/wms?request=GetMap&layers=stations&crs=EPSG:{code}&width=256&height=256&transparent=true"
            path += f"&bbox={west},{south},{west + side},{south + side}"
            times.append(seconds(lambda path=path: client.get(path).raise_for_status()))
        result = f"{np.median(times) * 1000:.0f} ms (worst of {len(times)}: {max(times) * 1000:.0f})"
        show(f"{stations:,} stations: a tile, {name}", result, "under 100 ms", np.median(times) < 0.1)
