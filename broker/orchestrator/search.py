"""The result of a search."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from broker.model.errors import Problem, UsageError, whole
from broker.model.fields import Field
from broker.model.record import Record
from broker.model.time import iso
from broker.ontology.expansion import added_concepts
from broker.orchestrator.completeness import Lesson
from broker.orchestrator.gate import Gate
from broker.orchestrator.results import Results
from broker.orchestrator.selection import Filters, check_sources
from broker.orchestrator.vocabulary import Wording

if TYPE_CHECKING:
    import pandas

FACETS = (Field.SOURCE, Field.CONCEPT, Field.COUNTRY, Field.STEP)


class Search:
    """The records that match. Nothing is read until it is asked for."""

    def __init__(self, gate: Gate, filters: Filters, limit: int | None, allow_partial: bool, wording: Wording) -> None:
        self._allow_partial, self.wording = allow_partial, wording
        self._gate, self._query, self._limit = gate, filters.query(), limit
        if limit is not None and limit < 0:
            raise UsageError("the limit cannot be negative")
        check_sources(gate, filters)
        self._period = filters.period

    def _page(self, limit: int, after: str = "") -> Results:
        return self._gate.discover(self._query, limit=limit, after=after, facets=() if after else FACETS)

    @cached_property
    def _first(self) -> Results:
        return self._page(self._limit or 0)

    @cached_property
    def problems(self) -> list[Problem]:
        """Live sources are asked now, to see whether they answer."""
        return self._first.problems if self._gate.live_sources(self._query) else self._gate.gaps(self._query)

    @property
    def total(self) -> int:
        """How many match, whatever the limit. `sources` says if a live source's are left out."""
        return self._first.total

    @property
    def facets(self) -> dict[str, dict[str, int]]:
        return {field.value: counts for field, counts in self._first.facets.items()}

    @property
    def sources(self) -> list[dict[str, Any]]:
        """Those in scope, and how each did."""
        answers = {answer.source: answer.to_json() for answer in self._first.answers}
        return [
            answers.get(source.id)
            or {
                "id": source.id,
                "status": "harvested" if source.harvested else "never harvested",
                "harvested": iso(source.harvested),
            }
            for source in self._gate.sources(self._query)
        ]

    def __len__(self) -> int:
        if self._limit is not None:
            return len(self._first.records)
        return sum(1 for _ in self) if self._first.answers else self.total

    def __iter__(self) -> Iterator[Record]:
        if self._limit is not None:
            yield from self._first.records
            return
        after = ""
        while True:
            # A page of live records must be short enough to come within the deadline.
            page = self._page(200 if self._gate.live_sources(self._query) else 5000, after)
            yield from page.records
            if late := [problem for problem in page.problems if problem not in self.problems]:
                self.problems += late
                whole(self, late, self._allow_partial)
            if not (after := page.next):
                return

    def __repr__(self) -> str:
        return f"<Search of {self.total:,} records>"

    def to_dataframe(self) -> "pandas.DataFrame":
        import pandas

        rows = (_row(record) | learned for record, learned in self._with_lessons())
        return pandas.DataFrame(rows, columns=[*_row(Record()), *self._learned(Lesson())]).set_index("id")

    def _with_lessons(self) -> Iterator[tuple[Record, dict[str, Any]]]:
        records = [self.wording.applied(record, self._gate.ontology) for record in self]
        lessons, nothing = self._gate.lessons([record.id for record in records]), self._learned(Lesson())
        return ((each, self._learned(lessons[each.id]) if each.id in lessons else nothing) for each in records)

    def _learned(self, lesson: Lesson) -> dict[str, Any]:
        least, most = lesson.completeness(self._period)
        known = most - least < 0.005  # the days since it was last fetched do not make thirty years unknown
        return {"completeness": round(least, 3) if known else None, "last_value": iso(lesson.last_moment)}

    def to_json(self) -> dict[str, Any]:
        return {
            "total": self.total,
            "records": [summary(record) | learned for record, learned in self._with_lessons()],
            "facets": self.facets,
            "sources": self.sources,
            "concepts": [
                {"uri": concept.uri, "name": concept.label(self.wording.language)}
                for concept in added_concepts(self._query, self._gate.ontology)
            ],
            "partial": bool(self.problems),
        }


def summary(record: Record) -> dict[str, Any]:
    station, variable = record.station, record.variable
    return {
        "id": record.id,
        "kind": record.kind.value,
        "identifier": record.public_id,
        "title": record.title,
        "source": record.source,
        "bbox": record.bbox and list(record.bbox),
        "start": iso(record.start),
        "end": iso(record.end),
        "ongoing": record.ongoing,
        "station": {
            "id": record.station_id,
            "code": station.code,
            "name": station.name,
            "country": station.country or None,
        }
        if station.code
        else None,
        "variable": {
            "name": variable.name,
            "code": variable.code,
            "concept": variable.concept or None,
            "label": variable.concept_name or None,
            "unit": variable.shown_unit or None,
            "statistic": variable.statistic.value or None,
            "step": variable.step or None,
            "datum": variable.datum or None,
            "basis": variable.basis or None,
        },
        "institution": record.parties[0].organisation if record.parties else None,
        "licence": record.licence or None,
        "attribution": record.attribution or None,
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
        "concept_code": variable.concept,
        "unit": variable.shown_unit,
        "statistic": variable.statistic.value,
        "step": variable.step,
        "start": record.start,
        "end": record.end,
        "licence": record.licence,
    }
