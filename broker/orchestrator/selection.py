"""The filters of the CLI and of Python, and the records that they select for `get`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from broker.model.errors import NotFound, Problem, UsageError, summarise
from broker.model.fields import Field
from broker.model.filters import named_filter
from broker.model.query import Query, Text, all_of
from broker.model.record import Kind, Record
from broker.model.time import Moment, Period
from broker.orchestrator.gate import Gate
from broker.registry.views import read_outline

Texts = str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class Filters:
    """A filter that is left out, or None, selects everything. Several values for one mean any of them."""

    text: str | None = None
    literal: bool = False
    view: str | None = None
    source: Texts = None
    station: Texts = None
    variable: Texts = None
    statistic: Texts = None
    step: Texts = None
    country: Texts = None
    institution: Texts = None
    kind: Texts = None
    bbox: str | Sequence[float] | None = None
    within: Any = None
    start: Moment = None
    end: Moment = None

    @classmethod
    def named(cls, **filters: Any) -> "Filters":
        known = [field.name for field in fields(cls)]
        if unknown := sorted(filters.keys() - set(known)):
            raise UsageError(f"{unknown[0]!r} is not a filter; there are {', '.join(known[2:])}")
        return cls(**filters)

    @cached_property
    def period(self) -> Period:
        return Period.parse(self.start, self.end)

    @cached_property
    def terms(self) -> dict[str, Query]:
        """Each filter's query. The view is not among them: it belongs to the gate."""
        names = ("source", "station", "variable", "statistic", "step", "country", "institution", "kind", "bbox")
        terms = {name: named_filter(name, value) for name in names if (value := getattr(self, name)) is not None}
        if self.text and self.text.strip():
            terms["text"] = Text(self.text, self.literal)
        if self.within is not None:
            terms["within"] = read_outline(self.within)
        if self.period != Period():
            terms["period"] = self.period
        return terms

    def query(self, *, without: str = "") -> Query:
        return all_of(*(term for name, term in self.terms.items() if name != without))


def _listed(values: Texts) -> Iterable[str]:
    return [values] if isinstance(values, str) else values or ()


def check_sources(gate: Gate, filters: Filters) -> None:
    for name in _listed(filters.source):
        if not gate.knows_source(name):
            raise NotFound(f"there is no source {name!r}")


def select(gate: Gate, ids: Sequence[str], filters: Filters) -> tuple[list[Record], list[Problem]]:
    """The records to fetch, and what was asked for but is not there."""
    check_sources(gate, filters)
    if not (ids or filters.terms or filters.view):
        raise UsageError("say which series to get: ids, a search or a filter")
    # A catalogue's dates lag, so they never rule out a series or a station that was asked for by name.
    query = filters.query(without="period" if ids or filters.station else "")
    if ids:
        gate.by_id(ids)
        query = all_of(named_filter("id", ids), query)
    gaps = [] if ids else gate.gaps(query)
    most = gate.settings.max_series
    page = gate.search(query, limit=most)
    if page.total > most:
        raise UsageError(f"{page.total:,} series match, more than max_series ({most:,}); narrow the search")
    records = page.records
    if not ids and any(record.kind is Kind.SERIES for record in records):
        records = [record for record in records if record.kind is Kind.SERIES]
    gaps += _check_stations(gate, filters, records)
    if not records:
        raise NotFound("nothing matches" + (f" ({summarise(gaps)})" if gaps else ""))
    return records, gaps


def _check_stations(gate: Gate, filters: Filters, records: list[Record]) -> list[Problem]:
    """A code must name one station. Where a station has no such series, say what it has."""
    stations: defaultdict[str, dict[str, Record]] = defaultdict(dict)
    for record in records if filters.station else ():
        for code in (*Field.STATION.reader(record), record.station_id):
            stations[code][record.station_id] = record
    problems = []
    for code in _listed(filters.station):
        if len(found := list(stations[code].values())) > 1:
            shared = len({record.source for record in found}) < len(found)
            candidates = sorted(Field.STATION.reader(record)[-1 if shared else 1] for record in found)
            raise UsageError(f"the code {code!r} names several stations; use one of {', '.join(candidates)}")
        if not found:
            others = gate.search(named_filter("station", code), limit=20).records
            held = [
                " ".join(filter(None, (each.name, each.statistic, each.step)))
                for each in (other.variable for other in others)
            ]
            problems.append(
                Problem(code, f"no such series; the station has {summarise(held, 10)}" if held else "no such station")
            )
    return problems
