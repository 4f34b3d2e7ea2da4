"""The codes by which protocols with one flat list of stations or variables know them, and the way back."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from broker.model.errors import NotFound, UsageError, summarise
from broker.model.fields import Field
from broker.model.query import SERIES, Is, Query, StationIds, all_of, any_of
from broker.model.record import Record
from broker.model.text import distinct, soften
from broker.orchestrator.gate import Gate

_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_SUFFIX = 8  # characters of a series' id


def station_key(record: Record) -> str:
    """A series that names no station is its own."""
    return record.station_id or record.id


class Naming:
    """A station keeps its provider's code, unless another in the view has that too or clients would cut it up."""

    def __init__(self, gate: Gate, among: Sequence[Record] | None = None) -> None:
        """It is quicker if it is told which few records it will be asked about."""
        codes = () if among is None else distinct(each.station.code for each in among)
        self._shared = gate.shared_codes(SERIES if among is None else all_of(SERIES, Is(Field.STATION, codes)))

    def station(self, record: Record) -> str:
        code = record.station.code
        return code if _PLAIN.fullmatch(code) and soften(code) not in self._shared else station_key(record)


def stations_named(codes: Iterable[str]) -> Query:
    """Each is a code as it was served, with or without its source before it."""
    codes = tuple(codes)
    return any_of(Is(Field.STATION, codes), StationIds(tuple(each.rpartition(":")[2] for each in codes)))


def checked_stations(gate: Gate, codes: Sequence[str]) -> Query:
    """Each code must name one station."""
    query = all_of(SERIES, stations_named(codes))
    found = list(gate.summary(query).records())
    named: dict[str, list[Record]] = {}
    for record in found:
        for name in {*Field.STATION.reader(record), station_key(record)}:
            named.setdefault(name, []).append(record)
    for code in codes:
        own = named.get(code) or [
            each for each in named.get(code.rpartition(":")[2], ()) if code.endswith(station_key(each))
        ]
        if not own:
            raise NotFound(f"there is no station {code[:100]!r}")
        if len(own) > 1:
            candidates = summarise([f"{each.source}:{station_key(each)}" for each in own])
            raise UsageError(f"the code {code!r} names several stations; use one of {candidates}")
    return query


def variable_codes(records: Sequence[Record]) -> dict[str, str]:
    """By id, for whole stations. Where one has several series of a variable, each code ends with its series' own."""
    alike = Counter((station_key(each), each.variable_id) for each in records)
    return {
        each.id: series_code(each) if alike[station_key(each), each.variable_id] > 1 else each.variable_id
        for each in records
    }


def series_code(record: Record) -> str:
    return f"{record.variable_id}.{record.catalogue_id[-_SUFFIX:]}"


def by_station(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Of records in the catalogue's own order."""
    return (list(own) for _, own in groupby(records, station_key))


def with_siblings(gate: Gate, records: Sequence[Record]) -> list[Record]:
    """And the other series of their variables at their stations."""
    stations, variables = distinct(map(station_key, records)), distinct(each.variable_id for each in records)
    return list(gate.records(all_of(StationIds(stations), Is(Field.VARIABLE_ID, variables))))
