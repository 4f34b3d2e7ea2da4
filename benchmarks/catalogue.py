"""Searching a million series."""

import json
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.measure import HYDROBROKER, run, seconds, served, show
from broker import Broker
from broker.model.options import ReadOptions
from broker.model.record import Entry, Party, Record, Station, Statistic, Variable
from broker.model.source import Source
from broker.ontology.augment import augment

SOURCES, STATIONS, COUNTRIES = 10, 20_000, ("FRA", "BRA", "USA", "DEU", "ARG", "ITA", "CAN", "RUS", "NZL", "ESP")
NAMES = (
    ("Débit", "Hauteur d'eau", "Pluie", "Température de l'eau", "Turbidité"),
    ("Vazão", "Nível do rio", "Chuva", "Temperatura da água", "Turbidez"),
    ("Discharge", "Gage height", "Precipitation", "Water temperature", "Turbidity"),
    ("Abfluss", "Wasserstand", "Niederschlag", "Wassertemperatur", "Trübung"),
)
UNITS = ("m3/s", "cm", "mm", "degC", "NTU")
SYLLABLES = "ba ra ná lo ve ti sa mu ko dé an or el ju pa ri go zu ne fi".split()


def entries(number: int, stations: int = STATIONS) -> Iterator[Entry]:
    """Five series at each station. Four in ten stations are on a "river"."""
    random = np.random.default_rng(number)
    source, party = f"source{number}", (Party(f"Generated agency {number}"),)
    for index in range(stations):
        words = ["".join(random.choice(SYLLABLES, size)).title() for size in (3, 4)]
        station = Station(
            f"{number}{index:07}",
            f"{words[0]} {'River' if index % 10 < 4 else 'Creek'} near {words[1]}",
            longitude=random.uniform(-180, 180),
            latitude=random.uniform(-60, 75),
            country=COUNTRIES[number % 10],
        )
        first = int(random.integers(1900, 2015))
        start, end = datetime(first, 1, 1), datetime(int(random.integers(first, 2023)), 12, 31)
        for name, unit in zip(NAMES[number % 4], UNITS, strict=True):
            variable = Variable(
                name, name, written_unit=unit, statistic=Statistic.MEAN, step=("P1D", "PT1H")[index % 2]
            )
            record = Record(station=station, variable=variable, start=start, end=end, parties=party)
            yield Entry(augment(record.identified(source), ReadOptions()))


def publish(broker: Broker, number: int, records: Iterator[Entry]) -> None:
    source = Source(f"source{number}", "files", "generated", harvested=datetime(2023, 1, 1))
    with broker.catalogue.draft(source.id) as draft:
        draft.add(records)
        draft.publish()
    broker.state.sources.put(source.id, source)


def basin(vertices: int, shift: float) -> dict[str, Any]:
    """A ragged outline that covers a third of the stations."""
    angle = np.linspace(0, 2 * np.pi, vertices)
    radius = 1 + 0.1 * np.sin(7 * angle) + 0.03 * np.sin(101 * angle)
    ring = np.column_stack([shift + 110 * radius * np.cos(angle), 8 + 48 * radius * np.sin(angle)]).round(5).tolist()
    return {"type": "Polygon", "coordinates": [[*ring[:-1], ring[0]]]}


def queries(home: str) -> None:
    """Runs in a process of its own, whose memory is measured. No two repeats ask the same box, period or polygon."""
    broker = Broker(home)
    some = next(iter(broker.search(limit=1)))
    kinds = {
        "everything": lambda n: {},
        "rare word": lambda n: {"text": some.station.name.split()[-1]},
        "word in 40%, ranked": lambda n: {"text": "river"},
        "word in all, ranked": lambda n: {"text": "near"},
        "prefix": lambda n: {"text": "ba*"},
        "concept in any language": lambda n: {"text": "débit"},
        "concept and two words": lambda n: {"text": "water level river near"},
        "continental box": lambda n: {"bbox": (-130 + n, -50, 40, 70)},
        "box across 180": lambda n: {"bbox": (150 + n, -50, -150, 70)},
        "polygon of 2,000 vertices": lambda n: {"within": basin(2000, n)},
        "period": lambda n: {"start": 1991 + n, "end": 2020},
        "fields": lambda n: {"country": ["FRA", "BRA"], "step": "1D", "statistic": "mean"},
        "station": lambda n: {"station": some.station.code},
        "view whos-arctic": lambda n: {"view": "whos-arctic"},
        "all at once": lambda n: {"text": "débit river", "bbox": (-130 + n, -50, 40, 70), "start": 1991, "step": "1D"},
    }
    broker.search("débit", bbox=(0, 0, 1, 1), start=2000, country="FRA", view="whos-plata", limit=1).to_json()
    results = {}
    for kind, filters in kinds.items():
        arguments = [filters(n) for n in range(7)]
        times = [seconds(lambda each=each: broker.search(limit=20, **each).to_json()) for each in arguments]
        results[kind] = (np.median(times), max(times), broker.search(**arguments[0]).total)
    print(json.dumps(results))


def measure(folder: Path) -> None:
    home = folder / "home"
    broker = Broker(home)
    loading = seconds(lambda: [publish(broker, number, entries(number)) for number in range(SOURCES)])
    size = (home / "catalogue.sqlite").stat().st_size / 1e6
    show(f"Generate and load {broker.search().total:,} series", f"{loading:.0f} s; {size:.0f} MB on disk")

    searches = run(sys.executable, "-c", f"from benchmarks.catalogue import queries; queries({str(home)!r})")
    for kind, (median, worst, total) in json.loads(searches.output).items():
        show(
            f"Search: {kind}",
            f"{median * 1000:.0f} ms (worst of 7: {worst * 1000:.0f}); {total:,} match",
            "under 75 ms",
            median < 0.075,
        )
    show("Memory of that process", f"{searches.megabytes:.0f} MB", "under 1 GB", searches.megabytes < 1000)

    for words in (("débit", "river"), ("--view", "whos-plata", "--start", "1991", "--country", "BRA")):
        cold = run(HYDROBROKER, "--home", home, "search", *words, repeat=3).seconds
        show(f"Cold CLI search {' '.join(words[:2])}", f"{cold:.2f} s", "under 1.5 s", cold < 1.5)
    helping = run(HYDROBROKER, "--help", repeat=5).seconds
    show("hydrobroker --help", f"{helping:.2f} s", "under 0.4 s", helping < 0.4)

    with served(home) as url, httpx.Client(base_url=f"{url}/om-api/", trust_env=False, timeout=60) as client:
        _over_http(broker, client)


def _over_http(broker: Broker, client: httpx.Client) -> None:
    for path in (
        "observations?limit=20&observedProperty=caudal&ontology=whos&west=-100&east=50",
        "features?limit=20",
        "properties?property=country",
        "observations?limit=1000",
    ):
        client.get(path).raise_for_status()
        took = seconds(lambda path=path: client.get(path).raise_for_status(), 7)
        show(f"om-api {path[:38]}", f"{took * 1000:.0f} ms", *(() if "1000" in path else ("under 75 ms", took < 0.075)))

    def add_one(entry: Entry) -> None:
        publish(broker, 0, iter([entry]))
        assert client.get("observations", params={"observationId": entry.record.id}).json()["total"] == 1

    times = [seconds(lambda each=each: add_one(each)) for each in list(entries(0, STATIONS + 4))[-20:]]
    show(
        "One added record, seen by a running server",
        f"{np.median(times) * 1000:.0f} ms (worst of 20: {max(times) * 1000:.0f})",
        "under 0.2 s",
        max(times) < 0.2,
    )
