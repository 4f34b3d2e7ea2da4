"""What the service can do, and its offerings."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from broker.formats.render import macros
from broker.formats.sensors import DESCRIPTION_FORMATS
from broker.formats.waterml2.write import NAMESPACES
from broker.model.errors import BadParameter
from broker.model.fields import Field
from broker.model.query import SERIES, Is, Not, all_of
from broker.model.record import Box
from broker.model.time import iso
from broker.orchestrator.gate import Gate
from broker.orchestrator.results import Summary
from broker.profilers.base import Request
from broker.profilers.sos.call import Call
from broker.profilers.sos.names import MAX_OFFERINGS, property_of, pushed_records
from broker.profilers.values import span

VERSION = "2.0.0"
WATERML, OM = "http://www.opengis.net/waterml/2.0", "http://www.opengis.net/om/2.0"
PROCESS, SENSORML = f"{WATERML}/observationProcess", "http://www.opengis.net/sensorml/2.0"
_SECTIONS = (
    "ServiceIdentification",
    "ServiceProvider",
    "OperationsMetadata",
    "InsertionCapabilities",
    "FilterCapabilities",
    "Contents",
)
DOMAINS: dict[str, dict[str, list[str]]] = {
    "GetCapabilities": {"AcceptVersions": [VERSION], "Sections": [*_SECTIONS, "All"]},
    "DescribeSensor": {"procedureDescriptionFormat": [PROCESS, SENSORML]},
    "GetFeatureOfInterest": {},
    "GetDataAvailability": {},
    "GetObservation": {"responseFormat": [WATERML, OM]},
    "InsertSensor": {"procedureDescriptionFormat": list(DESCRIPTION_FORMATS)},
    "InsertObservation": {},
    "DeleteSensor": {},
}


def get_capabilities(call: Call, request: Request, gate: Gate) -> str:
    if call["AcceptVersions"] and VERSION not in call.many("AcceptVersions"):
        raise BadParameter("AcceptVersions", f"AcceptVersions must hold {VERSION}", "VersionNegotiationFailed")
    sections = call.many("Sections") or ("All",)
    if unknown := set(sections) - {"All", *_SECTIONS}:
        raise BadParameter("Sections", f"{min(unknown)[:60]!r} is not a section; there are {', '.join(_SECTIONS)}")
    sections = _SECTIONS if "All" in sections else sections
    offerings = list(_offerings(gate)) if "Contents" in sections else []
    return str(
        macros(__package__).capabilities(NAMESPACES, f"{request.base}/sos", gate.settings, sections, DOMAINS, offerings)
    )


def _offerings(gate: Gate) -> Iterator[dict[str, object]]:
    yield from _sensor_offerings(gate)
    harvested = all_of(SERIES, Not(pushed_records(gate)))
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
            "formats": DOMAINS["DescribeSensor"]["procedureDescriptionFormat"],
            "name": f"{record.source}: {record.variable.in_words}" if by_variable else record.source,
            "properties": [property_of(record)] if by_variable else list(concepts) or [property_of(record)],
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
