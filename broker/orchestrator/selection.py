"""The filters of the CLI and of Python, and the records that they select for `get`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from broker.model.errors import NotFound, Problem, UsageError, blaming, summarise
from broker.model.fields import Field
from broker.model.filters import named_filter
from broker.model.query import Complete, Query, Text, all_of, lasting
from broker.model.record import Kind, Record
from broker.model.time import Moment, Period
from broker.orchestrator.choice import Passed, choose
from broker.orchestrator.gate import Gate
from broker.orchestrator.wanted import Resampling, parse_share, parse_years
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
    min_complete: str | float | None = None
    min_years: float | None = None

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
    def least_complete(self) -> float:
        with blaming("min_complete"):
            return 0 if self.min_complete is None else parse_share(self.min_complete)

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
        if self.least_complete:
            terms["min_complete"] = Complete(self.period, self.least_complete)
        if self.min_years is not None:
            with blaming("min_years"):
                terms["min_years"] = lasting(self.period, parse_years(self.min_years))
        return terms

    def query(self, *, without: str = "") -> Query:
        return all_of(*(term for name, term in self.terms.items() if name != without))


def _listed(values: Texts) -> Iterable[str]:
    return [values] if isinstance(values, str) else values or ()


def check_sources(gate: Gate, filters: Filters) -> None:
    for name in _listed(filters.source):
        if not gate.knows_source(name):
            raise NotFound(f"there is no source {name!r}")


def select(
    gate: Gate, ids: Sequence[str], filters: Filters, choosing_for: Resampling | None
) -> tuple[list[Record], list[Passed], list[Problem]]:
    """The records to fetch, those passed over, and what was asked for but is not there."""
    check_sources(gate, filters)
    if not (ids or filters.terms or filters.view):
        raise UsageError("say which series to get: ids, a search or a filter")
    # A catalogue's dates lag, so they never rule out a series or a station that was asked for by name.
    query = filters.query(without="period" if ids or filters.station else "")
    if ids:
        gate.by_id(ids)
        query = all_of(named_filter("id", ids), query)
    gaps = [] if ids else gate.gaps(query)
    records, passed = every_match(gate, query), list[Passed]()
    if live := gate.live_series(query):
        records, gaps = [*records, *live.records], [*gaps, *live.problems]
    if not ids and any(record.kind is Kind.SERIES for record in records):
        records = [record for record in records if record.kind is Kind.SERIES]
        if choosing_for:
            records, passed = choose(gate, records, choosing_for, filters.period, any_statistic=bool(filters.statistic))
    gaps += _check_stations(gate, filters, records)
    if not records:
        reasons = [*(each.problem for each in passed), *gaps]
        raise NotFound("nothing matches" + (f" ({summarise(reasons)})" if reasons else ""))
    return records, passed, gaps


def every_match(gate: Gate, query: Query) -> list[Record]:
    most = gate.settings.max_series
    page = gate.search(query, limit=most)
    if page.total > most:
        raise UsageError(f"{page.total:,} series match, more than max_series ({most:,}); narrow the search")
    return page.records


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
