"""SOS 2.0 with the hydrology profile. A variable of a source is an offering, with a procedure of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from typing import Any, cast
from urllib.parse import urlencode

import numpy as np
from msgspec.structs import replace

from broker.formats.ows import OWS_1_1
from broker.formats.render import macros, xml_bytes
from broker.formats.sensors import DESCRIPTION_FORMATS
from broker.formats.waterml2.write import NAMESPACES, measurements, monitoring_point, observations
from broker.model.errors import BadParameter, NotFound, UsageError, blaming
from broker.model.fields import Field
from broker.model.query import GRIDS, SERIES, Concept, Ids, Is, Not, Query, all_of, any_of
from broker.model.record import Box, Record
from broker.model.sensor import PUSHED, Reference, Subject
from broker.model.series import TimeSeries, within
from broker.model.time import Period, iso, naive_utc
from broker.orchestrator.gate import Gate
from broker.orchestrator.results import Summary
from broker.profilers.base import Protocol, Request, Response
from broker.profilers.envelopes import document, ows_refusal
from broker.profilers.naming import Naming, by_station, checked_stations, series_code, variable_codes, with_siblings
from broker.profilers.sos.call import TRANSACTIONS, Call
from broker.profilers.sos.transactions import transact
from broker.profilers.values import few, noting_gaps, outermost, span, whole

VERSION = "2.0.0"
MAX_OFFERINGS = 500  # with more variables, each source is one offering
_WATERML, _OM = "http://www.opengis.net/waterml/2.0", "http://www.opengis.net/om/2.0"
_PROCESS, _SENSORML = f"{_WATERML}/observationProcess", "http://www.opengis.net/sensorml/2.0"
_SECTIONS = (
    "ServiceIdentification",
    "ServiceProvider",
    "OperationsMetadata",
    "InsertionCapabilities",
    "FilterCapabilities",
    "Contents",
)
_DOMAINS: dict[str, dict[str, list[str]]] = {
    "GetCapabilities": {"AcceptVersions": [VERSION], "Sections": [*_SECTIONS, "All"]},
    "DescribeSensor": {"procedureDescriptionFormat": [_PROCESS, _SENSORML]},
    "GetFeatureOfInterest": {},
    "GetDataAvailability": {},
    "GetObservation": {"responseFormat": [_WATERML, _OM]},
    "InsertSensor": {"procedureDescriptionFormat": list(DESCRIPTION_FORMATS)},
    "InsertObservation": {},
    "DeleteSensor": {},
}
Body = str | Iterable[bytes]


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    request.allow("GET", "POST")
    if request.path not in ("", "kvp", "pox", "soap", "staging"):
        raise NotFound("sos has only staging below it")
    call = Call(request)
    asked = call.required("request").lower() if call else "getcapabilities"
    if not (operation := next((each for each in _DOMAINS if each.lower() == asked), "")):
        raise BadParameter("request", f"request is one of {', '.join(_DOMAINS)}", "OperationNotSupported")
    call.choice("service", "SOS")
    if operation != "GetCapabilities":
        call.required("service")
        call.required("version")
        call.choice("version", VERSION)
    if operation in TRANSACTIONS:
        return partial(transact, operation, call, gate, staged=request.path == "staging")
    if request.path == "staging":
        call.choice("request", "GetObservation", *TRANSACTIONS)
        staged = gate.desk.staging().references(call.required("procedure"))
        return document(
            _references([each._replace(link=request.public_base + each.link) for each in staged]), call.soap
        )
    body = _OPERATIONS[operation](call, request, gate)
    if callable(body):
        return lambda: document(cast(Callable[[], Body], body)(), call.soap)
    return noting_gaps(document(body, call.soap), gate)


def _template() -> Any:
    return macros(__package__)


def _property(record: Record) -> str:
    return record.access["property"] if Subject.of(record) else record.variable.concept or record.variable_id


def _pushed(gate: Gate, *names: str) -> Query:
    """The pushed records, or those that their publishers name so."""
    sources = tuple(each.id for each in gate.sources() if each.type == PUSHED)
    return all_of(Is(Field.SOURCE, sources), *[Is(Field.RELATION, names)] * bool(names))


def _capabilities(call: Call, request: Request, gate: Gate) -> Body:
    if call["AcceptVersions"] and VERSION not in call.many("AcceptVersions"):
        raise BadParameter("AcceptVersions", f"AcceptVersions must hold {VERSION}", "VersionNegotiationFailed")
    sections = call.many("Sections") or ("All",)
    if unknown := set(sections) - {"All", *_SECTIONS}:
        raise BadParameter("Sections", f"{min(unknown)[:60]!r} is not a section; there are {', '.join(_SECTIONS)}")
    sections = _SECTIONS if "All" in sections else sections
    offerings = list(_offerings(gate)) if "Contents" in sections else []
    return str(
        _template().capabilities(NAMESPACES, f"{request.base}/sos", gate.settings, sections, _DOMAINS, offerings)
    )


def _offerings(gate: Gate) -> Iterator[dict[str, object]]:
    yield from _sensor_offerings(gate)
    harvested = all_of(SERIES, Not(_pushed(gate)))
    variables = gate.summary(harvested, Field.VARIABLE_ID)
    by_variable = len(variables) <= MAX_OFFERINGS
    summary = variables if by_variable else gate.summary(harvested, Field.SOURCE)
    for row, record in enumerate(summary.records()):
        own = summary.take(np.array([row]))
        concepts = (
            []
            if by_variable
            else gate.search(
                all_of(SERIES, Is(Field.SOURCE, (record.source,))), limit=0, facets=[Field.CONCEPT]
            ).facets[Field.CONCEPT]
        )
        id = record.variable_id if by_variable else record.source
        yield {
            "id": f"offering-{id}",
            "procedure": f"procedure-{id}",
            "formats": _DOMAINS["DescribeSensor"]["procedureDescriptionFormat"],
            "name": f"{record.source}: {record.variable.in_words}" if by_variable else record.source,
            "properties": [_property(record)] if by_variable else list(concepts) or [_property(record)],
            "box": own.groups.box,
            "period": _extent(own),
        }


def _sensor_offerings(gate: Gate) -> Iterator[dict[str, object]]:
    for sensor, records in gate.sensors():
        boxes, spans = np.array([each.bbox for each in records if each.bbox]), [span(each) for each in records]
        edges = (min(each[0] for each in spans), max(each[1] for each in spans)) if spans else ()
        yield {
            "id": sensor.offering,
            "procedure": sensor.procedure,
            "formats": [sensor.format],
            "name": sensor.procedure,
            "properties": sensor.properties,
            "box": Box(*boxes[:, :2].min(0), *boxes[:, 2:].max(0)) if len(boxes) else None,
            "period": [f"{each.isoformat()}Z" for each in edges] or [""],
        }


def _extent(summary: Summary) -> list[str | None]:
    start, end = summary.groups.start.min(), summary.groups.end.max()
    epoch, now = datetime(1970, 1, 1, tzinfo=UTC), datetime.now(UTC).replace(microsecond=0)
    return [
        iso(epoch + timedelta(seconds=at)) if np.isfinite(at) else iso(now) if at > 0 else None for at in (start, end)
    ]


def _named(gate: Gate, parameter: str, value: str) -> Query:
    """An offering or a procedure is a variable's id or a source's, and a procedure may add that of one series."""
    code = value.removeprefix(f"{parameter}-")
    if parameter == "observedProperty":
        query = any_of(Concept(value), Is(Field.VARIABLE_ID, (value,)))
    else:
        query = any_of(Is(Field.VARIABLE_ID, (code.partition(".")[0],)), Is(Field.SOURCE, (code,)))
    query = any_of(all_of(SERIES, query), _pushed(gate, value), all_of(GRIDS, Ids((code,))))
    if not (gate.search(query, limit=0).total or any(value in each.names for each, _ in gate.sensors())):
        raise BadParameter(parameter, f"there is no {parameter} {value[:200]!r}")
    return query


def _query(call: Call, gate: Gate, kinds: Query = SERIES) -> Query:
    terms = [kinds, *call.place()]
    for parameter in ("offering", "procedure", "observedProperty"):
        if values := call.many(parameter):
            terms.append(any_of(*(_named(gate, parameter, each) for each in _few_names(parameter, values))))
    if features := call.many("featureOfInterest"):
        pushed = {name for each in gate.records(_pushed(gate, *features)) for name in each.relations}
        try:
            with blaming("featureOfInterest"):
                rest = [each for each in features if each not in pushed]
                terms.append(any_of(_pushed(gate, *features), *([checked_stations(gate, rest)] if rest else [])))
        except NotFound as error:
            raise BadParameter("featureOfInterest", str(error)) from error
    return all_of(*terms)


def _few_names(parameter: str, values: Sequence[str]) -> Sequence[str]:
    if len(values) > MAX_OFFERINGS:
        raise BadParameter(parameter, f"{parameter} has at most {MAX_OFFERINGS} values")
    return values


def _chosen(call: Call, record: Record) -> bool:
    """The catalogue cannot tell a station's like series apart, so that is done here."""
    names = {
        f"procedure-{each}"
        for each in (
            record.source,
            record.variable_id,
            series_code(record),
            record.id,
            record.method.removeprefix("procedure-"),
        )
    }
    return not call["procedure"] or not names.isdisjoint(
        f"procedure-{each.removeprefix('procedure-')}" for each in call.many("procedure")
    )


def _sensor(call: Call, request: Request, gate: Gate) -> Body:
    procedure = call.required("procedure")
    call.required("procedureDescriptionFormat")
    if sensor := next((each for each, _ in gate.sensors(procedure)), None):
        call.choice("procedureDescriptionFormat", sensor.format)
        return str(_template().inserted(sensor))
    format = call.choice("procedureDescriptionFormat", _PROCESS, _SENSORML)
    found = gate.records(all_of(SERIES, _named(gate, "procedure", procedure)))
    if not (record := next((each for each in found if _chosen(call, each)), None)):
        raise BadParameter("procedure", f"there is no procedure {procedure[:200]!r}")
    whole_source = procedure.removeprefix("procedure-") == record.source
    return str(
        _template().sensor(NAMESPACES, procedure, format, format == _PROCESS, record, whole_source, _property(record))
    )


def _feature(naming: Naming, record: Record) -> str:
    return (
        subject.feature
        if (subject := Subject.of(record)) and record.access["feature"].endswith(record.station.code)
        else naming.station(record)
    )


def _procedure(record: Record, code: str) -> str:
    return record.method if Subject.of(record) else f"procedure-{code}"


def _references(found: Sequence[Reference]) -> str:
    return str(_template().references(NAMESPACES, found))


def _grid_reference(request: Request, record: Record, period: Period) -> Reference:
    start, end = span(record)
    edges = [
        iso(each.replace(tzinfo=UTC)) or ""
        for each in (max(start, naive_utc(period.start or start)), min(end, naive_utc(period.end or end)))
    ]
    query = urlencode({"time_start": edges[0], "time_end": edges[1], "accept": "netcdf"})
    subject = Subject.of(record) or Subject(record.id, record.variable.concept or record.variable.code, "")
    return Reference(subject, f"{request.public_base}/thredds/ncss/{record.id}.nc?{query}", *edges)


def _streamed(root: str, members: Iterable[str], more: str = "") -> Iterator[bytes]:
    return chain([f"<{root} {NAMESPACES}{more}>".encode()], map(xml_bytes, members), [f"</{root}>".encode()])


def _features(call: Call, request: Request, gate: Gate) -> Body:
    query, naming = _query(call, gate), Naming(gate)
    points = (
        monitoring_point(
            f"station{number}", replace(record.station, code=_feature(naming, record), network=record.source)
        )
        for number, record in enumerate(gate.records(query, per_station=True))
    )
    return _streamed(
        "sos:GetFeatureOfInterestResponse", (f"<sos:featureMember>{each}</sos:featureMember>" for each in points)
    )


def _availability(call: Call, request: Request, gate: Gate) -> Body:
    query = _query(call, gate)
    naming = Naming(gate, list(gate.summary(query).records()) if call["featureOfInterest"] else None)
    # Version 2 adds the offering, and is given only to those who ask in it.
    version = "2.0" if "sosgda/2.0" in call.namespace else "1.0"

    def members() -> Iterator[str]:
        for own in by_station(gate.records(query)):
            codes, feature = variable_codes(own), _feature(naming, own[0])
            for record in (each for each in own if _chosen(call, each)):
                period = [f"{edge.isoformat()}Z" for edge in span(record)]
                yield _template().availability(
                    record, _procedure(record, codes[record.id]), _property(record), feature, period, version
                )

    return _streamed(
        "gda:GetDataAvailabilityResponse", members(), f' xmlns:gda="http://www.opengis.net/sosgda/{version}"'
    )


def _observations(call: Call, request: Request, gate: Gate) -> Callable[[], Body]:
    format, periods, query = call.choice("responseFormat", _WATERML, _OM), call.periods(), _query(call, gate)
    named = call["procedure"] or call["offering"]
    if grids := named and few(gate.records(_query(call, gate, GRIDS))):
        if gate.search(query, limit=0).total:
            raise BadParameter("procedure", "grids and series are asked for apart; name an observedProperty")
        wanted = [(each, period) for each in grids for period in _grid_periods(each, periods)]
        return lambda: _references([_grid_reference(request, *each) for each in wanted])
    # A catalogue's dates lag, so they never rule out a station that was asked for by name.
    if not (isinstance(periods, str) or call["featureOfInterest"]):
        query = all_of(query, any_of(*periods))
    try:
        records = few(each for each in gate.records(query) if _chosen(call, each))
    except UsageError as error:
        raise BadParameter("featureOfInterest", str(error), "ResponseExceedsSizeLimit") from error
    naming, codes = Naming(gate, records), variable_codes(with_siblings(gate, records))

    def served(series: TimeSeries) -> TimeSeries:
        record = series.record
        return series.with_record(
            station=replace(record.station, code=_feature(naming, record), network=record.source),
            variable=replace(record.variable, code=_property(record)),
            method=_procedure(record, codes[record.catalogue_id]),
            lineage=record.lineage or record.method,
        )

    def fetch() -> Body:
        found = (
            outermost(gate, records, latest=periods == "latest")
            if isinstance(periods, str)
            else _during(gate, records, periods)
        )
        chunks = (measurements if format == _OM else observations)(
            map(served, filter(len, found)), "sos:observationData"
        )
        return chain(
            [f"<sos:GetObservationResponse {NAMESPACES}>".encode()], chunks, [b"</sos:GetObservationResponse>"]
        )

    return fetch


def _grid_periods(record: Record, periods: list[Period] | str) -> list[Period]:
    start, end = span(record)
    if isinstance(periods, str):
        return [Period(start, start) if periods == "first" else Period(record.end, record.end)]
    return [each for each in periods if naive_utc(each.start or start) <= end and start <= naive_utc(each.end or end)]


def _during(gate: Gate, records: list[Record], periods: list[Period]) -> list[TimeSeries]:
    starts, ends = [each.start for each in periods], [each.end for each in periods]
    hull = Period(
        min(filter(None, starts), key=naive_utc) if all(starts) else None,
        max(filter(None, ends), key=naive_utc) if all(ends) else None,
    )
    found = whole(gate, records, hull)
    if len(periods) == 1:
        return found
    return [each.take(np.any([within(each.time, period, dated=each.dated) for period in periods], 0)) for each in found]


_OPERATIONS: dict[str, Callable[[Call, Request, Gate], Body | Callable[[], Body]]] = {
    "GetCapabilities": _capabilities,
    "DescribeSensor": _sensor,
    "GetFeatureOfInterest": _features,
    "GetDataAvailability": _availability,
    "GetObservation": _observations,
}
SOS = Protocol(serve, partial(ows_refusal, OWS_1_1))
