"""The result of a search."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from broker.model.errors import Problem, UsageError
from broker.model.query import Field
from broker.model.record import Record
from broker.model.time import iso
from broker.ontology.expansion import added_concepts
from broker.orchestrator.gate import Gate
from broker.orchestrator.selection import Filters, check_sources

if TYPE_CHECKING:
    import pandas

FACETS = (Field.SOURCE, Field.CONCEPT, Field.COUNTRY, Field.STEP)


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
