"""Stations that are one gauge. Declared ids link them, likeness only suggests, and nothing is ever merged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from broker.model.errors import NotFound
from broker.model.fields import Field
from broker.model.filters import named_filter
from broker.model.likeness import Likeness, look_alikes, surroundings
from broker.model.query import InBox, Is, Query, StationIds
from broker.model.record import Record, Station
from broker.model.text import distinct
from broker.orchestrator.gate import Gate

MAX_HOLDERS = 50  # an id that more stations have is a placeholder, or names a whole network


class Gauge(NamedTuple):
    """A station, as all its visible records describe it."""

    id: str
    source: str
    station: Station

    def to_json(self) -> dict[str, Any]:
        station = self.station
        return {"id": self.id, "source": self.source, "code": station.code, "name": station.name}


class Links(NamedTuple):
    gauge: Gauge
    same_as: list[tuple[Gauge, list[str]]]  # with the ids in common: none, if a third station joins the two
    suggestions: list[tuple[Gauge, Likeness]]  # the nearest first

    def to_json(self) -> dict[str, Any]:
        return self.gauge.to_json() | {
            "identifiers": sorted(self.gauge.station.declared_ids),
            "sameAs": [other.to_json() | {"shared": shared} for other, shared in self.same_as],
            "suggestions": [other.to_json() | likeness._asdict() for other, likeness in self.suggestions],
        }


def station_links(gate: Gate, station: str | None = None) -> list[Links]:
    """Of each station that a code or an id names; or else of all that have a link or a suggestion."""
    if station is None:
        gauges = _gauges(gate.records())
        return [each for each in _links(gauges, list(gauges)) if each.same_as or each.suggestions]
    named = _whole(gate, named_filter("station", station))
    if not named:
        raise NotFound(f"there is no station {station[:200]!r}")
    gauges = _with_linked(gate, named)
    for gauge in named.values():
        if gauge.station.box:
            gauges |= _whole(gate, InBox(surroundings(gauge.station)))
    return list(_links(gauges, list(named)))


def _gauges(records: Iterable[Record]) -> dict[str, Gauge]:
    found: dict[str, Gauge] = {}
    for record in records:
        if not (id := record.station_id):
            continue
        station = record.station
        if (known := found.get(id)) and known.station != station:
            ids = distinct((*known.station.declared_ids, *station.declared_ids))
            station = replace(known.station if known.station.box else station, ids=ids)
        found[id] = Gauge(id, record.source, station)
    return found


def _whole(gate: Gate, query: Query) -> dict[str, Gauge]:
    """The stations that have a matching record. Their other records may declare other ids."""
    ids = tuple(record.station_id for record in gate.records(query, per_station=True) if record.station.code)
    return _gauges(gate.records(StationIds(ids))) if ids else {}


def _with_linked(gate: Gate, gauges: dict[str, Gauge]) -> dict[str, Gauge]:
    gauges, asked = dict(gauges), set[str]()
    while ids := {id for gauge in gauges.values() for id in gauge.station.declared_ids} - asked:
        asked |= ids
        gauges |= _whole(gate, Is(Field.STATION, tuple(ids)))
    return gauges


def _groups(gauges: Iterable[Gauge]) -> dict[str, dict[str, Gauge]]:
    """For each station with an id, all that a chain of shared ids joins it to, itself included."""
    holders: dict[str, list[Gauge]] = defaultdict(list)
    for gauge in gauges:
        for id in gauge.station.declared_ids:
            holders[id].append(gauge)
    holders = {id: sharing for id, sharing in holders.items() if len(sharing) <= MAX_HOLDERS}
    groups = {}
    while holders:
        group, waiting = dict[str, Gauge](), holders.popitem()[1]
        while waiting:
            gauge = waiting.pop()
            group[gauge.id], groups[gauge.id] = gauge, group
            waiting += (other for id in gauge.station.declared_ids for other in holders.pop(id, ()))
    return groups


def _order(gauge: Gauge) -> tuple[str, str, str]:
    return gauge.source, gauge.station.code, gauge.id


def _links(gauges: dict[str, Gauge], wanted: list[str]) -> Iterator[Links]:
    ordered, groups, chosen = sorted(gauges.values(), key=_order), _groups(gauges.values()), set(wanted)
    rows = [row for row, gauge in enumerate(ordered) if gauge.id in chosen]
    alike = look_alikes([gauge.station for gauge in ordered], rows)
    for row in rows:
        gauge = ordered[row]
        group, ids = groups.get(gauge.id, {}), gauge.station.declared_ids
        yield Links(
            gauge,
            [
                (other, [id for id in ids if id in other.station.declared_ids])
                for other in sorted(group.values(), key=_order)
                if other.id != gauge.id
            ],
            [(ordered[other], likeness) for other, likeness in alike.get(row, ()) if ordered[other].id not in group],
        )
