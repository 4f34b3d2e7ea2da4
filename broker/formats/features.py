"""Records as OM-JSON features and observations."""

from collections.abc import Mapping
from typing import Any

from broker.formats.interpolation import VOCABULARY, interpolation_type
from broker.model.options import Stamp
from broker.model.record import Record
from broker.model.time import iso


def feature(record: Record) -> dict[str, Any]:
    station = record.station
    position = [station.longitude, station.latitude, station.elevation] if station.box else []
    return {
        "id": record.station_id,
        "name": station.name or station.code,
        "shape": {"type": "Point", "coordinates": [part for part in position if part is not None]},
        "parameter": _parameters(
            {"country": station.country, "source": record.source, "sourceId": record.source, "identifier": station.code}
        ),
        "relatedParty": [
            {
                "organisationName": party.organisation,
                "individualName": party.person,
                "electronicMailAddress": party.email,
                "role": party.role,
                "URL": party.url,
            }
            for party in record.parties
        ],
    }


def observation(record: Record, stamp: Stamp = "", interval: str = "", facts: Mapping[str, str] = {}) -> dict[str, Any]:
    variable = record.variable
    term = interpolation_type(variable.statistic, stamp)
    point = {
        "uom": variable.shown_unit,
        "interpolationType": {"href": term and VOCABULARY + term, "title": variable.statistic.value},
    }
    if interval or variable.interval:
        point["aggregationDuration"] = interval or variable.interval
    parameters = {
        "source": record.source,
        "sourceId": record.source,
        "observedPropertyDefinition": variable.description,
        "originalObservedProperty": variable.name,
        "observedPropertyCode": variable.code,
        "concept": variable.concept_name,
        "datum": variable.datum,
        "basis": variable.basis,
        "qualityControlLevel": record.quality_level,
        "timeZone": record.station.zone,
        "licence": record.licence,
        "attribution": record.attribution,
    }
    return {
        "id": record.id,
        "type": "TimeSeriesObservation",
        "observedProperty": {"href": variable.concept or variable.code, "title": variable.name},
        "featureOfInterest": {"href": record.station_id, "title": record.station.name or record.station.code},
        "phenomenonTime": {"begin": iso(record.start), "end": iso(record.end)},
        "resultTime": iso(record.end),
        "procedure": {"href": record.method, "title": record.lineage},
        "parameter": _parameters(parameters | dict(facts)),
        "result": {
            "metadata": {"intendedObservationSpacing": variable.step} if variable.step else {},
            "defaultPointMetadata": point,
            "points": [],
        },
    }


def _parameters(values: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items() if value]
