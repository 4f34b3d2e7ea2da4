"""A view's stations as the rows of a feature layer."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.query import PLACED, SERIES, Query, all_of
from broker.orchestrator.gate import Gate
from broker.profilers.naming import station_key

OBJECT_ID = "OBJECTID"
_STATIONS = all_of(SERIES, PLACED)


class Column(NamedTuple):
    name: str
    type: str
    field: Field | None = None  # of a text that can be searched

    def described(self) -> dict[str, object]:
        length = {"String": {"length": 1000}, "Date": {"length": 8}}.get(self.type, {})
        return {"name": self.name, "type": f"esriFieldType{self.type}", "alias": self.name, **length}


COLUMNS = (
    Column(OBJECT_ID, "OID"),
    Column("stationId", "String"),
    Column("name", "String", Field.STATION_NAME),
    Column("code", "String", Field.STATION),
    Column("source", "String", Field.SOURCE),
    Column("country", "String", Field.COUNTRY),
    *(Column(name, "Double") for name in ("latitude", "longitude")),
    *(Column(name, "Date") for name in ("datetimeStart", "datetimeEnd")),
    Column("seriesCount", "Integer"),
    Column("whosPage", "String"),
)


def column_named(name: str) -> Column:
    if not (found := next((each for each in COLUMNS if each.name.lower() == name.strip(' "').lower()), None)):
        raise UsageError(f"{name[:60]!r} is not a field; there are {', '.join(each.name for each in COLUMNS)}")
    return found


class Table:
    def __init__(self, gate: Gate, base: str) -> None:
        self._gate, self._base = gate, base
        self._stations = gate.summary(_STATIONS)
        groups, places = self._stations.groups, np.arange(len(self._stations))
        # An id has 31 bits. The few stations that would share one take the next.
        ids = np.maximum.accumulate((groups.key >> 33) - places) + places + 1
        # Dates are in milliseconds. An end that is still to come is null.
        start, end = (np.where(np.isfinite(each), each * 1000, np.nan) for each in (groups.start, groups.end))
        self.numbers: dict[str, NDArray[Any]] = {
            OBJECT_ID: ids,
            "latitude": groups.south,
            "longitude": groups.west,
            "datetimeStart": start,
            "datetimeEnd": end,
            "seriesCount": groups.size,
        }

    def __len__(self) -> int:
        return len(self._stations)

    def matching(self, query: Query) -> NDArray[np.bool_]:
        return np.isin(self._stations.groups.key, self._gate.summary(all_of(_STATIONS, query)).groups.key, True)

    def attributes(self, rows: NDArray[Any]) -> Iterator[dict[str, Any]]:
        numbers = {name: each[rows].tolist() for name, each in self.numbers.items()}
        for at, record in enumerate(self._stations.take(rows).records()):
            facts: dict[str, Any] = {name: each[at] for name, each in numbers.items()}
            facts |= {
                name: None if np.isnan(facts[name]) else int(facts[name]) for name in ("datetimeStart", "datetimeEnd")
            }
            station, key = record.station, station_key(record)
            facts |= {
                "stationId": key,
                "name": station.name or None,
                "code": station.code or None,
                "source": record.source,
            }
            yield facts | {
                "country": station.country or None,
                "whosPage": f"{self._base}/om-api/observations?feature={key}",
            }
