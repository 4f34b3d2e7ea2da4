"""SOS 2.0 with the hydrology profile. A variable of a source is an offering, with a procedure of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC
from functools import partial
from itertools import chain
from typing import Any, cast
from urllib.parse import urlencode

import numpy as np
from msgspec.structs import replace

from broker.formats.ows import OWS_1_1
from broker.formats.render import macros, xml_bytes
from broker.formats.waterml2.write import NAMESPACES, measurements, monitoring_point, observations
from broker.model.errors import BadParameter, NotFound, UsageError
from broker.model.query import GRIDS, SERIES, all_of, any_of
from broker.model.record import Record
from broker.model.sensor import Reference, Subject
from broker.model.series import TimeSeries, within
from broker.model.time import Period, iso, naive_utc
from broker.orchestrator.gate import Gate
from broker.profilers.base import Protocol, Request, Response
from broker.profilers.envelopes import document, ows_refusal
from broker.profilers.naming import Naming, by_station, variable_codes, with_siblings
from broker.profilers.sos.call import TRANSACTIONS, Call
from broker.profilers.sos.capabilities import DOMAINS, OM, PROCESS, SENSORML, VERSION, WATERML, get_capabilities
from broker.profilers.sos.names import is_chosen, named_by, property_of, query_of
from broker.profilers.sos.transactions import transact
from broker.profilers.values import few, noting_gaps, outermost, span, whole

Body = str | Iterable[bytes]


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    request.allow("GET", "POST")
    if request.path not in ("", "kvp", "pox", "soap", "staging"):
        raise NotFound("sos has only staging below it")
    call = Call(request)
    asked = call.required("request").lower() if call else "getcapabilities"
    if not (operation := next((each for each in DOMAINS if each.lower() == asked), "")):
        raise BadParameter("request", f"request is one of {', '.join(DOMAINS)}", "OperationNotSupported")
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


def _sensor(call: Call, request: Request, gate: Gate) -> Body:
    procedure = call.required("procedure")
    call.required("procedureDescriptionFormat")
    if sensor := next((each for each, _ in gate.sensors(procedure)), None):
        call.choice("procedureDescriptionFormat", sensor.format)
        return str(_template().inserted(sensor))
    format = call.choice("procedureDescriptionFormat", PROCESS, SENSORML)
    found = gate.records(all_of(SERIES, named_by(gate, "procedure", procedure)))
    if not (record := next((each for each in found if is_chosen(call, each)), None)):
        raise BadParameter("procedure", f"there is no procedure {procedure[:200]!r}")
    whole_source = procedure.removeprefix("procedure-") == record.source
    return str(
        _template().sensor(NAMESPACES, procedure, format, format == PROCESS, record, whole_source, property_of(record))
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
    query, naming = query_of(call, gate), Naming(gate)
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
    query = query_of(call, gate)
    naming = Naming(gate, list(gate.summary(query).records()) if call["featureOfInterest"] else None)
    # Version 2 adds the offering, and is given only to those who ask in it.
    version = "2.0" if "sosgda/2.0" in call.namespace else "1.0"

    def members() -> Iterator[str]:
        for own in by_station(gate.records(query)):
            codes, feature = variable_codes(own), _feature(naming, own[0])
            for record in (each for each in own if is_chosen(call, each)):
                period = [f"{edge.isoformat()}Z" for edge in span(record)]
                yield _template().availability(
                    record, _procedure(record, codes[record.id]), property_of(record), feature, period, version
                )

    return _streamed(
        "gda:GetDataAvailabilityResponse", members(), f' xmlns:gda="http://www.opengis.net/sosgda/{version}"'
    )


def _observations(call: Call, request: Request, gate: Gate) -> Callable[[], Body]:
    format, periods, query = call.choice("responseFormat", WATERML, OM), call.periods(), query_of(call, gate)
    named = call["procedure"] or call["offering"]
    if grids := named and few(gate.records(query_of(call, gate, GRIDS))):
        if gate.search(query, limit=0).total:
            raise BadParameter("procedure", "grids and series are asked for apart; name an observedProperty")
        wanted = [(each, period) for each in grids for period in _grid_periods(each, periods)]
        return lambda: _references([_grid_reference(request, *each) for each in wanted])
    # A catalogue's dates lag, so they never rule out a station that was asked for by name.
    if not (isinstance(periods, str) or call["featureOfInterest"]):
        query = all_of(query, any_of(*periods))
    try:
        records = few(each for each in gate.records(query) if is_chosen(call, each))
    except UsageError as error:
        raise BadParameter("featureOfInterest", str(error), "ResponseExceedsSizeLimit") from error
    naming, codes = Naming(gate, records), variable_codes(with_siblings(gate, records))

    def served(series: TimeSeries) -> TimeSeries:
        record = series.record
        return series.with_record(
            station=replace(record.station, code=_feature(naming, record), network=record.source),
            variable=replace(record.variable, code=property_of(record)),
            method=_procedure(record, codes[record.catalogue_id]),
            lineage=record.lineage or record.method,
        )

    def fetch() -> Body:
        found = (
            outermost(gate, records, latest=periods == "latest")
            if isinstance(periods, str)
            else _during(gate, records, periods)
        )
        chunks = (measurements if format == OM else observations)(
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
    "GetCapabilities": get_capabilities,
    "DescribeSensor": _sensor,
    "GetFeatureOfInterest": _features,
    "GetDataAvailability": _availability,
    "GetObservation": _observations,
}
SOS = Protocol(serve, partial(ows_refusal, OWS_1_1))
