"""Searching as a person does: by station, with facets and suggestions, and on a map."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np
from msgspec import json

from broker.formats.metadata.geojson import Json
from broker.model.countries import country_letters, country_names
from broker.model.errors import NotFound, UsageError, blaming, partial_notice
from broker.model.fields import Field
from broker.model.query import EVERYTHING, PLACED, SERIES, Ids, InBox, Query, StationIds, Text, all_of, any_of
from broker.model.record import Box, Record
from broker.model.text import soften
from broker.model.time import iso
from broker.ontology.expansion import added_concepts
from broker.orchestrator.gate import Gate
from broker.orchestrator.results import Summary
from broker.orchestrator.search import summary
from broker.orchestrator.selection import Filters
from broker.orchestrator.vocabulary import Wording
from broker.profilers.base import Request, Response
from broker.profilers.markers import gathered, is_reporting
from broker.profilers.naming import station_key
from broker.profilers.parameters import Parameters, listed

_LISTS = ("source", "station", "variable", "country", "step", "statistic", "kind")
_SINGLE = ("text", "bbox", "start", "end")
PARAMETERS = (*_SINGLE, *_LISTS, "literal", "id", "language", "area", "zoom", "limit", "after", "brief")
_FACETS = {"variable": Field.CONCEPT, "country": Field.COUNTRY, "source": Field.SOURCE, "step": Field.STEP}
MAX_STATIONS, MAX_CELLS = 200, 10_000
_CELL = 64  # pixels


class Search:
    def __init__(self, request: Request, gate: Gate) -> None:
        self._gate, self._given = gate, Parameters(request.parameters, PARAMETERS)
        given, self._wording = self._given, Wording(self._given["language"])
        named: dict[str, Any] = {name: given[name] for name in _SINGLE if given[name]}
        named |= {name: listed(given[name]) for name in _LISTS if given[name]}
        try:
            within = json.decode(request.body, type=dict) if request.body else None
        except (msgspec.DecodeError, RecursionError) as error:
            raise UsageError(f"the body is not a GeoJSON outline: {error}") from error
        self._filters = Filters(literal=given.flag("literal"), within=within, **named)

    def _query(self, without: str = "") -> Query:
        return all_of(SERIES, self._filters.query(without=without))

    def _area(self) -> Box:
        return self._given.read("area", Box.parse) if self._given["area"] else PLACED.box

    def _described(self, record: Record) -> Json:
        return summary(self._wording.applied(record, self._gate.ontology))

    def facets(self) -> Json:
        """Each is counted without its own filter, so that several of its values can be chosen."""
        gate, query, terms = self._gate, self._query(), self._filters.terms
        page = gate.search(query, limit=0, facets=[field for name, field in _FACETS.items() if name not in terms])
        facets = {}
        for name, field in _FACETS.items():
            counts = (gate.search(self._query(name), limit=0, facets=[field]) if name in terms else page).facets[field]
            facets[name] = [
                {"value": value, "count": count, **self._label(name, value)} for value, count in counts.items()
            ]
        stations, language = gate.summary(query), self._wording.language
        return {
            "series": page.total,
            "stations": len(stations),
            "reporting": int(is_reporting(stations).sum()),
            "extent": stations.groups.box,
            "facets": facets,
            "decades": _decades(gate.summary(self._query("period"))),
            "alsoSearched": [
                {"concept": each.uri, "label": each.label(language), "labels": each.preferred}
                for each in added_concepts(terms.get("text", EVERYTHING), gate.ontology)
            ],
        } | partial_notice(gate.gaps(query))

    def _label(self, facet: str, value: str) -> Json:
        if facet == "country":
            return {"label": country_names(value)[0], "region": country_letters(value)}
        concept = self._gate.ontology.concepts.get(value) if facet == "variable" else None
        return {"label": concept.label(self._wording.language) if concept else value}

    def stations(self) -> Json:
        """The best first. A station whose series rank far apart may come again on a later page."""
        gate, query = self._gate, self._query()
        inside = all_of(query, InBox(self._area())) if self._given["area"] else query
        limit = min(self._given.count("limit", 1, 20), MAX_STATIONS)
        page = gate.search(
            inside, limit=limit, after=self._given["after"], per_station="text" not in self._filters.terms
        )
        keys = tuple(dict.fromkeys(map(station_key, page.records)))
        series: defaultdict[str, list[Json]] = defaultdict(list)
        for each in sorted(gate.records(all_of(query, any_of(StationIds(keys), Ids(keys)))), key=_prominence):
            series[station_key(each)].append(self._described(each))
        found = [{"id": key, "series": series[key]} for key in keys if series[key]]
        return {"total": len(gate.summary(inside)), "stations": found, "next": str(page.next or "")}

    def records(self) -> Json:
        gate, given = self._gate, self._given
        query = all_of(self._filters.query(), *[Ids(listed(given["id"]))] * bool(given["id"]))
        limit = min(given.count("limit", 0, 20), gate.settings.max_series)
        results = gate.discover(query, limit=limit, after=given["after"])
        found: list[Any] = [each.id for each in results.records]
        if not given.flag("brief"):
            lessons, harvests = gate.lessons(found), {each.id: iso(each.harvested) for each in gate.sources()}
            found = [
                self._described(each)
                | {"harvested": harvests.get(each.source), "abstract": each.abstract, "code": each.variable_id}
                | {"last_value": iso(lessons[each.id].last_moment) if each.id in lessons else None}
                | {"links": [{"href": one.url, "title": one.name} for one in each.links if one.is_safe]}
                for each in results.records
            ]
        return {"total": results.total, "records": found, "next": results.next} | results.completeness()

    def markers(self) -> Json:
        """For a web map at that zoom. Its cells are fixed to the world, so markers stay put as the map moves."""
        stations, area = self._gate.summary(self._query()), self._area()
        longitude, latitude = stations.groups.west, stations.groups.south
        beyond, width = (longitude - area.west) % 360, area.east - area.west + 360 * (area.west > area.east)
        rows = np.flatnonzero((beyond <= width) & (latitude >= area.south) & (latitude <= area.north))
        across = 2 ** min(self._given.count("zoom", 0, 0), 24) * 256 // _CELL
        height = np.arcsinh(np.tan(np.radians(latitude[rows].clip(-85, 85)))) / (2 * np.pi)
        column, row = (np.floor(each * across).astype(np.int64) for each in ((beyond[rows] + area.west) / 360, height))
        if len(rows) and (np.ptp(column) + 1) * (np.ptp(row) + 1) > MAX_CELLS:
            raise UsageError("the area is too large for that zoom")
        cell = (row - row.min()) * (np.ptp(column) + 1) + column - column.min() if len(rows) else row
        found = gathered(stations, rows, longitude[rows], latitude[rows], cell)
        alone = found.size[found.marker] == 1
        records = dict(zip(found.marker[alone].tolist(), stations.take(rows[alone]).records(), strict=False))
        columns = (each.tolist() for each in (found.x.round(6), found.y.round(6), found.size, found.reporting))
        return {
            "markers": [
                {"at": [x, y], "count": count, "reporting": reporting} | _named(records.get(number))
                for number, (x, y, count, reporting) in enumerate(zip(*columns, strict=True))
            ]
        }

    def suggestions(self) -> Json:
        """Variables that the view has, by the start of any of their names; and stations."""
        gate, typed = self._gate, soften(self._given.required("text")).strip()
        present, variables = gate.search(limit=0, facets=[Field.CONCEPT]).facets[Field.CONCEPT], []
        for concept in filter(None, map(gate.ontology.concepts.get, present)):
            own = concept.label(self._wording.language)
            names = (own, *concept.preferred.values(), *(each.text for each in concept.labels if each.reach))
            if name := next((each for each in names if f" {typed}" in f" {soften(each)}"), ""):
                variables.append({"text": name, "label": own})
        with blaming("text"):
            found = gate.search(all_of(SERIES, Text(f"{self._given['text'].strip()}*")), limit=50).records
        named = (
            each
            for each in found
            if all(word in soften(f"{each.station.name} {each.station.code}") for word in typed.split())
        )
        return {
            "variables": variables[:5],
            "stations": list({station_key(each): _named(each) for each in named}.values())[:5],
        }


def _prominence(record: Record) -> tuple[bool, str]:
    return (
        not record.variable.concept.endswith(":river-discharge"),
        record.variable.concept_name or record.variable.name,
    )


def _named(record: Record | None) -> Json:
    return (
        {"id": station_key(record), "name": record.station.name or record.title, "source": record.source}
        if record
        else {}
    )


def _decades(stations: Summary) -> dict[int, int]:
    """How many stations have values in each. An unknown start counts from the earliest that is known."""
    start, end = stations.groups.start, stations.groups.end
    if not np.isfinite(start).any():
        return {}
    this_year, earliest = datetime.now().year, 1970 + int(start[np.isfinite(start)].min() // 31_556_952)
    years = range(min(max(earliest, 1800), this_year - 70) // 10 * 10, this_year + 1, 10)
    edges = {each: [datetime(each + more, 1, 1, tzinfo=UTC).timestamp() for more in (0, 10)] for each in years}
    return {each: int(((start < last) & (end >= first)).sum()) for each, (first, last) in edges.items()}


ANSWERS: dict[str, Callable[[Search], Json]] = {
    each.__name__: each for each in (Search.facets, Search.stations, Search.records, Search.markers, Search.suggestions)
}


def serve(request: Request, gate: Gate) -> Response:
    request.allow("GET", "POST")
    if not (answer := ANSWERS.get(request.path.removeprefix("search/"))):
        raise NotFound(f"oapi/search has {', '.join(ANSWERS)}")
    return Response(json.encode(answer(Search(request, gate))))
