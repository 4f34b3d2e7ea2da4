"""WHOS's O&M-JSON API: features, observations and properties."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC
from functools import partial
from itertools import chain, islice
from typing import Any

from msgspec import json
from msgspec.structs import replace

from broker.formats import omjson
from broker.formats.base import format_name, formats
from broker.formats.csv import row
from broker.formats.features import feature, observation
from broker.formats.metadata.geojson import stated
from broker.formats.shapefiles import zipped_points
from broker.model.errors import NotFound, Problem, UsageError, partial_notice
from broker.model.query import Query
from broker.model.record import Record
from broker.model.series import Bundle, require_zone
from broker.model.time import iso, parse_duration
from broker.orchestrator.gate import Gate
from broker.orchestrator.wanted import Wanted
from broker.profilers.base import Request, Response, json_error
from broker.profilers.om_api import downloads
from broker.profilers.om_api.parameters import OF_VALUES, OmParameters
from broker.profilers.om_api.properties import PROPERTIES, property_values
from broker.profilers.values import MAX_SERIES

MAX_SHAPES = 100_000
# Of the columns of CSV, in their order.
_SHORT_NAMES = """id feature_id feature property concept latitude longitude altitude interval statistic step country
    begin end source provider uom""".split()


class Listing:
    """The records of a reply, and how it ends."""

    def __init__(self, gate: Gate, parameters: OmParameters, query: Query, *, per_station: bool = False) -> None:
        (offset, limit), token = parameters.window(), parameters["resumptionToken"]
        page = gate.search(query, limit=limit or 0, offset=offset, after=token, per_station=per_station)
        self.total, self.problems = page.total, gate.gaps(query)
        self.token = str(page.next) if page.next else ""
        self.passed_over: list[Problem] = []
        self.stale = False
        self.records: Iterable[Record] = page.records
        if limit is None:
            self.records = islice(gate.records(query, after=token, per_station=per_station), offset, None)

    def envelope(
        self, key: str, members: Iterable[Iterable[bytes]], problems: Sequence[Problem] = ()
    ) -> Iterator[bytes]:
        yield f'{{"id":"{"feature" if key == "results" else "observation"} collection","{key}":['.encode()
        for index, member in enumerate(members):
            yield b"," if index else b""
            yield from member
        end = {"completed": not self.token, "total": self.total} | (
            {"resumptionToken": self.token} if self.token else {}
        )
        end |= stated({"stale": self.stale, "passedOver": list(map(str, self.passed_over))})
        yield b"]," + json.encode(end | partial_notice([*self.problems, *problems]))[1:]

    def headers(self, problems: Sequence[Problem] = ()) -> dict[str, str]:
        """For formats that have no envelope."""
        headers = {
            "X-Total-Count": str(self.total),
            "X-Resumption-Token": self.token,
            "X-Partial": "true" * bool(self.problems or problems),
            "X-Stale": "true" * self.stale,
        }
        return {name: value for name, value in headers.items() if value}


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    if request.path == "downloads":
        return downloads.serve(request, gate, _as_file)
    if request.path not in ("features", "observations", "properties"):
        raise NotFound("om-api serves features, observations, properties and downloads")
    request.allow("GET")
    parameters = OmParameters(request.parameters)
    if request.path == "observations" and parameters["format"].lower() == "shapefile":
        return _shapefile(gate, parameters)
    format = format_name(parameters["format"] or "json")
    if request.path == "observations":
        if parameters.flag("includeData") or format not in ("json", "csv"):
            return _with_data(gate, parameters, format)
        if name := next((name for name in OF_VALUES if parameters[name]), None):
            raise UsageError(f"{name} is about values, so it needs includeData=true")
        return _observations(gate, parameters, format)
    if format != "json":
        raise UsageError(f"{request.path} come as JSON only")
    if request.path == "features":
        listing = Listing(gate, parameters, parameters.query(), per_station=True)
        return Response(listing.envelope("results", ([json.encode(feature(each))] for each in listing.records)))
    if (name := parameters["property"]) not in PROPERTIES:
        return json_error(UsageError(f"property is one of {', '.join(PROPERTIES)}"), suggestions=PROPERTIES)
    values, token = property_values(name, parameters, gate)
    reply = {name: values, "completed": not token} | ({"resumptionToken": token} if token else {})
    return Response(json.encode(reply | partial_notice(gate.gaps(parameters.query()))))


def serve_predecessor(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    """`timeseries-api` has other names for the same things."""
    if not (path := {"monitoring-points": "features", "timeseries": "observations"}.get(request.path)):
        raise NotFound("timeseries-api serves monitoring-points and timeseries")
    return serve(dataclasses.replace(request, path=path), gate)


def _expanded(parameters: OmParameters, record: Record) -> dict[str, Any]:
    return {"featureOfInterest": feature(record)} if parameters.flag("expandFeatures") else {}


def _observations(gate: Gate, parameters: OmParameters, format: str) -> Response:
    listing = Listing(gate, parameters, parameters.query())
    listing.records = (parameters.wording.applied(record, gate.ontology) for record in listing.records)
    if format == "csv":
        rows = chain([_columns(Record())], (_columns(record).values() for record in listing.records))
        return Response(
            (f"{row(each)}\n".encode() for each in rows), formats()["csv"].media_type, headers=listing.headers()
        )
    members = (
        [json.encode(observation(_dates_as_instants(each)) | _expanded(parameters, each))] for each in listing.records
    )
    return Response(listing.envelope("member", members))


def _as_file(gate: Gate, parameters: OmParameters) -> tuple[Response, str]:
    if (format := parameters.choice("format", "json", "csv", "shapefile") or "json") == "shapefile":
        return _shapefile(gate, parameters), ".zip"
    return _observations(gate, parameters, format), f".{format}"


def _shapefile(gate: Gate, parameters: OmParameters) -> Response:
    if parameters.flag("includeData") or any(parameters[name] for name in OF_VALUES):
        raise UsageError("a SHAPEFILE describes series, and holds no values")
    listing = Listing(gate, parameters, parameters.query())
    if len(records := list(islice(listing.records, MAX_SHAPES + 1))) > MAX_SHAPES:
        raise UsageError(f"a SHAPEFILE holds at most {MAX_SHAPES:,} series; narrow the query, or set limit")
    worded = (parameters.wording.applied(each, gate.ontology) for each in records)
    body = zipped_points("observations", _SHORT_NAMES, [(each.station, [*_columns(each).values()]) for each in worded])
    headers = listing.headers() | {"Content-Disposition": 'attachment; filename="observations.zip"'}
    return Response(body, "application/zip", headers=headers)


def _dates_as_instants(record: Record) -> Record:
    """The API has no dates, so a date label stands at midnight UTC of that date."""
    if not parse_duration(record.variable.interval or record.variable.step).daily_or_longer:
        return record
    start, end = (
        at and (at if at.tzinfo or at.hour or at.minute else at.replace(tzinfo=UTC))
        for at in (record.start, record.end)
    )
    return replace(record, start=start, end=end)


def _columns(record: Record) -> dict[str, str]:
    station, variable = record.station, record.variable
    columns = {
        "observation_id": record.id,
        "feature_id": record.station_id,
        "feature_name": station.name,
        "observed_property": variable.name,
        "observed_property_uri": variable.concept,
        "latitude": station.latitude,
        "longitude": station.longitude,
        "altitude": station.elevation,
        "aggregation_duration": variable.interval,
        "interpolation_type": variable.statistic,
        "intended_observation_spacing": variable.step,
        "country": station.country,
        "phenomenon_time_begin": iso(record.start),
        "phenomenon_time_end": iso(record.end),
        "provider_id": record.source,
        "provider_label": record.parties[0].organisation if record.parties else record.source,
        "uom": variable.shown_unit,
    }
    return {name: "" if value is None else str(value) for name, value in columns.items()}


def _with_data(gate: Gate, parameters: OmParameters, format: str) -> Callable[[], Response]:
    query, passed = parameters.selection(gate, wanted := parameters.wanted(format))
    listing = Listing(gate, parameters, query)
    listing.passed_over = [each.problem for each in passed]
    ids = [record.id for record in islice(listing.records, MAX_SERIES + 1)]
    if len(ids) > MAX_SERIES:
        raise UsageError(f"a reply holds the data of at most {MAX_SERIES} series; narrow the query, or set limit")
    if not ids and format != "json":
        raise NotFound("no series matches")
    return partial(_fetch, gate, parameters, listing, ids, wanted)


def _fetch(gate: Gate, parameters: OmParameters, listing: Listing, ids: list[str], wanted: Wanted) -> Response:
    bundle = gate.fetch(ids, wanted)
    listing.stale = any(series.stale for series in bundle.series)
    if wanted.format != "json":
        format = formats()[wanted.format]
        more = [Problem("", "more series follow on the next page")] if listing.token else []
        chunks = format.write(Bundle(bundle.series, [*bundle.problems, *listing.problems, *more], listing.passed_over))
        name = (ids[0] if len(ids) == 1 else "observations") + format.suffix
        headers = listing.headers(bundle.problems) | {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(chunks, format.media_type, headers=headers)
    for series in bundle.series:
        require_zone(series, "this API's JSON is in UTC")
    worded = (
        each.with_record(variable=parameters.wording.applied(each.record, gate.ontology).variable)
        for each in bundle.series
    )
    members = (omjson.with_points(each, _expanded(parameters, each.record), dates_as_instants=True) for each in worded)
    return Response(listing.envelope("member", members, bundle.problems))
