"""The filters of the CLI and of Python, and the results that they select."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from broker.model.errors import NotFound, Problem, UsageError, summarise
from broker.model.filters import named_filter
from broker.model.query import Field, Query, Text, all_of
from broker.model.record import Kind, Record
from broker.model.time import Moment, Period, iso
from broker.ontology.expansion import added_concepts
from broker.orchestrator.gate import Gate
from broker.registry.views import read_outline

if TYPE_CHECKING:
    import pandas

Texts = str | Sequence[str] | None
FACETS = (Field.SOURCE, Field.CONCEPT, Field.COUNTRY, Field.STEP)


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


class Search:
    """The records that match. Nothing is read until it is asked for."""

    def __init__(self, gate: Gate, filters: Filters, limit: int | None = None) -> None:
        self._gate, self._query, self._limit = gate, filters.query(), limit
        if limit is not None and limit < 0:
            raise UsageError("the limit cannot be negative")
        check_sources(gate, filters)

    @cached_property
    def problems(self) -> list[Problem]:
        return self._gate.gaps(self._query)

    @property
    def total(self) -> int:
        """How many match, whatever the limit."""
        return self._gate.search(self._query, limit=0).total

    @property
    def facets(self) -> dict[str, dict[str, int]]:
        return {
            field.value: counts
            for field, counts in self._gate.search(self._query, limit=0, facets=FACETS).facets.items()
        }

    def __len__(self) -> int:
        return self.total if self._limit is None else min(self.total, self._limit)

    def __iter__(self) -> Iterator[Record]:
        if self._limit is None:
            return self._gate.records(self._query)
        return iter(self._gate.search(self._query, limit=self._limit).records)

    def __repr__(self) -> str:
        return f"<Search of {self.total:,} records>"

    def to_dataframe(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(map(_row, self), columns=list(_row(Record()))).set_index("id")

    def to_json(self) -> dict[str, Any]:
        page = self._gate.search(self._query, limit=self.total if self._limit is None else self._limit, facets=FACETS)
        return {
            "total": page.total,
            "records": list(map(_summary, page.records)),
            "facets": {field.value: counts for field, counts in page.facets.items()},
            "sources": [
                {
                    "id": source.id,
                    "status": "harvested" if source.harvested else "never harvested",
                    "harvested": iso(source.harvested),
                }
                for source in self._gate.sources(self._query)
            ],
            "concepts": [{"uri": concept.uri, "name": concept.name} for concept in added_concepts(self._query)],
            "partial": bool(self.problems),
        }


def _summary(record: Record) -> dict[str, Any]:
    station, variable = record.station, record.variable
    return {
        "id": record.id,
        "kind": record.kind.value,
        "title": record.title,
        "source": record.source,
        "bbox": record.bbox and list(record.bbox),
        "start": iso(record.start),
        "end": iso(record.end),
        "station": {"code": station.code, "name": station.name, "country": station.country or None}
        if station.code
        else None,
        "variable": {
            "name": variable.name,
            "code": variable.code,
            "concept": variable.concept or None,
            "unit": variable.shown_unit or None,
            "statistic": variable.statistic.value or None,
            "step": variable.step or None,
        },
        "licence": record.licence or None,
    }


def _row(record: Record) -> dict[str, Any]:
    station, variable = record.station, record.variable
    return {
        "id": record.id,
        "kind": record.kind.value,
        "title": record.title,
        "source": record.source,
        "station": station.code,
        "station_name": station.name,
        "longitude": station.longitude,
        "latitude": station.latitude,
        "country": station.country,
        "variable": variable.name,
        "concept": variable.concept_name,
        "unit": variable.shown_unit,
        "statistic": variable.statistic.value,
        "step": variable.step,
        "start": record.start,
        "end": record.end,
        "licence": record.licence,
    }


def _listed(values: Texts) -> Iterable[str]:
    return [values] if isinstance(values, str) else values or ()


def check_sources(gate: Gate, filters: Filters) -> None:
    for name in _listed(filters.source):
        if not gate.knows_source(name):
            raise NotFound(f"there is no source {name!r}")


def select(gate: Gate, ids: Sequence[str], filters: Filters) -> tuple[list[Record], list[Problem]]:
    """The records to fetch, and what was asked for but is not there."""
    check_sources(gate, filters)
    if ids:
        gate.by_id(ids)
        # A catalogue's dates lag, so they never rule out a record that was asked for by name.
        query, gaps = all_of(named_filter("id", ids), filters.query(without="period")), []
    elif filters.terms or filters.view:
        query, gaps = filters.query(), gate.gaps(filters.query())
    else:
        raise UsageError("say which series to get: ids, a search or a filter")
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
                " ".join(
                    filter(
                        None,
                        (
                            each.variable.name,
                            each.variable.statistic,
                            each.variable.step,
                            f"({each.start:%Y-%m-%d} to {each.end:%Y-%m-%d})" if each.start and each.end else "",
                        ),
                    )
                )
                for each in others
            ]
            problems.append(
                Problem(code, f"no such series; the station has {summarise(held, 10)}" if held else "no such station")
            )
    return problems
